"""Capabilities, who waits for whom, depth and groups. Pure: no I/O, no clock."""

from revl.core.planner.capability import Mode, Use, conflict, first_conflict, fold, parse_path
from revl.core.planner.graph import CycleError, Node, canonical_order, plan_graph
from revl.core.planner.lists import Item, plan_list
from revl.core.planner.plan import Plan, plan_reversal, plan_sequence

__all__ = [
    "CycleError",
    "Item",
    "Mode",
    "Node",
    "Plan",
    "Use",
    "canonical_order",
    "conflict",
    "first_conflict",
    "fold",
    "parse_path",
    "plan_graph",
    "plan_list",
    "plan_reversal",
    "plan_sequence",
]
