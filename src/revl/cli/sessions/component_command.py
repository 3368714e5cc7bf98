"""`revl exec`: runs a command in this terminal, as one of the stack's components would."""

import os
from collections.abc import Callable, Sequence

from revl.cli.sessions.requests import carry_out, progress_for, send
from revl.cli.sessions.user_command import run_user_command
from revl.cli.views.result import exit_code, show_trouble, stopped_lines
from revl.cli.views.text import safe
from revl.client.status import read_status
from revl.client.target import Target
from revl.client.variables import check_addresses, environment_of, record_or_service
from revl.core.errors import RevlError, UsageError
from revl.host.process.accounts import find_account
from revl.manifest.variables.exports import with_note
from revl.protocol import Result, Start, Stop
from revl.state.journal.records import ComponentRecord

# The stack may have been booted from another terminal, or from none.
_OF_THIS_TERMINAL = ("TERM", "COLORTERM", "COLUMNS", "LINES", "NO_COLOR", "TMUX", "TMUX_PANE")


def run_as_component(
    target: Target, name: str, command: Sequence[str], is_quiet: bool, env_file: str | None
) -> int:
    """Without a command, its service is stopped for as long as its `run` runs here."""
    records = read_status(target.location).records
    record = record_or_service(target, records, name)
    environment, run = environment_of(target, records, record, env_file), record.declaration.run
    check_addresses(records, environment.context, environment.variables)
    if replicas := () if command else record.declaration.replicas:
        raise UsageError(
            f"{name} has replicas; name one, as in `{target.command('exec', replicas[0])}`"
        )
    if not (command or run):
        example = f"{target.command('exec', name)} -- sh"
        raise UsageError(f"{name} has no `run`; give a command, as in `{example}`")
    folder, account = os.path.realpath(environment.cwd), find_account(environment.user)
    if not os.path.isdir(folder):
        raise RevlError(f"the folder of {name}, {folder}, is gone")
    variables = {**environment.variables, "PWD": folder}
    for variable in set(_OF_THIS_TERMINAL) - environment.counted.keys():
        variables.pop(variable, None)
        variables |= {variable: os.environ[variable]} if variable in os.environ else {}
    if command and (server := record.declaration.server) and record.instance:
        from revl.servers.folders import make_ready
        from revl.servers.variables import client_variables

        # A bare `psql` would otherwise reach the machine's own server.
        make_ready(server, record.instance, records.facts.ports)
        variables = client_variables(server, record.instance, records.facts.ports, variables)
    noted = with_note(variables, record.context.caller.variables)
    if command:
        return run_user_command(command, noted, folder, account)
    assert run
    words = ("/bin/sh", "-c", run) if isinstance(run, str) else run
    return _in_place_of_service(
        target, record, lambda: run_user_command(words, noted, folder, account), is_quiet
    )


def _in_place_of_service(
    target: Target, record: ComponentRecord, run_here: Callable[[], int], is_quiet: bool
) -> int:
    """The service is left as it was found, also if Ctrl-C comes while it is being stopped."""
    name, progress = record.name, progress_for(target, is_quiet)
    result, signal = (Result(), None) if record.is_stopped else send(target, Stop([name]), progress)
    show_trouble(result, target)
    code = 128 + signal if signal else exit_code(result, None)
    if not code:
        afterwards = "" if record.is_stopped else " When it ends, revl starts the service again."
        progress.summary(safe(f"Running {name} in this terminal.{afterwards}"))
        code = run_here()
    now = read_status(target.location).records.components.get(name)
    if now and now.is_stopped and record.is_stopped:
        progress.summary(safe(stopped_lines([name], target)[0]))
    elif now and now.is_stopped:
        code = carry_out(target, Start([name]), is_quiet) or code
    return code
