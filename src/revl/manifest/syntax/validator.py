"""Holds a parsed document to the shape that `schema` declares, and words what differs."""

from functools import cache
from typing import Annotated, Any, Literal, get_args, get_origin

from revl.manifest.syntax import schema
from revl.manifest.syntax.errors import ErrorList, Key, format_key
from revl.manifest.syntax.values import describe

# How Compose, process-compose, supervisord and systemd spell revl's keys.
_PEER_SPELLINGS = {
    "component": "components services service processes process program programs tasks daemons",
    "needs": "depends_on depends dependencies deps requires wants",
    "run": "command cmd exec entrypoint exec_start start",
    "up": "command cmd run do",
    "down": "undo cleanup rollback teardown",
    "include": "includes import imports extends",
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
    "replicas": "numprocs scale",
    "pid_file": "pidfile",
    "tty": "is_tty is_interactive interactive pty terminal stdin_open",
    "log_file": "log_location stdout_logfile",
    "command": "exec test cmd",
    "http": "http_get url",
    "tcp": "port",
    "every": "interval period_seconds",
    "failures": "retries failure_threshold",
    "timeout": "timeout_seconds",
}
_EXPECTED = {dict: "a table", list: "a list of tables", bool: "true or false"}
_EXAMPLES = {
    "component": "; write each as [component.NAME]",
    "ready": ", as in ready = { tcp = 8000 }",
    "health": ", as in health = { tcp = 8000 }",
    "env": ', as in env = { NAME = "value" }',
    "step": "; write each under a header in double brackets",
}
_INVALID = object()


def validate(
    document: dict[str, Any], table: type, errors: ErrorList, key: Key = ()
) -> tuple[Any, set[Key]]:
    """The document with its values parsed, and the keys that were invalid.

    Those are left out, so that the later checks can still report on the rest.
    """
    walk = _Walk(errors)
    return walk.parse(document, _shape_of(table), key), walk.invalid


_Shape = tuple[Any, Any]  # a kind, and what that kind needs to know


@cache
def _shape_of_table(table: type) -> _Shape:
    fields = {word: _shape_of(one) for word, one in table.__annotations__.items()}
    return table, (fields, {word: place for place, word in enumerate(fields)})


def _shape_of(annotation: Any) -> _Shape:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        parsers = [one.parse for one in arguments if isinstance(one, schema.Value)]
        return (schema.Value, parsers[-1]) if parsers else _shape_of(arguments[0])
    if origin is Literal:
        return Literal, arguments
    if origin in (dict, list) or annotation is bool:
        return origin or bool, [_shape_of(one) for one in arguments]
    return _shape_of_table(annotation)


class _Walk:
    def __init__(self, errors: ErrorList) -> None:
        self.invalid: set[Key] = set()
        self._errors = errors

    def parse(self, value: Any, shape: _Shape, key: Key) -> Any:
        kind, details = shape
        if kind is schema.Value:
            try:
                return details(value)
            except ValueError as error:
                return self._refuse(key, str(error))
        if kind is Literal:
            if value in details:
                return value
            expected = " or ".join(", ".join(map(repr, details)).rsplit(", ", 1))
            return self._refuse(key, f"expected {expected}, not {value!r}")
        if not isinstance(value, holder := kind if kind in _EXPECTED else dict):
            example = _EXAMPLES.get(str(key[-1]), "")
            return self._refuse(
                key, f"expected {_EXPECTED[holder]}, not {describe(value)}{example}"
            )
        if kind is bool:
            return value
        if kind is list:  # an invalid table keeps its place, so that the others keep their numbers
            items = (self.parse(one, details[0], (*key, n)) for n, one in enumerate(value))
            return [{} if item is _INVALID else item for item in items]
        if kind is dict:
            return self._mapping(value, details[0], details[1], key)
        return self._table(value, kind, details, key)

    def _mapping(self, value: Any, of_keys: _Shape, of_values: _Shape, key: Key) -> dict[str, Any]:
        parsed = {}
        for word, item in value.items():
            name = self.parse(word, of_keys, (*key, word))
            item = self.parse(item, of_values, (*key, word))
            if name is not _INVALID and item is not _INVALID:
                parsed[name] = item
        return parsed

    def _table(self, value: Any, table: type, details: Any, key: Key) -> dict[str, Any]:
        """Its keys come in the order of their declaration, however they were written."""
        fields, places = details
        parsed = {}
        for word in sorted(value, key=lambda word: places.get(word, len(places))):
            at = (*key, word)
            if word not in fields:
                self._refuse(at, _unknown_key(at, value[word], table, self._errors))
            elif (item := self.parse(value[word], fields[word], at)) is not _INVALID:
                parsed[word] = item
        return parsed

    def _refuse(self, key: Key, cause: str) -> object:
        self._errors.add(key, cause)
        self.invalid.add(key)
        return _INVALID


def _unknown_key(key: Key, value: Any, table: type, errors: ErrorList) -> str:
    word, known = str(key[-1]), list(table.__annotations__)
    for right, spellings in _PEER_SPELLINGS.items():
        if right in known and word.lower().replace("-", "_") in spellings.split():
            task = " (or 'up', for a command that ends)" if right == "run" else ""
            return f"unknown key; did you mean '{right}'{task}?"
    if table is schema.ComponentTable and word in ("teardown", "component", "include"):
        return "unknown key here; top-level keys go before the first [table]"
    if table is schema.ComponentTable and word in schema.ServerTable.__annotations__:
        return f"unknown key; for a server with `use`, did you mean 'with.{word}'?"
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
