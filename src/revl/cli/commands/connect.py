import os
import signal
from typing import Annotated

from revl.cli.parsing import options
from revl.cli.parsing.parameters import Argument
from revl.core.errors import RevlError, UsageError

EXAMPLES = ("revl connect db", "revl connect db -- -c 'select count(*) from users'")


def connect(
    stack: options.StackChoice,
    server: Annotated[str, options.names_argument("A server that is running.", "servers")],
    arguments: Annotated[
        list[str] | None, Argument(metavar="ARGS", help="More arguments for the client, after --.")
    ] = None,
) -> int:
    """Open a server's own client, such as psql, already logged in.

    A server is a database or the like that revl runs for you: a component with `use`, or a Compose
    service with an image that revl knows.
    """
    from revl.client.status import read_status
    from revl.client.variables import record_of
    from revl.servers.folders import make_ready
    from revl.servers.variables import client_variables

    target = stack.find()
    status = read_status(target.location)
    record, ports = record_of(target, status.records, server), status.records.facts.ports
    declared, instance = record.declaration.server, record.instance
    if not declared:
        raise UsageError(f"{server} is not a server, as it has no `use`")
    if not declared.kind.client:
        variable = f"{declared.prefix}_{'URL' if declared.kind.url else 'PORT'}"
        raise UsageError(
            f"{declared.kind.name} has no client; `{target.command('env')}` shows {variable}"
        )
    if not (instance and status.is_running(record)):
        raise RevlError(f"{server} is not running; `{target.command('boot', server)}` starts it")
    make_ready(declared, instance, ports)
    # Python ignores it, and the client would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    client = declared.kind.client
    try:
        os.execvpe(
            client,
            [client, *(arguments or ())],
            client_variables(declared, instance, ports, os.environ),
        )
    except FileNotFoundError:
        raise RevlError(f"the client of {server}, {client}, is not installed") from None
