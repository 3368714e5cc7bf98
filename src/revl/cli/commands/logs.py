import gc
import os
import select
import sys
from typing import Annotated

from revl.cli import options
from revl.cli.declared_names import declared_names
from revl.cli.options import flag, names_argument
from revl.cli.parameters import Option
from revl.cli.views.text import say
from revl.client.target import Target
from revl.errors import UsageError, check_names

EXAMPLES = ("revl logs", "revl logs api --follow --tail 20")

_MILLISECONDS_BETWEEN_READS = 100


def logs(
    names: Annotated[list[str] | None, names_argument("Only these components.")] = None,
    follow: Annotated[bool, flag("--follow", "Go on as output comes, until Ctrl-C.")] = False,
    tail: Annotated[
        int | None,
        Option("--tail", "-n", min=0, metavar="N", help="Only each one's last N lines."),
    ] = None,
    timestamps: Annotated[
        bool, Option("--timestamps", "-t", help="Start each line with its time.")
    ] = False,
    file: options.File = None,
    name: options.Name = None,
    state_dir: options.StateDir = None,
) -> int:
    """Show the components' output, merged in time order."""
    from revl.cli.views.logs import LogView
    from revl.host.log_reader import LogReader, logged_names

    try:
        target = Target.find(file, name, state_dir)
    except UsageError as error:
        if file and not os.path.exists(file):
            raise UsageError(f"{error}; -f names the manifest, and --follow follows") from None
        raise
    target.location.check_owner()
    names = list(dict.fromkeys(names or ()))
    logged = logged_names(target.location.logs)
    names += [one for one in logged if one not in names and _is_replica(one, names)]
    if not set(names) <= set(logged):
        from revl.client.status import read_status

        records = read_status(target.location).records
        declared = declared_names(target.location.manifest)
        check_names(names, [*logged, *records.components, *records.facts.declared, *declared])
        live = (records.components[name] for name in names if name in records.components)
        names += [one for record in live for one in record.declaration.replicas if one not in names]
    if not follow and not (set(names) & set(logged) if names else logged):
        say("There is no output yet.")
    view = LogView(None if len(names) == 1 else names or logged, timestamps)
    reader = LogReader(target.location.logs, names)
    gc.enable()
    view.show(reader.read(tail, is_last=not follow))
    closed = select.poll()
    closed.register(sys.stdout, 0)  # which still reports a pipe whose reader has gone
    while follow and not closed.poll(_MILLISECONDS_BETWEEN_READS):
        view.show(reader.read())
    return 0


def _is_replica(name: str, of: list[str]) -> bool:
    """By its name, as logs outlast the records."""
    stem, _, number = name.rpartition(".")
    return number.isdigit() and stem in of
