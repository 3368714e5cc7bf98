"""The one table of a service's life: (wanted, actual, event) to the next state and an action."""

from enum import Enum, auto
from functools import cache
from typing import NamedTuple

from revl.state.journal.records import Actual, Wanted


class ServiceEvent(Enum):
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


class ServiceAction(Enum):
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
    action: ServiceAction


_DOWN, _FIRST, _UP, _STOPPED = Wanted
_IDLE, _STARTING, _RUNNING, _STOPPING, _WAITING, _DEAD = Actual
_ANY_WANTED, _ANY = tuple(Wanted), tuple(Actual)
_NEVER_UP = (_DOWN, _FIRST)
_LIVE, _NOT_LIVE = (_STARTING, _RUNNING), (_IDLE, _STOPPING, _WAITING, _DEAD)
_ASKED_TO_RUN = (ServiceEvent.START, ServiceEvent.RESTART)
_FAILURES = (ServiceEvent.CRASHED, ServiceEvent.GAVE_UP)
_SAME = None

# The first row that matches decides. In a cell that none matches, the service carries on.
_RULES: tuple[
    tuple[
        tuple[Wanted, ...],
        tuple[Actual, ...],
        tuple[ServiceEvent, ...],
        Wanted | None,
        Actual,
        ServiceAction,
    ],
    ...,
] = (
    (_ANY_WANTED, (_RUNNING,), (ServiceEvent.START,), _UP, _RUNNING, ServiceAction.WATCH),
    ((_FIRST,), (_STARTING,), (ServiceEvent.START,), _FIRST, _STARTING, ServiceAction.AWAIT_READY),
    (_NEVER_UP, _LIVE, _ASKED_TO_RUN, _FIRST, _STOPPING, ServiceAction.END),
    (_NEVER_UP, _NOT_LIVE, _ASKED_TO_RUN, _FIRST, _STARTING, ServiceAction.SPAWN),
    (_ANY_WANTED, _LIVE, _ASKED_TO_RUN, _UP, _STOPPING, ServiceAction.END),
    (_ANY_WANTED, _NOT_LIVE, _ASKED_TO_RUN, _UP, _STARTING, ServiceAction.SPAWN),
    (_ANY_WANTED, _ANY, (ServiceEvent.STOP,), _STOPPED, _STOPPING, ServiceAction.END),
    ((_STOPPED,), _ANY, (ServiceEvent.TAKE_DOWN,), _STOPPED, _STOPPING, ServiceAction.END),
    (_ANY_WANTED, _ANY, (ServiceEvent.TAKE_DOWN,), _DOWN, _STOPPING, ServiceAction.END),
    (_ANY_WANTED, _NOT_LIVE, (ServiceEvent.REVIVE,), _SAME, _STARTING, ServiceAction.SPAWN),
    ((_DOWN, _STOPPED), _ANY, (ServiceEvent.RELEASE,), _SAME, _STOPPING, ServiceAction.END),
    ((_STOPPED,), _ANY, (ServiceEvent.HOST_RESTARTED,), _STOPPED, _IDLE, ServiceAction.NOTHING),
    (_ANY_WANTED, _ANY, (ServiceEvent.HOST_RESTARTED,), _DOWN, _IDLE, ServiceAction.NOTHING),
    ((_FIRST,), (_STARTING,), (ServiceEvent.READY,), _UP, _RUNNING, ServiceAction.WATCH),
    (_ANY_WANTED, (_STARTING,), (ServiceEvent.READY,), _SAME, _RUNNING, ServiceAction.WATCH),
    ((_FIRST,), _LIVE, (ServiceEvent.CRASHED,), _FIRST, _WAITING, ServiceAction.BACK_OFF),
    # What failed its first start for good is left for a rollback to stop, or to be looked at.
    ((_FIRST,), _LIVE, (ServiceEvent.GAVE_UP,), _DOWN, _DEAD, ServiceAction.NOTHING),
    ((_UP,), _LIVE, (ServiceEvent.CRASHED,), _UP, _WAITING, ServiceAction.BACK_OFF),
    (_ANY_WANTED, _LIVE, _FAILURES, _SAME, _DEAD, ServiceAction.CLEAR),
    ((_FIRST, _UP), (_STOPPING,), (ServiceEvent.ENDED,), _SAME, _STARTING, ServiceAction.SPAWN),
    (_ANY_WANTED, (_STOPPING,), (ServiceEvent.ENDED,), _SAME, _IDLE, ServiceAction.NOTHING),
    ((_FIRST, _UP), (_WAITING,), (ServiceEvent.DELAY_OVER,), _SAME, _STARTING, ServiceAction.SPAWN),
)
_CARRYING_ON = {
    _IDLE: ServiceAction.NOTHING,
    _STARTING: ServiceAction.AWAIT_READY,
    _RUNNING: ServiceAction.WATCH,
    _STOPPING: ServiceAction.END,
    _WAITING: ServiceAction.BACK_OFF,
    _DEAD: ServiceAction.NOTHING,
}


@cache
def transition(wanted: Wanted, actual: Actual, event: ServiceEvent) -> Transition:
    for wanteds, actuals, events, next_wanted, next_actual, action in _RULES:
        if wanted in wanteds and actual in actuals and event in events:
            return Transition(next_wanted or wanted, next_actual, action)
    return Transition(wanted, actual, _CARRYING_ON[actual])
