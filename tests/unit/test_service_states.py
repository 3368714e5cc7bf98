"""Each cell of a service's table, written out."""

import pytest

from revl.decisions.service_states import ServiceAction, ServiceEvent, transition
from revl.state.journal.records import Actual, Wanted

# For each event and wanted state, a cell for each actual state in the order of the heading. A cell
# is the next wanted state, the next actual state and the action, and a dot means carrying on.
TABLE = """
                            IDLE        STARTING    RUNNING     STOPPING    WAITING     DEAD
START           DOWN        F:spawn     F:end       U:watch     F:spawn     F:spawn     F:spawn
START           FIRST_START F:spawn     .           U:watch     F:spawn     F:spawn     F:spawn
START           UP          U:spawn     U:end       .           U:spawn     U:spawn     U:spawn
START           STOPPED     U:spawn     U:end       U:watch     U:spawn     U:spawn     U:spawn
RESTART         DOWN        F:spawn     F:end       F:end       F:spawn     F:spawn     F:spawn
RESTART         FIRST_START F:spawn     F:end       F:end       F:spawn     F:spawn     F:spawn
RESTART         UP          U:spawn     U:end       U:end       U:spawn     U:spawn     U:spawn
RESTART         STOPPED     U:spawn     U:end       U:end       U:spawn     U:spawn     U:spawn
STOP            DOWN        S:end       S:end       S:end       S:end       S:end       S:end
STOP            FIRST_START S:end       S:end       S:end       S:end       S:end       S:end
STOP            UP          S:end       S:end       S:end       S:end       S:end       S:end
STOP            STOPPED     S:end       S:end       S:end       .           S:end       S:end
TAKE_DOWN       DOWN        D:end       D:end       D:end       .           D:end       D:end
TAKE_DOWN       FIRST_START D:end       D:end       D:end       D:end       D:end       D:end
TAKE_DOWN       UP          D:end       D:end       D:end       D:end       D:end       D:end
TAKE_DOWN       STOPPED     S:end       S:end       S:end       .           S:end       S:end
REVIVE          DOWN        D:spawn     .           .           D:spawn     D:spawn     D:spawn
REVIVE          FIRST_START F:spawn     .           .           F:spawn     F:spawn     F:spawn
REVIVE          UP          U:spawn     .           .           U:spawn     U:spawn     U:spawn
REVIVE          STOPPED     S:spawn     .           .           S:spawn     S:spawn     S:spawn
RELEASE         DOWN        D:end       D:end       D:end       .           D:end       D:end
RELEASE         FIRST_START .           .           .           .           .           .
RELEASE         UP          .           .           .           .           .           .
RELEASE         STOPPED     S:end       S:end       S:end       .           S:end       S:end
RESUME          DOWN        .           .           .           .           .           .
RESUME          FIRST_START .           .           .           .           .           .
RESUME          UP          .           .           .           .           .           .
RESUME          STOPPED     .           .           .           .           .           .
HOST_RESTARTED  DOWN        .           D:idle      D:idle      D:idle      D:idle      D:idle
HOST_RESTARTED  FIRST_START D:idle      D:idle      D:idle      D:idle      D:idle      D:idle
HOST_RESTARTED  UP          D:idle      D:idle      D:idle      D:idle      D:idle      D:idle
HOST_RESTARTED  STOPPED     .           S:idle      S:idle      S:idle      S:idle      S:idle
READY           DOWN        .           D:watch     .           .           .           .
READY           FIRST_START .           U:watch     .           .           .           .
READY           UP          .           U:watch     .           .           .           .
READY           STOPPED     .           S:watch     .           .           .           .
CRASHED         DOWN        .           D:clear     D:clear     .           .           .
CRASHED         FIRST_START .           F:wait      F:wait      .           .           .
CRASHED         UP          .           U:wait      U:wait      .           .           .
CRASHED         STOPPED     .           S:clear     S:clear     .           .           .
GAVE_UP         DOWN        .           D:clear     D:clear     .           .           .
GAVE_UP         FIRST_START .           D:dead      D:dead      .           .           .
GAVE_UP         UP          .           U:clear     U:clear     .           .           .
GAVE_UP         STOPPED     .           S:clear     S:clear     .           .           .
ENDED           DOWN        .           .           .           D:idle      .           .
ENDED           FIRST_START .           .           .           F:spawn     .           .
ENDED           UP          .           .           .           U:spawn     .           .
ENDED           STOPPED     .           .           .           S:idle      .           .
DELAY_OVER      DOWN        .           .           .           .           .           .
DELAY_OVER      FIRST_START .           .           .           .           F:spawn     .
DELAY_OVER      UP          .           .           .           .           U:spawn     .
DELAY_OVER      STOPPED     .           .           .           .           .           .
"""
HEADING, *ROWS = (line.split() for line in TABLE.strip().splitlines())
CELLS = {
    (ServiceEvent[event], Wanted[wanted], Actual[actual]): cell
    for event, wanted, *cells in ROWS
    for actual, cell in zip(HEADING, cells, strict=True)
}
WANTED = {wanted.name[0]: wanted for wanted in Wanted}
DOING = {
    "idle": (Actual.IDLE, ServiceAction.NOTHING),
    "await": (Actual.STARTING, ServiceAction.AWAIT_READY),
    "watch": (Actual.RUNNING, ServiceAction.WATCH),
    "end": (Actual.STOPPING, ServiceAction.END),
    "wait": (Actual.WAITING, ServiceAction.BACK_OFF),
    "dead": (Actual.DEAD, ServiceAction.NOTHING),
}
CARRYING_ON = dict(DOING.values())
DOING |= {
    "spawn": (Actual.STARTING, ServiceAction.SPAWN),
    "clear": (Actual.DEAD, ServiceAction.CLEAR),
}


@pytest.mark.parametrize("event", ServiceEvent)
def test_each_cell(event):
    for wanted in Wanted:
        for actual in Actual:
            letter, _, doing = CELLS[event, wanted, actual].partition(":")
            expected = (
                (WANTED[letter], *DOING[doing]) if doing else (wanted, actual, CARRYING_ON[actual])
            )
            assert transition(wanted, actual, event) == expected, (wanted, actual)
