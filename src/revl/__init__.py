"""revl: overlap side-effecting calls where their declarations allow, with the sequential result.

The names below load on first use, so that the command line does not pay for them.
"""

__version__ = "0.2.0"
__all__ = [
    "Call",
    "CheckError",
    "EmitError",
    "NotApproved",
    "Plan",
    "Report",
    "call",
    "check",
    "emission",
    "emit",
    "on_undo",
    "plan",
    "record",
]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from revl.calls import (
        Call,
        CheckError,
        EmitError,
        NotApproved,
        Plan,
        Report,
        call,
        check,
        emission,
        emit,
        on_undo,
        plan,
        record,
    )
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'revl' has no attribute '{name}'")
        from revl import calls

        globals()[name] = getattr(calls, name)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
