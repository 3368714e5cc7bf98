"""The `init` command that loads the files in a container's initdb.d."""

import os
import shlex

from revl.manifest.compose.container import CannotRun, Container
from revl.manifest.compose.images import Image

_FOLDER = "/docker-entrypoint-initdb.d"
_UNPACKERS = {
    ".sql": "",
    ".sql.gz": "gzip",
    ".sql.bz2": "bzip2",
    ".sql.xz": "xz",
    ".sql.zst": "zstd",
}
_SCRIPTS = (".sh", ".js")
_CURE = 'set its `with.init` to a command that does the same here, or to ""'


def init_of(container: Container, image: Image, folder: str) -> tuple[str, list[str]]:
    """Also the files that it reads. All paths are from `folder`. Raises CannotRun."""
    client, checks, commands, files = image.facts.get("sql_client"), [], [], []
    for path, content in container.files_in(_FOLDER):
        if path.endswith(_SCRIPTS):
            raise CannotRun(f"{path} is a script for a container; {_CURE}")
        ending = next(filter(path.endswith, _UNPACKERS), None)
        if not (client and ending):
            continue
        if content.file is None:
            reader = f"printf %s {shlex.quote(content.text or '')}"
        else:
            files.append(os.path.relpath(content.file, folder))
            unpacker = f"{_UNPACKERS[ending]} -dc" if _UNPACKERS[ending] else "cat"
            reader = f"{unpacker} < {shlex.quote(files[-1])}"
            checks.append(f"{reader} > /dev/null")  # a pipe would hide that it is damaged
        if pattern := image.facts.get("refused_sql"):
            refusal = shlex.quote(f"{path} runs a program, which is for a container; {_CURE}")
            found = f"{reader} | LC_ALL=C grep -Eiq {shlex.quote(pattern)}"
            checks.append(f"if {found}; then printf '%s\\n' {refusal}; false; fi")
        commands.append(f"{reader} | {client}")
    return " && ".join([*checks, *commands]), files
