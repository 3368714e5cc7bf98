"""Runs a command line. The one place where errors become messages and exit codes."""

import os
import signal
import sys
from contextlib import suppress

from revl.cli.light_parser import parse
from revl.cli.parameters import COMMANDS, VERSION_LINE, load_command
from revl.cli.views.text import complain
from revl.errors import RevlError, UsageError

_PEER_COMMANDS = {"up": "boot", "down": "teardown", "ps": "status"}


def run_app(arguments: list[str]) -> int:
    for stream in (sys.stdout, sys.stderr):
        if stream:
            stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        code = _run(arguments)
        if sys.stdout:
            sys.stdout.flush()
    except BrokenPipeError:
        return 128 + signal.SIGPIPE
    except RevlError as error:
        complain(str(error))
        code = error.exit_code
    except OSError as error:
        complain(": ".join(filter(None, (error.filename, error.strerror or str(error)))))
        code = 1
    except Exception as error:
        if os.environ.get("REVL_DEBUG"):
            raise
        complain(f"revl met an error of its own: {error!r}; REVL_DEBUG=1 shows the traceback")
        code = 1
    for stream in filter(None, (sys.stdout, sys.stderr)):
        with suppress(OSError):
            stream.flush()
    return code


def _run(arguments: list[str]) -> int:
    if arguments and (meant := _PEER_COMMANDS.get(arguments[0])):
        raise UsageError(f"there is no command '{arguments[0]}'; did you mean '{meant}'?")
    if arguments == ["--version"]:
        print(VERSION_LINE)
        return 0
    named = [load_command(name) for name in arguments[:1] if name in COMMANDS]
    is_ordinary = named and not os.environ.get("_REVL_COMPLETE")
    if is_ordinary and (values := parse(named[0], arguments[1:])) is not None:
        return named[0].function(**values)
    from revl.cli.typer_app import run_with_typer

    return run_with_typer(arguments, *named)
