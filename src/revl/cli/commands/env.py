import os
import re
import shlex
import sys
from typing import Annotated

from revl.cli.parsing import options
from revl.cli.views.text import print_json, safe, say
from revl.client.target import Target
from revl.manifest.syntax.values import IDENTIFIER
from revl.manifest.variables.exports import with_note

EXAMPLES = ('eval "$(revl env)"', "revl env api", "revl env --json | jq -r .API_PORT")


def env(
    component: Annotated[
        str | None, options.names_argument("Print this component's variables instead.")
    ] = None,
    env_file: options.EnvFile = None,
    as_json: options.Json = False,
    file: options.File = None,
    name: options.Name = None,
    state_dir: options.StateDir = None,
) -> int:
    """Print the stack's top-level variables, ports and outputs."""
    from revl.client.status import read_status
    from revl.client.variables import component_variables, record_or_service, stack_variables

    target = Target.find(file, name, state_dir)
    records = read_status(target.location).records
    if component is None:
        variables = stack_variables(target, records, env_file)
    else:
        record = record_or_service(target, records, component)
        variables = component_variables(target, records, record, env_file)
    if as_json:
        print_json(variables)
        return 0
    for key, value in with_note(variables, target.variables(), keeps_earlier=True).items():
        if re.fullmatch(IDENTIFIER, key):
            sys.stdout.buffer.write(os.fsencode(f"export {key}={shlex.quote(value)}\n"))
        else:
            say(f"note: left out '{safe(key)}', which a shell cannot export; --json has it")
    return 0
