"""The typer app, and the one place where errors become messages and exit codes."""

import os
import signal
import sys
from contextlib import suppress
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperArgument, TyperCommand

from revl import __version__
from revl.cli.views.text import complain
from revl.errors import RevlError, UsageError

COMMANDS = (
    *("init", "plan", "boot", "run", "teardown", "stop", "start", "restart", "exec", "emit"),
    *("verify", "status", "logs", "env", "timeline", "cache", "schema"),
)
_PEER_COMMANDS = {"up": "boot", "down": "teardown", "ps": "status"}
# What follows the command of `revl run` is that command's own.
_SETTINGS = {"run": {"allow_interspersed_args": False}}


class _Command(TyperCommand):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        for parameter in self.params:
            if isinstance(parameter, TyperArgument):  # `<list[str]>` means nothing at a shell
                parameter.display_type_rich = lambda ctx: ""  # type: ignore[method-assign]
        super().format_help(ctx, formatter)


def _show_version(is_asked: bool) -> None:
    if is_asked:
        print(f"revl {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Bring a graph of services and tasks up as fast as it allows, and leave nothing behind."""


def build_app(only: str | None = None) -> typer.Typer:
    """With `only`, no other command is loaded."""
    app = typer.Typer(
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,  # so that `[component.api]` in a message stays text
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback()(_root)
    for name in [only] if only in COMMANDS else COMMANDS:
        module = import_module(f"revl.cli.commands.{name}")
        examples = "".join(f"\n  {line}" for line in module.EXAMPLES)
        register = app.command(
            name,
            cls=_Command,
            epilog=f"\b\nExamples:{examples}",
            context_settings=_SETTINGS.get(name),
        )
        register(getattr(module, name))
    return app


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
        complain(f"revl met an error of its own: {error!r}; REVL_DEBUG=1 shows where")
        code = 1
    for stream in filter(None, (sys.stdout, sys.stderr)):
        with suppress(OSError):
            stream.flush()
    return code


def _run(arguments: list[str]) -> int:
    if arguments and (meant := _PEER_COMMANDS.get(arguments[0])):
        raise UsageError(f"there is no command '{arguments[0]}'; did you mean '{meant}'?")
    try:
        build_app(arguments[0] if arguments else None)(arguments, prog_name="revl")
    except SystemExit as stop:
        if isinstance(stop.__context__, BrokenPipeError):
            raise stop.__context__ from None
        return stop.code if isinstance(stop.code, int) else 1
    return 0
