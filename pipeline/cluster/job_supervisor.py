"""Keep a number of jobs in a job queue, using the queue's own listing to detect jobs that have ended.

Dask's `scale` never replaces a job, and `adapt` replaces only one whose single worker had connected
(dask/distributed#9102). So dask-jobqueue writes, submits and cancels each job, and this module counts them.
"""

import asyncio
import getpass
import logging
import os
import re
import subprocess
import time
from collections import Counter
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from pipeline.cluster.pool import WorkerSupervisor
from pipeline.cluster.queue_systems import TERMINAL_STATES, UNINTERRUPTED_STATES, JobStatus, QueueSystem
from pipeline.errors import RunFailed

_COMMAND_TIMEOUT = 60
_LISTING_DELAY = 60  # some queues do not list a new job immediately
_MIN_POLL_INTERVAL = 1
_MAX_POLL_INTERVAL = 30
_LOG_TAIL_LINES = 15
_LOG_TAIL_BYTES = 4096


class JobSupervisor(WorkerSupervisor):
    """Keeps `target_count` jobs of the dask-jobqueue `cluster` pending or running."""

    def __init__(self, target_count: int, cluster: Any, system: QueueSystem, log_directory: str) -> None:
        super().__init__(target_count)
        self.cluster = cluster
        self.system = system
        self.log_directory = Path(log_directory)
        self.jobs: dict[str, Any] = {}  # every job submitted so far, by name
        self.active_jobs: dict[str, float] = {}  # the submit time of each job that has not ended, by name
        self.statuses: dict[str, JobStatus] = {}  # from the latest listing, by name
        self.start_time = time.monotonic()
        self.last_ended_name = ""
        self.last_ended_status: JobStatus | None = None
        self.submit_error = ""
        self.warn_once = cache(lambda message: logging.getLogger("pipeline").warning("note: %s", message))

    def restart_workers(self) -> float:
        if self.active_jobs and (statuses := self._query_statuses()) is not None:
            self.statuses = statuses
            ended_names = [name for name in self.active_jobs if self._has_ended(name)]
            self._cancel_jobs(ended_names)  # otherwise the queue might requeue a job next to its replacement
            for name in ended_names:
                del self.active_jobs[name]
                self.last_ended_name = name
                self.last_ended_status = statuses.get(name)
                self.ended_count += 1
        while len(self.active_jobs) < self.target_count and not self.stop_requested.is_set():
            if not self._submit_job():
                break
        # A new run polls often to fail early. A long run polls rarely to spare the queue.
        return min(max(_MIN_POLL_INTERVAL, (time.monotonic() - self.start_time) / 20), _MAX_POLL_INTERVAL)

    def stop_workers(self) -> None:
        self._cancel_jobs(list(self.active_jobs))

    def find_interrupted_workers(self, worker_names: set[str]) -> set[str]:
        statuses = self._query_statuses() or {}
        uninterrupted_jobs = {name for name, status in statuses.items() if status.state in UNINTERRUPTED_STATES}
        return {name for name in worker_names if _get_job_name(name) not in uninterrupted_jobs}

    def describe_status(self) -> str:
        statuses = self.statuses
        counts = Counter(statuses[name] for name in list(self.active_jobs) if name in statuses)
        parts = [f"{count:,} {status}" for status, count in counts.items()]
        if self.ended_count:
            parts.append(f"{self.ended_count:,} ended")
        if self.submit_error:
            parts.append(self.submit_error)
        return f"Jobs: {', '.join(parts)}." if parts else ""

    def describe_last_failure(self) -> str:
        job_id = self.jobs[self.last_ended_name or next(reversed(self.jobs))].job_id
        status = self.last_ended_status
        if status and status.state in ("HELD", "ERROR"):
            return (
                f"The queue listed job {job_id} as {status}, so it was cancelled. "
                f"Check cluster.memory, cluster.python and that the nodes can write to {self.log_directory}"
            )
        with suppress(OSError):
            name_pattern = rf"\D{re.escape(job_id)}(\D|$)"
            paths = [path for path in self.log_directory.iterdir() if re.search(name_pattern, path.name)]
            for path in sorted(paths, key=lambda path: path.suffix != ".err"):
                if lines := _read_log_tail(path):
                    log_tail = "\n  ".join([f"The log of job {job_id}, {path}, ends:", *lines])
                    return f"{log_tail}\nIf one task needs longer than a job lasts, increase cluster.walltime"
        return (
            f"Job {job_id} wrote nothing to {self.log_directory}; "
            "check cluster.python, and that the nodes can write there"
        )

    def _query_statuses(self) -> dict[str, JobStatus] | None:
        """Return the status of each listed job by name, or None if the queue does not respond."""
        jobs = list(self.jobs.values())
        listings = {}
        for slurm_cluster in {job.slurm_cluster for job in jobs}:
            if (listing := self._list_jobs(slurm_cluster)) is None:
                return None
            listings[slurm_cluster] = listing
        return {job.name: status for job in jobs if (status := listings[job.slurm_cluster].get(job.job_id))}

    def _list_jobs(self, slurm_cluster: str | None) -> dict[str, JobStatus] | None:
        """Return the status of each of the user's jobs by job ID, or None if the command fails."""
        command = [argument.format(user=getpass.getuser()) for argument in self.system.list_command]
        if slurm_cluster:
            command += ["-M", slurm_cluster]
        # SQUEUE_* variables would filter or reformat the listing.
        environment = {name: value for name, value in os.environ.items() if not name.startswith("SQUEUE_")}
        with suppress(OSError, subprocess.SubprocessError):
            process = subprocess.run(command, capture_output=True, text=True, timeout=_COMMAND_TIMEOUT, env=environment)
            if process.returncode == 0:
                return self.system.parse_listing(process.stdout)
            empty_pattern = self.system.empty_listing_pattern
            if empty_pattern and re.search(empty_pattern, process.stdout + process.stderr):
                return {}
        self.warn_once(f"`{command[0]}` failed; jobs that end will be replaced once it responds again")
        return None

    def _has_ended(self, name: str) -> bool:
        if name in self.statuses:
            return self.statuses[name].state in TERMINAL_STATES
        if time.monotonic() - self.active_jobs[name] <= _LISTING_DELAY:
            return False
        workers = list(self.cluster.scheduler_info["workers"].values())
        return all(_get_job_name(str(worker["name"])) != name for worker in workers)

    def _submit_job(self) -> bool:
        """Submit one job and return whether the queue accepted it.

        Only the rejection of the first job is fatal. A later one may be temporary, such as a limit on queued jobs.
        """
        scheduler = self.cluster.scheduler
        spec = self.cluster.new_spec
        name = f"job{len(self.jobs)}"
        job = spec["cls"](scheduler.contact_address or scheduler.address, name=name, **spec["options"])
        try:
            self.cluster.sync(job.start, callback_timeout=_COMMAND_TIMEOUT)
        except (RuntimeError, TimeoutError) as error:
            cause = " ".join(str(error).rpartition("stderr:")[2].split())
            self.submit_error = f"the queue rejected a job: {cause}"
            if not self.jobs:
                raise RunFailed(self.submit_error) from None
            self.warn_once(self.submit_error)
            return False
        self.jobs[name] = job
        self.active_jobs[name] = time.monotonic()
        self.submit_error = ""
        return True

    def _cancel_jobs(self, names: list[str]) -> None:
        async def close_jobs() -> None:
            await asyncio.gather(*(self.jobs[name].close() for name in names))

        with suppress(TimeoutError):  # a job that cannot reach the scheduler exits by itself
            self.cluster.sync(close_jobs, callback_timeout=_COMMAND_TIMEOUT)


def _get_job_name(worker_name: str) -> str:
    """The workers of the job `job7` are named `job7-0`, `job7-1` and so on, or `job7` if there is only one."""
    return worker_name.partition("-")[0]


def _read_log_tail(path: Path) -> list[str]:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _LOG_TAIL_BYTES))
        return file.read().decode(errors="replace").splitlines()[-_LOG_TAIL_LINES:]
