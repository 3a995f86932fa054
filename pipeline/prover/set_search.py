"""Counterexamples with one focal set, found by a SAT solver.

With one focal set, all three belief relations say that a projection of the set is rectangular. That is a condition on
which points the set has. There is one Boolean variable for each point of each projection that the statements mention.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import product

from pysat.formula import IDPool

from pipeline.certificates.facts import Fact, Variables
from pipeline.prover.deadline import Deadline
from pipeline.prover.exact_model import ExactModel
from pipeline.prover.problem import Problem
from pipeline.prover.sat import ConflictLimitExceeded, solve_clauses

_INITIAL_FRAME_SIZE = 64
_INITIAL_CONFLICT_COUNT = 1000


class _SetEncoding:
    """The subsets of a frame in which every letter has `state_count` states."""

    def __init__(self, letters: Variables, state_count: int) -> None:
        self.letters, self.state_count = letters, state_count
        self.pool = IDPool()

    def iter_points(self, scope: Variables) -> Iterator[dict[str, int]]:
        return (dict(zip(sorted(scope), states)) for states in product(range(self.state_count), repeat=len(scope)))

    def encode_point(self, point: dict[str, int], scope: Variables) -> int:
        """Return the variable that says that the set's projection on `scope` has the point's projection."""
        return self.pool.id(frozenset((letter, point[letter]) for letter in scope))

    def encode_closure(self, fact: Fact, point: dict[str, int]) -> list[int]:
        """Return the clause: if both projections of the point are present, then so is the point."""
        xz, yz, xyz = (self.encode_point(point, scope) for scope in _list_scopes(fact))
        return [-xz, -yz, xyz]

    def iter_clauses(self, premises: Sequence[Fact], goal: Fact) -> Iterator[list[int]]:
        scopes = sorted({self.letters}.union(*map(_list_scopes, [*premises, goal])), key=lambda s: (len(s), sorted(s)))
        for scope in scopes[:-1]:
            parent = next(larger for larger in scopes if scope < larger)
            for point in self.iter_points(scope):
                extensions = [self.encode_point(point | rest, parent) for rest in self.iter_points(parent - scope)]
                projection = self.encode_point(point, scope)
                yield [-projection, *extensions]
                yield from ([-extension, projection] for extension in extensions)
        for premise in premises:
            yield from (self.encode_closure(premise, point) for point in self.iter_points(premise.variables))
        # States can be renumbered, so the goal may as well fail at the first point.
        yield from ([-literal] for literal in self.encode_closure(goal, dict.fromkeys(goal.variables, 0)))


def _list_scopes(fact: Fact) -> list[Variables]:
    return [fact.x | fact.z, fact.y | fact.z, fact.variables]


def find_violating_set(
    letters: Sequence[str],
    premises: Sequence[Fact],
    goal: Fact,
    state_count: int,
    max_conflicts: int,
    deadline: Deadline,
) -> ExactModel | None:
    """Find one focal set that is rectangular for the premises and not for the goal.

    Return None if there is no such set on `state_count` states. Raise ConflictLimitExceeded if the solver gives up.
    """
    encoding = _SetEncoding(frozenset(letters), state_count)
    if (solution := solve_clauses(encoding.iter_clauses(premises, goal), max_conflicts, deadline)) is None:
        return None
    points = [
        tuple(point[letter] for letter in letters)
        for point in encoding.iter_points(encoding.letters)
        if encoding.encode_point(point, encoding.letters) in solution
    ]
    return ExactModel.from_weighted_sets(letters, [(points, 1)])


def search_single_sets(problem: Problem, level: int) -> None:
    for state_count in range(2, level + 3):
        if state_count ** len(problem.letters) > _INITIAL_FRAME_SIZE * 4**level:
            return
        for goal in problem.goals:
            if goal in problem.open_goals and goal.with_relation("rectangular") not in problem.derivation:
                max_conflicts = _INITIAL_CONFLICT_COUNT * 4**level
                with suppress(ConflictLimitExceeded):
                    model = find_violating_set(
                        problem.letters, problem.premises, goal, state_count, max_conflicts, problem.deadline
                    )
                    if model:
                        problem.add_counterexample(model)
