"""What the journal holds. Records are frozen, and only a `Journal` replaces them."""

from collections.abc import Mapping, Sequence
from enum import IntEnum, StrEnum
from types import MappingProxyType
from typing import NamedTuple

from revl.manifest.model import NO_VARIABLES, Component, Variables
from revl.manifest.variables.environment import Context, Environment, Inherited, Resolver

_NOTHING = Inherited()


class Phase(StrEnum):
    """How far a step has come. One that has not started has no record."""

    UP_RUNNING = "up-running"
    UP_DONE = "up-done"
    UP_FAILED = "up-failed"
    UP_CUT = "up-cut"
    DOWN_RUNNING = "down-running"
    DOWN_FAILED = "down-failed"
    DOWN_CUT = "down-cut"
    UNDONE = "undone"  # its outputs stay, for any `down` that is still owed above it


class State(StrEnum):
    """How far a component has come. What its service does is recorded apart."""

    STARTING = "starting"
    UP = "up"
    FAILED = "failed"  # it did not come up, and was not rolled back
    STOPPING = "stopping"
    LEFT = "left"  # a teardown could not finish it, or something that needs it
    PENDING = "pending"  # a change took it down, and has yet to bring it back


class Owner(StrEnum):
    """What brought a component up, and so what takes it down."""

    BOOT = "boot"
    FOREGROUND = "foreground"
    RUN = "run"


class Wanted(StrEnum):
    """What was last asked of a service."""

    DOWN = "down"
    FIRST_START = "first-start"  # a boot waits for it, and fails if its restarts run out
    UP = "up"
    STOPPED = "stopped"  # by the user


class Actual(StrEnum):
    """What a service is doing."""

    IDLE = "idle"
    STARTING = "starting"
    RUNNING = "running"
    STOPPING = "stopping"
    WAITING = "waiting"  # for its next start, after a crash
    DEAD = "dead"


class Flaw(IntEnum):
    """How a step's result differs from that of a clean checkout. What is built on it does too."""

    NONE = 0
    MIXED = 1  # it holds something from an earlier run
    EDITED = 2


class StepRecord(NamedTuple):
    serial: int  # of its `up`'s mark; its `down` has the next. One that came up later has a higher
    phase: Phase
    environment: Environment  # that its `up` had, with its own outputs added
    folder: str  # the real path in which its `up` ran
    outputs: Variables = NO_VARIABLES
    attempt: str = ""  # the ledger's name for the command that is running
    phase_before: Phase | None = None  # to go back to, if that command never started
    is_due: bool = False  # its `up` must run again, with no `down` first
    folder_identity: str = ""  # if it has a `down`
    basis: Variables = NO_VARIABLES  # digests of its inputs, as they were when it ran
    is_skipped: bool = False  # its result was there already, so it owes no `down`
    is_restored: bool = False
    is_outdated: bool = False  # its inputs have changed, and only a restart may run it again
    replaced_outputs: Variables = NO_VARIABLES  # from before an edit, while others may use them
    is_lost: bool = False  # it is due only as a service may have lost it, so nothing else follows
    flaw: int = Flaw.NONE
    stale_by: str = ""  # what has changed beneath it, which no boot can tell by itself


class ServiceRecord(NamedTuple):
    wanted: Wanted = Wanted.DOWN
    actual: Actual = Actual.IDLE
    since: float = 0.0
    note: str = ""
    pid: int | None = None
    pid_started: int | None = None
    attempt: str = ""
    began: float = 0.0  # just before its latest spawn
    log_place: int | None = None  # where its log ended then
    restarts: int = 0
    environment: Environment | None = None  # that its process has
    is_due: bool = False  # it must be restarted, as something that it uses has changed

    @property
    def identity(self) -> tuple[int, int] | None:
        """The pid and start time of its process."""
        return (self.pid, self.pid_started or 0) if self.pid else None


class Instance(NamedTuple):
    """What was chosen for a built-in server."""

    program: str
    version: str
    owner: str  # the user that it runs as
    dir: str  # for its sockets, and so under /tmp: their paths must be short
    running: str  # for what else ends with its teardown
    data: str
    is_lasting: bool
    identity: Variables  # its username, password, database and locale
    package_folder: str = ""  # if its program was fetched
    is_of_format_2: bool = False  # so its data is still in `dir`, unless it names a folder


class ComponentRecord(NamedTuple):
    """A component that has started, and is not yet undone."""

    serial: int  # of the mark that its `run` carries. Its probes and `stop` carry the next
    declaration: Component
    context: Context
    owner: Owner = Owner.BOOT
    is_emitted: bool = False
    state: State = State.STARTING
    completed: int | None = None  # its place in the order of completion
    since: float = 0.0
    note: str = ""
    stale: str = ""  # what has changed for steps that were kept
    is_refresh_due: bool = False  # a step that it needs has run again
    watch_note: str = ""  # why its watch is not doing its work
    service: ServiceRecord = ServiceRecord()
    instance: Instance | None = None
    steps: Mapping[int, StepRecord] = MappingProxyType({})  # by position in the declaration

    @property
    def generated_password(self) -> str:
        """Or empty. A short one is the user's, kept after `with.password` was removed."""
        server = self.declaration.server
        if not (server and self.instance) or "password" in server.identity:
            return ""
        password = self.instance.identity.get("password", "")
        return password if len(password) >= 16 else ""

    @property
    def name(self) -> str:
        return self.declaration.name

    @property
    def is_one_off(self) -> bool:
        """It never runs again as a side effect of anything."""
        return self.is_emitted or self.declaration.is_on_demand

    @property
    def follows_files(self) -> bool:
        """Whether a watch may run it again."""
        return self.may_follow_files and self.state in (State.UP, State.FAILED)

    @property
    def may_follow_files(self) -> bool:
        """What a test brought up must hold still."""
        return self.owner is not Owner.RUN and not self.is_one_off

    @property
    def is_stopped(self) -> bool:
        return self.service.wanted is Wanted.STOPPED and self.declaration.run is not None

    @property
    def is_outdated(self) -> bool:
        return any(step.is_outdated for step in self.steps.values())

    @property
    def is_undone_by_restart(self) -> bool:
        """Otherwise a restart only replaces its service's process."""
        return self.is_outdated or not self.declaration.run

    @property
    def is_up(self) -> bool:
        """A service that the user stopped counts, since they may be running it by hand."""
        is_serving = not self.declaration.run or self.service.actual is Actual.RUNNING
        return self.state is State.UP and (is_serving or self.is_stopped)

    @property
    def is_being_restarted(self) -> bool:
        """On purpose, as after a save. A crash would have left a note."""
        service = self.service
        is_between = service.actual in (Actual.STOPPING, Actual.STARTING) and not service.note
        return self.state is State.UP and service.wanted is Wanted.UP and is_between

    @property
    def has_fetched_packages(self) -> bool:
        of_server = self.instance and self.instance.package_folder
        return bool(of_server or self.context.settings.package_folder)

    @property
    def has_work_due(self) -> bool:
        """Something that it uses has changed, and it has yet to follow."""
        has_step_due = any(step.is_due for step in self.steps.values())
        return self.is_refresh_due or has_step_due or (self.service.is_due and not self.is_stopped)

    def outputs(self, before: int | None = None) -> dict[str, str]:
        """Those of its steps, or only of the ones before a position."""
        return {
            name: record.outputs[name]
            for position, record in self.steps.items()
            if record.outputs and (before is None or position < before)
            for name in self.declaration.steps[position].outputs
            if name in record.outputs
        }


class Facts(NamedTuple):
    """What is true of the stack as a whole."""

    token: int = 0  # the random part of its marks
    salt: str = ""  # makes the names of its files in a shared folder unguessable
    host: str = ""
    folder_identity: str = ""  # of the manifest's folder
    is_supervised: bool = False  # still true with no supervisor means that one died
    is_changing: bool = False
    is_leased: bool = False  # a `run` or a foreground boot is live
    context: Context | None = None  # of the latest boot
    emits: int = 0
    ports: Mapping[str, int] = MappingProxyType({})
    declared: Sequence[str] = ()
    unmet: Sequence[str] = ()  # what the latest boot was asked for, and did not leave up
    descriptions: Variables = NO_VARIABLES  # also of the components that are not up
    sources: Variables = NO_VARIABLES  # digests of the files, if all that is up matches them


class Records:
    def __init__(self) -> None:
        self.facts = Facts()
        self.components: dict[str, ComponentRecord] = {}
        self._offered: dict[str, Inherited] = {}  # by each component, to what needs it

    def copy(self) -> "Records":
        other = Records()
        other.facts = self.facts
        for name, record in self.components.items():
            other.components[name] = record._replace(steps=dict(record.steps))
        return other

    def unmet(self) -> list[str]:
        return [name for name in self.facts.unmet if name not in self.components]

    def is_orphaned(self, host: str) -> bool:
        """Given that no supervisor is alive."""
        return self.facts.is_supervised or (bool(self.components) and self.facts.host != host)

    def outputs(self) -> dict[str, str]:
        standing = (one for one in self.components.values() if one.state is not State.LEFT)
        return {name: value for one in standing for name, value in one.outputs().items()}

    def pages(self, resolver: Resolver) -> dict[str, str]:
        """The URL of each component that has one, in the manifest's order."""
        found = {}
        for name in dict.fromkeys([*self.facts.declared, *self.components]):
            one = self.components.get(name)
            if one and one.declaration.page[0] and one.state not in (State.PENDING, State.LEFT):
                outputs = self.inherited_by(one.declaration, one.outputs()).outputs
                found[name] = resolver.page_of(one.declaration, one.context, outputs)
        return {name: url for name, url in found.items() if url}

    def inherited_by(self, component: Component, own: Variables = NO_VARIABLES) -> Inherited:
        """With `own`, the outputs of its earlier steps."""
        self._work_out_offers(component.needs)
        return self._merge(component.needs, Inherited(own) if own else _NOTHING)

    def forget_offers(self, name: str) -> None:
        """For when a component's needs, ports or outputs change."""
        if name in self._offered:
            self._offered.clear()

    def _work_out_offers(self, names: Sequence[str]) -> None:
        # Without recursion, as a chain may be thousands deep.
        waiting = [name for name in names if name not in self._offered]
        while waiting:
            record = self.components.get(waiting[-1])
            needs = record.declaration.needs if record else ()
            if unknown := [need for need in needs if need not in self._offered]:
                waiting += unknown
                continue
            own = _NOTHING
            if record and ((outputs := record.outputs()) or record.declaration.ports):
                own = Inherited(outputs, frozenset(record.declaration.ports))
            self._offered[waiting.pop()] = self._merge(needs, own)

    def _merge(self, needs: Sequence[str], own: Inherited) -> Inherited:
        merged = _NOTHING
        for offer in (*(self._offered[need] for need in needs), own):
            if merged is _NOTHING:
                merged = offer
            elif offer is not _NOTHING and offer is not merged:
                merged = Inherited({**merged.outputs, **offer.outputs}, merged.ports | offer.ports)
        return merged
