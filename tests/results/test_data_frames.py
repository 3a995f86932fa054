"""Result collections convert to data frames with a scalar in each cell."""

from pathlib import Path

from pandas.api.types import is_scalar

import pipeline

FORMAT_2 = Path(__file__).parents[1] / "store" / "format-2" / "folder"
FORMULA = "a _|_ b | C => a _|_ b"


def convert_to_flat_table(collection):
    table = collection.to_pandas()
    assert all(map(is_scalar, table.to_numpy().ravel()))
    return table


def test_formula_verdicts():
    verdicts = pipeline.check_formula(pipeline.Dag([("u", "v"), ("v", "w")]), FORMULA)
    assert convert_to_flat_table(verdicts).to_dict("records") == [
        {"formula": FORMULA, "relation": "separated", "result": "refuted", "letters": "a = u, b = w, C = {v}"}
    ]


def test_marginals():
    network = pipeline.Network({"a": 2, "b": 2}, {"b": ["a"]}, {"a": [0.5, 0.5], "b": [[0.25, 0.75], [1, 0]]})
    for marginal in network.joint(), network.joint(exact=True), network.marginal(["b", "a"]):
        assert convert_to_flat_table(marginal).probability.to_dict() == dict(marginal)
    assert network.marginal("b").to_pandas().probability.to_dict() == {"0": 0.625, "1": 0.375}


def test_decisions():
    table = convert_to_flat_table(pipeline.decide_formula(FORMULA, "separated"))
    assert table.result.tolist() == ["refuted"]
    assert table.letters[0].startswith("a = ")


def test_conjectures_and_outcomes():
    conjectures = pipeline.open_results(FORMAT_2)["garden"].conjectures()
    ((name, outcomes),) = conjectures.items()
    table = convert_to_flat_table(outcomes)
    assert list(table) == list(outcomes["independent"].to_dict())
    assert table.refuted.tolist() == [outcome.refuted for outcome in outcomes.values()]
    combined_table = convert_to_flat_table(conjectures)
    assert set(combined_table.pop("conjecture")) == {name}
    assert combined_table.equals(table)
    conjectures.clear()
    assert list(conjectures.to_pandas()) == ["conjecture", *table]


def test_results():
    results = pipeline.open_results(FORMAT_2)
    table = convert_to_flat_table(results).set_index("experiment")
    assert list(table.index) == list(results)
    assert table.models["garden"] == len(results["garden"].dataframe("models"))
