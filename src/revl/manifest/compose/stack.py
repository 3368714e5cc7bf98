"""What a stack's Compose files add to its manifest."""

import os
from collections.abc import Iterable
from typing import Any

from revl.manifest.compose.components import ChooseVersion, ComposeComponents
from revl.manifest.compose.dotenv import values_in
from revl.manifest.compose.model import Project
from revl.manifest.model import Manifest, Settings, Variables
from revl.manifest.syntax.files import shown_path
from revl.manifest.syntax.includes import ManifestFiles
from revl.manifest.syntax.schema import ManifestTable
from revl.manifest.syntax.sources import digest_of, others_beside
from revl.manifest.syntax.validator import validate
from revl.manifest.variables.addresses import readdressed

_DOTENV = (".env", ".env.local")


class ComposeStack:
    """Puts the services among `files.components`. Raises ManifestError."""

    def __init__(
        self,
        files: ManifestFiles,
        projects: list[Project],
        caller: Variables,
        choose_version: ChooseVersion | None,
    ) -> None:
        self._files = files
        self._projects = projects
        self._caller = caller
        self._services = services = ComposeComponents(files, projects, choose_version)
        self.image_packages = {
            name: one.image.facts.get("packages", ()) for name, one in services.servers.items()
        }
        tables = (*(part.table for part in files.parts.values()), *files.components.values())
        self._resolve_server_variables([*tables, *services.off_tables.values()])
        checked, _ = validate({"component": services.off_tables}, ManifestTable, files.errors)
        self._off = {
            name: one._replace(env={**one.env, **checked["component"].get(name, {}).get("env", {})})
            for name, one in services.off.items()
        }
        if not files.components:
            reasons = "".join(f"\n  {name}: {one.reason}" for name, one in self._off.items())
            file = shown_path(projects[0].files[0])
            files.errors.refuse(file, f"has no service that revl can run{reasons}")
            files.errors.raise_any()

    def check_set_up(self, has_own_ports: bool) -> None:
        """With a server off, the application in such a stack would dial the main checkout's."""
        for name, off in self._off.items():
            if off.is_missed and (has_own_ports or name in self._services.mentioned):
                self._files.errors.refuse(off.place, f"{name} cannot run, as {off.reason}")
                self._files.errors.raise_any()

    def settings(self, settings: Settings, has_own_ports: bool) -> Settings:
        ports, files = self._services.ports, self._files
        folders = [*(project.folder for project in self._projects), settings.folder]
        paths = list(dict.fromkeys(f"{folder}/{name}" for folder in folders for name in _DOTENV))
        files.sources.update({path: digest_of(path) for path in paths if path not in files.sources})
        values = values_in(paths[1:], self._caller, self._projects[0].dotenv)
        changed = readdressed(values, ports.book)
        preferred = dict(settings.preferred_ports)
        for variable, port in ports.preferred.items() if has_own_ports else ():
            if preferred.get(variable) == port:
                del preferred[variable]
        return settings._replace(
            preferred_ports=preferred,
            compose_files=[path for project in self._projects for path in project.files],
            required_ports=[] if has_own_ports else ports.required,
            dialled_ports=ports.dialled,
            address_book=ports.book,
            dotenv_files=paths,
            readdressed={name: list(one[:3]) for name, one in changed.items()},
        )

    def manifest(self, manifest: Manifest) -> Manifest:
        notices = [*(_what_was_read(one.files) for one in self._projects), *self._services.notices]
        services = (one for project in self._projects for one in project.services.values())
        return manifest._replace(
            notices=(*notices, *self._services.ports.notices, *manifest.notices),
            off=self._off,
            profiles=list(dict.fromkeys(name for one in services for name in one.profiles)),
        )

    def _resolve_server_variables(self, tables: Iterable[Any]) -> None:
        for table in (one for one in tables if isinstance(one, dict)):
            for word in ("env", "ready", "health"):
                values = table[word] if isinstance(table.get(word), dict) else {}
                for name, value in values.items():
                    is_template = word == "env" or name in ("tcp", "http")
                    if is_template and isinstance(value, str) and "${" in value:
                        values[name] = self._services.with_server_variables(value)


def _what_was_read(paths: list[str]) -> str:
    others = ", ".join(map(os.path.basename, others_beside(paths)))
    return f"read {', '.join(map(shown_path, paths))}" + (f", and not {others}" if others else "")
