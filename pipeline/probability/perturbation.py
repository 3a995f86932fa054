"""The identity of one statement as a function of the errors of the table entries.

A *perturbation* gives each entry a direction in [-1, 1]. The entry moves by that fraction of its error bound,
but not below 0, and then its row is rescaled to sum to 1.
"""

from collections.abc import Callable, Sequence
from decimal import Decimal, localcontext
from math import ceil, log10
from typing import Any, NamedTuple

import numpy as np

from pipeline.graphs.elimination import Elimination
from pipeline.numerics.jit import Array
from pipeline.probability.exact import ExactNetwork, Parts, Sides
from pipeline.probability.factors import SUM_PRODUCT, Factor, align_axes, iter_gradients, trace_elimination

FLOAT_DIGITS = 16
_LOST_DIGITS = 5  # rounding in a long elimination may affect this many digits
UNDERFLOW_THRESHOLD = 1e-280  # a product of floats above this has lost nothing to underflow
_GUARD_DIGITS = 20  # a perturbed entry is rounded this many digits below its error bound

Perturbation = Sequence[Array]  # for each table, (rows, states) float64
_to_decimals: Callable[[Array], Array] = np.frompyfunc(Decimal, 1, 1)


class Linearization(NamedTuple):
    """The difference of the two sides in one cell, near one perturbation."""

    difference: Any
    noise: Any  # a smaller difference is indistinguishable from 0
    target: Perturbation  # to first order, it moves the difference furthest toward 0
    reduction: Any  # by how much it does so


class PerturbedIdentity:
    """Evaluates p(i,j,k)·p(k) - p(i,k)·p(j,k) under perturbations, with `digit_count` significant digits.

    It computes with floats if `digit_count` is FLOAT_DIGITS, and otherwise with `Decimal`. In that case the caller
    must set the precision of the decimal context. `error_bounds` has a bound for each entry of the batch.
    """

    def __init__(
        self, network: ExactNetwork, error_bounds: Array, parts: Parts, elimination: Elimination, digit_count: int
    ) -> None:
        self._parts = parts
        self._variables = [v for part in parts for v in part]
        self._elimination = elimination
        self._sizes = network.sizes
        self._families = network.list_families(self._variables)
        self._digit_count = digit_count
        self._uses_floats = digit_count == FLOAT_DIGITS
        nodes = [family[-1] for family in self._families]
        self._bounds = [network.select_table(error_bounds, node) for node in nodes]
        self._probabilities = [self._normalize_weights(network.get_weights(node)) for node in nodes]

    def _convert(self, floats: Array) -> Array:
        return floats if self._uses_floats else _to_decimals(floats)

    def _normalize_weights(self, weights: Array) -> Array:
        totals = weights.sum(axis=1, keepdims=True)
        return (weights / totals).astype(float) if self._uses_floats else _to_decimals(weights) / totals

    def draw_perturbation(self, seed: int) -> Perturbation:
        rng = np.random.default_rng(seed)
        return [rng.uniform(-1, 1, bounds.shape) for bounds in self._bounds]

    def _move_entries(self, index: int, directions: Array) -> Array:
        """Return the entries of table `index` after a move, before the rows are rescaled."""
        return np.maximum(self._probabilities[index] + self._convert(directions * self._bounds[index]), 0)

    def _perturb_table(self, index: int, directions: Array) -> Array:
        bounds = self._bounds[index]
        if not bounds.any():
            return self._probabilities[index]
        entries = self._probabilities[index].copy()
        # Short decimals keep each multiplication linear in `digit_count`.
        entry_digits = _GUARD_DIGITS + ceil(-log10(bounds[bounds > 0].min()))
        with localcontext(prec=min(entry_digits, self._digit_count)):
            moved_entries = self._move_entries(index, directions)
            totals = moved_entries.sum(axis=1, keepdims=True)
            rows = np.flatnonzero(bounds.any(axis=1) & (totals[:, 0] > 0))
            entries[rows] = moved_entries[rows] / totals[rows]
        # The sum of each row must be 1 to the full precision.
        entries[rows, entries[rows].argmax(axis=1)] += 1 - entries[rows].sum(axis=1)
        return entries

    def _build_factors(self, perturbation: Perturbation) -> list[Factor]:
        return [
            Factor(family, self._perturb_table(index, perturbation[index]).reshape(self._sizes[family]))
            for index, family in enumerate(self._families)
        ]

    def _estimate_noise(self, sides: Sides) -> Array:
        exponent = _LOST_DIGITS - self._digit_count
        if self._uses_floats:
            return sides.compute_magnitudes() * 10.0**exponent + UNDERFLOW_THRESHOLD
        return sides.compute_magnitudes() * Decimal(1).scaleb(exponent)

    def compute_differences(self, perturbation: Perturbation) -> tuple[Array, Array]:
        """Return the difference in each cell and a bound on its rounding noise, as flat arrays."""
        joint = self._elimination.run(SUM_PRODUCT, self._build_factors(perturbation))
        sides = Sides.from_joint(align_axes(joint, self._variables), self._parts)
        return sides.compute_differences().ravel(), self._estimate_noise(sides).ravel()

    def linearize(self, perturbation: Perturbation, cell: int) -> Linearization:
        """Differentiate the difference in one cell with respect to all entries."""
        factors = self._build_factors(perturbation)
        traced_joint = trace_elimination(self._elimination, factors)
        sides = Sides.from_joint(align_axes(traced_joint.factor, self._variables), self._parts)
        difference = sides.compute_differences().flat[cell]
        coefficients = _differentiate_cell(sides, cell) * (1 if difference > 0 else -1)
        joint_gradient = Factor(self._variables, coefficients.reshape(self._sizes[self._variables]))

        target = list(perturbation)
        reduction = 0
        for index, table_gradient in iter_gradients(traced_joint, joint_gradient):
            shape = self._bounds[index].shape
            gradient = table_gradient.reshape(shape)
            # The row is rescaled after a move, so only the deviation from its mean gradient has an effect.
            gradient = gradient - (gradient * factors[index].cells.reshape(shape)).sum(axis=1, keepdims=True)
            target[index] = np.where(gradient == 0, perturbation[index], np.where(gradient > 0, -1.0, 1.0))
            step = self._move_entries(index, target[index]) - self._move_entries(index, perturbation[index])
            reduction -= (gradient * step).sum()
        return Linearization(difference, self._estimate_noise(sides).flat[cell], target, reduction)


def _differentiate_cell(sides: Sides, cell: int) -> Array:
    """Return the gradient of p(i,j,k)·p(k) - p(i,k)·p(j,k) in one cell with respect to all p(i,j,k)."""
    i, j, k = np.unravel_index(cell, sides.ijk.shape)
    gradient = np.zeros_like(sides.ijk)
    gradient[:, :, k] += sides.ijk[i, j, k]
    gradient[i, j, k] += sides.k[0, 0, k]
    gradient[i, :, k] -= sides.jk[0, j, k]
    gradient[:, j, k] -= sides.ik[i, 0, k]
    return gradient
