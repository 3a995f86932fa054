"""All models take statements in the same forms, and their results convert to data frames and arrays."""

from fractions import Fraction

import numpy as np
import pytest

import pipeline
from pipeline import Assignment, GeneratingSequence, InputError, Network, TooLarge

COPY = [[0.75, 0.25], [0.25, 0.75]]
CHAIN = Network(dict.fromkeys("abc", 2), {"b": ["a"], "c": ["b"]}, {"a": [0.5, 0.5], "b": COPY, "c": COPY})


@pytest.mark.parametrize(
    ("convert", "column"),
    [
        (lambda network: network, "independent"),
        (lambda network: network.graph, "separated"),
        (Network.to_sequence, "factorizes"),
        (lambda network: network.to_sequence().joint(), "factorizes"),
    ],
)
def test_models_take_the_same_statement_forms(convert, column):
    model = convert(CHAIN)
    assert model.check("a", ["c"], given="b").as_dict() == model.check("a _|_ c | b").as_dict()
    table = model.check_all(["a _|_ c | b", "a, b _|_ c"]).to_pandas()
    assert table[["x", "z", column]].to_numpy().tolist() == [["a", "b", True], ["a, b", "", False]]
    assert model.check_all().to_pandas()[column].sum() == 1
    with pytest.raises(InputError, match=r"statements must be .* got int"):
        model.check_all(3)


def test_answers_convert_to_pandas_and_xarray():
    answers = CHAIN.ask(["a", "c"], {"b": 1})
    assert answers.to_pandas().probability["0", "1"] == pytest.approx(3 / 16)
    assert pipeline.to_xarray(answers).sel(a="0", c="1") == pytest.approx(3 / 16)
    vacuous = pipeline.to_xarray(Assignment({"X": 2}, [([0, 1], 1)]).ask("X"))
    assert vacuous.sel(X="0", measure=["belief", "plausibility"]).values.tolist() == [0, 1]


def test_dense_vector_is_in_binary_order():
    masses = [Fraction(index + 1, 136) for index in range(16)]
    m = Assignment.from_array({"X": 2, "Y": 2}, masses)
    assert (m.mass([]), m.mass([(0, 1)]), m.mass([(0, 0), (1, 0)])) == (masses[0], masses[2], masses[5])
    assert m.to_array(exact=True).tolist() == masses
    assert not Assignment.from_array({"X": 2}, np.array([0, 1 / 3, 0, 2 / 3], np.float32)).exact
    with pytest.raises(InputError, match=r"2\^2 entries"):
        Assignment.from_array({"X": 2}, [0.5, 0.5])
    with pytest.raises(TooLarge):
        Assignment({"X": 100}, [([0], 1)]).to_array()


@pytest.mark.parametrize(
    ("function", "argument", "message"),
    [
        (pipeline.to_xarray, CHAIN, "marginal must be .* got Network"),
        (GeneratingSequence, CHAIN, "components must be .* got Network; use network.to_sequence"),
        (pipeline.to_networkx, "a -> b", "model must be .* got str"),
        (Assignment({"X": 2}, [([0], 1)]).projective, CHAIN, "other must be an Assignment, got Network"),
    ],
)
def test_argument_of_wrong_type_is_named(function, argument, message):
    with pytest.raises(InputError, match=message):
        function(argument)
