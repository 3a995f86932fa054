"""Converting the run records and shard metadata of result format 1 to the current format, as they are read."""

import re
from itertools import islice, product
from typing import Any

from pipeline.evaluation.aggregates import format_agreement_key
from pipeline.evaluation.setting import build_parameters
from pipeline.model_types.registry import MODEL_TYPES
from pipeline.storage.checksum import Record
from pipeline.storage.records import StoredExperiment, StoredSetting
from pipeline.storage.shards import Shard

_STATUSES = ("ok", "undefined", "too_large")
_CLAIM_SUMS = ("tried", "premise", "hits", "models", "nn", "yy", "ny")
_NO_MODEL = 10**15  # stored as the first model with a hit if there is none


def _convert_claim(record: Record) -> Record:
    claim: Record = record | {"when": {}, "bounds": None, "of_graph": False}
    if match := re.fullmatch(r'(rule|statements) = "(\w+)"', record["needs"]):
        claim |= {"needs": "", "when": {match[1]: match[2]}}
    if record["kind"] == "measure":
        claim |= {"bounds": [-1, 1], "of_graph": True} if record["name"] == "cells_saved" else {"bounds": [0, 1]}
    return claim


def _convert_setting(model_type: str, record: Record) -> StoredSetting:
    values = record["values"]
    generator_values = {key: value for key, value in values.items() if key != "statements"}
    parameters = build_parameters(MODEL_TYPES[model_type].parameters, generator_values)
    samples_statements = isinstance(values.get("statements"), int)
    return StoredSetting(
        values,
        record["digest"],
        variable_count=None if record["digest"] else getattr(parameters, parameters.VARIABLE_COUNT_KEY),
        ignored_keys=list(parameters.find_ignored_keys()),
        random_parts=sorted(parameters.get_random_parts()) + (["draws"] if samples_statements else []),
        requested_count=record["wanted"],
        obsolete_reason=parameters.describe_correction(),
        format_1_extents=record["extents"],
    )


def convert_experiment(record: Record) -> StoredExperiment:
    fixed = dict(record["fixed"])
    limit = fixed.pop("limit")
    values = record["settings"][0]["values"]
    model_type = "networks" if "nodes" in values else "sequences"
    claim_names = [claim["name"] for claim in record["claims"]]
    return StoredExperiment(
        fixed,
        model_type,
        study_keys=["statements"] if "statements" in values else [],
        claim_records=[_convert_claim(claim) for claim in record["claims"]],
        tables=record["tables"],
        has_statements=bool(record["crossed"]),
        limit=limit,
        axes=record["axes"],
        settings=[_convert_setting(model_type, setting) for setting in record["settings"]],
        format=1,
        format_1={"claims": claim_names, "crossed": record["crossed"], "limit": limit},
    )


def has_shard(setting: StoredSetting, shard: Shard) -> bool:
    """Return whether the run record lists this shard's range. Shard names of format 1 contain no identity."""
    extent_start = 0
    for extent_stop, shard_size in setting.format_1_extents:
        is_aligned = shard.start >= extent_start and (shard.start - extent_start) % shard_size == 0
        if is_aligned and shard.stop == min(shard.start + shard_size, extent_stop):
            return True
        extent_start = extent_stop
    return False


def parse_aggregates(text: str, layout: Record) -> Record:
    """Parse a shard's counts, which format 1 stores as space-separated numbers in the order that is read here."""
    numbers = (int(word) if word.lstrip("-").isdigit() else word for word in text.split())
    aggregate: dict[str, Any] = {
        "models": dict(zip(_STATUSES, numbers)),
        "statements": dict(zip(("checked", "unchecked"), numbers)),
        "claims": {name: [dict(zip(_CLAIM_SUMS, numbers)), {}] for name in layout["claims"]},
    }
    for _, minima in aggregate["claims"].values():
        first, size, smallest = islice(numbers, 3)
        if first != _NO_MODEL:
            minima |= {"first": first, "smallest": [size, smallest]}
    relations = layout["crossed"]
    patterns = product((False, True), repeat=len(relations))
    cells = [format_agreement_key(name for name, holds in zip(relations, pattern) if holds) for pattern in patterns]
    aggregate["agreement"] = dict(zip(cells, numbers))
    aggregate["gaps"] = {str(decade): count for decade, count in enumerate(numbers)}
    return {"limited" if aggregate["models"]["too_large"] else "final": aggregate}
