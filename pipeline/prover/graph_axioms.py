"""The properties that separation in a DAG has beyond the semigraphoid axioms."""

from collections.abc import Iterator

from pipeline.certificates.facts import Fact, make_fact
from pipeline.certificates.rules import is_single_node
from pipeline.certificates.schema import FactRecord
from pipeline.prover.derivation import Step
from pipeline.prover.problem import Problem, iter_elementary_parts

_RELATION = "separated"


def _iter_separations(problem: Problem) -> Iterator[Fact]:
    """Yield the elementary separations derived so far."""
    for step in problem.derivation.list_maximal_steps(_RELATION):
        for fact in iter_elementary_parts(step.fact):
            problem.deadline.check()
            yield fact


def apply_graph_axioms(problem: Problem, level: int) -> None:
    """Apply composition and intersection to the separations a ⊥ b | K."""
    derivation = problem.derivation
    for fact in _iter_separations(problem):
        if derivation.fact_count >= derivation.max_fact_count or problem.find_proof():
            return
        for a, b, given in fact.iter_orientations():
            for letter in sorted(set(problem.letters) - a - b):
                d, c = frozenset([letter]), given - {letter}
                rule, condition = ("intersection", c | b) if letter in given else ("composition", c)
                partner, result = make_fact(_RELATION, a, d, condition), make_fact(_RELATION, a, b | d, c)
                if partner in derivation and result not in derivation:
                    derivation.add(Step(rule, result, [derivation.derive(fact), derivation.derive(partner)]))


def _iter_disjunctions(problem: Problem) -> Iterator[tuple[str, tuple[Fact, Fact], tuple[Fact, Fact]]]:
    """Yield instances (rule, premises, alternatives) whose first premise has been derived."""
    for fact in _iter_separations(problem):
        _, a, b, given = fact
        for node in (frozenset([letter]) for letter in sorted(given) if letter.islower()):
            c = given - node
            alternatives = make_fact(_RELATION, a, node, c), make_fact(_RELATION, node, b, c)
            yield "weak_transitivity", (fact, make_fact(_RELATION, a, b, c)), alternatives
        nodes = [frozenset([letter]) for letter in sorted(given)]
        if len(nodes) == 2 and all(map(is_single_node, (a, b, *nodes))):
            alternatives = make_fact(_RELATION, a, b, nodes[0]), make_fact(_RELATION, a, b, nodes[1])
            yield "chordality", (fact, make_fact(_RELATION, nodes[0], nodes[1], a | b)), alternatives


def find_case_split(problem: Problem) -> Step | None:
    """Return a step that concludes "p or q" by weak transitivity or chordality, where neither is derived yet."""
    derivation = problem.derivation
    for rule, premises, alternatives in _iter_disjunctions(problem):
        if all(fact in derivation for fact in premises) and not any(fact in derivation for fact in alternatives):
            details = {"alternative": FactRecord.from_fact(alternatives[1])}
            return Step(rule, alternatives[0], [derivation.derive(fact) for fact in premises], details)
    return None
