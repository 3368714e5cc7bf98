"""Follows a service's log byte by byte, so that a prompt shows before its line has ended."""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import BinaryIO

from revl.host.output.lines import LONGEST_LINE, shown_so_far
from revl.host.output.logs import log_path, parse_line, start_of_last

_BYTES_A_TURN = 4 * LONGEST_LINE


class LogFollower:
    def __init__(self, folder: str, name: str) -> None:
        self._path = log_path(folder, name)
        self._stream: BinaryIO | None = None
        self._offset = 0  # at the start of a line, as an open one may be redrawn
        self._given = b""  # of that line
        self._held: list[tuple[int, bytes]] = []  # read and not yet given, by place
        self._skipped_place = 0

    def go_to_last(self, count: int) -> None:
        if stream := self._open():
            self._offset = start_of_last(count, stream, stream.seek(0, os.SEEK_END))[0]

    def go_past(self, place: int) -> None:
        self.close()
        self._skipped_place = place

    def read(self, last_place: Callable[[], int | None] = lambda: None) -> bytes:
        """What is new. A carriage return means that the open line starts again.

        Lines after `last_place` are held back. It is asked after the read, so that none slips by.
        """
        pieces = self._held or self._read_pieces()
        last = last_place() if pieces else None
        self._held = [piece for piece in pieces if last is not None and piece[0] > last]
        return b"".join(text for place, text in pieces if last is None or place <= last)

    def close(self) -> None:
        if self._stream:
            self._stream.close()
        self._stream, self._offset, self._given, self._held = None, 0, b"", []

    def _read_pieces(self) -> list[tuple[int, bytes]]:
        while stream := self._stream or self._open():
            is_rotated = self._is_rotated(stream)  # asked first, so that the read misses nothing
            before = self._offset
            if new := self._read_from(stream):
                return new
            if self._offset == before:
                if not is_rotated:
                    break
                self.close()
        return []

    def _open(self) -> BinaryIO | None:
        self.close()
        with suppress(FileNotFoundError):
            self._stream = open(self._path, "rb")  # noqa: SIM115
        return self._stream

    def _is_rotated(self, stream: BinaryIO) -> bool:
        with suppress(FileNotFoundError):
            return not os.path.samestat(os.stat(self._path), os.fstat(stream.fileno()))
        return False

    def _read_from(self, stream: BinaryIO) -> list[tuple[int, bytes]]:
        size = _BYTES_A_TURN
        while len(block := os.pread(stream.fileno(), size, self._offset)) == size:
            if b"\n" in block:
                block = block[: block.rindex(b"\n") + 1]
                break
            size *= 4
        *finished, rest = block.split(b"\n")
        self._offset += len(block) - len(rest)
        new = []
        for _, place, text in filter(None, map(parse_line, finished)):
            new.append((place, self._take(text) + b"\n"))
            self._given = b""
        begun = parse_line(rest)
        if begun and (text := shown_so_far(begun[2])) and (added := self._take(text)):
            new.append((begun[1], added))
        return [piece for piece in new if piece[0] > self._skipped_place]

    def _take(self, text: bytes) -> bytes:
        given, self._given = self._given, text
        return text[len(given) :] if text.startswith(given) else b"\r" + text
