"""`predict`, the fast path of `ask` on fitted sequences, and evidence that is a set of states or is missing."""

import io
from fractions import Fraction
from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pipeline
from pipeline import Assignment, GeneratingSequence, InputError, Network, Undefined
from pipeline.belief.box_network import MEASURES
from pipeline.stats import prediction
from tests.models import compute_reference_joint, normalize_weights, small_networks, small_sequences
from tests.reference import belief
from tests.running import ROOT, run_command

ASIA_PATH = ROOT / "data/asia.bif"
ASIA = pipeline.read_model(ASIA_PATH)


@st.composite
def box_sequences(draw):
    states = {"A": "01", "B": "012", "C": "01", "D": "01"}
    components = []
    for scope in ["AB", *draw(st.lists(st.sampled_from(["BC", "CA", "DCA", "CD", "BDC", "D"]), max_size=3))]:
        box = st.tuples(*(st.sampled_from(["0", "1", "01", states[name]]) for name in scope))
        sets = [list(product(*sides)) for sides in draw(st.lists(box, min_size=1, max_size=8))]
        masses = normalize_weights([draw(st.integers(1, 3)) for _ in sets])
        components.append(Assignment({name: list(states[name]) for name in scope}, list(zip(sets, masses))))
    return GeneratingSequence(components)


def draw_set_evidence(data, frame):
    return {name: data.draw(st.sets(st.sampled_from(states), min_size=1)) for name, states in frame.items()}


def is_allowed(point, evidence):
    return all(state in evidence[name] for name, state in point)


@settings(max_examples=30)
@given(small_networks(), st.data())
def test_network_conditions_on_sets_of_states(network, data):
    evidence = draw_set_evidence(data, network.frame)
    joint = {point: p for point, p in compute_reference_joint(network).items() if is_allowed(point, evidence)}
    if not any(joint.values()):
        with pytest.raises(Undefined):
            network.ask("A", evidence)
        return
    for rounded, exact in zip(network.ask("A", evidence), network.ask("A", evidence, exact=True)):
        expected = sum(p for point, p in joint.items() if ("A", exact.state["A"]) in point) / sum(joint.values())
        assert (exact.probability, rounded.probability) == (expected, pytest.approx(expected))


@settings(max_examples=80)
@given(st.one_of(box_sequences(), small_sequences("composition", [2, 3, 3, 2])), st.data())
def test_sequence_conditions_on_sets_of_states(sequence, data):
    joint, evidence = compute_reference_joint(sequence), draw_set_evidence(data, sequence.frame)
    names = data.draw(st.lists(st.sampled_from(sequence.frame.names), min_size=1, max_size=2, unique=True))
    if data.draw(st.booleans()):
        evidence |= {name: sequence.frame[name] for name in names}
    e = frozenset(point for point in belief.make_frame(joint.states) if is_allowed(point, evidence))
    if not (total := belief.compute_plausibility(joint, e)):
        with pytest.raises(Undefined):
            sequence.ask(names, evidence)
        return
    for rounded, exact in zip(sequence.ask(names, evidence), sequence.ask(names, evidence, exact=True)):
        a = frozenset(point for point in e if set(exact.state.items()) <= point)
        plausibility, rest = belief.compute_plausibility(joint, a), belief.compute_belief(joint, e - a)
        assert exact.plausibility == plausibility / total
        assert exact.belief == 1 - belief.compute_plausibility(joint, e - a) / total
        assert exact.upper == (plausibility / (plausibility + rest) if plausibility else 0)
        for measure in MEASURES:
            assert getattr(rounded, measure) == pytest.approx(getattr(exact, measure), rel=1e-12, abs=0)


@settings(max_examples=40)
@given(st.one_of(small_networks(), box_sequences(), small_sequences("composition", [2, 2, 2])), st.data())
def test_predict_equals_exact_ask_for_each_row(model, data):
    target, *others = data.draw(st.permutations(model.frame.names))
    rows = [{name: data.draw(st.sampled_from([*model.frame[name], None])) for name in others} for _ in range(3)]
    try:
        model.ask(target)
    except Undefined:
        return
    table = model.predict({name: [row[name] for row in rows] for name in others}, target)
    for row, (_, actual) in zip(rows, table.iterrows(), strict=True):
        try:
            answers = model.ask(target, row, exact=True)
        except Undefined:
            assert actual.isna().all()
            continue
        for answer, measure in product(answers, answers.columns):
            assert actual[f"{measure}_{answer.state[target]}"] == pytest.approx(getattr(answer, measure), abs=1e-14)


def test_fitted_sequence_takes_the_fast_path():
    rows = pipeline.sample(ASIA, 200).astype(object)
    rows.loc[::7, "smoke"] = None
    assert pipeline.fit(rows, graph=ASIA)._engine._box_network


def test_rows_over_the_work_limit_get_the_same_answers(monkeypatch):
    rows = pipeline.sample(ASIA, 20)[["xray", "dysp"]]
    expected = ASIA.predict(rows, "lung")
    monkeypatch.setattr(prediction, "_MAX_ROW_WORK", 4)
    pd.testing.assert_frame_equal(ASIA.predict(rows, "lung"), expected)


@pytest.mark.parametrize("convert", [lambda network: network, Network.to_sequence])
@pytest.mark.parametrize("rare", [Fraction(1, 10**30), Fraction(1, 10**400)])
def test_evidence_that_underflows_is_not_impossible(convert, rare):
    names = [f"x{i}" for i in range(20)]
    tables = dict.fromkeys(names, ((1 - rare, rare), (1 - 2 * rare, 2 * rare))) | {"c": [0.5, 0.5]}
    model = convert(Network(dict.fromkeys(["c", *names], 2), dict.fromkeys(names, ("c",)), tables))
    assert model.predict({name: [1] for name in names}, "c").iloc[0, 1] == pytest.approx(1 / (1 + 2**20))


@pytest.mark.parametrize("marker", [None, np.nan, np.float32("nan"), pd.NA, "?"])
def test_missing_marker_means_unobserved(marker):
    for model in (ASIA, ASIA.to_sequence()):
        assert model.ask("lung", {"dysp": marker, "smoke": "yes"}) == model.ask("lung", {"smoke": "yes"})


def test_state_named_like_a_marker_is_a_state():
    copy = Network({"a": ["?", "NA"], "b": 2}, {"b": ["a"]}, {"a": [0.5, 0.5], "b": [[1, 0], [0, 1]]})
    assert copy.ask("b", {"a": "?"})[0].probability == 1
    table = copy.predict(pd.DataFrame({"a": ["?", "NA", None]}, index=[7, 8, 9]), "b")
    assert table.probability_0.to_dict() == {7: 1, 8: 0, 9: 0.5}
    assert table.prediction.isna().tolist() == [False, False, True]


def test_bad_evidence_is_rejected():
    with pytest.raises(InputError, match="empty set"):
        ASIA.ask("lung", {"smoke": []})
    with pytest.raises(InputError, match="'smoke' has no state 'yess'; did you mean 'yes'"):
        ASIA.predict({"smoke": ["yes", "yess"]}, "lung")
    with pytest.raises(InputError, match="none of the columns"):
        ASIA.predict({"lung": ["yes"], "age": [3]}, "lung")


def test_predict_command_ignores_the_target_and_reports_impossible_rows(tmp_path):
    (tmp_path / "rows.csv").write_text("id,Smoke,lung,tub,either\n1,YES,no,?,\n2,no,no,yes,no\n")
    output = run_command("predict", ASIA_PATH, tmp_path / "rows.csv", "--target", "lung")
    table = pd.read_csv(io.StringIO(output.stdout))
    assert table.iloc[0].tolist() == ["no", pytest.approx(0.1), pytest.approx(0.9)]
    assert table.iloc[1].isna().all()
    assert "1 row with impossible evidence; the first is data row 2" in output.stderr
    assert "lung  probability" in run_command("ask", ASIA_PATH, "lung", "--given", "smoke=yes|no,dysp=?").stdout


@pytest.mark.parametrize(
    "text",
    [
        "smoke,xray\n,\nyes,\n,\n\nno,\n,\n",
        'smoke;xray\r\n"";""\r\nyes;\r\n ; \r\nno;\r\n;',
        "smoke\txray\n\t\nyes\t\n\t\nno\t\n\t\n\n",
        'smoke\n""\nyes\n""\nno\n""\n',
        "smoke\n\nyes\n\nno\n\n",
    ],
)
def test_row_of_empty_cells_gets_a_prediction_so_that_later_rows_stay_aligned(text, tmp_path, caplog):
    (tmp_path / "rows.csv").write_text(text, newline="")
    table = ASIA.predict(tmp_path / "rows.csv", "lung")
    assert table.probability_yes.tolist() == pytest.approx([0.055, 0.1, 0.055, 0.01, 0.055])
    assert "skipped" not in caplog.text
