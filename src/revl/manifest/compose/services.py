"""Turns merged settings into services, with their env files, secrets and implied dependencies."""

import os
from collections import ChainMap
from typing import Any

from revl.manifest.compose.env_files import read_env_file, read_raw_env_file
from revl.manifest.compose.interpolation import Interpolator, Text
from revl.manifest.compose.merging import Declarations
from revl.manifest.compose.model import Content, Service
from revl.manifest.compose.settings import NAMESPACES, PLACE, PROBLEMS, Settings
from revl.manifest.syntax.errors import ManifestError


def build_services(declarations: Declarations, scope: Interpolator) -> dict[str, Service]:
    declared = {name: one for (section, name), one in declarations.items() if section == "services"}
    link_names: dict[str, list[str]] = {}
    for settings in declared.values():
        for link in _listed(settings, "links"):
            name, _, alias = link.partition(":")
            link_names.setdefault(name, []).append(alias)
    return {
        name: _ServiceBuilder(name, declarations, scope).build(link_names.get(name, []))
        for name in declared
    }


def _listed(settings: Settings, setting: str) -> tuple[Any, ...]:
    return tuple(value for key, value in settings.items() if key[0] == setting)


def _words(command: tuple[Text, ...] | None) -> tuple[str, ...] | None:
    return None if command is None else tuple(word.value for word in command)


class _ServiceBuilder:
    def __init__(self, name: str, declarations: Declarations, scope: Interpolator) -> None:
        self._name = name
        self._declarations = declarations
        self._settings = declarations["services", name]
        self._scope = scope
        self._problems = list(_listed(self._settings, PROBLEMS))
        self._unset: dict[str, tuple[str, ...]] = {}
        self._missing_env_files: list[str] = []

    def build(self, link_names: list[str]) -> Service:
        settings, place = self._settings, self._settings[PLACE]
        image = settings.get(("image",), Text(""))
        if not (image.value or ("build",) in settings or ("provider",) in settings):
            self._problems.append(f"{place}: it has neither an image nor a build")
        self._note("image", image)
        for key in ("command", "entrypoint"):
            for word in settings.get((key,)) or ():
                self._note(key, word)
        environment, depends_on = self._environment(), self._dependencies()
        secrets, configs = self._contents("secrets"), self._contents("configs")
        aliases = [self._string("container_name"), self._string("hostname")]
        aliases += [*_listed(settings, "networks"), *link_names]
        replicas: int = settings.get(("deploy", "replicas"), 1)
        return Service(
            name=self._name,
            file=place.file,
            line=place.line,
            image=image.value,
            has_build=("build",) in settings,
            command=_words(settings.get(("command",))),
            entrypoint=_words(settings.get(("entrypoint",))),
            environment=environment,
            unset=self._unset,
            missing_env_files=tuple(self._missing_env_files),
            problems=tuple(dict.fromkeys(self._problems)),
            ports=_listed(settings, "ports"),
            volumes=_listed(settings, "volumes"),
            tmpfs=tuple(dict.fromkeys(one.partition(":")[0] for one in _listed(settings, "tmpfs"))),
            depends_on=depends_on,
            profiles=_listed(settings, "profiles"),
            aliases=tuple(one for one in dict.fromkeys(aliases) if one and one != self._name),
            secrets=secrets,
            configs=configs,
            network_mode=self._string("network_mode"),
            replicas=settings.get(("scale",), replicas),
        )

    def _string(self, key: str) -> str:
        text: Text = self._settings.get((key,), Text(""))
        return text.value

    def _note(self, key: str, text: Text) -> None:
        self._problems += text.problems
        if text.unset:
            self._unset[key] = tuple(dict.fromkeys(self._unset.get(key, ()) + text.unset))

    def _environment(self) -> dict[str, str]:
        own: dict[str, Text | None] = {
            key[1]: value or self._scope.variables.get(key[1])
            for key, value in self._settings.items()
            if key[0] == "environment" and len(key) == 2
        }
        values = self._env_files({name: text for name, text in own.items() if text}) | own
        for name, text in values.items():
            self._note(name, text or Text("", (name,)))
        return {name: text.value for name, text in values.items() if text}

    def _env_files(self, own: dict[str, Text]) -> dict[str, Text]:
        scope = self._scope._replace(variables=ChainMap(self._scope.variables, own))
        values: dict[str, Text] = {}
        for path, is_required, is_raw in _listed(self._settings, "env_file"):
            if scope.inputs.has_file(path):
                try:
                    (read_raw_env_file if is_raw else read_env_file)(path, scope, values)
                except ManifestError as error:
                    self._problems.append(str(error))
            elif is_required and path != os.devnull:
                self._missing_env_files.append(path)
        return values

    def _dependencies(self) -> dict[str, bool]:
        settings = self._settings
        places = {k[1]: at for k, at in settings.items() if k[0] == "depends_on" and len(k) == 2}
        shared = [one for one in map(self._string, NAMESPACES) if one.startswith("service:")]
        implied = [one.removeprefix("service:") for one in shared]
        implied += _listed(settings, "links")
        implied += [v for v in _listed(settings, "volumes_from") if not v.startswith("container:")]
        for reference in implied:
            places.setdefault(reference.partition(":")[0], settings[PLACE])
        required = {name: settings.get(("depends_on", name, "required"), True) for name in places}
        for name, place in places.items():
            if required[name] and ("services", name) not in self._declarations:
                self._problems.append(f"{place}: it depends on '{name}', which is not a service")
        return required

    def _contents(self, section: str) -> dict[str, Content]:
        contents = {}
        for target, source, place in _listed(self._settings, section):
            declared = self._declarations.get((section, source))
            if declared is None:
                self._problems.append(f"{place}: '{source}' is not in the top-level `{section}`")
                continue
            file, text = declared.get(("file",)), declared.get(("content",))
            if not text and (variable := declared.get(("environment",))):
                text = self._scope.variables.get(variable.value)
                self._note(target, text or Text("", (variable.value,)))
            for one in declared.values():
                self._note(target, one)
            contents[target] = Content(file.value if file else None, text.value if text else None)
        return contents
