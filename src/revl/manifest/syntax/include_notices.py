"""One line for each thing that works otherwise because a manifest is included."""

import os
import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePath

from revl.manifest.syntax.files import shown_path
from revl.manifest.syntax.includes import ManifestFiles, Part
from revl.manifest.syntax.sources import MANIFEST


def include_notices(files: ManifestFiles, main: Part) -> Iterator[str]:
    if (nearest := _nearest(files)) and nearest is not main:
        alone = shlex.quote(os.path.relpath(os.path.dirname(nearest.path)))
        advice = f"`-f {alone}` uses that one alone"
        yield f"using {main.path}, which includes this folder's manifest; {advice}"
    teardown = main.table.get("teardown", "sequential")
    local = {key[1]: path for key, path in files.overrides.items() if key[0] == "env" and key[1:]}
    for part in files.parts.values():
        if part.table.get("teardown", teardown) != teardown:
            place = files.errors.place_of((*part.key, "teardown"))
            yield f"{place}: only the main manifest's `teardown` counts, and it is {teardown}"
        for name in part.table.get("env", ()) if part.key else ():
            if name in local:
                other = files.errors.file_of((*part.key, "env", name)).name
                yield f"{shown_path(local[name])}: {other} sets {name} again for its components"


def _nearest(files: ManifestFiles) -> Part | None:
    """The one in the working folder, or closest above it."""
    with suppress(FileNotFoundError):
        for path in (str(folder / MANIFEST) for folder in PurePath(os.getcwd(), MANIFEST).parents):
            if os.path.isfile(path):
                return files.parts.get(path)
    return None
