"""`pipeline check` with a formula."""

import json
from string import ascii_lowercase

import pytest

import pipeline
from pipeline.conjectures.formula import Formula
from pipeline.errors import InputError
from pipeline.explain.model_check import check_formula, parse_statement_or_formula
from pipeline.variables.statement import Statement
from tests.running import ROOT

ASIA = ROOT / "data/asia.bif"
TWELVE_LETTERS = f"a _|_ b | Z and c _|_ {', '.join(ascii_lowercase[3:11])} => a _|_ b or d _|_ k"


@pytest.fixture
def run_check(invoke):
    return lambda *arguments: invoke("check", *arguments).stdout


@pytest.mark.parametrize(
    "formula",
    [
        "intersection",
        "I1",
        "a _|_ b | C",
        "not a _|_ b",
        "a _|_ b | C <=> a _|_ b",
        "A _|_ B | C and A _|_ B | C, D => A _|_ D | C or D _|_ B | C",
        "independent(a _|_ b | C) => separated(a _|_ b | C)",
        "separated(a _|_ b | C) => non_interactive(a _|_ b | C)",
        "non_interactive(a _|_ b | C) => rectangular(a _|_ b | C) and factorizes(a _|_ b | C)",
        TWELVE_LETTERS,
    ],
)
def test_each_counterexample_file_of_decide_refutes_its_formula(formula, run_check, tmp_path):
    decisions = pipeline.decide_formula(formula, timeout=120)
    paths = {name: decision.write(tmp_path) for name, decision in decisions.items() if decision.result == "refuted"}
    assert paths
    for relation, path in paths.items():
        records = map(json.loads, run_check(path, formula, "--json").splitlines())
        assert {record["relation"]: record["result"] for record in records}[relation] == "refuted"


def test_output_has_the_letters_and_the_derivation(run_check):
    lines = run_check(ROOT / "data/serial.bif", "a _|_ b | C => a _|_ b", "--relation", "independent").splitlines()
    verdict = check_formula(pipeline.read_model(ROOT / "data/serial.bif"), lines[0])["independent"]
    assert lines[1] == f"  {verdict}"
    assert len(verdict.letters["C"]) == 1
    assert lines[2:] == run_check(ROOT / "data/serial.bif", *verdict.statements).splitlines()


def test_results_without_a_counterexample():
    chain = pipeline.Dag([("u", "v"), ("v", "w")])
    for formula, expected in (
        ("a _|_ b | c => not a _|_ b", "stands"),
        ("a _|_ b => a _|_ c", "untested"),
        ("I1", "untested"),
    ):
        assert check_formula(chain, formula)["separated"].result == expected


def test_verdict_that_holds_only_up_to_rounding_leaves_formula_undecided():
    p, q = (0.4702635075224479, 0.5297364924775521), (0.9956448355104628, 0.004355164489537211)
    m = pipeline.Assignment({"u": 2, "v": 2}, [([(u, v)], p[u] * q[v]) for u in (0, 1) for v in (0, 1)])
    assert check_formula(pipeline.GeneratingSequence([m]), "a _|_ b")["factorizes"].result == "undecided"


def test_statement_about_the_variables_is_never_a_formula():
    dag = pipeline.Dag([("a", "salt and pepper"), ("x => y", "b")])
    for text in "a _|_ b", "salt and pepper _|_ x => y":
        assert isinstance(parse_statement_or_formula(text, dag), Statement)
    assert isinstance(parse_statement_or_formula("(a _|_ b)", dag), Formula)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((ASIA, "a _|_ b"), "in 'a _|_ b'"),
        ((ASIA, "a _|_ b => a _|_"), "column 17 of the formula"),
        ((ASIA, "intersektion"), "intersection"),
        ((ASIA, "factorizes(a _|_ b)"), "no relation 'factorizes'"),
        ((ASIA, "separated(a _|_ b)", "--relation", "separated"), "names its relations"),
        ((ASIA, "--all", "--relation", "separated"), "only to a formula"),
        ((ROOT / "data/sensors.json", "I1", "--relation", "independent"), "needs a Bayesian joint"),
    ],
)
def test_bad_input_is_rejected(arguments, message, run_check):
    with pytest.raises(InputError) as error:
        run_check(*arguments)
    assert message in str(error.value)
