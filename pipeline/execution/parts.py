"""Job arrays: independent processes that each compute a fixed subset of the missing models.

The first part to start writes a run record that lists the missing models. The other parts find that record, and derive
their subsets from it without listing the result directory.
"""

import json
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from pipeline.config.schema import Config
from pipeline.errors import InputError
from pipeline.execution.plan import Plan, SettingPlan, describe_run, draft_plan
from pipeline.execution.stored_files import reuse_stored_files
from pipeline.storage.checksum import Record, compute_checksum
from pipeline.storage.manifest import Manifest, iter_manifests, try_append_run_record
from pipeline.storage.part_index import get_index_directory, list_indexed_shards
from pipeline.storage.ranges import Ranges, merge_ranges, select_disjoint_shards, subtract_ranges
from pipeline.storage.result_store import ResultStore

# The approximate maximum number of model ranges (blocks) that one part gets in an experiment, which bounds the
# file count. With at most this many settings, each setting is split among all parts.
_MAX_BLOCKS_PER_PART = 32


class Part(NamedTuple):
    """Part `number` of `total`, counted from 1."""

    number: int
    total: int


def parse_part(text: str) -> Part:
    """Parse the value of `--part`.

    >>> parse_part("3/20")
    Part(number=3, total=20)
    """
    match = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", str(text))
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise InputError(f"--part must be I/N with I from 1 to N, such as 3/20, not {text!r}")
    return Part(int(match[1]), int(match[2]))


def validate_array_config(config: Config) -> None:
    """Raise InputError if the config cannot be run in parts."""
    for name, experiment in config.experiments.items():
        if experiment.options.until:
            raise InputError(
                f"--part cannot be used with experiments.{name}.until, because a stopping rule needs the counts of "
                "all parts; remove until and set a fixed number of models, or run without --part"
            )


def join_array(config: Config, store: ResultStore, part_count: int) -> Plan:
    """Return the plan of the job array, and write its run record if no other part has. The plan has no statuses."""
    config = reuse_stored_files(config, store)
    key = _compute_array_key(config, part_count)
    while True:  # repeated if another process takes the next record number
        latest_number = 0
        for manifest in iter_manifests(store):
            latest_number = max(latest_number, manifest.number)
            if "array" not in manifest.run:  # a run without --part has changed which models are missing
                break
            if manifest.run["array"]["key"] == key:
                return Plan(config, store, manifest, manifest.run["array"]["settings"])
        plan = draft_plan(config, store)
        if plan.manifest.number == latest_number + 1:
            plan.manifest.run["array"] = _describe_array(plan, key, part_count)
            try_append_run_record(store, plan.manifest)


def _compute_array_key(config: Config, part_count: int) -> str:
    """Return a digest of everything on which the parts of one array must agree."""
    run = describe_run(config)
    fingerprints = [experiment.packed_study.fingerprint for experiment in config.experiments.values()]
    content = [part_count, run["config"], run["inputs"], run["code"], fingerprints]
    return compute_checksum(json.dumps(content, sort_keys=True).encode())


def _describe_array(plan: Plan, key: str, part_count: int) -> Record:
    missing: dict[str, list[tuple[int, Ranges]]] = {name: [] for name in plan.config.experiments}
    for setting_plan in plan.list_unfinished_settings():
        ranges = [(gap.start, gap.stop) for gap in setting_plan.gaps]
        missing[setting_plan.experiment].append((setting_plan.setting.number, ranges))
    return {"key": key, "parts": part_count, "settings": plan.setting_numbers, "missing": missing}


def list_part_settings(plan: Plan, part: Part) -> list[SettingPlan]:
    """Return a plan for each setting in which `part` has models that it has not stored yet."""
    index_directory = get_index_directory(plan.manifest.number, part.number)
    setting_plans = []
    for name, part_ranges in _compute_part_ranges(plan.manifest, part).items():
        stored_shards = defaultdict(list)
        for shard in list_indexed_shards(plan.store, name, index_directory):
            stored_shards[shard.setting].append(shard)
        for number, setting_plan in plan.create_setting_plans(name).items():
            # The shards overlap if two processes have run this part at the same time.
            shards = select_disjoint_shards(stored_shards[number], priority=lambda shard: shard.limit)
            stored_ranges = merge_ranges((shard.start, shard.stop) for shard in shards)
            if gaps := subtract_ranges(part_ranges.get(number, []), stored_ranges):
                setting_plan.gaps = [range(start, stop) for start, stop in gaps]
                setting_plans.append(setting_plan)
    return setting_plans


def _compute_part_ranges(manifest: Manifest, part: Part) -> dict[str, dict[int, Ranges]]:
    """Split the missing models of each setting into equal blocks, and assign the blocks to the parts round-robin.

    Return the models of `part` by experiment and setting.
    """
    part_ranges: dict[str, dict[int, Ranges]] = {}
    assigned_count = 0
    for name, settings in manifest.run["array"]["missing"].items():
        part_ranges[name] = {}
        max_block_count = min(part.total, math.ceil(_MAX_BLOCKS_PER_PART * part.total / max(len(settings), 1)))
        # Order the settings by hash. In grid order, one part could always get the most expensive value of an axis.
        for number, ranges in sorted(settings, key=lambda setting: compute_checksum(str(setting[0]).encode())):
            model_count = sum(stop - start for start, stop in ranges)
            block_count = min(max_block_count, model_count)
            block = (part.number - 1 - assigned_count) % part.total
            if block < block_count:
                offsets = block * model_count // block_count, (block + 1) * model_count // block_count
                part_ranges[name][number] = list(_slice_ranges(ranges, *offsets))
            assigned_count += block_count
    return part_ranges


def _slice_ranges(ranges: Ranges, start_offset: int, stop_offset: int) -> Iterator[tuple[int, int]]:
    """Yield a slice of the concatenation of `ranges`.

    >>> list(_slice_ranges([(0, 3), (10, 20)], 2, 5))
    [(2, 3), (10, 12)]
    """
    offset = 0
    for start, stop in ranges:
        if numbers := range(start, stop)[max(start_offset - offset, 0) : max(stop_offset - offset, 0)]:
            yield numbers.start, numbers.stop
        offset += stop - start
