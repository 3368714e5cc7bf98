"""What `plan` and a boot say of a Compose file's services. It shows no value."""

from collections.abc import Sequence
from typing import Any

from revl.cli.views.text import safe, table
from revl.core.errors import UsageError
from revl.manifest.model import Manifest
from revl.manifest.templates import names_in


def off_reasons(manifest: Manifest) -> dict[str, str]:
    return {name: one.reason for name, one in manifest.off.items() if one.is_active}


def off_lines(manifest: Manifest) -> list[str]:
    if not (reasons := off_reasons(manifest)):
        return []
    rows = table([(safe(name), safe(reason)) for name, reason in reasons.items()])
    heading = "These services are off. A manifest can give each a `run`, an `up` or a `use`:"
    if any(one.is_missed for one in manifest.off.values()):
        heading = "These services are off:"
    return [heading, *(f"  {row}" for row in rows)]


def check_anything_starts(manifest: Manifest, names: Sequence[str]) -> None:
    if manifest.profiles and not manifest.asked_for(names):
        profiles = ", ".join(manifest.profiles)
        cause = f"nothing can run without a profile; give --profile with one of {profiles}"
        raise UsageError("\n".join([cause, *off_lines(manifest)]))


def services_lines(manifest: Manifest) -> list[str]:
    lines = []
    if addresses := _addresses(manifest):
        rows = [
            (safe(one["in"]), safe(one["variable"]), f"-> {safe(one['server'])}")
            for one in addresses
        ]
        lines += ["", "Addresses that revl points at its servers:"]
        lines += [f"  {row}" for row in table(rows)]
    return [*lines, "", *off] if (off := off_lines(manifest)) else lines


def services_document(manifest: Manifest) -> dict[str, Any]:
    return {"off": off_reasons(manifest), "addresses": _addresses(manifest)}


def _addresses(manifest: Manifest) -> list[dict[str, str]]:
    ports = {entry[0] for entry in manifest.settings.address_book.values()}
    components = manifest.components.values()
    servers = {port: one.name for one in components for port in ports.intersection(one.ports)}
    tables = [(".env", {k: one[1] for k, one in manifest.settings.readdressed.items()})]
    tables += [(one.name, dict(one.env)) for one in components if servers]
    tables += [(name, dict(one.env)) for name, one in manifest.off.items() if one.is_active]
    return [
        {"in": place, "variable": name, "server": servers[port]}
        for place, variables in tables
        for name, template in variables.items()
        for port in dict.fromkeys(names_in(template))
        if port in servers
    ]
