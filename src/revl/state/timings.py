"""Where the last boot's time went, as the supervisor leaves it for `revl timeline`."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from revl.core.errors import RevlError
from revl.host.files.small_files import write_json


class Span(NamedTuple):
    """Times are seconds from the start of the boot."""

    label: str
    start: float
    end: float


class Timing(NamedTuple):
    name: str
    outcome: str  # up, failed, cancelled, unchanged or skipped
    start: float
    end: float
    parts: Sequence[Span]  # its steps, and the wait until it was ready
    note: str = ""  # what was skipped or restored, or why a step ran


class Timings(NamedTuple):
    began: float  # by the wall clock
    components: Sequence[Timing]
    waits: Sequence[Sequence[int]]  # of the plan that was run, joins included

    def save(self, path: str) -> None:
        with suppress(OSError):  # a boot does not fail for want of its chart
            write_json(path, self)


def read_timings(path: str) -> Timings:
    try:
        with open(path) as stream:
            began, components, waits = json.load(stream)
    except (FileNotFoundError, ValueError):
        raise RevlError("no boot of this stack has been timed; run `revl boot` first") from None
    timings = [Timing(*item)._replace(parts=[Span(*s) for s in item[4]]) for item in components]
    return Timings(began, timings, waits)
