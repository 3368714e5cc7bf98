"""The user's terminal during `revl attach`: its modes, and putting them back."""

import os
import re
import select
import sys
import termios
import tty
from contextlib import suppress

from revl.cli.views.text import Painter, is_terminal, safe

KEYBOARD, SCREEN = 0, 1
LEAVE = b"\x1d"  # Ctrl-]

# Modes that a program may have left on: cursor keys, the mouse, focus, pasting, a second screen.
_MODE = rb"\x1b\[\?([0-9;]+)([hl])"
_OFF_BY_DEFAULT = {b"%d" % n for n in (1, 47, 1000, 1002, 1003, 1004, 1006, 1047, 1049, 2004, 2026)}
_LONGEST_MODE = 40
# Then colours, the cursor, wrapping, the keypad, the scrolling region and the encoding of keys.
_PLAIN = b"\x1b[0m\x1b[?25h\x1b[?7h\x1b>\x1b7\x1b[r\x1b8"
_KEY_ENCODINGS = {rb"\x1b\[>[0-9]+u": b"\x1b[<99u", rb"\x1b\[>4;[12]m": b"\x1b[>4m"}


class UserTerminal:
    """Either stream may be a pipe or a file instead."""

    def __init__(self) -> None:
        self.has_keyboard = os.isatty(KEYBOARD)
        self._has_screen = is_terminal(sys.stdout)
        self._has_colours = Painter(sys.stdout).is_on
        self._saved = termios.tcgetattr(KEYBOARD) if self.has_keyboard else None
        self._is_raw = False
        self._is_in_line = False
        self._undo: dict[bytes, None] = {}  # codes that put the screen back, in order of need
        self._last = b""

    @property
    def size(self) -> tuple[int, int]:
        """Rows and columns, or zeros."""
        for fd in (SCREEN, KEYBOARD):
            with suppress(OSError):
                columns, rows = os.get_terminal_size(fd)
                return rows, columns
        return 0, 0

    def take_keys(self, is_raw: bool | None = None) -> None:
        """Raw, or by lines that the terminal edits. By default as before, after a shell had it."""
        self._is_raw = self._is_raw if is_raw is None else is_raw
        if self._saved:
            modes = [*self._saved[: tty.CC], list(self._saved[tty.CC])]
            modes[tty.CC][termios.VEOL] = LEAVE  # so that it needs no Enter
            with suppress(termios.error):
                if self._is_raw:
                    tty.setraw(KEYBOARD, termios.TCSANOW)
                else:
                    termios.tcsetattr(KEYBOARD, termios.TCSANOW, modes)

    def restore(self) -> None:
        if self._saved:
            with suppress(termios.error):  # the terminal has gone
                termios.tcsetattr(KEYBOARD, termios.TCSANOW, self._saved)

    def reset_screen(self) -> None:
        """Undo what the service has set."""
        undo, self._undo = b"".join(reversed(self._undo)), {}
        with suppress(OSError):
            _write(undo)

    def show_raw(self, data: bytes) -> None:
        """What a service wrote to its terminal."""
        if not (self._has_screen or self.has_keyboard):  # a raw terminal needs CR, also after `tee`
            data = data.replace(b"\r\n", b"\n")
        elif self._has_screen and b"\x1b" in (seen := self._last + data):
            self._note_modes(seen)
        self._last = (self._last + data)[-_LONGEST_MODE:]
        self._show(data)

    def show_text(self, data: bytes) -> None:
        """From a log. As in `revl logs`, a terminal gets no control code but colour."""
        if self._has_screen:
            parts = data.decode(errors="replace").split("\r")
            data = "\r\x1b[K".join(safe(part, self._has_colours) for part in parts).encode()
        self._show(data)

    def note_echo(self, keys: bytes) -> None:
        if self.has_keyboard and not self._is_raw:
            self._is_in_line = not keys.endswith(b"\n")

    def tell(self, text: str) -> None:
        """A line of revl's own, on standard error."""
        start = "\n" if self._is_in_line and is_terminal(sys.stderr) else ""
        line = f"{start}{Painter(sys.stderr)(safe(text), 'dim')}\n"
        self._is_in_line = False
        with suppress(OSError):
            is_raw = self._is_raw and is_terminal(sys.stderr)
            _write((line.replace("\n", "\r\n") if is_raw else line).encode(), 2)

    def _show(self, data: bytes) -> None:
        if data:
            self._is_in_line = not data.endswith(b"\n")
            _write(data)

    def _note_modes(self, data: bytes) -> None:
        self._undo[_PLAIN] = None
        for numbers, state in re.findall(_MODE, data):
            for number in _OFF_BY_DEFAULT.intersection(numbers.split(b";")):
                self._undo[off := b"\x1b[?%bl" % number] = None
                if state == b"l":
                    del self._undo[off]
        for pattern, off in _KEY_ENCODINGS.items():
            if re.search(pattern, data):
                self._undo[off] = None


def _write(data: bytes, fd: int = SCREEN) -> None:
    while data:
        try:
            data = data[os.write(fd, data) :]
        except BlockingIOError:  # an earlier program has left the terminal so
            select.select([], [fd], [])
