"""Gives each built-in server throwaway data, whatever its `data` says."""

from revl.manifest.kinds.servers import with_server
from revl.manifest.model import Component, Manifest, Variables


def with_throwaway_data(manifest: Manifest, caller: Variables) -> Manifest:
    """The manifest as it would have been loaded without `data`."""
    folder, components = manifest.settings.folder, manifest.components.values()
    return manifest._replace(
        components={one.name: _without_data(one, folder, caller) for one in components}
    )


def _without_data(component: Component, folder: str, caller: Variables) -> Component:
    server = component.server
    if not (server and server.data):
        return component
    lasting, throwaway = (
        with_server(
            component.name, {"use": server.kind, "user": server.user, "with": given}, folder, caller
        )
        for given in ({"data": server.data}, {})
    )
    built_in = {table["role"]: table for table in throwaway["step"]}
    steps = []
    for step in component.steps:
        if table := built_in.get(step.role):
            steps.append(step._replace(up=table["up"], down=table.get("down")))
        elif not step.is_built_in:
            steps.append(step)
    run = throwaway["run"] if component.run == lasting["run"] else component.run
    return component._replace(steps=tuple(steps), run=run, server=throwaway["server"])
