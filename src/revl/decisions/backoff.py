"""Whether and when a crashed service starts again. Pure: it is told the time."""

FIRST_DELAY = 0.1
LONGEST_DELAY = 10.0
RESTARTS_ON_FAILURE = 4
HEALTHY_SECONDS = 60.0
FIRST_START_SECONDS = 10.0


def delay_after_failures(count: int) -> float:
    """Also between the tries of a step."""
    return min(FIRST_DELAY * 2.0 ** min(count - 1, 10), LONGEST_DELAY)


class Backoff:
    def __init__(self) -> None:
        self.crashes = 0
        self._first_failure: float | None = None

    def is_first_start_over(self, now: float) -> bool:
        """Told of each failure. A boot waits for these restarts, so they cannot be endless."""
        if self._first_failure is None:
            self._first_failure = now
        return now - self._first_failure >= FIRST_START_SECONDS

    def delay_after(
        self, restart: str, is_clean_exit: bool, healthy_for: float, max_restarts: int | None = None
    ) -> float | None:
        """None means that the service stays dead."""
        self.crashes = 1 if healthy_for >= HEALTHY_SECONDS else self.crashes + 1
        if restart == "never" or (restart == "on-failure" and is_clean_exit):
            return None
        if max_restarts is None and restart == "on-failure":
            max_restarts = RESTARTS_ON_FAILURE
        if max_restarts is not None and self.crashes > max_restarts:
            return None
        return delay_after_failures(self.crashes)
