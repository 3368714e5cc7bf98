"""Asks the user before something that may delete data."""

import os
import signal
import sys
from collections.abc import Callable
from typing import TextIO

from revl.cli.views.text import say
from revl.client.reports.failure_text import down_lines
from revl.protocol import Boot, Request, Restart, Result, Start

_ENDS = (signal.SIGINT, signal.SIGTERM)


def is_in_foreground(terminal: TextIO) -> bool:
    try:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:  # it is no controlling terminal, so no shell shares it
        return True


def can_ask() -> bool:
    """A job in the background would be stopped by reading, and nobody sees a redirected prompt."""
    is_seen = all(stream and stream.isatty() for stream in (sys.stdin, sys.stderr))
    return is_seen and is_in_foreground(sys.stdin)


def is_agreed(question: str) -> bool:
    sys.stderr.write(f"{question} [y/N] ")
    sys.stderr.flush()
    # A foreground boot has turned signals into messages, and Ctrl-C must still end the wait.
    handlers = {number: signal.signal(number, signal.default_int_handler) for number in _ENDS}
    try:
        answer = sys.stdin.readline()
    except KeyboardInterrupt:
        say("")
        raise
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    if not answer.endswith("\n"):
        say("")
    return answer.strip().lower() in ("y", "yes")


def with_consent(request: Request, send: Callable[[Request], Result]) -> Result:
    """Sends it again once the user has agreed. No supervisor waits for the answer meanwhile."""
    while (result := send(request)).unapproved and can_ask():
        assert isinstance(request, Boot | Start | Restart)
        say("\n".join(down_lines(result.unapproved)))
        if not is_agreed("Go on?"):
            return Result(error="no `down` was run, and the change was not applied")
        keys = [*request.approved, *(down.key for down in result.unapproved)]
        request = request._replace(approved=keys)
    return result
