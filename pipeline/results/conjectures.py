"""The conjectures that a config names, and the cache of their counts.

Each formula has one cache file in `EXPERIMENT/_conjectures`. For each setting it lists the shards that were counted,
so only new shards are evaluated. A missing, corrupt or outdated file only costs time. Only `update_conjecture_cache`
writes, and a run calls it.
"""

import json
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from pipeline import __version__
from pipeline.cluster.parallel import WorkerOptions, parallel_map
from pipeline.conjectures.instances import LetterValues
from pipeline.conjectures.standard import read_formula
from pipeline.errors import InputError
from pipeline.numerics.jit import Array
from pipeline.results.outcomes import Outcomes
from pipeline.results.reader import ExperimentReader
from pipeline.results.refutation import (
    FormulaQuery,
    ModelCounts,
    build_outcomes,
    build_queries,
    evaluate_shard,
    find_letters,
)
from pipeline.results.verdicts import ShardInput, list_shard_inputs
from pipeline.storage.checksum import compute_checksum, decode_record, encode_record

_IN_PROCESS = WorkerOptions(1)

ShardResult = tuple[int, str, dict[FormulaQuery, ModelCounts]]  # the setting index, the shard key, and the counts


def _compute_shard_key(shard_input: ShardInput) -> str:
    """Return a digest of everything that the counts of a shard depend on."""
    metadata = shard_input.shard.metadata
    content = f"{metadata.shard.name} {min(metadata.digests['models'])} {shard_input.shard.setting.limit}"
    return compute_checksum(content.encode())


@dataclass
class _SettingCounts:
    """The counts of each query, summed over some shards of one setting."""

    shard_keys: set[str]
    counts: dict[FormulaQuery, ModelCounts]


class _ConjectureCache:
    """The counts of one formula in one experiment."""

    def __init__(self, experiment: ExperimentReader, text: str) -> None:
        self.experiment = experiment
        self.formula = read_formula(text)
        self.queries = build_queries(experiment, self.formula)
        key = compute_checksum(f"{__version__} {self.formula}".encode())
        self.path = f"{experiment.name}/_conjectures/{key}.json"
        self.settings = [
            _SettingCounts(set(), {query: ModelCounts() for query in self.queries}) for _ in experiment.settings
        ]
        self.letters: dict[FormulaQuery, LetterValues] = {}
        self.is_modified = False

    def load(self, shard_keys: set[str]) -> None:
        """Load the cached counts of each setting whose cached shards are all in `shard_keys`."""
        try:
            with self.experiment.store.convert_errors():
                data = self.experiment.store.read(self.path)
            record = decode_record(data)
        except (InputError, OSError, ValueError):
            return
        for setting, cached in zip(self.settings, record["settings"]):
            if shard_keys.issuperset(cached["shards"]):
                setting.shard_keys = set(cached["shards"])
                setting.counts = dict(zip(self.queries, map(ModelCounts.from_record, cached["counts"])))
        loaded_counts = [len(setting.shard_keys) for setting in self.settings]
        if loaded_counts == [len(cached["shards"]) for cached in record["settings"]]:
            self.letters = {query: letters for query, letters in zip(self.queries, record["letters"]) if letters}

    def add_shard(self, setting_index: int, shard_key: str, counts: dict[FormulaQuery, ModelCounts]) -> None:
        setting = self.settings[setting_index]
        if self.queries[0] in counts and shard_key not in setting.shard_keys:
            setting.shard_keys.add(shard_key)
            setting.counts = {query: setting.counts[query] + counts[query] for query in self.queries}
            self.letters = {}
            self.is_modified = True

    def build_outcomes(self, shard_inputs: list[ShardInput]) -> Outcomes:
        totals = {
            query: sum((setting.counts[query] for setting in self.settings), ModelCounts()) for query in self.queries
        }
        for query, counts in totals.items():
            if counts.smallest and query not in self.letters:
                self.letters[query] = find_letters(self.experiment, query, counts.smallest)
        return build_outcomes(self.experiment, shard_inputs, totals, self.letters)

    def save(self) -> None:
        settings = [
            {
                "shards": sorted(setting.shard_keys),
                "counts": [setting.counts[query].to_record() for query in self.queries],
            }
            for setting in self.settings
        ]
        letters = [self.letters.get(query) for query in self.queries]
        record = {"formula": str(self.formula), "settings": settings, "letters": letters}
        with suppress(InputError, OSError), self.experiment.store.convert_errors():  # the cache is optional
            self.experiment.store.publish(self.path, encode_record(record))


def _evaluate_keyed_shard(shard_input: ShardInput, queries: list[FormulaQuery]) -> ShardResult:
    return shard_input.setting_index, _compute_shard_key(shard_input), evaluate_shard(shard_input, queries)


def _evaluate_conjectures(
    experiment: ExperimentReader, workers: WorkerOptions
) -> dict[str, tuple[_ConjectureCache, Outcomes]]:
    """Evaluate each conjecture on all complete shards. A shard is read at most once."""
    if not experiment.record.conjectures:
        return {}
    shard_inputs = list_shard_inputs(experiment, skip_corrupt=True)
    shard_keys = list(map(_compute_shard_key, shard_inputs))
    caches = {name: _ConjectureCache(experiment, text) for name, text in experiment.record.conjectures.items()}
    for cache in caches.values():
        cache.load(set(shard_keys))
    calls = []
    for key, shard_input in zip(shard_keys, shard_inputs):
        outdated = [
            cache for cache in caches.values() if key not in cache.settings[shard_input.setting_index].shard_keys
        ]
        if outdated:
            calls.append((shard_input, list(dict.fromkeys(query for cache in outdated for query in cache.queries))))

    def add_result(result: ShardResult) -> None:
        for cache in caches.values():
            cache.add_shard(*result)

    parallel_map(_evaluate_keyed_shard, calls, workers, add_result)
    return {name: (cache, cache.build_outcomes(shard_inputs)) for name, cache in caches.items()}


def update_conjecture_cache(experiment: ExperimentReader, workers: WorkerOptions) -> None:
    """Evaluate the conjectures of the config on the shards that the cache lacks, and write the cache."""
    for cache, _ in _evaluate_conjectures(experiment, workers).values():
        if cache.is_modified:
            cache.save()


def get_conjecture_outcomes(experiment: ExperimentReader) -> dict[str, Outcomes]:
    """Return the outcomes of each conjecture of the config, by its name."""
    return {name: outcomes for name, (_, outcomes) in _evaluate_conjectures(experiment, _IN_PROCESS).items()}


def build_conjecture_variables(experiment: ExperimentReader) -> dict[str, tuple[Array, dict[str, str]]]:
    """Map the name of each conjecture variable of `summary()` to its values, (settings,), and its attributes."""
    variables = {}
    used_prefixes = {claim.name for claim in experiment.claims}
    for name, (cache, outcomes) in _evaluate_conjectures(experiment, _IN_PROCESS).items():
        for query in cache.queries:
            outcome = outcomes[query.relation]
            attributes = {"long_name": str(outcomes.formula), "kind": "conjecture", "result": outcome.result}
            if outcome.address:
                attributes |= {"address": outcome.address, "letters": json.dumps(outcome.letters)}
            prefix = f"{name}_{query.relation}" if query.relation else name
            while prefix in used_prefixes:
                prefix = f"conjecture_{prefix}"
            used_prefixes.add(prefix)
            records = [setting.counts[query].to_record() for setting in cache.settings]
            for key in ("models", "premise", "refuted", "undecided"):
                variables[f"{prefix}_{key}"] = np.array([record[key] for record in records]), attributes
    return variables
