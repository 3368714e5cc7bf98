"""Processes, locks and the identity of the machine."""

from revl.host.platform.machine_files import read_machine_id


def machine_id() -> str:
    """A name of this machine that stays the same when it restarts."""
    return read_machine_id("/etc/machine-id", "/var/lib/dbus/machine-id")
