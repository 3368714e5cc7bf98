"""Reads Compose files into the values that `docker compose config` shows."""

import os
import re
from collections.abc import Mapping, Sequence

from revl.manifest.compose.env_files import read_env_file
from revl.manifest.compose.inputs import Inputs
from revl.manifest.compose.interpolation import Interpolator, Text
from revl.manifest.compose.merging import ComposeFile, Merger, parse_file
from revl.manifest.compose.model import Project
from revl.manifest.compose.services import build_services


def read_project(paths: Sequence[str], variables: Mapping[str, str]) -> Project:
    """Several paths merge as with Compose's -f. `variables` is the caller's environment."""
    inputs = Inputs()
    files = [parse_file(os.path.abspath(path), inputs) for path in paths]
    folder = os.path.dirname(files[0].path)
    given = {name: Text(value) for name, value in variables.items()}
    dotenv: dict[str, Text] = {}
    if inputs.has_file(os.path.join(folder, ".env")):
        read_env_file(os.path.join(folder, ".env"), Interpolator(given, inputs), dotenv)
    known = dotenv | given
    scope = Interpolator(known, inputs)
    if not known.get("COMPOSE_PROJECT_NAME", Text("")).value:
        known["COMPOSE_PROJECT_NAME"] = Text(_project_name(files, folder, scope))
    profiles = known.get("COMPOSE_PROFILES", Text("")).value.split(",")
    return Project(
        files=[file.path for file in files],
        folder=folder,
        services=build_services(Merger(scope).merge(files, folder), scope),
        dotenv={name: text.value for name, text in dotenv.items()},
        sources=inputs.sources,
        profiles=tuple(filter(None, map(str.strip, profiles))),
    )


def _project_name(files: Sequence[ComposeFile], folder: str, scope: Interpolator) -> str:
    name = ""
    for file in files:
        for document in file.documents:
            written = document.value.get("name") if isinstance(document.value, dict) else None
            if written and isinstance(written.value, str):
                name = scope.expand(written.value, written.place).value
    return re.sub("[^a-z0-9_-]", "", (name or os.path.basename(folder)).lower()).lstrip("_-")
