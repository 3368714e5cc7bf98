"""The typer app, which gives help, usage errors and completion."""

import inspect
import re
from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer.core import TyperArgument, TyperCommand

from revl.cli.parsing.parameters import (
    COMMANDS,
    OPTIONS_FIRST,
    VERSION_LINE,
    Argument,
    Command,
    Option,
    load_command,
)
from revl.core.errors import RevlError


class _Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except typer.BadParameter as error:  # typer passes on the words of its validator
            error.message = error.message.removeprefix("Value error, ")
            raise

    def format_help(self, ctx: Any, formatter: Any) -> None:
        for parameter in self.params:
            if isinstance(parameter, TyperArgument):  # `<list[str]>` means nothing at a shell
                parameter.display_type_rich = lambda ctx: ""  # type: ignore[method-assign]
        super().format_help(ctx, formatter)


def _show_version(is_asked: bool) -> None:
    if is_asked:
        print(VERSION_LINE)
        raise typer.Exit


def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Start a project's services and setup tasks in dependency order, and clean up after them.

    A manifest, revl.toml, lists them as components. Together they are a stack. To begin, run
    `revl init` and then `revl boot`.
    """


def build_app(*commands: Command) -> typer.Typer:
    """With these commands, or else with all."""
    app = typer.Typer(
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,  # so that `[component.api]` in a message stays text
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback()(_root)
    for command in commands or map(load_command, COMMANDS):
        examples = "".join(f"\n  {line}" for line in command.examples)
        register = app.command(
            command.name,
            cls=_Command,
            epilog=f"\b\nExamples:{examples}",
            context_settings={"allow_interspersed_args": command.name not in OPTIONS_FIRST},
        )
        register(_callback(command))
    return app


def run_with_typer(arguments: list[str], *commands: Command) -> int:
    try:
        build_app(*commands)(arguments, prog_name="revl")
    except SystemExit as stop:
        if isinstance(stop.__context__, BrokenPipeError):
            raise stop.__context__ from None
        return stop.code if isinstance(stop.code, int) else 1
    return 0


def _callback(command: Command) -> Callable[..., None]:
    """The command's function, with the signature that typer reads."""

    def callback(**values: Any) -> None:
        raise typer.Exit(command.function(**values))

    signature = inspect.signature(command.function)
    annotations: dict[str, Any] = {
        one.name: Annotated[one.annotation, _for_typer(one.declared)] for one in command.parameters
    }
    callback.__doc__, callback.__annotations__ = command.function.__doc__, annotations
    callback.__signature__ = signature.replace(  # type: ignore[attr-defined]
        parameters=[
            one.replace(annotation=annotations[name]) for name, one in signature.parameters.items()
        ]
    )
    return callback


def _for_typer(declared: Option) -> Any:
    def _parse(text: str) -> Any:
        assert declared.parser
        try:
            return declared.parser(text)
        except ValueError as error:
            raise typer.BadParameter(str(error)) from None

    declare: Callable[..., Any] = typer.Argument if isinstance(declared, Argument) else typer.Option
    return declare(
        *declared.flags,
        help=declared.help,
        metavar=declared.metavar,
        envvar=declared.envvar,
        min=declared.min,
        parser=_parse if declared.parser else None,
        autocompletion=_component_names if declared.names_components else None,
    )


def _component_names(ctx: typer.Context, incomplete: str) -> list[str]:
    from revl.cli.parsing.declared_names import declared_names
    from revl.client.target import Target

    given = ctx.params.get
    try:
        target = Target.find(given("file"), given("name"), given("state_dir"))
    except (RevlError, OSError):  # completion stays silent, whatever is wrong
        return []
    declared = declared_names(target.location)
    # typer's scripts put a name on the command line as it is, so only plain ones are offered.
    names = (name for name in declared if re.fullmatch(r"\w[\w./@+-]*", name))
    return [name for name in names if name.startswith(incomplete)]
