"""Tasks, their outcomes, and the code that runs a task on a worker."""

import asyncio
import logging
import pickle
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple, Protocol

import cloudpickle
from distributed import get_worker

from pipeline.cluster.tls import isolate_tls_errors
from pipeline.errors import format_error

_EVENT_TIMEOUT = 60


@dataclass(frozen=True, eq=False)
class Task:
    """A function call to run on a worker. It must be idempotent, because it may run more than once."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]


class TaskFailure(NamedTuple):
    """The result of a task that raised an exception or, if `crashed`, repeatedly killed its worker."""

    cause: str
    crashed: bool = False


class TaskSource(Protocol):
    """Produces tasks on demand, so it can decide on further tasks as results arrive."""

    def get_next_task(self, thread_count: int) -> Task | None:
        """Return the next task, or None if there is none until another result arrives.

        `thread_count` is the number of worker threads that are currently available, and at least 1.
        """

    def record_result(self, task: Task, result: Any) -> None:
        """Receive the return value of `task`, or a TaskFailure. Called once for each task."""


class TaskRequest(NamedTuple):
    """One submission of a task. The tasks are pickled separately, so that a worker can report why it cannot load one.

    The worker runs `validation` before its first task of `topic`, the Dask event topic of this execution.
    An `exclusive` task shares its worker with no other task of this execution.
    """

    key: str
    topic: str
    validation: bytes
    task: bytes
    exclusive: bool


class TaskCompletion(NamedTuple):
    """The pickled return value or TaskFailure of a task, its duration, and the worker that ran it."""

    result: bytes
    seconds: float
    worker_address: str


def serialize_request(request: TaskRequest) -> bytes:
    """Return a pickle that runs `request` when it is loaded.

    Loading it returns a TaskCompletion, or `{"worker": address, "rejection": cause}` if the worker must not run tasks.
    Dask is given only `pickle.loads` and these bytes. The scheduler therefore does not need this package, and a worker
    that lacks it returns a rejection, whereas a message that it cannot unpickle would close its connection.
    """

    def load_and_run(payload: bytes) -> Any:  # nested, so that it is pickled by value
        try:
            function, argument = pickle.loads(payload)
        except Exception as error:
            cause = f"it cannot load the package ({type(error).__name__}: {error})"
            return {"worker": get_worker().address, "rejection": cause}
        return function(argument)

    return cloudpickle.dumps(_CallOnLoad(load_and_run, pickle.dumps((_run_request, request))))


@dataclass
class _CallOnLoad:
    function: Callable[[bytes], Any]
    payload: bytes

    def __reduce__(self) -> tuple[Any, ...]:
        return self.function, (self.payload,)


class _EventSender(logging.Handler):
    """Sends events to the client. As a log handler, it forwards the package's warnings."""

    def __init__(self, topic: str) -> None:
        super().__init__(logging.WARNING)
        self.topic = topic
        self.worker = get_worker()

    def send_event(self, **event: Any) -> None:
        """Block until the scheduler has the event, because the task may then hold the GIL or kill the process."""
        event["worker"] = (self.worker.address, str(self.worker.name), self.worker.state.nthreads)
        call = self.worker.scheduler.log_event(topic=self.topic, msg=event)
        with suppress(OSError, RuntimeError, CancelledError):  # the worker is closing
            asyncio.run_coroutine_threadsafe(call, self.worker.loop.asyncio_loop).result(_EVENT_TIMEOUT)

    def emit(self, record: logging.LogRecord) -> None:
        self.send_event(warning=record.getMessage())


class _WorkerSession:
    """The state of one execution on one worker, shared by the worker's threads."""

    def __init__(self) -> None:
        self.is_validated = False
        self.running_keys: set[str] = set()
        self._entry_lock = threading.Lock()
        self._task_ended = threading.Condition()

    @contextmanager
    def acquire_slot(self, key: str, exclusive: bool) -> Iterator[None]:
        """Register `key` as running. An exclusive task waits for the running tasks, and blocks new ones."""
        with self._entry_lock:
            if exclusive:
                with self._task_ended:
                    self._task_ended.wait_for(lambda: not self.running_keys)
                yield
                return
            self.running_keys.add(key)
        try:
            yield
        finally:
            with self._task_ended:
                self.running_keys.discard(key)
                self._task_ended.notify()


_session_lock = threading.Lock()


@lru_cache(maxsize=64)
def _get_session(topic: str, worker_address: str) -> _WorkerSession:
    return _WorkerSession()


def _run_request(request: TaskRequest) -> TaskCompletion | dict[str, str]:
    """On a worker: validate the worker if necessary, report the start of the task, and run it."""
    sender = _EventSender(request.topic)
    address = sender.worker.address
    with _session_lock:
        isolate_tls_errors(address)
        session = _get_session(request.topic, address)
    logger = logging.getLogger("pipeline")
    logger.addHandler(sender)
    try:
        if not session.is_validated:
            sender.send_event(validating=request.key)
            if isinstance(failure := _call_task(request.validation), TaskFailure):
                return {"worker": address, "rejection": failure.cause}
            session.is_validated = True
        with session.acquire_slot(request.key, request.exclusive):
            sender.send_event(running=list(session.running_keys | {request.key}))
            start_time = time.monotonic()
            result = _call_task(request.task)
            return TaskCompletion(cloudpickle.dumps(result), time.monotonic() - start_time, address)
    finally:
        logger.removeHandler(sender)


def _call_task(pickled_task: bytes) -> Any:
    try:
        task = pickle.loads(pickled_task)
        return task.function(*task.arguments)
    except (Exception, SystemExit) as error:
        return TaskFailure(format_error(error))
