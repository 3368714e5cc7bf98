"""Runs a command line. The one place where errors become messages and exit codes."""

import os
import signal
import sys
from contextlib import suppress

from revl.cli.parsing.light_parser import parse
from revl.cli.parsing.parameters import COMMANDS, VERSION_LINE, command_first, load_command
from revl.cli.views.text import complain
from revl.core.errors import RevlError, UsageError, message_of

_PEER_COMMANDS = {"up": "boot", "down": "teardown", "ps": "status"}


def run_app(arguments: list[str]) -> int:
    for stream in (sys.stdout, sys.stderr):
        if stream:
            stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        code = _run(command_first(arguments))
        if sys.stdout:
            sys.stdout.flush()
    except BrokenPipeError:
        return 128 + signal.SIGPIPE
    except Exception as error:
        complain(_failure_to_print(error) or message_of(error))
        code = error.exit_code if isinstance(error, RevlError) else 1
    for stream in filter(None, (sys.stdout, sys.stderr)):
        with suppress(OSError):
            stream.flush()
    return code


def _failure_to_print(error: Exception) -> str:
    """Such an error names no file. What was not written is still waiting, and fails again."""
    if isinstance(error, OSError) and sys.stdout:
        try:
            sys.stdout.flush()
        except OSError as again:
            return f"standard output cannot be written: {again.strerror}"
    return ""


def _run(arguments: list[str]) -> int:
    if arguments and (meant := _PEER_COMMANDS.get(arguments[0])):
        raise UsageError(f"there is no command '{arguments[0]}'; did you mean '{meant}'?")
    if arguments == ["--version"]:
        print(VERSION_LINE)
        return 0
    if arguments in (["--help"], ["-h"]):
        from revl.cli.parsing.overview import overview

        print(overview())
        return 0
    named = [load_command(name) for name in arguments[:1] if name in COMMANDS]
    is_ordinary = named and not os.environ.get("_REVL_COMPLETE")
    if is_ordinary and (values := parse(named[0], arguments[1:])) is not None:
        return named[0].function(**values)
    from revl.cli.parsing.typer_app import run_with_typer

    return run_with_typer(arguments, *named)
