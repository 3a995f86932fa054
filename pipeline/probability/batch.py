"""A batch of networks on the same variables, and their algebraic verdicts."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property, lru_cache, partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from pipeline.errors import TooLarge
from pipeline.graphs.batch import Dags
from pipeline.numerics.exact_fallback import ExactArithmeticRequired, run_with_exact_fallback
from pipeline.numerics.jit import Array
from pipeline.numerics.outcomes import FAILS, HOLDS, INDETERMINATE, TOO_LARGE, WITHIN_ERROR_BOUNDS
from pipeline.numerics.tiny_float import TinyFloat
from pipeline.probability import blocks, dense
from pipeline.probability.elimination_kernels import CELL_BYTES, WITH_RESIDUES, NetworkArrays, compute_marginal
from pipeline.probability.exact import ExactNetwork, Parts, Sides, compute_exact_gap
from pipeline.probability.identity_kernels import GAP_ERROR, SMALL_GAP
from pipeline.probability.rounding import TableErrors, has_larger_difference, search_explanation
from pipeline.probability.statement_kernels import build_statement_table, evaluate_statement, evaluate_statements
from pipeline.utils.introspection import hide_attributes
from pipeline.utils.limits import check_memory_limit, format_magnitude, get_limit_bytes, make_limit_error
from pipeline.variables.batch import StatementBatch

__all__ = ["IdentityResult", "Networks"]

T = TypeVar("T")
_NO_EVIDENCE = np.empty(0, np.int32)
_MIN_ACCURATE_GAP = 1e-9  # below this, floats give fewer than six digits of a gap
MAX_REFINEMENT_COST = 4e7  # integer operations (under a second) for computing more digits of a small gap


class IdentityResult(NamedTuple):
    """The algebraic verdict on one statement.

    Attributes
    ----------
    outcome : int
        FAILS, HOLDS or WITHIN_ERROR_BOUNDS.
    gap : float
    gap_error : float
        The absolute error bound of `gap`, or 0 if all its digits are correct.
    """

    outcome: int
    gap: float | TinyFloat
    gap_error: float


@hide_attributes("arrays", "compute_sides", "get_exact_model")
@dataclass(frozen=True, eq=False)
class Networks:
    """Several Bayesian networks on the same variables, as flat arrays.

    The tables are concatenated. In each table the first parent changes slowest and the node fastest.

    Attributes
    ----------
    sizes : (variables,) int64
        The number of states of each variable.
    dags : Dags
        The graphs.
    table_starts : (models · variables + 1,) int64
        The index of the first entry of each table.
    weights : (entries,) int64 or Python integers
        An entry is its weight divided by the sum of its row.
    numbers : (entries, 2) float64
        Each entry as a float and a residue. The residues of a table may share a constant factor,
        which cancels in every identity.
    error_bounds : (entries,) float64 or None
        The absolute error bound of each entry, or None if all entries are exact.
    """

    sizes: Array
    dags: Dags
    table_starts: Array
    weights: Array
    numbers: Array
    error_bounds: Array | None = None

    def __len__(self) -> int:
        return len(self.dags)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the fields without the cached properties."""
        return Networks, tuple(getattr(self, field.name) for field in fields(self))

    @cached_property
    def arrays(self) -> NetworkArrays:
        """The batch as a kernel argument."""
        return NetworkArrays(self.sizes, self.dags.starts, self.dags.parents, self.table_starts, self.numbers)

    @cached_property
    def get_exact_model(self) -> Callable[[int], ExactNetwork]:
        """A function from a model index to that model in integers. It caches the last model."""
        return lru_cache(maxsize=1)(partial(ExactNetwork, self.arrays, self.weights))

    @cached_property
    def _table_errors(self) -> list[TableErrors]:
        """The error summaries of each model. The list is empty if all entries are exact."""
        if self.error_bounds is None:
            return []
        models = map(self.get_exact_model, range(len(self)))
        return [TableErrors(model, self.numbers[:, 0], self.error_bounds) for model in models]

    def independent(self, statements: StatementBatch) -> tuple[Array, Array]:
        """Test each statement in each model.

        Parameters
        ----------
        statements : StatementBatch

        Returns
        -------
        outcomes : (models, statements) uint8
            FAILS, HOLDS, WITHIN_ERROR_BOUNDS or TOO_LARGE.
        gaps : (models, statements) float64
            0 where the identity holds or is too large to test. Any other gap is positive and within about
            GAP_ERROR of the true gap. SMALL_GAP represents all gaps below GAP_ERROR.
        """
        outcomes, gaps = self._check_with_residues(statements)
        for model, errors in enumerate(self._table_errors):
            outcomes[model, (outcomes[model] == FAILS) & (gaps[model] <= errors.compute_max_gap())] = INDETERMINATE
        if outcomes.max(initial=0) > HOLDS:
            for model, statement, parts in statements.list_masked_statements(outcomes == INDETERMINATE):
                try:
                    outcomes[model, statement], gap, _ = self.check_statement(model, parts, max_refinement_cost=0)
                    gaps[model, statement] = SMALL_GAP if 0 < gap < GAP_ERROR else gap
                except TooLarge:
                    outcomes[model, statement], gaps[model, statement] = TOO_LARGE, 0
        return outcomes, gaps

    def _check_with_residues(self, statements: StatementBatch) -> tuple[Array, Array]:
        """Like `independent`, with only floats and residues. It ignores error bounds, and may give INDETERMINATE."""
        check_memory_limit(10 * len(self) * statements.count, "the verdicts")
        if blocks.should_use_blocks(self.sizes, statements):
            joints = dense.compute_joints(self.arrays, len(self), 1)
            return blocks.check_in_blocks(self.sizes, joints, len(self), statements)
        if dense.should_use_dense_table(self.sizes, statements):
            lane_count = dense.choose_lane_count(self.sizes, len(self), statements)
            joints = dense.compute_joints(self.arrays, len(self), lane_count)
            return dense.check_joints(self.sizes, joints, len(self), statements)
        shape = len(self), statements.count
        outcomes, gaps = np.empty(shape, np.uint8), np.empty(shape)
        evaluate_statements(
            self.arrays, statements.members, statements.bounds, statements.shared, get_max_cells(), outcomes, gaps
        )
        return outcomes, gaps

    def check_statement(
        self, model: int, parts: Parts, max_refinement_cost: float = MAX_REFINEMENT_COST
    ) -> IdentityResult:
        """Test one statement in one model.

        Parameters
        ----------
        model : int
            The index of the model in the batch.
        parts : three sequences of int
            The variable indices of x, y and z.
        max_refinement_cost : float
            A gap below 1e-9 is recomputed exactly if that takes at most this many integer operations.

        Returns
        -------
        IdentityResult
        """

        def check_given_numbers(exact: bool) -> IdentityResult:
            if exact:
                gap = compute_exact_gap(self.get_exact_model(model).compute_sides(parts))
                return IdentityResult(FAILS if gap else HOLDS, gap, 0.0)
            outcome, gap, required_cells = self._apply_to_marginal(evaluate_statement, model, parts)
            if outcome == TOO_LARGE:
                raise make_cell_limit_error(required_cells)
            if outcome == INDETERMINATE:
                raise ExactArithmeticRequired
            needs_refinement = outcome == FAILS and gap < _MIN_ACCURATE_GAP and max_refinement_cost > 0
            if needs_refinement and self.get_exact_model(model).is_affordable(parts, max_refinement_cost):
                raise ExactArithmeticRequired
            return IdentityResult(outcome, gap, GAP_ERROR if gap else 0.0)

        result = run_with_exact_fallback(check_given_numbers)
        if result.outcome == FAILS and self._is_failure_explained(model, parts, result.gap):
            return result._replace(outcome=WITHIN_ERROR_BOUNDS)
        return result

    def _is_failure_explained(self, model: int, parts: Parts, gap: float | TinyFloat) -> bool:
        """Return whether the error bounds may explain why a statement fails. The cheapest tests come first."""
        if self.error_bounds is None:
            return False
        errors = self._table_errors[model]
        if gap > errors.compute_max_gap():
            return False
        network = self.get_exact_model(model)
        nodes = errors.find_relevant_nodes(network, parts)
        if not len(nodes) or gap > errors.compute_max_gap(nodes):
            return False
        floats, residues = self.compute_sides(model, parts)
        if has_larger_difference(floats, errors.compute_max_relative_difference(nodes)):
            return False
        return search_explanation(network, self.error_bounds, parts, floats, residues)

    def compute_sides(self, model: int, parts: Parts) -> tuple[Sides, Sides]:
        """Return the four marginals of a statement's identity, as floats and as residues."""
        table, cells, spans, required_cells = self._apply_to_marginal(build_statement_table, model, parts)
        if not len(table):
            raise make_cell_limit_error(required_cells)
        i, j, k = np.ix_(*(cells[start:end] for start, end in spans))
        pairs = [table.reshape(-1, 2)[indices] for indices in (i + j + k, k, i + k, j + k)]
        return Sides(*(pair[..., 0] for pair in pairs)), Sides(*(pair[..., 1] for pair in pairs))

    def _apply_to_marginal(self, kernel: Callable[..., T], model: int, parts: Parts) -> T:
        """Compute a statement's marginal, and pass it to a kernel with the arguments of `build_statement_table`."""
        x, y, z = parts
        members = np.array([*x, *y, *z], np.int32)
        max_cells = get_max_cells()
        joint, required_cells = compute_marginal(self.arrays, model, members, _NO_EVIDENCE, WITH_RESIDUES, max_cells)
        return kernel(self.sizes, joint, required_cells, members, len(x), len(x) + len(y), max_cells)


def get_max_cells() -> float:
    """Return the number of table cells that the memory limit allows for one elimination."""
    return get_limit_bytes() / CELL_BYTES


def make_cell_limit_error(cell_count: float) -> TooLarge:
    """Return the error for an elimination that needs `cell_count` cells."""
    description = f"the {format_magnitude(cell_count)} table cells of the elimination"
    return make_limit_error(cell_count * CELL_BYTES, description, "use fewer variables")


def __dir__() -> list[str]:
    return __all__
