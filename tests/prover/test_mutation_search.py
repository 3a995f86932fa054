import psutil
import pytest

import pipeline
from pipeline.certificates.cases import Clause
from pipeline.certificates.facts import make_fact
from pipeline.conjectures.standard import read_formula
from pipeline.explain.model_check import check_formula
from pipeline.prover.deadline import Deadline
from pipeline.prover.decide import decide_at_levels
from pipeline.prover.methods import METHODS, PROOF_LEVELS
from pipeline.prover.mutation_search import search_mutations
from pipeline.prover.problem import Problem

# The letters differ from the catalogue's.
MIXED_FORMULA = (
    "non_interactive(x _|_ y | Z) and rectangular(x _|_ w) => factorizes(x _|_ y | Z) or factorizes(y _|_ Z)"
)


@pytest.fixture
def only_mutations(monkeypatch):
    monkeypatch.setattr("pipeline.prover.search.METHODS", [method for method in METHODS if method.name == "mutation"])


def test_mutation_search_refutes_formula_without_other_methods(only_mutations):
    decision = pipeline.decide_formula(MIXED_FORMULA, timeout=1200)[None]
    assert (decision.result, decision.method) == ("refuted", "mutation")
    assert check_formula(decision.counterexample, MIXED_FORMULA)[None].result == "refuted"


def test_proof_levels_skip_mutation_search(only_mutations):
    assert decide_at_levels(read_formula(MIXED_FORMULA), None, 1200, PROOF_LEVELS)[None].methods_tried == []


def test_child_process_is_stopped_before_the_deadline():
    """The goal is a premise, so only the timeout can end the search."""
    fact = make_fact("factorizes", "a", "b", "c")
    problem = Problem(Clause((fact,), (fact,)), Deadline(1.2))
    children = set(psutil.Process().children())
    search_mutations(problem, 0)
    assert problem.open_goals == [fact]
    assert set(psutil.Process().children()) <= children


def test_memory_limit_stops_mutation_search(only_mutations):
    with pipeline.limit(10):
        assert "The memory limit stopped mutation" in pipeline.decide_formula(MIXED_FORMULA)[None].explain()
