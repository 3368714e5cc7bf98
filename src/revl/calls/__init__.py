"""The Python API: the planner and the engine, over functions."""

from revl.calls.checking import CheckError, check
from revl.calls.declaration import Call, call, emission
from revl.calls.emitting import NotApproved, emit, plan
from revl.calls.firing import on_undo, record
from revl.calls.report import EmitError, Report
from revl.planner import Plan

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
