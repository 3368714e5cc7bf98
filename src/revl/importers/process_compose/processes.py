"""One process of a process-compose file as a component, apart from its needs."""

import os
import re
from typing import Any, Literal

from revl.importers.draft import ENDLESS
from revl.importers.process_compose.values import ComposeSection
from revl.importers.references import (
    Command,
    as_command,
    as_line,
    as_shell_word,
    has_references,
    preceded,
    rewritten,
    shown,
)
from revl.manifest.syntax import values

# A lenient task is one whose failure holds nothing up.
Kind = Literal["service", "task", "lenient task", "daemon"]

_RESTARTS = ("no", "always", "on_failure", "exit_on_failure")
# process-compose follows these redirects, and revl does not.
_REDIRECTS = [301, 302, 303, 307, 308]
_ONLY_BY_NAME = {
    "is_foreground": "starts only when named; `revl exec NAME` runs it in your terminal",
    "schedule": "revl has no schedules, so it runs only when named",
    "mcp": "is no MCP tool any more, and runs only when named",
}


def starts_by_itself(process: ComposeSection) -> bool:
    is_disabled = process.flag("is_disabled", process.flag("disabled"))
    reasons = [key for key in ("schedule", "mcp") if key in process]
    if process.flag("is_foreground"):
        reasons.append("is_foreground")
    for key in reasons:
        process.note(key, _ONLY_BY_NAME[key])
        is_disabled = True
    return not is_disabled


def convert_process(process: ComposeSection, kind: Kind, given: dict[str, str]) -> None:
    """`given` are the variables that process-compose adds."""
    table = process.table
    if "description" in process:
        table.keys["description"] = shown(process.rendered("description"))
    if not starts_by_itself(process):
        table.keys["autostart"] = False
    if (command := _command(process)) is None:
        process.note("command", "is missing, so this only names its needs")
        return
    if cwd := process.rendered("working_dir"):
        table.keys["cwd"] = process.template("working_dir", cwd)
    table.set_env(given)
    for name, value in process.environment().items():
        rendered = process.rendered("environment", value)
        table.set_env({name: process.template("environment", rendered, name)})
    _env_file(process, cwd)
    if kind == "service":
        _service(process, command)
    elif kind == "daemon":
        _daemon(process, command)
    else:
        _task(process, command, is_lenient=kind == "lenient task")
    _watch(process, kind)
    for key in ("is_tty", "is_interactive"):
        if process.flag(key) and kind == "service":
            table.keys["tty"] = True
        elif process.flag(key):
            process.note(key, "not carried over: only a service gets a terminal")
    if process.flag("is_elevated"):
        process.note("is_elevated", 'runs without sudo; add user = "root", and boot as root')


def _command(process: ComposeSection) -> Command | None:
    is_plain = process.flag("is_template_disabled")
    if process.text("command").strip():
        text = process.text("command") if is_plain else process.rendered("command")
        return process.command("command", text)
    return as_command(words) if (words := process.texts("entrypoint")) else None


def env_file_entry(path: str) -> dict[str, str | bool]:
    return {"path": path, "optional": True, "format": "godotenv"}


def _env_file(process: ComposeSection, cwd: str) -> None:
    if not (written := process.text("env_file")):
        return
    if has_references(path := os.path.normpath(os.path.join(cwd, written))):
        process.note("env_file", "not carried over: its path holds a variable")
        return
    process.table.keys.setdefault("env_file", []).append(env_file_entry(path))
    process.note("env_file", "your environment and the top-level `env` now win over this file")


def _positive(section: ComposeSection, key: str, default: int = 0) -> int:
    return max(section.number(key), 0) or default


def _restart(availability: ComposeSection) -> str:
    restart = availability.setting("restart", "no").replace("-", "_")  # as early versions had it
    if restart not in _RESTARTS:
        raise availability.error("restart", f"expected one of {', '.join(_RESTARTS)}")
    if availability.flag("exit_on_end"):
        text = "the stack stays up after it; `revl run -- COMMAND` ends with a command"
        availability.note("exit_on_end", text)
    if "backoff_seconds" in availability:
        availability.note("backoff_seconds", "revl waits 0.1s, doubling up to 10s")
    return restart


def _service(process: ComposeSection, command: Command) -> None:
    keys = process.table.keys
    keys["run"] = command
    availability = process.section("availability")
    restart = _restart(availability)
    if restart == "exit_on_failure":
        availability.note("restart", "a crash ends the stack only under `revl boot --foreground`")
    elif restart != "no":
        keys["restart"] = restart.replace("_", "-")
        if most := _positive(availability, "max_restarts"):
            keys["max_restarts"] = min(most, ENDLESS)
            availability.note("max_restarts", "now counts restarts in a row, not in all")
        elif restart == "on_failure":
            keys["max_restarts"] = ENDLESS
    if "readiness_probe" in process:
        _readiness(process.section("readiness_probe"), has_health=True)
    elif line := process.text("ready_log_line"):
        pattern = rewritten(line, lambda text: re.escape(text).replace("\\ ", " "), lambda _: ".*")
        keys["ready"] = {"log": pattern, "timeout": "24h"}  # process-compose waits without a limit
        if has_references(line):
            process.note("ready_log_line", "any text now matches in place of its variables")
    if "liveness_probe" in process:
        process.note(
            "liveness_probe", "left out: it only logged, and `health` would stop the service"
        )
    shutdown = process.section("shutdown")
    if "command" in shutdown:
        keys["stop"] = shutdown.command("command", shutdown.text("command"))
    if number := shutdown.number("signal"):
        try:
            keys["stop_signal"] = values.stop_signal(number)
        except ValueError:
            raise shutdown.error("signal", f"no signal has the number {number}") from None
    if seconds := _positive(shutdown, "timeout_seconds"):
        keys["stop_timeout"] = seconds
    if shutdown.flag("parent_only"):
        shutdown.note("parent_only", "revl signals the whole process group")


def _daemon(process: ComposeSection, command: Command) -> None:
    keys = process.table.keys
    keys["up"] = command
    text = "`up` must return, and nothing watches the daemon; `run` with `pid_file` would"
    process.note("is_daemon", text)
    shutdown = process.section("shutdown")
    if "command" in shutdown:
        keys["down"] = shutdown.command("command", shutdown.text("command"))
        keys["down_timeout"] = _positive(shutdown, "timeout_seconds", 10)
        keys["volatile"] = True
    if "readiness_probe" in process:
        _readiness(process.section("readiness_probe"), has_health=False)


def _task(process: ComposeSection, command: Command, is_lenient: bool) -> None:
    keys = process.table.keys
    availability = process.section("availability")
    restart = _restart(availability)
    if restart == "on_failure":
        keys["retries"] = min(_positive(availability, "max_restarts", ENDLESS), ENDLESS)
    elif restart == "always":
        availability.note("restart", "it runs once, as others wait for its end")
    codes = process.texts("success_exit_codes")
    if not all(re.fullmatch("[0-9]{1,3}", code) for code in codes):
        raise process.error("success_exit_codes", "expected numbers from 0 to 255")
    if is_lenient and restart in ("no", "always"):
        command = f"{as_line(command)} || true"
    elif codes:
        passes = f'case $code in {"|".join(codes)}) ;; *) exit "$code" ;; esac'
        command = f"{as_line(command)} || {{ code=$?; {passes}; }}"
    elif is_lenient and restart == "on_failure":
        availability.note("restart", "if the last try fails, the boot fails")
    keys["up"] = command


def _readiness(probe: ComposeSection, has_health: bool) -> None:
    """process-compose keeps probing, and stops a process that fails, so it is `health` too."""
    check: dict[str, Any]
    if "exec" in probe:
        check = {"command": _probe_command(probe.section("exec"))}
    elif "http_get" in probe:
        check = _http_probe(probe.section("http_get"))
    else:
        probe.note("exec", "there is neither this nor http_get, so it is ready once started")
        return
    every = _positive(probe, "period_seconds", 10)
    failures = _positive(probe, "failure_threshold", 3)
    attempt = _positive(probe, "timeout_seconds", 1)
    probe.take("success_threshold")  # it has no effect in process-compose either
    timeout = _positive(probe, "initial_delay_seconds") + max(every, attempt) * failures
    keys = probe.table.keys
    keys["ready"] = check | {"timeout": min(timeout, values.MOST_SECONDS)}
    if has_health:
        # A check may take as long as the time between two.
        keys["health"] = check | {"every": max(every, attempt), "failures": min(failures, ENDLESS)}
        if attempt > every:
            probe.note("period_seconds", "`health.every` is the longer timeout_seconds")


def _probe_command(section: ComposeSection) -> Command:
    if not (text := section.rendered("command")).strip():
        raise section.error("command", "is missing")
    command = section.command("command", text)
    if folder := section.text("working_dir"):
        folder = folder if folder.startswith("\0") else section.table.from_cwd(folder)
        return preceded(command, f"cd -- {as_shell_word(folder)}")
    return command


def _http_probe(section: ComposeSection) -> dict[str, Any]:
    def part(key: str, default: str = "") -> str:
        template = section.template(key, section.rendered(key))
        return re.sub(r"^(\$\{\w+:-)\}$", rf"\g<1>{default}}}", template) or default

    host, port = part("host", "127.0.0.1"), part("port")
    host = f"[{host}]" if host.count(":") > 1 and host[0] not in "[$" else host
    address = f"{host}:{port}" if port else host
    url = f"{part('scheme', 'http')}://{address}/{part('path').lstrip('/')}"
    check: dict[str, Any] = {"http": url}
    if status := section.number("status_code"):
        check["status"] = [status] if 200 < status < 400 else [200, *_REDIRECTS]
        if not 200 <= status < 400:
            section.note("status_code", "is taken as 200, as process-compose takes it")
    return check


def _watch(process: ComposeSection, kind: Kind) -> None:
    if "watch" not in process or kind == "daemon":
        return
    if not isinstance(process.nodes["watch"].value, dict):
        process.note("watch", "not carried over: process-compose takes a table with `paths`")
        return
    watch = process.section("watch")
    globs = []
    for entry in watch.sections("paths"):
        path = entry.text("path", ".")
        patterns = [one if "/" in one else f"**/{one}" for one in entry.texts("include")]
        globs += [os.path.normpath(os.path.join(path, one)) for one in patterns or [""]]
    try:
        if any(map(has_references, globs)):
            raise ValueError("a path holds a variable")
        values.input_paths(globs)
    except ValueError as error:
        watch.note("paths", f"not carried over: {error}")
        return
    as_task = {"inputs": globs, "watch": True}
    process.table.keys |= {"watch": globs} if kind == "service" else as_task
