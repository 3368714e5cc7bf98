"""The files and variables that a service's container would have."""

import os
import posixpath
from collections.abc import Iterator

from revl.manifest.compose.model import Content, Service
from revl.manifest.syntax.files import read_file
from revl.manifest.syntax.sources import digest_of


class CannotRun(Exception):
    """Why a service is off, in words that follow its name."""


class NotSetUp(CannotRun):
    """This checkout lacks a file or a variable, which no key of a manifest makes up for."""


def is_beneath(path: str, folder: str) -> bool:
    return f"{posixpath.normpath(path)}/".startswith(posixpath.normpath(folder).rstrip("/") + "/")


class Container:
    def __init__(self, service: Service, sources: dict[str, str]) -> None:
        """`sources` gets the digest of each file that is read."""
        self.service = service
        self._sources = sources
        binds = (volume for volume in service.volumes if volume.type == "bind")
        self._mounts = {posixpath.normpath(one.target): Content(one.source, None) for one in binds}
        self._mounts |= service.secrets | service.configs

    def variable(self, name: str) -> str | None:
        """Its value, or the text of the file that NAME_FILE names, as the images read it."""
        for key in (name, f"{name}_FILE"):
            self.check_set(key)
        environment = self.service.environment
        if environment.get(name) or not (path := environment.get(f"{name}_FILE")):
            return environment.get(name)
        if (text := self.read(path)) is None:
            raise CannotRun(f"its {name}_FILE is {path}, and no file is mounted there")
        return text.rstrip("\n")

    def check_set(self, key: str) -> None:
        if unset := self.service.unset.get(key):
            names = ", ".join(unset)
            cause = f"{key} is not set" if names == key else f"its {key} needs {names}"
            raise NotSetUp(f"{cause}; set that in .env or in your shell")

    def read(self, path: str) -> str | None:
        """None if no such file is mounted."""
        self.check_set(path)
        if not (content := self._at(posixpath.normpath(path))):
            return None
        if content.file is None:
            return content.text
        self._sources[content.file] = digest_of(content.file)
        return read_file(content.file) if os.path.isfile(content.file) else None

    def files_in(self, folder: str) -> Iterator[tuple[str, Content]]:
        """By their paths in the container, in order. A missing mount is empty."""
        names = {posixpath.basename(x) for x in self._mounts if posixpath.dirname(x) == folder}
        if (mounted := self._at(folder)) and mounted.file and os.path.isdir(mounted.file):
            try:
                names.update(name for name in os.listdir(mounted.file) if name[0] != ".")
            except OSError as error:
                raise CannotRun(f"{mounted.file} cannot be read: {error.strerror}") from None
        for path in sorted(f"{folder}/{name}" for name in names):
            content = self._at(path)
            if content and (content.text is not None or os.path.isfile(content.file or "")):
                yield path, content

    def is_on_tmpfs(self, path: str) -> bool:
        volumes = {one.target: one.type for one in self.service.volumes}
        volumes |= dict.fromkeys(self.service.tmpfs, "tmpfs")
        above = [target for target in volumes if is_beneath(path, target)]
        return bool(above) and volumes[max(above, key=len)] == "tmpfs"

    def _at(self, path: str) -> Content | None:
        if path in self._mounts:
            return self._mounts[path]
        above = [x for x, content in self._mounts.items() if content.file and is_beneath(path, x)]
        if not above:
            return None
        target = max(above, key=len)
        return Content(f"{self._mounts[target].file}/{posixpath.relpath(path, target)}", None)
