"""Sum-product elimination on NumPy arrays of any number type, and its gradient."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pipeline.graphs.elimination import Algebra, Elimination, Evidence
from pipeline.numerics.jit import Array


class Factor(NamedTuple):
    scope: list[int]
    cells: Array  # an axis for each variable of the scope; floats, or objects such as int and Decimal


def align_axes(factor: Factor, scope: Sequence[int]) -> Array:
    """Return the cells with an axis for each variable of `scope`, which must contain the factor's scope."""
    cells = factor.cells.transpose([factor.scope.index(v) for v in scope if v in factor.scope])
    return cells[(*(slice(None) if v in factor.scope else None for v in scope), ...)]


def _apply_evidence(factor: Factor, evidence: Evidence) -> Factor:
    index = tuple(evidence.get(v, slice(None)) for v in factor.scope)
    return Factor([v for v in factor.scope if v not in evidence], factor.cells[(*index, ...)])


def _multiply_factors(factors: list[Factor]) -> Factor:
    scope = list(dict.fromkeys(v for factor in factors for v in factor.scope))
    product, *others = sorted((align_axes(factor, scope) for factor in factors), key=np.size)
    for cells in others:
        product = np.asarray(np.multiply(product, cells, dtype=cells.dtype), cells.dtype)
    return Factor(scope, product)


def _sum_out(factor: Factor, *variables: int) -> Factor:
    cells = factor.cells.sum(axis=tuple(map(factor.scope.index, variables)))
    return Factor([v for v in factor.scope if v not in variables], np.asarray(cells, factor.cells.dtype))


SUM_PRODUCT = Algebra(_apply_evidence, _multiply_factors, _sum_out)


class TracedFactor(NamedTuple):
    """A factor with the factors that it was computed from, for reverse-mode differentiation."""

    factor: Factor
    inputs: Sequence["TracedFactor"] = ()
    table_index: int | None = None  # set for the original tables


def trace_elimination(elimination: Elimination, tables: Sequence[Factor]) -> TracedFactor:
    """Run an elimination without evidence, and keep the result of each step."""
    algebra: Algebra[TracedFactor] = Algebra(
        lambda traced, evidence: traced,
        lambda bucket: TracedFactor(_multiply_factors([traced.factor for traced in bucket]), bucket),
        lambda traced, variable: TracedFactor(_sum_out(traced.factor, variable), traced.inputs),
    )
    return elimination.run(algebra, [TracedFactor(table, (), index) for index, table in enumerate(tables)])


def iter_gradients(result: TracedFactor, coefficients: Factor) -> Iterator[tuple[int, Array]]:
    """Yield the index of each table, and the gradient of Σ coefficients·result with respect to its cells."""
    pending = [(result, coefficients)]
    while pending:
        traced, gradient = pending.pop()
        if traced.table_index is not None:
            scope, cells = traced.factor
            yield traced.table_index, np.broadcast_to(align_axes(gradient, scope), cells.shape)
        for operand in traced.inputs:
            product = _multiply_factors([gradient, *(other.factor for other in traced.inputs if other is not operand)])
            other_variables = [v for v in product.scope if v not in operand.factor.scope]
            pending.append((operand, _sum_out(product, *other_variables)))
