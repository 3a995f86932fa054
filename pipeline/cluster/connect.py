"""Parse the `[cluster]` table, and connect to local processes, an existing scheduler or a job queue."""

import gc
import logging
import math
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from typing import Annotated, Any

import dask
from dask.system import CPU_COUNT
from distributed import Client
from distributed.utils import silence_logging_cmgr
from pydantic import BaseModel, ConfigDict, Field

from pipeline.cluster.job_queue import get_site_option, start_queue_cluster
from pipeline.cluster.local import DASK_CONFIG, start_local_cluster
from pipeline.cluster.pool import WorkerPool, WorkerSupervisor
from pipeline.cluster.queue_systems import QUEUE_SYSTEMS
from pipeline.cluster.tls import isolate_tls_errors
from pipeline.errors import InputError, RunFailed, format_suggestion
from pipeline.variables.keys import Whole, Word, validate_keys

_JOB_SCRIPT_KEYS = ("queue", "account", "walltime", "job_name", "log_directory", "interface", "job_mem")
_CONNECT_TIMEOUT = 15
_DESCRIPTORS_PER_WORKER = 4  # used by a scheduler in this process
_RESERVED_DESCRIPTORS = 64


class ClusterConfig(BaseModel):
    """The `[cluster]` table. Other keys are passed to dask-jobqueue unchanged."""

    model_config = ConfigDict(extra="allow")

    kind: Annotated[str, Word] = "slurm"
    jobs: Whole = Field(1, ge=1)
    cores: Whole = Field(1, ge=1)
    wait: Whole | None = Field(None, ge=1)

    @property
    def idle_timeout(self) -> int:
        """The seconds without a running task after which a run fails."""
        return self.wait or (120 if self.kind == "local" else 6 * 3600)

    @property
    def default_worker_count(self) -> int:
        return CPU_COUNT if self.kind == "local" else self.jobs * self.cores


def extract_cluster_table(document: Mapping[str, Any]) -> dict[str, Any]:
    """Return the table of a `--cluster` file. Its `[cluster]` header is optional, and `kind` defaults to Slurm."""
    return {"kind": "slurm", **document.get("cluster", document)}


def parse_cluster_config(table: Mapping[str, Any]) -> ClusterConfig:
    """Validate a `[cluster]` table. One that is empty or has only `wait` means the local machine."""
    cluster = validate_keys(ClusterConfig, table if table.keys() - {"wait"} else {"kind": "local", **table}, "cluster")
    if cluster.kind not in (kinds := ["local", *QUEUE_SYSTEMS]):
        raise InputError(f"cluster.kind: there is no kind {cluster.kind!r}{format_suggestion(cluster.kind, kinds)}")
    for key in _JOB_SCRIPT_KEYS:
        if key in table and not re.fullmatch(r"[\w@%+=:,./~-]+", str(table[key])):
            raise InputError(f"cluster.{key} goes into a job script, so it must be one plain word, not {table[key]!r}")
    site_cores = get_site_option(table.get("config_name", cluster.kind), "cores")
    if site_cores and "cores" not in table and cluster.kind != "local":
        return validate_keys(ClusterConfig, {**table, "cores": site_cores}, "the site's dask-jobqueue settings")
    return cluster


@contextmanager
def open_worker_pool(
    cluster: ClusterConfig, worker_count: int | None, scheduler: str | None, client: Any, max_task_count: int
) -> Iterator[WorkerPool]:
    """Yield the workers of `client`, of the `scheduler` address, or else of a new cluster.

    A new cluster has no more workers than there are tasks, and is closed on exit.
    """
    if client or scheduler:
        cluster = cluster.model_copy(update={"kind": "local"})
    if client:
        isolate_tls_errors(client.scheduler.address if client.scheduler else "")
        yield WorkerPool(client, cluster.idle_timeout)
        return
    with ExitStack() as stack:
        stack.enter_context(dask.config.set(DASK_CONFIG))
        # Dask logs a traceback for each lost worker, although the run recovers from the loss.
        stack.enter_context(silence_logging_cmgr(logging.CRITICAL + 1))
        if scheduler:
            isolate_tls_errors(scheduler)
            client = _connect_to_scheduler(scheduler, min(cluster.idle_timeout, _CONNECT_TIMEOUT))
            supervisor = WorkerSupervisor()
        else:
            worker_count = min(worker_count or cluster.default_worker_count, max_task_count)
            dask_cluster, supervisor = stack.enter_context(_start_cluster(cluster, worker_count))
            client = Client(dask_cluster, set_as_default=False)
        try:
            yield WorkerPool(client, cluster.idle_timeout, supervisor)
        finally:
            with suppress(OSError):  # the scheduler no longer responds
                client.close(timeout=5)


def _connect_to_scheduler(address: str, timeout: float) -> Client:
    try:
        return Client(address, timeout=timeout, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        cause = str(error)
    gc.collect()  # closes the partly constructed client, which would hang for 30 s at exit
    raise RunFailed(f"no Dask scheduler answers at {address} ({cause})")


def _start_cluster(cluster: ClusterConfig, worker_count: int) -> AbstractContextManager[tuple[Any, WorkerSupervisor]]:
    raise_open_file_limit(worker_count)
    if cluster.kind == "local":
        return start_local_cluster(worker_count)
    job_count = math.ceil(worker_count / cluster.cores)
    return start_queue_cluster(cluster.kind, job_count, cluster.cores, dict(cluster.model_extra or {}))


def raise_open_file_limit(worker_count: int) -> None:
    """Raise this process's soft limit on open files so that its scheduler can serve `worker_count` workers."""
    if sys.platform == "win32":
        return
    import resource

    required_count = _DESCRIPTORS_PER_WORKER * worker_count + _RESERVED_DESCRIPTORS
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    new_limit = 4 * required_count  # replaced workers and the caller's own files need descriptors too
    if hard_limit != resource.RLIM_INFINITY:
        if hard_limit < required_count:
            raise InputError(
                f"{worker_count:,} workers need about {required_count:,} open files, but the hard limit "
                f"(ulimit -Hn) is {hard_limit:,}. Lower --workers or cluster.jobs, or have the limit raised"
            )
        new_limit = min(new_limit, hard_limit)
    if soft_limit != resource.RLIM_INFINITY and soft_limit < new_limit:
        resource.setrlimit(resource.RLIMIT_NOFILE, (new_limit, hard_limit))
