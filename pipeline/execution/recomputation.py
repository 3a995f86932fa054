"""Recomputing a sample of stored models before an experiment is extended.

A fingerprint cannot see a file, an environment variable or a library that a study reads when it is called. Comparing
rows detects any such change that affects the sample.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from pipeline.config.schema import ExperimentConfig
from pipeline.config.study_loading import PackedStudy
from pipeline.errors import InputError
from pipeline.evaluation.aggregates import Aggregate
from pipeline.evaluation.batching import ModelFailed, ModelSource
from pipeline.evaluation.counting import ShardAggregates
from pipeline.evaluation.evaluate import evaluate_models
from pipeline.evaluation.setting import Setting
from pipeline.storage.inventory import ShardStatus
from pipeline.storage.ranges import merge_ranges
from pipeline.storage.records import StoredExperiment
from pipeline.storage.result_store import ResultStore
from pipeline.storage.shards import ShardMetadata, read_rows

Row = dict[str, Any]
CallFunction = Callable[[Callable[..., Any], tuple[Any, ...]], Any]  # calls a function with a tuple of arguments

MIN_MODELS = 3  # in the whole sample, however slow they are
_TIME_BUDGET_SECONDS = 1.0  # for the whole sample, estimated from the stored computation times
_MAX_SETTINGS = 8
_MAX_MODELS_PER_SETTING = 500
_MAX_CANDIDATE_SHARDS = 100  # for each setting
# Floats may differ by rounding between processors and library versions. All other values must be equal.
_RELATIVE_TOLERANCE = 1e-9
_ABSOLUTE_TOLERANCE = 1e-14


class SettingSample(NamedTuple):
    setting: Setting
    stored_rows: dict[int, Row]  # rows of the table `models`, by model number


class Difference(NamedTuple):
    description: str
    is_inexact_file: bool  # whether the model is a file whose verdicts depend on error bounds


def call_locally(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    return function(*arguments)


def read_sample(
    store: ResultStore, stored: StoredExperiment, status: ShardStatus, experiment: ExperimentConfig, min_models: int
) -> list[SettingSample]:
    """Read the rows of some stored models, from settings that are spread evenly over the experiment.

    `min_models` are read even if they exceed the time budget. Unless it is 0, so is each inexact model file.
    """
    file_texts: dict[str | None, str] = {file.digest: file.text for file in experiment.files}
    shards_by_setting: dict[int, list[ShardMetadata]] = {}
    for shard, metadata in status.done.items():
        can_generate = stored.can_regenerate(shard.setting) or stored.settings[shard.setting].file_digest in file_texts
        if can_generate and not metadata.needs_migration:
            shards_by_setting.setdefault(shard.setting, []).append(metadata)
    spread = list(shards_by_setting)[:: math.ceil(len(shards_by_setting) / _MAX_SETTINGS) or 1]
    remaining_minimum = min_models
    samples = []
    for number, shards in shards_by_setting.items():
        file_text = file_texts.get(stored.settings[number].file_digest)
        if number not in spread and file_text is None:
            continue
        setting = stored.load_setting(number, file_text)
        metadata = max(shards[:_MAX_CANDIDATE_SHARDS], key=_rank_shard)
        count = 0
        if number in spread:
            seconds_per_model = max(metadata.seconds / len(metadata.shard.numbers), 1e-9)
            affordable_count = int(_TIME_BUDGET_SECONDS / len(spread) / seconds_per_model)
            count = max(remaining_minimum, min(affordable_count, _MAX_MODELS_PER_SETTING))
        if not count and min_models and setting.is_inexact_file:
            count = 1  # its verdicts depend on the error bounds, which differ between releases
        if rows := _read_model_rows(store, metadata, count):
            remaining_minimum = max(0, remaining_minimum - len(rows))
            samples.append(SettingSample(replace(setting, limit=metadata.limit), rows))
    return samples


def _rank_shard(metadata: ShardMetadata) -> tuple[int, int]:
    """Prefer the shard in which the most claims have a hit, and then the largest."""
    return len(_list_first_hits(metadata)), len(metadata.shard.numbers)


def _list_first_hits(metadata: ShardMetadata) -> list[int]:
    """Return the first model with a hit for each claim that has one. A plain sample would miss rare events."""
    claims = Aggregate.from_records(
        [metadata.aggregate_records["final"]] if "final" in metadata.aggregate_records else []
    ).claims
    return [claim.minima["first"] for claim in claims.values() if "first" in claim.minima]


def _read_model_rows(store: ResultStore, metadata: ShardMetadata, count: int) -> dict[int, Row]:
    """Read up to `count` rows of a shard: those with a claim's first hit, and then its first rows."""
    shard = metadata.shard
    numbers = list(dict.fromkeys([*_list_first_hits(metadata), *shard.numbers[:count]]))[:count]
    if not numbers:
        return {}
    try:
        with store.convert_errors():
            table = read_rows(store, metadata, "models")
    except InputError:  # a concurrent run has replaced the shard, or it is corrupt, which its readers report
        return {}
    if len(table) < len(shard.numbers):  # it has only the examples
        slices = [table[:count]]
    else:
        ranges = merge_ranges((number, number + 1) for number in numbers)
        slices = [table[start - shard.start : stop - shard.start] for start, stop in ranges]
    return {row["model"]: row for rows in slices for row in rows.to_pylist() if row["status"] != "too_large"}


def find_first_difference(name: str, packed: PackedStudy, samples: list[SettingSample]) -> Difference | None:
    """Recompute the sampled models of the experiment `name`, and describe the first value that differs."""
    for setting, stored_rows in samples:
        prefix = f"recomputing the stored model {name}/{setting.number}"
        try:
            for row in _compute_rows(packed, setting, list(stored_rows)):
                if difference := _compare_rows(stored_rows[row["model"]], row, setting):
                    return Difference(f"{prefix}/{row['model']} {difference}", setting.is_inexact_file)
        except ModelFailed as failure:
            cause = packed.format_error(failure.__cause__ or failure)
            return Difference(f"{prefix}/{failure.number} fails: {cause}", is_inexact_file=False)
    return None


def _compute_rows(packed: PackedStudy, setting: Setting, numbers: list[int]) -> Iterator[Row]:
    source = ModelSource(packed.study.kind, replace(setting, keep="none"))
    for start, stop in merge_ranges((number, number + 1) for number in numbers):
        for part in evaluate_models(packed.study, source, range(start, stop), ShardAggregates()):
            yield from part.rows["models"].to_pylist()


def _compare_rows(stored: Row, recomputed: Row, setting: Setting) -> str | None:
    if recomputed["status"] == "too_large":  # it has no results to compare
        return None
    # A signature is derived from the other columns, which make a clearer message.
    for column in sorted(stored, key=lambda column: column.startswith(("signature", "holds_"))):
        is_file_text = column == "definition" and setting.is_model_file  # the file's digest was already compared
        if column in recomputed and not is_file_text and not _is_same_value(stored[column], recomputed[column]):
            return f"gives {column} = {recomputed[column]!r:.60}, but {stored[column]!r:.60} is stored"
    return None


def _is_same_value(stored: Any, recomputed: Any) -> bool:
    if isinstance(stored, float) and isinstance(recomputed, float):
        return math.isclose(stored, recomputed, rel_tol=_RELATIVE_TOLERANCE, abs_tol=_ABSOLUTE_TOLERANCE)
    return stored == recomputed
