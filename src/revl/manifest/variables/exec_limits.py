"""How much the system lets a program start with, counted in bytes."""

import os
from collections.abc import Iterable

from revl.manifest.model import Command, Variables
from revl.manifest.templates import MOST_BYTES, size_of
from revl.manifest.variables.scope import MOST_ENVIRONMENT_BYTES

_OVERHEAD = 9  # of each string: its pointer and its NUL
_ADDED_LATER = 2048  # the shell's words, and the variables that revl sets for one command
TOO_LONG = f"is longer than the limit of {MOST_BYTES // 1024} KiB"


def most_bytes_in_all() -> int:
    """For a command's words and variables together."""
    limit = os.sysconf("SC_ARG_MAX") if hasattr(os, "sysconf") else -1
    return (
        min(limit if limit > 0 else MOST_ENVIRONMENT_BYTES, MOST_ENVIRONMENT_BYTES) - _ADDED_LATER
    )


def variable_sizes(variables: Variables, names: Iterable[str]) -> dict[str, int]:
    return {x: size_of(x) + 1 + size_of(variables[x]) for x in names if x in variables}


def word_sizes(command: Command) -> list[int]:
    return [size_of(command)] if isinstance(command, str) else list(map(size_of, command))


def total(sizes: Iterable[int]) -> int:
    return sum(size + _OVERHEAD for size in sizes)
