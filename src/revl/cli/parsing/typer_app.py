"""The typer app, which gives help, usage errors and completion."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from revl.cli.parsing.options import StackChoice
from revl.cli.parsing.overview import overview
from revl.cli.parsing.parameters import (
    COMMANDS,
    OPTIONS_FIRST,
    VERSION_LINE,
    Argument,
    Command,
    Option,
    Parameter,
    command_first,
    load_command,
)


class _Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except typer.BadParameter as error:  # typer passes on the words of its validator
            error.message = error.message.removeprefix("Value error, ")
            raise

    def format_help(self, ctx: Any, formatter: Any) -> None:
        """typer's own would show Python's types, and every option in one list."""
        parameters = load_command(ctx.info_name).parameters
        words = (_usage(one) for one in parameters if isinstance(one.declared, Argument))
        formatter.write_usage(ctx.command_path, " ".join(["[OPTIONS]", *words]))
        self.format_help_text(ctx, formatter)
        for title in ("Arguments", "Options", "Choosing the stack"):
            if rows := [_help_row(one) for one in parameters if _section(one) == title]:
                with formatter.section(title):
                    formatter.write_dl(rows)
        formatter.write(f"\nExamples:\n{self.epilog}\n")


class _Group(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """A line that is being completed comes from the environment, as it was typed."""
        return super().parse_args(ctx, command_first(args) if ctx.resilient_parsing else args)

    def format_help(self, ctx: Any, formatter: Any) -> None:
        formatter.write(overview())


def _usage(argument: Parameter) -> str:
    word = f"{argument.declared.metavar}{'...' if argument.kind == list[str] else ''}"
    if argument.declared.metavar in ("CMD", "ARGS"):
        word = f"-- {word}"
    return word if argument.is_required else f"[{word}]"


def _section(parameter: Parameter) -> str:
    if isinstance(parameter.declared, Argument):
        return "Arguments"
    return "Choosing the stack" if parameter.name in StackChoice._fields else "Options"


def _help_row(parameter: Parameter) -> tuple[str, str]:
    declared, text = parameter.declared, parameter.declared.help
    if declared.flags and parameter.kind == list[str]:
        text += " You can repeat this option."
    if declared.envvar:
        text += f" {declared.envvar} sets this too."
    return f"{', '.join(sorted(declared.flags, key=len))} {declared.metavar or ''}".strip(), text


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
    """Takes the options that stand before a command."""


def build_app(*commands: Command) -> typer.Typer:
    """With these commands, or else with all."""
    app = typer.Typer(
        cls=_Group,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,  # so that `[component.api]` in a message stays text
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback()(_root)
    for command in commands or map(load_command, COMMANDS):
        register = app.command(
            command.name,
            cls=_Command,
            help=command.help,
            epilog="\n".join(f"  {line}" for line in command.examples),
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

    callback.__annotations__ = {
        one.name: Annotated[one.annotation, _for_typer(one.declared)] for one in command.parameters
    }
    callback.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [
            inspect.Parameter(
                one.name,
                inspect.Parameter.KEYWORD_ONLY,
                default=inspect.Parameter.empty if one.is_required else one.default,
                annotation=callback.__annotations__[one.name],
            )
            for one in command.parameters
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

    def _complete(ctx: typer.Context, incomplete: str) -> list[str]:
        from revl.cli.parsing.completion import offers

        assert declared.offers
        return offers(declared.offers, ctx.params, incomplete)

    declare: Callable[..., Any] = typer.Argument if isinstance(declared, Argument) else typer.Option
    return declare(
        *declared.flags,
        help=declared.help,
        metavar=declared.metavar,
        envvar=declared.envvar,
        min=declared.min,
        parser=_parse if declared.parser else None,
        autocompletion=_complete if declared.offers else None,
    )
