"""Read the verdicts of stored models, and recompute those that are not stored.

Recomputation needs only the model type, so the code of a study never runs.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from pipeline.conjectures.evaluator import PackedVerdicts
from pipeline.errors import InputError, RunFailed, TooLarge, format_suggestion
from pipeline.evaluation.batching import ModelFailed, map_batches
from pipeline.evaluation.signatures import MAX_STRUCTURE_VARIABLES
from pipeline.explain.counterexamples import compute_verdicts, pack_verdicts, take_first_statement
from pipeline.model_types.verdicts import Verdicts
from pipeline.numerics.jit import Array
from pipeline.results.arrow_arrays import get_validity_mask, to_byte_matrix, to_integer_array
from pipeline.results.reader import ExperimentReader, StoredShard
from pipeline.utils.distinct import find_distinct_rows
from pipeline.utils.limits import DEFAULT_MEGABYTES, get_explicit_limit
from pipeline.variables.batch import StatementBatch

_CHUNK_MODELS = 2**18
_CHUNK_BYTES = 2**23
_UNKNOWN_SIZE = -1


class ModelRank(NamedTuple):
    """The sort key that defines the smallest model."""

    variable_count: int
    size: int
    point_count: int
    setting: int
    model: int

    def format_address(self, experiment_name: str) -> str:
        return f"{experiment_name}/{self.setting}/{self.model}"


def find_min_ranks(ranks: Array, groups: Array, group_count: int) -> Array:
    """Return (group_count, 5): the lexicographic minimum of `ranks` in each group. No group may be empty.

    ranks: (models, 5) int64. groups: (models,), the group index of each model.
    """
    minima = np.full((ranks.shape[1], group_count), np.iinfo(np.int64).max)
    candidates = np.arange(len(ranks))
    for column, column_minima in zip(ranks.T, minima):
        values, candidate_groups = column[candidates], groups[candidates]
        np.minimum.at(column_minima, candidate_groups, values)
        candidates = candidates[values == column_minima[candidate_groups]]
    return minima.T


def list_relations(experiment: ExperimentReader) -> list[str]:
    """Return the relations of the experiment's model type, the algebraic ones first."""
    return [relation.name for relation in sorted(experiment.model_type.relations, key=lambda r: not r.algebraic)]


def validate_relations(experiment: ExperimentReader, names: Sequence[str]) -> None:
    relations = list_relations(experiment)
    for name in names:
        if name not in relations:
            raise InputError(
                f"the models of {experiment.name} are {experiment.model_type.name}, "
                f"which have no relation {name!r}{format_suggestion(name, relations)}"
            )


@dataclass(frozen=True)
class VerdictChunk:
    """The verdicts, by relation, of some defined models. `ranks` is (models, 5) int64, a ModelRank for each."""

    ranks: Array
    verdicts: Mapping[str, PackedVerdicts]

    def deduplicate(self, relations: Sequence[str]) -> tuple[dict[str, PackedVerdicts], Array]:
        """Return the distinct combinations of verdicts of `relations`, and the index of each model's combination."""
        arrays = [array for name in relations for array in self.verdicts[name] if array is not None]
        representatives, codes = find_distinct_rows(np.hstack(arrays))
        return {name: self.verdicts[name].select_models(representatives) for name in relations}, codes


@dataclass(frozen=True)
class ShardInput:
    """What a worker needs to analyse one shard."""

    shard: StoredShard
    variable_count: int
    has_statements: bool

    @property
    def setting_index(self) -> int:
        return self.shard.setting.number

    @property
    def formula_limit(self) -> float:
        """The memory limit for the instances of a formula, in megabytes. A lower limit applies only to models."""
        return max(self.shard.setting.limit, DEFAULT_MEGABYTES)


def list_shard_inputs(experiment: ExperimentReader, skip_corrupt: bool = False) -> list[ShardInput]:
    """Return the complete shards. An active `pipeline.limit` replaces the limit of the experiment.

    A corrupt shard raises InputError unless `skip_corrupt` is set.
    """
    if not skip_corrupt:
        experiment.validate_shards("the counts would be too low")
    explicit_limit = get_explicit_limit()
    inputs = []
    for shard in experiment.iter_shards():
        index = shard.setting.number
        variable_count = experiment.record.settings[index].variable_count or len(experiment.model(index, 0).frame)
        if explicit_limit is not None:
            shard = replace(shard, setting=replace(shard.setting, limit=explicit_limit))
        inputs.append(ShardInput(shard, variable_count, experiment.record.has_statements))
    return inputs


class VerdictReader:
    """Reads the verdicts of one shard, and counts the models that `iter_chunks` skips."""

    def __init__(self, shard_input: ShardInput, relations: Sequence[str]) -> None:
        self.input = shard_input
        self.relations = relations
        self.model_indices = shard_input.shard.metadata.shard.numbers
        self.undefined_count = 0
        self.too_large_count = 0

    def iter_chunks(self, get_statements: Callable[[], StatementBatch]) -> Iterator[VerdictChunk]:
        """Yield the verdicts on the statements. If the shard stores structures, these must be the elementary ones."""
        is_pending = np.ones(len(self.model_indices), bool)
        # In a study without statements, "undefined" refers to the operators of the study.
        if self.input.has_statements and "status" in self._columns:
            status = self._columns["status"]
            is_defined = np.array([name != "undefined" for name in status.dictionary.to_pylist()])
            status_codes: Array = np.from_dlpack(status.indices)
            is_pending = is_defined[status_codes]
            self.undefined_count += int((~is_pending).sum())
        try:
            statements = get_statements()
        except TooLarge:
            self.too_large_count += int(is_pending.sum())
            return
        columns = [self._columns.get(f"holds_{name}") for name in self.relations]
        if self.input.variable_count <= MAX_STRUCTURE_VARIABLES and all(column is not None for column in columns):
            is_stored = np.logical_and.reduce([is_pending, *map(get_validity_mask, columns)])
            yield from self._read_chunks(np.flatnonzero(is_stored), columns, -(-statements.count // 8))
            is_pending &= ~is_stored
        if is_pending.any():
            yield from self._recompute_chunks(is_pending, statements)

    @cached_property
    def _columns(self) -> dict[str, pa.Array]:
        names = ["status", "size", "points", *(f"holds_{relation}" for relation in self.relations)]
        with self.input.shard.store.convert_errors():
            table = self.input.shard.read_table("models", names)
        if not self.input.shard.has_all_rows:  # every model is recomputed
            sizes = {"size", "points"}.intersection(table.column_names)
            return {name: pa.nulls(len(self.model_indices), pa.int64()) for name in sizes}
        return {name: table[name].combine_chunks() for name in table.column_names}

    @cached_property
    def _sizes(self) -> dict[str, Array]:
        """The columns `size` and `points`. They are null for a model that was too large, until it is recomputed."""
        names = [name for name in ("size", "points") if name in self._columns]
        return {name: to_integer_array(self._columns[name], _UNKNOWN_SIZE) for name in names}

    def _build_ranks(self, rows: Array) -> Array:
        ranks = np.zeros((len(ModelRank._fields), len(rows)), np.int64)
        variable_counts, sizes, point_counts, settings, models = ranks
        variable_counts[:] = self.input.variable_count
        sizes[:] = self._sizes["size"][rows]
        if "points" in self._sizes:
            point_counts[:] = self._sizes["points"][rows]
        settings[:] = self.input.setting_index
        models[:] = self.model_indices.start + rows
        return ranks.T

    def _read_chunks(self, rows: Array, columns: list[pa.Array], width: int) -> Iterator[VerdictChunk]:
        if not len(rows):
            return
        # A null has no bytes, so the index of a row in the byte matrix is its index among the valid values.
        matrix_indices = [np.cumsum(get_validity_mask(column)) - 1 for column in columns]
        matrices = [to_byte_matrix(column.drop_null(), width) for column in columns]
        for start in range(0, len(rows), _CHUNK_MODELS):
            chunk_rows = rows[start : start + _CHUNK_MODELS]
            verdicts = {
                relation: PackedVerdicts(matrix.take(indices[chunk_rows], axis=0))
                for relation, matrix, indices in zip(self.relations, matrices, matrix_indices)
            }
            yield VerdictChunk(self._build_ranks(chunk_rows), verdicts)

    def _recompute_chunks(self, is_pending: Array, statements: StatementBatch) -> Iterator[VerdictChunk]:
        """Merge small batches into chunks, because a formula takes as long on a few models as on 64."""
        rows: list[Array] = []
        verdicts: list[dict[str, PackedVerdicts]] = []
        for batch_rows, batch_verdicts in self._recompute_batches(is_pending, statements):
            rows.append(batch_rows)
            verdicts.append(batch_verdicts)
            if (rows[-1][-1] - rows[0][0] + 1) * (statements.count // 8 + 64) > _CHUNK_BYTES:
                yield self._merge_batches(rows, verdicts)
                rows, verdicts = [], []
        if rows:
            yield self._merge_batches(rows, verdicts)

    def _merge_batches(self, rows: list[Array], verdicts: list[dict[str, PackedVerdicts]]) -> VerdictChunk:
        merged = {name: PackedVerdicts.concatenate([batch[name] for batch in verdicts]) for name in self.relations}
        return VerdictChunk(self._build_ranks(np.concatenate(rows)), merged)

    def _recompute_batches(
        self, is_pending: Array, statements: StatementBatch
    ) -> Iterator[tuple[Array, dict[str, PackedVerdicts]]]:
        """Yield the rows and the verdicts of the defined models of each batch."""
        with self.input.shard.store.convert_errors():
            source = self.input.shard.open_model_source()
        first_index = self.model_indices.start

        def check_batch(indices: range, models: Any) -> Verdicts:
            verdicts = compute_verdicts(source.kind, models.batch, statements, self.relations)
            rows = slice(indices.start - first_index, indices.stop - first_index)
            self._sizes["size"][rows] = models.sizes
            if "points" in self._sizes and (self._sizes["points"][rows] == _UNKNOWN_SIZE).any():
                columns = source.kind.describe(models.batch, take_first_statement(statements))
                self._sizes["points"][rows] = columns["points"]
            return verdicts

        pending_ranges = np.flatnonzero(np.diff(is_pending, prepend=False, append=False)).reshape(-1, 2)
        try:
            for start, stop in pending_ranges.tolist():
                batches = map_batches(source, self.model_indices[start:stop], check_batch, lambda _: statements.count)
                for indices, _, verdicts, status in batches:
                    if verdicts is None:
                        self.undefined_count += status == "undefined"
                        self.too_large_count += status == "too_large"
                        continue
                    defined = np.flatnonzero(verdicts.defined)
                    self.undefined_count += len(indices) - len(defined)
                    if len(defined):
                        packed = pack_verdicts(verdicts, self.relations)
                        rows = indices.start - first_index + defined
                        yield rows, {name: packed[name].select_models(defined) for name in packed}
        except ModelFailed as failure:
            address = f"{self.input.shard.metadata.shard.experiment}/{self.input.setting_index}/{failure.number}"
            raise RunFailed(
                f"recomputing the verdicts of {address} failed: {failure.__cause__!r}{failure.detail}"
            ) from failure
