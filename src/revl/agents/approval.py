"""Who may call a function that needs approval: inside an emit or a gate, only an approved call."""

from contextvars import ContextVar
from typing import NamedTuple, Protocol

from revl.agents.shared_order import may_work_for_a_call


class NotApproved(PermissionError):
    """The error of a call that needed approval, and did not get it."""


class Caller(Protocol):
    @property
    def is_held(self) -> bool:
        """False once the call is over, though a task that it started may go on."""

    @property
    def is_approved(self) -> bool: ...


class Emitted(NamedTuple):
    is_approved: bool
    is_held: bool = True


# The calls that the current code runs inside, innermost first. Some may be over.
callers: ContextVar[tuple[Caller, ...]] = ContextVar("revl_callers", default=())


def run_as(caller: Caller) -> None:
    """From now on, the current context is inside this call."""
    callers.set((caller, *[outer for outer in callers.get() if outer.is_held]))


def require_approval(name: str) -> None:
    caller = next((one for one in callers.get() if one.is_held), None)
    if not callers.get() and may_work_for_a_call():
        raise NotApproved(
            f"{name}() needs approval, and revl cannot tell which call this thread works for; "
            "wrap the thread's function in revl.in_this_call, or make the call through a gate"
        )
    if caller is not None and not caller.is_approved:
        raise NotApproved(
            f"{name}() needs approval, and was called from a call that has none; "
            "declare that call with approval too"
        )


def check_answer(call: object, answer: object) -> None:
    """Raises unless an `approve` callback gave True."""
    if answer and answer is not True:  # such as the "n" from input()
        raise NotApproved(f"{call!r} is approved only by True, and `approve` gave {answer!r}")
    if not answer:
        raise NotApproved(f"{call!r} was not approved")
