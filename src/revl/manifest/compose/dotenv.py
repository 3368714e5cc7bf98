"""The addresses in the env files that an application reads by itself."""

import os
from collections.abc import Mapping, Sequence

from revl.manifest.compose.env_files import read_env_file
from revl.manifest.compose.inputs import Inputs
from revl.manifest.compose.interpolation import Interpolator, Text

_FOR_TESTS = ("test", "tests", "testing")
_NOT_READ = ("example", "sample", "dist", "template")


def values_in(paths: Sequence[str], variables: Mapping[str, str]) -> dict[str, str]:
    """A later file wins, and a missing one is empty. Raises ManifestError."""
    given, values = {name: Text(value) for name, value in variables.items()}, dict[str, Text]()
    for path in filter(os.path.isfile, paths):
        read_env_file(path, Interpolator(given, Inputs()), values)
    return {name: text.value for name, text in values.items()}


def files_for_tests(beside: str) -> list[str]:
    """Such as .env.test and .env.testing."""
    folder, found = os.path.dirname(beside), []
    for name in sorted(os.listdir(folder)) if os.path.isdir(folder) else ():
        words = set(name.replace("-", ".").replace("_", ".").split("."))
        is_env_file = name.startswith(".env") or name.endswith(".env")
        if is_env_file and not words.isdisjoint(_FOR_TESTS) and words.isdisjoint(_NOT_READ):
            found.append(os.path.join(folder, name))
    return found
