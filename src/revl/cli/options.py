"""The options that commands share."""

from typing import Annotated

from revl.cli.parameters import Argument, Option


def _time_limit(text: str) -> float:
    from revl.manifest.values import time_limit

    return time_limit(text)


def names_argument(help: str) -> Argument:
    return Argument(metavar="NAME", help=help, names_components=True)


def names_option(flag: str, help: str) -> Option:
    return Option(flag, metavar="NAME", help=help, names_components=True)


def flag(name: str, help: str) -> Option:
    return Option(name, help=help)


File = Annotated[
    str | None,
    Option(
        "--file", "-f", metavar="PATH", help="The manifest or its folder. Default: the nearest."
    ),
]
Name = Annotated[
    str | None,
    Option(
        "--name", metavar="TEXT", envvar="REVL_NAME", help="One of several stacks of a manifest."
    ),
]
StateDir = Annotated[
    str | None,
    Option("--state-dir", metavar="PATH", envvar="REVL_STATE_DIR", help="Where state is kept."),
]
Json = Annotated[bool, flag("--json", "Print one JSON document.")]
Quiet = Annotated[bool, Option("--quiet", "-q", help="Show no progress, only failures.")]
DryRun = Annotated[bool, flag("--dry-run", "Show what would be done, and do nothing.")]
Jobs = Annotated[
    int | None,
    Option("--jobs", "-j", min=1, metavar="N", help="Run at most N steps at a time."),
]
Timeout = Annotated[
    float | None,
    Option(
        "--timeout", metavar="T", parser=_time_limit, help="Cancel the boot after T, such as 90s."
    ),
]
Fresh = Annotated[bool, flag("--fresh", "Skip no step, and restore none from the cache.")]
Forget = Annotated[
    bool, flag("--forget", "Drop each `down` that failed or is in doubt, without running it.")
]
