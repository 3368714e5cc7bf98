"""Waits until a probe passes, on evidence from this start alone."""

import math
import os
import shlex
from asyncio import sleep, timeout
from contextlib import suppress

from revl.core.engine.flags import Flag, TimeLimit, first, until
from revl.core.engine.tasks import current_time as now
from revl.core.errors import RevlError
from revl.host.files.small_files import signature_of
from revl.host.net import probes
from revl.host.net.notify_socket import NotifySocket
from revl.host.net.ports import Holder, holders_of
from revl.host.net.probes import Answer
from revl.host.output.capture import Sink
from revl.host.output.line_watch import LineWatch
from revl.host.platform import network
from revl.host.process.accounts import find_account
from revl.host.process.marks import ANY_STACKS_MARKS, mark_of
from revl.host.processes import children_of
from revl.manifest.model import EXPANDED_PROBES, Probe
from revl.manifest.syntax.values import http_address, tcp_address
from revl.manifest.templates import expand, names_in
from revl.supervisor.runtime.component import LiveComponent, launch_of

_LONGEST_FIRST_ATTEMPT = 5.0
# These listen on behalf of containers, whichever stack happened to start their daemon.
_FORWARDERS = (
    *("docker", "com.docker", "vpnkit", "rootless", "slirp4netns", "pasta", "conmon"),
    *("gvproxy", "limactl", "ssh", "OrbStack", "podman", "containerd", "qemu", "VBox"),
)
_UNRELATED = (
    "this service did not start. If that program listens on the service's behalf, "
    "use a `command` probe"
)


def pause_after(waited: float, is_command: bool) -> float:
    """Grows with the wait: a quick service is seen at once, and a slow one costs little."""
    if is_command:  # each attempt is a process, perhaps a costly one
        return min(0.005 + waited / 8, 1.0)
    return min(0.001 + waited / 20, max(0.012, (waited - 11) / 80), 0.25)


class Check:
    """A probe with its target resolved. Raises RevlError for one that makes no sense.

    Messages show the target as the manifest has it, as a variable may hold a secret.
    """

    def __init__(self, component: LiveComponent, probe: Probe) -> None:
        self.probe = probe
        self.last_problem = ""
        self.last_output: list[str] = []
        self._component = component
        self._old_file: object = None
        self._address: tuple[str, int] | None = None
        self._reached: tuple[str, int] | str | None = None
        self._written = probe.target if isinstance(probe.target, str) else shlex.join(probe.target)
        self._target = self._written
        if probe.kind in EXPANDED_PROBES:
            self._resolve()

    def _resolve(self) -> None:
        kind, launch = self.probe.kind, launch_of(self._component.environment())
        try:
            self._target = expand(self._written, launch.variables.get)
        except ValueError as error:
            raise RevlError(f"its {kind} probe is wrong: {error}") from None
        try:
            if kind == "tcp":
                self._address = tcp_address(self._target)
            elif kind == "http":
                self._address = http_address(self._target)[1]
            else:
                self._target = os.path.join(launch.cwd, self._target)
        except ValueError as error:
            cause = str(error).replace(f"'{self._target}'", f"the value of '{self._written}'", 1)
            raise RevlError(f"its {kind} probe is wrong: {cause}") from None

    def __str__(self) -> str:
        kind, ports = self.probe.kind, self._component.journal.records.facts.ports
        names = names_in(self._written) if kind in EXPANDED_PROBES else ()
        return {
            "notify": "READY=1 on $NOTIFY_SOCKET",
            "log": f"a log line matching '{self._written}'",
            "command": f"`{self._written}`",
            "http": self._written,
            "uptime": f"{self._written.removesuffix('.0')}s of uptime",
        }.get(kind, f"{kind} {self._written}") + "".join(
            f" with {name}={ports[name]}" for name in dict.fromkeys(names) if name in ports
        )

    def ignore_old_file(self, before: float = math.inf) -> None:
        """The file that is there now, if it was written `before` this time."""
        if self.probe.kind == "file" and (version := signature_of(self._target)):
            self._old_file = version if version[2] / 1e9 < before else None

    async def refuse_taken_address(self) -> None:
        """Whatever answers before the service has started would pass for it."""
        answer = await self._connect()
        if not answer or answer.problem:
            return
        holder = next(iter(holders_of(answer.reached)), None) if answer.reached else None
        # A proxy, of this stack or on another machine, may be waiting for this very service.
        descendants = self._component.machine.descendants
        is_ours = bool(holder and holder.pid and descendants.owner_of(holder.pid))
        may_be_proxy = self.probe.kind == "http" and (is_ours or not holder)
        if may_be_proxy and (await self._ask(1.0)).problem:
            return
        whose = ", which this stack started" if is_ours else ""
        raise RevlError(f"{self} answers already, held by {holder or 'something else'}{whose}")

    async def find_rival(self, has_passed: bool) -> str:
        """Says so if another program has taken the address since this service started."""
        ports = set(self._component.journal.records.facts.ports.values())
        preferred = self._component.record.context.settings.preferred_ports.values()
        # Other stacks leave it alone, and no other program knows a port that revl chose.
        is_private = self._address and self._address[1] in ports.difference(preferred)
        if is_private and not self._twins():
            return ""
        reached = self._reached
        if not has_passed:
            answer = await self._connect()
            reached = answer.reached if answer else None
        holders = holders_of(reached) if reached else []
        owners = [self._rival_owner(holder) for holder in holders]
        if not (owners and all(owners)):
            return ""
        return f"{self} is held by {holders[0]}, which {owners[0]}"

    def _rival_owner(self, holder: Holder) -> str:
        machine, pid = self._component.machine, holder.pid
        if not pid or holder.program.startswith(_FORWARDERS):
            return ""
        mark = machine.descendants.owner_of(pid) or mark_of(pid, ANY_STACKS_MARKS)
        if mark and mark in machine.marks:
            return f"{twin} started" if (twin := self._twins().get(mark)) else ""
        # What runs inside a command of another stack carries that one's mark.
        if mark and mark != mark_of(os.getpid(), ANY_STACKS_MARKS):
            return "another stack started"
        return _UNRELATED if machine.descendants.is_stranger(pid) else ""

    def _twins(self) -> dict[int, str]:
        """By mark, the other services that wait for this address. With `http`, one is a proxy."""
        component, kind, target = self._component, self.probe.kind, self.probe.target
        return {
            component.mark(record.serial): name
            for name, record in component.journal.records.components.items()
            if (ready := record.declaration.ready) and ready.target == target
            if ready.kind == kind != "http" and name != component.name
        }

    async def _connect(self) -> Answer | None:
        if self._address:
            return await _within(1.0, "tcp", "[{}]:{}".format(*self._address))
        return await _within(1.0, "unix", self._target) if self.probe.kind == "unix" else None

    async def _ask(self, limit: float, is_retried: bool = False) -> Answer:
        return await _within(limit, self.probe.kind, self._target, is_retried, self.probe.status)

    async def attempt(self, limit: float, is_retried: bool = False) -> bool:
        kind = self.probe.kind
        if kind == "file":
            version = signature_of(self._target)
            self._old_file = self._old_file if version else None  # a new one may get its inode
            stale = "it is unchanged since before this start" if version else "it does not exist"
            problem = None if version not in (None, self._old_file) else stale
        elif kind == "command":
            problem = await self._run_command(limit)
        else:
            problem, self._reached = await self._ask(limit, is_retried)
        self.last_problem = problem or ""
        return problem is None

    async def poll(self) -> bool:
        """Until it passes. Pauses start short, and a slow attempt gets more time on each try."""
        began = now()
        limit = min(_LONGEST_FIRST_ATTEMPT, self.probe.timeout / 2)
        while True:
            tried = now()
            if await self.attempt(limit, is_retried=True):
                return True
            took, waited = now() - tried, now() - began
            limit *= 2 if took >= limit else 1
            await sleep(pause_after(waited, self.probe.kind == "command"))

    async def end_commands(self) -> None:
        """Kill what an attempt left, or was still running when the wait ended."""
        if self.probe.kind == "command":
            await self._component.end((self._component.helper_mark,), Flag(is_set=True))

    async def _run_command(self, limit: float) -> str | None:
        component = self._component
        try:
            launch = launch_of(component.environment())
            child = component.machine.spawn_helper(self.probe.target, launch, component.helper_mark)
        except RevlError as error:
            return str(error)
        has_exited = await first(child.exited, timeout=limit)
        await self.end_commands()
        self.last_output = child.last_lines()
        if not has_exited:
            return f"it did not end within {limit:g}s"
        return f"it {child.ending}" if child.status else None


async def _within(
    limit: float, kind: str, target: str, is_retried: bool = False, statuses: tuple[int, ...] = ()
) -> Answer:
    answer = None
    if is_retried:  # a pause can cost it this attempt and no more, so the cheaper timer will do
        with suppress(TimeoutError):
            async with timeout(limit):
                answer = await probes.attempt(kind, target, statuses)
    else:
        answer = await until(lambda: probes.attempt(kind, target, statuses), limit=TimeLimit(limit))
    return answer or Answer(f"no answer within {limit:g}s")


class Readiness:
    """Made before the start, so that no announcement is missed and no old file counts."""

    def __init__(self, component: LiveComponent, probe: Probe) -> None:
        self.check = Check(component, probe)
        self.sinks: list[Sink] = []
        self.variables: dict[str, str] = {}
        self._announced = Flag()
        self.limit = TimeLimit(probe.timeout)  # the one that the service can extend
        self.pid = 0  # the service's, once it has started
        self._component = component
        self._is_extended = False
        self._socket = self._watch = None
        self._uptime = TimeLimit(float(str(probe.target))) if probe.kind == "uptime" else None
        if probe.kind == "log":
            self._watch = LineWatch(str(probe.target), self._announced)
            self.sinks.append(self._watch)
        elif probe.kind == "notify":
            account = find_account(component.environment().user)
            self._socket = NotifySocket(
                component.stack.location.scratch,
                account.uid if account else os.geteuid(),
                self._is_member,
                self._announced.set,
                self._extend,
            )
            self.variables["NOTIFY_SOCKET"] = self._socket.address

    def _is_member(self, pid: int, uid: int) -> bool:
        if uid == os.geteuid() or (pid and self._component.machine.descendants.owner_of(pid)):
            return True
        # The service may have changed its user, and the sender may have exited already.
        pids = [self.pid] if self.pid else []
        for member in pids:
            if network.user_of(member) == uid:
                return True
            pids += children_of(member)
        return False

    def _extend(self, seconds: float) -> None:
        self._is_extended = True
        self.limit.extend(seconds)

    async def wait(self, *give_up: Flag) -> bool:
        """It can be called again after a flag has ended it, for the time that is left."""
        if self._uptime:  # it always comes, so `timeout` has nothing to cut short
            return not await self._uptime.wait(*give_up)
        if self.check.probe.kind in ("log", "notify"):
            await self.limit.wait(self._announced, *give_up)
            return bool(self._announced)
        is_ready = await until(self.check.poll, *give_up, limit=self.limit)
        await self.check.end_commands()
        return bool(is_ready)

    def timed_out(self, is_silent: bool = False) -> str:
        check = self.check
        extra = " and the time that it asked for" if self._is_extended else ""
        last = f" ({check.last_problem})" if check.last_problem else ""
        if is_silent and check.probe.kind == "log":
            last = "; it printed nothing, so its output may be buffered"
        return f"not ready after {check.probe.timeout:g}s{extra}: waited for {check}{last}"

    def close(self) -> None:
        if self._watch:
            self._watch.close()
        if self._socket:
            self._socket.close()
            self._socket = None
