"""revl's folders in a user's home, and how large the cache may grow."""

import os
import re
import sys
from collections.abc import Mapping
from typing import Literal

from revl.core.errors import UsageError

_USUAL = {"state": ".local/state", "cache": ".cache", "data": ".local/share"}


def user_folder(
    kind: Literal["state", "cache", "data"], environ: Mapping[str, str] = os.environ
) -> str:
    """As platformdirs gives it. That is slow to load, so it is asked only about unusual cases."""
    home = os.path.join(environ.get("HOME", ""), _USUAL[kind])
    base = environ.get(f"XDG_{kind.upper()}_HOME") or home
    is_plain = base.startswith("/") and base == os.path.normpath(base.strip())
    if is_plain and sys.platform == "linux" and "ANDROID_DATA" not in environ:
        return os.path.join(base, "revl")
    import platformdirs

    return str(getattr(platformdirs, f"user_{kind}_dir")("revl"))


def data_root(state_root: str, environ: Mapping[str, str]) -> str:
    """Where the stacks of this state folder keep their servers' data."""
    if given := environ.get("REVL_DATA_DIR"):
        return os.path.abspath(given)
    is_usual = state_root == user_folder("state", environ)
    # On macOS the usual state folder is the data folder too.
    return os.path.join(user_folder("data", environ) if is_usual else state_root, "data")


_DEFAULT_SIZE = "5G"
_UNITS = {"": 1, "K": 2**10, "M": 2**20, "G": 2**30, "T": 2**40}


def cache_root() -> str:
    if given := os.environ.get("REVL_CACHE_DIR"):
        return os.path.abspath(given)
    return user_folder("cache")


def cache_size() -> int:
    text = os.environ.get("REVL_CACHE_SIZE") or _DEFAULT_SIZE
    if not (match := re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*([KMGT]?)I?B?\s*", text.upper())):
        raise UsageError(f"REVL_CACHE_SIZE is '{text}', which is no size; write it like 500M or 5G")
    return int(float(match[1]) * _UNITS[match[2]])
