"""Folders and file systems."""

import os

import psutil


def birth_time(path: str) -> str:
    """Empty where the file system does not keep it."""
    return str(getattr(os.stat(path), "st_birthtime", ""))


def clone(source: int, target: int) -> bool:
    return False


def start_writing(fd: int) -> None: ...


def sync_file_system(path: str) -> bool:
    return False


def file_system_of(path: str) -> str:
    """Its type, such as apfs. Raises OSError."""
    real = os.path.join(os.path.realpath(path), "")
    mounts = {os.path.join(one.mountpoint, ""): one for one in psutil.disk_partitions(all=True)}
    nearest = max(filter(real.startswith, mounts), key=len, default=None)
    return mounts[nearest].fstype if nearest else ""


def is_in_container() -> bool:
    return False


def open_watcher() -> int | None:
    """There is no inotify, so a file is read again from time to time."""
    return None


def watch_once(watcher: int, path: str) -> bool:
    return False
