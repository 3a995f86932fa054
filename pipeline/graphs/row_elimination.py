"""Marginals of a product of conditional tables, for many rows of evidence at once."""

from collections.abc import Sequence
from itertools import chain
from math import prod
from typing import NamedTuple

import numpy as np

from pipeline.graphs.hypergraph import pack_scopes
from pipeline.graphs.plan_kernels import make_plan
from pipeline.graphs.row_kernels import MIN_PRODUCT, SCALE_BITS, Tables, eliminate_rows
from pipeline.numerics.jit import Array

_MAX_PLANNED_CELLS = 1e290  # effectively unlimited, because `max_work` limits each row instead
_MAX_LEVEL_DIFFERENCE = 8


class ScaledTables(NamedTuple):
    """One table for each row, equal to `values[row]` · 2^(-SCALE_BITS · `levels[row]`).

    The scaling prevents underflow. A NaN level marks a row that was not computed.
    """

    values: Array  # (rows, cells) float64
    levels: Array  # (rows,) float64

    def divide_by_total(self, other: "ScaledTables") -> Array:
        """Return each row divided by the sum of that row of `other`, which must be at least as large.

        A row is 0 if that sum is 0, and NaN if it was not computed or a quotient underflows.
        """
        totals = other.values.sum(axis=1, keepdims=True)
        level_gaps = (self.levels - other.levels)[:, None]
        exponents = -SCALE_BITS * np.nan_to_num(level_gaps).clip(-_MAX_LEVEL_DIFFERENCE, _MAX_LEVEL_DIFFERENCE).astype(
            int
        )
        quotients = np.ldexp(self.values / np.where(totals > 0, totals, 1), exponents)
        has_underflow = ((quotients < MIN_PRODUCT) & (self.values > 0)).any(axis=1)
        quotients[has_underflow | np.isnan(level_gaps[:, 0])] = np.nan
        return quotients


class ConditionalTables:
    """A joint distribution as a product of tables, each the conditional of the variables that it introduces.

    `sizes` is (variables,) int64. `entries` has the flat table of each scope, with the last variable fastest.
    `table_by_variable` has the index of the table that introduces each variable.
    """

    def __init__(
        self, sizes: Array, scopes: Sequence[list[int]], entries: Sequence[Array], table_by_variable: Sequence[int]
    ) -> None:
        self.sizes = sizes
        self.first_states = np.cumsum(sizes) - sizes
        self._scopes = scopes
        self._table_by_variable = table_by_variable
        self._starts = np.cumsum([0, *map(len, entries)])
        self._entries = np.concatenate(entries)

    def _find_ancestral_tables(self, variables: Sequence[int]) -> list[int]:
        """Return the tables of `variables` and of their ancestors. The other tables sum to 1."""
        tables, stack = set[int](), list(variables)
        while stack:
            if (table := self._table_by_variable[stack.pop()]) not in tables:
                tables.add(table)
                stack += self._scopes[table]
        return sorted(tables)

    def compute_marginals(self, kept: Sequence[int], allowed: Array, max_work: int) -> ScaledTables:
        """Return p(kept, each variable has an allowed state) for each row that needs at most `max_work` products.

        `allowed` is (rows, states of all variables) bool, and must be true for all states of the kept variables.
        """
        counts = np.add.reduceat(allowed, self.first_states, axis=1, dtype=np.int32)
        max_counts = np.maximum(counts.max(axis=0), 1).astype(np.int64)
        observed = np.flatnonzero(counts.min(axis=0) < self.sizes)
        table_indices = self._find_ancestral_tables([*kept, *observed.tolist()])
        scopes = [self._scopes[table] for table in table_indices]

        # The plan numbers the kept variables first, and then those with at most one allowed state in every row.
        fixed = observed[max_counts[observed] == 1].tolist()
        variables = list(dict.fromkeys(chain(kept, fixed, *scopes)))
        local_index = {v: index for index, v in enumerate(variables)}
        local_scopes = pack_scopes([[local_index[v] for v in scope] for scope in scopes])
        plan = make_plan(max_counts[variables], local_scopes, len(kept), len(fixed), _MAX_PLANNED_CELLS)

        result = ScaledTables(
            np.zeros((len(allowed), prod(self.sizes[list(kept)].tolist()))), np.full(len(allowed), np.nan)
        )
        if len(plan.order):
            tables = Tables(
                self.sizes[variables], self.first_states[variables], self._starts[table_indices], self._entries
            )
            eliminate_rows(plan, tables, allowed, int(min(max_work, plan.work + len(plan.order))), *result)
        return result
