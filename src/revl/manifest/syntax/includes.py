"""Gathers a manifest, those that it includes and their local files into one set of tables."""

import os
import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from revl.manifest.syntax import values
from revl.manifest.syntax.errors import ErrorList, Key, ManifestError, SourceFile
from revl.manifest.syntax.files import parse_toml, read_file, shown_path
from revl.manifest.syntax.sources import (
    MANIFEST,
    OVERRIDE_NAMES,
    belongs_to_another,
    digest_of,
    find_in,
    is_compose_file,
    local_file_of,
    manifests_from,
)

_MOST_NESTED = 32

# From Compose files, gives where each service is declared, and the digests of all that was read.
ReadCompose = Callable[[list[str]], tuple[Mapping[str, SourceFile], Mapping[str, str]]]


class Part(NamedTuple):
    """One manifest, with its local file merged in."""

    path: str
    key: Key  # stands before its top-level keys in errors; empty for the main manifest
    table: dict[str, Any]  # not yet validated, and without its components


class ManifestFiles:
    """What is wrong goes to `errors`, and the rest is still read."""

    def __init__(
        self,
        path: str,
        has_local_files: bool = True,
        read_compose: ReadCompose | None = None,
        stand_ins: Sequence[str] = (),
    ) -> None:
        """`stand_ins` are the Compose files that stand in for a manifest that does not exist.

        A service's entry in `components` has only the keys that the manifests give it.
        """
        self._read_compose = read_compose
        self._stand_ins = list(stand_ins)
        self._unclaimed: set[str] = set()  # the services to which no manifest has given keys
        self._has_local_files = has_local_files
        self.errors = ErrorList(shown_path(path), "")
        self.sources: dict[str, str] = {}  # digests, also of local files that do not exist
        self.parts: dict[str, Part] = {}  # by real path, each after those that it includes
        self.components: dict[str, Any] = {}
        self.homes: dict[str, Part] = {}  # the manifest of each component
        self.declared_in: dict[str, str] = {}  # that or its local file, unless it is the main one
        self.overrides: dict[Key, str] = {}  # the local file that sets each key
        self.may_include_more = False  # an error hides what some `include` means
        self._main = path
        self._chain: list[str] = []
        self._reached: dict[str, set[str]] = {}  # from each manifest, itself included
        self._read(path)

    def reaches(self, path: str) -> bool:
        return path in self._reached

    def notices(self) -> Iterator[str]:
        """One line for each thing that works otherwise because a manifest is included."""
        if len(self.parts) == 1:
            return
        if (nearest := _nearest_manifest()) in self.parts and nearest != self._main:
            alone = shlex.quote(os.path.relpath(os.path.dirname(nearest)))
            advice = f"`-f {alone}` uses that one alone"
            yield f"using {self._main}, which includes this folder's manifest; {advice}"
        teardown = self.parts[self._main].table.get("teardown", "sequential")
        for part in self.parts.values():
            if part.table.get("teardown", teardown) != teardown:
                place = self.errors.place_of((*part.key, "teardown"))
                yield f"{place}: only the main manifest's `teardown` counts, and it is {teardown}"
            for name in part.table.get("env", ()):
                if part.key and (local := self.overrides.get(("env", name))):
                    other = self.errors.file_of((*part.key, "env", name)).name
                    yield f"{shown_path(local)}: {other} sets {name} again for its components"

    def _read(self, path: str) -> None:
        key = (len(self._reached),) if self._chain else ()
        self._reached[path] = {path}
        is_stood_in_for = bool(self._stand_ins) and not key
        if is_stood_in_for:
            self.sources[path] = ""
            file, table = SourceFile(shown_path(self._stand_ins[0]), ""), dict[str, Any]()
        elif parsed := self._parse(path):
            file, table = parsed
        else:
            return
        self.errors.attribute(key, file)
        is_empty = not (table.get("component") or table.get("include") or is_stood_in_for)
        declared = _take_components(table)
        part = Part(path, key, table)
        local = self._parse_local(local_file_of(path)) if self._has_local_files else None
        if is_empty and (key or (local and local[1])):
            # Going on would remove its components from a live stack, and run their `down`s.
            move = f"move those of {local_file_of(file.name)} here"
            advice = "take it out of `include`" if key else move
            self.errors.refuse(file.name, f"has no components; if that is intended, {advice}")
            return
        if local:
            from revl.manifest.syntax.overrides import Overrides

            overrides = Overrides(local_file_of(path), local[0], self.errors, self.overrides)
            overridden = _take_components(local[1])
            overrides.merge(table, local[1], key)
        if "include" in table:
            self._read_includes(part)
        elif is_stood_in_for:
            self._declare_services(self._stand_ins, part)
        self.parts[path] = part
        self._declare(declared, part, path, file)
        if local:
            ours = {name for name, home in self.homes.items() if home.path in self._reached[path]}
            added = overrides.merge_components(self.components, overridden, ours)
            self._declare(added, part, local_file_of(path), local[0])

    def _parse(self, path: str) -> tuple[SourceFile, dict[str, Any]] | None:
        self.sources[path], text = digest_of(path), ""
        try:
            text = read_file(path)
            return SourceFile(shown_path(path), text), parse_toml(text, shown_path(path))
        except ManifestError as refusal:
            self.errors.add_located(refusal.errors)
            self.may_include_more |= bool(re.search(r"^\s*include\s*=", text, re.MULTILINE))
            return None

    def _parse_local(self, path: str) -> tuple[SourceFile, dict[str, Any]] | None:
        self.sources[path] = ""  # so that creating it counts as an edit
        if not os.path.lexists(path):
            return None
        if obstacle := self._obstacle(path):
            self.errors.refuse(shown_path(path), obstacle)
            return None
        return self._parse(path)

    def _obstacle(self, path: str) -> str:
        if not os.path.isfile(path):
            return "is not a file" if os.path.exists(path) else "does not exist"
        # Whoever names another user's manifest with -f trusts that user, and nobody else.
        if belongs_to_another(path, trusted=os.stat((*self._stand_ins, self._main)[0]).st_uid):
            return "belongs to another user; if you trust it, make it yours"
        return ""

    def _read_includes(self, part: Part) -> None:
        key = (*part.key, "include")
        try:
            entries = values.included_paths(part.table["include"])
        except ValueError as error:
            self.errors.add(key, str(error))
            self.may_include_more = True
            return
        self._chain.append(part.path)
        compose_files = []
        for entry in entries:
            written = os.path.join(os.path.dirname(part.path), entry)
            written = os.path.join(written, MANIFEST) if os.path.isdir(written) else written
            path = os.path.realpath(written)
            if obstacle := self._obstacle(written):
                hint = "; globs are not expanded, so list each one" * ("*" in entry)
                self.errors.add(key, f"{shown_path(os.path.normpath(written))} {obstacle}{hint}")
                self.may_include_more = True
            elif is_compose_file(written):
                compose_files.append(os.path.normpath(written))
            elif path in self._chain:
                loop = map(shown_path, (*self._chain[self._chain.index(path) :], path))
                self.errors.add(key, f"the includes form a cycle: {' -> '.join(loop)}")
            elif len(self._chain) > _MOST_NESTED:
                self.errors.add(key, f"includes nest deeper than the limit of {_MOST_NESTED}")
            else:
                if path not in self._reached:
                    self._read(path)
                self._reached[part.path] |= self._reached[path]
                self.sources.setdefault(written, self.sources[path])  # a link can be redirected
        self._chain.pop()
        if len(compose_files) == 1:
            usual = find_in(os.path.dirname(compose_files[0]))
            if compose_files == usual[:1]:
                compose_files = usual  # Compose's default file comes with its override file
        if compose_files:
            self._declare_services(compose_files, part)

    def _declare_services(self, paths: list[str], part: Part) -> None:
        if not self._read_compose:
            return
        for path in (*paths, *(f"{os.path.dirname(paths[0])}/{name}" for name in OVERRIDE_NAMES)):
            self.sources[path] = digest_of(path)
        try:
            services, sources = self._read_compose(paths)
        except ManifestError as refusal:
            self.errors.add_located(refusal.errors)
            return
        self.sources |= sources
        for name, file in services.items():
            is_new = name not in self.components
            self._declare({name: {}}, part, paths[0], file)
            self._unclaimed.update([name] if is_new else ())

    def _declare(self, tables: dict[str, Any], part: Part, path: str, file: SourceFile) -> None:
        for name, table in tables.items():
            key = ("component", name)
            if name in self._unclaimed and not file.line:
                self._unclaimed.remove(name)
                self.components[name] = table
                self.errors.attribute(key, file)
                continue
            if name in self.components:
                cause = f"is already declared in {self.errors.place_of(key)}"
                self.errors.add_located([self.errors.located(file, key, cause)])
                continue
            self.components[name], self.homes[name] = table, part
            if path != self._main:
                self.declared_in[name] = path
                self.errors.attribute(key, file)


def _take_components(table: dict[str, Any]) -> dict[str, Any]:
    """What is no table stays, for the validator to refuse."""
    return table.pop("component") if isinstance(table.get("component"), dict) else {}


def _nearest_manifest() -> str:
    """The one in the working folder, or closest above it."""
    with suppress(FileNotFoundError):
        return next(filter(os.path.isfile, manifests_from(os.getcwd())), "")
    return ""
