"""Processes, locks and the identity of the machine."""

import ctypes

from revl.host.platform.machine_files import read_machine_id


def machine_id() -> str:
    """A name of this machine that stays the same when it restarts."""
    # A Mac's host name changes with the network that it joins.
    if ask := getattr(ctypes.CDLL(None), "gethostuuid", None):
        uuid, patience = ctypes.create_string_buffer(16), (ctypes.c_long * 2)(5, 0)
        if ask(uuid, patience) == 0:
            return uuid.raw.hex()
    return read_machine_id("/etc/hostid", "/etc/machine-id")
