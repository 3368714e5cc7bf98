"""Keeps what revl exported to a shell or a command from feeding into a later boot.

After `eval "$(revl env)"`, a boot of that stack would see `PATH` grow, and a boot of another would
take this one's database for its own. So the exports carry a note of what they replaced.
"""

import json
import os
from contextlib import suppress
from zlib import crc32

from revl.manifest.model import Variables
from revl.manifest.templates import MOST_BYTES

NOTE = "REVL_EXPORTED"

# For each variable: a checksum of the exported value, and the value before it.
Note = dict[str, tuple[int, str | None]]


def with_note(exports: Variables, caller: Variables, keeps_earlier: bool = False) -> Variables:
    """`caller` is the environment that gets them, as it was before any exports.

    A shell `keeps_earlier` exports of other stacks, so they stay in the note.
    """
    note = _still_exported(os.environ) if keeps_earlier else {}
    for name, value in exports.items():
        note.pop(name, None)
        if value != caller.get(name):
            note[name] = _checksum(value), caller.get(name)
    return {**exports, NOTE: json.dumps(note, separators=(",", ":"))}


def noted_for_command(variables: Variables, caller: Variables, own: Variables) -> Variables:
    """A component's command may boot another stack. Only its `own` env is meant for that one."""
    shared = {k: v for k, v in variables.items() if k not in own and v != caller.get(k)}
    for name in ("REVL_STACK", "REVL_HOST"):  # each stack sets its own
        shared.pop(name, None)
    note = with_note(shared, caller)[NOTE] if shared else ""
    return {**variables, NOTE: note} if 0 < len(note) < MOST_BYTES - 64 else variables


def before_exports(environment: Variables) -> dict[str, str]:
    """A value that has been changed since stays."""
    restored = {name: value for name, value in environment.items() if name != NOTE}
    for name, (_, earlier) in _still_exported(environment).items():
        del restored[name]
        restored |= {name: earlier} if isinstance(earlier, str) else {}
    return restored


def _still_exported(environment: Variables) -> Note:
    with suppress(ValueError, TypeError, AttributeError, KeyError):
        return {
            name: (checksum, earlier)
            for name, (checksum, earlier) in json.loads(environment[NOTE]).items()
            if name != NOTE and name in environment and _checksum(environment[name]) == checksum
        }
    return {}


def _checksum(value: str) -> int:
    return crc32(os.fsencode(value))
