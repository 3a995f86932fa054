import numpy as np
import pytest
from pydantic import ValidationError

from pipeline.generators.networks import generate_networks
from pipeline.generators.parameters import BeliefParameters, NetworkParameters
from pipeline.generators.sequences import generate_sequences

# Two values for each key that a setting may ignore.
ALTERNATIVE_VALUES = {
    NetworkParameters: {"edge_probability": (0.2, 0.9), "resolution": (10, 1000)},
    BeliefParameters: {
        "coherence": ("projective", "none"),
        "width": (2, 3),
        "new_variables": (1, 2),
        "resolution": (10, 1000),
        "masses": ("random", "equal"),
    },
}


def generate_as_lists(parameters):
    """Generate models as plain lists. The seed is fixed, so they differ only if a key has an effect."""
    if isinstance(parameters, NetworkParameters):
        networks = generate_networks(parameters, 1, range(20))
        return networks.dags.parents.tolist(), networks.numbers[:, 0].tolist()
    components = generate_sequences(parameters, 1, range(20)).sequences.components
    return [(m.sets.tolist(), np.round(m.masses.floats, 12).tolist()) for m in components]


@pytest.mark.parametrize(
    ("parameters", "values"),
    [
        (NetworkParameters, {}),
        (NetworkParameters, {"nodes": 1}),
        (NetworkParameters, {"max_parents": 0}),
        (NetworkParameters, {"zeros": 0.5}),
        (NetworkParameters, {"zeros": 0.5, "max_states": 3}),
        (BeliefParameters, {}),
        (BeliefParameters, {"rule": "dempster"}),
        (BeliefParameters, {"structure": "free"}),
        (BeliefParameters, {"structure": "network"}),
        (BeliefParameters, {"variables": 3, "width": 3}),
        (BeliefParameters, {"width": 2, "new_variables": 2}),
        (BeliefParameters, {"focal_sets": 1}),
        (BeliefParameters, {"masses": "equal"}),
    ],
)
def test_a_key_is_ignored_exactly_if_it_changes_no_model(parameters, values):
    for key in ALTERNATIVE_VALUES[parameters].keys() - values.keys():
        first, second = (parameters(**values, **{key: value}) for value in ALTERNATIVE_VALUES[parameters][key])
        assert (key in first.find_ignored_keys()) == (generate_as_lists(first) == generate_as_lists(second)), key


@pytest.mark.parametrize(
    ("parameters", "random_parts", "count"),
    [
        (NetworkParameters(), {"graph", "numbers"}, None),
        (NetworkParameters(nodes=4, graphs="all"), {"numbers"}, 543),
        (NetworkParameters(nodes=4, graphs="all", resolution=2), set(), 543),
        (NetworkParameters(graphs="chain"), {"numbers"}, None),
        (NetworkParameters(edges=0), {"numbers"}, None),
        (NetworkParameters(graph="g.dot"), {"numbers"}, None),
        (NetworkParameters(network="n.bif"), set(), None),
        (BeliefParameters(), {"graph", "numbers"}, None),
        (BeliefParameters(structure="star"), {"numbers"}, None),
        (BeliefParameters(sequence="s.json"), set(), None),
        (BeliefParameters(variables=4, structure="free", assignments="all", focal_sets=1), set(), 65_535),
        (BeliefParameters(variables=2, structure="free", assignments="all", focal_sets=2), {"numbers"}, 105),
        (BeliefParameters(variables=2, structure="free", assignments="all", focal_sets=2, masses="equal"), set(), 105),
    ],
)
def test_parameters_report_random_parts_and_enumerated_count(parameters, random_parts, count):
    assert parameters.get_random_parts() == random_parts
    assert parameters.count() == count


@pytest.mark.parametrize("family", ["consonant", "simple"])
def test_correction_names_the_family(family):
    assert family in BeliefParameters(family=family).describe_correction()


@pytest.mark.parametrize(
    ("values", "note"),
    [
        ({"family": "simple"}, "only 2 in each component"),
        ({"family": "bayesian", "focal_sets": 20}, "only 8 in the first component"),
        ({"structure": "network", "focal_sets": 6}, "at most 4"),
    ],
)
def test_unreachable_focal_sets_warns_with_the_reached_count(values, note):
    assert note in BeliefParameters(**values).list_warnings()[0]


def test_defaults_give_no_warning():
    assert BeliefParameters().list_warnings() == []
    assert NetworkParameters().list_warnings() == []


@pytest.mark.parametrize(
    ("parameters", "values", "message"),
    [
        (NetworkParameters, {"network": ""}, "file name is empty"),
        (NetworkParameters, {"graph": " "}, "file name is empty"),
        (BeliefParameters, {"sequence": ""}, "file name is empty"),
        (BeliefParameters, {"density": 0}, "greater than 0"),
        (BeliefParameters, {"assignments": "all"}, "needs structure = 'free'"),
        (BeliefParameters, {"assignments": "all", "structure": "free"}, "fewer variables"),
        (BeliefParameters, {"assignments": "all", "structure": "free", "variables": 10**5}, "fewer variables"),
        (
            BeliefParameters,
            {"assignments": "all", "structure": "free", "variables": 30, "family": "consonant", "focal_sets": 10**4},
            "fewer variables",
        ),
    ],
)
def test_invalid_values_are_rejected(parameters, values, message):
    with pytest.raises(ValidationError, match=message):
        parameters(**values)
