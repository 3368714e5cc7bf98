"""Finds another tool's file, and tells which importer reads it."""

import os
import re

from revl.importers.draft import Draft
from revl.manifest.syntax.errors import SourceLine
from revl.manifest.syntax.files import read_source
from revl.manifest.syntax.sources import find_in, is_compose_file
from revl.state.locations.location import earlier_choice

# In order of preference. process-compose shares the name compose.yaml with Docker Compose.
_NAMES = (
    *("process-compose.yaml", "process-compose.yml", "compose.yaml", "compose.yml"),
    *("supervisord.conf", "supervisor.conf", "supervisord.ini", "etc/supervisord.conf"),
    *("Procfile.dev", "Procfile"),
)
_PROCESSES = r"""(?m)^["']?processes["']?[ \t]*:"""
_SERVICES = r"""(?m)^["']?(services|include)["']?[ \t]*:"""


def find_sources() -> list[str]:
    """The files here that can be converted, the best first."""
    return [
        name
        for name in filter(os.path.isfile, _NAMES)
        if not name.startswith("compose.") or re.search(_PROCESSES, read_source(name))
    ]


def compose_files_for(source: str | None, state_root: str) -> list[str]:
    """Those that `revl init` is to include: the one named, or those that a boot here reads."""
    if source is None:
        choice = earlier_choice(state_root, os.getcwd())
        return [choice] if os.path.isfile(choice) else find_in(os.getcwd())
    is_compose = is_compose_file(source) and re.search(_SERVICES, read_source(source))
    return [os.path.abspath(source)] if is_compose else []


def convert(path: str, was_found: bool = False) -> Draft:
    """`was_found` is false for a file that the user named, which gets no override file."""
    name, text = os.path.basename(path).lower(), read_source(path)
    is_procfile = "procfile" in name and not name.endswith((".yaml", ".yml"))
    if not is_procfile and (name.endswith((".yaml", ".yml")) or re.search(_PROCESSES, text)):
        from revl.importers.process_compose.project import convert_process_compose

        draft = convert_process_compose(path, with_override=was_found)
    elif not is_procfile and (name.endswith((".conf", ".ini")) or re.search(r"(?m)^\[", text)):
        from revl.importers.supervisord.programs import convert_supervisord

        draft = convert_supervisord(path)
    else:
        from revl.importers.procfile import convert_procfile

        draft = convert_procfile(path)
    if not draft.components:
        why = [f"; {note.text}" for note in draft.notes if note.subject == "[include] files"]
        raise SourceLine(path).error(f"names no process that revl can run{''.join(why)}")
    return draft
