import os
import re
import shlex
import sys

from revl.cli import options
from revl.cli.exports import with_note
from revl.cli.target import Target
from revl.cli.text import print_json, safe, say
from revl.errors import RevlError
from revl.manifest.values import IDENTIFIER

EXAMPLES = ('eval "$(revl env)"', "revl env --json | jq -r .API_PORT")


def env(
    as_json: options.Json = False,
    file: options.File = None,
    name: options.Name = None,
    state_dir: options.StateDir = None,
) -> None:
    """Print the stack's top-level environment, ports and outputs."""
    from revl.control.status import read_status
    from revl.manifest.scope import Scope

    target = Target.find(file, name, state_dir)
    records = read_status(target.location).records
    if not records.entries or records.facts.context not in records.contexts:
        raise RevlError(
            f"the stack is down, so it has no variables; run `{target.command('boot')}`"
        )
    settings, caller, fixed = records.contexts[records.facts.context]
    variables = Scope(settings, caller.variables, fixed).stack_variables(records.outputs())
    if as_json:
        print_json(variables)
        return
    for key, value in with_note(variables, settings, target.variables()).items():
        if re.fullmatch(IDENTIFIER, key):
            sys.stdout.buffer.write(os.fsencode(f"export {key}={shlex.quote(value)}\n"))
        else:
            say(f"note: left out '{safe(key)}', which a shell cannot export; --json has it")
