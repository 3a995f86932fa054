import json
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

import pipeline
from pipeline import InputError, Network, TooLarge, Undefined
from pipeline.cli.ask import app
from pipeline.variables.answers import parse_evidence
from pipeline.variables.frame import Frame
from tests.models import compute_reference_joint, small_networks
from tests.probability.builders import build_chain, build_pair, build_sensors
from tests.running import ROOT

ASIA = ROOT / "data" / "asia.bif"


@given(small_networks(), st.data())
def test_posteriors_agree_with_the_definition(network, data):
    names = st.sampled_from(network.frame.names)
    query = data.draw(st.lists(names, min_size=1, max_size=3, unique=True))
    evidence = {
        name: data.draw(st.sampled_from(network.frame[name])) for name in data.draw(st.lists(names, max_size=4))
    }
    joint = compute_reference_joint(network)

    def compute_probability(*events):
        return sum(value for point, value in joint.items() if all(event.items() <= point for event in events))

    for exact in (False, True):
        if not compute_probability(evidence):
            with pytest.raises(Undefined, match="impossible"):
                network.ask(query, evidence, exact)
            continue
        answers = network.ask(query, evidence, exact)
        assert [tuple(answer.state.values()) for answer in answers] == list(
            network.frame.select_variables(query).iter_points()
        )
        for answer in answers:
            expected = compute_probability(answer.state, evidence) / compute_probability(evidence)
            assert type(answer.probability) is (Fraction if exact else float)
            assert abs(answer.probability - expected) <= (0 if exact else 1e-14 * expected)


def test_large_tables_agree_with_fractions():
    sizes = {"a": 7, "b": 150, "c": 5, "d": 6, "e": 2}
    parents = {"b": ["a"], "c": ["b", "a"], "d": ["c", "b"], "e": ["d", "a"]}
    rng, tables = np.random.default_rng(0), {}
    for name, size in sizes.items():
        tables[name] = rng.multinomial(1000, [1 / size] * size, [sizes[v] for v in parents.get(name, [])]) / 1000
    network = Network(sizes, parents, tables)
    for query, evidence in ((["d", "b", "a"], {"e": 1}), (["a", "c", "d"], {}), (["e"], {"b": 77})):
        floats, exact = (network.ask(query, evidence, exact).columns["probability"] for exact in (False, True))
        assert np.allclose(floats, exact.astype(float), rtol=1e-13, atol=0)


def test_posterior_does_not_underflow_with_thousands_of_observations():
    network = build_sensors(3001)
    balanced = {f"s{i}": int(i < 1500) for i in range(3001)}  # 1,500 for h = 1, and then 1,501 against
    assert network.ask("h", balanced)["0"].probability == pytest.approx(0.9, rel=1e-12)
    assert network.ask("h", balanced, exact=True)["0"].probability == Fraction(9, 10)
    likely, unlikely = network.ask("h", dict.fromkeys(balanced, 0))
    assert likely.probability == 1
    assert abs(unlikely.probability * 9**3001 - 1) < 1e-12
    assert json.loads(unlikely.as_json(), parse_float=Fraction)["probability"] > 0


def test_rare_evidence_is_not_impossible():
    rare = Fraction(1, 10**400)
    network = build_pair([0.5, 0.5], [[1 - rare, rare, 0], [1 - 3 * rare, 3 * rare, 0]])
    assert network.ask("a", {"b": 1})["1"].probability == pytest.approx(0.75, rel=1e-15)
    with pytest.raises(Undefined, match="b = 2 is impossible"):
        network.ask("a", {"b": 2})


def test_impossible_evidence_is_detected_far_from_the_query():
    with pytest.raises(Undefined):
        build_chain(5, ((1, 0), (0, 1))).ask("c0", {"c1": 0, "c3": 0, "c4": 1})


def test_answers_support_indexing_and_printing():
    answers = pipeline.read_model(ASIA).ask(["smoke", "lung"], given={"xray": "yes", "smoke": "yes"})
    assert (len(answers), answers.given) == (4, {"xray": "yes", "smoke": "yes"})
    assert answers["yes", "no"] == answers[{"lung": "no", "smoke": "yes"}] == list(answers)[1]
    assert answers["no", "no"].as_dict() == {"state": {"smoke": "no", "lung": "no"}, "probability": 0.0}
    assert repr(answers).splitlines() == [
        "smoke, lung | xray = yes, smoke = yes",
        "smoke  lung  probability",
        "yes    yes   0.645991",
        "yes    no    0.354009",
        "no     yes   0",
        "no     no    0",
        "probability: given the evidence, by Bayes' rule",
    ]


@pytest.mark.parametrize(
    ("variables", "evidence", "message"),
    [
        ([], None, "at least one variable"),
        (["a", "a"], None, "'a' twice"),
        ("a", {"B": 0}, "did you mean 'b'"),
        ("a", {"b": "maybe"}, "'b' has no state 'maybe'"),
        ("a", ["b"], "must map variables to their states"),
    ],
)
def test_invalid_query_is_rejected(variables, evidence, message):
    with pytest.raises(InputError, match=message):
        build_pair([0.5, 0.5], [[1, 0], [0, 1]]).ask(variables, evidence)


@pytest.mark.parametrize("exact", [False, True])
def test_query_with_too_many_states_is_rejected(exact):
    network = build_chain(80)
    with pytest.raises(TooLarge, match="fewer variables"):
        network.ask(network.frame.names, exact=exact)


def test_evidence_text_may_contain_separators():
    frame = Frame({"x=y": ["(0, 1]", "a=b,c=d"], "x": ["1"]})
    assert parse_evidence(["x=y=(0, 1]", "x = 1", "x=1"], frame) == {"x=y": "(0, 1]", "x": "1"}
    assert parse_evidence(["x=y=a=b,c=d"], frame) == {"x=y": "a=b,c=d"}
    for texts, message in ((["x"], "names no state"), (["x=1", "x=2"], "given twice")):
        with pytest.raises(InputError, match=message):
            parse_evidence(texts, frame)


def test_ask_command_prints_posteriors_and_errors(tmp_path):
    def invoke_ask(*arguments):
        return CliRunner().invoke(app, ["ask", *map(str, arguments)])

    lines = invoke_ask(ASIA, "lung", "--given", "smoke=yes", "--json").stdout.splitlines()
    assert json.loads(lines[0]) == {"state": {"lung": "yes"}, "probability": pytest.approx(0.1)}
    assert json.loads(invoke_ask(ASIA, "lung", "--json", "--exact").stdout.splitlines()[0])["probability"] == "11/200"
    assert "yes   yes  143/250000" in invoke_ask(ASIA, "lung,tub", "--exact").stdout
    assert invoke_ask(ASIA, "xray", "--given", "tub=yes", "--given", "either=no").exception.exit_status == 1
    (tmp_path / "graph.dot").write_text("digraph { a -> b }")
    assert "graph without numbers" in str(invoke_ask(tmp_path / "graph.dot", "a").exception)
