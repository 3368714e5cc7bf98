"""The checked manifest. It travels to the supervisor, and into the journal, as JSON."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import compress
from operator import is_not
from types import MappingProxyType
from typing import Any, Literal, NamedTuple

from revl.core.errors import UsageError, check_names
from revl.core.planner import Item, Node, Plan, Use, plan_graph
from revl.manifest.templates import expand, literal

Command = str | tuple[str, ...]
Variables = Mapping[str, str]
ProbeKind = Literal["tcp", "unix", "http", "command", "log", "file", "notify", "uptime"]

NO_VARIABLES: Variables = MappingProxyType({})
_DEFAULTS: dict[type, tuple[object, ...]] = {}
# A server's user may be unable to reach its data by the path, as under root's home. Each script
# starts in that folder, so it can go by a descriptor.
SERVER_PRELUDE = (
    '[ -x "$data" ] || { exec 9<.; data=/proc/self/fd/9; cd /; }; eval "set -- $settings"\n'
)
EXPANDED_PROBES = ("tcp", "unix", "http", "file")


class Step(NamedTuple):
    up: Command
    down: Command | None = None
    idempotent: bool = False
    volatile: bool = False
    uses: tuple[Use, ...] | None = None  # None is undeclared
    outputs: tuple[str, ...] = ()
    timeout: float | None = None
    down_timeout: float = 120.0
    name: str | None = None
    inputs: tuple[str, ...] = ()
    creates: tuple[str, ...] = ()
    cache: bool = False
    role: str = ""  # in a built-in server: prepare, init or setup
    retries: int = 0
    input_env: tuple[str, ...] | None = None  # None stands for its component's own `env`

    @property
    def is_built_in(self) -> bool:
        """It runs no command. It stands for revl's own work, and holds the server's variables."""
        return self.role == "prepare"

    @property
    def item(self) -> Item:
        """The planner's view of it."""
        return Item(self.uses, self.idempotent and self.down is not None, bool(self.outputs))


class Probe(NamedTuple):
    kind: ProbeKind
    target: Command = ""
    timeout: float = 60.0
    every: float = 10.0
    failures: int = 3
    status: tuple[int, ...] = ()  # that pass an `http` probe, in place of 2xx and 3xx


class Kind(NamedTuple):
    """A kind of server, as its file describes it. `kinds/schema.py` says what each field means."""

    name: str
    programs: tuple[str, ...]
    run: str
    url: str = ""
    companions: tuple[str, ...] = ()
    formulas: tuple[str, ...] = ()
    folders: tuple[str, ...] = ()
    install: str = ""
    users: tuple[str, ...] = ()
    version: str = ""
    version_file: str = ""
    major_parts: int = 1
    opens_older_data: bool = False
    in_memory: bool = False
    marker: str = ""
    lock_file: str = ""
    ports: tuple[str, ...] = ()
    username: str | None = None
    database: str | None = None
    locale: str | None = None
    has_password: bool = True
    has_root: bool = False
    fixed: tuple[str, ...] = ()
    initialise: str = ""
    admit: str = ""
    recover: str = ""
    keep_original: str = ""
    copier: str = ""
    copy: str = ""
    drop: str = ""
    discard_signal: str = ""
    client: str = ""
    client_env: Variables = NO_VARIABLES
    wrappers: Variables = NO_VARIABLES
    setting: str = ""
    settings: Variables = NO_VARIABLES
    throwaway_settings: Variables = NO_VARIABLES
    packages: tuple[str, ...] = ()
    lists: tuple[str, ...] = ()
    list_packages: Variables = NO_VARIABLES
    page: str = ""

    @property
    def identity(self) -> dict[str, str]:
        """Its default username, database and locale, as far as it has such."""
        defaults = {"username": self.username, "database": self.database, "locale": self.locale}
        return {word: value for word, value in defaults.items() if value is not None}


def port_names(further: Iterable[str]) -> list[str]:
    """As a kind's scripts have them."""
    return ["port", *(f"{name.lower()}_port" for name in further)]


class Server(NamedTuple):
    """What a component's `use` and `with` ask for."""

    kind: Kind
    prefix: str  # of its variables, such as DB
    version: str = ""
    data: str = ""  # the folder that it names, if any
    is_throwaway: bool = False
    user: str = ""
    identity: Variables = NO_VARIABLES  # templates for its username, password, database and locale
    settings: Variables = NO_VARIABLES
    inputs: tuple[str, ...] = ()
    has_own_commands: bool = False  # to run or stop it, so its data may be elsewhere or unsaved
    lists: Variables = NO_VARIABLES  # its `extensions` or `buckets`, with spaces between them
    packages: tuple[str, ...] = ()  # further ones, which its Compose image has
    is_of_compose: bool = False  # then DB_PORT and the like are left to the application

    @property
    def added_packages(self) -> list[str]:
        """Those that its extensions need."""
        items = (item for listed in self.lists.values() for item in listed.split())
        listed = self.kind.list_packages
        return [*self.packages, *(listed[item] for item in items if item in listed)]

    def specs(self, version: str) -> list[str]:
        """What to fetch for this version, or for the newest. Empty if it has no package."""
        if not self.kind.packages:
            return []
        first, *others = self.kind.packages
        return [f"{first}={version}" if version else first, *others, *self.added_packages]

    @property
    def ports(self) -> dict[str, str]:
        """The stack's variable for each port, by the name that the kind's scripts have for it."""
        prefix = f"REVL_{self.prefix}" if self.is_of_compose else self.prefix
        return {name: f"{prefix}_{name.upper()}" for name in port_names(self.kind.ports)}


class Component(NamedTuple):
    name: str
    needs: tuple[str, ...] = ()  # component names, with provided keys resolved
    needed_keys: Variables = NO_VARIABLES  # provider to key, for needs written as a key
    steps: tuple[Step, ...] = ()
    run: Command | None = None
    ready: Probe | None = None
    health: Probe | None = None
    restart: Literal["never", "on-failure", "always"] = "never"
    stop_signal: str = "TERM"
    stop: Command | None = None
    stop_timeout: float = 10.0
    uses: tuple[Use, ...] = ()  # its own and its steps'
    env: Variables = NO_VARIABLES
    env_file_values: Variables = NO_VARIABLES
    cwd: str = ""
    user: str = ""
    ports: tuple[str, ...] = ()
    env_file_lines: Sequence[str] = ()  # as in Settings
    server: Server | None = None
    description: str = ""
    autostart: bool = True
    is_on_demand: bool = False  # a task that no boot without names reaches
    after: tuple[str, ...] = ()
    replicas: tuple[str, ...] = ()  # the components that run its `run`
    replica_of: str = ""
    needed_replicas: tuple[str, ...] = ()  # the part of `needs` that only follows from the rest
    max_restarts: int | None = None
    pid_file: str = ""
    log_file: str = ""
    watch: tuple[str, ...] = ()
    watches_inputs: bool = False
    # Of the included manifest that declares it: the folder, from the main one's, and the `env`.
    folder: str = ""
    included_env: Variables = NO_VARIABLES
    tty: bool = False
    url: str | None = None  # None stands for the default, and an empty one for no page

    @property
    def written_needs(self) -> list[str]:
        return [need for need in self.needs if need not in self.needed_replicas]

    @property
    def is_service(self) -> bool:
        """Itself, or by its replicas."""
        return bool(self.run or self.replicas)

    @property
    def only_names_replicas(self) -> bool:
        """Then it has nothing of its own to show."""
        return bool(self.replicas) and not self.steps

    @property
    def outputs(self) -> list[str]:
        return [name for step in self.steps for name in step.outputs]

    @property
    def down_uses(self) -> list[Use]:
        """What its `down`s touch. An undeclared step is taken to use what the component does."""
        undoable = (step for step in self.steps if step.down)
        return [use for step in undoable for use in (self.uses if step.uses is None else step.uses)]

    @property
    def commands(self) -> list[Command]:
        probes = (p.target for p in (self.ready, self.health) if p and p.kind == "command")
        of_steps = (command for step in self.steps for command in (step.up, step.down))
        return [command for command in (*of_steps, self.run, self.stop, *probes) if command]

    @property
    def templates(self) -> list[str]:
        """The values outside `env` in which `${NAME}` is expanded."""
        probes = (probe for probe in (self.ready, self.health) if probe)
        targets = (str(probe.target) for probe in probes if probe.kind in EXPANDED_PROBES)
        identity = self.server.identity.values() if self.server else ()
        return [self.cwd, self.user, self.pid_file, self.log_file, *targets, *identity]

    @property
    def page(self) -> tuple[str, bool]:
        """The template of its page, if it has one, and whether that is only a probe's address."""
        if self.url is not None:
            return self.url, False
        if self.server:
            names = {"host": "REVL_HOST", **self.server.ports}
            return expand(self.server.kind.page, lambda name: f"${{{names[name]}}}"), False
        for probe in (self.ready, self.health):
            if probe and probe.kind == "http":
                return str(probe.target), True
        return "", False

    def position_of(self, role: str) -> int | None:
        return next((n for n, step in enumerate(self.steps) if step.role == role), None)

    def step_label(self, position: int) -> str:
        if self.steps[position].is_built_in or (len(self.steps) == 1 and not self.steps[0].name):
            return self.name
        return f"{self.name}[{self.steps[position].name or position}]"


class Settings(NamedTuple):
    """What all the components of a manifest share."""

    folder: str
    env: Variables = NO_VARIABLES
    env_file_values: Variables = NO_VARIABLES  # as written, not expanded
    ports: Sequence[str] = ()
    outputs: Sequence[str] = ()
    parallel_teardown: bool = False
    # Each line as NAME=template, if any value's meaning depends on its quotes. Without these, as
    # in a journal of format 1, `env_file_values` are literal.
    env_file_lines: Sequence[str] = ()
    preferred_ports: Mapping[str, int] = MappingProxyType({})
    server_outputs: Sequence[str] = ()  # those of `outputs` that built-in servers give
    server_defaults: Sequence[str] = ()  # those of `env` that yield to an env file
    packages: Sequence[str] = ()
    package_folder: str = ""  # where those are installed, at the versions of the lock
    package_env: Variables = NO_VARIABLES  # what their activation scripts set
    is_private: bool = False  # the stack is a test's, and gives way to the developer's own
    host: str = "localhost"  # REVL_HOST
    spared_ports: Sequence[int] = ()  # preferred ones, which a worktree leaves to the main checkout
    keeps_originals: bool = False  # of its databases, for `Stack.clone` to copy
    # The rest is for the servers of Compose files.
    compose_files: Sequence[str] = ()
    required_ports: Sequence[str] = ()  # those of `preferred_ports` that are published
    # By a port's variable: its server, the port that an application dials, and an `env` line.
    dialled_ports: Mapping[str, list[str]] = MappingProxyType({})
    address_book: Mapping[str, list[str]] = MappingProxyType({})  # see `variables/addresses.py`
    dotenv_files: Sequence[str] = ()  # which an application reads by itself
    # For each address in those: as it is written, its template, and what would be no change.
    readdressed: Mapping[str, list[str]] = MappingProxyType({})

    @property
    def is_in_worktree(self) -> bool:
        return self.host != "localhost"


def env_file_templates(holder: Component | Settings) -> list[tuple[str, str]]:
    """The name and template of each line of its env files, in order."""
    if holder.env_file_lines:
        return [(name, text) for name, _, text in (x.partition("=") for x in holder.env_file_lines)]
    return [(name, literal(value)) for name, value in holder.env_file_values.items()]


def assignments_of(holder: Component | Settings) -> list[tuple[str, str]]:
    """The name and template of each variable that it sets. A later one replaces an earlier."""
    included = holder.included_env if isinstance(holder, Component) else NO_VARIABLES
    addresses = () if isinstance(holder, Component) else address_templates(holder)
    return [*env_file_templates(holder), *addresses, *included.items(), *holder.env.items()]


def address_templates(settings: Settings) -> list[tuple[str, str]]:
    return [(name, template) for name, (_, template, _) in settings.readdressed.items()]


class Override(NamedTuple):
    """A key that a local file sets."""

    key: tuple[str | int, ...]
    file: str


class Off(NamedTuple):
    """A service of a Compose file that revl does not run."""

    reason: str
    place: str
    is_active: bool  # Compose would start it, as no profile holds it back
    env: Variables
    cure: str  # for a server, the key that a manifest can give it
    is_missed: bool  # it would run, but this checkout lacks an env file or a variable

    def refusal(self, name: str) -> str:
        return f"{name} ({self.place}) is off: {self.reason}"


class Manifest(NamedTuple):
    settings: Settings
    components: Mapping[str, Component]  # in file order
    sources: Variables = NO_VARIABLES  # a digest of each file that it depends on, its own first
    notices: Sequence[str] = ()  # for whoever loaded it; they are not sent or recorded
    files: Variables = NO_VARIABLES  # of components that the main manifest does not declare
    overrides: Sequence[Override] = ()  # like `files`, they are not sent either
    # By the key of a set of packages: its files, or else why it could not be locked.
    pins: Mapping[str, Sequence[Sequence[Any]]] = MappingProxyType({})
    unavailable: Variables = NO_VARIABLES
    off: Mapping[str, Off] = MappingProxyType({})  # not sent, like `profiles`
    profiles: Sequence[str] = ()

    def check_names(self, names: Sequence[str]) -> None:
        """Of components that are asked for. Raises UsageError."""
        for name in names:
            if name in self.off:
                raise UsageError(self.off[name].refusal(name))
        check_names(names, self.components)

    def asked_for(self, names: Sequence[str]) -> list[str]:
        """These with their replicas, or without names all that start by themselves."""
        if not names:
            return [name for name, component in self.components.items() if component.autostart]
        return [one for name in names for one in (name, *self.components[name].replicas)]

    def with_throwaway_data(self) -> "Manifest":
        """As if each server had `data = false`."""
        components = dict(self.components)
        for name, one in self.components.items():
            if one.server:
                server = one.server._replace(data="", is_throwaway=True)
                components[name] = one._replace(server=server)
        return self._replace(components=components)

    def file_of(self, name: str) -> str:
        return self.files.get(self.components[name].replica_of or name) or next(iter(self.sources))

    def select(self, names: Iterable[str]) -> list[Component]:
        """These components and all that they need, in file order."""
        chosen = with_needs(self.components, names)
        return [component for name, component in self.components.items() if name in chosen]

    def plan(self, components: Sequence[Component]) -> Plan:
        """The plan for a selection, whose conflicts keep the order that the whole file has."""
        whole = plan_graph(boot_graph_of(list(self.components.values())))
        if len(components) == whole.size:
            return whole
        names = list(self.components)
        numbers = {component.name: number for number, component in enumerate(components)}
        order = [numbers[names[node]] for node in whole.order if names[node] in numbers]
        return plan_graph(boot_graph_of(components), order)


def with_needs(components: Mapping[str, Component], names: Iterable[str]) -> set[str]:
    """These names, and those of all that they need."""
    chosen = set(names)
    frontier = list(chosen)
    for name in frontier:
        fresh = set(components[name].needs) - chosen
        chosen |= fresh
        frontier += fresh
    return chosen


def graph_of(components: Sequence[Component]) -> list[Node]:
    """The planner's view of these components. Needs from outside them count as met."""
    numbers = {component.name: number for number, component in enumerate(components)}
    return [
        Node([numbers[need] for need in component.needs if need in numbers], component.uses)
        for component in components
    ]


def boot_graph_of(components: Sequence[Component]) -> list[Node]:
    """`after` orders a boot as a need does, and has no other effect."""
    return graph_of(
        [one._replace(needs=(*one.needs, *one.after)) if one.after else one for one in components]
    )


def without_defaults(value: Any) -> dict[str, Any]:
    """The fields of a named tuple, by name. Each start of a command pays for this."""
    names = value._fields
    if type(value) not in _DEFAULTS:
        _DEFAULTS[type(value)] = tuple(value._field_defaults.get(name, ...) for name in names)
    return dict(compress(zip(names, value), map(is_not, value, _DEFAULTS[type(value)])))  # noqa: B905


def encode(value: Step | Probe | Kind | Server | Component | Settings) -> dict[str, Any]:
    """Fields by name, without those at their default. Journals rely on those defaults."""
    data = without_defaults(value)
    if "steps" in data:
        data["steps"] = [encode(step) for step in data["steps"]]
    for key, item in data.items():
        if isinstance(item, Probe | Server | Kind):
            data[key] = encode(item)
    return data


def converted(fields: Mapping[str, Any], converters: Mapping[str, Any]) -> dict[str, Any]:
    """Each field through the function that has its name, if there is one."""
    return {k: converters[k](value) if k in converters else value for k, value in fields.items()}


def _fields(data: Mapping[str, Any]) -> dict[str, Any]:
    fields: dict[str, Any] = {
        key: tuple(item) if isinstance(item, list) else item for key, item in data.items()
    }
    if "uses" in fields:
        fields["uses"] = tuple(Use(mode, tuple(path)) for mode, path in fields["uses"])
    return fields


def decode_component(data: Mapping[str, Any]) -> Component:
    fields = _fields(data)
    if "steps" in fields:
        fields["steps"] = tuple(Step(**_fields(step)) for step in fields["steps"])
    for key in ("ready", "health"):
        if key in fields:
            fields[key] = Probe(**_fields(fields[key]))
    if "server" in fields:
        server = _fields(fields["server"])
        server["kind"] = Kind(**_fields(server["kind"]))
        fields["server"] = Server(**server)
    return Component(**fields)


def encode_manifest(manifest: Manifest) -> dict[str, Any]:
    components = [encode(component) for component in manifest.components.values()]
    return {
        "settings": encode(manifest.settings),
        "components": components,
        "sources": dict(manifest.sources),
        "pins": dict(manifest.pins),
        "unavailable": dict(manifest.unavailable),
    }


def decode_manifest(data: Mapping[str, Any]) -> Manifest:
    components = {item["name"]: decode_component(item) for item in data["components"]}
    rest = {field: data[field] for field in ("sources", "pins", "unavailable")}
    return Manifest(Settings(**data["settings"]), components, **rest)
