"""A process-compose project: its top level, and how its processes wait for each other."""

import re
from typing import NamedTuple

from revl.core.errors import did_you_mean
from revl.importers.draft import MOST_COPIES, Draft, Table
from revl.importers.process_compose.files import read_project, with_bases
from revl.importers.process_compose.processes import (
    Kind,
    convert_process,
    env_file_entry,
    starts_by_itself,
)
from revl.importers.process_compose.values import ComposeSection
from revl.importers.references import REFERENCE, as_line, has_references, referenced_names
from revl.importers.source import Section
from revl.manifest.syntax.files import SourceValue
from revl.manifest.syntax.values import IDENTIFIER
from revl.manifest.templates import literal

_NUMBER = "PC_REPLICA_NUM"
_STARTED, _ENDED, _SUCCEEDED = (
    f"process_{word}" for word in ("started", "completed", "completed_successfully")
)
_CONDITIONS = (_STARTED, _ENDED, _SUCCEEDED, "process_healthy", "process_log_ready")
_DOT_ENV = env_file_entry(".env")
_NAME_OF_A_TASK = (
    r"(?i)(^|[-_. ])(init|setup|install|migrate|migrations?|seed|prepare|bootstrap)($|[-_. ])"
)


class _Process(NamedTuple):
    node: SourceValue
    copies: list[str]  # its own name, if it has no replicas
    starts: bool
    conditions: dict[str, str]  # by the name that it waits for


def convert_process_compose(path: str, with_override: bool) -> Draft:
    draft = Draft(path)
    _Project(draft, read_project(path, with_override, draft)).convert()
    return draft


class _Project:
    def __init__(self, draft: Draft, node: SourceValue) -> None:
        self._draft = draft
        self._top = top = ComposeSection(node, "", draft.top)
        if "services" in top and "processes" not in top:
            cause = "this is a Docker Compose file, and revl runs no containers"
            raise top.error("services", cause)
        shell = top.section("shell")
        top.shell = (shell.setting("shell_command", "bash"), shell.setting("shell_argument", "-c"))
        self._env = top.environment()
        top.template_values, top.set_by_file = _template_values(top), _changed_by(self._env)
        nodes = with_bases(Section(top.take("processes"), "processes."))
        self._processes = {name: self._survey(name, one) for name, one in nodes.items()}
        self._owners = {copy: name for name, one in self._processes.items() for copy in one.copies}
        self._owners |= {name: name for name in nodes}
        self._awaited: dict[str, set[str]] = {}  # the conditions on each process or copy
        for process in self._processes.values():
            for name, condition in process.conditions.items():
                self._awaited.setdefault(name, set()).add(condition)
        self._kinds = {name: self._kind(name) for name in nodes}
        self._shares_dot_env = not any(
            self._open(one).flag("is_dotenv_disabled") for one in nodes.values()
        )

    def convert(self) -> None:
        draft, top = self._draft, self._top
        if self._shares_dot_env:
            draft.top.keys["env_file"] = [_DOT_ENV]
        env = {name: top.template("environment", value, name) for name, value in self._env.items()}
        draft.top.set_env(env)
        first = self._add_env_commands()
        namespaces: dict[str, list[str]] = {}
        for name, process in self._processes.items():
            self._add(name, process, first)
            for namespace in self._namespaces(process.node):
                members = namespaces.setdefault(namespace, [])
                if process.starts:
                    members.append(name)
        for namespace, members in namespaces.items():
            if members:
                draft.add_target(namespace, members, draft.components[members[0]].place)
        _pass_over(top, "version", "extends", "disable_env_expansion", "ordered_shutdown")
        top.note_unread()

    def _open(self, node: SourceValue, number: int = 0) -> ComposeSection:
        """Opens a process's settings, with a new table of the manifest to fill."""
        process = self._top.like_this(node)
        values = {**process.template_values, **_template_values(process), _NUMBER: str(number)}
        process.template_values = values
        process.set_by_file = {*process.set_by_file, *_changed_by(process.environment())}
        return process

    def _survey(self, name: str, node: SourceValue) -> _Process:
        if has_references(name):
            raise node.place.error("the name of a process cannot hold a variable")
        process = self._open(node)
        if not 0 <= (count := process.number("replicas", 1)) <= MOST_COPIES:
            raise process.error("replicas", f"expected 0 to {MOST_COPIES}")
        copies = [f"{name}-{number:0{len(str(count))}}" for number in range(count)]
        needs, conditions = process.section("depends_on"), {}
        for other in needs.nodes:
            need = needs.section(other)
            conditions[other] = need.setting("condition")
            if conditions[other] not in ("", *_CONDITIONS):
                raise need.error("condition", f"expected one of {', '.join(_CONDITIONS)}")
        return _Process(
            node, copies if count > 1 else [name], starts_by_itself(process), conditions
        )

    def _kind(self, name: str) -> tuple[Kind, bool]:
        """Returns the kind, and whether it is a guess: the file does not say what ends."""
        known = self._processes[name]
        process = self._open(known.node)
        awaited = {one for copy in (name, *known.copies) for one in self._awaited.get(copy, ())}
        availability = process.section("availability")
        restart = availability.setting("restart")
        if process.flag("is_daemon"):
            return "daemon", False
        if awaited & {_ENDED, _SUCCEEDED}:
            return "task" if _SUCCEEDED in awaited else "lenient task", False
        probes = ("readiness_probe", "liveness_probe", "ready_log_line", "shutdown")
        if restart == "always" or any(key in process for key in probes):
            return "service", False
        if "" in awaited:
            return "lenient task", False
        if "schedule" in process or "mcp" in process:
            return "task", False
        is_task = re.search(_NAME_OF_A_TASK, name) and _STARTED not in awaited
        return "task" if is_task else "service", True

    def _add(self, name: str, known: _Process, first: list[str]) -> None:
        copies = {
            copy: self._convert_copy(name, known, number, first)
            for number, copy in enumerate(known.copies)
        }
        if len(copies) == 1:
            self._draft.add(name, copies[name])
            return
        is_awaited_alone = any(copy in self._awaited for copy in copies)
        # Only `run` can work the number out.
        keys = copies[known.copies[0]].keys
        needs_number = any(_NUMBER in str(keys.get(key)) for key in ("ready", "stop"))
        is_alike = not (is_awaited_alone or needs_number)
        if is_alike and self._draft.add_copies(name, copies, _NUMBER, "$((REVL_REPLICA - 1))"):
            return
        for copy, table in copies.items():
            self._draft.add(copy, table)
        self._draft.add_target(name, copies, known.node.place)

    def _convert_copy(self, name: str, known: _Process, number: int, first: list[str]) -> Table:
        process = self._open(known.node, number)
        table = process.table
        kind, is_guess = self._kinds[name]
        if not process.flag("is_dotenv_disabled") and not self._shares_dot_env:
            table.keys["env_file"] = [_DOT_ENV]
        convert_process(process, kind, {"PC_PROC_NAME": literal(name), _NUMBER: str(number)})
        if "run" not in table.keys and "up" not in table.keys:
            table.keys.pop("env_file", None)
        elif path := process.rendered("log_location"):
            if len(known.copies) > 1 and f"{{{_NUMBER}}}" not in path:
                path += f".{number}"
            path = path.replace(f"{{{_NUMBER}}}", str(number))
            table.keys["log_file"] = table.from_cwd(process.template("log_location", path))
        if is_guess and "run" in table.keys:
            table.note(table.place, name, "taken for a service; if it ends, use `up`")
        elif is_guess and "up" in table.keys:
            text = "taken for a task by its name; if it stays running, use `run`"
            table.note(table.place, name, text)
        self._link(process, known, first)
        process.number("replicas", 1)
        _pass_over(process, "extends", "namespace")
        process.note_unread()
        return table

    def _link(self, process: ComposeSection, known: _Process, first: list[str]) -> None:
        keys, needs = process.table.keys, process.section("depends_on")
        keys["needs"], keys["after"] = list(first), []
        for name, condition in known.conditions.items():
            needs.section(name).setting("condition")
            if (owner := self._owners.get(name)) is None:
                hint = did_you_mean(name, self._owners)
                raise needs.error(name, f"no process has this name{hint}")
            other, kind = self._processes[owner], self._kinds[owner][0]
            # process-compose does not start a disabled process for another's sake.
            keys["needs" if other.starts else "after"].append(name)
            probes = {"readiness_probe", "ready_log_line"} & Section(other.node).nodes.keys()
            if not condition and "task" in kind:
                needs.note(name, "has no condition, which process-compose takes as its end")
            elif condition == _STARTED and ("task" in kind or probes):
                needs.note(name, "now waits until that is up, not only started")
            elif condition in ("", _ENDED, _SUCCEEDED) and "task" not in kind:
                needs.note(name, "now waits until that is up, not until it has ended")
            elif condition == _ENDED and kind == "task":
                needs.note(name, "now waits for its success, as another process does")

    def _namespaces(self, node: SourceValue) -> list[str]:
        process = self._open(node)
        is_list = isinstance(process.take("namespace").value, list)
        names = process.texts("namespace") if is_list else [process.setting("namespace")]
        return [name for name in names if name]

    def _add_env_commands(self) -> list[str]:
        """A task for each variable of `env_cmds`, which every process needs."""
        commands = self._top.section("env_cmds")
        names = []
        for variable in commands.nodes:
            if not re.fullmatch(IDENTIFIER, variable):
                raise commands.error(variable, "is not a variable's name")
            line = as_line(commands.command(variable, commands.text(variable)))
            table = Table(commands.place_of(variable))
            up = f"""printf '{variable}=%s\\n' "$({line})" >> "$REVL_OUTPUT\""""
            table.keys = {"up": up, "outputs": [variable]}
            text = "the boot now fails unless this prints one line"
            table.note(table.place, commands.label(variable), text)
            names.append(f"env-{variable}")
            self._draft.add(names[-1], table)
        return names


def _template_values(section: ComposeSection) -> dict[str, str]:
    values = section.section("vars")
    plain = [name for name, node in values.nodes.items() if isinstance(node.value, str)]
    return {name: values.text(name) for name in plain}


def _changed_by(env: dict[str, str]) -> list[str]:
    """The variables that do more than hand on the value from outside."""
    return [
        name
        for name, value in env.items()
        if not (re.fullmatch(REFERENCE, value) and referenced_names(value)[:1] == [name])
    ]


def _pass_over(section: Section, *keys: str) -> None:
    """Keys that are dealt with elsewhere or that revl honours anyway, and those for anchors."""
    for key in (*keys, *(key for key in section.nodes if key.startswith("x-"))):
        section.take(key)
