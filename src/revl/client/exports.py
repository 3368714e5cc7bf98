"""Keeps a stack's variables, once a shell has them, from feeding back into its next boot.

With `PATH = "${PATH}:bin"`, a boot after `eval "$(revl env)"` would otherwise see another PATH,
and restart the stack's services. So the exports carry a note of what they replaced.
"""

import json
from contextlib import suppress

from revl.manifest.model import Settings, Variables
from revl.manifest.templates import names_in

NOTE = "REVL_EXPORTED"


def with_note(exports: Variables, settings: Settings, caller: Variables) -> Variables:
    """`caller` is the environment that gets the exports, as it was before any."""
    from_the_caller = [*settings.env_file_values]
    from_the_caller += [name for name, value in settings.env.items() if name in names_in(value)]
    replaced = {
        name: (exports[name], caller.get(name))
        for name in from_the_caller
        if name in exports and exports[name] != caller.get(name)
    }
    return {**exports, NOTE: json.dumps(replaced)} if replaced else exports


def before_exports(environment: Variables, stack: str) -> dict[str, str]:
    """A value that has been changed since, or is another stack's, stays."""
    restored = {name: value for name, value in environment.items() if name != NOTE}
    if environment.get("REVL_STACK") == stack and NOTE in environment:
        with suppress(ValueError, TypeError, AttributeError):
            for name, (exported, earlier) in json.loads(environment[NOTE]).items():
                if restored.get(name) == exported:
                    del restored[name]
                    restored |= {name: earlier} if isinstance(earlier, str) else {}
    return restored
