"""The options that commands share."""

from typing import TYPE_CHECKING, Annotated, NamedTuple

from revl.cli.parsing.parameters import Argument, Offer, Option

if TYPE_CHECKING:
    from revl.client.target import Target


def time_limit(text: str) -> float:
    from revl.manifest.syntax import values

    return values.time_limit(text)


def names_argument(help: str, offers: Offer = "components") -> Argument:
    return Argument(metavar="NAME", help=help, offers=offers)


def names_option(flag: str, help: str, offers: Offer = "components") -> Option:
    return Option(flag, metavar="NAME", help=help, offers=offers)


def flag(name: str, help: str) -> Option:
    return Option(name, help=help)


File = Annotated[
    str | None,
    Option(
        "--file",
        "-f",
        metavar="PATH",
        help="A manifest, a Compose file, or its folder. Default: the nearest revl.toml, here or "
        "above, or else the nearest Compose file.",
    ),
]
Json = Annotated[bool, flag("--json", "Print the result as JSON.")]
Quiet = Annotated[bool, Option("--quiet", "-q", help="Hide progress, but not failures.")]
DryRun = Annotated[bool, flag("--dry-run", "Show what would happen, without doing it.")]
Jobs = Annotated[
    int | None,
    Option("--jobs", "-j", min=1, metavar="N", help="Run at most N steps at a time."),
]
Timeout = Annotated[
    float | None,
    Option(
        "--timeout",
        metavar="T",
        parser=time_limit,
        help="Cancel the boot after T, such as 90s or 5m.",
    ),
]
Yes = Annotated[
    bool, Option("--yes", "-y", help="Run `down` commands without asking, as REVL_YES=1 does.")
]
Locked = Annotated[
    bool, flag("--locked", "Fail if revl.lock would have to change. Use this in CI.")
]
Fresh = Annotated[bool, flag("--fresh", "Run steps even if they are up to date or cached.")]
Forget = Annotated[
    bool,
    flag(
        "--forget",
        "Give up on each `down` that failed earlier, or is in doubt because revl cannot tell "
        "whether it is safe. It never runs.",
    ),
]
Profiles = Annotated[
    list[str] | None,
    names_option("--profile", "Also include the Compose services of this profile.", "profiles"),
]
EnvFile = Annotated[
    str | None,
    Option(
        "--env-file",
        metavar="PATH",
        help="Read this file over .env, to find the variables that hold the addresses of "
        "Compose servers, such as DATABASE_URL.",
    ),
]


class StackChoice(NamedTuple):
    """The options that say which stack a command means."""

    file: File
    name: Annotated[
        str | None,
        Option(
            "--name",
            metavar="TEXT",
            envvar="REVL_NAME",
            help="Use a separate stack with this name, so that one project can run several.",
        ),
    ]
    state_dir: Annotated[
        str | None,
        Option(
            "--state-dir",
            metavar="PATH",
            envvar="REVL_STATE_DIR",
            help="The folder for revl's records and logs. Default on Linux: ~/.local/state/revl.",
        ),
    ]

    def find(self, to_read: bool = False) -> "Target":
        from revl.client.target import Target

        return Target.find(*self, to_read)
