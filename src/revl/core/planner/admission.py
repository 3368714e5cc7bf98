"""Who may start now, among calls that arrive and finish one at a time.

It follows `plan_list`, and neither waits nor locks. The gate and `emit` drive it alike:

    admission = Admission(limit, keep_going)
    ticket = admission.add(call, declaration.claim(arguments, root))   # as each call arrives
    while ticket := admission.take():   # after each `add` and `finish`, or when a worker is free
        start(ticket.owner)             # `ticket.item` has its uses, as they were resolved
    admission.finish(ticket)            # when it ends, however it ends, or to withdraw it

It knows nothing of failure. To stop after one, finish the failed ticket, and then finish each
later ticket that `take` gives without starting it.

File paths are resolved late. A call is *deferred* while an earlier one that it conflicts with may
still redirect its paths, and so is each later call that could conflict with a deferred one. The
others are *placed* in the index, where each watches only its latest conflict.
"""

from bisect import bisect_left, insort
from collections import OrderedDict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from operator import attrgetter
from typing import Generic, NamedTuple, Protocol, TypeVar

from revl.core.planner.capability import Use
from revl.core.planner.conflicts import ConflictIndex
from revl.core.planner.lists import Item, why_not_taken_back

T = TypeVar("T")

_UNRESOLVED = Item(())
_number = attrgetter("number")


class Resolved(NamedTuple):
    item: Item
    redirects: Sequence[Use]  # the writes that may change where a path through them leads


class Claimant(Protocol):
    has_files: bool  # whether `resolve` may give another answer later
    runs_alone: bool

    def widest(self) -> Sequence[Use]:
        """Uses that cover whatever `resolve` may give."""

    def resolve(self) -> Resolved: ...

    def may_have_moved(self) -> bool:
        """False if `resolve` would give what it last gave."""


class _Stage(Enum):
    WAITING = auto()
    FREE = auto()  # of conflicts: it lacks only a slot, or its caller
    STARTED = auto()
    FINISHED = auto()


_WAITING, _FREE, _STARTED, _FINISHED = _Stage


@dataclass(slots=True, eq=False)
class Ticket(Generic[T]):
    """One call. Only `owner`, `item` and `admission` are for the caller to read."""

    admission: "Admission[T]"
    owner: T
    claim: Claimant
    is_present: bool
    item: Item = _UNRESOLVED
    redirects: Sequence[Use] = ()
    stage: _Stage = _WAITING
    number: int = 0  # in the order of arrival
    node: int = -1  # in the order of placing; -1 while it is deferred
    resolved_at: int = 0
    waits_for_all: bool = False
    blocker: "Ticket[T] | None" = None
    followers: "dict[Ticket[T], None]" = field(default_factory=dict)


def check_limit(limit: int | None) -> None:
    if limit is not None and (type(limit) is not int or limit < 1):
        raise ValueError(f"limit is a whole number from 1, or None, not {limit!r}")


class Admission(Generic[T]):
    """Without `keep_going`, a call that cannot be taken back waits for all before it."""

    def __init__(self, limit: int | None = None, keep_going: bool = True) -> None:
        self._limit = limit
        self._keep_going = keep_going
        self._lasting: set[Use] = set()
        self._count = 0  # gives numbers and nodes
        self._ended = 0  # started calls that have finished, and so may have changed files
        self._clear()

    def _clear(self) -> None:
        self._tickets: OrderedDict[Ticket[T], None] = OrderedDict()
        self._running = 0
        self._ready: list[Ticket[T]] = []  # free and present, by number
        self._placed: dict[int, Ticket[T]] = {}
        self._uses = ConflictIndex()
        self._redirects = ConflictIndex()
        # A call that runs alone stays deferred until it finishes, and so defers all later ones.
        self._deferred: OrderedDict[Ticket[T], None] = OrderedDict()
        self._deferred_uses = ConflictIndex()
        self._deferred_alone = 0
        self._awaited: int | None = None  # the node that the first deferred call waits for

    def __len__(self) -> int:
        """The calls that have not finished."""
        return len(self._tickets)

    @property
    def can_take(self) -> bool:
        """Whether `take` is worth calling. It may still find that a path has changed."""
        return bool(self._ready) and (self._limit is None or self._running < self._limit)

    def add(self, owner: T, claim: Claimant, is_present: bool = True) -> Ticket[T]:
        """A call that is not present keeps its place, but takes no slot until `arrive`."""
        ticket = Ticket(self, owner, claim, is_present)
        self._append(ticket)
        return ticket

    def arrive(self, ticket: Ticket[T]) -> None:
        ticket.is_present = True
        if ticket.stage is _FREE:
            insort(self._ready, ticket, key=_number)

    def take(self) -> Ticket[T] | None:
        """The earliest call that may start now. It counts as running until it is finished."""
        while self.can_take:
            ticket = self._ready[0]
            if ticket.claim.runs_alone:
                ticket.item = ticket.claim.resolve().item
            elif ticket.resolved_at != self._ended and ticket.claim.may_have_moved():
                now, before = ticket.claim.resolve().item.uses, ticket.item.uses
                if not set(now or ()) <= set(before or ()):
                    self._start_over(self._tickets)  # a link has appeared unannounced
                    continue
            del self._ready[0]
            ticket.stage = _STARTED
            self._running += 1
            return ticket
        return None

    def finish(self, ticket: Ticket[T], inner: "Admission[T] | None" = None) -> None:
        """Forget a call, started or not. The unfinished calls of `inner` take over its place."""
        stage, ticket.stage = ticket.stage, _FINISHED
        if stage is _FINISHED:
            return
        if inner:
            heirs = list(inner._tickets)
            inner._clear()
            ticket.followers.clear()
            tickets = list(self._tickets)
            place = tickets.index(ticket)
            self._start_over([*tickets[:place], *heirs, *tickets[place + 1 :]])
            return
        del self._tickets[ticket]
        if stage is _STARTED:
            self._running -= 1
            self._ended += 1
        elif stage is _FREE and ticket.is_present:
            del self._ready[bisect_left(self._ready, ticket.number, key=_number)]
        if ticket.node < 0:
            self._undefer(ticket)
        else:
            self._unplace(ticket)
        while self._deferred and self._awaited is None:
            first = next(iter(self._deferred))
            if first.claim.runs_alone or not self._try_to_place(first):
                break
            self._undefer(first)
        if self._tickets:
            first = next(iter(self._tickets))
            if first.waits_for_all and first.stage is _WAITING and first.blocker is None:
                self._free(first)

    def _append(self, ticket: Ticket[T]) -> None:
        self._enrol(ticket)
        claim = ticket.claim
        if claim.runs_alone:
            ticket.waits_for_all = True
            self._defer(ticket)
            if len(self._tickets) == 1:
                self._free(ticket)
        elif self._must_follow_deferred(ticket) or not self._try_to_place(ticket):
            self._defer(ticket)

    def _enrol(self, ticket: Ticket[T]) -> None:
        ticket.number = self._count = self._count + 1
        self._tickets[ticket] = None

    def _must_follow_deferred(self, ticket: Ticket[T]) -> bool:
        if self._deferred_alone or not self._deferred:
            return self._deferred_alone > 0
        return self._deferred_uses.latest_conflict(ticket.claim.widest(), ticket.number) is not None

    def _defer(self, ticket: Ticket[T]) -> None:
        self._deferred[ticket] = None
        self._deferred_alone += ticket.claim.runs_alone
        self._deferred_uses.hold(ticket.number, ticket.claim.widest())

    def _undefer(self, ticket: Ticket[T]) -> None:
        if next(iter(self._deferred)) is ticket:
            self._awaited = None
        del self._deferred[ticket]
        self._deferred_alone -= ticket.claim.runs_alone
        self._deferred_uses.remove(ticket.number, ticket.claim.widest())

    def _try_to_place(self, ticket: Ticket[T]) -> bool:
        item, redirects = ticket.claim.resolve()
        if ticket.claim.has_files:
            awaited = self._redirects.latest_conflict(item.uses or (), self._count + 1)
            if awaited is not None:
                if next(iter(self._deferred), ticket) is ticket:
                    self._awaited = awaited
                return False
        ticket.item, ticket.redirects, ticket.resolved_at = item, redirects, self._ended
        if not self._keep_going:
            ticket.waits_for_all = why_not_taken_back([item], self._lasting)[0] is not None
        self._watch(ticket, self._count + 1)
        self._place(ticket)
        return True

    def _place(self, ticket: Ticket[T]) -> None:
        ticket.node = self._count = self._count + 1
        self._placed[ticket.node] = ticket
        self._uses.hold(ticket.node, ticket.item.uses or ())
        if ticket.redirects:
            self._redirects.hold(ticket.node, ticket.redirects)

    def _unplace(self, ticket: Ticket[T]) -> None:
        del self._placed[ticket.node]
        self._uses.remove(ticket.node, ticket.item.uses or ())
        if ticket.redirects:
            self._redirects.remove(ticket.node, ticket.redirects)
        if self._awaited == ticket.node:
            self._awaited = None
        if ticket.blocker:
            del ticket.blocker.followers[ticket]
            ticket.blocker = None
        for follower in ticket.followers:
            self._watch(follower, follower.node)
        ticket.followers.clear()

    def _watch(self, ticket: Ticket[T], before: int) -> None:
        node = self._uses.latest_conflict(ticket.item.uses or (), before)
        ticket.blocker = None if node is None else self._placed[node]
        if ticket.blocker:
            ticket.blocker.followers[ticket] = None
        elif not ticket.waits_for_all or next(iter(self._tickets)) is ticket:
            self._free(ticket)

    def _free(self, ticket: Ticket[T]) -> None:
        ticket.stage = _FREE
        if ticket.is_present:
            insort(self._ready, ticket, key=_number)

    def _start_over(self, tickets: Iterable[Ticket[T]]) -> None:
        """Resolve and order all afresh, behind the calls that are already running."""
        ordered = sorted(tickets, key=lambda ticket: ticket.stage is not _STARTED)
        self._clear()
        for ticket in ordered:
            ticket.admission, ticket.node, ticket.blocker = self, -1, None
            ticket.followers.clear()
            if ticket.stage is _STARTED:
                self._enrol(ticket)
                self._running += 1
                (self._defer if ticket.claim.runs_alone else self._place)(ticket)
            else:
                ticket.stage, ticket.waits_for_all = _WAITING, False
                self._append(ticket)
