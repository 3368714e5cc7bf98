"""A supervisord configuration, as supervisord 4 runs it."""

import os
import re
import shlex
from typing import NamedTuple

from revl.importers.draft import ENDLESS, MOST_COPIES, Draft, Table
from revl.importers.references import (
    REFERENCE,
    Command,
    has_references,
    preceded,
    reference,
    rewritten,
)
from revl.importers.supervisord.files import IniSection, read_sections
from revl.manifest.syntax.files import SourceValue
from revl.manifest.syntax.values import stop_signal
from revl.manifest.templates import literal

_PRIORITY = 999
_NAME = "SUPERVISOR_PROCESS_NAME"
_NO_FILE = r"(?i)|auto|none|off|/dev/(null|std(out|err)|fd/[12])|/proc/(self|1)/fd/[12]"
_QUOTED = r"""\\.|"(?:\\.|[^"\\])*"|'[^']*'"""
_OTHER_SECTIONS = {
    "eventlistener": "not carried over: revl sends no events to a listener",
    "fcgi-program": "not carried over: revl opens no FastCGI socket",
}


class _Shared(NamedTuple):
    """What [supervisord] gives to every program."""

    env: dict[str, str]
    user: str
    directory: str
    umask: str


class _Group(NamedTuple):
    name: str
    priority: int


def convert_supervisord(path: str) -> Draft:
    draft = Draft(path)
    sections = read_sections(path, draft)
    shared = _read_shared(draft, sections.pop("supervisord", SourceValue(None, draft.top.place)))
    groups = _read_groups(draft, sections)
    ranks: dict[str, tuple[int, int]] = {}
    members: dict[str, list[str]] = {}
    for title, node in sections.items():
        kind, _, program = (part.strip() for part in title.partition(":"))
        if kind == "program":
            priority = IniSection(node).number("priority", _PRIORITY)
            group = groups.get(program, _Group(program, priority))
            names = _add_program(draft, node, program, group.name, shared)
            ranks |= dict.fromkeys(names, (group.priority, priority))
            if program in groups or len(names) > 1:
                members.setdefault(group.name, []).extend(names)
        elif kind != "group":
            text = _OTHER_SECTIONS.get(kind, "not carried over")
            draft.top.note(node.place, f"[{title}]", text)
    # supervisord starts them in this order, but none waits for another.
    draft.components = {
        name: draft.components[name] for name in sorted(ranks, key=ranks.__getitem__)
    }
    if len(set(ranks.values())) > 1:
        draft.advice = "They start together, in order of priority. Use `needs` to make one wait."
    for name, names in members.items():
        draft.add_target(name, names, draft.components[names[0]].place)
    return draft


def _read_shared(draft: Draft, node: SourceValue) -> _Shared:
    section = IniSection(node, "[supervisord] ", draft.top)
    env = section.environment()
    draft.top.set_env({"SUPERVISOR_ENABLED": "1"} | section.templates(env))
    if in_foreground := section.flag("nodaemon"):
        section.note("nodaemon", "run `revl boot --foreground` for that")
    # supervisord applies these two only when it goes into the background.
    directory, umask = ("", "") if in_foreground else (_path(section, "directory"), _umask(section))
    shared = _Shared(env, section.expanded("user"), directory, umask)
    section.note_unread("settings of supervisord itself, not carried over")
    return shared


def _read_groups(draft: Draft, sections: dict[str, SourceValue]) -> dict[str, _Group]:
    """Returns each program's group, by the program's name."""
    groups: dict[str, _Group] = {}
    for title, node in sections.items():
        if title.startswith("group:"):
            section = IniSection(node, f"[{title}] ", draft.top)
            group = _Group(title[6:].strip(), section.number("priority", _PRIORITY))
            for program in filter(None, map(str.strip, section.setting("programs").split(","))):
                if not {f"program:{program}", f"fcgi-program:{program}"} & sections.keys():
                    raise section.error("programs", f"there is no [program:{program}]")
                if groups.setdefault(program, group) != group:
                    text = f"{program} runs once, in the group {groups[program].name}"
                    section.note("programs", text)
            section.note_unread()
    return groups


def _add_program(
    draft: Draft, node: SourceValue, program: str, group: str, shared: _Shared
) -> list[str]:
    """Returns the components that it became."""

    def opened(number: int = 0, count: int = 1) -> IniSection:
        section = IniSection(node)
        numbers = {"numprocs": count, "process_num": number}
        section.names = {"program_name": program, "group_name": group, **numbers}
        return section

    first = opened()
    count, start = first.number("numprocs", 1), first.number("numprocs_start")
    if not 0 <= count <= MOST_COPIES:
        raise first.error("numprocs", f"expected 0 to {MOST_COPIES}")
    if not count:
        draft.top.note(first.place_of("numprocs"), "numprocs", f"is 0, so {program} is left out")
    copies: dict[str, Table] = {}
    for number in range(start, start + count):
        section = opened(number, count)
        name = section.setting("process_name", "%(program_name)s")
        name = program if "%(" in name else name  # the default, after a variable that is unset
        if name in copies:
            raise section.error("process_name", "needs %(process_num)s, as numprocs is over 1")
        copies[name] = section.table
        _convert_process(section, {_NAME: name, "SUPERVISOR_GROUP_NAME": group}, shared)
    if count == 1:
        draft.add(program, *copies.values())
    elif not _add_as_replicas(draft, first, program, copies, start):
        for name, table in copies.items():
            draft.add(name if name not in draft.components else f"{program}-{name}", table)
        return list(draft.components)[len(draft.components) - count :]
    return [program]


def _add_as_replicas(
    draft: Draft, section: IniSection, program: str, copies: dict[str, Table], start: int
) -> bool:
    pattern = re.sub(r"%\(process_num\)(\d*)[sd]", r"%\1d", section.text("process_name"))
    pattern = re.sub(
        r"%\((program_name|group_name)\)s", lambda x: str(section.names[x[1]]), pattern
    )
    if not copies or pattern.count("%") != 1 or not re.fullmatch(r"\w[\w.%-]*|%[\w.-]*", pattern):
        return False
    value = f'"$(printf {pattern} $((REVL_REPLICA + {start - 1})))"'.replace("+ -", "- ")
    return draft.add_copies(program, copies, _NAME, value)


def _convert_process(section: IniSection, given: dict[str, str], shared: _Shared) -> None:
    table = section.table
    for key in ("priority", "numprocs", "numprocs_start"):
        section.number(key)
    env = section.environment()
    given = {name: literal(value) for name, value in given.items() if name not in shared.env}
    table.set_env(given | section.templates(env, shared.env))
    # Later values see these, so one that is plain text can be filled in now.
    known = shared.env | env
    plain = {f"ENV_{name}": value for name, value in known.items() if not has_references(value)}
    section.names = {**section.names, **plain}
    if not section.flag("autostart", True):
        table.keys["autostart"] = False
    if directory := _path(section, "directory", shared.directory) or shared.directory:
        table.keys["cwd"] = section.template("directory", directory, known)
    if user := section.expanded("user") or shared.user:
        table.keys["user"] = section.template("user", user, known)
        if user not in ("root", "0") and not {"HOME", "USER"} <= known.keys():
            section.note("user", "revl also sets HOME, USER and LOGNAME for this user")
    command = _command(section)
    section.require("command", section.expanded("command"), known)
    if umask := _umask(section) or shared.umask:
        command = preceded(command, f"umask {umask}")
    _convert_lifetime(section, command)
    _convert_logs(section, known, shared.directory)
    section.note_unread()


def _command(section: IniSection) -> Command:
    """supervisord fills in variables, splits the result into words, and runs no shell."""
    text = section.expanded("command")
    # Outside quotes a value may hold several words, which this mark passes on to the shell.
    marked = re.sub(rf"({_QUOTED})|{REFERENCE}", lambda x: x[1] or f"\0*{x[0][1:]}", text)
    try:
        words = shlex.split(marked)
    except ValueError as error:
        raise section.error("command", str(error).lower()) from None
    if not words:
        raise section.error("command", "is missing")
    if not has_references(text):
        return words

    def variable(written: str) -> str:
        required = f"{written.removeprefix('*')[:-1]}?}}"
        return required if written.startswith("*") else f'"{required}"'

    return " ".join(rewritten(word, shlex.quote, variable) or "''" for word in words)


def _convert_lifetime(section: IniSection, command: Command) -> None:
    keys = section.table.keys
    restart = "on-failure"
    if section.setting("autorestart", "unexpected").lower() != "unexpected":
        restart = "always" if section.flag("autorestart") else "never"
    seconds = section.number("startsecs", 1)
    if section.setting("exitcodes", "0") != "0" and restart != "always":
        section.note("exitcodes", "only 0 counts as a clean exit")
    if restart == "never" and not seconds:
        keys["up"] = command
        section.note("startsecs", "taken for a task; if it stays running, rename up to run")
        return
    keys["run"] = command
    if seconds > 0:
        keys["ready"] = {"uptime": seconds} | ({"timeout": seconds + 30} if seconds > 30 else {})
    if restart != "never":
        keys["restart"] = restart
    if restart == "on-failure":
        keys["max_restarts"] = ENDLESS
    if "startretries" in section:
        section.note("startretries", "revl has no separate limit for failed starts")
    if "stopsignal" in section:
        name = section.setting("stopsignal", "TERM")
        is_number = re.fullmatch("[0-9]{1,2}", name)
        try:
            keys["stop_signal"] = stop_signal(int(name) if is_number else name)
        except ValueError as error:
            raise section.error("stopsignal", str(error)) from None
    if "stopwaitsecs" in section:
        keys["stop_timeout"] = section.number("stopwaitsecs", 10)
    for key in ("stopasgroup", "killasgroup"):
        if not section.flag(key, True):
            section.note(key, "revl signals the whole process group")


def _convert_logs(section: IniSection, known: dict[str, str], base: str) -> None:
    is_merged = section.flag("redirect_stderr")
    files = {}
    for key in ("stdout_logfile", "stderr_logfile"):
        if (path := section.expanded(key)).lower() == "syslog":
            section.note(key, "revl does not write to syslog")
        elif not re.fullmatch(_NO_FILE, path):
            files[key] = _path(section, key, base)
        if section.nodes.get(f"{key}_maxbytes", (None,))[0] == "0":
            section.take(f"{key}_maxbytes")  # no rotation, as in revl
    for key, path in list(files.items())[:1]:
        section.table.keys["log_file"] = section.table.from_cwd(section.template(key, path, known))
        if len(set(files.values())) > 1:
            section.note("stderr_logfile", "both streams go to the file of stdout_logfile")
        elif len(files) == 1 and not is_merged:
            section.note(key, "both streams go to this file")


def _path(section: IniSection, key: str, base: str = "") -> str:
    """Relative if it is within this folder, so that the manifest works in another checkout."""
    if not (path := section.expanded(key)):
        return ""
    if path.startswith("~/"):
        path = reference("${HOME}") + path[1:]
    path = path if path.startswith("\0") else os.path.join(base, path)
    return f"{path}/".removeprefix(f"{os.getcwd()}/").removesuffix("/") or "."


def _umask(section: IniSection) -> str:
    if not re.fullmatch("[0-7]{0,4}", umask := section.setting("umask")):
        raise section.error("umask", "expected an octal number, such as 022")
    return umask
