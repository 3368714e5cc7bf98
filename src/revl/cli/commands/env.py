import os
import re
import shlex
import sys
from typing import Annotated

from revl.cli.parsing import options
from revl.cli.views.text import print_json, safe, say
from revl.manifest.syntax.values import IDENTIFIER
from revl.manifest.variables.exports import with_note

EXAMPLES = ('eval "$(revl env)"', "revl env api", "revl env --json | jq -r .API_PORT")

# Assigning one of these fails, is ignored or changes the shell: in zsh, UID= switches user.
_KEPT_BY_BASH = """UID EUID PPID GROUPS BASHOPTS SHELLOPTS BASH_VERSINFO BASHPID BASH_ARGC BASH_ARGV
    BASH_LINENO BASH_SOURCE FUNCNAME HISTCMD LINENO OPTIND RANDOM SRANDOM SECONDS"""
_KEPT_BY_ZSH = """GID EGID USERNAME ARGC TTYIDLE ZSH_EVAL_CONTEXT ZSH_SUBSHELL TRY_BLOCK_ERROR
    TRY_BLOCK_INTERRUPT aliases argv builtins cdpath commands dirstack dis_aliases dis_builtins
    dis_functions dis_functions_source dis_galiases dis_patchars dis_reswords dis_saliases fignore
    fpath funcfiletrace funcsourcetrace funcstack functions functions_source functrace galiases
    history historywords jobdirs jobstates jobtexts keymaps mailpath manpath module_path modules
    nameddirs options parameters patchars path pipestatus psvar reswords saliases signals status
    termcap terminfo userdirs usergroups watch widgets zsh_eval_context zsh_scheduled_events"""


def env(
    stack: options.StackChoice,
    component: Annotated[
        str | None, options.names_argument("Print this component's variables instead.")
    ] = None,
    env_file: options.EnvFile = None,
    as_json: options.Json = False,
) -> int:
    """Print the stack's variables, such as ports and database URLs.

    The output is `export` lines for your shell to evaluate. It has the manifest's top-level `env`,
    and the ports and outputs of the components that are up.
    """
    from revl.client.status import read_status
    from revl.client.variables import (
        check_addresses,
        component_variables,
        record_or_service,
        stack_variables,
    )

    target = stack.find()
    records = read_status(target.location).records
    if component is None:
        variables = stack_variables(target, records, env_file)
        if not as_json and (context := records.facts.context):  # a shell is about to use them
            check_addresses(records, context, {**os.environ, **variables})
    else:
        record = record_or_service(target, records, component)
        variables = component_variables(target, records, record, env_file)
    if as_json:
        print_json(variables)
        return 0
    for key, value in with_note(variables, target.variables(), keeps_earlier=True).items():
        if re.fullmatch(IDENTIFIER, key):
            sys.stdout.buffer.write(os.fsencode(f"{_export_line(key, value)}\n"))
        else:
            say(f"note: left out '{safe(key)}', which a shell cannot export; --json has it")
    return 0


def _export_line(name: str, value: str) -> str:
    """Only the shell that reads it knows which shell it is, so the line asks for a built-in."""
    line = f"export {name}={shlex.quote(value)}"
    if name not in (_KEPT_BY_BASH + " " + _KEPT_BY_ZSH).split():
        return line
    builtin = "typeset" if name in _KEPT_BY_BASH.split() else "zmodload"
    own = {"UID": os.getuid(), "EUID": os.geteuid(), "GID": os.getgid(), "EGID": os.getegid()}
    if name in own and value == str(own[name]):
        instead = f"export {name}"
    else:
        instead = f"echo 'note: left out {name}, which this shell reserves; revl run sets it' >&2"
    return f"type {builtin} >/dev/null 2>&1 && {instead} || {line}"
