"""The propositional part of a proof: the ways in which a formula could be false, given some lemmas."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from pipeline.certificates.facts import Fact, convert_atom
from pipeline.conjectures.formula import And, Atom, Expression, Formula, Not, Or


class Clause(NamedTuple):
    """If all the premises hold, then at least one of the conclusions holds."""

    premises: tuple[Fact, ...]
    conclusions: tuple[Fact, ...]


def evaluate_formula(formula: Formula, facts: Mapping[Atom, Fact], values: Mapping[Fact, bool]) -> bool | Fact:
    """Return the formula's truth value, or a fact that it depends on and that is missing from `values`."""

    def evaluate(expression: Expression) -> bool | Fact:
        if isinstance(expression, Atom):
            return values.get(facts[expression], facts[expression])
        if isinstance(expression, Not):
            value = evaluate(expression.part)
            return not value if isinstance(value, bool) else value
        neutral = isinstance(expression, And)
        result: bool | Fact = neutral
        for value in map(evaluate, expression.parts):
            if value is (not neutral):
                return value
            if result is neutral:
                result = value
        return result

    return evaluate(Or((Not(formula.premise), formula.conclusion)))


def iter_uncovered_cases(
    formula: Formula, relation: str | None, clauses: Sequence[Clause], on_branch: Callable[[], None]
) -> Iterator[Clause]:
    """Yield each case that makes the formula false and contradicts none of the clauses.

    A case is yielded as the clause that would exclude it: the facts that are true in the case are its premises, and
    those that are false are its conclusions. If nothing is yielded, the clauses imply the formula.

    The caller may append to `clauses` between cases. `on_branch` is called for each partial assignment, and may raise
    an exception to stop the enumeration.
    """
    facts = {atom: convert_atom(atom, relation) for atom in formula.atoms}
    stack: list[dict[Fact, bool]] = [{}]
    while stack:
        on_branch()
        values = stack.pop()
        if (result := evaluate_formula(formula, facts, values)) is True:
            continue
        if (choices := _find_required_choices(clauses, values)) is not None:
            stack += [values | {fact: True} for fact in reversed(choices)]
        elif isinstance(result, Fact):
            stack += [values | {result: True}, values | {result: False}]
        else:
            clause_count = len(clauses)
            true_facts = tuple(fact for fact, value in values.items() if value)
            yield Clause(true_facts, tuple(fact for fact, value in values.items() if not value))
            if len(clauses) > clause_count:
                stack.append(values)


def _find_required_choices(clauses: Sequence[Clause], values: Mapping[Fact, bool]) -> list[Fact] | None:
    """Among the clauses whose premises hold and that need a conclusion, return the fewest unassigned conclusions.

    The result is empty at a contradiction, and None if there is no such clause.
    """
    choices = [
        [fact for fact in conclusions if fact not in values]
        for premises, conclusions in clauses
        if all(map(values.get, premises)) and not any(map(values.get, conclusions))
    ]
    return min(choices, key=len, default=None)
