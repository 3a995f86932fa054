"""A census of the independence structures of an experiment."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from pipeline.cluster.parallel import DEFAULT_WORKER_OPTIONS, WorkerOptions, parallel_map
from pipeline.conjectures.classes import CLASSES, classify_structures, enumerate_probabilistic_structures
from pipeline.conjectures.evaluator import Bits, Mask
from pipeline.conjectures.structures import (
    MAX_CLOSURE_VARIABLES,
    compute_closure,
    compute_types,
    find_unique_rows,
    format_structures,
    get_elementary_statements,
)
from pipeline.numerics.jit import Array
from pipeline.prover.families import BELIEF_RELATIONS, Membership, compute_memberships
from pipeline.results.reader import ExperimentReader
from pipeline.results.verdicts import (
    ModelRank,
    ShardInput,
    VerdictChunk,
    VerdictReader,
    find_min_ranks,
    list_relations,
    list_shard_inputs,
    validate_relations,
)
from pipeline.utils.limits import check_memory_limit, format_magnitude, limit
from pipeline.utils.text import pluralize

_CHUNK_ROWS = 1000
_MAX_SHOWN_STATEMENTS = 24  # of a truncated structure; four variables have this many
_MAX_UNMERGED_TABLES = 64


class TypeIndex(NamedTuple):
    """The types of the structures of a StructureTable."""

    canonical_forms: Bits  # (types, bytes)
    representatives: Array  # (types,), the row of one structure of each type
    inverse: Array  # (structures,), the type of each structure


@dataclass(frozen=True)
class StructureTable:
    """Distinct structures on the same number of variables.

    models: (structures,) int64, the number of models with each structure
    min_ranks: (structures, 5) int64, the ModelRank of the smallest of those models
    """

    variable_count: int
    structures: Bits
    model_counts: Array
    min_ranks: Array

    def __len__(self) -> int:
        return len(self.model_counts)

    @classmethod
    def merge(cls, tables: Sequence["StructureTable"]) -> "StructureTable":
        row_count = sum(map(len, tables))
        check_memory_limit(
            row_count * (4 * tables[0].structures.shape[1] + 150),
            f"a census of {format_magnitude(row_count)} structures",
        )
        structures = np.concatenate([table.structures for table in tables])
        models = np.concatenate([table.model_counts for table in tables])
        min_ranks = np.concatenate([table.min_ranks for table in tables])
        representatives, inverse = find_unique_rows(structures)
        return cls(tables[0].variable_count, structures, models, min_ranks)._aggregate(inverse, len(representatives))

    def group_by_type(self) -> "StructureTable":
        return self._aggregate(self.types.inverse, len(self.types.representatives))

    def _aggregate(self, groups: Array, group_count: int) -> "StructureTable":
        """Return one row for each group, with the structure of its smallest model."""
        models = np.zeros(group_count, np.int64)
        np.add.at(models, groups, self.model_counts)
        min_ranks = find_min_ranks(self.min_ranks, groups, group_count)
        rows = np.flatnonzero((self.min_ranks == min_ranks[groups]).all(axis=1))
        return StructureTable(self.variable_count, self.structures[rows[np.argsort(groups[rows])]], models, min_ranks)

    @cached_property
    def types(self) -> TypeIndex:
        canonical_forms = compute_types(self.structures, self.variable_count)
        representatives, inverse = find_unique_rows(canonical_forms)
        return TypeIndex(canonical_forms[representatives], representatives, inverse)

    @cached_property
    def classes(self) -> dict[str, Mask | None]:
        """Map each class name to a boolean mask over the types, or to None if it is undecidable."""
        return classify_structures(self.types.canonical_forms, self.variable_count)

    @cached_property
    def families(self) -> dict[str, Membership]:
        """Map each belief relation to the types that it allows and those that it excludes."""
        return compute_memberships(self.types.canonical_forms, self.variable_count)


@dataclass
class Census:
    """The structures of one relation, with a table for each number of variables, and the counts of skipped models."""

    experiment_name: str
    relation: str
    tables: list[StructureTable] = field(default_factory=list)
    undecided: int = 0
    undefined: int = 0

    def get_headers(self, up_to_renaming: bool) -> list[str]:
        type_headers = ["structures", "type"] if up_to_renaming else []
        return ["variables", "structure", "models", "address", *CLASSES, *BELIEF_RELATIONS, *type_headers]

    def iter_rows(self, up_to_renaming: bool, truncate: bool = False) -> Iterator[tuple[Any, ...]]:
        """Yield a row for each structure or type, the most frequent first."""
        max_statements = _MAX_SHOWN_STATEMENTS if truncate else None
        for table in self.tables:
            shown = table.group_by_type() if up_to_renaming else table
            type_indices = np.arange(len(shown)) if up_to_renaming else table.types.inverse
            order = np.lexsort((*shown.min_ranks.T[::-1], -shown.model_counts))
            structure_counts = np.bincount(table.types.inverse)
            for start in range(0, len(order), _CHUNK_ROWS):
                rows = order[start : start + _CHUNK_ROWS]
                columns: list[list[Any]] = [
                    [table.variable_count] * len(rows),
                    format_structures(shown.structures[rows], table.variable_count, max_statements),
                    shown.model_counts[rows].tolist(),
                    [ModelRank(*rank).format_address(self.experiment_name) for rank in shown.min_ranks[rows].tolist()],
                ]
                for mask in table.classes.values():
                    columns.append([None] * len(rows) if mask is None else mask[type_indices[rows]].tolist())
                for membership in table.families.values():
                    columns.append(membership.list_values(type_indices[rows]))
                if up_to_renaming:
                    columns.append(structure_counts[rows].tolist())
                    columns.append(format_structures(table.types.canonical_forms[rows], table.variable_count))
                yield from zip(*columns)

    def to_dataframe(self, up_to_renaming: bool) -> Any:
        """Return the rows as a pandas DataFrame, whose `attrs` have the counts of skipped models."""
        import pandas as pd

        frame = pd.DataFrame(list(self.iter_rows(up_to_renaming)), columns=self.get_headers(up_to_renaming))
        frame = frame.astype(dict.fromkeys([*CLASSES, *BELIEF_RELATIONS], "boolean"))
        frame.attrs = {"relation": self.relation, "undecided": self.undecided, "undefined": self.undefined}
        return frame

    def format_summary(self) -> Iterator[str]:
        """Yield lines with the counts by class, the size of the closure, and the counts of skipped models."""
        for table in self.tables:
            yield (
                f"{self.relation} on {pluralize(table.variable_count, 'variable')}: "
                f"{pluralize(len(table), 'structure')} "
                f"in {pluralize(len(table.types.representatives), 'type')}, from "
                f"{pluralize(table.model_counts.sum(), 'model')}"
            )
            for name, mask in table.classes.items():
                yield f"  {name}: {_format_class_counts(mask, table)}"
            if table.variable_count <= MAX_CLOSURE_VARIABLES:
                for name, membership in table.families.items():
                    yield f"  allowed by {name}: {_format_family_counts(membership, table)}"
                yield f"  {_format_closure_size(table)}"
        if self.undefined:
            yield f"Left out as undefined: {pluralize(self.undefined, 'model')}."
        if self.undecided:
            yield f"Left out as too large, or true only up to rounding: {pluralize(self.undecided, 'model')}."


def _format_counts(type_mask: Mask, table: StructureTable) -> str:
    return f"{type_mask[table.types.inverse].sum():,} in {pluralize(type_mask.sum(), 'type')}"


def _format_class_counts(type_mask: Mask | None, table: StructureTable) -> str:
    if type_mask is None:
        return f"not decided on {table.variable_count} variables"
    return _format_family_counts(Membership(type_mask, ~type_mask), table)


def _format_family_counts(membership: Membership, table: StructureTable) -> str:
    text = _format_counts(membership.is_allowed, table)
    for label, type_mask in ("not", membership.is_excluded), ("open", membership.is_open):
        if type_mask.any():
            text += f"; {label}: {_format_counts(type_mask, table)}"
    return text


def _format_closure_size(table: StructureTable) -> str:
    types = table.types.canonical_forms
    text = f"closed under renaming and intersection: {len(compute_closure(types, table.variable_count)):,}"
    if not np.all(table.classes["probabilistic"]):
        probabilistic = enumerate_probabilistic_structures(table.variable_count)
        closure = compute_closure(np.concatenate([types, probabilistic]), table.variable_count)
        text += f"; with all {len(probabilistic):,} probabilistic structures, {len(closure):,}"
    return text


def take_census(
    experiment: ExperimentReader, relation: str | None = None, workers: WorkerOptions = DEFAULT_WORKER_OPTIONS
) -> Census:
    """Count the structures of `relation`, by default the first algebraic one.

    Memory grows with the number of distinct structures, not with the number of models.
    """
    relation = relation or list_relations(experiment)[0]
    validate_relations(experiment, [relation])
    census = Census(experiment.name, relation)
    tables_by_variable_count = defaultdict[int, list[StructureTable]](list)

    def add_shard(shard_census: Census) -> None:
        census.undecided += shard_census.undecided
        census.undefined += shard_census.undefined
        for table in shard_census.tables:
            tables = tables_by_variable_count[table.variable_count]
            tables.append(table)
            if len(tables) > _MAX_UNMERGED_TABLES or sum(map(len, tables[1:])) > len(tables[0]):
                tables[:] = [StructureTable.merge(tables)]

    calls = ((shard_input, relation) for shard_input in list_shard_inputs(experiment))
    parallel_map(_take_shard_census, calls, workers, add_shard)
    census.tables = [
        StructureTable.merge(tables_by_variable_count[count]) for count in sorted(tables_by_variable_count)
    ]
    return census


def _take_shard_census(shard_input: ShardInput, relation: str) -> Census:
    census = Census(shard_input.shard.metadata.shard.experiment, relation)
    reader = VerdictReader(shard_input, [relation])
    with limit(shard_input.formula_limit):
        for chunk in reader.iter_chunks(partial(get_elementary_statements, shard_input.variable_count)):
            table = _count_structures(chunk, relation, shard_input.variable_count)
            if len(table):
                census.tables.append(table)
            census.undecided += len(chunk.ranks) - int(table.model_counts.sum())
    census.undecided += reader.too_large_count
    census.undefined = reader.undefined_count
    return census


def _count_structures(chunk: VerdictChunk, relation: str, variable_count: int) -> StructureTable:
    """Count the structures that have no unknown verdict."""
    verdicts, codes = chunk.deduplicate([relation])
    structures, unknown = verdicts[relation]
    is_known = np.ones(len(structures), bool) if unknown is None else ~unknown.any(axis=1)
    min_ranks = find_min_ranks(chunk.ranks, codes, len(structures))
    return StructureTable(variable_count, structures[is_known], np.bincount(codes)[is_known], min_ranks[is_known])
