"""PC-stable (Colombo and Maathuis, 2014) for any independence oracle, on one model or on many at once."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pipeline.errors import TooLarge
from pipeline.graphs.cpdag_kernels import UNDIRECTED, orient_edges
from pipeline.numerics.jit import Array
from pipeline.stats import pc_kernels
from pipeline.stats.pc_kernels import EXHAUSTED, KEPT, SEPARATED
from pipeline.utils.limits import check_memory_limit
from pipeline.utils.text import pluralize

DEFAULT_MAX_TESTS = 10_000_000
_BYTES_PER_PAIR = 32
_BYTES_PER_TRIPLE = 80


@dataclass(frozen=True)
class Oracle:
    """A source of verdicts on statements x ⊥ y | Z, for `run_pc`.

    Parameters
    ----------
    query : callable
        `query(models, members)` returns a uint8 outcome for each statement: `HOLDS`, 0 if it fails, and any other value
        for a null verdict. `models` has the index of each statement's model. `members` is an int32 array with a row for
        each statement: x, then y > x, then the nodes of Z.
    node_count : int
    model_count : int
    batch_size : int
        The maximum number of statements in one query. Progress is reported between queries.
    first_quota : int
        The number of conditioning sets of size 1 that are queried for each edge in the first round. The number grows
        with the size of the sets and doubles in each round. A larger value gives fewer queries but more tests.
    """

    query: Callable[[Array, Array], Array]
    node_count: int
    model_count: int = 1
    batch_size: int = 1024
    first_quota: int = 1


class Progress(NamedTuple):
    """The size of the current conditioning sets, the edge count when that size was reached, and the test count."""

    depth: int
    edge_count: int
    test_count: int


class LearnedGraphs(NamedTuple):
    """The result of `run_pc`.

    Attributes
    ----------
    edge_types : (models, nodes, nodes) uint8
        As from `compute_cpdags`, and `CONFLICT` for an edge whose orientations contradict each other.
    null_counts : (models,) int64
        The number of null verdicts in the searches that found no separating set.
    """

    edge_types: Array
    null_counts: Array


class _Learner:
    """The state of one run. `pc_kernels` describes the arrays."""

    def __init__(self, oracle: Oracle, max_tests: float, on_progress: Callable[[Progress], None] | None) -> None:
        self.oracle, self.max_tests, self.on_progress = oracle, max_tests, on_progress
        shape = oracle.model_count, oracle.node_count, oracle.node_count
        check_memory_limit(_BYTES_PER_PAIR * shape[0] * shape[1] ** 2, f"the pairs of {shape[1]:,} variables")
        self.depths = np.full(shape, KEPT, np.int16)
        self.depths.reshape(shape[0], -1)[:, :: shape[1] + 1] = -1
        self.null_counts = np.zeros(shape[0], np.int64)
        self.test_count = 0

    def find_skeleton(self, max_given: int) -> None:
        """Remove each edge x — y for which some set of neighbours of x, or of y, makes x and y independent."""
        for depth in range(max_given + 1):
            searches = pc_kernels.list_edges(self.depths, depth)
            if not len(searches):
                break
            pc_kernels.remove_edges(self.depths, depth, searches, self.run_searches(searches, depth))

    def find_collider_arrows(self) -> Array:
        """Return a mask of the arrows x → z ← y for which z is in none of the smallest sets that separate x and y.

        Using all those sets, and not the first one found, makes the result independent of the order of the nodes.
        """
        triple_count = pc_kernels.list_unshielded_triples(self.depths, np.empty((0, 4), np.int32))
        check_memory_limit(_BYTES_PER_TRIPLE * triple_count, "the unshielded triples", "increase --max-given")
        triples = np.empty((triple_count, 4), np.int32)
        pc_kernels.list_unshielded_triples(self.depths, triples)
        triple_depths = self.depths[triples[:, 0], triples[:, 1], triples[:, 2]]
        is_collider = np.ones(triple_count, bool)
        for depth in range(1, triple_depths.max(initial=0) + 1):
            indices = np.flatnonzero(triple_depths == depth)
            is_collider[indices] = self.run_searches(triples.take(indices, axis=0), depth) != SEPARATED
        models, x, y, z = triples.compress(is_collider, axis=0).T
        arrows = np.zeros(self.depths.shape, bool)
        arrows[models, x, z] = arrows[models, y, z] = True
        return arrows

    def run_searches(self, searches: Array, depth: int) -> Array:
        """Search for separating sets of size `depth`, and return the final state of each search."""
        # An edge that survived the smaller sets usually survives these too, so a larger quota wastes few tests.
        batch_size, quota = self.oracle.batch_size, self.oracle.first_quota * max(depth, 1) ** 2
        states, null_counts = np.zeros(len(searches), np.uint8), np.zeros(len(searches), np.int64)
        cursors, models = np.zeros((len(searches), depth), np.int32), searches[:, 0].copy()
        members, owners = np.empty((batch_size, 2 + depth), np.int32), np.empty(batch_size, np.int32)
        edge_count = self.count_edges() if self.on_progress else 0
        while states.min(initial=EXHAUSTED) < EXHAUSTED:
            start, quota = 0, min(quota, batch_size)
            while start < len(searches):
                arguments = self.depths, searches, states, cursors, start, quota, members, owners
                count, start = pc_kernels.list_statements(*arguments)
                if count:
                    self.add_tests(count, depth)
                    outcomes = self.oracle.query(models.take(owners[:count]), members[:count])
                    pc_kernels.record_outcomes(outcomes, owners, states, null_counts)
                if self.on_progress:
                    self.on_progress(Progress(depth, edge_count, self.test_count))
            quota *= 2
        if null_counts.any():
            np.add.at(self.null_counts, models, null_counts * (states != SEPARATED))
        return states

    def count_edges(self) -> int:
        return int(np.count_nonzero(self.depths == KEPT)) // 2

    def add_tests(self, count: int, depth: int) -> None:
        """Add `count` to the number of tests, and raise TooLarge if that exceeds `max_tests`."""
        self.test_count += count
        if self.test_count > self.max_tests:
            hint = f"stop earlier with --max-given {depth - 1}" if depth else "use fewer variables"
            raise TooLarge(
                f"learning needs more than {self.max_tests:,} tests: {pluralize(self.count_edges(), 'edge')} remained "
                f"at conditioning sets of size {depth}; {hint}, or increase --max-tests"
            )


def run_pc(
    oracle: Oracle,
    max_given: int | None = None,
    max_tests: float = DEFAULT_MAX_TESTS,
    on_progress: Callable[[Progress], None] | None = None,
) -> LearnedGraphs:
    """Learn a graph for each model of an oracle, by PC-stable and Meek's rules.

    A null verdict counts as a dependence. The graphs have no directed cycle, and do not depend on the order of the
    nodes.

    Parameters
    ----------
    oracle : Oracle
    max_given : int, optional
        The maximum size of a conditioning set.
    max_tests : int
        The maximum number of statements to query for each model, on average.
    on_progress : callable, optional
        Receives a `Progress` after each query.

    Returns
    -------
    LearnedGraphs

    Raises
    ------
    TooLarge
        If `max_tests` or the memory limit is exceeded.

    Examples
    --------
    >>> def query(models, members):  # only 0 ⊥ 1 holds
    ...     return np.array([row == [0, 1] for row in members.tolist()], np.uint8)
    >>> run_pc(Oracle(query, node_count=3)).edge_types.tolist()
    [[[0, 0, 2], [0, 0, 2], [3, 3, 0]]]
    """
    learner = _Learner(oracle, max_tests * oracle.model_count, on_progress)
    learner.find_skeleton(oracle.node_count if max_given is None else max_given)
    edge_types = (learner.depths == KEPT) * np.uint8(UNDIRECTED)
    orient_edges(edge_types, learner.find_collider_arrows())
    return LearnedGraphs(edge_types, learner.null_counts)
