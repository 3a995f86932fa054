"""The registry of methods, in the order in which each level of effort runs them."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from pipeline.errors import TooLarge
from pipeline.prover import proof_methods
from pipeline.prover.catalogue import CATALOGUE_LETTER_COUNT, is_in_catalogue_range, search_catalogue
from pipeline.prover.embedding import search_catalogue_embeddings, search_linear_models
from pipeline.prover.graph_axioms import apply_graph_axioms
from pipeline.prover.mutation_search import can_search_mutations, search_mutations
from pipeline.prover.problem import Problem
from pipeline.prover.set_search import search_single_sets

LEVELS = range(10)
PROOF_LEVELS = LEVELS[:-1]  # the last level has only the mutation search, which proves nothing


class Method(NamedTuple):
    """A way to prove or refute goals. `run` takes the problem and the level of effort."""

    name: str
    run: Callable[[Problem, int], None]
    is_applicable: Callable[[Problem], bool]
    finds_counterexamples: bool = False
    levels: range = PROOF_LEVELS


def _make_goal_test(*relations: str) -> Callable[[Problem], bool]:
    return lambda problem: any(map(problem.has_goal, relations))


def _exceeds_catalogue(problem: Problem) -> bool:
    """On up to four letters, the catalogue already has all structures of distributions and of single focal sets."""
    return len(problem.letters) > CATALOGUE_LETTER_COUNT and "separated" not in problem.relations


_has_belief_goal = _make_goal_test("factorizes", "non_interactive", "rectangular")
_has_probabilistic_goal = _make_goal_test("independent", "separated")

METHODS = (
    Method("axioms", proof_methods.apply_axioms, lambda problem: True),
    Method("catalogue", search_catalogue, is_in_catalogue_range, finds_counterexamples=True, levels=LEVELS[:1]),
    Method("graph axioms", apply_graph_axioms, lambda problem: "separated" in problem.relations),
    Method("chase", proof_methods.apply_chase, _has_belief_goal),
    Method("entropy", proof_methods.apply_entropy, _has_probabilistic_goal),
    Method("citation", proof_methods.apply_citations, _has_probabilistic_goal),
    Method("commonality", proof_methods.apply_commonality, _make_goal_test("non_interactive")),
    Method("copy", proof_methods.apply_copy, _make_goal_test("independent", "factorizes", "non_interactive")),
    Method("entropy", proof_methods.apply_projection_entropy, _make_goal_test("factorizes")),
    Method(
        "catalogue",
        search_catalogue_embeddings,
        _exceeds_catalogue,
        finds_counterexamples=True,
        levels=PROOF_LEVELS[1:],
    ),
    Method("linear", search_linear_models, _exceeds_catalogue, finds_counterexamples=True),
    Method(
        "sat",
        search_single_sets,
        lambda problem: _exceeds_catalogue(problem) and _has_belief_goal(problem),
        finds_counterexamples=True,
    ),
    Method("mutation", search_mutations, can_search_mutations, finds_counterexamples=True, levels=LEVELS[-1:]),
)


def run_methods(problem: Problem, methods: Iterable[Method], level: int) -> None:
    """Run the methods until a goal is proved, all goals are refuted, or no method has new facts to work with."""
    selected = [method for method in methods if level in method.levels]
    fact_counts: dict[Method, int] = {}  # when each method last started
    while pending := [
        method
        for method in selected
        if method not in fact_counts
        or (not method.finds_counterexamples and fact_counts[method] < problem.derivation.fact_count)
    ]:
        for method in pending:
            if not problem.open_goals or problem.find_proof():
                return
            fact_counts[method] = problem.derivation.fact_count
            if method.is_applicable(problem):
                _run_method(problem, method, level)


def _run_method(problem: Problem, method: Method, level: int) -> None:
    open_goal_count = len(problem.open_goals)
    problem.method_notes.setdefault(method.name, "")
    try:
        method.run(problem, level)
    except TooLarge as error:
        problem.method_notes[method.name] = str(error)
    if len(problem.open_goals) < open_goal_count:
        problem.counterexample_method = method.name
