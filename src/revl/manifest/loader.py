"""From a file to a checked manifest, or to every error that the file has."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from revl.manifest.builder import MAIN, Builder, Home, Table
from revl.manifest.model import Manifest, Override, Server, Settings, Variables
from revl.manifest.needs import check_declared_once, link, order_of
from revl.manifest.replicas import as_first_replica, check_replicas, ports_of, with_replicas
from revl.manifest.syntax.errors import ErrorList, SourceFile, as_written
from revl.manifest.syntax.includes import ManifestFiles, Part
from revl.manifest.syntax.schema import ManifestTable
from revl.manifest.syntax.sources import LOCAL_SUFFIX
from revl.manifest.syntax.validator import validate
from revl.manifest.variables.notices import Notices
from revl.manifest.variables.template_checks import TemplateCheck

if TYPE_CHECKING:
    from revl.manifest.compose.model import Project


class ComposeOptions(NamedTuple):
    files: Sequence[str] = ()  # that stand in for a manifest that does not exist
    has_own_ports: bool = False  # in place of the published ones, as a named stack has
    choose_version: Callable[[str, Server, bool], str] | None = None  # see `ChooseVersion`


class Worktree(NamedTuple):
    """A linked git worktree."""

    top: str
    label: str


def read_files(
    path: str, caller: Variables, has_local_files: bool = True, stand_ins: Sequence[str] = ()
) -> tuple[ManifestFiles, list["Project"]]:
    """As far as they can be read. What is wrong is in `errors`."""
    projects = []

    def read_compose(paths: list[str]) -> tuple[dict[str, SourceFile], dict[str, str]]:
        from revl.manifest.compose.project import read_project

        projects.append(project := read_project(paths, caller))
        places = {k: SourceFile(x.file, "", x.line or 1) for k, x in project.services.items()}
        return places, project.sources

    return ManifestFiles(path, has_local_files, read_compose, stand_ins), projects


def load_manifest(
    path: str,
    caller: Variables,
    has_local_files: bool = True,
    options: ComposeOptions = ComposeOptions(),  # noqa: B008
    worktree: Worktree | None = None,
) -> Manifest:
    files, projects = read_files(path, caller, has_local_files, options.files)
    errors, folder, compose = files.errors, os.path.dirname(path), None
    errors.raise_any()  # with a file missing, most other errors would only follow from that
    if projects:
        from revl.manifest.compose.stack import ComposeStack

        compose = ComposeStack(files, projects, caller, options.choose_version)
        compose.check_set_up(options.has_own_ports or bool(worktree))
    main = {"component": files.components} | files.parts[path].table
    document, invalid = validate(main, ManifestTable, errors)
    builder = Builder(folder, errors, invalid)
    by_path = {one: _home(part, folder, builder, errors) for one, part in files.parts.items()}
    homes = {name: by_path[part.path] for name, part in files.homes.items()}
    written = document.get("component", {})
    images = compose.image_packages if compose else {}
    tables = {
        name: builder.with_server(name, table, homes[name], images.get(name))
        for name, table in written.items()
    }
    components = {
        name: builder.component(name, table, homes[name]) for name, table in tables.items()
    }
    components = link(components, tables, errors)
    check_declared_once({("component", name): table for name, table in tables.items()}, errors)
    check_replicas(components, tables, errors)
    ports = {
        variable: port for table in tables.values() for variable, port in ports_of(table).items()
    }
    of_servers = {k: v for table in tables.values() for k, v in table.get("variables", {}).items()}
    env = document.get("env", {})
    included_packages = (one for home in by_path.values() for one in home.packages)
    settings = Settings(
        folder=folder,
        env=of_servers | env,
        server_defaults=[x for x in of_servers if x not in env and not x.endswith("_URL")],
        ports=list(ports),
        outputs=[output for component in components.values() for output in component.outputs],
        server_outputs=[name for one in components.values() if one.server for name in one.outputs],
        packages=list(dict.fromkeys([*document.get("packages", ()), *included_packages])),
        parallel_teardown=document.get("teardown") == "parallel",
        **builder.env_files((), document.get("env_file", ())),
    )
    if preferred := {variable: port for variable, port in ports.items() if port}:
        settings = settings._replace(preferred_ports=preferred)
    if compose:
        settings = compose.settings(settings, options.has_own_ports)
    if worktree:
        settings = _in_worktree(settings, worktree, files, tables)
    sources = files.sources | builder.sources
    manifest = Manifest(settings, as_first_replica(components, tables), sources)
    keys = {name: home.key for name, home in homes.items()}
    notices = Notices(manifest, builder.assignments, keys)
    TemplateCheck(manifest, caller, errors, notices, keys).run(order_of(components, errors))
    errors.raise_any()
    manifest = manifest._replace(
        components=with_replicas(components, tables),
        notices=(*files.notices(), *notices.lines()),
        files=files.declared_in,
        overrides=tuple(Override(as_written(key), file) for key, file in files.overrides.items()),
    )
    return compose.manifest(manifest) if compose else manifest


def _in_worktree(
    settings: Settings, worktree: Worktree, files: ManifestFiles, tables: Mapping[str, Table]
) -> Settings:
    """It leaves preferred ports to the main checkout, but for those of its own local files."""
    asked_for: dict[str, int] = {}
    top = f"{worktree.top}/"
    for name, table in tables.items():
        key = ("component", name, "ports")
        for variable, port in table.get("ports", ()):
            # A Compose server's port is written without the prefix.
            keys = ((*key, variable), (*key, variable.removeprefix("REVL_")), key)
            paths = (*map(files.overrides.get, keys), files.declared_in.get(name))
            path = next(filter(None, paths), "")
            # A link to the main checkout's file is not its own.
            if path.endswith(LOCAL_SUFFIX) and os.path.realpath(path).startswith(top):
                asked_for |= ports_of({**table, "ports": [(variable, port)]})
    preferred = settings.preferred_ports
    return settings._replace(
        host=f"{worktree.label}.localhost",
        preferred_ports={name: port for name, port in preferred.items() if name in asked_for},
        required_ports=[name for name in settings.required_ports if name in asked_for],
        spared_ports=[port for name, port in preferred.items() if name not in asked_for],
    )


def _home(part: Part, main_folder: str, builder: Builder, errors: ErrorList) -> Home:
    if not part.key:
        return MAIN
    table, _ = validate(part.table, ManifestTable, errors, part.key)
    # Relative, so that fingerprints are the same in every checkout.
    folder = os.path.relpath(os.path.dirname(part.path), os.path.realpath(main_folder))
    home = Home(
        part.key, "" if folder == "." else folder, table.get("env", {}), table.get("packages", ())
    )
    builder.env_files(part.key, table.get("env_file", ()), home)
    return home
