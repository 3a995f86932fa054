"""One network in exact integer arithmetic. It decides whatever floats and residues cannot."""

from collections.abc import Sequence
from fractions import Fraction
from math import lcm
from typing import NamedTuple

import numpy as np

from pipeline.errors import TooLarge
from pipeline.graphs.elimination import Elimination, Evidence
from pipeline.graphs.family_kernels import Scopes, list_ancestral_families
from pipeline.numerics.jit import Array
from pipeline.numerics.tiny_float import TinyFloat, round_to_float
from pipeline.probability.elimination_kernels import NetworkArrays
from pipeline.probability.factors import SUM_PRODUCT, Factor, align_axes

Parts = Sequence[Sequence[int]]  # the variable indices of a statement's x, y and z

_CELL_BYTES = 100
# The unit of cost is one operation on integers of up to _SHORT_BITS bits.
_SHORT_BITS = 500
_COST_PER_TABLE = 500


class Sides(NamedTuple):
    """The four marginals of the identity, each with the axes i, j and k. They may share a constant factor."""

    ijk: Array
    k: Array
    ik: Array
    jk: Array

    @classmethod
    def from_joint(cls, joint: Array, parts: Parts) -> "Sides":
        """Sum the margins of `joint`, which has an axis for each variable of x, y and z, in that order."""
        x_end, y_end = len(parts[0]), len(parts[0]) + len(parts[1])
        ijk = joint.reshape(np.prod(joint.shape[:x_end]), np.prod(joint.shape[x_end:y_end]), -1)
        ik = ijk.sum(axis=1, keepdims=True)
        jk = ijk.sum(axis=0, keepdims=True)
        return cls(ijk, ik.sum(axis=0, keepdims=True), ik, jk)

    def compute_differences(self) -> Array:
        """Return p(i,j,k)·p(k) - p(i,k)·p(j,k) for each cell."""
        return self.ijk * self.k - self.ik * self.jk

    def compute_magnitudes(self) -> Array:
        """Return the larger of p(i,j,k)·p(k) and p(i,k)·p(j,k) for each cell."""
        return np.maximum(self.ijk * self.k, self.ik * self.jk)


def compute_exact_gap(sides: Sides) -> float | TinyFloat:
    """Return ½ Σ |p(i,j,k) - p(i,k)·p(j,k)/p(k)| from integer sides, to full float precision and without underflow."""
    total = sides.k.sum()
    shift = total.bit_length() + 80  # each quotient keeps 80 bits, so no common denominator is needed
    slice_differences = abs(sides.compute_differences()).sum(axis=(0, 1))
    scaled_gap = sum((difference << shift) // k for difference, k in zip(slice_differences, sides.k.flat) if difference)
    return round_to_float(Fraction(scaled_gap, 2 * total << shift))


class ExactNetwork:
    """One model of a batch. An entry is its element of `weights` divided by the sum of its row."""

    def __init__(self, network: NetworkArrays, weights: Array, model: int) -> None:
        self.sizes = network.sizes
        nodes = slice(model * len(self.sizes), (model + 1) * len(self.sizes) + 1)
        self._parent_starts = network.starts[nodes]
        self._parents = network.parents
        self._table_starts = network.table_starts[nodes]
        self._weights = weights
        self._scaled_tables: dict[int, Array] = {}
        self._last_marginal: Factor | None = None  # consecutive statements often have the same variables

    def select_table(self, entries: Array, node: int) -> Array:
        """Return the (rows, states) part of `entries` for one node. `entries` has a value per entry of the batch."""
        return entries[self._table_starts[node] : self._table_starts[node + 1]].reshape(-1, self.sizes[node])

    def get_weights(self, node: int) -> Array:
        """Return the weights of a node as Python integers, (rows, states)."""
        return self.select_table(self._weights, node).astype(object)

    def _get_scaled_table(self, node: int) -> Array:
        """Return the weights of a node, scaled so that all rows have the same sum."""
        if node not in self._scaled_tables:
            weights = self.get_weights(node)
            totals = weights.sum(axis=1, keepdims=True)
            self._scaled_tables[node] = weights * (np.array(lcm(*set(totals.flat)), object) // totals)
        return self._scaled_tables[node]

    def find_ancestors(self, variables: Sequence[int]) -> tuple[Array, Scopes]:
        """Return `variables` and their ancestors, and the families of those nodes in local indices."""
        as_roots = np.zeros(len(variables), bool)
        return list_ancestral_families(self._parent_starts, self._parents, np.array(variables, np.int32), as_roots)

    def list_families(self, variables: Sequence[int]) -> list[list[int]]:
        """Return [*parents, node] for each of `variables` and their ancestors."""
        nodes, _ = self.find_ancestors(variables)
        starts = self._parent_starts
        return [[*self._parents[starts[node] : starts[node + 1]].tolist(), node] for node in nodes.tolist()]

    def is_affordable(self, parts: Parts, max_cost: float) -> bool:
        """Return whether the marginal of a statement fits the memory limit and costs at most `max_cost`."""
        variables = [v for part in parts for v in part]
        families = self.list_families(variables)
        try:
            operation_count = Elimination(families, self.sizes, variables, cell_bytes=_CELL_BYTES).plan.work
        except TooLarge:
            return False
        setup_cost = sum(_COST_PER_TABLE + self.sizes[family].prod() for family in families)
        if setup_cost + operation_count > max_cost:  # known before any table is scaled
            return False
        length = sum(self._get_scaled_table(family[-1])[0].sum().bit_length() for family in families) / _SHORT_BITS
        cell_count = float(np.prod(self.sizes[variables], dtype=float))  # each multiplies two long integers
        return setup_cost + operation_count * (1 + length) + cell_count * length**2 <= max_cost

    def compute_marginal(self, kept: Sequence[int], evidence: Evidence | None = None) -> Array:
        """Return integers proportional to p(kept, evidence), with an axis for each kept variable."""
        if not evidence and self._last_marginal and set(self._last_marginal.scope) == set(kept):
            return align_axes(self._last_marginal, kept)
        families = self.list_families([*kept, *(evidence or ())])
        elimination = Elimination(families, self.sizes, kept, evidence, _CELL_BYTES)
        tables = [Factor(family, self._get_scaled_table(family[-1]).reshape(self.sizes[family])) for family in families]
        result = elimination.run(SUM_PRODUCT, tables)
        if not evidence:
            self._last_marginal = result
        return align_axes(result, kept)

    def compute_sides(self, parts: Parts) -> Sides:
        """Return the four marginals of a statement as integers."""
        return Sides.from_joint(self.compute_marginal([v for part in parts for v in part]), parts)
