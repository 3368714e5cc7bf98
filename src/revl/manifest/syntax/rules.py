"""Which keys go together. Both the builder and the JSON Schema enforce these."""

from typing import get_args

from revl.core.planner.capability import MODES
from revl.manifest.model import ProbeKind
from revl.manifest.syntax.schema import STEP_KEYS, HealthTable, ReadyTable

# A key has an effect only beside one of these.
STEP_COMPANIONS = {
    "down": ("up",),
    "idempotent": ("up",),
    "outputs": ("up",),
    "timeout": ("up",),
    "retries": ("up",),
    "volatile": ("down",),
    "inputs": ("up",),
    "input_env": ("creates", "down"),
    "creates": ("up",),
    "down_timeout": ("down",),
}
COMPANIONS = {
    **STEP_COMPANIONS,
    "with": ("use",),
    "health": ("run", "use"),
    "restart": ("run", "use"),
    "max_restarts": ("restart",),
    "replicas": ("run",),
    "pid_file": ("run",),
    "tty": ("run",),
    "watch": ("run", "use", "up", "step"),
    "log_file": ("run", "use", "up", "step"),
    "stop": ("run", "use"),
    "stop_signal": ("run", "use"),
    "stop_timeout": ("run", "use", "up", "step"),
    "user": ("run", "use", "up", "step", "ready"),
    "cwd": ("run", "use", "up", "step", "ready"),
    "env": ("run", "use", "up", "step", "ready"),
    "env_file": ("run", "use", "up", "step", "ready"),
}
SERVER_COMPANIONS = {"inputs": ("setup", "init")}
PROBE_COMPANIONS = {"status": ("http",)}
# A key needs all of these beside it.
NEEDS_ALL = {"cache": ("inputs", "creates")}
# A key cannot stand beside any of these, for this reason.
EXCLUSIONS = {
    "creates": (("outputs",), "a step that is skipped gives no outputs"),
    "replicas": (("use",), "declare a component for each server"),
    "pid_file": (("use",), "a built-in server stays in the foreground"),
    "tty": (("pid_file",), "a daemon leaves its terminal"),
    "use": (
        ("up", "step"),
        "put its commands in `with = { setup = ... }`, or in another component",
    ),
}
REQUIRED_IN_A_STEP = "up"
NOT_BESIDE_A_LIST = tuple(word for word in STEP_KEYS if word not in MODES)
# Each of these tables takes exactly one of its probes.
PROBES: dict[str, list[ProbeKind]] = {
    word: [kind for kind in get_args(ProbeKind) if kind in table.__annotations__]
    for word, table in (("ready", ReadyTable), ("health", HealthTable))
}
PROBES_OF_RUN = ("log", "notify", "uptime")
