"""Detect that an execution makes no progress, log the reason, and end it unless a task is still running."""

import time
from collections.abc import Callable

from pipeline.cluster.pool import WorkerPool
from pipeline.cluster.state import MAX_CRASHES, ExecutionState, TaskState
from pipeline.errors import RunFailed, format_error

_IDLE_MESSAGE_DELAY = 5
_SLOW_MESSAGE_DELAY = 60
_MAX_MESSAGE_INTERVAL = 900
_PAUSE_TIMEOUT = 60  # our workers hold no data to spill, so a paused worker rarely resumes


def _format_duration(seconds: float) -> str:
    return f"{seconds:,.0f} s" if seconds < 180 else f"{seconds / 60:,.0f} min"


class StallMonitor:
    """Watches `state`. `log` receives repeated messages, and `log_once` those that are shown only once."""

    def __init__(
        self, pool: WorkerPool, state: ExecutionState, log: Callable[[str], None], log_once: Callable[[str], None]
    ) -> None:
        self.idle_timeout = pool.idle_timeout
        self.supervisor = pool.supervisor
        self.state = state
        self.log = log
        self.log_once = log_once
        self.max_worker_count = 0
        self._record_progress(time.monotonic())

    def _record_progress(self, now: float) -> None:
        self.finished_count = self.state.finished_count
        self.lost_worker_count = self.state.lost_worker_count
        self.ended_count = self.supervisor.ended_count
        self.last_progress_time = now
        self.last_busy_time = now
        self.last_unpaused_time = now
        self.last_message_time: float | None = None

    def check_progress(self) -> None:
        """Raise RunFailed if the execution cannot make progress."""
        now = time.monotonic()
        if self.state.finished_count > self.finished_count:
            self._record_progress(now)
        if self.supervisor.error:
            raise RunFailed(format_error(self.supervisor.error))
        running_tasks = self.state.list_running_tasks()
        self._check_workers(now)
        self._check_worker_losses(running_tasks)
        if running_tasks or any(worker.is_validating for worker in self.state.workers.values()):
            self.last_busy_time = now
            self.last_unpaused_time = now
        if running_tasks:
            elapsed = _format_duration(now - self.last_progress_time)
            message = f"No task has finished for {elapsed}; {len(running_tasks):,} still running."
            self._log_with_backoff(now, _SLOW_MESSAGE_DELAY, message)
        else:
            self._check_idle_timeout(now)

    def _check_workers(self, now: float) -> None:
        workers = self.state.workers.values()
        self.max_worker_count = max(self.max_worker_count, len(workers))
        rejected = [worker for worker in workers if worker.rejection]
        if rejected and len(rejected) == len(workers):
            raise RunFailed(f"worker {rejected[0].address} cannot be used: {rejected[0].rejection}")
        paused = [worker for worker in workers if worker.status == "paused"]
        if not paused or len(paused) + len(rejected) < len(workers):
            self.last_unpaused_time = now
        if any(worker.is_usable and worker.running_keys for worker in workers) or self.state.finished_count:
            for worker in rejected:
                self.log_once(f"Continuing without a worker that cannot be used: {worker.rejection}.")
        if paused and any(worker.is_usable for worker in workers):
            self.log_once("Continuing without a worker that Dask has paused for lack of memory.")

    def _check_worker_losses(self, running_tasks: list[TaskState]) -> None:
        """Raise RunFailed if workers keep dying without progress.

        Each worker may crash MAX_CRASHES times. A task that causes those crashes then fails, which counts as progress.
        """
        ended_count = self.supervisor.ended_count - self.ended_count
        lost_count = self.state.lost_worker_count - self.lost_worker_count
        too_many_ended = ended_count >= MAX_CRASHES * (self.supervisor.target_count + 1)
        too_many_lost = lost_count >= MAX_CRASHES * (self.max_worker_count + 1)
        if (too_many_ended or too_many_lost) and all(task.loss_count >= MAX_CRASHES for task in running_tasks):
            detail = "no task has finished"
            if self.finished_count:
                detail = f"{max(ended_count, lost_count):,} since a task last finished"
            raise RunFailed(f"workers keep dying ({detail}). {self.supervisor.describe_last_failure()}")

    def _check_idle_timeout(self, now: float) -> None:
        timeout = self.idle_timeout
        idle_seconds = now - self.last_busy_time
        if not self.state.workers:
            status = "Waiting for workers"
            error = (
                f"no worker arrived in {timeout:,} s. Check the queue, the jobs' logs and that "
                "workers can reach the scheduler, or increase cluster.wait"
            )
        elif self.last_unpaused_time < now:
            timeout = min(timeout, _PAUSE_TIMEOUT)
            idle_seconds = now - self.last_unpaused_time
            status = "Dask has paused the workers for lack of memory. Waiting"
            error = f"the workers stayed paused for {timeout:,} s. Give them more memory, as with cluster.memory"
        else:
            status = "Waiting for a worker to start a task"
            error = (
                f"no worker started a task in {timeout:,} s. If they are busy with other work, increase cluster.wait"
            )
        if idle_seconds > timeout:
            raise RunFailed(error)
        if idle_seconds > _IDLE_MESSAGE_DELAY:
            message = f"{status}, for up to {timeout:,} s. {self.supervisor.describe_status()}"
            self._log_with_backoff(now, 0, message.strip())

    def _log_with_backoff(self, now: float, initial_delay: float, message: str) -> None:
        """Log `initial_delay` seconds after the last progress, and again whenever the stall has doubled in length."""
        if self.last_message_time is None:
            due_time = self.last_progress_time + initial_delay
        else:
            interval = max(self.last_message_time - self.last_progress_time, _SLOW_MESSAGE_DELAY)
            due_time = self.last_message_time + min(interval, _MAX_MESSAGE_INTERVAL)
        if now >= due_time:
            self.log(message)
            self.last_message_time = now
