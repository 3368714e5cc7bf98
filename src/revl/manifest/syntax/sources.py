"""A manifest's files, without the parser: their names, their owners, and whether one was edited."""

import hashlib
import os
from collections.abc import Iterator, Sequence

from revl.manifest.model import Variables

MANIFEST = "revl.toml"
LOCAL_SUFFIX = ".local.toml"
# Both are in Compose's order of preference.
_COMPOSE_NAMES = ("compose.yaml", "compose.yml", "docker-compose.yml", "docker-compose.yaml")
OVERRIDE_NAMES = (
    "compose.override.yml",
    "compose.override.yaml",
    "docker-compose.override.yml",
    "docker-compose.override.yaml",
)


def manifests_from(folder: str) -> Iterator[str]:
    """The path that a manifest would have in this folder, and in each one above it."""
    yield os.path.join(folder, MANIFEST)
    while folder != (folder := os.path.dirname(folder)):
        yield os.path.join(folder, MANIFEST)


def local_file_of(manifest: str) -> str:
    """`ci.toml` has `ci.local.toml`, so two manifests in one folder share no overrides."""
    return manifest.removesuffix(".toml") + LOCAL_SUFFIX


def belongs_to_another(path: str, trusted: int = 0) -> bool:
    """Whether it, or the link to it, is neither the caller's, root's nor that user's."""
    owners = {os.lstat(path).st_uid, os.stat(path).st_uid}
    return hasattr(os, "geteuid") and not owners <= {0, os.geteuid(), trusted}


def digest_of(path: str) -> str:
    """Empty for what is not a readable file. A pipe is not read, as that would empty it."""
    if not os.path.isfile(path):
        return ""
    try:
        with open(path, "rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()
    except OSError:
        return ""


def are_unedited(sources: Variables) -> bool:
    return bool(sources) and all(digest_of(path) == digest for path, digest in sources.items())


def find_in(folder: str) -> list[str]:
    """What Compose reads there without -f: nothing, a file, or a file and its override file."""
    main = _existing(folder, _COMPOSE_NAMES)
    return main[:1] + _existing(folder, OVERRIDE_NAMES)[:1] if main else []


def is_compose_file(path: str) -> bool:
    """Whether a path that was given as a manifest is to be read as a Compose file."""
    return path.endswith((".yaml", ".yml"))


def others_beside(paths: Sequence[str]) -> list[str]:
    """The other files beside the first that are named like Compose files, as compose.ci.yml is."""
    read = [os.path.abspath(path) for path in paths]
    folder = os.path.dirname(read[0])
    try:
        names = sorted(filter(_is_named_for_compose, os.listdir(folder)))
    except OSError:
        return []
    return [path for path in _existing(folder, names) if path not in read]


def _is_named_for_compose(name: str) -> bool:
    words = name.replace("-", ".").replace("_", ".").split(".")
    return is_compose_file(name) and "compose" in words and "process" not in words


def _existing(folder: str, names: Sequence[str]) -> list[str]:
    paths = (os.path.join(folder, name) for name in names)
    return [path for path in paths if os.path.isfile(path)]
