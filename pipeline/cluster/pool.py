"""A Dask client, and the supervisor that keeps its workers running."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple, Self

from distributed import Client


class WorkerSupervisor:
    """Keeps `target_count` processes or queue jobs alive from a background thread.

    This base class supervises nothing. It is used for clusters that the user manages.
    """

    def __init__(self, target_count: int = 0) -> None:
        self.target_count = target_count
        self.ended_count = 0  # processes or jobs that had to be replaced
        self.error: Exception | None = None  # the exception that stopped the background thread
        self.stop_requested = threading.Event()
        self.poll_requested = threading.Event()

    def restart_workers(self) -> float:
        """Replace the processes or jobs that have ended, and return the seconds until the next poll."""
        raise NotImplementedError

    def stop_workers(self) -> None:
        """Stop all processes or jobs."""

    def find_interrupted_workers(self, worker_names: set[str]) -> set[str]:
        """Return those of the lost workers that were stopped externally, for example by a walltime."""
        return set()

    def describe_status(self) -> str:
        """Return a sentence for a user who is waiting for workers, or an empty string."""
        return ""

    def describe_last_failure(self) -> str:
        """Return what is known about the most recent worker failure, for the end of an error message."""
        return "Check the workers' logs"

    @contextmanager
    def supervise_workers(self) -> Iterator[Self]:
        """Keep the workers alive inside the block, and stop them at its end."""
        thread = threading.Thread(target=self._run_poll_loop, daemon=True)
        thread.start()
        try:
            yield self
        finally:
            self.stop_requested.set()
            self.poll_requested.set()
            thread.join()
            self.stop_workers()

    def _run_poll_loop(self) -> None:
        try:
            while not self.stop_requested.is_set():
                self.poll_requested.wait(self.restart_workers())
                self.poll_requested.clear()
        except Exception as error:
            self.error = error


class WorkerPool(NamedTuple):
    """The workers behind `client`. Execution fails after `idle_timeout` seconds in which no task runs."""

    client: Client
    idle_timeout: float
    supervisor: WorkerSupervisor = WorkerSupervisor()
