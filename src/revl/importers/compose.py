"""The manifest that `revl init` writes for a Compose file, which stays the source."""

import json
import os
import shlex

from revl.manifest.compose.components import ComposeComponents
from revl.manifest.compose.model import Service
from revl.manifest.loader import read_files
from revl.manifest.model import Variables
from revl.manifest.syntax.errors import format_key
from revl.manifest.syntax.sources import MANIFEST


def manifest_for(paths: list[str], caller: Variables) -> str:
    """For the working folder. Raises ManifestError."""
    files, projects = read_files(os.path.abspath(MANIFEST), caller, False, paths)
    files.errors.raise_any()
    included = json.dumps(os.path.relpath(paths[0]), ensure_ascii=False)
    lines = ["# revl reads this at each boot, and runs its servers.", f"include = [{included}]"]
    services = ComposeComponents(files, projects, None)
    for name in (
        name for name, one in services.servers.items() if one.image.facts.get("is_database")
    ):
        lines += ["", f"# [{format_key(('component', name))}]"]
        lines += [
            '# with.setup = ""  # the command that migrates it',
            "# with.inputs = []  # its files",
        ]
    off = services.off
    if off:
        lines += ["", "# These are off. With a `run`, each keeps its environment and depends_on."]
    for name, one in off.items():
        command = shlex.join(_command_of(projects[0].services[name]))
        lines += ["", f"# [{format_key(('component', name))}]  # {' '.join(one.reason.split())}"]
        lines += [f"# {one.cure or 'run = ' + json.dumps(command, ensure_ascii=False)}"]
    return "\n".join(lines) + "\n"


def _command_of(service: Service) -> tuple[str, ...]:
    return (*(service.entrypoint or ()), *(service.command or ()))
