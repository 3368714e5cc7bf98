"""Every key of a manifest, with its type and meaning: the validator and the JSON Schema."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, NamedTuple, TypedDict

from revl.manifest.model import Command
from revl.manifest.syntax import path_patterns, values

Schema = dict[str, Any]


class Value(NamedTuple):
    """How one kind of value is parsed, and what an editor should accept for it."""

    parse: Callable[[Any], Any]
    schema: Schema


class Means(NamedTuple):
    """A key's description."""

    description: str


def _one_or_many(item: Schema) -> Schema:
    return {"anyOf": [item, {"type": "array", "items": item}]}


def _env_files(value: Any) -> list[tuple[str, bool, str]]:
    files = []
    for item in value if isinstance(value, list) else [value]:
        table = item if isinstance(item, dict) else {"path": item}
        optional = table.get("optional", False)
        unknown = set(table) - {"path", "optional", "format"}
        if "path" not in table or unknown or type(optional) is not bool:
            raise ValueError('expected a path, or { path = "...", optional = true }')
        if "format" in table and table["format"] not in _ENV_FORMATS:
            raise ValueError(f"expected the format {' or '.join(map(repr, _ENV_FORMATS))}")
        files.append((values.filled(table["path"]), optional, table.get("format", "")))
    return files


def _whole_number(least: int, most: int = 10**6) -> Value:
    def parse(value: Any) -> int:
        if not values.is_whole(value) or value < least:
            raise ValueError(f"expected a whole number, {least} or more")
        if value > most:
            raise ValueError(f"is more than the limit of {most}")
        return int(value)

    return Value(parse, {"type": "integer", "minimum": least, "maximum": most})


def _uptime(value: Any) -> str:
    return repr(values.time_limit(value))


def _true(value: Any) -> str:
    if value is not True:
        raise ValueError("can only be true; leave it out otherwise")
    return ""


def _text(*patterns: str, never: str = r"\x00") -> Schema:
    rules = [*({"pattern": pattern} for pattern in patterns), {"not": {"pattern": never}}]
    return {"type": "string", "allOf": rules}


def _whole(pattern: str) -> Schema:
    return _text(f"^{pattern}$", never=_CONTROL)


def _any_case(word: str) -> str:
    return "".join(f"[{x.upper()}{x.lower()}]" if x.isalpha() else x for x in word)


def _duration(bound: str, *patterns: str) -> Schema:
    number = {"type": "number", bound: 0, "maximum": values.MOST_SECONDS}
    written = rf"^\s*({values.SECONDS}|{values.WITH_UNITS})\s*$"
    return {"anyOf": [number, _text(written, *patterns)]}


_CONTROL = r"[\x00-\x1f\x7f-\xa0]"
_RESERVED = f"^({'|'.join(values.SET_BY_REVL)})$"
_EXPANDED = r"\$\{"
_PORT = r"0*([1-9]\d{0,3}|[1-5]\d{4}|6[0-4]\d{3}|65[0-4]\d\d|655[0-2]\d|6553[0-5])"
_STRING = _text()
_FILLED = _text(r"\S")
_NAME = _text(r"\S", never=_CONTROL)
_ENV_NAME = _text(r"\S", never=f"{_CONTROL}|=|{_RESERVED}")
_VARIABLE = _text(f"^{values.IDENTIFIER}$", never=f"{_CONTROL}|{_RESERVED}")
_CAPABILITY = _text(
    r"[^/.]|\.\.\.",
    r"^([^*]*|([^*]*/)?\*(/\.?)*)$",
    never=rf"[\x00?\[]|(^|/)\.\.(/|$)|{values.VARIABLE_USE}",
)
_TCP: Schema = {
    "anyOf": [
        {"type": "integer", "minimum": 1, "maximum": 65535},
        _text(f"^([^/]*:)?{_PORT}$|{_EXPANDED}"),
    ]
}
_URL = _text(
    rf"^\s*{_any_case('http')}[Ss]?://([^/?#]*@)?(\[[^/?#]+\]|[^/?#:@]+)(:(0*|{_PORT}))?([/?#]|$)"
    f"|{_EXPANDED}"
)
_SIGNAL: Schema = {
    "anyOf": [
        {"enum": values.SIGNAL_NUMBERS},
        _text(f"^({_any_case('SIG')})?({'|'.join(map(_any_case, values.SIGNALS))})$"),
    ]
}
_ENV_FORMATS = ["godotenv", "foreman"]
_ENV_FILE: Schema = {
    "type": "object",
    "properties": {
        "path": {**_FILLED, "description": "The file, from the manifest's folder."},
        "optional": {"type": "boolean", "description": "Whether the file may be missing."},
        "format": {"enum": _ENV_FORMATS, "description": "Read it as this other tool does."},
    },
    "required": ["path"],
    "additionalProperties": False,
}
_WORDS: Schema = {
    "type": "array",
    "prefixItems": [{**_STRING, "minLength": 1}],
    "items": _STRING,
    "minItems": 1,
}

Text = Annotated[str, Value(values.text, _STRING)]
Filled = Annotated[str, Value(values.filled, _FILLED)]
Name = Annotated[str, Value(values.name, _NAME)]
Names = Annotated[tuple[str, ...], Value(values.names, _one_or_many(_NAME))]
_VARIABLES = _one_or_many(_VARIABLE) | {"uniqueItems": True}
VariableNames = Annotated[tuple[str, ...], Value(values.variable_names, _VARIABLES)]
_PREFERRED_PORTS: Schema = {
    "type": "object",
    "propertyNames": _VARIABLE,
    "additionalProperties": {"type": "integer", "minimum": 0, "maximum": 65535},
}
Ports = Annotated[
    list[tuple[str, int]], Value(values.ports, {"anyOf": [_VARIABLES, _PREFERRED_PORTS]})
]
_STATUS: Schema = {"type": "integer", "minimum": 200, "maximum": 599}
Paths = Annotated[
    tuple[tuple[str, ...], ...], Value(values.capabilities, _one_or_many(_CAPABILITY))
]
Run = Annotated[Command, Value(values.command, {"anyOf": [_FILLED, _WORDS]})]
Duration = Annotated[float, Value(values.duration, _duration("minimum"))]
TimeLimit = Annotated[float, Value(values.time_limit, _duration("exclusiveMinimum", "[1-9]"))]
Env = dict[
    Annotated[str, Value(values.env_name, _ENV_NAME)],
    Annotated[str, Value(values.env_value, {"anyOf": [_STRING, {"type": ["number", "boolean"]}]})],
]
_SCALAR: Schema = {"anyOf": [_text(never=r"[\x00\n\r]"), {"type": "number"}]}
Scalar = Annotated[str, Value(values.one_line, _SCALAR)]
ServerSettings = dict[
    Annotated[str, Value(values.setting_name, _whole(values.SETTING))],
    Annotated[str | bool, Value(values.setting, {"anyOf": [_SCALAR, {"type": "boolean"}]})],
]
Words = Annotated[tuple[str, ...], Value(values.words, _one_or_many(_whole(values.WORD)))]
Packages = Annotated[tuple[str, ...], Value(values.packages, _one_or_many(_whole(values.PACKAGE)))]
Signal = Annotated[str, Value(values.stop_signal, _SIGNAL)]
Count = Annotated[int, _whole_number(1)]
EnvFiles = Annotated[
    list[tuple[str, bool, str]], Value(_env_files, _one_or_many({"anyOf": [_FILLED, _ENV_FILE]}))
]


_PATHS: Schema = {"anyOf": [_FILLED, {"type": "array", "items": _FILLED, "minItems": 1}]}
_PATTERN = _text(
    r"\S", path_patterns.BALANCED, never="|".join([r"\x00|\$\{|^!?~", *path_patterns.REFUSED])
)
_INCLUDING: Schema = {**_PATTERN, "not": {"pattern": "^!"}}
_PATTERNS: Schema = {
    "anyOf": [
        _INCLUDING,
        {"type": "array", "prefixItems": [_INCLUDING], "items": _PATTERN, "minItems": 1},
    ]
}
Inputs = Annotated[tuple[str, ...], Value(values.input_paths, _PATTERNS)]


class _ProbeTable(TypedDict, total=False):
    tcp: Annotated[
        str,
        Value(values.tcp_target, _TCP),
        Means("A port on this machine, or host:port, that accepts a connection."),
    ]
    unix: Annotated[Filled, Means("The path of a Unix socket that accepts a connection.")]
    http: Annotated[
        str, Value(values.filled, _URL), Means("A URL that answers GET with a 2xx or 3xx status.")
    ]
    status: Annotated[
        tuple[int, ...],
        Value(values.statuses, _one_or_many(_STATUS) | {"minItems": 1}),
        Means("The statuses that pass an `http` probe. Default: 2xx and 3xx."),
    ]
    command: Annotated[Run, Means("A command that exits 0.")]


class ReadyTable(_ProbeTable, total=False):
    """One probe, and how long to wait for it."""

    log: Annotated[
        str,
        Value(values.regex, _FILLED),
        Means("A regular expression found in a line that `run` prints."),
    ]
    file: Annotated[Filled, Means("The path of a file that is created or changed.")]
    notify: Annotated[
        str, Value(_true, {"const": True}), Means("Wait for READY=1 on $NOTIFY_SOCKET (sd_notify).")
    ]
    uptime: Annotated[
        str,
        Value(_uptime, _duration("exclusiveMinimum", "[1-9]")),
        Means("It is ready once `run` has been running for this long."),
    ]
    timeout: Annotated[TimeLimit, Means("How long to wait. Default: 60s.")]


class HealthTable(_ProbeTable, total=False):
    """One probe, repeated while the service is up."""

    every: Annotated[TimeLimit, Means("The time between checks. Default: 10s.")]
    failures: Annotated[Count, Means("Failed checks in a row that count as a crash. Default: 3.")]


class _StepKeys(TypedDict, total=False):
    up: Annotated[Run, Means("A command that runs to its end; success is exit 0.")]
    down: Annotated[Run, Means("The command that puts back what `up` changed.")]
    idempotent: Annotated[
        bool,
        Means("`up` and `down` are safe to repeat, and `down` is safe after an unfinished `up`."),
    ]
    volatile: Annotated[
        bool, Means("The effect ends with the host or container, and then no `down` is owed.")
    ]
    reads: Annotated[Paths, Means("Resources that it only reads, as paths like db/users.")]
    writes: Annotated[Paths, Means("Resources that it changes, as paths like db/users.")]
    commutes: Annotated[
        Paths, Means("Resources that it changes atomically, with the same result in any order.")
    ]
    outputs: Annotated[
        VariableNames, Means("Variables that `up` writes to $REVL_OUTPUT as NAME=value lines.")
    ]
    timeout: Annotated[TimeLimit, Means("The time limit for `up`. Default: none.")]
    retries: Annotated[
        int, _whole_number(0), Means("How often a failed `up` is tried again. Default: 0.")
    ]
    inputs: Annotated[
        Inputs, Means("Files, folders or globs that decide its result. `!glob` excludes.")
    ]
    input_env: Annotated[
        tuple[str, ...],
        Value(values.input_names, _one_or_many(_whole(values.IDENTIFIER))),
        Means("The variables that its scripts read. Default: the component's own `env`."),
    ]
    creates: Annotated[
        tuple[str, ...],
        Value(values.created_paths, _PATHS),
        Means(
            "The files or folders that are its whole result. It is skipped while they are current."
        ),
    ]
    cache: Annotated[
        bool, Means("Keep a copy of the result, and restore that in place of running `up`.")
    ]
    down_timeout: Annotated[TimeLimit, Means("The time limit for `down`. Default: 2m.")]


class StepTable(_StepKeys, total=False):
    """A command, and the compensation that undoes it."""

    name: Annotated[Name, Means("A label for the step. Default: its position.")]


class ServerTable(TypedDict, total=False):
    """The settings of a built-in server."""

    init: Annotated[Run, Means("A command that runs once, on new data, before `setup`.")]
    setup: Annotated[Run, Means("A command that migrates and seeds. It must be safe to repeat.")]
    inputs: Annotated[Inputs, Means("Files, folders or globs that decide what those two do.")]
    data: Annotated[
        str | bool,
        Value(values.data_folder, {"anyOf": [_FILLED, {"const": False}]}),
        Means("A folder for its data, or false for data that ends with each teardown."),
    ]
    database: Annotated[Scalar, Means("The name of its database.")]
    username: Annotated[Filled, Means("The name of its user.")]
    password: Annotated[Scalar, Means("Its password, or empty for none. Default: a generated one.")]
    root_password: Annotated[Scalar, Means("MySQL and MariaDB: root's. Default: `password`.")]
    locale: Annotated[Filled, Means("The collation of new data, such as de-DE.")]
    extensions: Annotated[Words, Means("PostgreSQL: extensions to fetch and create.")]
    buckets: Annotated[Words, Means("MinIO: buckets to create.")]
    settings: Annotated[ServerSettings, Means("The server's own settings.")]


_KIND = rf"({'|'.join(values.shipped_kinds())}|.*\.toml)"
_USE = _whole(f"{_KIND}(@{values.VERSION})?") | {"examples": values.shipped_kinds()}
BaseKind = Annotated[str, Value(values.base_kind, _whole(_KIND))]
# `with` is a keyword, so it cannot be written in a class.
_ServerKeys = TypedDict(
    "_ServerKeys",
    {
        "use": Annotated[
            str,
            Value(values.server_kind, _USE),
            Means("A kind of server, as in postgres or postgres@17, or the path of a kind's file."),
        ],
        "with": Annotated[ServerTable, Means("The server's data, set-up and credentials.")],
    },
    total=False,
)


class ComponentTable(_StepKeys, _ServerKeys, total=False):
    """A task, a service, or both: its steps, then its `run`, then its `ready` probe."""

    description: Annotated[Text, Means("What it is for. `plan` and `status` show it.")]
    url: Annotated[
        str,
        Value(values.page, {"anyOf": [_URL, {"const": False}]}),
        Means("Its page, or false. Default: the root of its `http` probe, or a server's own page."),
    ]
    needs: Annotated[Names, Means("Components, or provided keys, that must be up first.")]
    after: Annotated[Names, Means("Components to wait for, if they are part of the same boot.")]
    autostart: Annotated[
        bool, Means("If false, it comes up only when it is named or needed. Default: true.")
    ]
    provides: Annotated[Names, Means("Keys by which others may need this component.")]
    step: Annotated[
        list[StepTable], Means("Steps in order, overlapped where their declarations allow.")
    ]
    run: Annotated[Run, Means("The long-running command. It stays in the foreground.")]
    replicas: Annotated[
        int, _whole_number(1, 1000), Means("Start `run` this many times, as NAME.1 to NAME.N.")
    ]
    pid_file: Annotated[
        Filled, Means("`run` may daemonise, and the process named in this file is the service.")
    ]
    tty: Annotated[
        bool, Means("Give `run` a pseudo-terminal, for colours and line editing. Default: false.")
    ]
    watch: Annotated[
        bool | tuple[str, ...],
        Value(values.watched, {"anyOf": [{"type": "boolean"}, _PATTERNS]}),
        Means("Globs whose change restarts the service, or true to follow its steps' `inputs`."),
    ]
    log_file: Annotated[Filled, Means("A file to which its output is also appended.")]
    ready: Annotated[ReadyTable, Means("How to tell that it is up. Default: once started.")]
    health: Annotated[HealthTable, Means("A repeated check; failing it counts as a crash.")]
    restart: Annotated[
        Literal["never", "on-failure", "always"],
        Means("Whether `run` is started again after a crash. Default: never."),
    ]
    max_restarts: Annotated[
        int,
        _whole_number(0),
        Means("Restarts in a row before revl gives up. Default: 4 for on-failure, else no limit."),
    ]
    stop_signal: Annotated[
        Signal, Means("The signal to `run`'s process group that stops it. Default: TERM.")
    ]
    stop: Annotated[Run, Means("A command that stops `run`, in place of the signal.")]
    stop_timeout: Annotated[Duration, Means("The time from a stop until SIGKILL. Default: 10s.")]
    env: Annotated[Env, Means("Variables for its commands. ${NAME} is expanded.")]
    env_file: Annotated[EnvFiles, Means("Files of NAME=value lines for its commands.")]
    cwd: Annotated[Filled, Means("The folder for its commands. Default: the manifest's.")]
    user: Annotated[Text, Means("The user who runs its commands. Default: the caller.")]
    ports: Annotated[
        Ports, Means("Variables that each get a free port, or a table of the ports they prefer.")
    ]


class ManifestTable(TypedDict, total=False):
    """A revl manifest."""

    component: Annotated[dict[Name, ComponentTable], Means("The components, by name.")]
    include: Annotated[
        tuple[str, ...],
        Value(values.included_paths, _one_or_many(_FILLED)),
        Means("Other manifests, their folders, or Compose files, to join to this stack."),
    ]
    env: Annotated[Env, Means("Variables for every component. ${NAME} is expanded.")]
    env_file: Annotated[EnvFiles, Means("Files of NAME=value lines for every component.")]
    packages: Annotated[
        Packages, Means("Packages from conda-forge, as in nodejs=22, for every command's PATH.")
    ]
    teardown: Annotated[
        Literal["sequential", "parallel"],
        Means("Whether unrelated components go down together. Default: sequential."),
    ]


class StepFileTable(TypedDict, total=False):
    """What `revl emit` reads."""

    step: list[StepTable]


STEP_KEYS = tuple(_StepKeys.__annotations__)
