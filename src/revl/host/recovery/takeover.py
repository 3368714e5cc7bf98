"""The commands and pipes that earlier supervisors of a stack left behind."""

import asyncio
import os
from collections.abc import Callable, Mapping
from contextlib import suppress

from revl.host.files.pipes import open_to_read
from revl.host.platform.shared import HIDDEN
from revl.host.process.children import Child, await_end
from revl.host.process.ledger import Attempt, LedgerContents, ledgers_in
from revl.host.process.sessions import Sessions
from revl.host.processes import Identity, describe, is_alive, send
from revl.host.recovery.keeper import RELEASE_SIGNAL

_PATIENCE_WITH_A_KEEPER = 2.0
_PAUSE = 0.002


class Takeover:
    def __init__(self, scratch: str, own_ledger: str, on_exit: Callable[[], None]) -> None:
        self.pipes: dict[str, tuple[int, str]] = {}  # by path: open to read, and whose it is
        self._found: dict[Identity, int] = {}
        self._has_lost_a_keeper = False
        self._scratch = scratch
        self._on_exit = on_exit
        self._ledgers = {k: path for k, path in ledgers_in(scratch).items() if path != own_ledger}
        self._attempts: dict[str, tuple[Attempt, Identity]] = {}  # with the keeper that knows more
        self._watched: dict[Child, tuple[Identity, asyncio.Task[None]]] = {}

    @property
    def keepers(self) -> list[Identity]:
        return [keeper for keeper in self._ledgers if is_alive(keeper)]

    @property
    def is_all_kept(self) -> bool:
        """Whether all that is left is beneath the keepers, provided that they are subreapers."""
        return bool(self._ledgers) and not (self._has_lost_a_keeper or self._found)

    async def take_over(self, other_pipes: Mapping[str, str]) -> None:
        """Each pipe is opened before its keeper closes it, so that no output is lost."""
        names: dict[str, str] = {}
        for ledger in self._ledgers.values():
            names |= LedgerContents(ledger).pipes
        for path, name in {**names, **other_pipes}.items():
            if (fd := open_to_read(os.path.join(self._scratch, path))) is not None:
                self.pipes[path] = fd, name
        for keeper, path in self._ledgers.items():
            if is_alive(keeper) and (process := describe(keeper[0])):
                send(process, RELEASE_SIGNAL)
                await _wait_until(lambda: not is_alive(keeper) or LedgerContents(path).is_released)  # noqa: B023
            is_keeping, contents = is_alive(keeper), LedgerContents(path)
            self._has_lost_a_keeper |= not (is_keeping or contents.is_emptied)
            self._found |= contents.found
            self._attempts |= {name: (one, keeper) for name, one in contents.attempts.items()}

    def commands(self) -> dict[Identity, int]:
        """The mark of each command that still runs, and of each process that was adopted before."""
        running = ((one.running_process(), one.mark) for one, _ in self._attempts.values())
        return self._found | {process.identity: mark for process, mark in running if process}

    def vouch_for(self, sessions: Sessions) -> None:
        """What a command left behind can then be found by its session id, even without marks."""
        for attempt, _ in self._attempts.values():
            if attempt.pid:
                sessions.vouch(attempt.pid, attempt.mark, attempt.ended or attempt.began)

    def child(self, attempt: str, identity: Identity | None = None) -> Child | None:
        """None if it is known never to have started. `identity` serves where no ledger knows it."""
        known = self._attempts[attempt][0] if attempt in self._attempts else None
        if known and known.has_not_started:
            return None
        if known and (process := known.running_process()):
            identity = identity or process.identity
        child = Child(identity[0] if identity else 0, attempt)
        if identity and is_alive(identity):
            child.started = identity[1]
            self._watched[child] = identity, asyncio.create_task(self._watch(child, identity))
        elif known and known.status is not None:
            child.end(known.status)
        else:
            self._watched[child] = (0, 0), asyncio.create_task(self._collect(child))
        return child

    def has_ended(self, child: Child) -> bool:
        """This can be true a moment before the child's status is known."""
        return child in self._watched and not is_alive(self._watched[child][0])

    async def await_keepers(self) -> None:
        """Each exits once the last process that it inherited has ended."""
        await _wait_until(lambda: not self.keepers)

    def drop_spent_ledgers(self) -> None:
        """Call this once the journal holds everything that they record."""
        in_use = {
            self._attempts[c.attempt][1] for c in self._watched if c.attempt in self._attempts
        }
        for keeper in self._ledgers.keys() - in_use - set(self.keepers):
            with suppress(OSError):
                os.unlink(self._ledgers.pop(keeper))

    async def _watch(self, child: Child, identity: Identity) -> None:
        await await_end(identity)
        await self._collect(child)

    async def _collect(self, child: Child) -> None:
        """Its keeper notes the status before it reaps the process."""
        status = None
        if child.attempt in self._attempts:
            attempt, keeper = self._attempts[child.attempt]

            def is_reaped() -> bool:
                process = describe(attempt.pid) if attempt.pid else None
                return not process or process.parent not in (keeper[0], HIDDEN)

            await _wait_until(is_reaped)
            latest = LedgerContents(self._ledgers[keeper]).attempts
            status = latest.get(child.attempt, attempt).status
        del self._watched[child]
        child.end(status)
        self._on_exit()


async def _wait_until(condition: Callable[[], bool]) -> None:
    for _ in range(int(_PATIENCE_WITH_A_KEEPER / _PAUSE)):
        if condition():
            return
        await asyncio.sleep(_PAUSE)
