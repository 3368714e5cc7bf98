"""From a file to a checked manifest, or to every fault that the file has."""

import os

from revl.manifest.build import Builder
from revl.manifest.faults import Faults
from revl.manifest.links import check_declared_once, link, order_of
from revl.manifest.model import Manifest, Settings, Variables
from revl.manifest.rehearse import Rehearsal
from revl.manifest.shape import ManifestTable
from revl.manifest.source import parse_toml, read_file, shown_path
from revl.manifest.validate import validate


def load_manifest(path: str, caller: Variables) -> Manifest:
    text = read_file(path)
    faults = Faults(shown_path(path), text)
    document, faulty = validate(parse_toml(text, shown_path(path)), ManifestTable, faults)
    tables = document.get("component", {})
    builder = Builder(os.path.dirname(path), faults, faulty)
    components = {name: builder.component(name, table) for name, table in tables.items()}
    components = link(components, tables, faults)
    check_declared_once({("component", name): table for name, table in tables.items()}, faults)
    settings = Settings(
        folder=os.path.dirname(path),
        env=document.get("env", {}),
        env_file_values=builder.env_files(("env_file",), document.get("env_file", ())),
        ports=[port for component in components.values() for port in component.ports],
        outputs=[output for component in components.values() for output in component.outputs],
        parallel_teardown=document.get("teardown") == "parallel",
    )
    rehearsal = Rehearsal(Manifest(settings, components), caller, faults)
    manifest = rehearsal.run(order_of(components, faults))
    faults.raise_any()
    return manifest
