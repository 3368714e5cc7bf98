"""A folder's Compose files are one stack, so -f must not pass one off as a stack of its own."""

import os
from collections.abc import Sequence

from revl.core.errors import RevlError
from revl.manifest.syntax.files import shown_path
from revl.state.journal.file import JournalFile
from revl.state.locations.location import Location, remember_choice
from revl.state.locations.stack_search import working_folder


def check_live_stack(location: Location) -> None:
    """Raises RevlError if the stack is up from other files than the one that -f names."""
    records = JournalFile(location.journal).read()
    if records.components and records.facts.context:
        booted = records.facts.context.settings.compose_files or [location.manifest]
        _check(location, booted, "is up from", "Tear that down first, or give")


def check_data(location: Location) -> None:
    """For a command that deletes or replaces data. Raises RevlError."""
    _check(
        location, _usual_files(location), "has the data of", "Leave out -f to mean that, or give"
    )


def remember(location: Location, replaces: bool) -> None:
    """For later commands in its folder, and in this one if that is above it."""
    if replaces or not _usual_files(location):
        location.record()
        here = working_folder()
        is_above = location.choice == here or location.choice.startswith(f"{here}/")
        for path in (location.manifest, here) if is_above else (location.manifest,):
            remember_choice(location, path)


def shares_data_with(location: Location) -> str:
    """The other file with which the stack was used so far, if any."""
    usual = _usual_files(location)
    is_other = usual and os.path.isfile(location.choice) and location.choice not in usual
    return usual[0] if is_other and location.is_recorded and location.compose_files else ""


def _usual_files(location: Location) -> list[str]:
    unchosen = location._replace(choice="")
    return (
        (unchosen.compose_files or [location.manifest]) if os.path.exists(unchosen.source) else []
    )


def _check(location: Location, files: Sequence[str], state: str, advice: str) -> None:
    if files and not os.path.isdir(location.choice) and location.choice not in files:
        raise RevlError(
            f"the Compose files of a folder are one stack, and it {state} {shown_path(files[0])}. "
            f"{advice} {shown_path(location.choice)} a stack of its own with --name"
        )
