"""One case of a formula: do these premises imply at least one of these goals?"""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain, combinations, product

from pipeline.certificates.cases import Clause
from pipeline.certificates.facts import Fact, Variables, make_fact
from pipeline.prover.deadline import Deadline
from pipeline.prover.derivation import Derivation, Step
from pipeline.prover.exact_model import ExactModel


def iter_subsets(variables: Iterable[str]) -> Iterator[Variables]:
    """Yield the subsets, the smallest first."""
    ordered = sorted(variables)
    return map(frozenset, chain.from_iterable(combinations(ordered, size) for size in range(len(ordered) + 1)))


def iter_elementary_facts(relation: str, letters: Iterable[str]) -> Iterator[Fact]:
    """Yield every statement a ⊥ b | K about single letters a and b."""
    ordered = sorted(letters)
    for a, b in combinations(ordered, 2):
        yield from (make_fact(relation, [a], [b], z) for z in iter_subsets(set(ordered) - {a, b}))


def iter_elementary_parts(fact: Fact) -> Iterator[Fact]:
    """Yield the elementary statements whose conjunction is equivalent to the fact."""
    for a, b in product(sorted(fact.x), sorted(fact.y)):
        others = (fact.x | fact.y) - {a, b}
        yield from (make_fact(fact.relation, [a], [b], fact.z | more) for more in iter_subsets(others))


class Problem:
    """The state of the search on one case.

    Proof methods add facts to `derivation`. Counterexample methods pass models to `add_counterexample`.
    """

    def __init__(self, case: Clause, deadline: Deadline) -> None:
        self.premises, self.goals = case
        self.deadline = deadline
        facts = self.premises + self.goals
        self.letters = tuple(sorted(frozenset().union(*(fact.variables for fact in facts))))
        self.relations = frozenset(fact.relation for fact in facts)
        self.counterexamples: list[ExactModel] = []
        self.open_goals = list(self.goals)  # the goals that no counterexample violates
        self.counterexample_method = "catalogue"  # the latest method that found one
        self.method_notes: dict[str, str] = {}  # the methods tried, each with any error of the memory limit

    @cached_property
    def derivation(self) -> Derivation:
        # Only belief criteria and mixed formulas need statements under other relations.
        is_self_contained = self.relations in ({"separated"}, {"independent"}, {"rectangular"})
        return Derivation(self.premises, self.deadline, follows_implications=not is_self_contained)

    def has_goal(self, relation: str) -> bool:
        return any(goal.relation == relation for goal in self.open_goals)

    def find_proof(self) -> Step | None:
        """Return the proof of a goal, if one has been derived."""
        return next((self.derivation.derive(goal) for goal in self.open_goals if goal in self.derivation), None)

    def add_counterexample(self, model: ExactModel) -> None:
        """Record a model if it satisfies the premises and violates an open goal."""
        remaining_goals = [goal for goal in self.open_goals if model.satisfies(goal)]
        if remaining_goals != self.open_goals and all(map(model.satisfies, self.premises)):
            self.counterexamples.append(model)
            self.open_goals = remaining_goals
