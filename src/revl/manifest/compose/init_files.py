"""The `init` command that loads the files in a container's initdb.d."""

import os
import re
import shlex

from revl.manifest.compose.container import CannotRun, Container
from revl.manifest.compose.images import Image
from revl.manifest.compose.model import Content

_FOLDER = "/docker-entrypoint-initdb.d"
_UNPACKERS = {
    ".sql": "",
    ".sql.gz": "gzip",
    ".sql.bz2": "bzip2",
    ".sql.xz": "xz",
    ".sql.zst": "zstd",
}
_MOST_SEARCHED = 2**18  # bytes of each file, as every command reads them and a dump may be huge
_CURE = 'set its `with.init` to a command that does the same here, or to ""'


def init_of(container: Container, image: Image, folder: str) -> tuple[str, list[str]]:
    """Also the files that it reads. All paths are from `folder`. Raises CannotRun."""
    client, checks, commands, files = image.facts.get("sql_client"), [], [], []
    for path, content in container.files_in(_FOLDER):
        if path.endswith(".sh" if client else (".sh", ".js")):
            raise CannotRun(f"{path} is a script for a container; {_CURE}")
        if re.search(image.facts.get("refused_files", "$^"), path):
            raise CannotRun(f"revl cannot honour the file at {path}; {_CURE}")
        ending = next(filter(path.endswith, _UNPACKERS), None)
        if not (client and ending):
            continue
        paths = image.facts.get("paths_in_sql") if ending == ".sql" else None
        if paths and (named := re.search(paths, _start_of(content))):
            words = " ".join(named[0].split())
            raise CannotRun(f"{path} has `{words}`, which is for a container; {_CURE}")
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


def _start_of(content: Content) -> str:
    """Without the lines that are comments."""
    text = content.text or ""
    if content.file is not None:
        try:
            with open(content.file, "rb") as stream:
                text = stream.read(_MOST_SEARCHED).decode(errors="replace")
        except OSError as error:
            raise CannotRun(f"{content.file} cannot be read: {error.strerror}") from None
    return re.sub(r"\n[ \t]*--.*", "", f"\n{text}")
