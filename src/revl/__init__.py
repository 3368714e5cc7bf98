"""revl: overlap side-effecting calls where their declarations allow, with the sequential result.

The names below load on first use, so that the command line does not pay for them.

PYTEST_DONT_REWRITE: otherwise pytest warns if this was imported before it loads the plugin.
"""

__version__ = "0.2.0"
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

TYPE_CHECKING = False
if TYPE_CHECKING:
    from revl.calls import (
        Call,
        CheckError,
        EmitError,
        Gate,
        Interrupted,
        NotApproved,
        Plan,
        Report,
        Turn,
        call,
        check,
        emission,
        emit,
        in_this_call,
        on_undo,
        plan,
        record,
        restore_on_undo,
    )
    from revl.client.stack import Stack, StackError, stack
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'revl' has no attribute '{name}'")
        from importlib import import_module

        is_of_stacks = name in ("Stack", "StackError", "stack")
        module = import_module("revl.client.stack" if is_of_stacks else "revl.calls")
        globals()[name] = getattr(module, name)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
