"""Call one function many times: in this process if the calls are quick, and otherwise on Dask workers."""

import logging
import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from pipeline.errors import InputError, RunFailed
from pipeline.utils.digest import get_code_digest

T = TypeVar("T")
_TRIAL_SECONDS = 0.5
_PROGRESS_INTERVAL = 30
_MIN_CLUSTER_SECONDS = 6  # less work than this does not repay the start-up of workers


def validate_worker_count(worker_count: int | None) -> None:
    if worker_count is not None and worker_count < 1:
        raise InputError(f"--workers must be at least 1, not {worker_count}")


@dataclass(frozen=True)
class WorkerOptions:
    """Where `parallel_map` runs. By default, local processes are started only for a long computation.

    Attributes
    ----------
    count
        The number of worker processes.
    scheduler
        The address of an existing Dask scheduler.
    cluster
        A `[cluster]` table.
    client
        An existing Dask client.
    get_pool
        Returns the WorkerPool of a run in progress.
    """

    count: int | None = None
    scheduler: str | None = None
    cluster: Mapping[str, Any] | None = None
    client: Any = None
    get_pool: Callable[[], Any] | None = None

    def __post_init__(self) -> None:
        validate_worker_count(self.count)

    @property
    def requests_cluster(self) -> bool:
        return bool(self.client or self.scheduler or self.cluster is not None or (self.count or 1) > 1)

    @contextmanager
    def open_pool(self, task_count: int) -> Iterator[Any]:
        """Yield a WorkerPool for `task_count` tasks."""
        from pipeline.cluster.connect import (  # Dask is slow to import
            extract_cluster_table,
            open_worker_pool,
            parse_cluster_config,
        )

        if self.get_pool:
            yield self.get_pool()
            return
        table = {} if self.cluster is None else extract_cluster_table(self.cluster)
        with open_worker_pool(parse_cluster_config(table), self.count, self.scheduler, self.client, task_count) as pool:
            yield pool


DEFAULT_WORKER_OPTIONS = WorkerOptions()


def parallel_map(
    function: Callable[..., T],
    calls: Iterable[tuple[Any, ...]],
    workers: WorkerOptions,
    on_result: Callable[[T], None],
    is_long: bool = False,
) -> None:
    """Call `function` with each argument tuple in `calls`, and pass each result to `on_result`, in any order.

    Unless `workers` requests a cluster, the first calls run in this process, and their duration decides whether
    workers are started for the rest. `is_long` skips that trial.
    """
    pending_calls = deque(calls)
    on_result = _add_progress_logging(on_result, len(pending_calls))
    can_parallelize = bool(workers.get_pool) or (workers.count or os.cpu_count()) != 1
    call_count = 0
    trial_seconds = 0.0  # excludes the first call, which also loads code
    while pending_calls and not workers.requests_cluster:
        remaining_seconds = trial_seconds / max(call_count - 1, 1) * len(pending_calls)
        is_slow = trial_seconds > _TRIAL_SECONDS and remaining_seconds > _MIN_CLUSTER_SECONDS
        if (is_long or is_slow) and len(pending_calls) > 1 and can_parallelize:
            break
        start_time = time.monotonic()
        on_result(function(*pending_calls.popleft()))
        if call_count:
            trial_seconds += time.monotonic() - start_time
        call_count += 1
    if pending_calls:
        _run_on_workers(function, pending_calls, workers, on_result)


def call_on_worker(workers: WorkerOptions, function: Callable[..., T], arguments: tuple[Any, ...]) -> T:
    """Run one call on a Dask worker and return its result."""
    results: list[T] = []
    _run_on_workers(function, deque([arguments]), workers, results.append)
    return results[0]


def _add_progress_logging(on_result: Callable[[T], None], total_count: int) -> Callable[[T], None]:
    finished_count = 0
    last_log_time = time.monotonic()

    def handle_result(result: T) -> None:
        nonlocal finished_count, last_log_time
        on_result(result)
        finished_count += 1
        if time.monotonic() - last_log_time > _PROGRESS_INTERVAL and finished_count < total_count:
            logging.getLogger("pipeline").warning("%s of %s tasks are done.", f"{finished_count:,}", f"{total_count:,}")
            last_log_time = time.monotonic()

    return handle_result


def _run_on_workers(
    function: Callable[..., T],
    pending_calls: deque[tuple[Any, ...]],
    workers: WorkerOptions,
    on_result: Callable[[T], None],
) -> None:
    from pipeline.cluster.executor import execute_tasks  # Dask is slow to import
    from pipeline.cluster.tasks import Task, TaskFailure

    class CallSource:
        def get_next_task(self, thread_count: int) -> Task | None:
            return Task(_catch_input_error, (function, pending_calls.popleft())) if pending_calls else None

        def record_result(self, task: Task, result: Any) -> None:
            if isinstance(result, TaskFailure):
                raise RunFailed(f"work failed: {result.cause}")
            if isinstance(result, InputError):
                raise result
            on_result(result)

    with workers.open_pool(len(pending_calls)) as pool:
        validation = Task(validate_code_digest, (get_code_digest(),))
        execute_tasks(pool, CallSource(), validation, logging.getLogger("pipeline").warning)


def _catch_input_error(function: Callable[..., T], arguments: tuple[Any, ...]) -> T | InputError:
    """Return an InputError as a value, so that the client raises the same error as it would without workers."""
    try:
        return function(*arguments)
    except InputError as error:
        return error


def validate_code_digest(client_digest: str) -> None:
    """On a worker: raise RunFailed unless this process has loaded the same code as the client."""
    if get_code_digest() != client_digest:
        raise RunFailed("it runs other code than the client; install the same version everywhere, and restart both")
