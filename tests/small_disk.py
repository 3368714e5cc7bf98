"""A small file system that a test can fill."""

import errno
import os
import subprocess
from contextlib import contextmanager


@contextmanager
def small_disk(folder, size):
    """Tells whether this machine allows it. The folder is an ordinary one otherwise."""
    folder.mkdir(exist_ok=True)
    mount = ["mount", "-t", "tmpfs", "-o", f"size={size},mode=755", "tmpfs", folder]
    is_mounted = not subprocess.run(mount, capture_output=True).returncode
    try:
        yield is_mounted
    finally:
        if is_mounted:
            subprocess.run(["umount", "--lazy", folder], check=True)


@contextmanager
def filled(folder, but_for=0):
    """Only for a folder that `small_disk` has mounted."""
    assert os.path.ismount(folder)
    with open(folder / "filler", "wb") as filler:
        room = os.statvfs(folder)
        try:
            os.posix_fallocate(filler.fileno(), 0, max(1, room.f_bavail * room.f_frsize - but_for))
        except OSError as error:
            assert error.errno == errno.ENOSPC
    try:
        yield
    finally:
        (folder / "filler").unlink()
