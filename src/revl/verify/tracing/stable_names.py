"""Names for files and ports that stay the same from run to run, such as `$DATA/shop.db`."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import translate

from revl.manifest.model import Variables

_NEVER_JUDGED = re.compile(
    r"/(dev(?!/shm/)|proc|sys)(/|\Z)|/tmp/revl-(outputs|server)\.|.*(/__pycache__(/|\Z)|\.pyc(\.\d+)?\Z)",
    re.DOTALL,
)
_SHORTEST_TELLING_VALUE = 5  # a shorter one turns up in other text by chance


def lineage(name: str) -> Iterator[str]:
    """The path, and then each folder above it."""
    while name:
        yield name
        name = name.rpartition("/")[0]


def is_file(name: str) -> bool:
    return name.startswith(("/", "$"))


class StableNames:
    def __init__(self, folder: str, own_folders: Iterable[str], ignored: Sequence[str]) -> None:
        self.folder = folder
        self.output_folders: list[str] = []  # of the latest run
        self._own = {os.path.realpath(path) for path in own_folders}
        globs = (os.path.normpath(os.path.expanduser(glob)) for glob in ignored)
        self._ignored = re.compile("|".join(map(translate, globs)) or "(?!)")
        self._variables: dict[str, str] = {}  # by their value, as a path or a port
        self._values: list[tuple[bytes, bytes]] = []

    def learn(self, outputs: Variables, fixed: Variables) -> None:
        """Take the values of a run."""
        paths = {n: v for n, v in outputs.items() if v.startswith("/") and v.strip("/")}
        self.output_folders = [os.path.realpath(value) for value in paths.values()]
        for name, value in paths.items():
            real = os.path.realpath(value)
            if real not in lineage(self.folder):
                self._variables.setdefault(real, f"${name}")
                self._variables.setdefault(os.path.normpath(value), f"${name}")
        self._variables |= {f"port {value}": f"port ${name}" for name, value in fixed.items()}
        # The name decides between equal values, as the order of outputs differs from run to run.
        values = sorted({**outputs, **fixed}.items(), key=lambda item: (-len(item[1]), item[0]))
        self._values = [
            (os.fsencode(value), f"${name}".encode())
            for name, value in values
            if len(value) >= _SHORTEST_TELLING_VALUE
        ]

    def name(self, resource: str) -> str | None:
        """None for what is never a finding."""
        if _NEVER_JUDGED.match(resource) or not self._own.isdisjoint(lineage(resource)):
            return None
        name = resource
        if base := next((path for path in lineage(resource) if path in self._variables), None):
            name = self._variables[base] + resource.removeprefix(base)
        spellings = (resource, name, self.shown(name))
        parts = (part for spelling in spellings for part in lineage(spelling))
        is_ignored = any(
            self._ignored.match(part) or self._ignored.match(os.path.basename(part))
            for part in parts
        )
        return None if is_ignored else name

    def shown(self, name: str) -> str:
        return name.removeprefix(self.folder.rstrip("/") + "/")

    def without_values(self, contents: bytes) -> bytes:
        for value, variable in self._values:
            contents = contents.replace(value, variable)
        return contents
