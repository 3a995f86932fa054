"""The progress bar of a run, on standard error."""

import time
from collections import deque
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from pipeline.execution.cost import CostEstimator
from pipeline.execution.worker import ShardResult
from pipeline.utils.text import format_duration, format_si_number

_LOG_INTERVAL = 30
# The throughput is measured over the last minute, but over at least this many shards and seconds.
_WINDOW_SECONDS = 60
_MIN_WINDOW_SHARDS = 20
_MIN_WINDOW_SECONDS = 2


class ProgressBar:
    """Shows the finished fraction of the core time. If the console is not a terminal, it prints a line periodically."""

    def __init__(
        self, total_model_count: int, estimator: CostEstimator, console: Console, is_maximum: bool = False
    ) -> None:
        self.is_maximum = is_maximum  # whether stopping rules may end the run before `total_model_count`
        self.total_model_count = total_model_count
        self.estimator = estimator
        self.model_count = 0
        self.statement_count = 0
        self.core_seconds = 0.0
        self.samples: deque[tuple[float, float]] = deque()  # (time, core_seconds) after each recent shard
        self.start_time = time.monotonic()
        self.last_log_time = self.start_time
        self.bar = Progress(BarColumn(20), TaskProgressColumn(), TextColumn("{task.description}"), console=console)
        self.task_id = self.bar.add_task("starting", total=1)

    def __enter__(self) -> Self:
        self.bar.start()
        return self

    def __exit__(self, *exception_info: object) -> None:
        self.bar.stop()

    def record_shard(self, model_count: int, result: ShardResult) -> None:
        now = time.monotonic()
        self.model_count += model_count
        self.statement_count += result.statement_count
        self.core_seconds += result.seconds
        self.samples.append((now, self.core_seconds))
        while len(self.samples) > _MIN_WINDOW_SHARDS and now - self.samples[0][0] > _WINDOW_SECONDS:
            self.samples.popleft()

        count, unit = (self.statement_count, "statements") if self.statement_count else (self.model_count, "models")
        rate = format_si_number(count / (now - self.start_time))
        separator = " of at most " if self.is_maximum else "/"
        description = f"{self.model_count:,}{separator}{self.total_model_count:,} models, {rate} {unit}/s"
        if (seconds_left := self.estimate_seconds_left()) is not None:
            description += f", {'up to ' if self.is_maximum else ''}{format_duration(seconds_left)} left"
        self.bar.update(self.task_id, completed=self._estimate_fraction(), description=description)
        if not self.bar.console.is_terminal and now - self.last_log_time > _LOG_INTERVAL:
            self.bar.console.print(description)
            self.last_log_time = now

    def estimate_seconds_left(self) -> float | None:
        """Divide the remaining core time by the recent throughput. Return None while either is unknown."""
        remaining_seconds = self.estimator.estimate_remaining_seconds()
        first_time, first_core_seconds = self.samples[0]
        window_seconds = self.samples[-1][0] - first_time
        window_core_seconds = self.core_seconds - first_core_seconds
        if remaining_seconds is None or window_seconds < _MIN_WINDOW_SECONDS or not window_core_seconds:
            return None
        return remaining_seconds * window_seconds / window_core_seconds

    def _estimate_fraction(self) -> float:
        remaining_seconds = self.estimator.estimate_remaining_seconds()
        if remaining_seconds is None:
            return 0
        return self.core_seconds / max(self.core_seconds + remaining_seconds, 1e-9)
