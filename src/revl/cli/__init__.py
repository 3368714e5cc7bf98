"""The command line: the only code that prints or exits."""

import gc
import os
import signal
import sys

_SHARED_OPTIONS = ("-f", "--file", "--name", "--state-dir")


def main() -> None:
    if sys.getfilesystemencoding() != "utf-8":  # a manifest's text must reach commands as it is
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    gc.disable()  # start-up makes much and frees little; commands that stay enable it again
    # The kernel drops a signal to PID 1 that has no handler.
    signal.signal(signal.SIGTERM, lambda number, _: os._exit(128 + number))
    arguments = _command_first(sys.argv[1:])
    try:
        from revl.cli.app import run_app

        code = run_app(arguments)
    except KeyboardInterrupt:
        code = 128 + signal.SIGINT
    if launch := sys.modules.get("revl.supervisor.launch"):
        launch.dismiss_standby()
    os._exit(code)  # all is flushed, and taking the interpreter apart costs 20 ms


def _command_first(arguments: list[str]) -> list[str]:
    """`revl -f x boot` means `revl boot -f x`, as users of Compose expect."""
    place = 0
    while place < len(arguments) and arguments[place].partition("=")[0] in _SHARED_OPTIONS:
        place += 1 if "=" in arguments[place] else 2
    return [*arguments[place : place + 1], *arguments[:place], *arguments[place + 1 :]]
