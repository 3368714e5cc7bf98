"""Makes and removes the folders of a server that is up, and keeps other stacks out of its data."""

import os
import shlex
import stat
from contextlib import suppress

from revl.core.errors import RevlError
from revl.host.files.file_trees import remove_tree
from revl.host.files.folder_swap import commit, discard, draft_of, move, settle
from revl.host.files.small_files import write_whole
from revl.host.files.tree_copy import Progress, give_tree
from revl.host.process.accounts import find_account
from revl.manifest.model import Kind, Server
from revl.servers.data_folder import has_data
from revl.servers.variables import Ports, facts_of, memory_folder, wrappers_folder
from revl.state.journal.records import Instance

# Takes a wrapper's own folder off PATH, so that it can start the real client by its name.
_LEAVE_PATH = """\
rest=$PATH: PATH=
while [ -n "$rest" ]; do
    [ "${rest%%:*}" = "${0%/*}" ] || PATH=${PATH:+$PATH:}${rest%%:*}
    rest=${rest#*:}
done
"""


def owner_of(instance: Instance) -> tuple[int, int] | None:
    account = find_account(instance.owner)
    return (account.uid, account.gid) if account else None


def make_folder(path: str, instance: Instance) -> None:
    """Empty, and for the server alone."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    os.mkdir(path, 0o700)
    if owner := owner_of(instance):
        os.chown(path, *owner)


def make_ready(server: Server, instance: Instance, ports: Ports) -> None:
    """Before each start, as a cleaner may have emptied /tmp. Raises OSError or RevlError."""
    uid = (owner_of(instance) or (os.geteuid(),))[0]
    with suppress(FileExistsError):
        make_folder(instance.dir, instance)
    seen = os.lstat(instance.dir)
    if not stat.S_ISDIR(seen.st_mode) or seen.st_uid not in (uid, os.geteuid()):
        raise RevlError(
            f"{instance.dir} belongs to another user; tear the stack down and boot again"
        )
    if server.kind.wrappers:
        _write_wrappers(server, instance, ports)


def _write_wrappers(server: Server, instance: Instance, ports: Ports) -> None:
    folder = wrappers_folder(instance)
    os.makedirs(folder, 0o700, exist_ok=True)
    facts = " ".join(f"{k}={shlex.quote(v)}" for k, v in facts_of(server, instance, ports).items())
    for name, script in server.kind.wrappers.items():
        path, text = f"{folder}/{name}", os.fsencode(f"#!/bin/sh\n{facts}\n{_LEAVE_PATH}{script}")
        # While one is being replaced it cannot be run, and a shell would take the real client.
        with suppress(OSError), open(path, "rb") as stream:
            if stream.read() == text and os.access(path, os.X_OK):
                continue
        write_whole(path, text)
        os.chmod(path, 0o700)


def hand_over(instance: Instance) -> None:
    """The data may come from a server that ran as another user."""
    owner = owner_of(instance)
    if owner and os.stat(instance.data).st_uid != owner[0]:
        give_tree(instance.data, owner)


def remove_stale_lock(kind: Kind, instance: Instance) -> None:
    """Its pid may have gone to another process since. Raises RevlError if a server has the data."""
    if not (kind.lock_file and os.path.lexists(lock := f"{instance.data}/{kind.lock_file}")):
        return
    import psutil

    data = os.path.realpath(instance.data)
    for process in psutil.process_iter(["name", "cwd"]):
        if process.info["cwd"] == data and process.info["name"] in kind.programs:
            raise RevlError(
                f"another {kind.name}, pid {process.pid}, is using {instance.data}; stop it first"
            )
    os.unlink(lock)


def move_data(source: str, instance: Instance, progress: Progress, keep_old_at: str) -> None:
    settle(instance.data)
    if has_data(instance.data):  # a copy from before a kill, which the source may be ahead of
        move(instance.data, keep_old_at, progress)
    elif os.path.isdir(instance.data):
        make_folder(draft_of(instance.data), instance)  # in place of a .gitkeep and the like
        commit(instance.data)
        settle(instance.data)
    os.makedirs(os.path.dirname(instance.data), exist_ok=True)
    move(source, instance.data, progress)


def claim_link(data: str) -> str:
    return f"{data}.in-use"


def check_unclaimed(data: str, running: str) -> None:
    """The link leads to a folder that lasts until the other stack's teardown. Raises RevlError.

    One that was copied with a checkout leads to a stack that has other data.
    """
    with suppress(OSError):
        holder = os.readlink(claim_link(data))
        if holder != running and os.path.realpath(f"{holder}/claimed") == data:
            raise RevlError(
                f"another stack is using {data}; tear it down, or if it is gone remove "
                f"{claim_link(data)}"
            )


def claim(instance: Instance, earlier: Instance | None) -> None:
    """For a folder that the manifest names. Raises RevlError or OSError."""
    link, back = claim_link(instance.data), f"{instance.running}/claimed"
    if earlier:
        release_claim(earlier)
    os.makedirs(os.path.dirname(instance.data), exist_ok=True)
    with suppress(FileNotFoundError):
        os.unlink(back)
    os.symlink(instance.data, back)
    while True:
        try:
            os.symlink(instance.running, link)
            return
        except FileExistsError:
            if not os.path.islink(link):
                raise
            check_unclaimed(instance.data, instance.running)
            with suppress(FileNotFoundError):
                os.unlink(link)


def release_claim(instance: Instance) -> None:
    with suppress(OSError):
        if os.readlink(claim_link(instance.data)) == instance.running:
            os.unlink(claim_link(instance.data))


def release(instance: Instance, keeps_throwaway_data: bool = False) -> None:
    """Once the server has ended."""
    release_claim(instance)
    remove_tree(os.path.dirname(instance.dir) if instance.is_of_format_2 else instance.dir)
    if not keeps_throwaway_data:
        if not instance.is_of_format_2:
            remove_tree(memory_folder(instance))
        discard(instance.running)
