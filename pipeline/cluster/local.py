"""A Dask cluster on this machine whose worker processes are restarted whenever they die.

Dask's nannies are not used. They do not restart a worker that dies during start-up, and they run the caller's main
module again.
"""

import asyncio
import logging
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import dask
import psutil
from distributed import LocalCluster, Worker

from pipeline.cluster.pool import WorkerSupervisor

LOOPBACK = "127.0.0.1"
NO_DASHBOARD = {"dashboard": False, "dashboard_address": f"{LOOPBACK}:0"}  # Dask opens the port even if it is off
DASK_CONFIG = {"distributed.admin.low-level-log-length": 100, "distributed.worker.profile.enabled": False}
_SINGLE_THREAD_ENVIRONMENT = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")
_POLL_INTERVAL = 0.5


class ProcessSupervisor(WorkerSupervisor):
    """Keeps `target_count` local worker processes connected to `scheduler_address`."""

    def __init__(self, target_count: int, scheduler_address: str) -> None:
        super().__init__(target_count)
        self.command = [sys.executable, "-P", "-m", __name__, scheduler_address]
        python_path = os.pathsep.join(map(os.path.abspath, sys.path))
        self.environment = os.environ | _SINGLE_THREAD_ENVIRONMENT | {"PYTHONPATH": python_path}
        self.processes: list[subprocess.Popen[bytes]] = []
        self.last_return_code = 0

    def restart_workers(self) -> float:
        for process in self.processes.copy():
            if process.poll() is not None or _is_stopped(process.pid):
                process.kill()
                process.communicate()
                self.processes.remove(process)
                self.last_return_code = process.returncode
                self.ended_count += 1
        while len(self.processes) < self.target_count:
            self.processes.append(subprocess.Popen(self.command, stdin=subprocess.PIPE, env=self.environment))
        return _POLL_INTERVAL

    def stop_workers(self) -> None:
        for process in self.processes:  # a running task may take long, and killing it loses no stored result
            process.kill()
        for process in self.processes:
            process.communicate()

    def describe_last_failure(self) -> str:
        if self.last_return_code < 0:
            return f"The last one was killed by signal {-self.last_return_code}; if memory is short, lower --workers"
        return f"The last one exited with status {self.last_return_code}"


def _is_stopped(pid: int) -> bool:
    with suppress(psutil.Error):
        return psutil.Process(pid).status() == psutil.STATUS_STOPPED
    return False


@contextmanager
def start_local_cluster(worker_count: int) -> Iterator[tuple[LocalCluster, WorkerSupervisor]]:
    """Start a scheduler in this process and `worker_count` single-threaded worker processes."""
    # A task that holds the GIL stops its worker's heartbeat. The supervisor detects dead processes directly.
    scheduler_options = NO_DASHBOARD | {"worker_ttl": "365 days"}
    with (
        # The first worker to connect may be assigned all tasks of a short run, so the others must steal promptly.
        dask.config.set({"distributed.scheduler.work-stealing-interval": "100ms"}),
        LocalCluster(n_workers=0, host=LOOPBACK, scheduler_kwargs=scheduler_options, silence_logs=False) as cluster,
        ProcessSupervisor(worker_count, cluster.scheduler_address).supervise_workers() as supervisor,
    ):
        yield cluster, supervisor


def _exit_with_client() -> None:
    os.read(0, 1)  # returns when the client's end of the pipe closes, however the client died
    os._exit(1)


async def _run_worker(scheduler_address: str) -> None:
    async with Worker(scheduler_address, nthreads=1, host=LOOPBACK, memory_limit=0, **NO_DASHBOARD) as worker:
        await worker.finished()
    os._exit(0)  # a normal exit would wait for a cancelled task


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_client, daemon=True).start()
    logging.getLogger().addHandler(logging.NullHandler())  # tasks send their failures and warnings to the client
    logging.getLogger("distributed").setLevel(logging.CRITICAL + 1)
    logging.getLogger("distributed").handlers.clear()
    dask.config.set(DASK_CONFIG)
    asyncio.run(_run_worker(sys.argv[1]))
