"""Interoperability with pgmpy, pyAgrum and networkx, through files and through objects."""

from fractions import Fraction
from types import SimpleNamespace

import networkx
import numpy as np
import pyagrum
import pytest
from pgmpy.readwrite import BIFReader, XMLBIFReader

import pipeline
from pipeline import InputError, Network
from pipeline.io.models.files import parse_model, serialize_model
from tests.io.models.examples import GARDEN, GARDEN_NETWORK, NONPORTABLE_NETWORK
from tests.running import ROOT

ASIA = pipeline.read_model(ROOT / "data" / "asia.bif")
SENSORS = pipeline.read_model(ROOT / "data" / "sensors.json")
THIRDS = Network({"a": 2, "b": 2}, {"b": ["a"]}, {"a": ["1/3", "2/3"], "b": [["1/7", "6/7"], ["1/2", "1/2"]]})


def _list_error_bounds(network):
    return [table.error_bounds for table in network.tables.values()]


def _compute_nonzero_cells(network, names):
    cells = network.marginal(names, exact=True).values.astype(float).ravel()
    return cells[cells > 1e-30]


@pytest.mark.parametrize(("suffix", "reader"), [(".bif", BIFReader), (".bifxml", XMLBIFReader)])
@pytest.mark.parametrize("network", [ASIA, THIRDS, NONPORTABLE_NETWORK], ids=["asia", "thirds", "awkward"])
def test_written_network_loads_in_pgmpy_and_pyagrum_and_round_trips(network, suffix, reader, tmp_path):
    pipeline.write_model(network, path := tmp_path / f"model{suffix}")
    restored = pipeline.read_model(path)
    assert restored == network
    assert _list_error_bounds(restored) == _list_error_bounds(network)
    in_pgmpy = reader(str(path)).get_model()  # pgmpy is first, since pyAgrum can hang on an invalid file.
    assert in_pgmpy.check_model()
    for converted in (pipeline.from_pgmpy(in_pgmpy), pipeline.from_pyagrum(pyagrum.loadBN(str(path)))):
        cells = _compute_nonzero_cells(converted, list(in_pgmpy.nodes))
        assert cells == pytest.approx(_compute_nonzero_cells(network, network.frame), rel=1e-6)


def test_plain_networks_need_no_comment():
    assert "//" not in serialize_model(ASIA)
    assert "table 0.7, 0.2, 0.1;" in serialize_model(GARDEN_NETWORK)


def test_fractions_in_comments_are_ignored_after_an_edit():
    text = serialize_model(THIRDS)
    edited = parse_model(text.replace("0.33333333333333333, 0.66666666666666667", "0.25, 0.75"))
    assert edited.tables["a"].rows() == [(0.25, 0.75)]
    assert edited.tables["b"].rows() == THIRDS.tables["b"].rows()
    perturbed = parse_model(text.replace("0.33333333333333333", "0.33333333333333334")).tables["a"]
    assert min(perturbed.error_bounds) > 0
    assert perturbed.rows()[0][0] != Fraction(1, 3)
    assert parse_model(text.replace("1/3 2/3", "1/4 3/4")).tables["a"].rows()[0][0] == Fraction("0." + "3" * 17)


def test_long_decimals_stay_exact_or_keep_their_bounds():
    decimals = ["0.1234567890123456", "0.8765432109876544"]
    network = Network({"a": 2}, {}, {"a": decimals})
    assert _list_error_bounds(parse_model(serialize_model(network))) == [(2.0**-49, 2.0**-49)]
    assert _list_error_bounds(parse_model(serialize_model(network), exact=True)) == [()]
    assert _list_error_bounds(parse_model(serialize_model(network.literally()))) == [()]


def test_fractions_and_quoted_names_in_a_table_still_read():
    assert parse_model(GARDEN.replace("0.7, 0.2", "7/10, 1/5").replace("light", '"light"')) == GARDEN_NETWORK


def test_suffix_selects_the_output_format(tmp_path):
    for model, name in [(ASIA, "a.XML"), (ASIA, "a.bif.gz"), (ASIA, "a"), (SENSORS, "b.txt"), (ASIA.graph, "a.gv")]:
        pipeline.write_model(model, tmp_path / name)
        assert pipeline.read_model(tmp_path / name) == model
    assert (tmp_path / "a.XML").read_text().startswith("<?xml")
    for model, name in [(ASIA, "x.net"), (ASIA, "x.png"), (SENSORS, "x.net"), (ASIA.graph, "x.bif")]:
        with pytest.raises(InputError, match=r"cannot be written as .* end the name in .*\.dot"):
            pipeline.write_model(model, tmp_path / name)
        assert not (tmp_path / name).exists()


@pytest.mark.parametrize("network", [ASIA, GARDEN_NETWORK], ids=["asia", "garden"])
def test_objects_convert_both_ways(network):
    assert pipeline.to_pgmpy(network).check_model()
    assert pipeline.from_pgmpy(pipeline.to_pgmpy(network)) == network
    assert pipeline.from_pyagrum(pipeline.to_pyagrum(network)) == network
    assert pipeline.from_networkx(pipeline.to_networkx(network)) == network.graph


def test_conversion_preserves_names_and_probabilities():
    for converted in (
        pipeline.from_pgmpy(pipeline.to_pgmpy(NONPORTABLE_NETWORK)),
        pipeline.from_pyagrum(pipeline.to_pyagrum(NONPORTABLE_NETWORK)),
    ):
        assert dict(converted.frame) == dict(NONPORTABLE_NETWORK.frame)
    posterior = pyagrum.getPosterior(pipeline.to_pyagrum(ASIA), target="dysp", evs={})
    assert posterior[{"dysp": "yes"}] == pytest.approx(0.4359706)
    assert not pipeline.to_networkx(pipeline.read_model(ROOT / "data" / "sensors.json", "dempster")).is_directed()
    with pytest.raises(InputError, match="got Dag"):
        pipeline.to_pgmpy(SENSORS.graph)
    with pytest.raises(pipeline.Undefined, match="not Bayesian"):
        pipeline.to_pgmpy(SENSORS)


def test_float32_does_not_hide_an_independence(tmp_path):
    table = [[[0.1, 0.9], [0.7, 0.3]], [[0.45, 0.55], [0.55, 0.45]]]  # c is 0 with 0.52 whatever a is
    network = Network({"a": 2, "b": 2, "c": 2}, {"c": ["a", "b"]}, {"a": [0.2, 0.8], "b": [0.3, 0.7], "c": table})
    pipeline.write_model(network, tmp_path / "a.bif")
    assert pipeline.from_pyagrum(pyagrum.loadBN(str(tmp_path / "a.bif"))).check("a _|_ c").independent is True


def test_pyagrum_objects_and_files_give_its_marginals(tmp_path):
    pyagrum.initRandom(1)
    model = pyagrum.fastBN("a[3]->c<-b[4]; c->d")
    restored, posterior = pipeline.from_pyagrum(model), pyagrum.getPosterior(model, target="d", evs={})
    assert np.allclose(restored.marginal("d").values, posterior.toarray())
    for name in ("model.bif", "model.bifxml", "model.net"):
        pyagrum.saveBN(model, str(tmp_path / name))
        assert np.allclose(pipeline.read_model(tmp_path / name).marginal("d").values, posterior.toarray(), atol=1e-5)
    pyagrum.saveBN(model, str(tmp_path / "model.xdsl"))
    with pytest.raises(InputError, match="rows of 'c' is ambiguous"):
        pipeline.read_model(tmp_path / "model.xdsl")
    assert pipeline.from_networkx(networkx.DiGraph([(1, 2), (3, 2)])).separated(1, 3)


def test_pgmpy_tables_may_order_states_differently():
    def make_cpd(variables, states, values):
        return SimpleNamespace(
            variable=variables[0], variables=variables, state_names=dict(zip(variables, states)), values=values
        )

    cpds = [
        make_cpd(["rain"], [["no", "light", "heavy"]], [0.7, 0.2, 0.1]),
        make_cpd(["lawn", "rain"], [["dry", "wet"], ["light", "heavy", "no"]], [[0.4, 0.4, 0.9], [0.6, 0.6, 0.1]]),
    ]
    assert pipeline.from_pgmpy(SimpleNamespace(nodes=["rain", "lawn"], get_cpds=lambda: cpds)) == GARDEN_NETWORK


def test_binary_fractions_are_not_taken_for_rounded_decimals():
    rows = np.array([[333, 691], [335, 689], [334, 690]]) / 1024  # the third is the mean of the others
    tables = {"a": [0.5, 0.5], "b": [[0.5, 0.5, 0], [0, 0, 1]], "c": rows}
    network = Network({"a": 2, "b": 3, "c": 2}, {"b": ["a"], "c": ["b"]}, tables)
    for restored in (
        pipeline.from_pgmpy(pipeline.to_pgmpy(network)),
        pipeline.from_pyagrum(pipeline.to_pyagrum(network)),
    ):
        assert restored == network
        assert restored.check("a _|_ c").independent is True


@pytest.mark.parametrize("convert", [pipeline.from_pgmpy, pipeline.from_pyagrum, pipeline.from_networkx])
def test_object_of_another_type_is_rejected(convert):
    with pytest.raises(InputError, match="got Network"):
        convert(ASIA)
