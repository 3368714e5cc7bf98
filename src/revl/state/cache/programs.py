"""The programs that a command names, each with a digest of its file."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache

from revl.core.errors import RevlError
from revl.host.files.folders import is_inside
from revl.manifest.model import Command, Variables
from revl.state.cache.input_digests import digest_inputs

_VARIABLE = r"\$\{?(\w+)\}?"
_WORD = r"[\w./+@-]+"
_INTERPRETER = rb"#!\s*(?:\S*/env\s+(?:-\S+\s+)*)?(\S+)"


def digest_programs(
    cache_root: str, command: Command, variables: Variables, folder: str, created: Sequence[str]
) -> dict[str, str]:
    """Each word that leads to a program counts, as in `timeout 60 make` or `sh -c "cc x.c"`.

    So does a script's interpreter: npm's own file stays the same when Node.js is upgraded.
    """
    text = command if isinstance(command, str) else " ".join(command)
    text = re.sub(_VARIABLE, lambda found: variables.get(found[1], ""), text)
    words = list(dict.fromkeys(re.findall(_WORD, text)))
    search = [os.path.join(folder, one) for one in variables.get("PATH", os.defpath).split(":")]
    found: dict[str, str] = {}
    for word in words:
        paths = [os.path.join(folder, word)] if "/" in word else [f"{x}/{word}" for x in search]
        path = next((one for one in paths if _is_program(one, created)), None)
        label = os.path.basename(word)  # a path may hold the checkout's own
        if path:
            digest, interpreter = _examine(cache_root, os.path.realpath(path), _version(path))
            found[label] = found.get(label, "") + digest
            if interpreter and interpreter not in words:
                words.append(interpreter)
    return found


def _is_program(path: str, created: Sequence[str]) -> bool:
    """A virtual environment's own Python is part of the result, and no cause of it."""
    if not os.access(path, os.X_OK) or not os.path.isfile(path):
        return False
    parent, name = os.path.split(path)
    places = (os.path.join(os.path.realpath(parent), name), os.path.realpath(path))
    return not any(is_inside(place, top) for place in places for top in created)


def _version(path: str) -> object:
    with suppress(OSError):
        seen = os.stat(path)
        return seen.st_ino, seen.st_size, seen.st_ctime_ns
    return None


@lru_cache(maxsize=256)
def _examine(cache_root: str, path: str, version: object) -> tuple[str, str]:
    """Its digest, and its interpreter if it is a script."""
    folder, name = os.path.split(path)
    try:
        [digest] = digest_inputs(cache_root, folder, [name]).values()
        with open(path, "rb") as stream:
            interpreter = re.match(_INTERPRETER, stream.readline(256))
    except (RevlError, OSError):  # it may be run, but not read
        return str(version), ""
    return digest, os.fsdecode(interpreter[1]) if interpreter else ""
