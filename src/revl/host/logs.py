"""Writes a component's log: a header with its name, then lines that each start with a time."""

import hashlib
import os
import re
import time

ROTATE_BYTES = 10 * 1024 * 1024
LONGEST_LINE = 64 * 1024


def log_path(folder: str, name: str) -> str:
    digest = hashlib.sha256(name.encode()).hexdigest()[:12]
    return f"{folder}/{re.sub(r'[^A-Za-z0-9_-]', '_', name)[:40]}.{digest}.log"


def rotated(path: str) -> str:
    return f"{path}.1"


class Log:
    """Holds no descriptor and no buffer, so thousands cost nothing."""

    __slots__ = ("_folder", "_name", "_open_line", "_path")

    def __init__(self, folder: str, name: str) -> None:
        self._folder = folder
        self._path = ""  # until it is written to, which most tasks never do
        self._name = name
        self._open_line = 0  # the length so far of a line without its end

    def write(self, data: bytes) -> None:
        self._path = self._path or log_path(self._folder, self._name)
        stamp = b"%.6f " % time.time()
        text = data[:-1].replace(b"\n", b"\n" + stamp) + data[-1:]
        try:
            with open(self._path, "ab", buffering=LONGEST_LINE) as stream:
                if not stream.tell():
                    stream.write(f"#{self._name}\n".encode())
                    self._open_line = 0
                stream.write(text if self._open_line else stamp + text)
                rest = len(data) - data.rfind(b"\n") - 1
                self._open_line = rest + (self._open_line if rest == len(data) else 0)
                if self._open_line >= LONGEST_LINE:
                    stream.write(b"\n")
                    self._open_line = 0
                is_full = stream.tell() >= ROTATE_BYTES and not self._open_line
            if is_full:
                os.replace(self._path, rotated(self._path))
        except OSError:
            pass  # on a full disk the output is dropped, so that its writer never blocks

    def end_line(self) -> None:
        if self._open_line:
            self.write(b"\n")

    def note(self, text: str) -> None:
        self.end_line()
        self.write(f"revl: {text}\n".encode(errors="replace"))
