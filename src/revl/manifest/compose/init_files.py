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


def init_of(container: Container, image: Image, folder: str) -> tuple[str, list[str]]:
    """Also the files that it reads. All paths are from `folder`. Raises CannotRun."""
    client, commands, files = image.facts.get("sql_client"), [], []
    for path, content in container.files_in(_FOLDER):
        if path.endswith(_SCRIPTS):
            raise CannotRun(
                f"{path} is a script for a container; set its `with.init` to a command that does "
                'the same here, or to ""'
            )
        ending = next(filter(path.endswith, _UNPACKERS), None)
        if not (client and ending):
            continue
        if content.file is None:
            commands.append(f"printf %s {shlex.quote(content.text or '')} | {client}")
            continue
        files.append(os.path.relpath(content.file, folder))
        file = shlex.quote(files[-1])
        if unpacker := _UNPACKERS[ending]:  # a pipe would hide that the file is damaged
            commands.append(f"{unpacker} -t < {file} && {unpacker} -dc < {file} | {client}")
        else:
            commands.append(f"{client} < {file}")
    return " && ".join(commands), files
