"""What a client and a supervisor say to each other, as one line of JSON at a time.

The client sends a request, and later perhaps "cancel", "hurry" or "release". The supervisor
sends "accepted", batches of "events", and a "report". It tells the holder of a lease when the
stack has "ended", and its last clients that it is "exiting".
"""

import json
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from revl.control.location import Location
from revl.journal.records import Caller
from revl.manifest.model import Manifest, decode_manifest, encode_manifest

Message = dict[str, Any]
Progress = Literal[
    "notice",  # about the whole change, so without a name
    "waiting",
    "starting",
    "up",
    "failed",
    "restarting",
    "leaving",  # it will go down, once its turn comes
    "stopping",
    "down",
    "left",
]


def to_line(message: Message) -> bytes:
    return json.dumps(message).encode() + b"\n"


@dataclass
class Request:
    kind: Literal["boot", "teardown", "restart", "emit"]
    location: Location
    names: list[str] = field(default_factory=list)
    manifest: Manifest | None = None
    caller: Caller | None = None
    # With a lease the client stays connected, and its going takes the stack down.
    lease: Literal["run", "foreground"] | None = None
    jobs: int | None = None
    timeout: float | None = None
    rollback: bool = True
    parallel: bool = False
    force: bool = False
    forget: bool = False
    keep_going: bool = False
    output: str = ""  # a file of the client's, for the output of emitted steps
    pid: int = 0

    def encode(self) -> Message:
        return {**vars(self), "manifest": self.manifest and encode_manifest(self.manifest)}

    @classmethod
    def decode(cls, data: Message) -> "Request":
        request = cls(**data)
        request.location = Location(*data["location"])
        request.manifest = data["manifest"] and decode_manifest(data["manifest"])
        request.caller = data["caller"] and Caller(*data["caller"])
        return request


class Event(NamedTuple):
    name: str
    progress: Progress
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


@dataclass
class Report:
    """How a change ended."""

    error: str = ""  # why it was refused
    is_bad_usage: bool = False
    cancelled: str = ""
    failures: list[Failure] = field(default_factory=list)
    started: list[str] = field(default_factory=list)
    unchanged: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    undone: list[str] = field(default_factory=list)
    lost: list[str] = field(default_factory=list)  # up before a change that failed, and now down
    forgotten: list[str] = field(default_factory=list)
    left: list[Leftover] = field(default_factory=list)
    fixed: dict[str, str] = field(default_factory=dict)  # ports and REVL_STACK
    outputs: dict[str, str] = field(default_factory=dict)
    seconds: float = 0.0

    @property
    def is_success(self) -> bool:
        return not (self.error or self.cancelled or self.failures or self.left)

    @classmethod
    def decode(cls, data: Message) -> "Report":
        report = cls(**data)
        report.failures = [Failure(*item) for item in data["failures"]]
        report.left = [Leftover(*item) for item in data["left"]]
        return report
