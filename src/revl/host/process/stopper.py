"""Ends the processes of a command: politely until a deadline, and then by SIGKILL."""

import os
import signal
from collections.abc import Container
from contextlib import suppress
from typing import NamedTuple

from revl.core.engine.flags import Flag, TimeLimit, first, until
from revl.core.engine.tasks import current_time as now
from revl.host.platform import system
from revl.host.process.children import Children, await_end
from revl.host.process.descendants import Descendants
from revl.host.processes import Identity, Process, send

_WAIT_AFTER_KILL = 5.0


class Stopped(NamedTuple):
    survivors: list[Process]  # that even SIGKILL did not end
    was_killed: bool = False


class Stopper:
    def __init__(self, children: Children, descendants: Descendants) -> None:
        self._children = children
        self._descendants = descendants

    async def stop(
        self, marks: Container[int], limit: TimeLimit, hurry: Flag, group: int | None, number: int
    ) -> Stopped:
        """The command's group gets the signal `number` first and alone.

        A shell there may exit while its server is still stopping, and PostgreSQL must be left to
        stop its own children.
        """
        members = self._descendants.find(marks)
        if not members:
            return Stopped([])
        if group and any(member.group == group for member in members):
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(group, number)
                os.killpg(group, signal.SIGCONT)
        asked: set[Identity] = set()
        pause = 0.002
        while members and not (limit.has_run_out or hurry):
            if not any(member.group == group for member in members):
                for member in _next_to_ask(members, asked):
                    send(member, signal.SIGTERM, signal.SIGCONT)
                    asked.add(member.identity)
            await limit.spend(pause, self._children.next_exit, hurry)
            pause = min(pause * 2, 0.05)
            members = self._descendants.find(marks)
        return Stopped(await self._kill(marks), was_killed=True) if members else Stopped([])

    async def stop_beneath_shell(
        self, pid: int, mark: int, number: int, limit: TimeLimit, hurry: Flag
    ) -> None:
        """Signal the rest of a shell's group, and wait for it while the shell is paused.

        The end of a terminal's session leader sends SIGHUP, which would kill a server that is
        still stopping.
        """
        shell = next((one for one in self._descendants.find((mark,)) if one.pid == pid), None)
        if not (shell and system.is_shell_without_trap(pid, number)):
            return
        send(shell, signal.SIGSTOP)  # or it would go on to its next command
        rest = [one for one in self._descendants.find((mark,)) if one.group == pid != one.pid]
        for member in rest:
            send(member, number, signal.SIGCONT)

        async def await_rest() -> None:
            for member in rest:
                await await_end(member.identity)

        await until(await_rest, hurry, limit=limit)

    async def _kill(self, marks: Container[int]) -> list[Process]:
        deadline = now() + _WAIT_AFTER_KILL
        while (members := self._descendants.find(marks)) and now() < deadline:
            for member in members:
                send(member, signal.SIGKILL)
            await first(self._children.next_exit, timeout=0.01)
        return members


def _next_to_ask(members: list[Process], asked: set[Identity]) -> list[Process]:
    """The groups at the top of each tree, so that a daemon stops its own workers in its own way.

    A group is left alone while one that was asked lives there: it may be cleaning up.
    """
    pids = {member.pid for member in members}
    groups = {member.group for member in members if member.parent not in pids}
    groups -= {member.group for member in members if member.identity in asked}
    return [member for member in members if member.group in groups]
