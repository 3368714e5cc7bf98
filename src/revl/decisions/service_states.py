"""The one table of a service's life: (wanted, actual, event) to the next state and an action."""

from enum import Enum, auto
from itertools import product
from typing import NamedTuple

from revl.state.records import Actual, Wanted


class Event(Enum):
    # What others ask for.
    START = auto()  # have it running
    RESTART = auto()  # have it running, as a new process
    STOP = auto()  # by the user
    TAKE_DOWN = auto()
    REVIVE = auto()  # a `down` needs it
    RELEASE = auto()  # no `down` needs it any more
    RESUME = auto()  # it was adopted, or its settings have changed
    HOST_RESTARTED = auto()
    # How an action ends.
    READY = auto()
    CRASHED = auto()  # it exited, or failed a probe, and `restart` asks for another start
    GAVE_UP = auto()  # the same, and `restart` does not
    ENDED = auto()  # its processes have been stopped
    DELAY_OVER = auto()


class Action(Enum):
    NOTHING = auto()
    SPAWN = auto()  # end what an earlier process left, start one, and wait until it is ready
    AWAIT_READY = auto()
    WATCH = auto()  # for an exit, or failed health checks
    END = auto()  # stop its processes
    BACK_OFF = auto()  # stop its processes, and wait out the delay
    CLEAR = auto()  # stop its processes, and leave it dead


class Transition(NamedTuple):
    wanted: Wanted
    actual: Actual
    action: Action


_DOWN, _FIRST, _UP, _STOPPED = Wanted
_IDLE, _STARTING, _RUNNING, _STOPPING, _WAITING, _DEAD = Actual
_ANY_WANTED, _ANY = tuple(Wanted), tuple(Actual)
_NEVER_UP = (_DOWN, _FIRST)
_LIVE, _NOT_LIVE = (_STARTING, _RUNNING), (_IDLE, _STOPPING, _WAITING, _DEAD)
_ASKED_TO_RUN = (Event.START, Event.RESTART)
_FAILURES = (Event.CRASHED, Event.GAVE_UP)
_SAME = None

# The first row that matches decides. In a cell that none matches, the service carries on.
_RULES: tuple[
    tuple[tuple[Wanted, ...], tuple[Actual, ...], tuple[Event, ...], Wanted | None, Actual, Action],
    ...,
] = (
    (_ANY_WANTED, (_RUNNING,), (Event.START,), _UP, _RUNNING, Action.WATCH),
    ((_FIRST,), (_STARTING,), (Event.START,), _FIRST, _STARTING, Action.AWAIT_READY),
    (_NEVER_UP, _LIVE, _ASKED_TO_RUN, _FIRST, _STOPPING, Action.END),
    (_NEVER_UP, _NOT_LIVE, _ASKED_TO_RUN, _FIRST, _STARTING, Action.SPAWN),
    (_ANY_WANTED, _LIVE, _ASKED_TO_RUN, _UP, _STOPPING, Action.END),
    (_ANY_WANTED, _NOT_LIVE, _ASKED_TO_RUN, _UP, _STARTING, Action.SPAWN),
    (_ANY_WANTED, _ANY, (Event.STOP,), _STOPPED, _STOPPING, Action.END),
    ((_STOPPED,), _ANY, (Event.TAKE_DOWN,), _STOPPED, _STOPPING, Action.END),
    (_ANY_WANTED, _ANY, (Event.TAKE_DOWN,), _DOWN, _STOPPING, Action.END),
    (_ANY_WANTED, _NOT_LIVE, (Event.REVIVE,), _SAME, _STARTING, Action.SPAWN),
    ((_DOWN, _STOPPED), _ANY, (Event.RELEASE,), _SAME, _STOPPING, Action.END),
    ((_STOPPED,), _ANY, (Event.HOST_RESTARTED,), _STOPPED, _IDLE, Action.NOTHING),
    (_ANY_WANTED, _ANY, (Event.HOST_RESTARTED,), _DOWN, _IDLE, Action.NOTHING),
    ((_FIRST,), (_STARTING,), (Event.READY,), _UP, _RUNNING, Action.WATCH),
    (_ANY_WANTED, (_STARTING,), (Event.READY,), _SAME, _RUNNING, Action.WATCH),
    # What failed its first start is left for a rollback to stop, or for the user to look at.
    ((_FIRST,), _LIVE, _FAILURES, _DOWN, _DEAD, Action.NOTHING),
    ((_UP,), _LIVE, (Event.CRASHED,), _UP, _WAITING, Action.BACK_OFF),
    (_ANY_WANTED, _LIVE, _FAILURES, _SAME, _DEAD, Action.CLEAR),
    ((_FIRST, _UP), (_STOPPING,), (Event.ENDED,), _SAME, _STARTING, Action.SPAWN),
    (_ANY_WANTED, (_STOPPING,), (Event.ENDED,), _SAME, _IDLE, Action.NOTHING),
    ((_UP,), (_WAITING,), (Event.DELAY_OVER,), _UP, _STARTING, Action.SPAWN),
)
_CARRYING_ON = {
    _IDLE: Action.NOTHING,
    _STARTING: Action.AWAIT_READY,
    _RUNNING: Action.WATCH,
    _STOPPING: Action.END,
    _WAITING: Action.BACK_OFF,
    _DEAD: Action.NOTHING,
}
_TABLE = {
    cell: Transition(wanted or cell[0], actual, action)
    for wanteds, actuals, events, wanted, actual, action in reversed(_RULES)
    for cell in product(wanteds, actuals, events)
}


def transition(wanted: Wanted, actual: Actual, event: Event) -> Transition:
    return _TABLE.get((wanted, actual, event)) or Transition(wanted, actual, _CARRYING_ON[actual])
