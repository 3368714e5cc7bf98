"""Ends every process of a sandbox at one instant, as a loss of power would."""

from contextlib import suppress

import psutil
from sandbox import is_alive, until


def kill_all(box):
    found = set()
    while more := set(_family(box)) - found:
        found |= more
        for process in more:
            with suppress(psutil.NoSuchProcess):
                process.suspend()
    for process in found:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    until(lambda: not any(is_alive(process.pid) for process in found), "their end")


def _family(box):
    """A server may overwrite its environment, and leave its folder."""
    for process in box.processes():
        yield process
        with suppress(psutil.NoSuchProcess):
            yield from process.children(recursive=True)
