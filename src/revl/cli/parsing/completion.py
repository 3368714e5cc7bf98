"""The values that a shell offers. Finding them changes nothing, and uses no network."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

from revl.cli.parsing.parameters import Offer
from revl.client.target import Target


def offers(kind: Offer, given: Mapping[str, Any], start: str) -> list[str]:
    """`given` has the command's parameters, as far as they have been typed."""
    try:
        target = Target.find(given.get("file"), given.get("name"), given.get("state_dir"))
        names = list(_snapshots(target, given) if kind == "snapshots" else _declared(target, kind))
    except Exception:  # a message would land in the middle of the user's line
        return []
    # typer's scripts put a name on the command line as it is, so only plain ones are offered.
    return [
        name for name in names if name.startswith(start) and re.fullmatch(r"\w[\w./@+-]*", name)
    ]


def _declared(target: Target, kind: Offer) -> Iterable[str]:
    """Those that can be read, whatever else is wrong with the files."""
    from revl.client.manifests import read_loosely

    files, projects = read_loosely(target.location)
    if kind == "components":
        return files.components
    if kind == "profiles":
        services = (one for project in projects for one in project.services.values())
        return dict.fromkeys(name for one in services for name in one.profiles)
    if projects:
        from revl.manifest.compose.components import ComposeComponents

        ComposeComponents(files, projects, None)  # gives each server its `use`
    return (
        name for name, one in files.components.items() if isinstance(one, dict) and "use" in one
    )


def _snapshots(target: Target, given: Mapping[str, Any]) -> Iterable[str]:
    from revl.client.data import home_of, other_stack
    from revl.servers.snapshots import Snapshots

    if given.get("action") not in ("restore", "delete"):
        return ()
    owner = other_stack(target, os.path.expanduser(given.get("source") or ""))
    return (one.name for one in Snapshots(home_of(owner)).all())
