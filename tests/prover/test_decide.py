import json
import random
from itertools import combinations, product
from string import ascii_lowercase

import pytest

import pipeline
from pipeline.certificates.facts import convert_atom
from pipeline.conjectures.formula import And, Atom, Formula, Or
from pipeline.conjectures.standard import PROBABILISTIC_RULES, STRUCTURAL_RULES, read_formula
from pipeline.prover.catalogue import load_catalogue
from pipeline.prover.exact_model import ExactModel
from pipeline.prover.graph_model import GraphModel
from pipeline.prover.methods import METHODS
from pipeline.prover.problem import iter_elementary_facts
from tests.running import run_command

NINE_STEP_CHASE = "a _|_ b | c and a _|_ c | b and a _|_ d | c and b _|_ c | a, d and b _|_ d => b _|_ c | a"


def decide(formula, relation=None, timeout=120):
    return pipeline.decide_formula(formula, relation, timeout)[relation]


def make_cycle(letter_count, premise_count=None):
    """Studený's cycle: a ⊥ b | c, a ⊥ c | d, ..., a ⊥ z | b imply a ⊥ c | b."""
    ring = ascii_lowercase[1:letter_count]
    premises = [f"a _|_ {letter} | {following}" for letter, following in zip(ring, ring[1:] + ring[0])]
    return " and ".join(premises[:premise_count]) + " => a _|_ c | b"


def check_with_kernels(decision):
    """Return the verdict on each statement of the formula in the counterexample, read from its file."""
    model, verdicts = decision.counterexample, []
    for atom in read_formula(decision.formula).atoms:
        parts = ([name for letter in part for name in decision.letters[letter]] for part in (atom.x, atom.y, atom.z))
        relation = convert_atom(atom, decision.relation).relation.replace("independent", "factorizes")
        verdicts.append(getattr(model.check(pipeline.Statement(*parts)), relation))
    return verdicts


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("contraction", "proved proved proved proved proved"),
        ("intersection", "refuted refuted refuted refuted proved"),
        ("composition", "refuted refuted refuted refuted proved"),
        ("weak_transitivity", "refuted refuted refuted refuted proved"),
        ("E1", "proved proved refuted proved proved"),
        ("E4", "proved refuted refuted refuted proved"),
        ("I1", "proved refuted refuted refuted proved"),
        ("a _|_ b | c, d => a _|_ b | c, d, E", "refuted refuted refuted refuted refuted"),
        ("A _|_ B, D | C <=> A _|_ B | C, D and A _|_ D | C", "proved proved proved proved proved"),
        ("a _|_ b | C <=> a _|_ b", "refuted refuted refuted refuted refuted"),
        ("a _|_ b or not a _|_ b", "proved proved proved proved proved"),
        ("not a _|_ b", "refuted refuted refuted refuted refuted"),
        (make_cycle(8, 6), "refuted refuted refuted refuted refuted"),
    ],
)
def test_results_for_all_relations(formula, expected):
    decisions = pipeline.decide_formula(formula, timeout=120)
    assert list(decisions) == ["independent", "factorizes", "non_interactive", "rectangular", "separated"]
    assert [decision.result for decision in decisions.values()] == expected.split()


@pytest.mark.parametrize("relation", ["independent", "factorizes", "rectangular", "separated"])
@pytest.mark.parametrize("formula", [make_cycle(5), make_cycle(12), NINE_STEP_CHASE])
def test_hard_rules_are_proved(formula, relation):
    assert decide(formula, relation).result == "proved"


def test_only_probabilistic_rules_need_citation():
    assert {decide(name, "independent").method for name in STRUCTURAL_RULES} == {"entropy"}
    assert {decide(name, "independent").method for name in PROBABILISTIC_RULES} == {"citation"}


def test_citation_applies_under_common_condition():
    formula = "a _|_ b | e and a _|_ b | c, e and c _|_ d | a, e and c _|_ d | b, e => c _|_ d | e"
    assert "This is the rule I1" in decide(formula, "independent").explain()


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("factorizes(A _|_ B | C) => rectangular(A _|_ B | C)", "proved"),
        ("factorizes(A _|_ B) <=> non_interactive(A _|_ B)", "proved"),
        ("separated(A _|_ B | C) => independent(A _|_ B | C)", "proved"),
        ("separated(A _|_ B | C) => factorizes(A _|_ B | C)", "proved"),
        ("factorizes(a _|_ b | C) => non_interactive(a _|_ b | C)", "refuted"),
        ("non_interactive(a _|_ b | C) => factorizes(a _|_ b | C)", "refuted"),
        ("separated(a _|_ b | C) => non_interactive(a _|_ b | C)", "refuted"),
        ("separated(a _|_ b | c) => independent(a _|_ b)", "refuted"),
        ("independent(a _|_ b) => separated(a _|_ b)", "refuted"),
    ],
)
def test_formula_with_named_relations(formula, expected):
    decision = decide(formula)
    assert decision.result == expected
    if expected == "refuted":
        assert check_with_kernels(decision) == [True, False]


@pytest.mark.parametrize("relation", ["independent", "factorizes", "non_interactive", "rectangular"])
def test_counterexample_to_disjunction_is_confirmed_by_kernels(relation):
    assert check_with_kernels(decide("weak_transitivity", relation)) == [True, True, False, False]


def test_dag_counterexample_gives_set_letter_two_nodes():
    decision = decide("a _|_ b and a _|_ b | D => a _|_ D or b _|_ D", "separated")
    assert len(decision.letters["D"]) == 2
    assert check_with_kernels(decision) == [True, True, False, False]


def test_dag_counterexample_has_node_without_letter():
    formula = "a _|_ c and a _|_ d and b _|_ d => a _|_ c | b or b _|_ d | c"
    decision = decide(formula, "separated")
    assert len(decision.counterexample.nodes) == 5
    assert check_with_kernels(decision) == [True, True, True, False, False]


def test_disjunction_of_all_statements_is_refuted():
    statements = [Atom(*map(tuple, fact[1:])) for fact in iter_elementary_facts("", "abcd")]
    decisions = pipeline.decide_formula(" or ".join(map(str, statements)), timeout=120)
    assert {decision.result for decision in decisions.values()} == {"refuted"}


def generate_model(rng, relation, letters):
    """Generate a sparse model, in which many statements hold by coincidence."""
    if relation == "separated":
        edges = frozenset(edge for edge in combinations(letters + "0", 2) if rng.random() < 0.4)
        return GraphModel({node: node for node in letters} | {"0": None}, edges)
    if rng.random() < 0.5:
        catalogue = load_catalogue()
        irreducible = [i for i, entry in enumerate(catalogue.entries) if relation in entry.get("irreducible", ())]
        columns = [*rng.sample(range(4), 4), *rng.choices(range(4), k=len(letters) - 4)]
        return catalogue.load_model(rng.choice(irreducible)).select_columns(dict(zip(letters, columns)))
    points = list(product((0, 1), repeat=len(letters)))
    set_size, set_count = (
        (1, rng.randint(3, 8)) if relation == "independent" else (rng.randint(2, 5), rng.randint(1, 3))
    )
    return ExactModel.from_weighted_sets(letters, [(rng.sample(points, set_size), 1) for _ in range(set_count)])


@pytest.mark.parametrize("relation", ["independent", "factorizes", "non_interactive", "rectangular", "separated"])
def test_formula_that_random_model_refutes_is_never_proved(relation, monkeypatch):
    # The catalogue would otherwise stop the proof methods before they could go wrong.
    monkeypatch.setattr("pipeline.prover.proof_methods.list_unrefuted_facts", lambda problem, facts: facts)
    monkeypatch.setattr("pipeline.prover.proof_methods._INITIAL_CHASE_ROWS", 40)
    proof_methods = [method for method in METHODS if not method.finds_counterexamples]
    monkeypatch.setattr("pipeline.prover.search.METHODS", proof_methods)
    monkeypatch.setattr("pipeline.prover.search.find_graph", lambda *arguments: None)
    rng, tested_count = random.Random(relation), 0
    while tested_count < 18:
        letters = "abcdef"[: 4 + tested_count % 3]
        monkeypatch.setattr("pipeline.prover.decide.LEVELS", range(3 if tested_count in (0, 6) else 1))
        model = generate_model(rng, relation, letters)
        atoms = {True: [], False: []}
        for fact in iter_elementary_facts(relation, letters):
            atoms[model.satisfies(fact)].append(Atom(*(tuple(sorted(part)) for part in fact[1:])))
        if atoms[True] and len(atoms[False]) > 1:
            premises = rng.sample(atoms[True], min(16, len(atoms[True])))
            formula = Formula(And(tuple(premises)), Or(tuple(rng.sample(atoms[False], 2))))
            assert decide(str(formula), relation).result == "open", formula
            tested_count += 1


def test_linear_model_refutes_formula_on_many_letters():
    letters = "abcdefg"
    premises = [f"{letter} _|_ {', '.join(set(letters[:-1]) - {letter})}" for letter in letters[:-1]]
    premises += [f"g _|_ {', '.join(set(letters[:-1]) - {letter})}" for letter in letters[:-1]]
    decision = decide(" and ".join(premises) + " => g _|_ a, b, c, d, e, f", "independent")
    assert (decision.result, decision.method) == ("refuted", "linear")


def test_sat_refutes_formula_beyond_catalogue_and_linear_models(monkeypatch):
    monkeypatch.setattr("pipeline.prover.search.METHODS", [m for m in METHODS if m.name != "catalogue"])
    decision = decide("a _|_ b and a _|_ b | c and c _|_ d | a and c _|_ d | b and a _|_ e => c _|_ d", "rectangular")
    assert decision.method == "sat"
    assert check_with_kernels(decision) == [True] * 5 + [False]


def test_expired_timeout_gives_open_result():
    decision = decide(make_cycle(12), "independent", timeout=1e-9)
    assert (decision.result, decision.as_dict()["timed_out"]) == ("open", True)
    assert str(decision) == "independent: open (the timeout expired)"


def test_check_proof_names_the_rule_that_a_mixed_proof_assumes(invoke, tmp_path):
    path = decide("separated(a _|_ b | C) => factorizes(a _|_ b | C)").write(tmp_path)
    assert "It covers only generating sequences under the rule composition." in invoke("check-proof", path).stdout


def test_memory_limit_stops_method_and_is_reported():
    with pipeline.limit(1):
        decision = decide(NINE_STEP_CHASE, "rectangular")
    assert decision.result == "open"
    assert "The memory limit stopped chase" in decision.explain()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((3,), "formula must be a str, got int"),
        (("I1", "factorises"), "did you mean 'factorizes'"),
        (("I1", None, 0), "timeout must be a positive number"),
        (("I1", None, float("nan")), "timeout must be a positive number"),
        (("separated(a _|_ b)", "separated"), "the formula names its relations"),
        (("independent(a _|_ b) => rectangular(a _|_ b)",), "no model has both relations"),
    ],
)
def test_invalid_argument_is_rejected(arguments, message):
    with pytest.raises(pipeline.InputError, match=message):
        pipeline.decide_formula(*arguments)


def test_command_writes_files_that_other_commands_accept(tmp_path):
    output = run_command("decide", "I1", "--json", "--timeout", 120, "--to", "out", cwd=tmp_path).stdout
    records = {record["relation"]: record for record in map(json.loads, output.splitlines())}
    assert records["independent"]["file"] == "out/independent.proof.json"
    assert records["factorizes"]["letters"] == {"a": ["X1"], "b": ["X2"], "c": ["X3"], "d": ["X4"]}
    assert (
        "which it does not prove: I1" in run_command("check-proof", "out/independent.proof.json", cwd=tmp_path).stdout
    )
    assert "does not factorize" in run_command("check", "out/factorizes.json", "X3 _|_ X4", cwd=tmp_path).stdout
    assert r"$\perp$" in (tmp_path / "out" / "independent.tex").read_text(encoding="utf-8")
    assert "--force" in run_command("decide", "I2", "--to", "out", cwd=tmp_path, status=2).stderr


def test_check_proof_exits_1_for_proof_of_another_relation(tmp_path):
    certificate = json.loads(decide("I1", "independent").certificate) | {"relation": "factorizes"}
    (tmp_path / "proof.json").write_text(json.dumps(certificate))
    assert "do not imply the formula" in run_command("check-proof", tmp_path / "proof.json", status=1).stderr
