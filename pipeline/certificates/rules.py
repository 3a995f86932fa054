"""The inference rules, each as an exact check of one step. docs/proofs.md shows why each rule is sound."""

from collections.abc import Callable, Collection, Iterator, Sequence
from fractions import Fraction
from itertools import permutations, product
from typing import NamedTuple

from pipeline.certificates.facts import (
    PROJECTIONS,
    SUPPORT,
    Fact,
    Variables,
    expand_information,
    make_fact,
    make_projection_fact,
    sum_expressions,
)
from pipeline.certificates.schema import StepRecord
from pipeline.conjectures.formula import RELATIONS, Expression, iter_atoms
from pipeline.conjectures.standard import PROBABILISTIC_RULES, read_formula

# What holds for every distribution holds for `separated`, because every DAG has a faithful distribution.
PROBABILISTIC_RELATIONS = ("independent", "separated", PROJECTIONS)
SEMIGRAPHOID_RELATIONS = (*RELATIONS, SUPPORT)
_IMPLIED_RELATIONS = {
    "separated": ("independent", "factorizes"),
    "factorizes": ("rectangular",),
    "non_interactive": ("rectangular", SUPPORT),
}
_EQUIVALENT_WITHOUT_CONDITION = {"factorizes": "non_interactive", "non_interactive": "factorizes"}


class Inference(NamedTuple):
    """A step, with its statement and the statements that it uses as facts."""

    step: StepRecord
    conclusion: Fact
    uses: Sequence[Fact]

    def iter_orientations(self, use_count: int) -> Iterator[tuple[tuple[Variables, Variables, Variables], ...]]:
        """Yield the used statements in every order and orientation, if there are `use_count` of them."""
        if len(self.uses) == use_count:
            for uses in permutations(self.uses):
                yield from product(*(fact.iter_orientations() for fact in uses))

    def has_conclusion(self, x: Variables, y: Variables, z: Variables) -> bool:
        return make_fact(self.conclusion.relation, x, y, z) == self.conclusion

    def has_alternatives(self, first: Sequence[Variables], second: Sequence[Variables]) -> bool:
        """Return whether the step concludes "first or second"."""
        expected = {make_fact(self.conclusion.relation, *parts) for parts in (first, second)}
        return self.step.alternative is not None and {self.conclusion, self.step.alternative.to_fact()} == expected


def check_decomposition(inference: Inference) -> bool:
    """A ⊥ BD | C implies A ⊥ B | C."""
    _, x, y, z = inference.conclusion
    return any(x <= a and y <= b and z == c for ((a, b, c),) in inference.iter_orientations(1))


def check_weak_union(inference: Inference) -> bool:
    """A ⊥ BD | C implies A ⊥ B | CD."""
    _, x, y, z = inference.conclusion
    return any(x <= a and y <= b and x | y | z == a | b | c for ((a, b, c),) in inference.iter_orientations(1))


def check_contraction(inference: Inference) -> bool:
    """A ⊥ B | C and A ⊥ D | BC imply A ⊥ BD | C."""
    return any(
        a == other_a and other_c == b | c and inference.has_conclusion(a, b | d, c)
        for (a, b, c), (other_a, d, other_c) in inference.iter_orientations(2)
    )


def check_composition(inference: Inference) -> bool:
    """A ⊥ B | C and A ⊥ D | C imply A ⊥ BD | C."""
    return any(
        a == other_a and c == other_c and inference.has_conclusion(a, b | d, c)
        for (a, b, c), (other_a, d, other_c) in inference.iter_orientations(2)
    )


def check_intersection(inference: Inference) -> bool:
    """A ⊥ B | CD and A ⊥ D | CB imply A ⊥ BD | C."""
    return any(
        a == other_a and d <= cd and cb == (cd - d) | b and inference.has_conclusion(a, b | d, cd - d)
        for (a, b, cd), (other_a, d, cb) in inference.iter_orientations(2)
    )


def is_single_node(variables: Variables) -> bool:
    return len(variables) == 1 and min(variables).islower()


def check_weak_transitivity(inference: Inference) -> bool:
    """A ⊥ B | C and A ⊥ B | Cd imply A ⊥ d | C or d ⊥ B | C, for a single node d."""
    return any(
        (a, b) == (other_a, other_b)
        and c <= cd
        and is_single_node(cd - c)
        and inference.has_alternatives((a, cd - c, c), (cd - c, b, c))
        for (a, b, c), (other_a, other_b, cd) in inference.iter_orientations(2)
    )


def check_chordality(inference: Inference) -> bool:
    """a ⊥ b | cd and c ⊥ d | ab imply a ⊥ b | c or a ⊥ b | d, for single nodes."""
    return any(
        all(map(is_single_node, (a, b, c, d)))
        and (cd, ab) == (c | d, a | b)
        and inference.has_alternatives((a, b, c), (a, b, d))
        for (a, b, cd), (c, d, ab) in inference.iter_orientations(2)
    )


def list_implied_facts(fact: Fact) -> list[Fact]:
    """Return the same statement under each relation that the fact's relation implies."""
    relations = list(_IMPLIED_RELATIONS.get(fact.relation, ()))
    if not fact.z and fact.relation in _EQUIVALENT_WITHOUT_CONDITION:
        relations.append(_EQUIVALENT_WITHOUT_CONDITION[fact.relation])
    return [fact.with_relation(relation) for relation in relations]


def check_implication(inference: Inference) -> bool:
    """One relation implies another."""
    return len(inference.uses) == 1 and inference.conclusion in list_implied_facts(inference.uses[0])


def check_projection(inference: Inference) -> bool:
    """Factorization and rectangularity each imply a statement about the projections of a random focal set."""
    if len(inference.uses) != 1 or inference.uses[0].relation not in ("factorizes", "rectangular"):
        return False
    return inference.conclusion == make_projection_fact(inference.uses[0])


def check_factorization(inference: Inference) -> bool:
    """A rectangular statement factorizes if its two projections are conditionally independent."""
    conclusion = inference.conclusion
    return list(inference.uses) == [conclusion.with_relation("rectangular"), make_projection_fact(conclusion)]


def check_entropy(inference: Inference) -> bool:
    """The conclusion's mutual information, plus non-negative terms, is a combination of those of the premises."""
    multipliers = inference.step.parse_multipliers()
    terms = [(Fraction(term.multiplier), term.statement.to_fact()) for term in inference.step.inequalities]
    if len(multipliers) != len(inference.uses):
        return False
    if any(multiplier <= 0 or fact.relation != inference.conclusion.relation for multiplier, fact in terms):
        return False
    terms.append((Fraction(1), inference.conclusion))
    left = sum_expressions((multiplier, expand_information(fact)) for multiplier, fact in terms)
    return left == sum_expressions(zip(multipliers, map(expand_information, inference.uses)))


def instantiate_expression(
    expression: Expression, relation: str, roles: dict[str, list[str]], given: Collection[str]
) -> list[Fact]:
    """Replace each letter by the variables in `roles`, and add `given` to every conditioning set."""
    facts = []
    for atom in iter_atoms(expression):
        x, y, z = ({name for letter in part for name in roles[letter]} for part in (atom.x, atom.y, atom.z))
        facts.append(make_fact(relation, x, y, z.union(given)))
    return facts


def check_citation(inference: Inference) -> bool:
    """The step is an instance of one of the published rules I1 to I19."""
    step, relation = inference.step, inference.conclusion.relation
    if step.theorem not in PROBABILISTIC_RULES:
        return False
    theorem = read_formula(step.theorem)
    if set(step.roles) != set(theorem.letters):
        return False
    premises = instantiate_expression(theorem.premise, relation, step.roles, step.given)
    conclusions = instantiate_expression(theorem.conclusion, relation, step.roles, step.given)
    return list(inference.uses) == premises and inference.conclusion in conclusions


def replay_chase(inference: Inference) -> list[dict[str, int]] | None:
    """Return the rows of a chase, or None if a row cannot be made as stated.

    A row maps each variable to a symbol, which is the number of the row in which the value first occurs.
    """
    variables = sorted(inference.conclusion.variables.union(*(fact.variables for fact in inference.uses)))
    rows = [dict.fromkeys(variables, 1), {name: 1 if name in inference.conclusion.z else 2 for name in variables}]
    for record in inference.step.rows:
        if not (1 <= record.use <= len(inference.uses) and 1 <= record.left <= len(rows) >= record.right >= 1):
            return None
        _, x, y, z = inference.uses[record.use - 1]
        left, right = rows[record.left - 1], rows[record.right - 1]
        if any(left[name] != right[name] for name in z):
            return None
        inherited = {name: left[name] for name in x | z} | {name: right[name] for name in y}
        rows.append({name: inherited.get(name, len(rows) + 1) for name in variables})
    return rows


def check_chase(inference: Inference) -> bool:
    """From two rows that agree on z, the used statements make a row with x from one and y from the other."""
    if (rows := replay_chase(inference)) is None:
        return False
    return any(
        all(rows[-1][name] == 1 for name in x | z) and all(rows[-1][name] == 2 for name in y)
        for x, y, z in inference.conclusion.iter_orientations()
    )


def compute_commonality_exponents(inference: Inference) -> dict[Variables, Fraction]:
    """Return the exponent of each marginal's commonality in the product that the used identities give for Q_xyz."""
    identities = zip(inference.step.parse_multipliers(), map(expand_information, inference.uses[1:]))
    return sum_expressions([(1, {inference.conclusion.variables: 1}), *identities])


def check_commonality(inference: Inference) -> bool:
    """The supports agree, and Q_xyz is a function of the projection on xz times a function of that on yz."""
    conclusion, uses = inference.conclusion, inference.uses
    if not uses or uses[0] != conclusion.with_relation(SUPPORT) or len(inference.step.multipliers) != len(uses) - 1:
        return False
    if any(fact.relation != "non_interactive" for fact in uses[1:]):
        return False
    _, x, y, z = conclusion
    return all(scope <= x | z or scope <= y | z for scope in compute_commonality_exponents(inference))


class Rule(NamedTuple):
    """An inference rule.

    relations: the relations that its conclusion may have
    fields: the optional fields that its steps may have
    mixes_relations: whether it may use statements of a relation other than that of its conclusion
    """

    check: Callable[[Inference], bool]
    relations: tuple[str, ...]
    fields: tuple[str, ...] = ()
    mixes_relations: bool = False


SEMIGRAPHOID_AXIOMS = {
    "decomposition": Rule(check_decomposition, SEMIGRAPHOID_RELATIONS),
    "weak_union": Rule(check_weak_union, SEMIGRAPHOID_RELATIONS),
    "contraction": Rule(check_contraction, SEMIGRAPHOID_RELATIONS),
}
RULES = SEMIGRAPHOID_AXIOMS | {
    "composition": Rule(check_composition, ("separated",)),
    "intersection": Rule(check_intersection, ("separated",)),
    "weak_transitivity": Rule(check_weak_transitivity, ("separated",), ("alternative",)),
    "chordality": Rule(check_chordality, ("separated",), ("alternative",)),
    "implication": Rule(check_implication, SEMIGRAPHOID_RELATIONS, mixes_relations=True),
    "projection": Rule(check_projection, (PROJECTIONS,), mixes_relations=True),
    "factorization": Rule(check_factorization, ("factorizes",), mixes_relations=True),
    "entropy": Rule(check_entropy, PROBABILISTIC_RELATIONS, ("multipliers", "inequalities")),
    "citation": Rule(check_citation, PROBABILISTIC_RELATIONS, ("theorem", "roles", "given")),
    "chase": Rule(check_chase, ("rectangular", SUPPORT), ("rows",)),
    "commonality": Rule(check_commonality, ("non_interactive",), ("multipliers",), mixes_relations=True),
}
