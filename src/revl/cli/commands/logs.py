import gc
import os
import re
import sys
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

from revl.cli.parsing import options
from revl.cli.parsing.options import flag, names_argument
from revl.cli.parsing.parameters import Option
from revl.cli.views.text import say
from revl.core.errors import UsageError, check_names

if TYPE_CHECKING:
    from revl.cli.views.logs import JsonLogView, LogView
    from revl.host.output.log_reader import LogReader

EXAMPLES = (
    "revl logs",
    "revl logs api --follow --tail 20",
    "revl logs --since 10m --grep 'ERROR|WARN'",
)

_SECONDS_BETWEEN_READS = 0.02


def logs(
    stack: options.StackChoice,
    names: Annotated[list[str] | None, names_argument("Show only these components.")] = None,
    follow: Annotated[bool, flag("--follow", "Keep printing new output, until Ctrl-C.")] = False,
    tail: Annotated[
        int | None,
        Option(
            "--tail", "-n", min=0, metavar="N", help="Show only the last N lines of each component."
        ),
    ] = None,
    timestamps: Annotated[
        bool, Option("--timestamps", "-t", help="Start each line with its time.")
    ] = False,
    grep: Annotated[
        str | None,
        Option(
            "--grep",
            metavar="REGEX",
            help="Show only lines that match this Python regular expression. Start it with (?i) to "
            "ignore case.",
        ),
    ] = None,
    since: Annotated[
        str | None,
        Option(
            "--since",
            metavar="TIME",
            help="Show only lines newer than a duration such as 10m, or a time such as "
            "2027-01-31T09:30.",
        ),
    ] = None,
    as_json: Annotated[
        bool, flag("--json", "Print a JSON object for each line: name, time and text.")
    ] = False,
) -> int:
    """Show the components' output, merged in time order.

    Logs outlast a teardown, and the next boot clears them.
    """
    from revl.cli.views.logs import JsonLogView, LogView
    from revl.host.output.log_filter import LogFilter
    from revl.host.output.log_reader import LogReader, logged_names

    wanted = LogFilter(_pattern(grep) if grep else "", 0.0 if since is None else _moment(since))
    try:
        target = stack.find()
    except UsageError as error:
        if stack.file and not os.path.exists(stack.file):
            raise UsageError(
                f"{error}; -f names the manifest. Use --follow to follow logs"
            ) from None
        raise
    target.location.check_owner()
    names = list(dict.fromkeys(names or ()))
    logged = logged_names(target.location.logs)
    names += [one for one in logged if one not in names and _is_replica(one, names)]
    if not set(names) <= set(logged):
        from revl.client.status import read_status

        records = read_status(target.location).records
        declared = target.declared_names()
        # A removed component's log can still be read, but its name is no good suggestion.
        known = [*records.components, *records.facts.declared, *declared] or logged
        check_names((one for one in names if one not in logged), known)
        live = (records.components[name] for name in names if name in records.components)
        names += [one for record in live for one in record.declaration.replicas if one not in names]
    if not follow and not (set(names) & set(logged) if names else logged):
        say("There is no output yet.")
    shown_names = None if len(names) == 1 else names or logged
    view = JsonLogView() if as_json else LogView(shown_names, timestamps)
    reader = LogReader(target.location.logs, names, wanted)
    gc.enable()
    view.show(reader.read(tail, is_last=not follow))
    if follow:
        _follow(reader, view)
    return 0


def _follow(reader: "LogReader", view: "LogView | JsonLogView") -> None:
    from revl.host.files.path_changes import PathChanges

    changes = PathChanges()
    # With no events asked for, `poll` still reports a pipe whose reader has gone.
    while not reader.wait(changes, [(sys.stdout.fileno(), 0)]):
        view.show(reader.read())
        time.sleep(_SECONDS_BETWEEN_READS)


def _pattern(text: str) -> str:
    import warnings

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", FutureWarning)  # as for [[:digit:]], which Python lacks
            return re.compile(text).pattern
    except FutureWarning as warning:
        hint = r"for [[:digit:]] write \d, and put \ before a plain [, &, | or - in a set"
        cause = f"{str(warning).lower()}; {hint}"
    except (re.error, OverflowError, RecursionError, ValueError) as error:
        cause = str(error)
    raise UsageError(f"--grep: '{text}' is not a valid regular expression: {cause}")


def _moment(text: str) -> float:
    """In seconds since 1970. A time without a zone is local."""
    from datetime import datetime

    from revl.manifest.syntax.values import duration

    with suppress(ValueError, OverflowError, OSError):
        return datetime.fromisoformat(text.strip()).timestamp()
    try:
        return time.time() - duration(text)
    except ValueError:
        raise UsageError(
            f"--since: '{text}' is neither a duration such as 90s, 10m or 1h30m, "
            "nor an ISO time such as 2027-01-31T09:30"
        ) from None


def _is_replica(name: str, of: list[str]) -> bool:
    """By its name, as logs outlast the records."""
    stem, _, number = name.rpartition(".")
    return number.isdigit() and stem in of
