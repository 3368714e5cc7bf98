"""The options that commands share."""

from typing import Annotated

from revl.cli.parsing.parameters import Argument, Option


def _time_limit(text: str) -> float:
    from revl.manifest.syntax.values import time_limit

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
        "--file",
        "-f",
        metavar="PATH",
        help="A manifest, a Compose file, or a folder. Default: the nearest, here or above.",
    ),
]
Name = Annotated[
    str | None,
    Option(
        "--name",
        metavar="TEXT",
        envvar="REVL_NAME",
        help="Use a separate stack with this name, from the same manifest.",
    ),
]
StateDir = Annotated[
    str | None,
    Option(
        "--state-dir",
        metavar="PATH",
        envvar="REVL_STATE_DIR",
        help="The folder for revl's records and logs.",
    ),
]
Json = Annotated[bool, flag("--json", "Print the result as JSON.")]
Quiet = Annotated[bool, Option("--quiet", "-q", help="Hide progress, and show only failures.")]
DryRun = Annotated[bool, flag("--dry-run", "Show what would happen, without doing it.")]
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
Grace = Annotated[
    float | None,
    Option(
        "--grace",
        metavar="T",
        parser=_time_limit,
        help="How long to wait for a call that was cancelled, or whose client left. Default: 5s.",
    ),
]
Yes = Annotated[
    bool, Option("--yes", "-y", help="Run any `down` without asking first, as REVL_YES=1 does.")
]
Locked = Annotated[bool, flag("--locked", "Fail if revl.lock would have to change.")]
Fresh = Annotated[bool, flag("--fresh", "Run steps even if they are up to date or cached.")]
Forget = Annotated[
    bool,
    flag(
        "--forget",
        "Give up on each `down` that failed or is in doubt (revl cannot tell if it is safe).",
    ),
]
Profiles = Annotated[
    list[str] | None,
    Option("--profile", metavar="TEXT", help="Also start the Compose services of this profile."),
]
EnvFile = Annotated[
    str | None,
    Option(
        "--env-file", metavar="PATH", help="Take Compose servers' addresses from it, over .env."
    ),
]
