"""Bilmes's four definitions of independence (section 2.3) and the terms of explaining away, modulo the prime.

`p` has the residue of each cell of a table with margins, as in `identity_kernels`, and `inverse` has the inverses.
Each definition checks one slice k with p(k) ≠ 0, and at all cells i in `x_cells` and j in `y_cells`.
"""

import numpy as np
from numba import int64

from pipeline.numerics.jit import Array, inline, kernel, subroutine
from pipeline.numerics.residue_kernels import invert_residues, multiply_residues, reduce_residue, subtract_products
from pipeline.probability.dense_kernels import Layout, copy_joint, fill_marginals, get_spans
from pipeline.probability.elimination_kernels import WITH_RESIDUES, NetworkArrays, compute_marginal
from pipeline.probability.identity_kernels import MAX_FLOAT_GAP, Spans, measure_identity
from pipeline.probability.statement_kernels import build_statement_table
from pipeline.variables.batch_kernels import get_statement_members

DEFINITION_COUNT = 4
INDETERMINATE = 1 << DEFINITION_COUNT  # replaces the bit mask of definitions when fractions must decide
# The events whose probabilities explaining away compares. A letter denotes its variable's first state.
A, B, C, AC, BC, ABC, SURE_EVENT = range(7)


@inline
def _check_conditional_product(p: Array, inverse: Array, x_cells: Array, y_cells: Array, k: int) -> bool:
    """p(i,j | k) = p(i | k)·p(j | k)"""
    for i in x_cells:
        for j in y_cells:
            if (
                subtract_products(
                    p[i + j + k],
                    inverse[k],
                    multiply_residues(p[i + k], inverse[k]),
                    multiply_residues(p[j + k], inverse[k]),
                )
                != 0
            ):
                return False
    return True


@inline
def _check_redundant_condition(p: Array, inverse: Array, x_cells: Array, y_cells: Array, k: int) -> bool:
    """p(i | j,k) = p(i | k), wherever p(j,k) ≠ 0"""
    for i in x_cells:
        for j in y_cells:
            if p[j + k] != 0 and subtract_products(p[i + j + k], inverse[j + k], p[i + k], inverse[k]) != 0:
                return False
    return True


@inline
def _check_ratio_form(p: Array, inverse: Array, x_cells: Array, y_cells: Array, k: int) -> bool:
    """p(i,j,k) = p(i,k)·p(j,k) / p(k)"""
    for i in x_cells:
        for j in y_cells:
            if reduce_residue(p[i + j + k] - multiply_residues(multiply_residues(p[i + k], p[j + k]), inverse[k])) != 0:
                return False
    return True


@inline
def _check_factorization(p: Array, inverse: Array, x_cells: Array, y_cells: Array, k: int) -> bool:
    """p(i,j,k) = g(i,k)·h(j,k) for some g and h. If they exist, the row and column of a non-zero cell give them."""
    row, column = x_cells[0], y_cells[0]
    for i in x_cells:
        for j in y_cells:
            if p[i + j + k] != 0:
                row, column = i, j
    for i in x_cells:
        for j in y_cells:
            g, h = p[i + column + k], multiply_residues(p[row + j + k], inverse[row + column + k])
            if reduce_residue(p[i + j + k] - multiply_residues(g, h)) != 0:
                return False
    return True


@subroutine
def _check_definitions(table: Array, p: Array, inverse: Array, cells: Array, spans: Spans) -> int:
    """Return a bit for each definition that holds, or INDETERMINATE if the floats contradict the residues."""
    x_cells, y_cells = cells[spans.x[0] : spans.x[1]], cells[spans.y[0] : spans.y[1]]
    conditional_product = redundant_condition = ratio_form = factorization = True
    for k in cells[spans.z[0] : spans.z[1]]:
        if p[k] != 0:
            conditional_product = conditional_product and _check_conditional_product(p, inverse, x_cells, y_cells, k)
            redundant_condition = redundant_condition and _check_redundant_condition(p, inverse, x_cells, y_cells, k)
            ratio_form = ratio_form and _check_ratio_form(p, inverse, x_cells, y_cells, k)
            factorization = factorization and _check_factorization(p, inverse, x_cells, y_cells, k)
        if not (conditional_product or redundant_condition or ratio_form or factorization):
            return 0
    _, gap = measure_identity(table, cells, spans, False)
    return (
        INDETERMINATE
        if gap > MAX_FLOAT_GAP
        else conditional_product | redundant_condition << 1 | ratio_form << 2 | factorization << 3
    )


@kernel
def _extract_residues(table: Array) -> tuple[Array, bool]:
    """Return the residues of a table, and whether they are valid: none is NaN, or 0 for a non-zero cell."""
    p, is_valid = np.empty(len(table) // 2), True
    for cell in range(len(p)):
        value, p[cell] = table[2 * cell], table[2 * cell + 1]
        is_valid &= abs(p[cell]) > 0 or p[cell] == value == 0
    return p, is_valid


@kernel
def check_definitions_in_joints(layout: Layout, joints: Array, masks: Array, table: Array, result: Array) -> None:
    """Fill `result`, (models, statements) uint8. `masks` is (models or 1, statements, 3) int64."""
    for model in range(len(result)):
        copy_joint(layout, joints, model, table)
        fill_marginals(layout, table)
        p, is_valid = _extract_residues(table)
        inverse = invert_residues(p)
        model_masks = masks[min(model, len(masks) - 1)]
        for statement in range(len(model_masks)):
            result[model, statement] = (
                _check_definitions(table, p, inverse, layout.cells, get_spans(layout, model_masks, statement))
                if is_valid
                else INDETERMINATE
            )


@kernel
def check_definitions_by_elimination(
    network: NetworkArrays, members: Array, bounds: Array, shared: bool, max_cells: float, result: Array
) -> None:
    """Fill `result` from the arrays of a `StatementBatch`. A statement above the memory limit gets no bit."""
    model_count, count = result.shape
    for model in range(model_count):
        for statement in range(count):
            variables, x_end, y_end = get_statement_members(
                members, bounds, statement if shared else model * count + statement
            )
            joint, required_cells = compute_marginal(network, model, variables, variables[:0], WITH_RESIDUES, max_cells)
            table, cells, spans, _ = build_statement_table(
                network.sizes, joint, required_cells, variables, x_end, y_end, max_cells
            )
            p, is_valid = _extract_residues(table)
            if not len(table):
                result[model, statement] = 0
            else:
                result[model, statement] = (
                    _check_definitions(table, p, invert_residues(p), cells, spans) if is_valid else INDETERMINATE
                )


@kernel
def compute_collider_events(network: NetworkArrays, models: Array, triples: Array, max_cells: float) -> Array:
    """Return the float and the residue of each event, (triples, 7, 2), with NaN if a marginal is too large.

    `triples` is (triples, 3) int32, with the variables a, b and c. `models` has the model index of each triple.
    """
    result = np.zeros((len(models), 7, 2))
    for triple_index in range(len(models)):
        triple = triples[triple_index]
        joint, required_cells = compute_marginal(
            network, models[triple_index], triple, triple[:0], WITH_RESIDUES, max_cells
        )
        table, cells, spans, _ = build_statement_table(
            network.sizes, joint, required_cells, triple, int64(1), int64(2), max_cells
        )
        if not len(table):
            result[triple_index, SURE_EVENT, 0] = np.nan
            continue
        a, b, slices = int64(cells[spans.x[0]]), int64(cells[spans.y[0]]), spans.z[1] - spans.z[0]
        for event, cell in ((C, 0), (AC, a), (BC, b), (ABC, a + b)):  # c's first state is slice 0
            result[triple_index, event, 0], result[triple_index, event, 1] = table[2 * cell], table[2 * cell + 1]
        for event, cell in ((A, a), (B, b), (SURE_EVENT, 0)):
            for k in range(slices):
                result[triple_index, event, 0] += table[2 * (cell + k)]
                result[triple_index, event, 1] = reduce_residue(
                    result[triple_index, event, 1] + table[2 * (cell + k) + 1]
                )
    return result


@kernel
def find_congruent_products(events: Array, products: Array) -> Array:
    """Return whether p·q and r·s are congruent, for each row (p, q, r, s) of `products` and each triple."""
    result = np.empty((len(products), len(events)), np.bool_)
    for i in range(len(products)):
        p, q, r, s = products[i, 0], products[i, 1], products[i, 2], products[i, 3]
        for triple_index in range(len(events)):
            result[i, triple_index] = (
                subtract_products(
                    events[triple_index, p, 1],
                    events[triple_index, q, 1],
                    events[triple_index, r, 1],
                    events[triple_index, s, 1],
                )
                == 0
            )
    return result
