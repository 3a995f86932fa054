"""The code that runs on a worker: generate, evaluate and store one shard. Only a few counts return to the client."""

import ctypes
import json
import math
import platform
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from pipeline.cluster.parallel import validate_code_digest
from pipeline.config.study_loading import PackedStudy
from pipeline.errors import RunFailed
from pipeline.evaluation.aggregates import Aggregate
from pipeline.evaluation.batching import BatchSizer, ModelFailed, ModelSource
from pipeline.evaluation.counting import ShardAggregates
from pipeline.evaluation.evaluate import ExampleRows, RowBatch, evaluate_models
from pipeline.evaluation.setting import Setting
from pipeline.evaluation.study import Study
from pipeline.evaluation.tables import build_schemas, list_stored_tables
from pipeline.execution.clock import read_work_clock
from pipeline.execution.stopping import RuleTarget, ShardRuleCounts
from pipeline.results.reader import StoredShard
from pipeline.storage.manifest import has_run_record
from pipeline.storage.parquet import TableWriter
from pipeline.storage.result_store import ResultStore
from pipeline.storage.shards import Shard, ShardMetadata, publish_shard, read_rows

# Parameter numbers of glibc's mallopt.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_MAX_WARM_UP_SECONDS = 2


class RunContext(NamedTuple):
    """What a worker must share with the client: the result directory with this run's record, and the code."""

    url: str
    run_number: int
    run_id: str
    code_digest: str
    index_directory: str | None = None  # where a part of a job array lists its shards


@dataclass(frozen=True)
class ShardTask:
    """A shard to compute.

    Attributes
    ----------
    inputs
        The description of the setting that is stored in each Parquet file.
    time_limit
        After this many seconds the task ends with its current batch, so it may store only part of the range.
    replaces
        A stored shard that this one supersedes: one of format 1, or one with models that exceeded a lower limit.
    regenerates
        Whether the models come from the generator. Otherwise they are read from the replaced shard.
    rule_target
        The claim or the queries to count for the setting's stopping rule, if that rule is undecided.
    """

    study: PackedStudy
    setting: Setting
    shard: Shard
    inputs: dict[str, Any]
    time_limit: float = math.inf
    replaces: ShardMetadata | None = None
    regenerates: bool = True
    rule_target: RuleTarget | None = None


class ModelCost(NamedTuple):
    """The mean compute time and number of stored rows for one model."""

    seconds: float
    row_count: float


@dataclass
class ShardResult:
    """The models before number `stop` were written. If there is a `failure`, model `stop` caused it."""

    stop: int
    seconds: float = 0
    cost: ModelCost = ModelCost(0, 0)  # noqa: RUF009
    statement_count: int = 0
    failure: str | None = None
    rule_counts: ShardRuleCounts | None = None


@lru_cache(maxsize=8)
def _open_store(context: RunContext) -> ResultStore:
    """Check that this worker runs the client's code and can read and write the result directory."""
    store = ResultStore(context.url)
    validate_code_digest(context.code_digest)
    if not has_run_record(store, context.run_number, context.run_id):
        raise RunFailed(
            f"it does not see {store.display_name}; choose a directory that all machines share, or an s3:// URL"
        )
    store.check_writable()
    keep_freed_memory()
    return store


def validate_worker(context: RunContext, studies: list[PackedStudy]) -> None:
    """Raise RunFailed unless this worker can compute the shards of a run."""
    _open_store(context)
    for packed_study in studies:
        try:
            _ = packed_study.study  # unpickling imports the study's dependencies
        except ImportError as error:
            raise RunFailed(f"the study needs a library that it lacks ({error})") from None


def keep_freed_memory() -> None:
    """Make glibc reuse freed memory. Otherwise it returns the memory, and each batch pays for the page faults again."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, 2**26)
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 2**25)


@lru_cache(maxsize=8)
def _get_batch_sizer(setting_identity: str) -> BatchSizer:
    return BatchSizer()


def _evaluate_shard(task: ShardTask, store: ResultStore | None, aggregates: ShardAggregates) -> Iterator[RowBatch]:
    study = task.study.study
    sizer = _get_batch_sizer(task.shard.identity) if task.shard.identity else BatchSizer()
    source = ModelSource(study.kind, task.setting, sizer=sizer)
    if task.replaces and store:
        if not task.regenerates:
            definitions = read_rows(store, task.replaces, "models", ["definition"])["definition"].to_pylist()
            source = replace(source, definitions=definitions, first_number=task.shard.start)
        if not task.replaces.needs_migration and not task.setting.keeps_only_examples:
            return _reevaluate_too_large(study, source, store, task.replaces, aggregates)
    return evaluate_models(study, source, task.shard.numbers, aggregates)


def _reevaluate_too_large(
    study: Study, source: ModelSource, store: ResultStore, metadata: ShardMetadata, aggregates: ShardAggregates
) -> Iterator[RowBatch]:
    """Yield the rows of a stored shard, evaluating again only the models that were too large."""
    tables = {name: read_rows(store, metadata, name).cast(build_schemas(study)[name]) for name in metadata.digests}
    model_columns = {name: table["model"].to_numpy() for name, table in tables.items()}
    aggregates.final = Aggregate.from_records([metadata.aggregate_records["final"]])
    statuses = tables["models"]["status"].to_pylist()
    for name, claim in aggregates.final.claims.items():  # a shard of release 0.2.0 lacks this count
        hits = zip(tables["models"][name].to_pylist(), statuses)
        claim.sums["hit_models"] = sum(1 for hit_count, status in hits if hit_count and status != "too_large")
    start = metadata.shard.start
    for is_too_large, group in groupby(status == "too_large" for status in statuses):
        numbers = range(start, start + len(list(group)))
        start = numbers.stop
        if is_too_large:
            yield from evaluate_models(study, source, numbers, aggregates)
            continue
        rows = {}
        for name, table in tables.items():
            first_row, stop_row = np.searchsorted(model_columns[name], [numbers.start, numbers.stop])
            if batches := table[first_row:stop_row].combine_chunks().to_batches():
                rows[name] = batches[0]
        yield RowBatch(numbers, rows)


def write_shard(
    task: ShardTask, create_file: Callable[[], Any], store: ResultStore | None = None
) -> tuple[dict[str, Any], ShardAggregates, ShardResult]:
    """Compute a shard. Return its Parquet files by table name with `models` last, its aggregates and its result."""
    study = task.study.study
    aggregates = ShardAggregates()
    result = ShardResult(task.shard.start)
    examples = ExampleRows(study, task.setting, aggregates) if task.setting.keeps_only_examples else None
    row_count = 0
    start_time = read_work_clock()
    timer_start_time, first_timed_number = start_time, task.shard.start
    files = {name: create_file() for name in reversed(list_stored_tables(study, task.setting.keep))}
    with ExitStack() as stack:
        writers = {name: TableWriter(build_schemas(study)[name], file) for name, file in files.items()}
        for writer in writers.values():
            stack.enter_context(writer.writer)
        try:
            for part in _evaluate_shard(task, store, aggregates):
                if examples:
                    examples.add_batch(part)
                else:
                    for name, rows in part.rows.items():
                        writers[name].add(rows)
                        row_count += len(rows)
                result.stop = part.numbers.stop
                now = read_work_clock()
                # The first model may pay for imports and cold caches, which would inflate the cost many times over.
                is_first_model = result.stop == task.shard.start + 1 < task.shard.stop
                if is_first_model and now - start_time < _MAX_WARM_UP_SECONDS:
                    timer_start_time, first_timed_number = now, result.stop
                elif now - timer_start_time > task.time_limit:
                    break
        except ModelFailed as error:
            result.failure = task.study.format_error(error.__cause__ or error) + error.detail
        for rows in examples.iter_rows() if examples else ():
            writers["models"].add(rows)
        description = task.inputs | {"setting": task.shard.setting, "models": [task.shard.start, result.stop]}
        for writer in writers.values():
            writer.finish(json.dumps(description))
    end_time = read_work_clock()
    result.seconds = end_time - start_time
    result.cost = ModelCost(
        (end_time - timer_start_time) / max(result.stop - first_timed_number, 1),
        row_count / max(result.stop - task.shard.start, 1),
    )
    result.statement_count = aggregates.final.statements["checked"] + aggregates.limited.statements["checked"]
    return files, aggregates, result


def run_shard_task(context: RunContext, task: ShardTask) -> ShardResult:
    """Compute a shard and publish it in the result directory."""
    store = _open_store(context)
    with ExitStack() as stack:
        files, aggregates, result = write_shard(task, lambda: stack.enter_context(store.open_temporary_file()), store)
        is_partial_replacement = task.replaces and result.failure
        if result.stop > task.shard.start and not is_partial_replacement:
            records = {"final": aggregates.final.to_record()}
            if aggregates.limited.models["too_large"]:
                records["limited"] = aggregates.limited.to_record()
            shard = task.shard._replace(stop=result.stop)
            metadata = publish_shard(store, shard, files, records, result.seconds, context.index_directory)
            if task.rule_target:
                stored_shard = StoredShard(store, metadata, task.study.study.kind.name, task.setting, regenerates=True)
                result.rule_counts = task.rule_target.collect_rule_counts(stored_shard)
    return result
