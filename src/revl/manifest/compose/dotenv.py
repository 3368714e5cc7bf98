"""The addresses in the env files that an application reads by itself."""

import os
from collections.abc import Mapping, Sequence

from revl.manifest.compose.env_files import read_env_file
from revl.manifest.compose.inputs import Inputs
from revl.manifest.compose.interpolation import Interpolator, Text

_MODES = ("test", "tests", "testing", "dev", "development")
_NOT_READ = ("example", "sample", "dist", "template")


def values_in(
    paths: Sequence[str], variables: Mapping[str, str], earlier: Mapping[str, str]
) -> dict[str, str]:
    """Over the `earlier` files' values. A missing file is empty. Raises ManifestError."""
    given = {name: Text(value) for name, value in variables.items()}
    values = {name: Text(value) for name, value in earlier.items()}
    for path in filter(os.path.isfile, paths):
        read_env_file(path, Interpolator(given, Inputs()), values)
    return {name: text.value for name, text in values.items()}


def rivals_of(paths: Sequence[str]) -> list[str]:
    """Those that a command here may read in their place, such as .env.test."""
    own = os.path.abspath(".env")
    found = [own] if own not in paths and os.path.isfile(own) else []
    folders = dict.fromkeys(map(os.path.dirname, (*paths, own)))
    return found + [path for folder in folders for path in _for_a_mode(folder)]


def _for_a_mode(folder: str) -> list[str]:
    found = []
    for name in sorted(os.listdir(folder)) if os.path.isdir(folder) else ():
        words = set(name.replace("-", ".").replace("_", ".").split("."))
        is_env_file = name.startswith(".env") or name.endswith(".env")
        if is_env_file and not words.isdisjoint(_MODES) and words.isdisjoint(_NOT_READ):
            found.append(os.path.join(folder, name))
    return found
