"""What a client and a supervisor say to each other, as one line of JSON at a time.

The client sends an envelope with a request, and later perhaps "cancel", "hurry" or "release". The
supervisor sends "accepted", batches of "events", and a "result". It tells the holder of a lease
when the stack has "ended", and its last clients that it is "exiting".

A viewer sends `subscription()` instead, and is handed a socket. That gets the "events" of every
change, and a message after each commit of the journal. A message with "change" replaces all before.

Only the envelope's "version" and `refusal` are the same in every release. A supervisor refuses
any request that it cannot serve exactly, and a newer client then has it replaced.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, get_args

from revl.core.version import __version__
from revl.decisions.consent import Down
from revl.decisions.debts import Policy
from revl.decisions.staleness import Stale
from revl.manifest.model import (
    Component,
    Manifest,
    Settings,
    converted,
    decode_component,
    decode_manifest,
    encode,
    encode_manifest,
)
from revl.manifest.variables.environment import Caller
from revl.state.journal.records import Owner
from revl.state.locations.location import Location

_PROTOCOL = 3  # raise it with any change to these messages
VERSION = [_PROTOCOL, *map(int, re.findall(r"\d+", __version__)[:3])]

Message = dict[str, Any]
Stage = Literal[
    "notice",  # about the whole change, so without a name
    "waiting",
    "starting",
    "up",
    "failed",
    "restarting",
    "leaving",  # it will go down, once its turn comes
    "stopping",
    "stopped",
    "down",
    "left",
]


class Boot(NamedTuple):
    manifest: Manifest
    caller: Caller
    names: Sequence[str] = ()
    # Any other owner holds a lease: it stays connected, and its going takes down what it owns.
    owner: Owner = Owner.BOOT
    jobs: int | None = None
    timeout: float | None = None
    rollback: bool = True
    forget: bool = False
    fresh: bool = False  # nothing is skipped or restored
    approved: Sequence[str] = ()  # the keys of the `down`s that the user has agreed to
    is_locked: bool = False


class Teardown(NamedTuple):
    names: Sequence[str] = ()
    policy: Policy = Policy()


class Release(NamedTuple):
    """Take down what no lease holds any more."""


class Start(NamedTuple):
    names: Sequence[str]
    approved: Sequence[str] = ()


class Stop(NamedTuple):
    names: Sequence[str]


class Restart(NamedTuple):
    names: Sequence[str]
    approved: Sequence[str] = ()


class Refresh(NamedTuple):
    """Follow a change of these components' watched files. Only the supervisor itself asks this."""

    names: Sequence[str]


class Emit(NamedTuple):
    steps: Component
    settings: Settings  # used if the stack is down
    caller: Caller
    output: str  # a file of the client's, for what the steps print
    jobs: int | None = None
    keep_going: bool = False


class Save(NamedTuple):
    manifest: Manifest
    caller: Caller
    names: Sequence[str]  # of servers, or none for all
    snapshot: str
    replaces: bool = False


class Restore(NamedTuple):
    manifest: Manifest
    caller: Caller
    names: Sequence[str]
    folders: Mapping[str, str]  # the data to copy, by the slot of its server
    source: str  # what those are, for the user


class Reset(NamedTuple):
    manifest: Manifest
    caller: Caller
    names: Sequence[str]
    is_for_tests: bool = False  # from the holder of a lease, and never of lasting data


class Delete(NamedTuple):
    """A snapshot or, without one, the data of these servers or of the whole stack."""

    caller: Caller
    names: Sequence[str] = ()
    snapshot: str = ""


DataRequest = Save | Restore | Reset | Delete
Request = DataRequest | Boot | Teardown | Release | Start | Stop | Restart | Refresh | Emit

_KINDS = {kind.__name__.lower(): kind for kind in get_args(Request) if kind is not Refresh}
_ENCODERS: dict[str, Any] = {"manifest": encode_manifest, "steps": encode, "settings": encode}
_DECODERS: dict[str, Any] = {
    "manifest": decode_manifest,
    "steps": decode_component,
    "settings": lambda fields: Settings(**fields),
    "caller": lambda fields: Caller(*fields),
    "policy": lambda fields: Policy(*fields),
    "owner": Owner,
}


def kind_of(request: Request) -> str:
    return type(request).__name__.lower()


def envelope(request: Request, location: Location, pid: int) -> Message:
    fields = converted(request._asdict(), _ENCODERS)
    # Only a client needs the rest of it, and a supervisor of 0.2.0 would refuse that.
    return {"version": VERSION, "location": location[:4], "pid": pid, kind_of(request): fields}


def _is_understood(version: list[int]) -> bool:
    return version[0] == _PROTOCOL and version <= VERSION


def is_subscription(message: Message) -> bool:
    try:
        return bool(message["subscribe"]) and _is_understood(message["version"])
    except (TypeError, LookupError):
        return False


def request_in(message: Message) -> Request | None:
    """None if it comes from a newer release, or one that speaks otherwise."""
    try:
        if not _is_understood(message["version"]):
            return None
        [kind] = message.keys() & _KINDS
        request: Request = _KINDS[kind](**converted(message[kind], _DECODERS))
    except (TypeError, LookupError, ValueError):
        return None
    return request


def subscription() -> Message:
    return {"version": VERSION, "subscribe": True}


def refusal() -> Message:
    """A result that any client from 0.2.0 on can show. A newer client looks at "version" first."""
    error = f"this stack is supervised by revl {__version__}; change it with that or a later one"
    return {"version": VERSION, "result": {"error": error, "failures": [], "left": [], "stale": []}}


class Event(NamedTuple):
    name: str
    stage: Stage
    detail: str = ""
    seconds: float = 0.0  # how long it took, once it is up or down


class Failure(NamedTuple):
    name: str
    cause: str
    log: list[str]


class Leftover(NamedTuple):
    name: str
    kind: Literal["failed", "in doubt", "held back", "still running"]
    cause: str
    log: list[str]


class Result:
    """How a change ended."""

    def __init__(self, **fields: Any) -> None:
        self.error = ""  # why it was refused
        self.is_bad_usage = False
        self.unapproved: list[Down] = []  # it was refused for want of consent to these
        self.cancelled = ""
        self.failures: list[Failure] = []
        self.started: list[str] = []  # a step or a service of each was run
        self.recorded: list[str] = []  # each was edited, and nothing had to run
        self.unchanged: list[str] = []
        self.stopped: list[str] = []  # by the user
        self.reused: dict[str, str] = {}  # "skipped" or "restored", by step
        self.stale: list[Stale] = []
        self.skipped: list[str] = []
        self.undone: list[str] = []
        self.lost: list[str] = []  # up before a change that failed, and now down
        self.killed: list[str] = []  # services that did not stop within their `stop_timeout`
        self.forgotten: list[str] = []
        self.notes: list[str] = []  # on data, so the user sees them even with --quiet
        self.servers: list[str] = []  # whose data it saved or replaced
        self.snapshot = ""  # the one that it took
        self.spared: list[str] = []  # a line for each `down` that was left to another stack
        self.left: list[Leftover] = []
        self.ports: dict[str, int] = {}
        self.urls: dict[str, str] = {}  # of the pages, by component
        self.outputs: dict[str, str] = {}
        self.seconds = 0.0
        vars(self).update(fields)

    @property
    def is_success(self) -> bool:
        return not (self.error or self.cancelled or self.failures or self.left)

    @classmethod
    def decode(cls, data: Message) -> "Result":
        result = cls(**data)
        result.failures = [Failure(*item) for item in data["failures"]]
        result.left = [Leftover(*item) for item in data["left"]]
        result.unapproved = [Down(*item) for item in data.get("unapproved", ())]
        result.stale = [Stale(*item) for item in data["stale"]]
        return result
