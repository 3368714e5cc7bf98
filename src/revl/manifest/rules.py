"""Which keys go together. Both the builder and the JSON Schema enforce these."""

from typing import get_args

from revl.manifest.model import ProbeKind
from revl.manifest.schema import STEP_KEYS, HealthTable, ReadyTable
from revl.planner.capability import MODES

# A key has an effect only beside one of these.
STEP_COMPANIONS = {
    "down": ("up",),
    "idempotent": ("up",),
    "outputs": ("up",),
    "timeout": ("up",),
    "volatile": ("down",),
    "down_timeout": ("down",),
}
COMPANIONS = {
    **STEP_COMPANIONS,
    "health": ("run",),
    "restart": ("run",),
    "stop": ("run",),
    "stop_signal": ("run",),
    "stop_timeout": ("run", "up", "step"),
    "user": ("run", "up", "step", "ready"),
    "cwd": ("run", "up", "step", "ready"),
    "env": ("run", "up", "step", "ready"),
    "env_file": ("run", "up", "step", "ready"),
}
REQUIRED_IN_A_STEP = "up"
NOT_BESIDE_A_LIST = tuple(word for word in STEP_KEYS if word not in MODES)
# Each of these tables takes exactly one of its probes.
PROBES: dict[str, list[ProbeKind]] = {
    word: [kind for kind in get_args(ProbeKind) if kind in table.__annotations__]
    for word, table in (("ready", ReadyTable), ("health", HealthTable))
}
PROBES_OF_RUN = ("log", "notify")
