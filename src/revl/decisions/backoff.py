"""Whether and when a crashed service starts again. Pure: it is told the time."""

FIRST_DELAY = 0.1
LONGEST_DELAY = 10.0
MOST_CRASHES = 5
HEALTHY_SECONDS = 60.0


class Backoff:
    def __init__(self) -> None:
        self.crashes = 0

    def delay_after(self, restart: str, is_clean_exit: bool, healthy_for: float) -> float | None:
        """None means that the service stays dead."""
        self.crashes = 1 if healthy_for >= HEALTHY_SECONDS else self.crashes + 1
        if restart == "never":
            return None
        if restart == "on-failure" and (is_clean_exit or self.crashes >= MOST_CRASHES):
            return None
        return min(FIRST_DELAY * 2.0 ** min(self.crashes - 1, 10), LONGEST_DELAY)
