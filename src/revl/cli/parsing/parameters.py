"""How a command declares its parameters: `Annotated[type, Option(...)]` or `Argument(...)`.

Both the parser of ordinary command lines and typer are built from these.
"""

from collections.abc import Callable
from importlib import import_module
from types import NoneType, UnionType
from typing import Any, Literal, NamedTuple, get_args, get_origin

from revl.core.version import __version__

VERSION_LINE = f"revl {__version__}"
GROUPS = {
    "Every day": ("boot", "status", "logs", "ui", "open", "run", "teardown"),
    "Work on one service": ("restart", "stop", "start", "exec", "attach"),
    "Work with a database": ("connect", "snapshot", "reset"),
    "Write or check a manifest": ("init", "plan", "lock", "verify", "schema"),
    "Look closer": ("env", "timeline", "cache"),
    "Run scripts' and agents' actions in a safe order": ("emit", "mcp"),
}
COMMANDS = tuple(name for names in GROUPS.values() for name in names)
# What follows the command of `revl run` or `revl mcp` is that command's own.
OPTIONS_FIRST = ("run", "mcp")
_SHARED_OPTIONS = ("-f", "--file", "--name", "--state-dir")
Offer = Literal["components", "servers", "profiles", "snapshots"]


class Option:
    def __init__(
        self,
        *flags: str,
        help: str,
        metavar: str | None = None,
        envvar: str | None = None,
        min: int | None = None,
        parser: Callable[[str], Any] | None = None,  # raises ValueError
        offers: Offer | None = None,  # what a shell completes it with
    ) -> None:
        self.flags = flags
        self.help = help
        self.metavar = metavar
        self.envvar = envvar
        self.min = min
        self.parser = parser
        self.offers = offers


class Argument(Option):
    """A parameter that is given by its position, and so has no flags."""


class Parameter(NamedTuple):
    name: str
    annotation: Any
    declared: Option
    is_required: bool
    default: Any

    @property
    def kind(self) -> Any:
        """Its type, without `| None`."""
        if isinstance(self.annotation, UnionType):
            [kind] = set(get_args(self.annotation)) - {NoneType}
            return kind
        return self.annotation

    @property
    def choices(self) -> tuple[str, ...]:
        return get_args(self.kind) if get_origin(self.kind) is Literal else ()


class Command(NamedTuple):
    name: str
    function: Callable[..., int]  # returns the exit code
    help: str
    examples: tuple[str, ...]
    parameters: list[Parameter]


def load_command(name: str) -> Command:
    """A parameter named `stack` is a `StackChoice`, and stands for the options in its fields."""
    module = import_module(f"revl.cli.commands.{name}")
    function = getattr(module, name)
    annotations = {key: one for key, one in function.__annotations__.items() if key != "return"}
    defaults = dict(zip(reversed(annotations), reversed(function.__defaults__ or ()), strict=False))
    if choice := annotations.pop("stack", None):
        annotations |= choice.__annotations__
        defaults |= dict.fromkeys(choice._fields)
    parameters = [
        Parameter(key, one.__origin__, one.__metadata__[0], key not in defaults, defaults.get(key))
        for key, one in annotations.items()
    ]

    def run(**values: Any) -> Any:
        if choice:
            values["stack"] = choice(*map(values.pop, choice._fields))
        return function(**values)

    return Command(name, run, function.__doc__ or "", module.EXAMPLES, parameters)


def command_first(arguments: list[str]) -> list[str]:
    """`revl -f x boot` means `revl boot -f x`, as users of Compose expect."""
    place = 0
    while place < len(arguments) and arguments[place].partition("=")[0] in _SHARED_OPTIONS:
        place += 1 if "=" in arguments[place] else 2
    return [*arguments[place : place + 1], *arguments[:place], *arguments[place + 1 :]]
