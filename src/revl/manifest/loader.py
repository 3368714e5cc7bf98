"""From a file to a checked manifest, or to every error that the file has."""

import os

from revl.manifest.builder import Builder
from revl.manifest.digests import digest_of
from revl.manifest.errors import ErrorList
from revl.manifest.files import parse_toml, read_file, shown_path
from revl.manifest.model import Manifest, Settings, Variables
from revl.manifest.needs import check_declared_once, link, order_of
from revl.manifest.notices import Notices
from revl.manifest.replicas import as_first_replica, check_replicas, ports_of, with_replicas
from revl.manifest.schema import ManifestTable
from revl.manifest.template_checks import TemplateCheck
from revl.manifest.validator import validate


def load_manifest(path: str, caller: Variables) -> Manifest:
    sources = {path: digest_of(path)}
    text = read_file(path)
    errors = ErrorList(shown_path(path), text)
    document, invalid = validate(parse_toml(text, shown_path(path)), ManifestTable, errors)
    builder = Builder(os.path.dirname(path), errors, invalid)
    written = document.get("component", {})
    tables = {name: builder.with_server(name, table, caller) for name, table in written.items()}
    components = {name: builder.component(name, table) for name, table in tables.items()}
    components = link(components, tables, errors)
    check_declared_once({("component", name): table for name, table in tables.items()}, errors)
    check_replicas(components, tables, errors)
    ports = {
        variable: port for table in tables.values() for variable, port in ports_of(table).items()
    }
    settings = Settings(
        folder=os.path.dirname(path),
        env=dict(table["url"] for table in tables.values() if "url" in table)
        | document.get("env", {}),
        ports=list(ports),
        outputs=[output for component in components.values() for output in component.outputs],
        parallel_teardown=document.get("teardown") == "parallel",
        **builder.env_files((), document.get("env_file", ())),
    )
    if preferred := {variable: port for variable, port in ports.items() if port}:
        settings = settings._replace(preferred_ports=preferred)
    manifest = Manifest(settings, as_first_replica(components, tables), sources | builder.sources)
    notices = Notices(manifest, builder.assignments)
    TemplateCheck(manifest, caller, errors, notices).run(order_of(components, errors))
    errors.raise_any()
    return manifest._replace(components=with_replicas(components, tables), notices=notices.lines())
