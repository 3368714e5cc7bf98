"""Stops a command that would dial a Compose file's port and reach another stack's server there."""

import re
from collections.abc import Collection, Mapping

from revl.manifest.model import Settings, Variables


def misdirection(
    settings: Settings, ports: Mapping[str, int | str], seen: Collection[str], variables: Variables
) -> str:
    """Why a command with these variables must not run, if so. `seen` are its servers' ports."""
    places, lines = [], []
    for variable, (server, dialled, line) in settings.dialled_ports.items():
        port = str(ports.get(variable, dialled))
        if (
            variable not in seen or port in (dialled, "0") or not port.isdecimal()
        ):  # a rehearsal has no ports
            continue
        values = (value for name, value in variables.items() if not name.startswith("REVL_"))
        if not any(re.search(rf"(^|[:=]){port}\b", value) for value in values):
            places.append(f"{server} is on port {port}, not {dialled}")
            lines.append(line)
    if not places:
        return ""
    return (
        f"{'; '.join(places)}. No variable says so, and the application could reach another "
        "stack's data. Add this to revl.local.toml, with the names that the application reads, "
        "and boot again:\n  [env]" + "".join(f"\n  {line}" for line in lines)
    )
