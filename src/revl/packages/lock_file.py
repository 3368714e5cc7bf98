"""`revl.lock`: for each set of packages and each platform, the files to install."""

import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from revl.core.errors import RevlError, UsageError
from revl.host.files.small_files import write_whole
from revl.manifest.syntax.sources import MANIFEST

CHANNEL = "conda-forge"
_FORMAT = 1
_PLATFORM = r"[a-z]+-[a-z0-9]+"
_FILE = rf"(noarch|{_PLATFORM})/\w[\w.+-]*-[\w.+!]+-[\w.+]+\.(conda|tar\.bz2)"


class PackageFile(NamedTuple):
    file: str  # its path in the channel
    sha256: str
    size: int

    @property
    def name_version_build(self) -> list[str]:
        name = self.file.partition("/")[2]
        return name.removesuffix(".conda").removesuffix(".tar.bz2").rsplit("-", 2)


Files = Sequence[PackageFile]
Lock = dict[str, dict[str, Files]]  # by the key of a set, and then by platform


def key_of(specs: Iterable[str]) -> str:
    """Names a set of packages, in whatever order they were listed."""
    return "; ".join(sorted(set(specs)))


def specs_in(key: str) -> list[str]:
    return key.split("; ")


def name_in(spec: str) -> str:
    return re.split(r"[^\w.+-]", spec)[0].lower()


def version_in(files: Files, package: str) -> str:
    parts = (file.name_version_build for file in files)
    return next((version for name, version, _ in parts if name == package), "")


def this_platform() -> str:
    system = os.uname()
    family = {"Darwin": "osx"}.get(system.sysname, system.sysname.lower())
    return f"{family}-{'64' if system.machine == 'x86_64' else system.machine}"


def lock_path(manifest: str) -> str:
    """`ci.toml` has `ci.revl.lock`, so two manifests in one folder do not prune each other's."""
    folder, name = os.path.split(manifest)
    stem = "" if name == MANIFEST else f"{name.removesuffix('.toml')}."
    return f"{folder}/{stem}revl.lock"


def read_lock(path: str) -> Lock:
    """Empty if there is none. Raises UsageError."""
    from revl.manifest.syntax.files import parse_toml, read_file, shown_path

    if not os.path.exists(path):
        return {}
    shown, text = shown_path(path), read_file(path)
    if (marker := f"\n{text}".find("\n<<<<<<< ")) >= 0:
        line = text.count("\n", 0, marker) + 1
        raise UsageError(
            f"{shown}:{line}: has the markers of a merge conflict. Take either side, as with "
            f"`git checkout --theirs {os.path.basename(path)}`, and run `revl lock`"
        )
    try:
        return _checked(parse_toml(text, shown))
    except ValueError as error:
        raise UsageError(
            f"{shown}: {error}. Restore it, or delete it and run `revl lock`"
        ) from None


def _checked(document: Mapping[str, Any]) -> Lock:
    if not document:
        return {}
    if document.get("format") != _FORMAT:
        raise ValueError(f"it has format {document.get('format')!r}, and this revl reads {_FORMAT}")
    if document.get("channel") != CHANNEL:
        raise ValueError(f"its channel is not {CHANNEL}; REVL_CHANNEL names a mirror")
    lock: Lock = {}
    try:
        for entry in document.get("set", ()):
            platforms = lock.setdefault(key_of(entry["packages"]), {})
            for platform, files in entry["files"].items():
                if not re.fullmatch(_PLATFORM, platform):
                    raise ValueError(f"{platform!r} is not a platform")
                platforms[platform] = checked_files(PackageFile(**file) for file in files)
                for name in map(name_in, entry["packages"]):
                    if not version_in(platforms[platform], name):
                        raise ValueError(f"it has no file of {name} for {platform}")
    except (TypeError, LookupError, AttributeError):
        raise ValueError(
            "a set needs `packages`, and `files` with `file`, `sha256` and `size`"
        ) from None
    return lock


def checked_files(files: Iterable[PackageFile]) -> Files:
    """A name becomes part of a path and of a URL. Raises ValueError or TypeError."""
    found = list(files)
    for file in found:
        if not re.fullmatch(_FILE, file.file, re.ASCII) or ".." in file.file:
            raise ValueError(f"{file.file!r} is not the name of a package's file in the channel")
        is_sum = len(file.sha256) == 64 and not file.sha256.strip("0123456789abcdef")
        if not is_sum or type(file.size) is not int:
            raise ValueError(f"{file.file} has no valid `sha256` and `size`")
    return found


def write_lock(path: str, lock: Lock) -> None:
    """One line for each file, so that an update is easy to review. Raises RevlError."""
    lines = ["# Written by revl. Commit it; `revl lock --update` moves it to newer versions."]
    lines += [f"format = {_FORMAT}", f'channel = "{CHANNEL}"']
    for key, platforms in sorted(lock.items()):
        lines += ["", "[[set]]", f"packages = {json.dumps(specs_in(key))}"]
        for platform, files in sorted(platforms.items()):
            entries = (
                f'    {{ file = "{x.file}", sha256 = "{x.sha256}", size = {x.size} }},'
                for x in sorted(files)
            )
            lines += [f"files.{platform} = [", *entries, "]"]
    try:
        write_whole(os.path.realpath(path), "\n".join([*lines, ""]).encode())
        os.chmod(path, 0o644)
    except OSError as error:
        raise RevlError(f"{path} cannot be written: {error.strerror}") from None
