"""Counterexamples on many letters, in which each letter is one column of a simple model.

The columns are either linear forms over a small finite field, or the four variables of a catalogue model.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from itertools import islice, product
from typing import TypeVar

from pipeline.certificates.facts import Fact
from pipeline.prover.catalogue import CATALOGUE_LETTER_COUNT, load_catalogue
from pipeline.prover.exact_model import BYTES_PER_STATE, ExactModel
from pipeline.prover.problem import Problem
from pipeline.utils.limits import check_memory_limit

Column = TypeVar("Column")
Vector = tuple[int, ...]
_FIELD_ORDERS = (2, 3, 5)
_INITIAL_NODE_COUNT = 500
_MIN_POINT_LIMIT = 64  # at the first levels; the closure of a dense formula costs far more than these searches


def _search_columns(
    problem: Problem,
    goal: Fact,
    iter_choices: Callable[[Iterable[Column]], Iterable[Column]],
    holds: Callable[[str, frozenset[Column], frozenset[Column], frozenset[Column]], bool],
    max_node_count: int,
) -> dict[str, Column] | None:
    """Assign a column to each letter by backtracking, so that the premises hold and the goal fails.

    `iter_choices` takes the columns assigned so far and yields those to try next.
    """
    order = sorted(goal.variables)
    while incomplete := [
        fact.variables.difference(order) for fact in problem.premises if not fact.variables <= set(order)
    ]:
        next_letters = min(incomplete, key=len)
        order += sorted(next_letters)
    checks: list[list[tuple[Fact, bool]]] = [[] for _ in order]
    for fact, expected in [(goal, False), *((premise, True) for premise in problem.premises)]:
        checks[max(map(order.index, fact.variables))].append((fact, expected))

    def iter_nodes(columns: dict[str, Column]) -> Iterator[dict[str, Column] | None]:
        """Yield None for each partial assignment, and each complete one that passes all checks."""
        if len(columns) == len(order):
            yield columns
            return
        for choice in iter_choices(columns.values()):
            problem.deadline.check()
            yield None
            extended = columns | {order[len(columns)]: choice}
            if all(
                holds(fact.relation, *(frozenset(map(extended.__getitem__, part)) for part in fact[1:])) == expected
                for fact, expected in checks[len(columns)]
            ):
                yield from iter_nodes(extended)

    return next(filter(None, islice(iter_nodes({}), max_node_count)), None)


def _iter_open_goals(problem: Problem) -> Iterator[Fact]:
    return (goal for goal in problem.goals if goal in problem.open_goals)


def _compute_rank(vectors: Iterable[Vector], field_order: int) -> int:
    remaining, rank = [vector for vector in vectors if any(vector)], 0
    while remaining:
        pivot = remaining.pop()
        index = next(index for index, value in enumerate(pivot) if value)
        eliminated = (
            tuple((value * pivot[index] - other * vector[index]) % field_order for value, other in zip(vector, pivot))
            for vector in remaining
        )
        remaining = [vector for vector in eliminated if any(vector)]
        rank += 1
    return rank


def _iter_vectors(assigned: Iterable[Vector], field_order: int, dimension: int) -> Iterator[Vector]:
    """Yield the next basis vector, then one multiple of each vector in the span of the basis vectors used so far."""
    rank = sum(map(any, zip(*assigned)))
    if rank < dimension:
        yield tuple(int(index == rank) for index in range(dimension))
    for head in product(range(field_order), repeat=rank):
        if next(filter(None, head), 1) == 1:
            yield head + (0,) * (dimension - rank)


def _search_linear_model(problem: Problem, goal: Fact, field_order: int, dimension: int, max_node_count: int) -> None:
    rank = cache(partial(_compute_rank, field_order=field_order))

    def holds(relation: str, x: frozenset[Vector], y: frozenset[Vector], z: frozenset[Vector]) -> bool:
        return rank(x | z) + rank(y | z) == rank(x | y | z) + rank(z)

    iter_choices = partial(_iter_vectors, field_order=field_order, dimension=dimension)
    if (vectors := _search_columns(problem, goal, iter_choices, holds, max_node_count)) is None:
        return
    forms = [vectors.get(letter, ()) for letter in problem.letters]
    points = [
        tuple(sum(a * b for a, b in zip(form, argument)) % field_order for form in forms)
        for argument in product(range(field_order), repeat=dimension)
    ]
    sets = [([point], 1) for point in points] if "independent" in problem.relations else [(points, 1)]
    problem.add_counterexample(ExactModel.from_weighted_sets(problem.letters, sets))


def search_linear_models(problem: Problem, level: int) -> None:
    """Try a uniformly random vector, of which each letter is a linear form. All the relations agree on such a model."""
    shapes = product(_FIELD_ORDERS, range(1, len(problem.letters) + 1))
    for field_order, dimension in sorted(shapes, key=lambda shape: shape[0] ** shape[1]):
        if field_order**dimension <= max(_MIN_POINT_LIMIT, 4 ** (level + 1)):
            check_memory_limit(field_order**dimension * len(problem.letters) * BYTES_PER_STATE, "a linear model")
            for goal in _iter_open_goals(problem):
                _search_linear_model(problem, goal, field_order, dimension, _INITIAL_NODE_COUNT * 4**level)


def _holds_in_columns(model: ExactModel, relation: str, *parts: frozenset[int | None]) -> bool:
    x, y, z = (tuple(sorted(column for column in part if column is not None)) for part in parts)
    return model.find_column_violation(relation, x, y, z) is None


def search_catalogue_embeddings(problem: Problem, level: int) -> None:
    """Try the irreducible catalogue models, with each letter constant or equal to one of the model's variables."""
    catalogue = load_catalogue()
    choices: Sequence[int | None] = [*range(CATALOGUE_LETTER_COUNT), None]
    for index, entry in enumerate(catalogue.entries):
        if problem.relations.intersection(entry.get("irreducible", ())):
            model = catalogue.load_model(index)
            for goal in _iter_open_goals(problem):
                holds = partial(_holds_in_columns, model)
                if columns := _search_columns(problem, goal, lambda _: choices, holds, _INITIAL_NODE_COUNT * 4**level):
                    problem.add_counterexample(
                        model.select_columns({name: columns.get(name) for name in problem.letters})
                    )
