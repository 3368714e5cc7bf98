"""The manifest that `revl init` writes for a Compose file, which stays the source."""

import json
import os
import shlex

from revl.manifest.compose.components import ComposeComponents
from revl.manifest.loader import read_files
from revl.manifest.model import Variables
from revl.manifest.syntax.errors import format_key
from revl.manifest.syntax.sources import MANIFEST


def manifest_for(paths: list[str], caller: Variables) -> str:
    """For the working folder. Raises ManifestError."""
    files, projects = read_files(os.path.abspath(MANIFEST), caller, False, paths)
    files.errors.raise_any()
    included = json.dumps(os.path.relpath(paths[0]), ensure_ascii=False)
    lines = [f"include = [{included}]  # revl reads that file at each boot, and runs its servers"]
    services = ComposeComponents(files, projects, None)
    if addresses := [line for _, _, line in services.ports.dialled.values()]:
        lines += ["", "# [env]  # for `setup`, `revl run` and tests, unless .env has these"]
        lines += [f"# {line}" for line in addresses]
    for name, server in services.servers.items():
        if server.image.facts.get("is_database"):
            lines += ["", f"# [{format_key(('component', name))}]"]
            lines += ['# with.setup = ""  # the command that migrates it']
            lines += ["# with.inputs = []  # the files of the migrations"]
    off = {name: one for name, one in services.off.items() if not one.is_missed}
    if off:
        lines += ["", "# These are off. With a `run`, each keeps its environment and depends_on."]
    for name, one in off.items():
        command = shlex.join(projects[0].services[name].words)
        lines += ["", f"# [{format_key(('component', name))}]  # {' '.join(one.reason.split())}"]
        lines += [f"# {one.cure or 'run = ' + json.dumps(command, ensure_ascii=False)}"]
    return "\n".join(lines) + "\n"
