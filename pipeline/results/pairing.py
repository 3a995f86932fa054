"""Match the stored rows of settings that share their models."""

from collections.abc import Iterator, Sequence
from functools import cached_property, reduce
from typing import TYPE_CHECKING

import numpy as np

from pipeline.numerics.jit import Array
from pipeline.results.arrow_arrays import get_validity_mask
from pipeline.results.differences import ComparisonSide, PairedSums, compute_paired_sums
from pipeline.results.findings import Finding, group_settings_by_generator
from pipeline.results.reader import ExperimentReader
from pipeline.storage.shards import Shard, read_rows

if TYPE_CHECKING:
    import pyarrow

_CHUNK_MODEL_COUNT = 1 << 20


def _to_float_array(values: "pyarrow.Array") -> Array:
    """Return `values` with 0 for each null. A model that was too large to generate has null counts."""
    result = np.zeros(len(values))
    result[get_validity_mask(values)] = np.from_dlpack(values.drop_null() if values.null_count else values)
    return result


class RowMatcher:
    """Reads the counts of single models from the table `models`.

    The columns of `cached_claims` stay in memory, so that many comparisons read each file once. Any other claim is
    read in chunks, with constant memory.
    """

    def __init__(self, experiment: ExperimentReader, cached_claims: Sequence[str] = ()) -> None:
        self.experiment = experiment
        self._cached_claims = cached_claims
        self._tables: dict[Shard, pyarrow.Table] = {}

    def has_rows(self, first: Finding, later: Finding) -> bool:
        """Return whether a row is stored for every model of two findings."""
        return all(map(self.experiment.has_all_rows, (*first.settings, *later.settings)))

    @cached_property
    def _group_indices(self) -> dict[int, int]:
        """Map each setting to a number that is equal for the settings that share their models."""
        groups = group_settings_by_generator(self.experiment)
        return {setting: group_index for group_index, group in enumerate(groups) for setting in group}

    @cached_property
    def _shards_by_setting(self) -> dict[int, list[Shard]]:
        shards: dict[int, list[Shard]] = {}
        for shard in self.experiment.shard_status.done:
            shards.setdefault(shard.setting, []).append(shard)
        return shards

    def shares_models(self, first: Finding, later: Finding) -> bool:
        """Return whether some setting of `first` has the same models as some setting of `later`."""
        first_groups = {self._group_indices[setting] for setting in first.settings}
        return any(self._group_indices[setting] in first_groups for setting in later.settings)

    def compute_sums(self, first: Finding, later: Finding) -> PairedSums:
        """Return the paired sums of two findings of one claim. Raise InputError if a file is corrupt."""
        return reduce(PairedSums.merge, self._iter_chunk_sums(first, later))

    def _iter_chunk_sums(self, first: Finding, later: Finding) -> Iterator[PairedSums]:
        shards_by_group: dict[int, tuple[list[Shard], list[Shard]]] = {}
        for side_index, finding in enumerate((first, later)):
            for setting in finding.settings:
                sides = shards_by_group.setdefault(self._group_indices[setting], ([], []))
                sides[side_index].extend(self._shards_by_setting[setting])
        for first_shards, later_shards in shards_by_group.values():
            stop = max(shard.stop for shard in (*first_shards, *later_shards))
            for start in range(0, stop, _CHUNK_MODEL_COUNT):
                models = range(start, min(start + _CHUNK_MODEL_COUNT, stop))
                yield compute_paired_sums(
                    self._read_side(first, first_shards, models), self._read_side(later, later_shards, models)
                )

    def _read_side(self, finding: Finding, shards: list[Shard], models: range) -> ComparisonSide:
        """Return the counts of `models`, each summed over the settings of `shards`."""
        counts = np.zeros((2, len(models)))
        for shard in shards:
            start, stop = max(shard.start, models.start), min(shard.stop, models.stop)
            if start < stop:
                shard_counts = self._read_counts(shard, finding.claim.name)[:, start - shard.start : stop - shard.start]
                counts[:, start - models.start : stop - models.start] += shard_counts
        cases, hits = counts
        return ComparisonSide(cases, hits, finding.premise, finding.rate)

    def _read_counts(self, shard: Shard, claim_name: str) -> Array:
        """Return the cases and the hits of a shard's models, with shape (2, models)."""
        if claim_name in self._cached_claims:
            if shard not in self._tables:
                self._tables[shard] = self._read_table(shard, self._cached_claims)
            table = self._tables[shard]
        else:
            table = self._read_table(shard, [claim_name])
        columns = table[f"{claim_name}_of"], table[claim_name]
        return np.array([_to_float_array(column.combine_chunks()) for column in columns])

    def _read_table(self, shard: Shard, claim_names: Sequence[str]) -> "pyarrow.Table":
        store, metadata = self.experiment.store, self.experiment.shard_status.done[shard]
        with store.convert_errors():
            return read_rows(store, metadata, "models", [name + end for name in claim_names for end in ("", "_of")])
