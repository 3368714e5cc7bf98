"""Whether and when a crashed service starts again. Pure: it is told the time."""

FIRST_DELAY = 0.1
LONGEST_DELAY = 10.0
MOST_CRASHES = 5
HEALTHY_SECONDS = 60.0


class Backoff:
    def __init__(self, restart: str) -> None:
        self.crashes = 0
        self._restart = restart

    def delay_after(self, is_clean_exit: bool, healthy_for: float) -> float | None:
        """None means that the service stays dead."""
        self.crashes = 1 if healthy_for >= HEALTHY_SECONDS else self.crashes + 1
        if self._restart == "never":
            return None
        if self._restart == "on-failure" and (is_clean_exit or self.crashes >= MOST_CRASHES):
            return None
        return min(FIRST_DELAY * 2.0 ** min(self.crashes - 1, 10), LONGEST_DELAY)
