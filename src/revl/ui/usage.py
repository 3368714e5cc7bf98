"""The CPU and memory that services use, each with its descendants."""

import time
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

import psutil

from revl.host.processes import children_of

_SHORTEST_SPAN = 0.5  # CPU time is counted in ticks of 10 ms


class Usage(NamedTuple):
    cpu: float | None  # in cores, since the last look
    memory: int  # resident bytes


class UsageMeter:
    def __init__(self) -> None:
        self._processes: dict[int, psutil.Process] = {}
        self._last: dict[int, tuple[float, float, float | None]] = {}  # when, CPU seconds, cores

    def measure(self, pids: Mapping[str, int]) -> dict[str, Usage]:
        known, self._processes = self._processes, {}
        last, self._last = self._last, {}
        usage = {}
        for name, pid in pids.items():
            now, (seconds, memory) = time.monotonic(), self._totals(pid, known)
            then, before, cores = last.get(pid, (now, seconds, None))
            if now - then >= _SHORTEST_SPAN:
                then, before, cores = now, seconds, max(seconds - before, 0) / (now - then)
            self._last[pid] = (then, before, cores)
            usage[name] = Usage(cores, memory)
        return usage

    def _totals(self, root: int, known: Mapping[int, psutil.Process]) -> tuple[float, int]:
        seconds, memory, family = 0.0, 0, [root]
        for pid in family:
            with suppress(psutil.Error):  # it has ended, or is hidden from this user
                process = self._processes[pid] = known.get(pid) or psutil.Process(pid)
                seconds += sum(process.cpu_times()[:4])  # with the children that it has reaped
                memory += process.memory_info().rss
                family += children_of(pid)
        return seconds, memory
