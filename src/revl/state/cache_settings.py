"""Where the user's cache is, and how large it may grow."""

import os
import re

from revl.errors import UsageError
from revl.state.user_folders import user_folder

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
