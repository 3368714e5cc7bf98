"""Ends the processes of a command: politely until a deadline, and then by SIGKILL."""

import os
import signal
from collections.abc import Container
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from revl.core.engine.flags import Flag, TimeLimit, first
from revl.core.engine.tasks import current_time as now
from revl.host.process.children import Children
from revl.host.process.descendants import Descendants
from revl.host.process.relayed_signal import RelayedSignal, has_parent_and_child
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
        self,
        marks: Container[int],
        limit: TimeLimit,
        hurry: Flag,
        group: int | None = None,
        number: int = signal.SIGTERM,
        has_terminal: bool = False,
    ) -> Stopped:
        """Ends the processes with these marks. `group` gets the signal `number` first and alone.

        A shell there may exit while its server is still stopping, and PostgreSQL must be left to
        stop its own children.
        """

        def find_in(groups: Container[int | None]) -> list[Process]:
            return [one for one in self._descendants.find(marks) if one.group in groups]

        members = self._descendants.find(marks)
        if not members:
            return Stopped([])
        in_group = [member for member in members if member.group == group]
        if has_parent_and_child(in_group) and number != signal.SIGKILL:
            relayed = RelayedSignal(number, limit, hurry, has_terminal)
            await relayed.deliver(partial(find_in, {group}))
        elif group and in_group:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(group, number)
                os.killpg(group, signal.SIGCONT)
        asked: set[Identity] = set()
        pause = 0.002
        while members and not (limit.has_run_out or hurry):
            if not any(member.group == group for member in members):
                due = _next_to_ask(members, asked)
                if has_parent_and_child(due):
                    relayed = RelayedSignal(signal.SIGTERM, limit, hurry, has_terminal=False)
                    due = await relayed.deliver(partial(find_in, {one.group for one in due}))
                else:
                    for member in due:
                        send(member, signal.SIGTERM, signal.SIGCONT)
                asked.update(member.identity for member in due)
            await limit.spend(pause, self._children.next_exit, hurry)
            pause = min(pause * 2, 0.05)
            members = self._descendants.find(marks)
        return Stopped(await self._kill(marks), was_killed=True) if members else Stopped([])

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
