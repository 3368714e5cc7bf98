"""Stops a command that would dial a Compose file's port and reach another stack's server there."""

import re
from collections.abc import Collection, Mapping

from revl.manifest.model import Settings, Variables


def misdirection(
    settings: Settings, ports: Mapping[str, int | str], seen: Collection[str], variables: Variables
) -> str:
    """Why a command with these variables must not run, if so. `seen` are its servers' ports."""
    places, lines, moved = [], [], {}
    for variable, (server, dialled, line) in settings.dialled_ports.items():
        port = str(ports.get(variable, dialled))
        is_unknown = port == "0" or not port.isdecimal()  # as in a dry run
        if variable not in seen or port == dialled or is_unknown:
            continue
        moved[variable] = server
        values = (value for name, value in variables.items() if not name.startswith("REVL_"))
        if not any(re.search(rf"(^|[:=]){port}\b", value) for value in values):
            places.append(f"{server} is on port {port}, not {dialled}")
            lines.append(line)
    if not places:
        return _stray_address(settings, moved, variables) if moved else ""
    return (
        f"{'; '.join(places)}. No variable says so, so a command could reach "
        "another stack's data. Add this to revl.local.toml, with the names that the application "
        "reads, and boot again:\n  [env]" + "".join(f"\n  {line}" for line in lines)
    )


def _stray_address(settings: Settings, moved: Mapping[str, str], variables: Variables) -> str:
    """One that revl did not change, as it comes from the caller or from the manifest."""
    from revl.manifest.variables.addresses import readdressed

    for name, address in readdressed(variables, settings.address_book).items():
        for port in address.server_ports:
            if port in moved and address.unchanged and not name.startswith("REVL_"):
                return (
                    f"{name} has the published port of {moved[port]}, and would reach another "
                    "stack's data there. Unset it, or set it under [env] in revl.local.toml with "
                    f"${{{port.removeprefix('REVL_')}}} as its port"
                )
    return ""
