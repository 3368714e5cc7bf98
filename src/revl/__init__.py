"""revl: overlap side-effecting calls where their declarations allow, with the sequential result.

The names below load on first use, so that the command line does not pay for them.

PYTEST_DONT_REWRITE: otherwise pytest warns if this was imported before it loads the plugin.
"""

__all__ = [
    "Call",
    "CheckError",
    "EmitError",
    "Gate",
    "Interrupted",
    "NotApproved",
    "Plan",
    "Report",
    "Stack",
    "StackError",
    "Turn",
    "__version__",
    "call",
    "check",
    "emission",
    "emit",
    "in_this_call",
    "on_undo",
    "plan",
    "record",
    "restore_on_undo",
    "stack",
]

_HOMES = {
    "agents.declaration": ("Call", "call", "emission"),
    "agents.emit.checking": ("CheckError", "check"),
    "agents.emit.current_call": ("in_this_call", "on_undo", "record", "restore_on_undo"),
    "agents.approval": ("NotApproved",),
    "agents.emit.emitting": ("emit", "plan"),
    "agents.emit.report": ("EmitError", "Report"),
    "agents.emit.running_call": ("Interrupted",),
    "agents.gate.gate": ("Gate", "Turn"),
    "client.embed.stack": ("Stack", "StackError", "stack"),
    "core.planner": ("Plan",),
    "core.version": ("__version__",),
}

TYPE_CHECKING = False
if TYPE_CHECKING:
    from revl.agents.approval import NotApproved
    from revl.agents.declaration import Call, call, emission
    from revl.agents.emit.checking import CheckError, check
    from revl.agents.emit.current_call import in_this_call, on_undo, record, restore_on_undo
    from revl.agents.emit.emitting import emit, plan
    from revl.agents.emit.report import EmitError, Report
    from revl.agents.emit.running_call import Interrupted
    from revl.agents.gate.gate import Gate, Turn
    from revl.client.embed.stack import Stack, StackError, stack
    from revl.core.planner import Plan
    from revl.core.version import __version__
else:

    def __getattr__(name: str) -> object:
        from importlib import import_module

        for home, names in _HOMES.items():
            if name in names:
                globals()[name] = getattr(import_module(f"revl.{home}"), name)
                return globals()[name]
        raise AttributeError(f"module 'revl' has no attribute '{name}'")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
