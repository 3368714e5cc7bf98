"""Lends the terminal to `revl attach`, while the screen is suspended."""

import signal
import subprocess
from contextlib import suppress

from revl.client.target import Target
from revl.ui.changes import command_for


def attach(target: Target, name: str) -> None:
    # The keyboard's signals reach this process too, and are meant for the other.
    numbers = (signal.SIGINT, signal.SIGQUIT)
    before = {number: signal.signal(number, lambda *_: None) for number in numbers}
    try:
        code = subprocess.run(command_for(target, "attach", [name])).returncode
        if code in (1, 2):  # the screen would cover its message
            with suppress(EOFError):
                input("Press Enter to go back to the screen.")
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
