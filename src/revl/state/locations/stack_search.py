"""Which stack a command means."""

import json
import os
from collections.abc import Iterable
from contextlib import suppress

from revl.core.errors import RevlError, UsageError
from revl.manifest.syntax import sources
from revl.manifest.syntax.sources import MANIFEST, find_in, is_compose_file, manifests_from
from revl.state.locations.location import Location, earlier_choice, earlier_targets
from revl.state.locations.user_folders import user_folder


class NoManifest(UsageError):
    pass


def state_root(given: str | None) -> str:
    return os.path.abspath(given) if given else user_folder("state")


def recorded_stacks(root: str) -> list[Location]:
    """This user's stacks, up or not."""
    if not os.path.isdir(root):
        return []
    stacks = []
    for folder in os.listdir(root):
        path = f"{root}/{folder}/stack.json"
        with suppress(OSError, ValueError, LookupError, TypeError), open(path) as stream:
            record = json.load(stream)
            if not hasattr(os, "geteuid") or os.stat(path).st_uid == os.geteuid():
                stacks.append(Location(record["manifest"], record["name"], root))
    return sorted(stacks)


def working_folder() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:  # it was deleted, and its stack may still be up
        return os.environ.get("PWD", "/")


def locate(file: str | None, name: str, root: str, to_read: bool = False) -> Location:
    """A command that is `to_read` the manifest follows a link to where it leads now.

    Any other prefers a stack that was booted through the link, and is still up.
    """
    if file is None:
        return _search_upward(name, root, to_read)
    path = os.path.join(working_folder(), file)
    inside = _at(os.path.join(path, MANIFEST), name, root, to_read)
    if os.path.isdir(path) and not os.path.exists(inside.manifest) and find_in(path):
        return _of_compose(os.path.realpath(path), name, root, to_read)
    may_be_compose = is_compose_file(path) and not os.path.isdir(path)
    if may_be_compose and not _at(path, name, root, False).is_recorded:
        folder, file_name = os.path.split(path)
        location = _of_compose(f"{os.path.realpath(folder)}/{file_name}", name, root, to_read)
        if os.path.exists(path) or (location.is_recorded and not to_read):
            return location
    is_folder = os.path.isdir(path) or inside.is_recorded
    location = inside if is_folder else _at(path, name, root, to_read)
    if not os.path.exists(location.manifest) and not location.is_recorded:
        missing = os.path.join(file, MANIFEST) if os.path.isdir(path) else file
        raise UsageError(f"{missing} does not exist, and no stack was booted from it")
    return location


def _of_compose(choice: str, name: str, root: str, to_read: bool) -> Location:
    """A folder's Compose files and its manifest are one stack."""
    folder = choice if os.path.isdir(choice) else os.path.dirname(choice)
    return _at(os.path.join(folder, MANIFEST), name, root, to_read)._replace(choice=choice)


def _search_upward(name: str, root: str, to_read: bool) -> Location:
    """A manifest wins over a Compose file, however far above it is."""
    start = working_folder()
    recorded, nearest = None, _chosen_in(start, name, root)
    for path in manifests_from(start):
        if os.path.isfile(path):
            _check_owner(path)
            return _outermost(path, name, root, to_read)
        # A stack whose manifest was deleted must not give way to the one in a parent folder.
        if recorded is None:
            recorded = {stack.manifest for stack in recorded_stacks(root)}
        if path in recorded or earlier_targets(root, path):
            return _at(nearest or path, name, root, to_read)
        if not nearest and find_in(os.path.dirname(path)):
            nearest = path
    if not nearest:
        raise NoManifest(
            f"there is no {MANIFEST} in {start} or above it, and no Compose file; write one with "
            "`revl init`, or give its path with -f"
        )
    location = _at(nearest, name, root, to_read)
    _check_owner(location.source)
    return location


def _check_owner(path: str) -> None:
    if os.path.exists(path) and sources.belongs_to_another(path):
        raise UsageError(f"{path} belongs to another user; if you trust it, name it with -f")


def _chosen_in(folder: str, name: str, root: str) -> str:
    """The manifest's path for the Compose file that -f last named there, unless both are gone."""
    if not (choice := earlier_choice(root, folder, name) or earlier_choice(root, folder)):
        return ""
    path = os.path.join(os.path.dirname(choice) if is_compose_file(choice) else choice, MANIFEST)
    return path if os.path.exists(choice) or _is_up(Location(path, name, root)) else ""


def booted_alone_here(location: Location) -> Location | None:
    """The stack of this folder's own manifest, if it has had one and `location` includes it."""
    if not (path := next(filter(os.path.isfile, manifests_from(working_folder())), "")):
        return None
    own = _at(path, location.name, location.state_root, to_read=False)
    top = os.path.dirname(location.link or location.manifest)
    is_inner = os.path.dirname(path).startswith(f"{top}/")
    return own if is_inner and own != location and own.is_recorded else None


def _outermost(path: str, name: str, root: str, to_read: bool) -> Location:
    """An included manifest means the stack that includes it, unless it was booted by itself."""
    location = _at(path, name, root, to_read)
    _, *above = manifests_from(os.path.dirname(path))
    for outer in above:
        if not os.path.isfile(outer) or sources.belongs_to_another(outer):
            continue
        if _includes(candidate := _at(outer, name, root, to_read), path, to_read):
            if _is_up(location):
                break
            location = candidate
    return location


def _includes(outer: Location, inner: str, to_read: bool) -> bool:
    from revl.manifest.syntax.includes import ManifestFiles
    from revl.state.journal.file import JournalFile

    files, inner = ManifestFiles(outer.manifest), os.path.realpath(inner)
    if files.reaches(inner) or not files.may_include_more:
        return files.reaches(inner)
    # An error hides the answer. A boot must report it, and not start a second stack. A teardown
    # must not act on a guess, so it goes by what was booted.
    return to_read or (
        outer.is_recorded and inner in JournalFile(outer.journal).read().facts.sources
    )


def up_by_themselves(manifests: Iterable[str], beside: Location) -> list[str]:
    """Those of these included manifests that have a live stack of their own."""
    stacks = (Location(path, beside.name, beside.state_root) for path in dict.fromkeys(manifests))
    return [stack.manifest for stack in stacks if _is_up(stack)]


def _is_up(location: Location) -> bool:
    return location.is_recorded and _holds_anything(location)


def _at(path: str, name: str, root: str, to_read: bool) -> Location:
    real, written = os.path.realpath(path), os.path.normpath(path)
    now = Location(real, name, root, written if written != real else "")
    earlier = [] if to_read else [one for one in earlier_targets(root, written) if one != real]
    candidates = [now, *(Location(manifest, name, root) for manifest in earlier)]
    return next(filter(_holds_anything, candidates), now) if earlier else now


def _holds_anything(location: Location) -> bool:
    from revl.state.journal.file import JournalFile

    try:
        return bool(JournalFile(location.journal).read().components)
    except RevlError:  # which the command then reports
        return True
