"""Decide whether a formula follows from the semigraphoid axioms alone.

The number of variables in a letter does not matter. A semigraphoid on the variables induces one on the letters.
Conversely, a semigraphoid on the letters extends to the variables: one variable represents each letter, and the others
are independent of everything.

The axioms are Horn clauses. So a semigraphoid that contains the statements P and excludes the statements Q exists
exactly when the closure of P contains no statement of Q.

No proof is needed here, so the closure holds elementary statements as bit masks. With many premises that is far faster
than `Derivation`, which combines pairs of statements on sets in order to record short proofs.
"""

from collections.abc import Iterator
from functools import lru_cache
from itertools import product

from pipeline.certificates.cases import Clause, iter_uncovered_cases
from pipeline.certificates.facts import Fact
from pipeline.conjectures.formula import Formula

MAX_STEPS = 2_000_000

Elementary = tuple[str, int, int, int]  # the relation, and the bit masks of a, b and K, with a < b


class _StepLimitExceeded(Exception):
    pass


@lru_cache(maxsize=256)
def is_derivable(formula: Formula) -> bool | None:
    """Return whether every semigraphoid, on any number of variables, satisfies `formula`.

    The result is None if the search takes more than MAX_STEPS. Each relation that the formula names is a separate
    semigraphoid.

    >>> from pipeline.conjectures.standard import read_formula
    >>> is_derivable(read_formula("A _|_ B, D | C => A _|_ B | C, D"))
    True
    >>> is_derivable(read_formula("a _|_ b | C => a _|_ b"))
    False
    """
    search = _ClosureSearch(formula)
    clauses: list[Clause] = []
    try:
        for case in iter_uncovered_cases(formula, None, clauses, lambda: search.add_steps(len(formula.atoms))):
            if (clause := search.find_implied_clause(case)) is None:
                return False
            clauses.append(clause)
    except _StepLimitExceeded:
        return None
    return True


class _ClosureSearch:
    """Computes the semigraphoid closure of the premises of each case of a formula. All cases share MAX_STEPS."""

    def __init__(self, formula: Formula) -> None:
        self.letter_masks = {letter: 1 << index for index, letter in enumerate(formula.letters)}
        self.step_count = 0
        self.closures: dict[tuple[Fact, ...], frozenset[Elementary]] = {(): frozenset()}  # by their premises

    def add_steps(self, step_count: int) -> None:
        self.step_count += step_count
        if self.step_count > MAX_STEPS:
            raise _StepLimitExceeded

    def find_implied_clause(self, case: Clause) -> Clause | None:
        """Return a conclusion with the shortest prefix of the premises that implies it, or None if none follows."""
        goals = {goal: self.expand_fact(goal) for goal in case.conclusions}
        for length, premise in enumerate(case.premises, 1):
            prefix = case.premises[:length]
            if prefix not in self.closures:
                self.closures[prefix] = self.extend_closure(self.closures[prefix[:-1]], self.expand_fact(premise))
            for goal, statements in goals.items():
                if statements <= self.closures[prefix]:
                    return Clause(prefix, (goal,))
        return None

    def expand_fact(self, fact: Fact) -> frozenset[Elementary]:
        """Return all a ⊥ b | K with a in x, b in y, and K between z and the rest of x ∪ y ∪ z."""
        x, y, z = ([self.letter_masks[letter] for letter in side] for side in (fact.x, fact.y, fact.z))
        self.add_steps(len(x) * len(y) << len(x) + len(y) - 2)
        return frozenset(
            (fact.relation, min(a, b), max(a, b), sum(z) + sum(extra))
            for a, b in product(x, y)
            for extra in product(*((0, other) for other in x + y if other not in (a, b)))
        )

    def extend_closure(self, closure: frozenset[Elementary], added: frozenset[Elementary]) -> frozenset[Elementary]:
        """Return the smallest semigraphoid that contains the semigraphoid `closure` and the statements `added`."""
        variable_count = len(self.letter_masks)
        known = set(closure | added)
        worklist = list(added - closure)
        self.add_steps(len(known) // 16)
        while worklist:
            self.add_steps(variable_count)
            for statement in _iter_consequences(worklist.pop(), known, variable_count):
                if statement not in known:
                    known.add(statement)
                    worklist.append(statement)
        return frozenset(known)


def _iter_consequences(statement: Elementary, known: set[Elementary], variable_count: int) -> Iterator[Elementary]:
    """Yield what follows in one step from `statement` and one statement of `known`.

    The rule is: a ⊥ b | K and a ⊥ c | Kb hold exactly when a ⊥ c | K and a ⊥ b | Kc hold.
    """
    relation, first, second, given = statement

    def make_statement(a: int, b: int, k: int) -> Elementary:
        return (relation, a, b, k) if a < b else (relation, b, a, k)

    for a, b in (first, second), (second, first):
        for c in (1 << index for index in range(variable_count) if not (a | b) >> index & 1):
            k = given & ~c
            without_b, with_b = make_statement(a, c, k), make_statement(a, c, k | b)
            other_premise, conclusion = (without_b, with_b) if given & c else (with_b, without_b)
            if other_premise in known:
                yield conclusion
                yield make_statement(a, b, given ^ c)
