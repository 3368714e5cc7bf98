"""Chooses between a server that is installed and one that is fetched."""

import os
from collections.abc import Mapping, MutableMapping
from typing import NamedTuple

from revl.core.errors import RevlError
from revl.manifest.model import Server
from revl.manifest.variables.environment import Environment
from revl.packages.lock_file import Files, key_of, version_in
from revl.packages.store import Store, read_set
from revl.servers import programs
from revl.servers.data_folder import About
from revl.servers.programs import Program, can_open, is_version
from revl.state.journal.records import Instance


class Supply(NamedTuple):
    """What one change knows of packages, by the key of each set."""

    pins: Mapping[str, Files]
    unavailable: MutableMapping[str, str]
    is_locked: bool = False  # no installed program may stand in for a locked one
    follows_manifest: bool = False  # or a live server keeps the program that it has


def program_for(
    name: str,
    server: Server,
    about: About | None,
    environment: Environment,
    earlier: Instance | None,
    supply: Supply,
) -> Program:
    """Raises RevlError."""
    kind, written_by = server.kind, about.version if about else ""
    store = Store(environment.context.caller.cache_root)
    if about and about.packages:
        server = server._replace(packages=(*server.packages, *about.packages))
    is_asked = bool(kind.packages and (server.version or server.added_packages))
    is_kept = about and earlier and _still_fits(server, earlier, written_by)
    if is_kept and earlier and not (is_asked and supply.follows_manifest):
        return Program(earlier.program, earlier.version, earlier.package_folder)

    def installed() -> Program:
        return programs.choose_program(
            name, server, written_by, environment.variables, environment.cwd, store.cache_root
        )

    if not kind.packages:
        return installed()
    if not programs.may_open(server, written_by):
        raise programs.unreadable_data(name, kind, written_by, server.version)
    is_strict = supply.is_locked and bool(server.version)
    is_bound = about and not about.is_of_fetched and kind.locale is not None
    if is_bound or (_prefers_installed(server, about) and not is_strict):
        try:
            program = installed()
        except RevlError:
            pass
        else:
            if is_bound and (is_strict or server.added_packages):
                raise _other_build(name, server)
            return program
    key, files = _set_for(server, written_by, store, supply)
    locked = version_in(files or (), kind.packages[0])
    if not can_open(kind, locked, written_by):  # as after a switch to a branch with an older lock
        raise programs.unreadable_data(name, kind, written_by, locked)
    if key not in supply.unavailable:
        return _fetched(server, key, files, store)
    if is_strict:
        raise RevlError(f"{supply.unavailable[key]}, and under --locked no other build serves")
    try:
        return installed()._replace(remark=supply.unavailable[key])
    except RevlError as error:
        raise RevlError(f"{supply.unavailable[key]}. And {error}") from None


def foreseen_set(
    server: Server, about: About | None, environment: Environment, supply: Supply
) -> tuple[str, Files | None] | None:
    """The set that `program_for` would choose, as far as that shows without running a program."""
    kind, written_by = server.kind, about.version if about else ""
    if not kind.packages or not programs.may_open(server, written_by):
        return None
    installed = programs.installed_paths(kind, environment.variables, environment.cwd)
    if _prefers_installed(server, about) and any(installed):
        return None
    return _set_for(server, written_by, Store(environment.context.caller.cache_root), supply)


def _prefers_installed(server: Server, about: About | None) -> bool:
    """Two builds of one version may differ, as in having ICU, so data stays with its own sort."""
    if server.added_packages:
        return False
    return not about.is_of_fetched if about else not server.version


def _other_build(name: str, server: Server) -> RevlError:
    needs = ", ".join(server.added_packages) or "--locked"
    return RevlError(
        f"{needs} needs the fetched {server.kind.name}, but the installed one made the data of "
        f"{name}, and their locales differ. Dump what you want to keep, and start anew with "
        f"`revl teardown {name} --delete-data`"
    )


def _still_fits(server: Server, earlier: Instance, written_by: str) -> bool:
    """A live server keeps its program when another shell, with another PATH, boots the stack."""
    return (
        bool(earlier.version)
        and is_version(earlier.version, server.version)
        and os.path.basename(earlier.program) in server.kind.programs
        and os.path.exists(earlier.program)
        and can_open(server.kind, earlier.version, written_by)
    )


def _set_for(
    server: Server, written_by: str, store: Store, supply: Supply
) -> tuple[str, Files | None]:
    """The one that the manifest asks for, unless its data needs an older major version."""
    kind, key = server.kind, key_of(server.specs(server.version))
    files = supply.pins.get(key) or store.pinned(key)
    locked = version_in(files or (), kind.packages[0])
    if not written_by or (files and can_open(kind, locked, written_by)):
        return key, files
    major = programs.major_of(kind, written_by)
    names_its_major = len(programs.numbers_in(server.version)) >= len(major)
    if server.version and (names_its_major or kind.opens_older_data):
        return key, files
    key = key_of(server.specs(".".join(map(str, major))))
    return key, store.pinned(key)


def _fetched(server: Server, key: str, files: Files | None, store: Store) -> Program:
    kind, folder = server.kind, store.folder_of(files or ())
    version = version_in(files or (), kind.packages[0]) or server.version
    paths = [f"{folder}/bin/{program}" for program in kind.programs]
    if not read_set(folder):
        return Program(paths[0], version, folder, to_fetch=key)
    if not (path := next(filter(os.path.exists, paths), None)):
        raise RevlError(
            f"{folder} has no bin/{kind.programs[0]}; `revl cache --clear` removes that set"
        )
    return Program(path, version, folder)
