"""Tells a folder from a later one at the same path, and a local disk from a shared one."""

import os
from contextlib import suppress
from functools import cache

from revl.host.platform import files
from revl.host.processes import host_identity

_SHARED = ("nfs", "nfs4", "cifs", "smb3", "smbfs", "afpfs", "afs", "ceph", "lustre", "fuse.sshfs")
_FROM_A_HOST = ("9p", "drvfs", "vboxsf", "fuse.vmhgfs-fuse")  # of a virtual machine

_host = cache(host_identity)
_file_systems: dict[int, str] = {}


def folder_identity(path: str) -> str:
    """Empty if it cannot be told. Inodes are used again, so the time of its making counts too."""
    try:
        seen = os.stat(path)
        is_layered = _file_system(path, seen) == "overlay"
        if is_layered:  # a folder of a container's image is made anew at its first change
            os.utime(path, ns=(seen.st_atime_ns, seen.st_mtime_ns))
        born = files.birth_time(path)
        # Elsewhere than on a machine's own disk, these numbers may not outlast a restart.
        lasts = born and not (is_layered or files.is_in_container())
        return f"{seen.st_ino} {born}@{'' if lasts else _host()}"
    except OSError:
        return ""


def was_replaced(path: str, identity: str) -> bool:
    """Whether the folder that had this identity was deleted, and another is at its path."""
    then, _, host = identity.partition("@")
    if not identity or host not in ("", _host()):
        return False
    now = folder_identity(path).partition("@")[0]
    return bool(now) and now != then


def is_inside(path: str, top: str) -> bool:
    """Or is it. Neither has a link or a `..` in it."""
    return path == top or path.startswith(f"{top.rstrip('/')}/")


def is_on_network(folder: str) -> bool:
    with suppress(OSError):
        return _file_system(folder, os.stat(folder)) in _SHARED
    return False


def may_change_unheard(folder: str) -> bool:
    """Whether another machine can write there, which sends this one no event."""
    with suppress(OSError):
        return _file_system(folder, os.stat(folder)) in (*_SHARED, *_FROM_A_HOST)
    return False


def _file_system(path: str, seen: os.stat_result) -> str:
    if seen.st_dev not in _file_systems:
        _file_systems[seen.st_dev] = files.file_system_of(path)
    return _file_systems[seen.st_dev]


def make_open_folders(folder: str) -> None:
    """Anyone may enter those that it makes. It leaves the umask alone, as threads share that."""
    if not os.path.isdir(folder := os.path.abspath(folder)):
        make_open_folders(os.path.dirname(folder))
        with suppress(FileExistsError):
            os.mkdir(folder, 0o755)
            os.chmod(folder, 0o755)
