"""The options that commands share."""

import re
from typing import Annotated

import typer

from revl.manifest.values import time_limit


def _component_names(ctx: typer.Context, incomplete: str) -> list[str]:
    from revl.client.target import component_names

    # typer's scripts put a name on the command line as it is, so only plain ones are offered.
    names = (name for name in component_names(ctx.params) if re.fullmatch(r"\w[\w./@+-]*", name))
    return [name for name in names if name.startswith(incomplete)]


def _time_limit(text: str) -> float:
    try:
        return time_limit(text)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


def names_argument(
    help: str,
) -> object:
    return typer.Argument(metavar="NAME", help=help, autocompletion=_component_names)


def names_option(flag: str, help: str) -> object:
    return typer.Option(flag, metavar="NAME", help=help, autocompletion=_component_names)


def flag(name: str, help: str) -> object:
    return typer.Option(name, help=help)


File = Annotated[
    str | None,
    typer.Option(
        "--file", "-f", metavar="PATH", help="The manifest or its folder. Default: the nearest."
    ),
]
Name = Annotated[
    str | None,
    typer.Option(
        "--name", metavar="TEXT", envvar="REVL_NAME", help="One of several stacks of a manifest."
    ),
]
StateDir = Annotated[
    str | None,
    typer.Option(
        "--state-dir", metavar="PATH", envvar="REVL_STATE_DIR", help="Where state is kept."
    ),
]
Json = Annotated[bool, flag("--json", "Print one JSON document.")]
Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="Show no progress, only failures.")]
DryRun = Annotated[bool, flag("--dry-run", "Show what would be done, and do nothing.")]
Jobs = Annotated[
    int | None,
    typer.Option("--jobs", "-j", min=1, metavar="N", help="Run at most N steps at a time."),
]
Timeout = Annotated[
    float | None,
    typer.Option(
        "--timeout", metavar="T", parser=_time_limit, help="Cancel the boot after T, such as 90s."
    ),
]
Fresh = Annotated[bool, flag("--fresh", "Skip no step, and restore none from the cache.")]
Forget = Annotated[
    bool, flag("--forget", "Drop each `down` that failed or is in doubt, without running it.")
]
