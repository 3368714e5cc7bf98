"""Finds what built-in servers leave in /tmp, which they share with every other test."""

import os
import shutil
from contextlib import suppress

import psutil


def watch_server_folders(box):
    """By a `mkdir` on PATH that notes them, so as not to rely on revl's own records."""
    note = 'case $3 in /tmp/revl-*.*) echo "$3" >> "$SANDBOX/folders";; esac'
    box.script("mkdir", f'{note}\nexec {shutil.which("mkdir")} "$@"')
    box.touch("folders")


def server_folders(box):
    return set((box.base / "folders").read_text().split())


def server_processes(box):
    """A server may overwrite its environment, so it is told by its folder."""
    folders, found = tuple(server_folders(box)), []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.cwd().startswith(folders):
                found.append(process)
    return found


def left_by_servers(box):
    return [*filter(os.path.lexists, server_folders(box)), *server_processes(box)]


def remove_what_servers_left(box):
    for process in server_processes(box):
        with suppress(psutil.Error):
            process.kill()
    for folder in server_folders(box):
        shutil.rmtree(folder, ignore_errors=True)
