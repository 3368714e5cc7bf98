"""Finds what built-in servers leave in /tmp, which they share with every other test."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

import psutil

_HOOK = """
import sys

def note(event, arguments):
    if event == "os.mkdir" and str(arguments[0]).startswith("/tmp/revl-server."):
        with open({notes!r}, "a") as stream:
            print(arguments[0], file=stream)

sys.addaudithook(note)
"""


def watch_server_folders(box):
    """By a hook in each Python that notes them, so as not to rely on revl's own records."""
    (hooks := box.base / "hooks").mkdir(exist_ok=True)
    (hooks / "sitecustomize.py").write_text(_HOOK.format(notes=str(box.base / "folders")))
    box.env["PYTHONPATH"] = ":".join(filter(None, (str(hooks), box.env.get("PYTHONPATH"))))
    box.touch("folders")


def server_folders(box):
    return set((box.base / "folders").read_text().split())


def server_processes(box):
    """A server may overwrite its environment, so it is told by the data that it works in."""
    found = []
    for process in box.processes():
        with suppress(psutil.Error, OSError):
            folder = Path(process.cwd())
            is_in_revls_place = folder.parent.parent.name in ("servers", "running")
            if is_in_revls_place or (folder / ".revl.json").exists():
                found.append(process)
    return found


def left_by_servers(box):
    return [*filter(os.path.lexists, server_folders(box)), *server_processes(box)]


def shared_memory_of(pid):
    """What this process has mapped, as files and as the ids of System V segments."""
    found = set()
    with suppress(FileNotFoundError):  # only Linux tells
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            inode, path = [*line.split(), ""][4:6]
            if path.startswith("/SYSV"):
                found.add(inode)
            elif path.startswith("/dev/shm/"):
                found.add(path)
    return found


def shared_memory():
    with suppress(FileNotFoundError):
        rows = Path("/proc/sysvipc/shm").read_text().splitlines()[1:]
        return {row.split()[1] for row in rows} | set(map(str, Path("/dev/shm").iterdir()))
    return set()


def remove_what_servers_left(box):
    for process in server_processes(box):
        with suppress(psutil.Error):
            process.kill()
    for folder in server_folders(box):
        shutil.rmtree(folder, ignore_errors=True)
