"""Chooses a server's installed program: the version that is asked for, or that its data needs."""

import glob
import os
import re
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from revl.core.errors import RevlError
from revl.host.files.small_files import hashed_name, read_checked, signature_of, write_checked
from revl.manifest.model import Kind, Server, Variables

_HOMEBREW_PREFIXES = ("/opt/homebrew", "/usr/local", "/home/linuxbrew/.linuxbrew")
_SECONDS_FOR_A_VERSION = 30
_IS_ANOTHER_SERVER = 77  # a `version` script's exit status, as for MariaDB under the name mysqld


class Program(NamedTuple):
    path: str
    version: str
    package_folder: str = ""
    to_fetch: str = ""  # the key of a set. Until that is installed, `path` is no real one
    remark: str = ""  # why it is not the one that was asked for


def numbers_in(text: str) -> list[int]:
    return [int(digits) for digits in re.findall(r"\d+", text)]


def is_version(version: str, wanted: str) -> bool:
    """17.2 is 17, and any version is the empty one."""
    numbers = numbers_in(wanted)
    return numbers_in(version)[: len(numbers)] == numbers


def major_of(kind: Kind, version: str) -> list[int]:
    return numbers_in(version)[: kind.major_parts]


def can_open(kind: Kind, version: str, written_by: str) -> bool:
    if not (version and written_by):
        return True
    own, theirs = major_of(kind, version), major_of(kind, written_by)
    return own == theirs or (kind.opens_older_data and own > theirs)


def may_open(server: Server, written_by: str) -> bool:
    """`@8` may stand for the 8.0 that wrote the data."""
    wanted = server.version
    return is_version(written_by, wanted) or can_open(server.kind, wanted, written_by)


def choose_program(
    name: str, server: Server, written_by: str, variables: Variables, folder: str, cache_root: str
) -> Program:
    """`written_by` is the version of its data, if it has any. Raises RevlError."""
    kind, wanted = server.kind, server.version
    found, newer = [], None
    for path in installed_paths(kind, variables, folder):
        if (version := _version_of(kind, path, variables, cache_root)) is None:
            continue
        found.append(program := Program(path, version))
        if not is_version(program.version, wanted):
            continue
        if can_open(kind._replace(opens_older_data=False), program.version, written_by):
            return program
        if can_open(kind, program.version, written_by):
            newer = newer or program
    if newer:
        return newer
    install = f"; {kind.install}" if kind.install else ""
    if not found:
        raise RevlError(f"{kind.programs[0]} is not installed{install}")
    versions = ", ".join(dict.fromkeys(program.version for program in found))
    is_asked_there = any(is_version(one.version, wanted) for one in found)
    if not is_asked_there and may_open(server, written_by):
        raise RevlError(f"{kind.name} {server.version} is not installed, only {versions}{install}")
    raise unreadable_data(name, kind, written_by, server.version or versions)


def unreadable_data(name: str, kind: Kind, written_by: str, version: str) -> RevlError:
    major = ".".join(map(str, major_of(kind, written_by)))
    return RevlError(
        f"the data of {name} was written by {kind.name} {major}, which "
        f'{version} cannot open. Keep it with use = "{kind.name}@{major}", '
        f"or start anew with `revl reset {name}`"
    )


def installed_paths(kind: Kind, variables: Variables, folder: str) -> Iterator[str]:
    """On PATH, in the active conda environment, or where a package puts it, newest first."""
    folders = [
        os.path.join(folder, one) for one in variables.get("PATH", os.defpath).split(":") if one
    ]
    if variables.get("CONDA_PREFIX"):
        folders.append(f"{variables['CONDA_PREFIX']}/bin")
    brewed = (
        f"{glob.escape(prefix)}/opt/{formula}*/bin"
        for prefix in filter(None, (variables.get("HOMEBREW_PREFIX"), *_HOMEBREW_PREFIXES))
        for formula in kind.formulas
    )
    for pattern in (*brewed, *kind.folders):
        folders += sorted(glob.glob(pattern), key=numbers_in, reverse=True)
    for path in (f"{one}/{program}" for program in kind.programs for one in folders):
        if os.access(path, os.X_OK) and not os.path.isdir(path):
            # Redis goes by the name that it was started with, so a link is followed only for these.
            path = os.path.realpath(path) if kind.companions else os.path.normpath(path)
            if all(os.path.exists(f"{os.path.dirname(path)}/{one}") for one in kind.companions):
                yield path


def _version_of(kind: Kind, path: str, variables: Variables, cache_root: str) -> str | None:
    """None if it is another server. It is remembered, since a server may take long to say it."""
    if not kind.version:
        return ""
    key = hashed_name(repr((kind.version, path, signature_of(path))), 32)
    memo = f"{cache_root}/digests/{key}"
    with suppress(OSError, ValueError):
        return read_checked(memo).decode()
    try:
        done = subprocess.run(
            ["/bin/sh", "-c", kind.version],
            env={**variables, "server": path, "bin": os.path.dirname(path)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_SECONDS_FOR_A_VERSION,
        )
        if done.returncode == _IS_ANOTHER_SERVER:
            return None
        said = done.stdout.replace(os.fsencode(path), b"")
    except subprocess.TimeoutExpired:
        said = b""
    if not (match := re.search(rb"\d+(\.\d+)+", said) or re.search(rb"\d+", said)):
        raise RevlError(f"{path} does not say its version; check that it can be run")
    with suppress(OSError):
        os.makedirs(os.path.dirname(memo), 0o700, exist_ok=True)
        write_checked(memo, match[0])
    return match[0].decode()
