"""The process of a component's `run`: spawning it, waiting for it, and ending it.

Only the service's owning task calls these.
"""

import signal
from contextlib import suppress

from revl.core.engine.flags import Flag, TimeLimit, delay, first, until
from revl.core.engine.tasks import current_time as now
from revl.core.errors import RevlError, message_of
from revl.host.process.children import Child
from revl.host.process.spawner import Launch
from revl.host.processes import Process
from revl.manifest.model import Probe
from revl.manifest.variables.environment import Environment
from revl.state.journal.records import Actual, Wanted
from revl.supervisor.runtime.change import Failed
from revl.supervisor.runtime.component import LiveComponent, launch_of
from revl.supervisor.runtime.daemon import Daemon
from revl.supervisor.runtime.probe import Check, Readiness

# A service without a probe is ready once started. One that cannot start dies within about this.
TIME_TO_DIE = 0.1
_SHORTEST_HEALTH_ATTEMPT = 1.0
_TIME_FOR_A_PID: float = Probe._field_defaults["timeout"]
_FILE_CLOCK_LAG = 0.01  # files get the time of the kernel's last tick
_TIME_FOR_A_RELAY = 1.0
_EXCUSED = "failed health checks do not count while someone is attached"
_UNHEARD = "its supervisor died before it was ready"


class ServiceProcess:
    def __init__(self, component: LiveComponent) -> None:
        self.child: Child | None = None
        self.spawned = float("-inf")
        self.found = float("-inf")  # later than that for a daemon, which must first give its pid
        self.was_killed = False  # at its latest end, for outlasting `stop_timeout`
        self._component = component
        self._readiness: Readiness | None = None
        self._daemon: Daemon | None = None
        self._limit_for_pid = TimeLimit(_TIME_FOR_A_PID)  # without a probe
        self._problem = ""  # why an adopted process can never count as ready
        self._ready_since: float | None = None
        self._healthy_until = 0.0

    @property
    def healthy_for(self) -> float:
        return 0.0 if self._ready_since is None else self._healthy_until - self._ready_since

    @property
    def has_ended(self) -> bool:
        if self._daemon:
            return self._daemon.has_ended
        return self.child is None or self._component.machine.has_ended(self.child)

    def failure(self, cause: str = "") -> Failed:
        """By default, for its exit."""
        child, is_ready = self.child, self._ready_since is not None
        early = "" if is_ready else " before it was ready"
        if self._daemon and not cause:
            cause = self._daemon.ending + (early if self._daemon.is_found else "")
        elif child and not cause:
            advice = self._advice(is_ready) if child.status == 0 else ""
            cause = f"`run` {child.ending}{early}{advice}"
        return Failed(self._component.name, cause or _UNHEARD, child.last_lines() if child else [])

    def _advice(self, was_ready: bool) -> str:
        """For a `run` that exited with 0."""
        advice = "; it must stay in the foreground, or have a `pid_file` if it daemonises"
        if self._component.machine.has_processes_of(self._component.run_mark):
            return f", and left a process running{advice}"
        if not was_ready or now() - self.spawned < 1:
            return f"{advice}, and a command that ends is an `up`"
        return ""

    def adopt(self) -> None:
        """Take over the process that the journal names."""
        component, service = self._component, self._component.record.service
        identity = service.identity
        environment = service.environment if component.declaration.pid_file else None
        # A daemon's end must not get the status with which its `run` exited.
        self.child = component.machine.inherited_child(
            service.attempt, component.run_mark, None if environment else identity
        )
        if self.child and self.child.pid and not identity:
            self._record_pid(self.child)
        if self.child and environment:
            with suppress(RevlError):  # an edit has given it a `pid_file`, and a restart is due
                self._daemon = Daemon(component, environment, self._record_pid)
                was_found = service.actual is Actual.RUNNING
                self.child = self._daemon.follow(self.child, identity if was_found else None)
        if service.actual is Actual.RUNNING:
            self._ready_since = self._healthy_until = now()
        elif service.actual is Actual.STARTING and (probe := component.declaration.ready):
            try:
                self._problem = _UNHEARD if probe.kind == "notify" else ""
                self._readiness = Readiness(component, probe)
            except (RevlError, OSError) as error:
                self._problem = str(error)
            else:
                self._readiness.pid = self.child.pid if self.child else 0
                self._readiness.check.ignore_old_file(before=service.began - _FILE_CLOCK_LAG)
                self._hear_again(self._readiness)

    async def spawn(self) -> None:
        """Raises Failed."""
        component, declaration = self._component, self._component.declaration
        command, probe = declaration.run, declaration.ready
        assert command
        journal, machine, mark = component.journal, component.machine, component.run_mark
        self.child, self._ready_since, self._problem = None, None, ""
        list_files = component.stack.list_watched_files
        if list_files and declaration.watch and component.record.may_follow_files:
            await list_files(component.name)
        try:
            readiness = self._readiness = Readiness(component, probe) if probe else None
            if readiness:
                readiness.check.ignore_old_file()
                await readiness.check.refuse_taken_address()
            environment = component.environment()
            launch = launch_of(environment, "", **(readiness.variables if readiness else {}))
            if declaration.server:
                from revl.supervisor.runtime.server_scripts import launch_for_server

                launch = launch_for_server(component, launch)
            launch = _with_terminal(launch, environment) if declaration.tty else launch
            daemon = None
            if declaration.pid_file:
                daemon = Daemon(component, environment, self._record_pid)
                daemon.ignore_old_file()
            component.log.make_copy()
            attempt = machine.new_attempt(mark)
            journal.update_service(
                component.name,
                attempt=attempt,
                environment=environment,
                is_due=False,
                log_place=component.log.place,
            )
            journal.commit()  # so that no kill falls between its start and its record
            sinks = (component.log.write, *(readiness.sinks if readiness else ()))
            self.child = machine.spawn_service(
                command, launch, mark, attempt, component.name, *sinks
            )
        except (RevlError, OSError) as error:
            raise Failed(component.name, f"`run` did not start: {message_of(error)}") from None
        self.spawned = self.found = now()
        self._record_pid(self.child)
        if daemon:
            self._daemon, self._limit_for_pid = daemon, TimeLimit(_TIME_FOR_A_PID)
            self.child = daemon.follow(self.child)
        if readiness:
            readiness.pid = self.child.pid
        if awaited := readiness.check if readiness else daemon:
            component.tell_awaited(str(awaited))

    async def await_ready(self, interrupted: Flag) -> bool:
        """False means that it was interrupted. Raises Failed."""
        child, readiness = self.child, self._readiness
        if child is None or self._problem:
            raise self.failure(self._problem)
        if self._daemon and not await self._await_pid(self._daemon, interrupted):
            return False
        record = self._component.record
        may_try_again = record.declaration.restart != "never"
        if not readiness and may_try_again and record.service.wanted is Wanted.FIRST_START:
            await delay(self.found + TIME_TO_DIE - now(), child.exited, interrupted)
            if self.has_ended:
                raise self.failure()
        is_ready = not readiness or await self._await_probe(readiness, child.exited, interrupted)
        if readiness and is_ready and (rival := await readiness.check.find_rival(has_passed=True)):
            raise self.failure(rival)
        if readiness and self.has_ended:
            await self._await_last_output(child)
            rival = await readiness.check.find_rival(has_passed=False)
            raise self._failure_beside(rival)
        if is_ready:
            self._ready_since = self._healthy_until = now()
        elif readiness and not interrupted:
            printed = child.last_lines()
            log = [*printed, *readiness.check.last_output[-3:]]
            raise Failed(self._component.name, readiness.timed_out(is_silent=not printed), log)
        return is_ready

    async def _await_probe(self, readiness: Readiness, *give_up: Flag) -> bool:
        """Its time starts again if it runs out while someone is attached, as to a debugger."""
        component = self._component
        while not await readiness.wait(*give_up):
            if any(give_up) or not component.machine.has_viewers(component.run_mark):
                return False
            readiness.limit.extend(readiness.check.probe.timeout)
        return True

    async def _await_pid(self, daemon: Daemon, interrupted: Flag) -> bool:
        """It shares the probe's time. False means that it was interrupted. Raises Failed."""
        readiness, exited = self._readiness, daemon.service.exited
        limit = readiness.limit if readiness else self._limit_for_pid
        if not await limit.wait(daemon.is_found, exited, interrupted):
            seconds = readiness.check.probe.timeout if readiness else _TIME_FOR_A_PID
            raise self.failure(f"not ready after {seconds:g}s: waited for {daemon.awaited}")
        if exited and not daemon.is_found:
            rival = await readiness.check.find_rival(has_passed=False) if readiness else ""
            raise self._failure_beside(rival)
        self.found = now()
        if readiness:
            readiness.pid = daemon.service.pid
        return bool(daemon.is_found)

    def _failure_beside(self, rival: str) -> Failed:
        """For its exit, which another's hold on its address may explain."""
        assert self.child
        ending = self._daemon.ending if self._daemon else f"`run` {self.child.ending}"
        return self.failure(rival and f"{ending} before it was ready; {rival}")

    async def watch(self, interrupted: Flag) -> None:
        """Returns once it is interrupted. Raises Failed for an exit, or failed health checks."""
        child, health = self.child, self._component.declaration.health
        if child is None:
            raise self.failure()
        component, misses, is_excused = self._component, 0, False
        while not await delay(health.every if health else None, child.exited, interrupted):
            assert health
            problem = await self._check_health(child.exited, interrupted)
            # It may be stopped in a debugger, and a restart would end the user's session.
            if problem and component.machine.has_viewers(component.run_mark):
                if not is_excused:
                    component.stack.notice(f"{component.name}: {_EXCUSED}")
                misses, is_excused = 0, True
                continue
            misses, is_excused = misses + 1 if problem else 0, False
            if not misses:
                self._healthy_until = now()
            elif misses >= health.failures and not (child.exited or interrupted):
                raise self.failure(f"failed {misses} health checks in a row: {problem}")
        if self.has_ended:
            self._healthy_until = self._healthy_until if misses else now()
            await self._await_last_output(child)
            raise self.failure()

    async def _await_last_output(self, child: Child) -> None:
        """Of one that has ended. That of a terminal has come once its relay has ended too."""
        component = self._component
        await first(child.exited)
        deadline = now() + (_TIME_FOR_A_RELAY if component.declaration.tty else 0)
        while now() < deadline and component.machine.has_processes_of(component.run_mark):
            await first(component.machine.next_exit, timeout=0.01)

    async def end(self, hurry: Flag) -> list[Process]:
        """End all of its processes, and return any that cannot be ended."""
        daemon, self._daemon = self._daemon, None
        if daemon:
            self.child = daemon.let_go()
        component, declaration, child = self._component, self._component.declaration, self.child
        limit = TimeLimit(declaration.stop_timeout)
        if self._readiness:
            self._readiness.limit = limit
        if child and not self.has_ended and await self._ask_to_stop(child.pid, limit, hurry):
            await limit.wait(child.exited, hurry)
        group = child.pid if child else None
        if child and daemon and daemon.is_found:  # alone at first, so that it stops its own workers
            component.machine.send(child, self.stop_signal)
            await limit.wait(child.exited, hurry)
            group = None
        marks, machine = (component.run_mark, component.helper_mark), component.machine
        survivors, was_killed = await machine.stop(
            marks, limit, hurry, group, self.stop_signal, machine.has_terminal(component.run_mark)
        )
        self.was_killed = was_killed and not hurry and declaration.stop_timeout > 0
        if self.was_killed:
            component.log.note(f"killed, as it did not stop within {declaration.stop_timeout:g}s")
        if child:
            component.machine.release_service(child, component.run_mark)
            component.log.end_line()
        if self._readiness:
            self._readiness.close()
        if not survivors:
            self.child = None
            component.journal.update_service(component.name, pid=None, pid_started=None, attempt="")
        return survivors

    @property
    def stop_signal(self) -> int:
        declaration, server = self._component.declaration, self._component.declaration.server
        quicker = server.kind.discard_signal if server and self._component.is_discarded else ""
        return signal.Signals[f"SIG{quicker or declaration.stop_signal}"]

    def _record_pid(self, child: Child) -> None:
        component = self._component
        component.journal.update_service(component.name, pid=child.pid, pid_started=child.started)

    def _hear_again(self, readiness: Readiness) -> None:
        """The line that a `log` probe waits for may have come while nobody listened."""
        from revl.host.output.log_reader import LogReader

        component = self._component
        service = component.record.service
        # An older journal has only the time, which is the place unless the clock has stepped back.
        place = service.since * 1e6 if service.log_place is None else service.log_place
        for sink in readiness.sinks:
            reader = LogReader(component.stack.location.logs, [component.name])
            for line in reader.read(None, is_last=True):
                if line.order > place:
                    sink(line.text + b"\n")
            if self.child and self.child.capture:
                self.child.capture.sinks.append(sink)

    async def _check_health(self, *ends: Flag) -> str | None:
        health = self._component.declaration.health
        if health is None:  # an edit has just removed it
            return None
        try:
            check = Check(self._component, health)
        except RevlError as error:
            return str(error)
        limit = max(health.every, _SHORTEST_HEALTH_ATTEMPT)
        has_passed = await until(lambda: check.attempt(limit), *ends)
        await check.end_commands()
        return None if has_passed is not False else f"{check} ({check.last_problem})"

    async def _ask_to_stop(self, pid: int, limit: TimeLimit, hurry: Flag) -> bool:
        component, command = self._component, self._component.declaration.stop
        if not command:
            return False
        try:
            environment = component.record.service.environment or component.environment()
            launch = launch_of(environment, REVL_PID=str(pid))
            mark, sink = component.helper_mark, component.log.write
            child = component.machine.spawn_helper(command, launch, mark, sink)
        except RevlError as error:
            component.log.note(f"`stop` did not start, so a signal is sent: {error}")
            return False
        await limit.wait(child.exited, hurry)
        child.drain()
        if child.status:
            component.log.note(f"`stop` {child.ending}, so a signal is sent")
        return child.status == 0


def _with_terminal(launch: Launch, environment: Environment) -> Launch:
    """The caller's variables describe another terminal, or none. The manifest's hold."""
    stale = {"TERM", "COLUMNS", "LINES"} - environment.counted.keys()
    variables = {name: value for name, value in launch.variables.items() if name not in stale}
    return launch._replace(variables={"TERM": "xterm-256color", **variables}, has_terminal=True)
