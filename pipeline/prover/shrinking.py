"""Combines the counterexamples to the goals of a case into one small model."""

from collections.abc import Callable, Iterator, Sequence
from itertools import combinations

from pipeline.certificates.facts import Fact
from pipeline.prover.exact_model import BYTES_PER_STATE, ExactModel, Point, map_points
from pipeline.prover.problem import Problem
from pipeline.utils.limits import check_memory_limit

# Shrinking stops after evaluating models with this many points in total, so that its result does not depend on timing.
_MAX_EVALUATED_POINTS = 10_000


def _iter_smaller_models(model: ExactModel) -> Iterator[ExactModel]:
    """Yield the model with a constant letter, two states merged, or a set or point removed."""

    def map_states(column: int, function: Callable[[int], int]) -> ExactModel:
        def map_point(point: Point) -> Point:
            return (*point[:column], function(point[column]), *point[column + 1 :])

        return ExactModel.from_weighted_sets(model.letters, map_points(model.weights, map_point).items())

    state_counts = model.state_counts
    yield from (map_states(column, lambda _: 0) for column, count in enumerate(state_counts) if count > 1)
    for column, count in enumerate(state_counts):
        for kept, merged in combinations(range(count), 2) if count > 2 else ():
            yield map_states(column, lambda state: kept if state == merged else state)  # noqa: B023 (called at once)
    sets = sorted((sorted(points), weight) for points, weight in model.weights.items())
    for index, (points, weight) in enumerate(sets):
        others = sets[:index] + sets[index + 1 :]
        if others:
            yield ExactModel.from_weighted_sets(model.letters, others)
        for removed in points if len(points) > 1 else ():
            remaining = [point for point in points if point != removed]
            yield ExactModel.from_weighted_sets(model.letters, [*others, (remaining, weight)])


def _shrink_model(model: ExactModel, problem: Problem, goals: Sequence[Fact]) -> ExactModel:
    """Take smaller models for as long as the premises hold and the goals fail."""
    evaluated_points = 0
    candidates = _iter_smaller_models(model)
    while evaluated_points < _MAX_EVALUATED_POINTS and problem.deadline.remaining_seconds:
        if (candidate := next(candidates, None)) is None:
            break
        evaluated_points += candidate.point_count
        if not any(map(candidate.satisfies, goals)) and all(map(candidate.satisfies, problem.premises)):
            model, candidates = candidate, _iter_smaller_models(candidate)
    return model


def combine_counterexamples(problem: Problem) -> ExactModel:
    """Return one model that satisfies the premises and violates every goal: a product of the counterexamples."""
    model = ExactModel.from_weighted_sets(problem.letters, [([(0,) * len(problem.letters)], 1)])
    while unviolated := [goal for goal in problem.goals if model.satisfies(goal)]:
        factor = min(
            problem.counterexamples, key=lambda other: (sum(map(other.satisfies, unviolated)), other.point_count)
        )
        if model.point_count > 1:
            problem.deadline.check()
        size = model.point_count * factor.point_count * len(problem.letters) * BYTES_PER_STATE
        check_memory_limit(size, f"the product of counterexamples to {len(problem.goals)} statements")
        model = model.multiply(factor)
        model = _shrink_model(model, problem, [goal for goal in problem.goals if not model.satisfies(goal)])
    return model
