"""Turns one validated table into the model, and refuses keys that could have no effect."""

import math
import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from revl.core.planner.capability import MODES, Use
from revl.manifest.model import NO_VARIABLES, Component, Probe, Step, Variables
from revl.manifest.syntax import rules
from revl.manifest.syntax.env_file import Assignment, parse_env_file
from revl.manifest.syntax.errors import ErrorList, Key, ManifestError
from revl.manifest.syntax.files import read_file, shown_path
from revl.manifest.syntax.sources import digest_of
from revl.manifest.syntax.values import KINDS_FOLDER, split_version
from revl.manifest.templates import size_of

Table = Mapping[str, Any]

_ADVICE = {
    "timeout": "; the wait for a service is `ready.timeout`",
    "down": "; a service is stopped by `stop` or `stop_signal`",
}
# Each component holds its own copy of the env files that it names.
_MOST_ENV_FILE_BYTES = 32 * 2**20
_BYTES_PER_LINE = 64
# The other keys that are named like a field are that field.
_WORKED_OUT = ("needs", "after", "replicas", "ports", "watch", "ready", "health")
_COPIED = frozenset(Component._fields).difference(_WORKED_OUT)


class Home(NamedTuple):
    """What an included manifest gives its own components."""

    key: Key = ()
    folder: str = ""  # from the main manifest's
    env: Variables = NO_VARIABLES
    packages: Sequence[str] = ()  # which the whole stack gets


MAIN = Home()


class Builder:
    def __init__(self, folder: str, errors: ErrorList, invalid: set[Key]) -> None:
        self.sources: dict[str, str] = {}  # the digest of each env file
        self.assignments: dict[Key, list[Assignment]] = {}  # by the table that names the files
        self._env_file_bytes = 0
        self._folder = folder
        self._errors = errors
        # A table that lost a invalid key would otherwise be blamed for lacking it.
        self._incomplete = {key[:-1] for key in invalid} | invalid
        self._env_files: dict[tuple[str, str], list[Assignment]] = {}

    def with_server(
        self, name: str, table: Table, home: Home, image_packages: Sequence[str] | None
    ) -> Table:
        """The table, with what its `use` stands for. Only Compose gives `image_packages`."""
        if "use" not in table:
            return table
        from revl.manifest.kinds.expansion import expanded
        from revl.manifest.kinds.loader import load_kind, path_of

        key, folder = ("component", name), self._folder_of(home)
        self._check_companions(key, table, {"tty": rules.COMPANIONS["tty"]})
        self._check_companions((*key, "with"), table.get("with", {}), rules.SERVER_COMPANIONS)
        use, version = split_version(table["use"])
        path = path_of(use, folder)
        try:
            file = load_kind(path, self._note_kind_file)
            return expanded(key, table, file, version, folder, self._errors, image_packages)
        except ManifestError as refusal:
            if os.path.isfile(path):
                self._errors.add_located(refusal.errors)
            else:
                self._errors.add((*key, "use"), str(refusal))
        self._incomplete |= {key, (*key, "ready")}
        return table

    def _note_kind_file(self, path: str) -> None:
        if os.path.dirname(path) != KINDS_FOLDER:
            self.sources[path] = digest_of(path)

    def component(self, name: str, table: Table, home: Home) -> Component:
        key = ("component", name)
        if "server" in table:
            steps = tuple(map(_step, table["step"]))
        elif "step" in table:
            steps = self.steps((*key, "step"), table["step"])
            misplaced = [word for word in table if word in rules.NOT_BESIDE_A_LIST]
            for word in misplaced:
                self._errors.add((*key, word), "belongs on one of the steps, as there is a list")
            table = {word: table[word] for word in table if word not in misplaced}
        else:
            steps = (_step(table),) if "up" in table else ()
        self._check_companions(key, table, rules.COMPANIONS)
        uses = (*(_uses(table) or ()), *(use for step in steps for use in step.uses or ()))
        fields = {word: table[word] for word in table if word in _COPIED}
        if "ports" in table:
            fields["ports"] = tuple(variable for variable, _ in table["ports"])
        if table.get("watch"):
            fields |= self._watch((*key, "watch"), table, steps)
        if "max_restarts" in table and table.get("restart") == "never":
            self._errors.add((*key, "max_restarts"), 'has no effect with restart = "never"')
        inherited: list[Assignment] = []
        if home.key and any(word in table for word in rules.COMPANIONS["env"]):
            fields |= {"folder": home.folder} if home.folder else {}
            fields |= {"included_env": home.env} if home.env else {}
            inherited = self._counted((*home.key, "env_file"), self.assignments[home.key])
        if "env_file" in table or inherited:
            self.assignments[key] = list(inherited)
            fields |= self.env_files(key, table.get("env_file", ()), home)
            fields["env_file_lines"] = tuple(fields["env_file_lines"])
        for word in ("ready", "health"):
            if word in table:
                fields[word] = self._probe((*key, word), table[word], "run" in table)
        return Component(name, steps=steps, uses=tuple(dict.fromkeys(uses)), **fields)

    def steps(self, key: Key, tables: Sequence[Table]) -> tuple[Step, ...]:
        labels = set()
        for position, table in enumerate(tables):
            if rules.REQUIRED_IN_A_STEP in table:
                self._check_companions((*key, position), table, rules.STEP_COMPANIONS)
            elif (*key, position) not in self._incomplete:
                self._errors.add((*key, position), "a step needs an `up` command")
            if "name" in table and table["name"] in labels:
                self._errors.add((*key, position, "name"), "an earlier step has this name")
            labels.add(table.get("name"))
        return tuple(_step({"up": "", **table}) for table in tables)

    def env_files(
        self, table: Key, files: Sequence[tuple[str, bool, str]], home: Home = MAIN
    ) -> dict[str, Any]:
        """The fields of a component, or of the settings, that these files give."""
        key, found = (*table, "env_file"), self.assignments.setdefault(table, [])
        for written, optional, dialect in files:
            path = os.path.join(self._folder_of(home), written)
            if path not in self.sources:
                self.sources[path] = digest_of(path)
            if not os.path.exists(path):
                if not optional:
                    advice = f'create it, or write {{ path = "{written}", optional = true }}'
                    self._errors.add(key, f"{shown_path(path)} does not exist; {advice}")
                continue
            try:
                if (path, dialect) not in self._env_files:
                    parsed = parse_env_file(read_file(path), shown_path(path), dialect)
                    self._env_files[path, dialect] = parsed
                found += self._counted(key, self._env_files[path, dialect])
            except ManifestError as refusal:
                for error in refusal.errors:
                    self._errors.add(key, str(error))
        lines = found if any(one.depends_on_quotes for one in found) else ()
        return {
            "env_file_values": {one.name: one.value for one in found},
            "env_file_lines": [f"{one.name}={one.template}" for one in lines],
        }

    def _folder_of(self, home: Home) -> str:
        return os.path.normpath(os.path.join(self._folder, home.folder))

    def _watch(self, key: Key, table: Table, steps: Sequence[Step]) -> dict[str, Any]:
        is_complete = not any(one[:2] == key[:2] for one in self._incomplete)
        if table["watch"] is True:
            if is_complete and not any(step.inputs for step in steps):
                advice = 'give it `inputs`, or list the files, as in watch = ["src"]'
                self._errors.add(key, f"true follows `inputs`, and it has none; {advice}")
            return {"watches_inputs": True}
        if is_complete and "run" not in table:
            advice = "for a task, list the files in `inputs` and write watch = true"
            self._errors.add(key, f"a list of files restarts `run`, and there is none; {advice}")
        return {"watch": table["watch"]}

    def _counted(self, key: Key, lines: list[Assignment]) -> list[Assignment]:
        """Nothing once the env files are too large together."""
        if self._env_file_bytes > _MOST_ENV_FILE_BYTES:
            return []
        self._env_file_bytes += sum(size_of(x.name + x.template) + _BYTES_PER_LINE for x in lines)
        if self._env_file_bytes > _MOST_ENV_FILE_BYTES:
            limit = f"the limit of {_MOST_ENV_FILE_BYTES // 2**20} MiB"
            advice = "name a shared file once, at the top level"
            self._errors.add(key, f"with this, the env files come to more than {limit}; {advice}")
        return lines

    def _check_companions(self, key: Key, table: Table, needed: Table) -> None:
        if key in self._incomplete:
            return
        for word in table:
            if word in needed and not any(other in table for other in needed[word]):
                wanted = " or ".join(f"`{other}`" for other in needed[word])
                advice = _ADVICE.get(word, "") if "run" in table else ""
                self._errors.add((*key, word), f"has no effect without {wanted}{advice}")
            if missing := [f"`{x}`" for x in rules.NEEDS_ALL.get(word, ()) if x not in table]:
                self._errors.add((*key, word), f"has no effect without {' and '.join(missing)}")
            others, why = rules.EXCLUSIONS.get(word, ((), ""))
            for other in others:
                if other in table and "server" not in table:
                    self._errors.add((*key, other), f"cannot be used with `{word}`; {why}")

    def _probe(self, key: Key, table: Table, has_run: bool) -> Probe | None:
        kinds = [kind for kind in rules.PROBES[str(key[-1])] if kind in table]
        if len(kinds) > 1:
            self._errors.add(key, f"takes one probe, but has {' and '.join(kinds)}")
        elif not kinds and key not in self._incomplete:
            self._errors.add(key, f"needs one of {', '.join(rules.PROBES[str(key[-1])])}")
        if len(kinds) != 1:
            return None
        self._check_companions(key, table, rules.PROBE_COMPANIONS)
        if kinds[0] == "uptime" and float(table["uptime"]) >= table.get("timeout", math.inf):
            self._errors.add((*key, "timeout"), "must be longer than `uptime`")
        if kinds[0] in rules.PROBES_OF_RUN and not has_run and key[:-1] not in self._incomplete:
            self._errors.add((*key, kinds[0]), "has no effect without `run`")
        options = {word: value for word, value in table.items() if word != kinds[0]}
        return Probe(kinds[0], table[kinds[0]], **options)


def _uses(table: Table) -> tuple[Use, ...] | None:
    modes = [mode for mode in MODES if mode in table]
    return tuple(Use(mode, path) for mode in modes for path in table[mode]) if modes else None


def _step(table: Table) -> Step:
    return Step(uses=_uses(table), **{word: table[word] for word in Step._fields if word in table})
