"""`python -m benchmarks.utilization [WORKERS...]` measures how busy one scheduler keeps many workers.

The client and the scheduler share this process, as in a run on a job queue. The workers are real Dask workers on
loopback, in a few child processes. Their tasks sleep for the duration that a run would give a shard.
"""

import asyncio
import logging
import random
import subprocess
import sys
import time
from contextlib import ExitStack

import dask
from distributed import Client, LocalCluster, Worker
from distributed.utils import silence_logging_cmgr

from pipeline.cluster.connect import raise_open_file_limit
from pipeline.cluster.executor import execute_tasks
from pipeline.cluster.local import DASK_CONFIG, LOOPBACK, NO_DASHBOARD
from pipeline.cluster.pool import WorkerPool, WorkerSupervisor
from pipeline.cluster.tasks import Task

DEFAULT_WORKER_COUNTS = (20, 80, 320)
WORKERS_PER_PROCESS = 80
TASKS_PER_WORKER = 20


class SleepSource:
    """Produces `task_count` tasks whose durations are within 20% of `task_seconds`."""

    def __init__(self, task_count, task_seconds):
        rng = random.Random(0)
        self.durations = [task_seconds * rng.uniform(0.8, 1.2) for _ in range(task_count)]
        self.busy_seconds = 0

    def get_next_task(self, thread_count):
        return Task(time.sleep, (self.durations.pop(),)) if self.durations else None

    def record_result(self, task, result):
        assert result is None, result
        self.busy_seconds += task.arguments[0]


async def run_workers(scheduler_address, worker_count):
    """Serve until standard input closes. The workers share a process, so their periodic monitoring is turned off."""
    raise_open_file_limit(worker_count)
    intervals = {"distributed.admin.tick.interval": "1h", "distributed.admin.system-monitor.interval": "1h"}
    dask.config.set(DASK_CONFIG | intervals | {"distributed.admin.tick.limit": "2h"})
    options = {"nthreads": 1, "host": LOOPBACK, "memory_limit": 0, **NO_DASHBOARD}
    workers = [await Worker(scheduler_address, **options) for _ in range(worker_count)]
    await asyncio.to_thread(sys.stdin.read)
    await asyncio.gather(*(worker.close() for worker in workers))


def measure_utilization(worker_count):
    from pipeline.execution.cost import compute_shard_seconds  # imported here, because the workers do not need numba

    raise_open_file_limit(worker_count)
    shard_seconds = compute_shard_seconds(worker_count)
    with ExitStack() as stack:
        stack.enter_context(dask.config.set(DASK_CONFIG))
        cluster = stack.enter_context(LocalCluster(n_workers=0, host=LOOPBACK, scheduler_kwargs=NO_DASHBOARD))
        client = stack.enter_context(Client(cluster, set_as_default=False))
        for first_index in range(0, worker_count, WORKERS_PER_PROCESS):
            process_worker_count = min(WORKERS_PER_PROCESS, worker_count - first_index)
            arguments = ["--serve", cluster.scheduler_address, str(process_worker_count)]
            command = [sys.executable, "-m", __spec__.name, *arguments]
            stack.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE))
        client.wait_for_workers(worker_count, timeout=600)
        pool = WorkerPool(client, 600, WorkerSupervisor(worker_count))
        task_count = TASKS_PER_WORKER * worker_count
        source = SleepSource(task_count, shard_seconds)
        start_time, start_cpu_time = time.perf_counter(), time.process_time()
        execute_tasks(pool, source, Task(int, ()), print)
        seconds = time.perf_counter() - start_time
        cpu_seconds = time.process_time() - start_cpu_time
    print(
        f"{worker_count:,} workers, {task_count:,} shards of {shard_seconds:g} s: "
        f"{source.busy_seconds / (worker_count * seconds):.1%} utilization over {seconds:.0f} s; "
        f"client and scheduler use {cpu_seconds / seconds:.0%} of a core, "
        f"{1000 * cpu_seconds / task_count:.1f} ms for each shard",
        flush=True,
    )


if __name__ == "__main__":
    with silence_logging_cmgr(logging.CRITICAL + 1):
        if sys.argv[1:2] == ["--serve"]:
            asyncio.run(run_workers(sys.argv[2], int(sys.argv[3])))
        else:
            for count in map(int, sys.argv[1:] or DEFAULT_WORKER_COUNTS):
                measure_utilization(count)
