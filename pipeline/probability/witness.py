"""Find the cell of a statement's table that demonstrates its verdict."""

from fractions import Fraction
from typing import Any

import numpy as np

from pipeline.numerics.exact_fallback import ExactArithmeticRequired
from pipeline.numerics.rationals import find_differing_products
from pipeline.probability.batch import MAX_REFINEMENT_COST, Networks
from pipeline.probability.exact import Parts, Sides
from pipeline.probability.identity_kernels import MAX_FLOAT_GAP

_MIN_SAFE_FACTOR = 1e-140  # no product of two such floats underflows

WitnessCell = tuple[int, tuple[Fraction | float, ...]]  # the index of the cell, and its four factors


def find_exact_witness(network: Networks, parts: Parts) -> WitnessCell:
    """Return the cell with the largest difference of the sides, or the most probable cell if the identity holds."""
    sides = network.get_exact_model(0).compute_sides(parts)
    distances = abs(sides.compute_differences())
    cell = int(np.argmax(distances if distances.any() else sides.ijk))
    return cell, tuple(Fraction(factor, sides.k.sum()) for factor in _get_cell_factors(sides, cell))


def find_float_witness(network: Networks, parts: Parts) -> WitnessCell:
    """Like `find_exact_witness`, in floats. Request exact arithmetic if floats underflow or hide the difference."""
    floats, residues = network.compute_sides(0, parts)
    distances = abs(floats.compute_differences())
    is_failing = find_differing_products(*residues)
    is_visible = distances > MAX_FLOAT_GAP * floats.compute_magnitudes()
    if np.isnan(residues.k).any() or (is_visible & ~is_failing & (distances > _MIN_SAFE_FACTOR**2)).any():
        raise ExactArithmeticRequired
    candidates = is_visible & is_failing if (is_visible & is_failing).any() else is_failing
    cell = int(np.argmax(np.where(candidates, distances, -1) if is_failing.any() else floats.ijk))

    factors = _get_cell_factors(floats, cell)
    if any(
        value < _MIN_SAFE_FACTOR and (value or residue)
        for value, residue in zip(factors, _get_cell_factors(residues, cell))
    ):
        raise ExactArithmeticRequired
    is_hidden = is_failing.any() and not is_visible.flat[cell]
    if is_hidden and network.get_exact_model(0).is_affordable(parts, MAX_REFINEMENT_COST):
        raise ExactArithmeticRequired
    return cell, factors


def _get_cell_factors(sides: Sides, cell: int) -> tuple[Any, ...]:
    return tuple(np.broadcast_to(side, sides.ijk.shape).item(cell) for side in sides)
