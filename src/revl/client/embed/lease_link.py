"""A Python program's end of the pipes to the process that `lease_process.py` describes."""

import json
import os
import subprocess
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from itertools import count
from typing import Any

from revl.host.output.framing import to_line

# The program's own folders come last, so that none of its files hides a standard module.
_START = (
    "import sys; sys.path += sys.argv[2:]; "
    "from revl.client.embed.lease_process import main; main(int(sys.argv[1]))"
)
_CLOSED = "the stack is closed"
_GONE = "the process that held the stack has ended"


class LeaseLink:
    def __init__(self, folder: str | None, variables: Mapping[str, str]) -> None:
        self.is_closed = False
        self._pid = os.getpid()
        self._numbers = count()
        self._turn = threading.Lock()  # to wait for an answer
        self._ending: dict[str, Any] | None = None
        self._stray = b""
        paths = [os.path.abspath(path) for path in sys.path if path]
        process = subprocess.Popen(
            [sys.executable, "-P", "-X", "utf8", "-c", _START, str(self._pid), *paths],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            cwd=folder,
            env={**os.environ, **variables},
            start_new_session=True,  # Ctrl-C is the program's to act on
        )
        assert process.stdin and process.stdout
        self._orders, self._answers = process.stdin, process.stdout
        process.wait()  # it leaves an orphan to do the work

    @property
    def is_inherited(self) -> bool:
        """Whether this is a child that the program forked, which must not use the pipes."""
        return os.getpid() != self._pid

    def ask(self, **order: Any) -> dict[str, Any]:
        with self._turn:
            return self._exchange(order)

    def ask_unless_busy(self, **order: Any) -> None:
        if not self.is_inherited and self._turn.acquire(blocking=False):
            try:
                self._exchange(order)
            finally:
                self._turn.release()

    def close(self) -> dict[str, Any]:
        """Cancels an order that is under way, and returns once the lease process has gone."""
        if self.is_inherited:
            return {}
        self.is_closed = True
        self._send({"do": "close"})
        with self._turn:
            if self._answers.closed:
                return {}
            self._read_answer(None)
            self._answers.close()
            with suppress(OSError):
                self._orders.close()
            return self._gone(_GONE) if self._ending is None else self._ending

    def _exchange(self, order: dict[str, Any]) -> dict[str, Any]:
        if self.is_closed:
            return {"error": _CLOSED}
        number = next(self._numbers)
        self._send({"number": number, **order})
        answer = self._read_answer(number)
        return answer or self._gone(_CLOSED if self.is_closed else _GONE)

    def _send(self, order: dict[str, Any]) -> None:
        with suppress(OSError, ValueError):  # the next read finds the lease process gone
            self._orders.write(to_line(order))
            self._orders.flush()

    def _read_answer(self, number: int | None) -> dict[str, Any] | None:
        """Skips the answers to orders whose wait was interrupted."""
        for line in self._answers:
            if not line.startswith(b'{"answers": '):
                self._stray += line
            elif (answer := json.loads(line))["answers"] == number:
                return dict(answer)
            elif answer["answers"] == "close":
                self._ending = answer
        return None

    def _gone(self, cause: str) -> dict[str, Any]:
        said = self._stray.decode(errors="replace").strip()
        return {"error": f"{cause}\n{said}".strip()}
