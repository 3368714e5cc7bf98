"""The threads that tell the screen of the stack's state, its logs, and its CPU and memory."""

import time
from collections.abc import Callable, Mapping, Sequence
from threading import Event

from revl.client.feed.log_feed import Batch, LogFeed
from revl.client.feed.state_feed import Feed
from revl.client.target import Target
from revl.ui.log_pane import MOST_LINES
from revl.ui.overview import Overview, overview_of
from revl.ui.usage import Usage, UsageMeter

_SECONDS_BETWEEN_MEASUREMENTS = 2.0
_SECONDS_BETWEEN_GLANCES = 0.5  # at which services are in view
_SHARE_FOR_MEASURING = 0.002  # of a core; with many processes, it measures less often
_SECONDS_BETWEEN_INPUT_CHECKS = 2.0


class Sources:
    """Each `show` is called on the screen's own thread."""

    def __init__(
        self,
        target: Target,
        in_background: Callable[[Callable[[], None]], None],
        on_loop: Callable[..., None],
    ) -> None:
        self._target = target
        self._in_background = in_background
        self._on_loop = on_loop
        self._feed = Feed(target)
        self._logs: LogFeed | None = None
        self._closed = Event()
        self._has_inputs = False
        self._next_input_check = 0.0

    def follow_stack(self, show: Callable[[Overview], None]) -> None:
        def follow() -> None:
            for update in self._feed:
                live = update.status.records.components.values()
                self._has_inputs = any(s.inputs for one in live for s in one.declaration.steps)
                self._on_loop(show, overview_of(self._target, update))

        self._in_background(follow)

    def check_inputs(self) -> None:
        """Nothing watches the steps' `inputs`, so they are read when the user is looking."""
        if self._has_inputs and time.monotonic() >= self._next_input_check:
            self._next_input_check = time.monotonic() + _SECONDS_BETWEEN_INPUT_CHECKS
            self._feed.refresh()

    def follow_logs(self, names: Sequence[str], show: Callable[[Batch], None]) -> None:
        """In place of those that were followed before. Without names, all of them."""

        def follow() -> None:
            for batch in logs:
                self._on_loop(show_if_current, batch)

        def show_if_current(batch: Batch) -> None:
            if logs is self._logs:
                show(batch)

        if self._logs:
            self._logs.close()
        logs = self._logs = LogFeed(self._target, names, MOST_LINES)
        self._in_background(follow)

    def follow_usage(
        self, pids: Callable[[], Mapping[str, int]], show: Callable[[Mapping[str, Usage]], None]
    ) -> None:
        def follow() -> None:
            meter, due = UsageMeter(), 0.0
            measured: Mapping[str, int] = {}
            while not self._closed.wait(_SECONDS_BETWEEN_GLANCES):
                if (wanted := pids()) == measured and (not wanted or time.monotonic() < due):
                    continue
                began, measured = time.thread_time(), wanted
                usage = meter.measure(wanted)
                cost = time.thread_time() - began
                pause = max(cost / _SHARE_FOR_MEASURING, _SECONDS_BETWEEN_MEASUREMENTS)
                is_first = any(one.cpu is None for one in usage.values())
                due = 0.0 if is_first else time.monotonic() + pause
                self._on_loop(show, usage)

        self._in_background(follow)

    def close(self) -> None:
        self._closed.set()
        self._feed.close()
        if self._logs:
            self._logs.close()
