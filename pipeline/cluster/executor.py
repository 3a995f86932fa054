"""Submit a bounded window of tasks to Dask and consume their results.

The scheduler places the tasks, steals them between workers, and reruns them when a worker dies. This module adds what
Dask lacks. It avoids workers that fail validation, recovers tasks from workers that do not start them, and
identifies a task that crashes its worker.
"""

import math
import pickle
import queue
import random
import time
import uuid
from collections import deque
from collections.abc import Callable
from concurrent.futures import CancelledError
from functools import cache
from statistics import fmean
from typing import Any

import cloudpickle
import dask
from dask.utils import parse_timedelta
from distributed import Client, KilledWorker, as_completed

from pipeline.cluster.pool import WorkerPool
from pipeline.cluster.stall_monitor import StallMonitor
from pipeline.cluster.state import MAX_CRASHES, VALIDATION_TIMEOUT, ExecutionState, TaskState, WorkerState
from pipeline.cluster.tasks import Task, TaskCompletion, TaskFailure, TaskRequest, TaskSource, serialize_request
from pipeline.errors import RunFailed, format_error

_CONNECTION_LOST = "the connection to the scheduler was lost"
_CRASH_CAUSE = f"it crashed {MAX_CRASHES} workers; if they ran out of memory, increase cluster.memory or lower limit"
_MIN_TASKS_PER_THREAD = 3
_MAX_TASKS_PER_THREAD = 100
_MAX_ALLOWED_WORKERS = 32  # bounds the size of a task's worker restriction
_RESULT_TIMEOUT = 0.05
_START_TIMEOUT = 10  # for a worker that runs none of our tasks to start one that is assigned to it
_SCHEDULER_TIMEOUT = 60


def execute_tasks(pool: WorkerPool, source: TaskSource, validation: Task, log: Callable[[str], None]) -> None:
    """Run the tasks of `source` until it has none left.

    Parameters
    ----------
    pool
        The workers.
    source
        Produces the tasks and receives their results.
    validation
        Runs on each worker before its first task. A worker on which it raises gets no tasks.
    log
        Receives messages about stalls, and each distinct warning that the package logs on a worker.

    Raises
    ------
    RunFailed
        If the cluster cannot make progress.
    """
    TaskExecutor(pool, source, validation, log).run()


class _CompletionQueue(as_completed):
    """Yields `(future, result)` pairs. If a result cannot be fetched, the exception takes its place."""

    def __init__(self, client: Client) -> None:
        super().__init__(loop=client.loop, with_results=True, raise_errors=False)

    async def _track_future(self, future: Any) -> None:
        try:
            await super()._track_future(future)
        except Exception as error:  # the base class would log it and never yield the future
            self.queue.put_nowait((future, error))

    def wait_for_batch(self, timeout: float) -> list[tuple[Any, Any]]:
        """Return all available pairs, after waiting up to `timeout` seconds for the first."""
        with self.thread_condition:
            self.thread_condition.wait_for(self.has_ready, timeout)
        return self.next_batch(block=False)


class TaskExecutor:
    """One call of `execute_tasks`."""

    def __init__(self, pool: WorkerPool, source: TaskSource, validation: Task, log: Callable[[str], None]) -> None:
        self.client = pool.client
        self.supervisor = pool.supervisor
        self.source = source
        self.validation = cloudpickle.dumps(validation)
        self.log_once = cache(log)
        self.state = ExecutionState()
        self.monitor = StallMonitor(pool, self.state, log, self.log_once)
        self.topic = f"pipeline-{uuid.uuid4().hex}"
        self.events: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
        self.completed = _CompletionQueue(pool.client)
        self.unsubmitted: deque[TaskState] = deque()
        self.recent_durations = deque([1.0], maxlen=20)
        self.usable_addresses: list[str] = []
        self.has_excluded_workers = False
        self.thread_count = 0

    def run(self) -> None:
        self.client.subscribe_topic(self.topic, lambda event: self.events.put(event[1]))
        try:
            next_poll_time = 0.0
            while True:
                if time.monotonic() >= next_poll_time:
                    self._poll_workers()
                    # The worker list costs the scheduler time in proportion to its length.
                    worker_count = len(self.state.workers)
                    next_poll_time = time.monotonic() + (0.25 + worker_count / 200 if worker_count else 0)
                self._fill_window()
                if not (self.state.tasks or self.unsubmitted or self._fetch_task()):
                    return
                batch = self.completed.wait_for_batch(_RESULT_TIMEOUT)
                self._process_events()
                for future, outcome in batch:
                    self._process_outcome(future.key, outcome)
        finally:
            for task_state in self.state.tasks.values():
                task_state.future.release()
            for worker in self.state.workers.values():
                worker.probe = None
            if self.client.status == "running":
                self.client.unsubscribe_topic(self.topic)

    def _compute_window_size(self) -> int:
        """Return the number of tasks to keep at the scheduler."""
        if self.has_excluded_workers and not self.usable_addresses:
            return 0
        if self.supervisor.target_count:
            return _MIN_TASKS_PER_THREAD * self.thread_count
        # The user's cluster may be adaptive. It grows only while each thread has over `target-duration` of work.
        backlog_seconds = 2 * parse_timedelta(dask.config.get("distributed.adaptive.target-duration"))
        tasks_per_thread = math.ceil(backlog_seconds / max(fmean(self.recent_durations), 1e-3))
        return min(max(tasks_per_thread, _MIN_TASKS_PER_THREAD), _MAX_TASKS_PER_THREAD) * max(self.thread_count, 1)

    def _fill_window(self) -> None:
        window_size = self._compute_window_size()
        while len(self.state.tasks) < window_size and (self.unsubmitted or self._fetch_task()):
            self._submit_task(self.unsubmitted.popleft())

    def _fetch_task(self) -> bool:
        """Move one task from the source to `unsubmitted`, and return whether there was one."""
        task = self.source.get_next_task(max(self.thread_count, 1))
        if task is not None:
            self.unsubmitted.append(TaskState(task))
        return task is not None

    def _submit_task(self, task_state: TaskState) -> None:
        key = f"task-{uuid.uuid4().hex}"
        request = TaskRequest(
            key, self.topic, self.validation, cloudpickle.dumps(task_state.task), task_state.exclusive
        )
        task_state.allowed_workers = None
        if self.has_excluded_workers:
            sample_size = min(len(self.usable_addresses), _MAX_ALLOWED_WORKERS)
            task_state.allowed_workers = random.sample(self.usable_addresses, sample_size)
        task_state.future = self._submit_call(
            pickle.loads,
            serialize_request(request),
            key=key,
            workers=task_state.allowed_workers,
            priority=task_state.loss_count,
        )
        task_state.submit_time = time.monotonic()
        self.state.tasks[key] = task_state
        self.completed.add(task_state.future)

    def _submit_call(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        try:
            return self.client.submit(function, *arguments, pure=False, fifo_timeout="0 ms", **options)
        except Exception:
            if self.client.status != "running":
                raise RunFailed(_CONNECTION_LOST) from None
            raise

    def _release_task(self, key: str) -> TaskState:
        task_state = self.state.tasks.pop(key)
        task_state.future.release()
        return task_state

    def _requeue_task(self, key: str) -> None:
        self.unsubmitted.appendleft(self._release_task(key))

    def _finish_task(self, key: str, result: Any) -> None:
        self.state.finished_count += 1
        self.source.record_result(self._release_task(key).task, result)

    def _process_events(self) -> None:
        for _ in range(self.events.qsize()):
            event = self.events.get()
            if "warning" in event:
                self.log_once(event["warning"])
                continue
            worker = self._register_worker(*event["worker"])
            worker.last_activity_time = time.monotonic()
            if "validating" in event:
                worker.validation_deadline = time.monotonic() + VALIDATION_TIMEOUT
            else:
                worker.validation_deadline = 0
                worker.running_keys = set(event["running"])

    def _process_outcome(self, key: str, outcome: Any) -> None:
        if key not in self.state.tasks:  # the future was released
            return
        match outcome:
            case TaskCompletion(result, seconds, worker_address):
                if worker := self.state.workers.get(worker_address):
                    worker.running_keys.discard(key)
                    worker.last_activity_time = time.monotonic()
                self.recent_durations.append(seconds)
                self._finish_task(key, pickle.loads(result))
            case {"worker": worker_address, "rejection": cause}:
                worker = self._register_worker(worker_address, worker_address, 1)
                worker.rejection = cause
                worker.validation_deadline = 0
                self._update_usable_workers()
                self._requeue_task(key)
            case (_, error, _) | error:  # Dask gives a task's exception as (type, value, traceback)
                self._process_error(key, error)

    def _process_error(self, key: str, error: BaseException) -> None:
        if isinstance(error, CancelledError | OSError):
            raise RunFailed(_CONNECTION_LOST)
        if not isinstance(error, KilledWorker):
            self._finish_task(key, TaskFailure(format_error(error)))
            return
        # Dask also counts a death against tasks that were only waiting, so `crash_count` decides instead.
        self._remove_workers({error.last_worker.address} & self.state.workers.keys())
        if key in self.state.tasks:
            self._requeue_task(key)

    def _register_worker(self, address: str, name: str, thread_count: int) -> WorkerState:
        if address not in self.state.workers:
            self.state.workers[address] = WorkerState(address, name, thread_count)
        return self.state.workers[address]

    def _update_usable_workers(self) -> None:
        workers = self.state.workers.values()
        usable_workers = [worker for worker in workers if worker.is_usable]
        self.usable_addresses = [worker.address for worker in usable_workers]
        self.thread_count = sum(worker.thread_count for worker in usable_workers)
        self.has_excluded_workers = any(worker.is_excluded for worker in workers)

    def _poll_workers(self) -> None:
        """Update the workers from the scheduler's list, and raise RunFailed if progress is impossible."""
        known_addresses = set(self.state.workers)
        connected = self._call_scheduler("identity", n_workers=-1)["workers"]
        self._process_events()
        self._remove_workers(known_addresses - connected.keys())
        for address, info in connected.items():
            worker = self._register_worker(address, str(info["name"]), info["nthreads"])
            worker.status = info["status"]
            if worker.probe is not None and worker.probe.done():
                worker.probe = None
                worker.last_activity_time = time.monotonic()
        self._requeue_blocked_tasks()
        self._update_usable_workers()
        self._requeue_unassignable_tasks()
        self.monitor.check_progress()

    def _remove_workers(self, addresses: set[str]) -> None:
        """Record the loss of workers, and count a crash against each task that was running alone."""
        if not addresses:
            return
        lost_workers = [self.state.workers.pop(address) for address in addresses]
        self.state.lost_worker_count += len(lost_workers)
        self.supervisor.poll_requested.set()
        busy_names = {worker.name for worker in lost_workers if worker.running_keys}
        interrupted_names = self.supervisor.find_interrupted_workers(busy_names) if busy_names else set()
        for worker in lost_workers:
            for key in worker.running_keys & self.state.tasks.keys():
                task_state = self.state.tasks[key]
                task_state.loss_count += 1
                if worker.name in interrupted_names:
                    continue
                if len(worker.running_keys) > 1:
                    task_state.exclusive = True
                    self._requeue_task(key)
                    continue
                task_state.crash_count += 1
                if task_state.crash_count >= MAX_CRASHES:
                    self._finish_task(key, TaskFailure(_CRASH_CAUSE, crashed=True))
        self._update_usable_workers()

    def _requeue_blocked_tasks(self) -> None:
        """Requeue the unstarted tasks of paused and unresponsive workers, which Dask would leave there."""
        cutoff_time = time.monotonic() - _START_TIMEOUT
        addresses = [
            worker.address
            for worker in self.state.workers.values()
            if worker.status == "paused"
            or not (worker.running_keys or worker.is_validating or worker.last_activity_time > cutoff_time)
        ]
        if not addresses:
            return
        assignments = self._call_scheduler("processing", workers=None)
        for address in addresses:
            worker = self.state.workers[address]
            keys = (self.state.tasks.keys() & assignments.get(address, ())) - worker.running_keys
            if worker.status != "paused":
                if not any(self.state.tasks[key].submit_time < cutoff_time for key in keys):
                    continue
                worker.probe = worker.probe or self._submit_call(int, workers=[address])
            for key in keys:
                self._requeue_task(key)

    def _requeue_unassignable_tasks(self) -> None:
        """Requeue the unstarted tasks that are restricted to workers which have all become unusable."""
        usable_addresses = set(self.usable_addresses)
        running_tasks = set(self.state.list_running_tasks())
        for key, task_state in list(self.state.tasks.items()):
            allowed_workers = task_state.allowed_workers
            if allowed_workers and usable_addresses.isdisjoint(allowed_workers) and task_state not in running_tasks:
                self._requeue_task(key)

    def _call_scheduler(self, method: str, **arguments: Any) -> Any:
        """Call the scheduler with a timeout. `Client.scheduler_info` has none, and returns stale data on failure."""
        if self.client.status != "running" or not (scheduler := self.client.scheduler):
            raise RunFailed(_CONNECTION_LOST)
        try:
            return self.client.sync(getattr(scheduler, method), callback_timeout=_SCHEDULER_TIMEOUT, **arguments)
        except TimeoutError:
            raise RunFailed(f"the scheduler has not responded for {_SCHEDULER_TIMEOUT} s") from None
        except (OSError, RuntimeError):
            raise RunFailed(_CONNECTION_LOST) from None
