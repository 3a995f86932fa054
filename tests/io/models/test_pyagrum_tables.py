"""pyAgrum's computed tables convert to the values that pyAgrum itself uses."""

import numpy as np
import pyagrum
import pytest

import pipeline

AGGREGATORS = ["OR", "AND", "MIN", "MAX", "SUM", "MEDIAN", "AMPLITUDE", "COUNT", "EXISTS", "FORALL"]
WEIGHTED_MODELS = ["NoisyOR", "NoisyORNet", "NoisyORCompound", "NoisyAND", "Logit"]


def assert_same_tables(model):
    network = pipeline.from_pyagrum(model)
    for name, table in network.tables.items():
        for parent_states, row in zip(
            network.frame.select_variables(table.parents).iter_points(), table.rows(), strict=True
        ):
            instantiation = pyagrum.Instantiation(model.cpt(name))
            instantiation.fromdict(dict(zip(table.parents, parent_states)))
            for state, probability in enumerate(row):
                instantiation.chgVal(name, state)
                assert probability == pytest.approx(model.cpt(name).get(instantiation))


@pytest.mark.parametrize("aggregator", AGGREGATORS)
def test_aggregator_converts(aggregator):
    model = pyagrum.fastBN("a[2]; b[3]; c[2]")
    state_count = 2 if aggregator in ("OR", "AND", "EXISTS", "FORALL") else 5
    getattr(model, f"add{aggregator}")(pyagrum.RangeVariable("result", "", 0, state_count - 1))
    for parent in "bca":
        model.addArc(parent, "result")
    assert_same_tables(model)


@pytest.mark.parametrize("model_name", WEIGHTED_MODELS)
def test_weighted_model_converts(model_name):
    model = pyagrum.fastBN("a[2]; b[2]")
    getattr(model, f"add{model_name}")(pyagrum.LabelizedVariable("result", "", 2), 0.1)
    model.addWeightedArc("a", "result", 0.8)
    model.addWeightedArc("b", "result", 0.6)
    assert_same_tables(model)


def test_noisy_or_has_the_probability_of_its_definition():
    model = pyagrum.fastBN("a[2]; b[2]")
    model.addNoisyORNet(pyagrum.LabelizedVariable("result", "", 2), 0.0)
    model.addWeightedArc("a", "result", 0.8)
    model.addWeightedArc("b", "result", 0.6)
    rows = np.array(pipeline.from_pyagrum(model).tables["result"].rows(), float)
    assert rows[-1, 1] == pytest.approx(1 - 0.2 * 0.4)


def test_oversized_aggregator_is_rejected_before_expansion():
    model = pyagrum.BayesNet()
    model.addOR(pyagrum.LabelizedVariable("result", "", 2))
    for index in range(40):
        model.add(f"cause{index}", 2)
        model.addArc(f"cause{index}", "result")
    with pytest.raises(pipeline.TooLarge, match="'result'"):
        pipeline.from_pyagrum(model)
