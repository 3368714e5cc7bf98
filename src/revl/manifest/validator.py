"""Holds a parsed document to its shape, and words what pydantic finds."""

from collections.abc import Mapping
from functools import cache
from typing import Any, cast

from pydantic import TypeAdapter, ValidationError

from revl.manifest import schema
from revl.manifest.errors import ErrorList, Key, format_key
from revl.manifest.values import describe

# How Compose, process-compose, supervisord and systemd spell revl's keys.
_PEER_SPELLINGS = {
    "component": "components services service processes process program programs tasks daemons",
    "needs": "depends_on depends dependencies deps requires after wants",
    "run": "command cmd exec entrypoint exec_start start",
    "up": "command cmd run do",
    "down": "undo cleanup rollback teardown",
    "env": "environment",
    "env_file": "env_files dotenv",
    "cwd": "working_dir workdir directory dir working_directory",
    "ready": "readiness_probe readiness wait_for",
    "health": "healthcheck health_check liveness_probe",
    "restart": "autorestart availability restart_policy",
    "stop": "shutdown exec_stop",
    "stop_signal": "stopsignal signal",
    "stop_timeout": "stop_grace_period stopwaitsecs",
    "step": "steps",
    "command": "exec test cmd",
    "http": "http_get url",
    "tcp": "port",
    "every": "interval period_seconds",
    "failures": "retries failure_threshold",
    "timeout": "timeout_seconds",
}
_EXPECTED = {"dict_type": "a table", "list_type": "a list of tables", "bool_type": "true or false"}
_EXAMPLES = {
    "component": "; write each as [component.NAME]",
    "ready": ", as in ready = { tcp = 8000 }",
    "health": ", as in health = { tcp = 8000 }",
    "env": ', as in env = { NAME = "value" }',
    "step": "; write each under a header in double brackets",
}


@cache
def _adapter(table: type) -> TypeAdapter[Any]:
    return TypeAdapter(table)


def validate(document: dict[str, Any], table: type, errors: ErrorList) -> tuple[Any, set[Key]]:
    """The document with its values parsed, and the keys that were invalid.

    Those are left out, so that the later checks can still report on the rest.
    """
    try:
        return _adapter(table).validate_python(document), set()
    except ValidationError as failure:
        found = failure.errors(include_url=False)
    invalid: set[Key] = set()
    for error in found:
        key = error["loc"][:-1] if error["loc"][-1] == "[key]" else error["loc"]
        errors.add(key, _cause(key, error, table, errors))
        invalid.add(key)
    for key in sorted(invalid, key=len, reverse=True):
        holder: Any = document
        for part in key[:-1]:
            holder = holder[part]
        if isinstance(holder, list):
            holder[cast(int, key[-1])] = {}
        else:
            del holder[key[-1]]
    return _adapter(table).validate_python(document), invalid


def _cause(key: Key, error: Mapping[str, Any], top: type, errors: ErrorList) -> str:
    kind = error["type"]
    if kind == "extra_forbidden":
        return _unknown_key(key, error["input"], top, errors)
    if kind == "value_error":
        return str(error["ctx"]["error"])
    if kind == "literal_error":
        return f"expected {error['ctx']['expected']}, not {error['input']!r}"
    if kind in _EXPECTED:
        example = _EXAMPLES.get(str(key[-1]), "")
        return f"expected {_EXPECTED[kind]}, not {describe(error['input'])}{example}"
    return str(error["msg"])


def _unknown_key(key: Key, value: Any, top: type, errors: ErrorList) -> str:
    table: type
    if len(key) == 1:
        table = top
    elif isinstance(key[-2], int):
        table = schema.StepTable
    elif len(key) == 3:
        table = schema.ComponentTable
    elif key[-2] == "with":
        table = schema.ServerTable
    else:
        table = schema.ReadyTable if key[-2] == "ready" else schema.HealthTable
    word, known = str(key[-1]), list(table.__annotations__)
    for right, spellings in _PEER_SPELLINGS.items():
        if right in known and word.lower().replace("-", "_") in spellings.split():
            task = " (or 'up', for a command that ends)" if right == "run" else ""
            return f"unknown key; did you mean '{right}'{task}?"
    if table is schema.ComponentTable and word in ("teardown", "component"):
        return "unknown key here; top-level keys go before the first [table]"
    hint = errors.suggest(word, (right for right in known if _is_slip(word.lower(), right)))
    if table is schema.ComponentTable and isinstance(value, dict) and not hint:
        quoted = format_key(("component", f"{key[1]}.{word}"))
        return f"unknown key; a name with a dot needs quotes, as in [{quoted}]"
    return "unknown key" + (hint or f"; the keys here: {', '.join(known)}")


def _is_slip(word: str, right: str) -> bool:
    """Whether it is a mistyped key, and not another word that only looks like one."""
    from difflib import SequenceMatcher

    if sorted(word) == sorted(right):
        return True
    changes = SequenceMatcher(None, word[:64], right).get_opcodes()
    slips = sum(max(b - a, d - c) for kind, a, b, c, d in changes if kind != "equal")
    return slips <= (2 if len(right) > 8 else 1)
