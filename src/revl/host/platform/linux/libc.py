"""The C library, for the system calls that Python lacks."""

from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import ctypes


@cache
def libc() -> "ctypes.CDLL":
    import ctypes  # slow, and most clients need none of this

    return ctypes.CDLL(None)
