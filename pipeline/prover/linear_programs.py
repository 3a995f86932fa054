"""Linear programs over sparse expressions, solved by HiGHS. Their results count only once confirmed in fractions."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from concurrent.futures import Future
from fractions import Fraction
from functools import partial
from threading import Thread
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp

from pipeline.certificates.facts import sum_expressions
from pipeline.prover.deadline import Deadline

Expression = Mapping[Any, Fraction | int]
_DENOMINATOR_LIMITS = (60, 10**4, 10**7)
_MAX_BLOCKING_UNKNOWNS = 5000  # a linear program of this size is solved before Ctrl-C would seem to be ignored


def _build_matrix(expressions: Sequence[Expression]) -> tuple[Any, dict[Hashable, int]]:
    """Return a matrix with a column for each expression, and the row of each unknown."""
    rows: dict[Hashable, int] = {}
    row_indexes = [rows.setdefault(key, len(rows)) for expression in expressions for key in expression]
    values = [float(value) for expression in expressions for value in expression.values()]
    offsets = np.cumsum([0, *map(len, expressions)])
    return sparse.csc_array((values, row_indexes, offsets), shape=(len(rows), len(expressions))), rows


def _call_interruptibly(function: Callable[[], Any]) -> Any:
    """Call `function` in a daemon thread, so that Ctrl-C reaches the caller. The call itself runs to its time limit."""
    future = Future[Any]()

    def set_result() -> None:
        try:
            future.set_result(function())
        except Exception as error:
            future.set_exception(error)

    Thread(target=set_result, daemon=True).start()
    return future.result()


def _minimize_cost(costs: Any, constraint: Any, bounds: Any, deadline: Deadline) -> NDArray[np.float64] | None:
    options = {"time_limit": deadline.remaining_seconds}
    solve = partial(milp, costs, constraints=constraint, bounds=bounds, options=options)
    result = solve() if len(costs) <= _MAX_BLOCKING_UNKNOWNS else _call_interruptibly(solve)
    deadline.check()
    return result.x if result.success else None


def find_multipliers(
    target: Expression, equations: Sequence[Expression], inequalities: Sequence[Expression], deadline: Deadline
) -> tuple[list[Fraction], list[Fraction]] | None:
    """Find small rational λ and μ ≥ 0 with target + Σ μ·inequalities = Σ λ·equations, exactly."""
    if not target:
        return [Fraction()] * len(equations), [Fraction()] * len(inequalities)
    if not equations:
        return None
    negated = [{key: -value for key, value in equation.items()} for equation in equations]
    columns = [*negated, *equations, *inequalities]
    matrix, _ = _build_matrix([*columns, target])
    right_side = -matrix[:, [-1]].toarray().ravel()
    constraint = LinearConstraint(matrix[:, :-1], right_side, right_side)
    if (solution := _minimize_cost(np.ones(len(columns)), constraint, Bounds(0, np.inf), deadline)) is None:
        return None
    for limit in _DENOMINATOR_LIMITS:
        values = [Fraction(value).limit_denominator(limit) if value > 0 else Fraction() for value in solution.tolist()]
        if not sum_expressions([(1, target), *((value, column) for value, column in zip(values, columns) if value)]):
            count = len(equations)
            return [plus - minus for plus, minus in zip(values[:count], values[count:])], values[2 * count :]
    return None


def find_interior_point(
    equations: Sequence[Expression], inequalities: Sequence[Expression], deadline: Deadline
) -> dict[Hashable, float] | None:
    """Find a point with equations = 0 and inequalities ≥ 0 at which as many inequalities as possible are at least 1.

    An expression that is non-negative on that cone is zero on all of it exactly when it is zero at this point.
    """
    matrix, rows = _build_matrix([*inequalities, *equations])
    slack_count, constraint_count = len(inequalities), matrix.shape[1]
    coefficients = sparse.hstack([matrix.T, -sparse.eye_array(constraint_count, slack_count)])
    constraint = LinearConstraint(coefficients, 0, np.repeat([np.inf, 0], [slack_count, len(equations)]))
    is_slack = np.repeat([False, True], [len(rows), slack_count])
    solution = _minimize_cost(-1.0 * is_slack, constraint, Bounds(0, np.where(is_slack, 1, np.inf)), deadline)
    return None if solution is None else dict(zip(rows, solution.tolist()))
