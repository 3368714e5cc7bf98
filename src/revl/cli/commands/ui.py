import json
import os
import sys

from revl.cli.parsing import options
from revl.cli.views.text import is_terminal
from revl.core.errors import UsageError

EXAMPLES = ("revl ui", "revl ui -f ../other-project")


def ui(stack: options.StackChoice) -> int:
    """Watch and control the stack on an interactive screen.

    The screen has each component's state and logs. Press ? there for the keys, and q to leave.
    Leaving changes nothing.
    """
    # Textual draws on standard error.
    if not all(map(is_terminal, (sys.stdin, sys.stdout, sys.stderr))):
        raise UsageError(
            "`revl ui` needs a terminal; in a script, use `revl status` and `revl logs --follow`"
        )
    target = stack.find()
    target.location.check_owner()
    # -P keeps the project's files off the import path.
    screen = [sys.executable, "-P", "-X", "utf8", "-m", "revl.ui", json.dumps(target)]
    os.execv(sys.executable, screen)
