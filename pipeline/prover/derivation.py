"""The facts derived so far from some premises, closed under the semigraphoid axioms."""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any

from pipeline.certificates.facts import Fact, Variables, make_fact
from pipeline.certificates.rules import list_implied_facts
from pipeline.certificates.schema import FactRecord, StepRecord
from pipeline.prover.deadline import Deadline


@dataclass(frozen=True, eq=False)
class Step:
    """A fact with the rule and the steps that it follows from. `details` has the rule's fields of StepRecord."""

    rule: str
    fact: Fact
    uses: Sequence["Step"] = ()
    details: dict[str, Any] = field(default_factory=dict)


def serialize_steps(last_step: Step) -> list[StepRecord]:
    """List a step after all the steps that it depends on, with the premises first."""
    steps: dict[Fact, Step] = {}
    stack = [last_step]
    while stack:
        if missing := [use for use in stack[-1].uses if use.fact not in steps]:
            stack.append(missing[0])
        else:
            step = stack.pop()
            steps.setdefault(step.fact, step)
    if steps[last_step.fact] is not last_step and "alternative" not in last_step.details:
        return serialize_steps(steps[last_step.fact])  # an earlier step already has this fact
    inner_steps = [step for step in steps.values() if step is not last_step]
    ordered = sorted(inner_steps, key=lambda step: step.rule != "premise")
    numbers = {step.fact: number for number, step in enumerate(ordered, 1)}
    return [
        StepRecord(
            rule=step.rule,
            statement=FactRecord.from_fact(step.fact),
            uses=[numbers[use.fact] for use in step.uses],
            **step.details,
        )
        for step in [*ordered, last_step]
    ]


class Derivation:
    """A set of facts with their proofs.

    Only maximal facts are stored: those that follow from no other by decomposition and weak union. The closure
    algorithm for them is Studený's (Complexity of structural models, 1998).

    `can_divide` says whether weak union and contraction may use a statement with a given conditioning set.
    With `follows_implications`, each fact is also added under the relations that its relation implies.
    """

    def __init__(
        self,
        premises: Iterable[Fact],
        deadline: Deadline,
        can_divide: Callable[[Variables], bool] = lambda _: True,
        follows_implications: bool = False,
    ) -> None:
        self.max_fact_count = math.inf  # `close` pauses here
        self._added_steps: dict[Fact, Step] = {}  # includes those that stronger facts have replaced
        self._maximal_steps: dict[str, list[Step]] = defaultdict(list)
        self._queue = deque[Step]()
        self._deadline = deadline
        self._can_divide = can_divide
        self._follows_implications = follows_implications
        for fact in premises:
            deadline.check()
            self._insert(Step("premise", fact))

    @property
    def fact_count(self) -> int:
        return len(self._added_steps)

    def list_maximal_steps(self, relation: str) -> list[Step]:
        return list(self._maximal_steps[relation])

    def __contains__(self, fact: Fact) -> bool:
        return any(self._implies(step.fact, fact) for step in self._maximal_steps[fact.relation])

    def derive(self, fact: Fact) -> Step:
        """Return the earliest proof of a fact that is in this derivation."""
        steps = (step for step in self._added_steps.values() if step.fact.relation == fact.relation)
        return _weaken_step(next(step for step in steps if self._implies(step.fact, fact)), fact)

    def add(self, step: Step) -> None:
        """Add a proved fact and its consequences."""
        self._insert(step)
        self.close()

    def close(self, goals: Sequence[Fact] = ()) -> None:
        """Apply the axioms until nothing new follows, one of the goals follows, or `max_fact_count` is reached."""
        while self._queue and self.fact_count < self.max_fact_count and not any(goal in self for goal in goals):
            self._deadline.check()
            self._insert(self._queue.popleft())

    def _insert(self, step: Step) -> None:
        if step.fact in self:
            return
        self._added_steps[step.fact] = step
        steps = self._maximal_steps[step.fact.relation]
        steps[:] = [other for other in steps if not self._implies(step.fact, other.fact)]
        steps.append(step)
        for other in steps:
            self._queue += self._iter_contractions(step, other)
            self._queue += self._iter_contractions(other, step)
        if self._follows_implications:
            for fact in list_implied_facts(step.fact):
                self._insert(Step("implication", fact, [step]))

    def _implies(self, strong: Fact, weak: Fact) -> bool:
        """Return whether `weak` follows from `strong` by decomposition and weak union."""
        _, a, b, c = strong
        _, x, y, z = weak
        if not (c <= z and ((x <= a and y <= b) or (x <= b and y <= a))):
            return False
        return z == c or (z <= a | b | c and self._can_divide(c))

    def _iter_contractions(self, first: Step, second: Step) -> Iterator[Step]:
        """Yield the strongest new facts that contraction gives from weakened forms of the two steps."""
        second_variables = second.fact.variables
        if not (first.fact.z <= second_variables and second.fact.z <= first.fact.variables):
            return
        relation = first.fact.relation
        for (a1, b1, c1), (a2, b2, c2) in product(first.fact.iter_orientations(), second.fact.iter_orientations()):
            a, b, d = a1 & a2, b1 & second_variables, b2 - c1 - b1
            if not (a and b and d):
                continue
            c = c1 | (a1 & c2)
            result = make_fact(relation, a, b | d, c)
            if result in self or not self._can_divide(b | c):
                continue
            left, right = make_fact(relation, a, b, c), make_fact(relation, a, d, b | c)
            if self._implies(first.fact, left) and self._implies(second.fact, right):
                yield Step("contraction", result, [_weaken_step(first, left), _weaken_step(second, right)])


def _weaken_step(step: Step, fact: Fact) -> Step:
    """Derive a weaker fact by at most one decomposition and one weak union."""
    kept = fact.variables
    if kept != step.fact.variables:
        step = Step(
            "decomposition", make_fact(fact.relation, step.fact.x & kept, step.fact.y & kept, step.fact.z), [step]
        )
    return step if step.fact == fact else Step("weak_union", fact, [step])
