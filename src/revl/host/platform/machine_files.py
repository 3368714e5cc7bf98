"""The name that a machine keeps in a file."""

import os
from contextlib import suppress


def read_machine_id(*paths: str) -> str:
    """From the first of these files that has one, or else the host name."""
    for path in paths:
        with suppress(OSError), open(path, errors="replace") as stream:
            # An image leaves the file empty, or with this word, for its first boot to fill.
            if (name := stream.readline().strip()) not in ("", "uninitialized"):
                return name
    return os.uname().nodename
