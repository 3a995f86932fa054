"""A complete run: plan it, compute the missing shards, record the outcome and write the report."""

import math
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial
from os import PathLike
from typing import Any

from rich.console import Console

from pipeline.cluster.connect import ClusterConfig, extract_cluster_table, open_worker_pool, parse_cluster_config
from pipeline.cluster.executor import execute_tasks
from pipeline.cluster.parallel import WorkerOptions, call_on_worker, validate_worker_count
from pipeline.cluster.pool import WorkerPool
from pipeline.cluster.tasks import Task
from pipeline.config.reader import read_config, read_toml
from pipeline.config.schema import Config
from pipeline.errors import InputError, RunFailed, error_context
from pipeline.execution.cost import CostEstimator
from pipeline.execution.estimate import print_estimate
from pipeline.execution.partition import ShardPartitioner
from pipeline.execution.parts import Part, join_array, list_part_settings, parse_part, validate_array_config
from pipeline.execution.plan import Plan, SettingPlan, draft_plan, format_current_time, make_plan
from pipeline.execution.progress import ProgressBar
from pipeline.execution.recomputation import call_locally
from pipeline.execution.worker import RunContext, ShardResult, validate_worker
from pipeline.report.terminal import create_console, print_findings
from pipeline.results.conjectures import update_conjecture_cache
from pipeline.results.experiment import Results
from pipeline.storage.cleanup import check_report_replaceable
from pipeline.storage.inventory import VerificationLevel
from pipeline.storage.manifest import record_run_end
from pipeline.storage.part_index import get_index_directory
from pipeline.storage.result_store import ResultStore
from pipeline.storage.shards import Shard, record_failure
from pipeline.utils.arguments import validate_arguments
from pipeline.utils.text import pluralize

PathOrMapping = str | PathLike[str] | Mapping[str, Any]
_RESUME_HINT = "Finished shards are kept; run the same command again to resume."
# A concurrent run on the same directory may choose other ranges. Removing the overlaps leaves gaps to compute.
_MAX_ATTEMPTS = 5
_RECORD_CHECK_INTERVAL = 2
_MAX_LISTED_FAILURES = 3


def _read_inputs(
    config_source: PathOrMapping,
    out: str | PathLike[str] | None,
    overrides: Iterable[str],
    cluster_source: PathOrMapping | None,
    worker_count: int | None,
) -> tuple[Config, ResultStore, ClusterConfig]:
    validate_worker_count(worker_count)
    cluster_table = None
    if cluster_source is not None:
        document = cluster_source if isinstance(cluster_source, Mapping) else read_toml(cluster_source)
        cluster_table = extract_cluster_table(document)
    config = read_config(config_source, overrides, cluster_table)
    with error_context(config.name):
        return (
            config,
            ResultStore(f"results/{config.name}" if out is None else out),
            parse_cluster_config(config.cluster),
        )


def estimate_run(
    config_source: PathOrMapping,
    out: str | None,
    worker_count: int | None,
    overrides: Iterable[str],
    cluster_source: PathOrMapping | None,
    migrate: bool,
    part: str | None = None,
) -> None:
    """Print the settings of a run with its expected time and disk space. Nothing is written."""
    config, store, cluster = _read_inputs(config_source, out, overrides, cluster_source, worker_count)
    part_count = 1
    if part is not None:
        validate_array_config(config)
        part_count, cluster = parse_part(part).total, parse_cluster_config({})
    plan = draft_plan(config, store, migrate=migrate, min_sample_count=0)
    print_estimate(plan, part_count * (worker_count or cluster.default_worker_count), create_console())


@validate_arguments()
def run(
    config: PathOrMapping,
    out: str | PathLike[str] | None = None,
    *,
    client: Any = None,
    workers: int | None = None,
    scheduler: str | None = None,
    cluster: PathOrMapping | None = None,
    overrides: Iterable[str] = (),
    part: str | None = None,
    verify: bool = False,
    migrate: bool = False,
    report: bool = True,
    quiet: bool = False,
) -> Results:
    """Run the experiments of a config, computing only the models that the result directory lacks.

    Parameters
    ----------
    config
        The path of a TOML file, or its contents as a dict.
    out
        The result directory, as a path or URL. The default is ``results/NAME``, where NAME is the config's name.
    client
        A Dask client whose workers compute the shards. It may belong to an adaptive cluster.
    workers
        The number of worker processes to start. On this machine, the default is one for each core.
    scheduler
        The address of an existing Dask scheduler.
    cluster
        A ``[cluster]`` table, as a path or a dict, that replaces the one in `config`.
    overrides
        Changes to the config, each of the form ``KEY=VALUE``.
    part
        ``"I/N"`` computes only subset I of N of the missing models, on this machine or on `client`. It prints no
        findings and writes no report; a run without `part` does that afterwards.
    verify
        Check the digest of every stored file, and recompute the corrupt shards.
    migrate
        Convert results of format 1 even if no model is missing.
    report
        Write ``report.html`` at the end.
    quiet
        Print neither progress nor findings.

    Returns
    -------
    Results
        The opened result directory.

    Raises
    ------
    InputError
        If the config is invalid or conflicts with the stored results.
    RunFailed
        If a shard failed, the run was interrupted, or a theorem was violated.
    """
    parsed_config, store, cluster_config = _read_inputs(config, out, overrides, cluster, workers)
    console = create_console(stderr=True, quiet=quiet)
    if part is not None:
        for option, value in {"scheduler": scheduler, "cluster": cluster, "verify": verify, "migrate": migrate}.items():
            if value:
                raise InputError(f"--part cannot be used with --{option}; give that option to a run without --part")
        _run_part(parsed_config, store, parse_part(part), workers, client, console)
        return Results(store)
    if report:
        check_report_replaceable(store)
    outcome = "failed"
    max_task_count = sys.maxsize  # unknown until the plan is made
    with _treat_sigterm_as_interrupt(), ExitStack() as stack:

        @cache
        def get_pool() -> WorkerPool:
            return stack.enter_context(open_worker_pool(cluster_config, workers, scheduler, client, max_task_count))

        # Remote workers may see other files and variables than the client, so they recompute the stored samples.
        is_remote = client or scheduler or cluster_config.kind != "local"
        call_function = partial(call_on_worker, WorkerOptions(get_pool=get_pool)) if is_remote else call_locally
        verification: VerificationLevel = "all" if verify else "touched"
        plan = make_plan(parsed_config, store, verification, migrate=migrate, call_on_worker=call_function)
        max_task_count = _count_max_tasks(plan)
        try:
            with stack:  # stops the workers before the directory is cleaned up
                failures = _compute_missing_shards(plan, get_pool, console)
                results = _open_results(plan)
                for name in parsed_config.experiments:
                    update_conjecture_cache(results[name], WorkerOptions(get_pool=get_pool))
            violations = [text for name in parsed_config.experiments for text in results[name].list_violations()]
            outcome = "failed" if failures else "violated" if violations else "finished"
        except KeyboardInterrupt:
            outcome = "interrupted"
            plan.clean_directory(
                has_active_writers=True
            )  # removes overlapping shards, so that no model is stored twice
            raise RunFailed(f"stopped. {_RESUME_HINT}") from None
        except RunFailed as error:
            raise RunFailed(f"{error}. {_RESUME_HINT}") from None
        finally:
            with suppress(OSError):
                record_run_end(store, plan.manifest, {"ended": format_current_time(), "outcome": outcome})
    if not quiet:
        for name in parsed_config.experiments:
            print_findings(results[name], create_console())
    if report:
        from pipeline.report.page import write_report  # matplotlib is slow to import

        try:
            console.print(f"Report: {write_report(results)}")
        except OSError as error:
            failures.append(f"the report could not be written: {error}")
    if failures:
        raise RunFailed(_format_failures(failures))
    if violations:
        raise RunFailed("a theorem was violated:\n  " + "\n  ".join(violations))
    return results


def _run_part(
    config: Config, store: ResultStore, part: Part, worker_count: int | None, client: Any, console: Console
) -> None:
    """Compute one part of a job array. It ignores the config's `[cluster]`, and removes no file."""
    validate_array_config(config)
    plan = join_array(config, store, part.total)
    setting_plans = list_part_settings(plan, part)
    model_count = sum(setting_plan.remaining_count for setting_plan in setting_plans)
    console.print(
        f"{store.display_name}: part {part.number} of {part.total} has {pluralize(model_count, 'model')} to do."
    )
    if setting_plans:
        cluster = parse_cluster_config({})
        index_directory = get_index_directory(plan.manifest.number, part.number)
        try:
            with (
                _treat_sigterm_as_interrupt(),
                open_worker_pool(cluster, worker_count, None, client, model_count) as pool,
            ):
                failures = _compute_shards(plan, setting_plans, pool, console, index_directory)
        except KeyboardInterrupt:
            raise RunFailed(f"stopped. {_RESUME_HINT}") from None
        except RunFailed as error:
            raise RunFailed(f"{error}. {_RESUME_HINT}") from None
        if failures:
            raise RunFailed(_format_failures([f"{shard.address}: {cause}" for shard, cause in sorted(failures)]))
    console.print("This part is finished. When all parts have ended, run the same command without --part.")


def _format_failures(failures: list[str]) -> str:
    lines = failures[:_MAX_LISTED_FAILURES]
    if len(failures) > _MAX_LISTED_FAILURES:
        lines.append(f"… and {len(failures) - _MAX_LISTED_FAILURES:,} more")
    return "\n  ".join(["work failed; `pipeline status` lists all failures:", *lines]) + f"\n{_RESUME_HINT}"


def _count_max_tasks(plan: Plan) -> int:
    """Return an upper bound on the shards to compute or, if there are none, the shards to check conjectures on."""
    shard_count = sum(
        math.ceil(setting_plan.remaining_count / (setting_plan.shard_size or 1))
        for setting_plan in plan.list_unfinished_settings()
    )
    return shard_count or sum(len(status.done) for status in plan.statuses.values())


def _open_results(plan: Plan) -> Results:
    """Open the result directory, reusing the plan's shard listings unless another run has started since."""
    results = Results(plan.store)
    for name, status in plan.statuses.items():
        if name in results and results.run_number == plan.manifest.number:
            results[name].shard_status = status
    return results


def _print_plan(plan: Plan, setting_plans: list[SettingPlan], console: Console) -> None:
    statuses = plan.statuses.values()
    outdated = [metadata for setting_plan in setting_plans for metadata in setting_plan.outdated]
    stored_count = sum(len(shard.numbers) for status in statuses for shard in status.done)
    corrupt_count = sum(len(shard.numbers) for status in statuses for shard in status.corrupt)
    missing_count = sum(len(gap) for setting_plan in setting_plans for gap in setting_plan.gaps)
    too_large_count = sum(metadata.recompute_count for metadata in outdated if not metadata.needs_migration)
    migration_count = sum(metadata.recompute_count for metadata in outdated if metadata.needs_migration)
    foreign_count = sum(len(status.foreign_files) for status in statuses)

    bound = "at most " if any(setting_plan.monitor for setting_plan in setting_plans) else ""
    todo_count = missing_count + too_large_count
    summary = f"{pluralize(stored_count - too_large_count, 'model')} done, {bound}{todo_count:,} to do"
    if corrupt_count:
        summary += f", of which {corrupt_count:,} were corrupt or deleted"
    console.print(f"{plan.store.display_name}: {summary}.")
    if too_large_count:
        console.print("The limit is higher, so the models that were too large are tried again.")
    if migration_count:
        console.print(
            f"Migrating to the current format, by checking {pluralize(migration_count, 'stored model')} again."
        )
    if foreign_count:
        console.print(f"Moved {pluralize(foreign_count, 'file')} of other origin from the tables to _aside/.")


def _compute_missing_shards(plan: Plan, get_pool: Callable[[], WorkerPool], console: Console) -> list[str]:
    """Compute shards until the result directory lacks none, and return a message for each failure."""
    setting_plans = _list_remaining_work(plan, get_pool)
    _print_plan(plan, setting_plans, console)
    for _ in range(_MAX_ATTEMPTS):
        if not setting_plans:
            return []
        plan.store.remove_stale_staging_files()
        failures = _compute_shards(plan, setting_plans, get_pool(), console)
        plan.clean_directory()
        setting_plans = _list_remaining_work(plan, get_pool)
        failures = [(shard, cause) for shard, cause in failures if not _is_beyond_stop(plan, shard)]
        if failures and setting_plans:
            return [f"{shard.address}: {cause}" for shard, cause in sorted(failures)]
    return [
        f"shards of {setting_plan.experiment}/{setting_plan.setting.number} are still missing after {_MAX_ATTEMPTS} "
        f"attempts; check whether another process deletes files in {plan.store.display_name}"
        for setting_plan in setting_plans
    ]


def _is_beyond_stop(plan: Plan, shard: Shard) -> bool:
    stop = plan.statuses[shard.experiment].stops.get(shard.setting)
    return stop is not None and shard.start >= stop.model_count


def _list_remaining_work(plan: Plan, get_pool: Callable[[], WorkerPool]) -> list[SettingPlan]:
    """Evaluate the undecided stopping rules on the stored shards, and return the settings that still have work."""
    setting_plans = plan.list_unfinished_settings()
    plan.add_stored_rule_counts(setting_plans, WorkerOptions(get_pool=get_pool))
    stopped = {setting_plan for setting_plan in setting_plans if setting_plan.monitor and setting_plan.monitor.stop}
    for setting_plan in stopped:
        plan.record_stop(setting_plan)
    if stopped:
        plan.clean_directory()
    return [setting_plan for setting_plan in setting_plans if setting_plan not in stopped]


def _compute_shards(
    plan: Plan, setting_plans: list[SettingPlan], pool: WorkerPool, console: Console, index_directory: str | None = None
) -> list[tuple[Shard, str]]:
    """Compute the missing models of `setting_plans` once, and return each failed range with its cause."""
    failures = []
    last_check_time = time.monotonic()
    estimator = CostEstimator(setting_plans)
    model_count = sum(setting_plan.remaining_count for setting_plan in setting_plans)
    has_rules = any(setting_plan.monitor for setting_plan in setting_plans)
    progress_bar = ProgressBar(model_count, estimator, console, is_maximum=has_rules)

    def handle_progress(model_count: int, result: ShardResult) -> None:
        nonlocal last_check_time
        progress_bar.record_shard(model_count, result)
        if time.monotonic() - last_check_time > _RECORD_CHECK_INTERVAL:
            plan.check_run_record()
            last_check_time = time.monotonic()

    def handle_failure(shard: Shard, cause: str) -> None:
        failures.append((shard, cause))
        record_failure(plan.store, shard, cause)

    run_record = plan.manifest.run
    context = RunContext(plan.store.url, plan.manifest.number, run_record["id"], run_record["code"], index_directory)
    studies = list({setting_plan.experiment: setting_plan.study for setting_plan in setting_plans}.values())
    partitioner = ShardPartitioner(setting_plans, context, estimator, handle_progress, handle_failure, plan.record_stop)
    with progress_bar:
        execute_tasks(pool, partitioner, Task(validate_worker, (context, studies)), console.print)
    return failures


@contextmanager
def _treat_sigterm_as_interrupt() -> Iterator[None]:
    """Raise KeyboardInterrupt on SIGTERM, so that a run stopped by a batch system also cancels its jobs."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous_handler or signal.SIG_DFL)
