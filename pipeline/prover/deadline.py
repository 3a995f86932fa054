"""The time limit that all methods of one call share."""

import time

MAX_TIMEOUT = 10**6


class DeadlineExceeded(Exception):
    """The time limit has passed."""


class Deadline:
    """A point in time after which the search must stop."""

    def __init__(self, timeout: float) -> None:
        self._end_time = time.monotonic() + timeout

    @property
    def remaining_seconds(self) -> float:
        return max(0.0, self._end_time - time.monotonic())

    def check(self) -> None:
        """Raise DeadlineExceeded if the time limit has passed."""
        if time.monotonic() > self._end_time:
            raise DeadlineExceeded
