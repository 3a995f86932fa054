"""Bilmes's alternative definitions of independence, and explaining away, on a batch of networks."""

from contextlib import suppress
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from pipeline.errors import TooLarge
from pipeline.numerics.jit import Array
from pipeline.probability import definition_kernels, dense
from pipeline.probability.batch import Networks, get_max_cells
from pipeline.probability.definition_kernels import ABC, AC, BC, DEFINITION_COUNT, INDETERMINATE, SURE_EVENT, A, B, C
from pipeline.variables.batch import StatementBatch

# Each row says p·q > r·s: P(a|c) > P(a), P(b|c) > P(b) and P(a|c) > P(a|b,c).
_INEQUALITIES = np.array([(AC, SURE_EVENT, A, C), (BC, SURE_EVENT, B, C), (AC, BC, ABC, C)])
_MIN_RELATIVE_DIFFERENCE = 1e-11  # floats cannot order two products that differ by less
_UNDERFLOW = 1e-280


def check_definitions(networks: Networks, statements: StatementBatch) -> Array:
    """Test each of Bilmes's four definitions of independence (section 2.3).

    The definitions are: the conditionals multiply; y is redundant in the condition; the ratio form; each slice is a
    product g·h. Each divides where the lecture does, and ignores error bounds.

    Parameters
    ----------
    networks : Networks
    statements : StatementBatch

    Returns
    -------
    (4, models, statements) bool
        Whether each definition holds. None of them holds for a statement that exceeds the memory limit.
    """
    bits = np.empty((len(networks), statements.count), np.uint8)
    if dense.should_use_dense_table(networks.sizes, statements):
        layout, table = dense.allocate_table(networks.sizes, 1)
        joints = dense.compute_joints(networks.arrays, len(networks), 1)
        definition_kernels.check_definitions_in_joints(layout, joints, statements.masks, table, bits)
    else:
        members, bounds = statements.members, statements.bounds
        definition_kernels.check_definitions_by_elimination(
            networks.arrays, members, bounds, statements.shared, get_max_cells(), bits
        )
    holds = (bits >> np.arange(DEFINITION_COUNT, dtype=np.uint8)[:, None, None] & 1).view(bool)
    if bits.max(initial=0) == INDETERMINATE:
        for model, statement, parts in statements.list_masked_statements(bits == INDETERMINATE):
            with suppress(TooLarge):
                holds[:, model, statement] = _check_definitions_exactly(
                    networks.get_exact_model(model).compute_sides(parts).ijk
                )
    return holds


def _check_definitions_exactly(joint: Array) -> list[bool]:
    """Check the four definitions on integers proportional to p(i,j,k)."""
    holds = np.ones(DEFINITION_COUNT, bool)
    for ijk in np.moveaxis(joint * Fraction(1, joint.sum()), 2, 0):
        ik, jk, k = ijk.sum(axis=1, keepdims=True), ijk.sum(axis=0), ijk.sum()
        if k:
            is_possible = jk != 0
            row, column = np.argwhere(ijk != 0)[0]
            g, h = ijk[:, [column]], ijk[row] / ijk[row, column]
            holds &= [
                (ijk / k == (ik / k) * (jk / k)).all(),
                (ijk[:, is_possible] / jk[is_possible] == ik / k).all(),
                (ijk == ik * jk / k).all(),
                (ijk == g * h).all(),
            ]
    return holds.tolist()


class ExplainingAway(NamedTuple):
    """The result of `check_explaining_away`. Each field is (triples,) bool."""

    checked: Array
    are_causes: Array  # checked, and observing c makes both a and b more probable
    explains_away: Array  # are_causes, and P(a | b, c) < P(a | c)


def check_explaining_away(networks: Networks, models: Array, triples: Array) -> ExplainingAway:
    """Check Bilmes's case III for colliders a → c ← b. Each letter denotes its variable's first state.

    Parameters
    ----------
    networks : Networks
    models : (triples,) int64
        The model index of each triple.
    triples : (triples, 3) int32
        The variables a, b and c.

    Returns
    -------
    ExplainingAway
        Three masks over the triples: the triple was checked; c also makes a and b more probable; b also
        explains c away.
    """
    events = definition_kernels.compute_collider_events(networks.arrays, models, triples, get_max_cells())
    checked = ~np.isnan(events[:, SURE_EVENT, 0])
    p, q, r, s = events[:, _INEQUALITIES.T, 0].transpose(1, 2, 0)
    is_close = abs(p * q - r * s) <= _MIN_RELATIVE_DIFFERENCE * (p * q + r * s) + _UNDERFLOW
    holds = (p * q > r * s) & ~is_close
    is_indeterminate = is_close & ~definition_kernels.find_congruent_products(events, _INEQUALITIES)
    for triple_index in np.flatnonzero(is_indeterminate.any(axis=0)).tolist():
        try:
            p, q, r, s = _compute_events_exactly(
                networks.get_exact_model(models[triple_index]).compute_marginal(triples[triple_index].tolist())
            )[_INEQUALITIES.T]
            holds[:, triple_index] = p * q > r * s
        except TooLarge:
            checked[triple_index] = False
    return ExplainingAway(checked, checked & holds[:2].all(axis=0), checked & holds.all(axis=0))


def _compute_events_exactly(joint: Array) -> Array:
    """Compute the events of `compute_collider_events` from integers with the axes a, b and c."""
    cells = {
        A: joint[0],
        B: joint[:, 0],
        C: joint[:, :, 0],
        AC: joint[0, :, 0],
        BC: joint[:, 0, 0],
        ABC: joint[0, 0, :1],
        SURE_EVENT: joint,
    }
    return np.array([cells[event].sum() for event in sorted(cells)], object)
