"""A small assignment with integer weights, on which the relations are evaluated by their definitions.

Counterexamples are confirmed here, independently of the compiled kernels and without loading them.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import product
from math import gcd
from typing import Any, NamedTuple

from pipeline.certificates.facts import Fact

Point = tuple[Any, ...]
FocalSet = frozenset[Point]
Weights = Mapping[FocalSet, int]
Columns = tuple[int, ...]
BYTES_PER_STATE = 200  # an upper estimate for one letter of one point, with the marginals that evaluation builds


class Violation(NamedTuple):
    """A set at which a statement fails. Each of its points is a triple (x, y, z) of tuples of states.

    For `rectangular`, `missing_point` is in the join of the set's projections but not in the set. Otherwise `numbers`
    has the set's masses (or commonalities) in the marginals on xyz, z, xz and yz.
    """

    points: FocalSet
    numbers: tuple[Fraction, ...] = ()
    missing_point: Point | None = None


@dataclass(frozen=True, eq=False)
class ExactModel:
    """Each focal set's mass is its weight divided by the total weight. A point has one state for each letter."""

    letters: tuple[str, ...]
    weights: Weights
    _violations: dict[tuple[str, Columns, Columns, Columns], Violation | None] = field(default_factory=dict)

    @classmethod
    def from_weighted_sets(cls, letters: Sequence[str], sets: Iterable[tuple[Iterable[Point], int]]) -> "ExactModel":
        """Merge equal sets, number each letter's states from 0, and reduce the weights to lowest terms."""
        weights = _sum_weights((frozenset(points), weight) for points, weight in sets)
        columns = zip(*frozenset().union(*weights))
        indexes = [{state: index for index, state in enumerate(sorted(set(column)))} for column in columns]
        divisor = gcd(*weights.values())
        renumbered = map_points(weights, lambda point: tuple(index[state] for index, state in zip(indexes, point)))
        return cls(tuple(letters), {points: weight // divisor for points, weight in renumbered.items()})

    @property
    def state_counts(self) -> list[int]:
        return [max(column) + 1 for column in zip(*frozenset().union(*self.weights))]

    @property
    def point_count(self) -> int:
        """The total size of the focal sets."""
        return sum(map(len, self.weights))

    @property
    def is_bayesian(self) -> bool:
        return all(len(points) == 1 for points in self.weights)

    def list_masses(self) -> list[tuple[list[Point], Fraction]]:
        """Return each focal set with its mass, in sorted order."""
        total = sum(self.weights.values())
        return sorted((sorted(points), Fraction(weight, total)) for points, weight in self.weights.items())

    def select_columns(self, columns: Mapping[str, int | None]) -> "ExactModel":
        """Return the model in which each letter takes the states of one column. None makes it constant."""
        weights = map_points(self.weights, lambda point: tuple(0 if i is None else point[i] for i in columns.values()))
        return ExactModel.from_weighted_sets(list(columns), weights.items())

    def multiply(self, other: "ExactModel") -> "ExactModel":
        """Pair the states of two independent models. A statement then holds exactly when it holds in both."""
        sets = (
            ([tuple(zip(*pair)) for pair in product(points, other_points)], weight * other_weight)
            for (points, weight), (other_points, other_weight) in product(self.weights.items(), other.weights.items())
        )
        return ExactModel.from_weighted_sets(self.letters, sets)

    def satisfies(self, fact: Fact) -> bool:
        return self.find_violation(fact) is None

    def find_violation(self, fact: Fact) -> Violation | None:
        x, y, z = (tuple(map(self.letters.index, sorted(part))) for part in (fact.x, fact.y, fact.z))
        return self.find_column_violation(fact.relation, x, y, z)

    def find_column_violation(self, relation: str, x: Columns, y: Columns, z: Columns) -> Violation | None:
        """Evaluate a statement about columns, which may overlap."""
        key = relation, x, y, z
        if key not in self._violations:
            joint = map_points(self.weights, lambda point: tuple(tuple(point[i] for i in part) for part in (x, y, z)))
            self._violations[key] = _VIOLATION_FINDERS[relation](joint)
        return self._violations[key]


def _sum_weights(weighted_sets: Iterable[tuple[FocalSet, int]]) -> dict[FocalSet, int]:
    totals = Counter[FocalSet]()
    for points, weight in weighted_sets:
        totals[points] += weight
    return dict(totals)


def map_points(weights: Weights, function: Callable[[Point], Point]) -> dict[FocalSet, int]:
    """Move each weight to the image of its set."""
    return _sum_weights((frozenset(map(function, points)), weight) for points, weight in weights.items())


# Projections of a triple (x, y, z). The conditioning states stay last.
_PROJECTIONS: dict[str, Callable[[Point], Point]] = {
    "xyz": lambda point: point,
    "z": lambda point: point[2:],
    "xz": lambda point: point[::2],
    "yz": lambda point: point[1:],
}


def _project_set(points: FocalSet, scope: str) -> FocalSet:
    return frozenset(map(_PROJECTIONS[scope], points))


def _join_sets(xz_points: FocalSet, yz_points: FocalSet) -> FocalSet:
    y_states: dict[Hashable, list[Point]] = defaultdict(list)
    for y, z in yz_points:
        y_states[z].append(y)
    return frozenset((x, y, z) for x, z in xz_points for y in y_states[z])


def _sort_sets(sets: Iterable[FocalSet]) -> list[FocalSet]:
    return sorted(sets, key=lambda points: (len(points), sorted(points)))


def _find_non_rectangular_set(joint: Weights) -> Violation | None:
    for points in _sort_sets(joint):
        if missing_points := _join_sets(_project_set(points, "xz"), _project_set(points, "yz")) - points:
            return Violation(points, missing_point=min(missing_points))
    return None


def _find_non_factorizing_set(joint: Weights) -> Violation | None:
    """Compare m_xyz with m_xz ▷ m_yz. Both sum to 1, so they are equal if they agree on the focal sets of m_xyz."""
    if violation := _find_non_rectangular_set(joint):
        return violation
    marginals = {scope: map_points(joint, project) for scope, project in _PROJECTIONS.items()}
    for points in _sort_sets(joint):
        xyz, z, xz, yz = (marginal[_project_set(points, scope)] for scope, marginal in marginals.items())
        if xyz * z != xz * yz:
            return _make_violation(points, joint, (xyz, z, xz, yz))
    return None


def _find_interactive_set(joint: Weights) -> Violation | None:
    """Compare m_xyz combined with m_z to m_xz combined with m_yz.

    Their commonalities are the two sides of the identity. So the identity fails at a largest set whose masses differ.
    """
    if all(len(points) == 1 for points in joint):
        return _find_non_factorizing_set(joint)
    marginals = {scope: map_points(joint, project) for scope, project in _PROJECTIONS.items()}
    differences = Counter[FocalSet]()
    for (points, weight), (z_points, z_weight) in product(joint.items(), marginals["z"].items()):
        differences[frozenset(point for point in points if point[2:] in z_points)] += weight * z_weight
    for (xz_points, xz_weight), (yz_points, yz_weight) in product(marginals["xz"].items(), marginals["yz"].items()):
        differences[_join_sets(xz_points, yz_points)] -= xz_weight * yz_weight
    if not (differing_sets := _sort_sets(points for points, difference in differences.items() if difference)):
        return None
    points = differing_sets[-1]
    commonalities = (
        sum(weight for superset, weight in marginal.items() if _project_set(points, scope) <= superset)
        for scope, marginal in marginals.items()
    )
    return _make_violation(points, joint, commonalities)


def _make_violation(points: FocalSet, joint: Weights, weights: Iterable[int]) -> Violation:
    return Violation(points, tuple(Fraction(weight, sum(joint.values())) for weight in weights))


_VIOLATION_FINDERS: dict[str, Callable[[Weights], Violation | None]] = {
    "independent": _find_non_factorizing_set,  # the same identity, on single points
    "factorizes": _find_non_factorizing_set,
    "non_interactive": _find_interactive_set,
    "rectangular": _find_non_rectangular_set,
}
