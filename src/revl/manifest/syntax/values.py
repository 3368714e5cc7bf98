"""Parsers for single values. Each raises ValueError with a cause that a user can act on."""

import os
import re
import signal
from typing import TYPE_CHECKING, Any

from revl.core.errors import did_you_mean
from revl.core.planner import parse_path
from revl.manifest.model import Command
from revl.manifest.syntax import path_patterns

if TYPE_CHECKING:
    from urllib.parse import SplitResult

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_DURATION_PART = r"(\d+(?:\.\d+)?|\.\d+)\s*(ms|s|m|h|d)\s*"
SET_BY_REVL = ("REVL_STACK", "REVL_HOST", "REVL_OUTPUT", "REVL_MARK")
IDENTIFIER = r"[A-Za-z_][A-Za-z0-9_]*"
SECONDS = r"\d+(\.\d+)?"
WITH_UNITS = f"({_DURATION_PART})+"
VERSION = r"[0-9]+(\.[0-9]+)*"
WORD = r"[A-Za-z0-9][A-Za-z0-9_.-]*"
_BOUND = r" *(=|==|>=|<=|>|<|!=|~=) *[0-9][0-9a-z.*_]*"
PACKAGE = rf"[a-z0-9_][a-z0-9_.+-]*({_BOUND}(,{_BOUND})*)?"
SETTING = r"[A-Za-z_][A-Za-z0-9_.-]*"
KINDS_FOLDER = os.path.join(os.path.dirname(os.path.dirname(__file__)), "kinds")
MOST_SECONDS = 10**9
VARIABLE_USE = r"\$[{A-Za-z_]"
# The first three let `plan` read a manifest where the system lacks those signals.
SIGNALS = sorted({"HUP", "QUIT", "KILL", *(name[3:] for name in signal.Signals.__members__)})
SIGNAL_NUMBERS = sorted(map(int, signal.Signals))


def describe(value: Any) -> str:
    kinds = ((bool, "a boolean"), (int | float, "a number"), (str, "text"), (list, "a list"))
    other = "a table" if isinstance(value, dict) else "null" if value is None else "a date or time"
    return next((name for kind, name in kinds if isinstance(value, kind)), other)


def is_whole(value: Any) -> bool:
    return isinstance(value, int) and not isinstance(value, bool)


def text(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError(f"expected text in quotes, not {describe(value)}")
    if "\0" in value:
        raise ValueError("holds a NUL character")
    if not value.isascii() and re.search("[\ud800-\udfff]", value):  # which JSON can spell
        raise ValueError("holds half of a surrogate pair")
    return value


def filled(value: Any) -> str:
    if not text(value).strip():
        raise ValueError("is empty")
    return str(value)


def name(value: Any) -> str:
    if not filled(value).isprintable():
        raise ValueError(f"a name must be printable text, and {value!a} is not")
    return str(value)


def _items(value: Any) -> list[Any]:
    if not isinstance(value, str | list):
        raise ValueError(f"expected text or a list of text, not {describe(value)}")
    return [value] if isinstance(value, str) else value


def _matching(value: Any, pattern: str, what: str) -> tuple[str, ...]:
    for item in _items(value):
        if not re.fullmatch(pattern, text(item)):
            raise ValueError(f"'{item}' is not {what}")
    return tuple(dict.fromkeys(_items(value)))


def names(value: Any) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name(item) for item in _items(value)))


def variable_names(value: Any) -> tuple[str, ...]:
    for item in _items(value):
        if isinstance(item, int) or re.fullmatch(r"[\d:]+", text(item)):
            advice = "a port that it prefers is written `ports = { PORT = 3000 }`"
            raise ValueError(f"expected a variable's name, not {item}; {advice}")
        input_names(item)
        env_name(item)
    return tuple(_items(value))


def input_names(value: Any) -> tuple[str, ...]:
    """Unlike the names that a manifest declares, these may be set by revl."""
    return _matching(value, IDENTIFIER, "a variable's name (letters, digits and _)")


def ports(value: Any) -> list[tuple[str, int]]:
    """Each variable with the port that it prefers, or 0."""
    if not isinstance(value, dict):
        return [(variable, 0) for variable in variable_names(value)]
    for variable, port in value.items():
        if not is_whole(port) or not 0 <= port < 65536:
            raise ValueError(f"expected a port up to 65535 for {variable}, or 0 for any free one")
    return list(zip(variable_names(list(value)), map(int, value.values()), strict=True))


def statuses(value: Any) -> tuple[int, ...]:
    items = value if isinstance(value, list) else [value]
    if not items or not all(is_whole(item) and 200 <= item < 600 for item in items):
        raise ValueError("expected HTTP statuses from 200 to 599, as in [200, 401]")
    return tuple(map(int, items))


def watched(value: Any) -> bool | tuple[str, ...]:
    return value if isinstance(value, bool) else input_paths(value)


def page(value: Any) -> str:
    """Empty for false. Its form is checked once it is expanded."""
    if isinstance(value, bool) and value:
        raise ValueError("expected a URL, or false for no page")
    return "" if value is False else filled(value)


def env_name(value: Any) -> str:
    if "=" in name(value):
        raise ValueError("a variable's name cannot hold '='")
    if value in SET_BY_REVL:
        raise ValueError(f"revl sets {value} itself; choose another name")
    return str(value)


def env_value(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        return str(getattr(value, "text", value))
    return text(value)


def capabilities(value: Any) -> tuple[tuple[str, ...], ...]:
    written = [text(item) for item in _items(value)]
    for item in (item for item in written if re.search(VARIABLE_USE, item)):
        raise ValueError(f"the capability '{item}' holds a variable, and is never expanded")
    return tuple(map(parse_path, written))


def input_paths(value: Any) -> tuple[str, ...]:
    if not (paths := tuple(map(literal_path, _items(value)))):
        raise ValueError("names no path")
    for path in paths:
        try:
            path_patterns.check(path)
        except ValueError as error:
            raise ValueError(f"in '{path}', {error}") from None
        literal_path(path.removeprefix("!"))
    if paths[0].startswith("!"):
        advice = 'put it after what it narrows, as in ["src", "!src/generated"]'
        raise ValueError(f"'{paths[0]}' excludes nothing, as no pattern comes before it; {advice}")
    # Among exclusions, a pattern that is repeated includes again.
    return paths if any(path.startswith("!") for path in paths) else tuple(dict.fromkeys(paths))


def shipped_kinds() -> list[str]:
    return sorted(name[:-5] for name in os.listdir(KINDS_FOLDER) if name.endswith(".toml"))


def server_kind(value: Any) -> str:
    kind, version = split_version(name(value))
    if not kind.endswith(".toml") and kind not in shipped_kinds():
        if (base := re.split("[@:=]", kind)[0]) in shipped_kinds() and not version:
            raise ValueError(f"expected {base}, or {base}@ and a version's numbers, not '{value}'")
        kinds = f"; the kinds are {', '.join(shipped_kinds())}, or the path of a .toml file"
        raise ValueError(
            f"'{kind}' is no kind of server{did_you_mean(kind, shipped_kinds()) or kinds}"
        )
    return str(value)


def base_kind(value: Any) -> str:
    if split_version(server_kind(value))[1]:
        raise ValueError("takes no version; put that in the manifest's `use`")
    return str(value)


def split_version(use: str) -> tuple[str, str]:
    kind, _, version = use.rpartition("@")
    return (kind, version) if kind and re.fullmatch(VERSION, version) else (use, "")


def words(value: Any) -> tuple[str, ...]:
    return _matching(value, WORD, "a name of letters, digits, _, . and -")


def packages(value: Any) -> tuple[str, ...]:
    specs = _matching(value, PACKAGE, "a package's name or NAME=VERSION, like uv or nodejs=22")
    return tuple(dict.fromkeys(spec.replace(" ", "") for spec in specs))


def data_folder(value: Any) -> str | bool:
    if value is True:
        raise ValueError("expected a folder, or false; without this key, the data lasts")
    return False if value is False else literal_path(value)


def one_line(value: Any) -> str:
    if isinstance(value, bool):
        raise ValueError("expected text in quotes, not a boolean")
    if re.search(r"[\n\r]", line := env_value(value)):
        raise ValueError("holds a line break")
    return line


def setting_name(value: Any) -> str:
    if not re.fullmatch(SETTING, text(value)):
        raise ValueError("a setting's name has only letters, digits, _, . and -")
    return str(value)


def setting(value: Any) -> str | bool:
    if isinstance(value, dict):
        raise ValueError('expected a value; a name with a dot needs quotes, as in "a.b" = 1')
    if is_whole(value):  # a server would not read TOML's 1_000 or 0o770
        return str(value)
    return value if isinstance(value, bool) else one_line(value)


def included_paths(value: Any) -> tuple[str, ...]:
    return tuple(map(literal_path, _items(value)))


def created_paths(value: Any) -> tuple[str, ...]:
    paths = tuple(dict.fromkeys(os.path.normpath(literal_path(path)) for path in _items(value)))
    if not paths:
        raise ValueError("names no path")
    for path in paths:
        if re.search(r"[*?]", path):
            raise ValueError(f"'{path}' is a glob; name each file, or the folder that holds them")
        if os.path.basename(path) in ("", ".", ".."):
            raise ValueError(f"'{path}' exists before the step; name what the step makes in it")
        if outer := next((other for other in paths if path.startswith(f"{other}/")), None):
            raise ValueError(f"'{path}' is inside '{outer}', which covers it")
    return paths


def literal_path(value: Any) -> str:
    if "${" in filled(value) or value.startswith("~"):
        raise ValueError(f"'{value}' is not expanded; write the path itself")
    return str(value)


def command(value: Any) -> Command:
    if isinstance(value, str):
        return filled(value)
    words = tuple(text(word) for word in _items(value))
    if not words or not words[0]:
        raise ValueError("names no program")
    return words


def duration(value: Any) -> float:
    if isinstance(value, str) and re.fullmatch(SECONDS, value.strip()):
        seconds = float(value)
    elif isinstance(value, str) and re.fullmatch(WITH_UNITS, value.strip()):
        seconds = sum(float(n) * _SECONDS[unit] for n, unit in re.findall(_DURATION_PART, value))
    elif isinstance(value, int | float) and not isinstance(value, bool):
        seconds = value
    else:
        shown = f"'{value}'" if isinstance(value, str) else describe(value)
        raise ValueError(f'{shown} is not a duration; write seconds, or text like "500ms", "1m30s"')
    if not 0 <= seconds <= MOST_SECONDS:  # or it is nan
        raise ValueError("a duration must be from 0 to 1e9 seconds")
    return float(seconds)


def time_limit(value: Any) -> float:
    if not (seconds := duration(value)):
        raise ValueError("must be longer than zero")
    return seconds


def stop_signal(value: Any) -> str:
    if is_whole(value) and value in SIGNAL_NUMBERS:
        value = signal.Signals(value).name
    short = str(value).upper().removeprefix("SIG")
    if short not in SIGNALS:
        raise ValueError(f"'{value}' is not a signal; write a name like TERM, INT or QUIT")
    return short


def regex(value: Any) -> str:
    try:
        re.compile(filled(value))
    except (re.error, RecursionError, OverflowError) as error:
        raise ValueError(f"not a valid regular expression: {error}") from None
    return str(value)


def tcp_target(value: Any) -> str:
    return str(value) if is_whole(value) else filled(value)


def tcp_address(target: str) -> tuple[str, int]:
    host, _, port = target.rpartition(":")
    if not (port.isascii() and port.isdigit() and 0 < int(port) < 65536) or "/" in host:
        hint = "; write a variable as ${NAME}" if "$" in target else ""
        raise ValueError(f"'{target}' is not a port from 1 to 65535, or host:port{hint}")
    return host.strip("[]") or "localhost", int(port)


def http_address(target: str) -> tuple["SplitResult", tuple[str, int]]:
    from urllib.parse import urlsplit

    try:
        url = urlsplit(target)
        port = url.port or {"http": 80, "https": 443}[url.scheme]
    except (ValueError, KeyError):
        port = 0
    if not port or url.scheme not in ("http", "https") or not url.hostname:
        hint = "; write a variable as ${NAME}" if "$" in target else ""
        raise ValueError(f"'{target}' is not a URL like http://127.0.0.1:8000/health{hint}")
    return url, (url.hostname, port)
