"""`revl ui` on a pseudo-terminal, for tests and benchmarks."""

import os
import pty
import select
import termios
import time

from sandbox import PATIENCE, until


class Terminal:
    """It hangs up when the block ends."""

    def __init__(self, box, rows=30, columns=100):
        self.master, self.slave = pty.openpty()
        termios.tcsetwinsize(self.slave, (rows, columns))
        self.settings, self.seen = termios.tcgetattr(self.slave), b""
        self.process = box.start(
            "ui", env={"TERM": "xterm"}, preexec_fn=lambda: os.login_tty(self.slave)
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.close(self.master)
        os.close(self.slave)

    def type(self, text):
        os.write(self.master, text.encode())

    def read(self, patience=0.0):
        if select.select([self.master], [], [], patience)[0]:
            self.seen += os.read(self.master, 1 << 16)

    def expect(self, text):
        """Wait until it is written, and forget all that came before it."""
        deadline = time.monotonic() + PATIENCE
        while text.encode() not in self.seen:
            assert time.monotonic() < deadline, f"{text!r} never came: {self.seen[-2000:]}"
            self.read(0.1)
        self.seen = self.seen.partition(text.encode())[2]

    def finish(self):
        until(lambda: self.read() or self.process.poll() is not None)
        assert termios.tcgetattr(self.slave) == self.settings
        return self.process.returncode
