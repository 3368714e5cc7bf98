"""Turns the services of Compose files into component tables, under the manifest's keys."""

import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from revl.core.errors import RevlError
from revl.manifest.builder import Table
from revl.manifest.compose.container import CannotRun, Container, NotSetUp
from revl.manifest.compose.images import Image, ImageName, image_for, image_of
from revl.manifest.compose.model import Project, Service
from revl.manifest.compose.server_ports import ServerPorts
from revl.manifest.compose.servers import Served, served
from revl.manifest.kinds.expansion import IDENTITY, prefix_of, variables_of
from revl.manifest.kinds.loader import LISTS, load_kind, path_of
from revl.manifest.model import Off, Server
from revl.manifest.syntax.errors import Key, SourceFile
from revl.manifest.syntax.files import shown_path
from revl.manifest.syntax.includes import ManifestFiles
from revl.manifest.syntax.values import server_kind, split_version
from revl.manifest.templates import literal
from revl.manifest.variables.addresses import LOCAL, readdressed

_COMMANDS = ("run", "up", "step")

# The version to run for a server that a Compose file names, and whether it may be another. It
# raises RevlError if there is none.
ChooseVersion = Callable[[str, Server, bool], str]


class _Entry(NamedTuple):
    service: Service
    project: Project
    own: dict[str, Any]  # the manifest's keys for it
    folder: str  # of the manifest that includes it

    @property
    def is_active(self) -> bool:
        profiles, chosen = self.service.profiles, self.project.profiles
        is_chosen = not profiles or "*" in chosen or not set(profiles).isdisjoint(chosen)
        return is_chosen and self.service.replicas > 0


class ComposeComponents:
    """Replaces each service's entry in `files.components`, or takes it out if it is off."""

    def __init__(
        self,
        files: ManifestFiles,
        projects: Iterable[Project],
        choose_version: ChooseVersion | None,
    ) -> None:
        self.servers: dict[str, Served] = {}
        self.off: dict[str, Off] = {}
        self.off_tables: dict[str, Any] = {}  # the manifest's keys for those
        self.mentioned: set[str] = set()  # those of them whose keys or variables a manifest has
        self.notices: list[str] = []
        self._files = files
        self._choose_version = choose_version
        self._entries = {
            name: _Entry(
                service, project, files.components[name], os.path.dirname(files.homes[name].path)
            )
            for project in projects
            for name, service in project.services.items()
            if isinstance(files.components[name], dict)
        }
        self.ports = ServerPorts(one.service for one in self._entries.values() if one.is_active)
        tables, reasons = {}, {}
        for name, entry in sorted(self._entries.items(), key=lambda item: not item[1].is_active):
            try:
                tables[name] = self._table(entry)
            except CannotRun as error:
                reasons[name] = error
        for name, reason in reasons.items():
            self._turn_off(self._entries[name], reason)
        self._check_needs()
        for name, table in tables.items():
            self._complete(self._entries[name], table)

    def with_server_variables(self, template: str) -> str:
        """`${DB_URL}` is no variable of any command, but a manifest can use it."""
        self.mentioned.update(name for name in self.off if f"${{{prefix_of(name)}_" in template)
        names = {
            f"{prefix_of(name)}_{end.upper()}"
            for name, one in self.servers.items()
            for end in (*variables_of(one.image.file.kind), *one.ports)
        }
        return re.sub(
            r"(?<!\$)\$\{(\w+)",
            lambda found: f"${{REVL_{found[1]}" if found[1] in names else found[0],
            template,
        )

    def _turn_off(self, entry: _Entry, error: CannotRun) -> None:
        service, name, files = entry.service, entry.service.name, self._files
        place, cure = f"{service.file}:{service.line}", _cure_for(service, str(error))
        is_wanted = bool(cure) or any(word in entry.own for word in (*_COMMANDS, "use"))
        is_missed = isinstance(error, NotSetUp) and entry.is_active and is_wanted
        off = Off(str(error), place, entry.is_active, self._env_of(service), cure, is_missed)
        if entry.own:
            self.mentioned.add(name)
        self.off[name], self.off_tables[name] = off, files.components.pop(name)
        del files.homes[name], files.declared_in[name]

    def _table(self, entry: _Entry) -> dict[str, Any]:
        service, own = entry.service, entry.own
        if service.problems:
            raise CannotRun(service.problems[0])
        if service.missing_env_files:
            path = shown_path(service.missing_env_files[0])
            raise NotSetUp(f"its env file {path} does not exist; create or copy it")
        if "use" not in own and any(word in own for word in _COMMANDS):
            return {}
        name, container = ImageName.parse(service.image), Container(service, self._files.sources)
        if "use" in own:
            image = self._chosen_image(entry, name)
        else:
            image = self._own_image(container, name)
        if not image:
            return {}
        options = own["with"] if isinstance(own.get("with"), dict) else {}
        result = served(container, image, options, entry.folder, is_chosen="use" in own)
        use = own.get("use") or self._use(service, result, image.version_in(name.tag))
        self.servers[service.name] = result
        variables = self.ports.add(service, result)
        given = {k: literal(v) if k in IDENTITY else v for k, v in result.options.items()}
        return {
            "use": use,
            "with": {k: v for k, v in given.items() if v or v is False or k in IDENTITY},
            "ports": {variable: self.ports.preferred.get(variable, 0) for variable in variables},
        }

    def _chosen_image(self, entry: _Entry, name: ImageName) -> Image | None:
        with suppress(ValueError, RevlError):  # the manifest's own checks report it
            kind, _ = split_version(server_kind(entry.own["use"]))
            return image_of(load_kind(path_of(kind, entry.folder)), name.repository)
        return None

    def _own_image(self, container: Container, name: ImageName) -> Image:
        service = container.service
        container.check_set("image")
        if service.has_build:
            raise CannotRun("it is built from a Dockerfile")
        if not (image := image_for(name.repository)):
            raise CannotRun(f"revl has no server for the image {name.repository}")
        if name.has_digest and not name.tag and not image.facts.get("ignores_tag"):
            use = f'use = "{image.file.kind.name}@VERSION"'
            raise CannotRun(f"its image has a digest and no version; give it {use}")
        if service.replicas > 1:
            raise CannotRun("it has replicas, and a server has only one")
        return image

    def _use(self, service: Service, result: Served, version: str) -> str:
        kind, facts, chosen = result.image.file.kind, result.image.facts, version
        if self._choose_version:
            lists = {word: " ".join(result.options.get(word, ())) for word in LISTS}
            server = Server(kind, "", version, lists=lists, packages=facts.get("packages", ()))
            try:
                chosen = self._choose_version(service.name, server, not facts.get("is_database"))
            except RevlError as error:
                raise CannotRun(str(error)) from None
        if chosen != version:
            self.notices.append(
                f"there is no build of {kind.name} {version}, so {service.name} runs "
                f"{chosen or 'the installed one'}"
            )
        return f"{kind.name}@{chosen}" if chosen else kind.name

    def _env_of(self, service: Service) -> dict[str, str]:
        shares_network = service.network_mode.startswith("service:")
        local = service.network_mode.removeprefix("service:") if shares_network else LOCAL
        changed = readdressed(service.environment, self.ports.book, local)
        return {
            name: changed[name].template if name in changed else literal(value)
            for name, value in service.environment.items()
        }

    def _needs_of(self, entry: _Entry) -> list[str]:
        """What a service that is off depends on stands in for it."""
        needs, seen, waiting = [], {entry.service.name}, [entry.service]
        for service in waiting:
            for name, is_required in service.depends_on.items():
                other = self._entries.get(name)
                if name in seen or not other or not (is_required or other.is_active):
                    continue
                seen.add(name)
                if name not in self.off:
                    needs.append(name)
                    continue
                waiting.append(other.service)
                if service is entry.service and entry.is_active:
                    self.notices.append(f"{service.name} depends on {name}, which is off")
        return needs

    def _check_needs(self) -> None:
        for name, table in self._files.components.items():
            for word in ("needs", "after") if isinstance(table, dict) else ():
                listed = table.get(word, [])
                listed = listed if isinstance(listed, list) else [listed]
                off = [one for one in listed if isinstance(one, str) and one in self.off]
                if off:
                    table[word] = [one for one in listed if one not in off]
                for one in off if word == "needs" else ():
                    self._files.errors.add(("component", name, word), self.off[one].refusal(one))

    def _complete(self, entry: _Entry, table: dict[str, Any]) -> None:
        service, own, key = entry.service, entry.own, ("component", entry.service.name)
        if service.name not in self.servers and service.environment:
            table["env"] = self._env_of(service)
        if "needs" not in own:
            table["needs"] = self._needs_of(entry)
        if not entry.is_active:
            table["autostart"] = False
        if service.name in self.servers and isinstance(own.get("ports"), dict):
            renamed = {
                k if f"REVL_{k}" not in table["ports"] else f"REVL_{k}": v
                for k, v in own["ports"].items()
            }
            own = own | {"ports": renamed}
            self.ports.required = [one for one in self.ports.required if one not in renamed]
        file = SourceFile(service.file, "", service.line)
        merged = self._merged(table, own, key, file)
        if service.name in self.servers and "inputs" in table["with"]:
            merged["with"]["inputs"] = table["with"]["inputs"]  # which has the manifest's too
        if isinstance(merged.get("with"), dict) and merged["with"].get("init") == "":
            del merged["with"]["init"]
        self._files.components[service.name] = merged

    def _merged(self, table: Table, own: Table, key: Key, file: SourceFile) -> dict[str, Any]:
        merged = {**table, **own}
        for word, value in table.items():
            if word not in own:
                self._files.errors.attribute((*key, word), file)
            elif isinstance(value, dict) and isinstance(own[word], dict):
                merged[word] = self._merged(value, own[word], (*key, word), file)
        return merged


def _cure_for(service: Service, reason: str) -> str:
    image = None if service.has_build else image_for(ImageName.parse(service.image).repository)
    if not image:
        return ""
    return 'with.init = ""' if "with.init" in reason else f'use = "{image.file.kind.name}"'
