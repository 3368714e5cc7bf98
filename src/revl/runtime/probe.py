"""Waits until a probe passes, on evidence from this start alone."""

import os

from anyio import current_time as now
from anyio import move_on_after, sleep

from revl.engine.flags import Flag, first, until
from revl.errors import RevlError
from revl.host import probes
from revl.host.capture import Sink
from revl.host.line_watch import LineWatch
from revl.host.notify_socket import NotifySocket
from revl.host.ports import holder_of
from revl.manifest.model import EXPANDED_PROBES, Probe
from revl.manifest.templates import expand
from revl.manifest.values import http_address, tcp_address
from revl.runtime.component import LiveComponent, launch_of

_LONGEST_FIRST_ATTEMPT = 5.0


def pause_after(waited: float, is_command: bool) -> float:
    """Grows with the wait: a quick service is seen at once, and a slow one costs little."""
    if is_command:  # each attempt is a process, perhaps a costly one
        return min(0.005 + waited / 8, 1.0)
    return min(0.001 + waited / 20, max(0.012, (waited - 11) / 80), 0.25)


class Check:
    """A probe with its target resolved. Raises RevlError for one that makes no sense."""

    def __init__(self, component: LiveComponent, probe: Probe) -> None:
        self.probe = probe
        self.last_problem = ""
        self.last_output: list[str] = []
        self._component = component
        self._old_file: object = None
        self._address: tuple[str, int] | None = None
        self._target = probe.target if isinstance(probe.target, str) else " ".join(probe.target)
        if probe.kind in EXPANDED_PROBES:
            self._resolve()

    def _resolve(self) -> None:
        kind, launch = self.probe.kind, launch_of(self._component.environment())
        try:
            self._target = expand(self._target, launch.variables.get)
            if kind in ("tcp", "http"):
                is_tcp = kind == "tcp"
                self._address = (
                    tcp_address(self._target) if is_tcp else http_address(self._target)[1]
                )
            else:
                self._target = os.path.join(launch.cwd, self._target)
        except ValueError as error:
            raise RevlError(f"its {kind} probe is wrong: {error}") from None

    def __str__(self) -> str:
        kind = self.probe.kind
        return {
            "notify": "READY=1 on $NOTIFY_SOCKET",
            "log": f"a log line matching '{self._target}'",
            "command": f"`{self._target}`",
            "http": self._target,
        }.get(kind, f"{kind} {self._target}")

    def ignore_old_file(self) -> None:
        if self.probe.kind == "file":
            self._old_file = _file_version(self._target)

    async def refuse_taken_address(self) -> None:
        """Whatever answers before the service has started would pass for it."""
        if self._address:
            kind, target = "tcp", "[{}]:{}".format(*self._address)
        elif self.probe.kind == "unix":
            kind, target = "unix", self._target
        else:
            return
        if await _within(1.0, kind, target):
            return
        pid, holder = holder_of(self._address[1] if self._address else target) or (None, "")
        # A proxy, of this stack or on another machine, may be waiting for this very service.
        is_ours = bool(pid and self._component.machine.owner_of(pid))
        is_proxy = is_ours or not holder
        if self.probe.kind == "http" and is_proxy and await _within(1.0, "http", self._target):
            return
        whose = ", which this stack started" if is_ours else ""
        raise RevlError(f"{self} answers already, held by {holder or 'something else'}{whose}")

    async def attempt(self, limit: float) -> bool:
        kind = self.probe.kind
        if kind == "file":
            version = _file_version(self._target)
            stale = "it is unchanged since before this start" if version else "it does not exist"
            problem = None if version not in (None, self._old_file) else stale
        elif kind == "command":
            problem = await self._run_command(limit)
        else:
            problem = await _within(limit, kind, self._target)
        self.last_problem = problem or ""
        return not problem

    async def poll(self) -> bool:
        """Until it passes. Pauses start short, and a slow attempt gets more time on each try."""
        began = now()
        limit = min(_LONGEST_FIRST_ATTEMPT, self.probe.timeout / 2)
        while True:
            tried = now()
            if await self.attempt(limit):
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


async def _within(limit: float, kind: str, target: str) -> str | None:
    with move_on_after(limit):
        return await probes.attempt(kind, target)
    return f"no answer within {limit:g}s"


def _file_version(path: str) -> object:
    try:
        seen = os.stat(path)
    except (OSError, ValueError):
        return None
    return seen.st_ino, seen.st_size, seen.st_mtime_ns, seen.st_ctime_ns


class Readiness:
    """Made before the start, so that no announcement is missed and no old file counts."""

    def __init__(self, component: LiveComponent, probe: Probe) -> None:
        self.check = Check(component, probe)
        self.sinks: list[Sink] = []
        self.variables: dict[str, str] = {}
        self._announced = Flag()
        self._deadline: float | None = None
        self._socket = None
        if probe.kind == "log":
            self.sinks.append(LineWatch(str(probe.target), self._announced))
        elif probe.kind == "notify":
            self._socket = NotifySocket(component.stack.location.scratch, self._announced)
            self.variables["NOTIFY_SOCKET"] = self._socket.address

    async def wait(self, *give_up: Flag) -> bool:
        """It can be called again after a flag has ended it, and keeps its deadline."""
        probe = self.check.probe
        self._deadline = self._deadline or now() + probe.timeout
        if probe.kind in ("log", "notify"):
            await first(self._announced, *give_up, timeout=self._deadline - now())
            return bool(self._announced)
        is_ready = await until(self.check.poll, *give_up, timeout=self._deadline - now())
        await self.check.end_commands()
        return bool(is_ready)

    def timed_out(self) -> str:
        last = f" ({self.check.last_problem})" if self.check.last_problem else ""
        return f"not ready after {self.check.probe.timeout:g}s: waited for {self.check}{last}"

    def close(self) -> None:
        if self._socket:
            self._socket.close()
            self._socket = None
