"""The Python API: the planner and the engine, over functions."""

from revl.calls.checking import CheckError, check
from revl.calls.current_call import in_this_call, on_undo, record, restore_on_undo
from revl.calls.declaration import Call, call, emission
from revl.calls.dispatcher import NotApproved
from revl.calls.emitting import emit, plan
from revl.calls.firing import Interrupted
from revl.calls.gate import Gate, Turn
from revl.calls.report import EmitError, Report
from revl.planner import Plan

__all__ = [
    "Call",
    "CheckError",
    "EmitError",
    "Gate",
    "Interrupted",
    "NotApproved",
    "Plan",
    "Report",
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
]
