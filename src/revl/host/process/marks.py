"""The marks by which a stack's processes are found, even after its supervisor is killed.

A mark is one number: the stack's random token, then a serial that names the command. It is
carried twice. The soft RLIMIT_LOCKS is inherited and not enforced, and survives an emptied or
overwritten environment, but `su` resets it. The variable survives `su`, but not nginx or Redis.
Only Linux has the limit.
"""

import os

from revl.host.platform import system

VARIABLE = "REVL_MARK"
_SERIAL_BITS = 26


def new_token() -> int:
    return int.from_bytes(os.urandom(5)) >> 5 | 1 << 35


def marks_for(token: int) -> range:
    return range(token << _SERIAL_BITS, (token + 1) << _SERIAL_BITS)


ANY_STACKS_MARKS = range(marks_for(1 << 35).start, marks_for(1 << 36).start)


def marks_beside(mark: int) -> range:
    """All those of the stack that has this one."""
    return marks_for(mark >> _SERIAL_BITS)


def limit_mark(pid: int, among: range) -> int | None:
    mark = system.limit_mark_of(pid)
    return mark if mark and mark in among else None


def variable_mark(pid: int, among: range) -> int | None:
    """Anyone can copy this one, so it does not prove that a process is the stack's."""
    text = system.variable_of(pid, VARIABLE)[:20]
    return int(text) if text.isdecimal() and int(text) in among else None


def mark_of(pid: int, among: range) -> int | None:
    """The mark of a descendant, if it carries one of these."""
    return limit_mark(pid, among) or variable_mark(pid, among)
