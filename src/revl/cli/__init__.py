"""The command line: the only code that prints or exits."""

import gc
import os
import signal
import sys


def main() -> None:
    if sys.getfilesystemencoding() != "utf-8":  # a manifest's text must reach commands as it is
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    gc.disable()  # start-up makes much and frees little; commands that stay enable it again
    # The kernel drops a signal to PID 1 that has no handler.
    signal.signal(signal.SIGTERM, lambda number, _: os._exit(128 + number))
    try:
        from revl.cli.app import run_app

        code = run_app(sys.argv[1:])
    except KeyboardInterrupt:
        code = 128 + signal.SIGINT
    if launch := sys.modules.get("revl.supervisor.launch"):
        launch.dismiss_standby()
    os._exit(code)  # all is flushed, and taking the interpreter apart costs 20 ms
