"""Start a Dask cluster in a job queue with dask-jobqueue.

The user's options take precedence over the site's Dask configuration, which takes precedence over our defaults.
"""

import logging
import os
import re
import shlex
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import dask
from distributed import Security

from pipeline.cluster.job_supervisor import JobSupervisor
from pipeline.cluster.local import LOOPBACK, NO_DASHBOARD
from pipeline.cluster.pool import WorkerSupervisor
from pipeline.cluster.queue_systems import QUEUE_SYSTEMS, QueueSystem
from pipeline.cluster.tls import isolate_tls_errors
from pipeline.errors import InputError, RunFailed


def get_site_option(section: str, key: str) -> Any:
    """Return `jobqueue.<section>.<key>` from Dask's configuration files or environment variables, or None."""
    return dask.config.get(f"jobqueue.{section}.{key}", None)


def build_job_options(kind: str, cores: int, user_options: dict[str, Any]) -> dict[str, Any]:
    """Return the arguments of a dask-jobqueue cluster. A default is added only if the site does not set that key."""
    section = user_options.get("config_name", kind)

    def get_option(key: str) -> Any:
        return user_options.get(key, get_site_option(section, key))

    site_job_name = get_site_option(section, "name")
    site_processes = get_site_option(section, "processes")
    defaults = {
        "memory": get_option("memory") or f"{2 * cores}GB",
        "python": get_option("python") or shlex.quote(sys.executable),
        "log_directory": get_option("log_directory") or "pipeline-logs",
        "shared_temp_directory": get_option("shared_temp_directory") or ".",
        # "dask-worker" is dask-jobqueue's default, not a choice of the site.
        "job_name": "pipeline" if site_job_name in (None, "dask-worker") else site_job_name,
        # The site's process count need not divide the number of cores that the user requests.
        "processes": site_processes if site_processes and cores % site_processes == 0 else cores,
    }
    scheduler_options = get_option("scheduler_options") or {}
    if "dashboard_address" not in scheduler_options:
        scheduler_options = NO_DASHBOARD | scheduler_options
    worker_arguments = get_option("worker_extra_args") or get_option("extra") or []
    if isinstance(worker_arguments, str):
        raise InputError(f"worker_extra_args must be a list, such as {worker_arguments.split()}")
    merged_options = {
        "cores": cores,
        "scheduler_options": scheduler_options,
        "worker_extra_args": ["--dashboard-address", f"{LOOPBACK}:0", *worker_arguments],  # the last occurrence wins
        "silence_logs": logging.CRITICAL + 1,
    }
    return defaults | user_options | merged_options


@contextmanager
def _create_temporary_keys(parent_directory: str) -> Iterator[Security]:
    """Write TLS keys for this run to a private directory that the compute nodes can read."""
    generated = Security.temporary()
    parent_directory = os.path.expandvars(os.path.expanduser(parent_directory))
    with tempfile.TemporaryDirectory(prefix=".pipeline-keys-", dir=parent_directory) as directory:
        paths = {part: Path(directory, f"{part}.pem").absolute() for part in ("key", "cert")}
        for part, path in paths.items():
            path.write_text(getattr(generated, f"tls_worker_{part}"))
        roles = ("client", "scheduler", "worker")
        options = {f"tls_{role}_{part}": str(path) for role in roles for part, path in paths.items()}
        yield Security(require_encryption=True, tls_ca_file=str(paths["cert"]), **options)


def _resolve_security(options: dict[str, Any], stack: ExitStack) -> Security | None:
    security = options.get("security", True)
    if isinstance(security, dict):
        return Security(**security)
    if security is not True:
        return security or None
    if dask.config.get("distributed.comm.tls.ca-file", None):  # the site provides keys
        return Security(require_encryption=True)
    return stack.enter_context(_create_temporary_keys(options["shared_temp_directory"]))


def _create_job_class(base_class: Any, system: QueueSystem) -> type:
    """Subclass a dask-jobqueue job to quote the paths of TLS keys and to parse job IDs strictly."""

    class QueueJob(base_class):
        slurm_cluster: str | None = None  # set if Slurm sent the job to a named cluster

        def __init__(self, *arguments: Any, security: Any = None, **options: Any) -> None:
            if security:  # dask-jobqueue inserts these paths into the job script unquoted
                tls_config = security.get_tls_config_for_role("worker")
                quoted_config = {key: shlex.quote(path) for key, path in tls_config.items() if path}
                security = SimpleNamespace(get_tls_config_for_role=lambda role: quoted_config)
            super().__init__(*arguments, security=security, **options)

        def _job_id_from_submit_output(self, output: str) -> str:
            if system.submission_pattern is None:
                return super()._job_id_from_submit_output(output)
            matches = list(re.finditer(system.submission_pattern, output, re.MULTILINE))
            if not matches:
                raise RunFailed(
                    f"`{self.submit_command}` printed no job ID: {output.strip()!r}. "
                    "If the job was queued, cancel it manually"
                )
            # A bare number may belong to a banner, so a complete confirmation message is preferred.
            match = max(reversed(matches), key=lambda match: not match[0].strip().isdigit())
            self.slurm_cluster = match.groupdict().get("cluster")
            if self.slurm_cluster:
                self.cancel_command = f"{base_class.cancel_command} -M {shlex.quote(self.slurm_cluster)}"
            return match["job_id"]

    return QueueJob


@contextmanager
def start_queue_cluster(
    kind: str, job_count: int, cores: int, user_options: dict[str, Any]
) -> Iterator[tuple[Any, WorkerSupervisor]]:
    """Start a scheduler in this process and keep `job_count` jobs in the queue. They are cancelled on exit."""
    try:
        import dask_jobqueue
    except ImportError:
        raise InputError("a [cluster] needs dask-jobqueue; install the package with its extra [cluster]") from None
    system = QUEUE_SYSTEMS[kind]
    cluster_class = getattr(dask_jobqueue, system.cluster_class)
    for command in (cluster_class.job_cls.submit_command.split()[0], system.list_command[0]):
        if not shutil.which(command):
            raise InputError(f"cluster: command {command!r} not found; to run locally, add --set cluster.kind=local")
    with ExitStack() as stack:
        try:
            options = build_job_options(kind, cores, user_options)
            options["security"] = _resolve_security(options, stack)
            options["job_cls"] = _create_job_class(cluster_class.job_cls, system)
            cluster = stack.enter_context(cluster_class(**options))
        except (ValueError, TypeError, OSError, ImportError, RuntimeError) as error:
            cause = str(error).splitlines()[0].partition(". Very likely")[0]
            raise InputError(f"cluster: {cause}") from None
        isolate_tls_errors(cluster.scheduler_address)
        supervisor = JobSupervisor(job_count, cluster, system, options["log_directory"])
        yield cluster, stack.enter_context(supervisor.supervise_workers())
