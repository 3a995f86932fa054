"""A clock that excludes the time in which numba compiles or loads kernels."""

import time
from typing import Any

from numba.core import event


class _CompileTimer(event.Listener):
    """Sums the time for which numba's reentrant compiler lock is held."""

    depth = 0
    start_time = 0.0
    total_seconds = 0.0

    def on_start(self, lock_event: Any) -> None:
        if self.depth == 0:
            self.start_time = time.perf_counter()
        self.depth += 1

    def on_end(self, lock_event: Any) -> None:
        if self.depth == 1:
            self.total_seconds += time.perf_counter() - self.start_time
        self.depth = max(0, self.depth - 1)


_timer = _CompileTimer()
event.register("numba:compiler_lock", _timer)


def read_work_clock() -> float:
    """Return a time in seconds, like `time.perf_counter`, that excludes compilation."""
    now = _timer.start_time if _timer.depth else time.perf_counter()
    return now - _timer.total_seconds
