"""The files under /proc."""

import os


def read_proc(path: str) -> bytes:
    """A file under /proc, or nothing if its process is gone or is not ours to see."""
    try:
        with open(f"/proc/{path}", "rb", buffering=0) as stream:
            return stream.readall()
    except (FileNotFoundError, ProcessLookupError, PermissionError):
        return b""


def all_pids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]
