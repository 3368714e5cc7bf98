"""Merges Compose files with each other, and with what they include and extend."""

import os
from collections import ChainMap
from collections.abc import Sequence
from typing import NamedTuple

from revl.core.errors import did_you_mean
from revl.manifest.compose.env_files import read_env_file
from revl.manifest.compose.inputs import Inputs, absolute
from revl.manifest.compose.interpolation import Interpolator, Text
from revl.manifest.compose.nodes import KeyPath, Node, interpolate
from revl.manifest.compose.settings import (
    ENVIRONMENT_IS_LIST,
    PLACE,
    Settings,
    content_settings,
    service_settings,
)
from revl.manifest.syntax.errors import SourceLine
from revl.manifest.syntax.files import MOST_NESTING, TOO_DEEP, SourceValue, shown_path
from revl.manifest.syntax.yaml_file import OVERRIDE, RESET, parse_documents

# By section and name, as in ("services", "db").
Declarations = dict[tuple[str, str], Settings]

_SECTIONS = ("version", "name", "include", "services", "models", "networks", "volumes")
_CONTENTS = ("secrets", "configs")


class ComposeFile(NamedTuple):
    path: str
    documents: list[SourceValue]


class _Document(NamedTuple):
    root: Node
    resets: set[KeyPath]
    folder: str  # its relative paths start here


def parse_file(path: str, inputs: Inputs, named_at: SourceLine | None = None) -> ComposeFile:
    file = shown_path(path)
    documents = parse_documents(inputs.read(path, named_at), file, tags=(RESET, OVERRIDE))
    return ComposeFile(path, documents)


class Merger:
    """Merges the files of one project. An included project has a merger of its own."""

    def __init__(self, scope: Interpolator, includers: tuple[str, ...] = ()) -> None:
        self._scope = scope
        self._inputs = scope.inputs
        self._includers = includers
        self._extended: dict[str, list[_Document]] = {}

    def merge(self, files: Sequence[ComposeFile], folder: str) -> Declarations:
        merged: Declarations = {}
        for file in files:
            for source in file.documents:
                document = self._document(source, folder)
                self._inputs.grow(source.place, values=len(merged))
                merged = _without_resets(merged, document.resets)
                _add(merged, self._declarations(document, file.path))
        return merged

    def _document(self, source: SourceValue, folder: str) -> _Document:
        resets: set[KeyPath] = set()
        root = interpolate(source, self._scope, resets)
        for key, node in root.table().items():
            if key == "processes":  # process-compose shares the name compose.yaml
                raise node.error("this is a file of process-compose; `revl init` converts it")
            if key not in _SECTIONS + _CONTENTS and not key.startswith("x-"):
                raise node.error(f"Compose has no such key{did_you_mean(key, _SECTIONS)}")
        return _Document(root, resets, folder)

    def _declarations(self, document: _Document, path: str) -> Declarations:
        included: Declarations = {}
        for entry in document.root.get("include").items():
            # Where two included projects declare one thing, the earlier has the last word.
            for key, settings in self._include(entry, document.folder, path).items():
                included[key] = _merged(settings, included.get(key, {}))
        own: Declarations = {}
        for name in document.root.get("services").table():
            own["services", name] = self._service(document, name, included, ())
        for section in _CONTENTS:
            for name, node in document.root.get(section).table().items():
                own[section, name] = content_settings(node, document.folder)
        declarations = _without_resets(included, document.resets)
        _add(declarations, own)
        return declarations

    def _service(
        self, document: _Document, name: str, included: Declarations, chain: tuple[Node, ...]
    ) -> Settings:
        node = document.root.get("services").get(name)
        own = service_settings(node, document.folder, self._inputs)
        self._inputs.grow(node.place, values=len(own))
        extends = node.get("extends")
        if extends.value is None:
            return own
        if any(node is link for link in chain):
            raise extends.error("is circular")
        if len(chain) >= MOST_NESTING:
            raise extends.error(TOO_DEEP)
        base = self._base(extends, document, included, (*chain, node))
        kept = _without_resets({("services", name): base}, document.resets)
        return _merged(kept.get(("services", name), {}), own) | {PLACE: node.place}

    def _base(
        self, extends: Node, document: _Document, included: Declarations, chain: tuple[Node, ...]
    ) -> Settings:
        name, file = extends.main("service").string(), extends.option("file")
        documents = [document]
        if file.value is not None:
            path = absolute(file.string(), document.folder)
            if path not in self._extended:
                sources = parse_file(path, self._inputs, file.place).documents
                folder = os.path.dirname(path)
                self._extended[path] = [self._document(source, folder) for source in sources]
            documents, included = self._extended[path], {}
        base = included.get(("services", name), {})
        for one in documents:
            if name in one.root.get("services").table():
                base = _merged(base, self._service(one, name, included, chain))
        if not base:
            raise extends.error(f"{file.string('this file')} has no service '{name}'")
        return base

    def _include(self, entry: Node, folder: str, includer: str) -> Declarations:
        paths = [absolute(one.string(), folder) for one in entry.main("path").one_or_more()]
        includers = (*self._includers, includer)
        if not paths:
            raise entry.error("needs a path")
        if any(path in includers for path in paths):
            raise entry.error("is circular")
        if len(includers) > MOST_NESTING:
            raise entry.error(TOO_DEEP)
        files = [parse_file(path, self._inputs, entry.place) for path in paths]
        home = absolute(entry.option("project_directory").string(os.path.dirname(paths[0])), folder)
        env_files = [
            absolute(one.string(), folder) for one in entry.option("env_file").one_or_more()
        ]
        if not env_files and self._inputs.has_file(os.path.join(home, ".env")):
            env_files = [os.path.join(home, ".env")]
        values: dict[str, Text] = {}
        for path in env_files:
            if path != os.devnull:
                read_env_file(path, self._scope, values, entry.place)
        scope = Interpolator(ChainMap(self._scope.variables, values), self._inputs)
        declarations = Merger(scope, includers).merge(files, home)
        for settings in declarations.values():
            _pass_through(settings, scope)
        return declarations


def _pass_through(settings: Settings, scope: Interpolator) -> None:
    """Resolves the names that an included project takes from its own variables."""
    variable = settings.get(("environment",))
    if isinstance(variable, Text):  # a secret or a config
        if content := scope.variables.get(variable.value):
            settings["content",] = content
    elif settings.get(ENVIRONMENT_IS_LIST):
        for key, value in settings.items():
            if key[0] == "environment" and value is None:
                settings[key] = scope.variables.get(key[1])


def _merged(earlier: Settings, later: Settings) -> Settings:
    merged = earlier | later
    if PLACE in earlier:
        merged[PLACE] = earlier[PLACE]
        if ENVIRONMENT_IS_LIST in earlier and ENVIRONMENT_IS_LIST in later:
            merged[ENVIRONMENT_IS_LIST] = True
    return merged


def _add(declarations: Declarations, later: Declarations) -> None:
    for key, settings in later.items():
        declarations[key] = _merged(declarations.get(key, {}), settings)


def _without_resets(declarations: Declarations, resets: set[KeyPath]) -> Declarations:
    if not resets:
        return declarations
    return {
        owner: {
            key: value
            for key, value in settings.items()
            if not _is_reset(owner, key, settings, resets)
        }
        for owner, settings in declarations.items()
        if owner not in resets and owner[:1] not in resets
    }


def _is_reset(owner: KeyPath, key: KeyPath, settings: Settings, resets: set[KeyPath]) -> bool:
    if key[0] == "environment" and settings.get(ENVIRONMENT_IS_LIST):
        key = key[:1]
    return any(owner + key[:size] in resets for size in range(1, len(key) + 1))
