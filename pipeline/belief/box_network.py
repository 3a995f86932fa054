"""A fast path for `ask` and `predict` on a sequence whose focal sets are all boxes, as they are after `fit`.

A box is a product of one set of states for each variable. Composition joins two boxes only if they have the same sets
on the shared variables, and its vacuous case adds full sets. So the joint is a Bayesian network in which the value of
a variable is a set of its states, and evidence only restricts which of these sets count. `posterior` has the formulas.
"""

from collections.abc import Sequence
from functools import reduce
from math import prod

import numpy as np

from pipeline.belief.boxes import project_onto_axes
from pipeline.belief.components import ComponentList
from pipeline.graphs.row_elimination import ConditionalTables, ScaledTables
from pipeline.numerics.exact_fallback import ExactArithmeticRequired
from pipeline.numerics.jit import Array

MEASURES = "belief", "plausibility", "pignistic", "lower", "upper"
_MAX_CELLS = 2**21  # limits the total size of the tables, and the size of the subset-point matrix of a query


class BoxNetwork:
    """A sequence as a Bayesian network in which each value of a variable is a subset of its original states.

    `subsets[v]` lists those subsets for variable v, as (subsets, states) bool.
    """

    def __init__(self, tables: ConditionalTables, subsets: Sequence[Array]) -> None:
        self._tables = tables
        self._subsets = subsets
        # `_members` concatenates the states of all subsets, each as its column index in the evidence array `allowed`.
        first_states = np.cumsum([0, *(rows.shape[1] for rows in subsets)])
        self._members = np.concatenate([np.nonzero(rows)[1] + first for rows, first in zip(subsets, first_states)])
        subset_sizes = np.concatenate([rows.sum(axis=1) for rows in subsets])
        self._member_starts = np.cumsum(subset_sizes) - subset_sizes

    def compute_columns(self, kept: Sequence[int], allowed: Array, max_work: int) -> dict[str, Array] | None:
        """Return each measure as (rows, points of `kept`) floats, or None if the query has too many points.

        `allowed` is the evidence E, as (rows, states of all variables) bool. It must not restrict a kept variable.
        A row of plausibilities is 0 if E is impossible. It is NaN if it underflows, or if it needs more than
        `max_work` multiplications.
        """
        if prod(self._subsets[v].size for v in kept) > _MAX_CELLS:
            return None
        members = allowed[:, self._members]
        intersects_e = np.logical_or.reduceat(members, self._member_starts, axis=1)
        is_within_e = np.logical_and.reduceat(members, self._member_starts, axis=1)
        values, levels = self._tables.compute_marginals(kept, np.concatenate([intersects_e, is_within_e]), max_work)
        intersecting = ScaledTables(values[: len(allowed)], levels[: len(allowed)])
        within = ScaledTables(values[len(allowed) :], levels[len(allowed) :])

        # The mass of the sets that intersect E and of those within E, for each projection, in units of Pl(E).
        masses, masses_within = intersecting.divide_by_total(intersecting), within.divide_by_total(intersecting)
        masses[np.isnan(masses_within[:, 0])] = np.nan
        contains = reduce(np.kron, [self._subsets[v] for v in kept] or [np.ones((1, 1), bool)])
        point_counts = contains.sum(axis=1, keepdims=True)
        equals = contains & (point_counts == 1)
        plausibility = masses @ contains
        lower = _compute_ratio(masses_within @ equals, masses @ ~equals, default=1)
        upper = _compute_ratio(plausibility, masses_within @ ~contains, default=0)
        columns = masses @ equals, plausibility, masses @ (contains / point_counts), lower, upper
        return {name: np.minimum(column, 1) for name, column in zip(MEASURES, columns)}


def _compute_ratio(part: Array, rest: Array, default: float) -> Array:
    total = part + rest
    return np.divide(part, total, out=np.full(part.shape, float(default)), where=total != 0)


def build_box_network(sequence: ComponentList) -> BoxNetwork | None:
    """Return the network of a batch of one sequence, or None if it has none or its tables would be too large."""
    if sequence.rule not in ("composition", "probabilistic"):
        return None
    subsets: dict[int, dict[bytes, int]] = {}  # the index of each subset of each variable, by its bytes
    scopes: list[list[int]] = []
    entries, table_indices = [], [0] * len(sequence.sizes)
    cell_count = 0
    for t, m in enumerate(sequence.components):
        projections = dict(zip(m.space.variables, project_onto_axes(m.space, m.sets)))
        box_sizes = np.prod([rows.sum(axis=1) for rows in projections.values()], axis=0)
        if not box_sizes.all() or (box_sizes != m.point_counts()).any():
            return None
        try:
            masses = m.masses.get_values()
        except ExactArithmeticRequired:
            return None
        earlier = sequence.get_earlier_variables(t)
        new = [v for v in projections if v not in earlier]
        for v in new:
            subsets[v] = {key: index for index, key in enumerate(dict.fromkeys(map(bytes, projections[v])))}
            table_indices[v] = len(scopes)
        indices = np.array([[subsets[v].get(bytes(row), -1) for row in projections[v]] for v in earlier + new])
        is_reachable = (indices >= 0).all(axis=0)
        row_count = prod(len(subsets[v]) for v in earlier)
        reached_rows = {tuple(row) for row in indices[: len(earlier), is_reachable].T.tolist()}
        vacuous_cell = None
        if len(reached_rows) < row_count:
            if sequence.rule == "probabilistic":
                return None
            full_keys = {v: bytes(np.ones(sequence.sizes[v], bool)) for v in new}
            vacuous_cell = tuple(subsets[v].setdefault(key, len(subsets[v])) for v, key in full_keys.items())
        if new:
            shape = [len(subsets[v]) for v in earlier + new]
            if (cell_count := cell_count + prod(shape)) > _MAX_CELLS:
                return None
            table = np.zeros(shape)
            table[tuple(indices[:, is_reachable])] = masses[is_reachable]
            entries.append(_normalize_rows(table.reshape(row_count, *shape[len(earlier) :]), vacuous_cell))
            scopes.append(earlier + new)
    subset_arrays = [np.array([np.frombuffer(key, bool) for key in subsets[v]]) for v in range(len(table_indices))]
    sizes = np.array(list(map(len, subset_arrays)))
    return BoxNetwork(ConditionalTables(sizes, scopes, entries, table_indices), subset_arrays)


def _normalize_rows(table: Array, vacuous_cell: tuple[int, ...] | None) -> Array:
    """Normalize each `table[row]` to sum 1 and flatten the table. A zero row gets all its mass at `vacuous_cell`."""
    rows = table.reshape(len(table), -1)
    if vacuous_cell is not None:
        rows[~rows.any(axis=1), np.ravel_multi_index(vacuous_cell, table.shape[1:])] = 1
    return (rows / rows.sum(axis=1, keepdims=True)).ravel()
