"""The names that Compose files go by."""

import os
from collections.abc import Sequence

# Both are in Compose's order of preference.
DEFAULT_NAMES = ("compose.yaml", "compose.yml", "docker-compose.yml", "docker-compose.yaml")
OVERRIDE_NAMES = (
    "compose.override.yml",
    "compose.override.yaml",
    "docker-compose.override.yml",
    "docker-compose.override.yaml",
)


def find_in(folder: str) -> list[str]:
    """What Compose reads there without -f: nothing, a file, or a file and its override file."""
    main = _existing(folder, DEFAULT_NAMES)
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
