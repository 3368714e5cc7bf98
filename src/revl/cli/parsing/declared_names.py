"""The names that a manifest declares, for commands that work without a valid one."""

import os
from contextlib import suppress

from revl.state.locations.location import Location


def declared_names(location: Location) -> list[str]:
    """Those that can be read, whatever else is wrong."""
    from revl.manifest.loader import read_files

    with suppress(OSError):
        files, _ = read_files(location.manifest, os.environ, stand_ins=location.compose_files)
        return list(files.components)
    return []
