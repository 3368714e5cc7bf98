"""Holds a service's pseudo-terminal, so that the terminal outlives the supervisor.

    python -I -S relay.py SOCKET PID

Standard input is the terminal's master. What the service prints goes to standard output, which is
its usual pipe to the log, and to each viewer on the socket. A viewer sends frames: a kind, a length
and that many bytes. A relay can outlive an upgrade, so later releases must go on sending these.

One runs for each service with `tty`, so it imports nothing of revl's and stays small.
"""

import fcntl
import os
import re
import select
import signal
import socket
import struct
import sys
import termios
from contextlib import suppress

KEYS, SIZE = 1, 2
ROWS_AND_COLUMNS = struct.Struct("!HH")
_ROWS, _COLUMNS = 30, 120
DEFAULT_SIZE = ROWS_AND_COLUMNS.pack(_ROWS, _COLUMNS)
RECENT_LINES = 20

_HEADER = struct.Struct("!BH")
_MASTER, _LOG = 0, 1
_CHUNK = 65536
_RECENT_BYTES = 16384
_MOST_UNSENT = 1 << 20
_MOST_VIEWERS = 64
_SKIPPED = b"\x18\x1b[0m\r\nrevl: some output is skipped here; `revl logs` has it\r\n"
_LONGEST_PAUSE = 0.1

# What programs ask a terminal, and then wait for. They take silence about anything else as a "no",
# once the answer to a later question has come.
_QUERY = re.compile(
    rb"\x1b(?:\[(\??6n|5n|>?0?c|>0?q|1[4689]t|\??\d{1,5}\$p)|\](1[012]);\?(\x07|\x1b\\))"
)
_LONGEST_QUERY = 16
_ANSWERS = {
    b"5n": b"\x1b[0n",  # status: in order
    b"c": b"\x1b[?1;2c",  # model: a VT100
    b">c": b"\x1b[>0;0;0c",
    b">q": b"\x1bP>|revl\x1b\\",
    b"14t": b"\x1b[4;480;960t",  # the window and a cell in pixels, then the window and the screen
    b"16t": b"\x1b[6;16;8t",
    b"18t": b"\x1b[8;%d;%dt" % (_ROWS, _COLUMNS),
    b"19t": b"\x1b[9;%d;%dt" % (_ROWS, _COLUMNS),
}
_PIECE = r"\x1b\[(\d{0,5});?(\d{0,5})([A-DGHf])|\x1b\[[0-?]*[ -/]*.|\x1b\][^\x07\x1b]*|\x1b.|(.)"


def frame(kind: int, data: bytes) -> bytes:
    return _HEADER.pack(kind, len(data)) + data


def set_size(master: int, size: bytes) -> None:
    """The kernel sends SIGWINCH if it is a new one."""
    fcntl.ioctl(master, termios.TIOCSWINSZ, struct.pack("HH4x", *ROWS_AND_COLUMNS.unpack(size)))


class _Viewer(socket.socket):
    def __init__(self, fd: int, recent: bytes) -> None:
        super().__init__(fileno=fd)
        self.setblocking(False)
        self.unsent = bytearray(frame(KEYS, recent))  # so that it can tell old output from new
        self.unread = b""
        self.size = b""

    def show(self, data: bytes = b"") -> None:
        if len(self.unsent) > _MOST_UNSENT:
            self.unsent[:] = _SKIPPED
        self.unsent += data
        try:
            del self.unsent[: self.send(self.unsent)]
        except BlockingIOError:
            pass
        except OSError:  # it has left, and what it typed is still to be read
            self.unsent.clear()


class _Relay:
    def __init__(self, path: str, pid: int) -> None:
        self._pid = pid
        self._viewers: list[_Viewer] = []
        self._recent = b""
        self._typed = bytearray()
        self._pause = 0.0  # between looks, while no process has the terminal open
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(path)
        self._listener.listen()
        self._listener.setblocking(False)
        os.set_blocking(_MASTER, False)

    def run(self) -> None:
        while self._pass_output():
            self._serve()
        for viewer in self._viewers:
            viewer.show()

    def _pass_output(self) -> bool:
        """False once there will be no more."""
        try:
            data = os.read(_MASTER, _CHUNK)
        except BlockingIOError:
            self._pause = 0.0
            return True
        except OSError:
            data = b""
        if not data:
            # Closing the master would send SIGHUP to a service that only redirected its streams.
            self._pause = min(2 * self._pause or 0.001, _LONGEST_PAUSE)
            return _exists(self._pid)
        self._pause = 0.0
        if not any(viewer.size for viewer in self._viewers):  # or a real terminal answers
            self._answer_queries(data)
        self._recent = (self._recent + data)[-_RECENT_BYTES:]
        for viewer in self._viewers:
            viewer.show(data)
        while data:
            data = data[os.write(_LOG, data) :]
        return True

    def _answer_queries(self, data: bytes) -> None:
        output, old = self._recent + data, len(self._recent)
        for query in _QUERY.finditer(output, max(old - _LONGEST_QUERY, 0)):
            if query.end() > old and len(self._typed) < _CHUNK:
                self._typed += _answer(query)

    def _serve(self) -> None:
        master = [] if self._pause else [_MASTER]
        typing = self._viewers if len(self._typed) < _CHUNK else []
        behind = [viewer for viewer in self._viewers if viewer.unsent]
        # Not poll, which macOS lacks for terminals.
        to_read: list[int | socket.socket] = [*master, self._listener, *typing]
        to_write: list[int | socket.socket] = [*(master if self._typed else ()), *behind]
        readable, writable, _ = select.select(to_read, to_write, [], self._pause or None)
        for viewer in list(self._viewers):
            if viewer in writable:
                viewer.show()
            if viewer in readable:
                self._hear(viewer)
        if self._typed:
            with suppress(OSError):
                del self._typed[: os.write(_MASTER, self._typed)]
        if self._listener in readable:
            with suppress(OSError):
                self._accept()

    def _accept(self) -> None:
        with self._listener.accept()[0] as channel:
            if len(self._viewers) < _MOST_VIEWERS:
                recent = b"\n".join(self._recent.split(b"\n")[-RECENT_LINES - 1 :])
                self._viewers.append(_Viewer(channel.detach(), recent))

    def _hear(self, viewer: _Viewer) -> None:
        try:
            data = viewer.recv(_CHUNK)
        except OSError:
            data = b""
        if not data:
            self._viewers.remove(viewer)
            viewer.close()
            set_size(_MASTER, next((one.size for one in self._viewers if one.size), DEFAULT_SIZE))
            return
        viewer.unread += data
        while found := split_frame(viewer.unread):
            kind, content, viewer.unread = found
            if kind == KEYS:
                self._typed += content
            elif kind == SIZE:
                viewer.size = content
        if viewer.size:  # that of whoever typed last
            set_size(_MASTER, viewer.size)


def _answer(query: re.Match[bytes]) -> bytes:
    asked, colour, ending = query.groups()
    if colour:  # white on black; 11 is the background
        level = b"0000" if colour == b"11" else b"ffff"
        return b"\x1b]%b;rgb:%b/%b/%b%b" % (colour, level, level, level, ending)
    if asked.endswith(b"$p"):  # a mode, which is not known here
        return b"\x1b[%b;0$y" % asked[:-2]
    if asked.endswith(b"6n"):
        before = query.string[max(query.start() - 1024, 0) : query.start()]
        return b"\x1b[%b%d;%dR" % (asked[:-2], *_cursor_after(before))
    return _ANSWERS[asked.replace(b"0", b"")]


def _cursor_after(output: bytes) -> tuple[int, int]:
    """Roughly. It matters most to programs that move far right or down to learn the size."""
    lines = output.decode(errors="replace").split("\n")
    row, column = min(len(lines), _ROWS), 1
    for first, second, move, character in re.findall(_PIECE, lines[-1].rpartition("\r")[2]):
        count = int(first or 1)
        if move in ("H", "f"):
            row, column = count, int(second or 1)
        elif move == "G":
            column = count
        elif move:
            row += {"A": -count, "B": count}.get(move, 0)
            column += {"D": -count, "C": count}.get(move, 0)
        elif character >= " ":
            column += 1
        row, column = max(min(row, _ROWS), 1), max(min(column, _COLUMNS), 1)
    return row, column


def split_frame(data: bytes) -> tuple[int, bytes, bytes] | None:
    """The kind and content of the first frame, and the rest. None until it is whole."""
    if len(data) < _HEADER.size:
        return None
    kind, length = _HEADER.unpack_from(data)
    end = _HEADER.size + length
    return (kind, data[_HEADER.size : end], data[end:]) if len(data) >= end else None


def _exists(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


if __name__ == "__main__":
    # It ends after the service, whose last words it must pass on.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    _Relay(sys.argv[1], int(sys.argv[2])).run()
