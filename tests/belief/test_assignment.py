"""The short form of sets, and assignments as Python objects."""

import json
import multiprocessing
import pickle
from fractions import Fraction
from itertools import product

import jsonschema
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pipeline
from pipeline import Assignment, GeneratingSequence, InputError
from pipeline.io.models.files import parse_model, serialize_model
from tests.models import assignments
from tests.running import ROOT

STATES = {"a": ["0", "1"], "b": ["x", "y", "z"], "c": [str(n) for n in range(13)]}  # 78 points, in two words
ENTRIES = [
    st.none() | st.sampled_from(states) | st.lists(st.sampled_from(states), min_size=1, max_size=4)
    for states in STATES.values()
]


def expand_box(box):
    selections = (states if e is None else [e] if isinstance(e, str) else e for e, states in zip(box, STATES.values()))
    return set(product(*selections))


@given(st.lists(st.tuples(*ENTRIES), max_size=3))
def test_box_expands_to_all_its_points(boxes):
    m = Assignment(STATES, [(boxes, 1)])
    assert m.focal_sets == {frozenset().union(*map(expand_box, boxes)): 1}
    text = serialize_model(GeneratingSequence([m]))
    assert parse_model(text).components[0] == m


@given(assignments(STATES))
def test_short_form_round_trips(m):
    assert Assignment(STATES, m.list_short_forms()) == m


def test_json_uses_short_form_for_rows_but_not_for_compositions():
    m = Assignment.from_rows({"a": 2, "b": ["x", "y", "z"]}, np.array([[1, -1], [0, 2], [1, -1], [0, 0]]), [1, 1, 2, 0])
    document = json.loads(serialize_model(GeneratingSequence([m])))
    expected = [{"set": [["0", "z"]], "mass": "1/4"}, {"set": [["1", None]], "mass": "3/4"}]
    assert document["sequence"][0]["focal"] == expected
    jsonschema.validate(document, json.loads((ROOT / "pipeline/io/models/sequence.schema.json").read_text()))
    assert "null" not in serialize_model(GeneratingSequence([GeneratingSequence([m]).joint()]))


def test_null_is_distinct_from_the_state_named_none():
    text = '{"variables": {"a": ["None", "x"]}, "sequence": [{"scope": ["a"], "focal": [{"set": [null], "mass": 1}]}]}'
    assert parse_model(text).components[0].mass(["None", "x"]) == 1
    with pytest.raises(InputError, match="could be the state 'None'"):
        Assignment({"a": ["None", "x"]}, [([None], 1)])


@pytest.mark.parametrize(
    ("points", "message"),
    [
        ([("0", [], "1")], "lists no state of 'b'"),
        ([("0", ["x", "w"], None)], "'b' has no state 'w'"),
        ([("0", None)], "one state for each"),
        ({"d": "0"}, "no variable 'd'"),
        ({}, "empty set or the whole frame"),
        ("0", "a list of points"),
    ],
)
def test_invalid_set_raises_input_error(points, message):
    with pytest.raises(InputError, match=f"focal set 1: .*{message}"):
        Assignment(STATES, [(points, 1)])


def test_invalid_rows_raise_input_error():
    with pytest.raises(InputError, match="state index"):
        Assignment.from_rows({"a": 2}, np.array([[2]]), [1])
    with pytest.raises(InputError, match="count"):
        Assignment.from_rows({"a": 2}, np.array([[1]]), [0])


def test_set_functions_accept_events():
    m = Assignment(
        {"cancer": ["no", "yes"], "smoke": 2}, [({"cancer": "yes"}, 0.25), ([("yes", 1)], 0.25), ([{}], 0.5)]
    )
    event = {"cancer": "yes"}
    actual = m.mass(event), m.belief(event), m.commonality(event), m.plausibility(event)
    assert actual == (Fraction(1, 4), Fraction(1, 2), Fraction(3, 4), 1)
    assert m.belief({"cancer": ["no", "yes"], "smoke": 1}) == Fraction(1, 4)


def read_sensors():
    return pipeline.read_model(ROOT / "data" / "sensors.json")


def test_bool_of_verdict_raises_type_error():
    with pytest.raises(TypeError, match=r"\.factorizes, \.non_interactive"):
        bool(read_sensors().check("flow _|_ noise"))


def compute_results(sequence):
    return [sequence.check("flow _|_ noise"), sequence.joint(), sequence.joint().marginal("flow"), sequence.ask("flow")]


def test_results_survive_pickling():
    sequence = read_sensors()
    assert pickle.loads(pickle.dumps(compute_results(sequence))) == compute_results(sequence)
    copy = pickle.loads(pickle.dumps(sequence.marginal("flow")))
    assert copy.focal_sets == sequence.marginal("flow").focal_sets
    assert pickle.loads(pickle.dumps(sequence)) == sequence


def test_deep_fold_pickles_without_recursion():
    m = Assignment({"A": 2}, [([0], 0.5), ([0, 1], 0.5)])
    assert pickle.loads(pickle.dumps(pipeline.dempster(*[m] * 2000))).mass([0, 1]) == Fraction(1, 2**2000)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_worker_returns_equal_results():
    expected = compute_results(read_sensors())
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(compute_results, [read_sensors()]).get(60) == expected


def test_html_repr_escapes_names():
    m = Assignment({"<b>": ["<i>", "y"], "Y": 2}, [({"<b>": "<i>"}, 1)])
    for value in (m, GeneratingSequence([m]), m.check("<b> _|_ Y")):
        assert "&lt;b&gt;" in value._repr_html_()
        assert "<b>" not in value._repr_html_()
        assert "<i>" not in value._repr_html_()


def test_point_is_read_by_label_and_rejected_as_python_set():
    frame = {"x": 2, "y": 2}
    assert Assignment(frame, [([pd.Series({"y": 0, "x": 1})], 1)]).mass([(1, 0)]) == 1
    with pytest.raises(InputError, match="must be in order"):
        Assignment(frame, [([{0, 1}], 1)])


def test_fraction_with_5000_digits_prints():
    rare = Fraction(1, 10**5000)
    m = Assignment({"x": 2}, [([0], rare), ([1], 1 - rare)])
    assert str(m.belief([0])) == "1/1" + "0" * 5000
    assert all(f"Fraction(1, 1{'0' * 5000})" in repr(masses) for masses in (m.focal_sets, m.list_short_forms()))


def test_pickled_batch_excludes_cached_projections():
    batch = read_sensors().joint().batch
    before = pickle.dumps(batch)
    batch.marginal(0b1).bayesian()
    batch.bayesian()
    assert pickle.dumps(batch) == before
