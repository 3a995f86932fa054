"""What the client knows about the tasks and workers of one execution."""

import time
from dataclasses import dataclass, field
from typing import Any

from pipeline.cluster.tasks import Task

MAX_CRASHES = 3
VALIDATION_TIMEOUT = 600


@dataclass(eq=False)
class TaskState:
    """A task that has no result yet."""

    task: Task
    future: Any = None  # the Dask future of the task's latest submission
    submit_time: float = 0
    allowed_workers: list[str] | None = None  # None allows every worker
    exclusive: bool = False
    loss_count: int = 0  # workers that were lost while they ran this task
    crash_count: int = 0  # losses for which this task is the only possible cause


@dataclass(eq=False)
class WorkerState:
    """A connected worker."""

    address: str
    name: str
    thread_count: int
    status: str = "running"  # as reported by Dask
    rejection: str = ""  # why the worker failed validation
    running_keys: set[str] = field(default_factory=set)
    validation_deadline: float = 0  # the worker counts as being validated until this time
    last_activity_time: float = field(default_factory=time.monotonic)
    probe: Any = None  # for an unresponsive worker, the future of an empty task that completes when it recovers

    @property
    def is_validating(self) -> bool:
        return time.monotonic() < self.validation_deadline

    @property
    def is_excluded(self) -> bool:
        """Whether the scheduler would assign tasks to this worker although it will not run them."""
        return bool(self.rejection) or self.probe is not None

    @property
    def is_usable(self) -> bool:
        return self.status == "running" and not self.is_excluded


@dataclass
class ExecutionState:
    """`tasks` has the submitted tasks by Dask key, and `workers` has the connected workers by address."""

    tasks: dict[str, TaskState] = field(default_factory=dict)
    workers: dict[str, WorkerState] = field(default_factory=dict)
    finished_count: int = 0
    lost_worker_count: int = 0

    def list_running_tasks(self) -> list[TaskState]:
        """Return the tasks that a connected worker has started."""
        keys = {key for worker in self.workers.values() for key in worker.running_keys}
        return [self.tasks[key] for key in keys if key in self.tasks]
