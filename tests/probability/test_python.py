"""Networks and their results as Python objects."""

import multiprocessing
import pickle
from fractions import Fraction

import pytest

from pipeline import Network
from pipeline.numerics.residue_kernels import PRIME
from tests.probability.builders import build_chain, build_pair, build_sensors


def test_a_verdict_has_no_truth_value():
    with pytest.raises(TypeError, match=r"\.independent or \.separated"):
        bool(build_chain(2).check("c0 _|_ c1"))


def test_a_marginal_becomes_a_dict():
    marginal = build_chain(2).marginal("c0", exact=True)
    assert dict(marginal) == dict(marginal.items()) == {("0",): Fraction(3, 10), ("1",): Fraction(7, 10)}
    assert ("1" in marginal, "2" in marginal, len(marginal), marginal[{"c0": 1}]) == (True, False, 2, Fraction(7, 10))


def test_networks_and_results_survive_pickling():
    network, large_network = build_pair([0.5, 0.5], [[0.3, 0.7], [0.1 + 0.2, 0.7]]), build_sensors(400)
    answers = large_network.ask("h", {f"s{i}": 0 for i in range(400)})
    results = [network.check("a _|_ b"), network.joint(), network.joint(exact=True), answers, answers["1"]]
    for result in [*results, network.witness("a _|_ b"), network]:
        copy = pickle.loads(pickle.dumps(result))
        assert copy == result
        assert repr(copy) == repr(result)
    assert copy.check("a _|_ b") == results[0]


def test_check_works_in_a_forked_process():
    network, statements = build_chain(30), ["c0 _|_ c29", "c0 _|_ c2 | c1"]
    expected = list(map(network.check, statements))
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert pool.map_async(network.check, statements).get(60) == expected


def test_notebook_html_escapes_names():
    network = Network({"<a>": ["<0>", "1"], "b": 2}, {"b": ["<a>"]}, {"<a>": [0.25, 0.75], "b": [[1, 0], [0, 1]]})
    results_by_fragment = {
        "<svg": network,
        "<td>0.25</td>": network.joint(),
        "Bayes": network.ask("<a>", {"b": 0}),
        "dependent (gap 0.375)": network.check("<a> _|_ b"),
    }
    for expected, result in results_by_fragment.items():
        html = result._repr_html_()
        assert expected in html
        assert "&lt;a&gt;" in html
        assert "<a>" not in html
        assert "<0>" not in html


def test_equality_ignores_variable_order():
    tables = {"a": [0.2, 0.8], "b": [0.5, 0.5]}
    assert Network({"a": 2, "b": 2}, tables=tables) == Network({"b": 2, "a": 2}, tables=tables)


def test_fractions_of_any_length_print():
    network = Network({"a": 2}, tables={"a": [Fraction(1, 10**5000), 1 - Fraction(1, 10**5000)]})
    assert str(network.marginal("a", exact=True)[0]) == "1/1" + "0" * 5000
    assert f"Fraction(1, 1{'0' * 5000})" in repr(network.ask("a", exact=True)[0])


def test_a_tiny_multiple_of_the_prime_is_not_zero():
    rare = Fraction(PRIME, 10**40)
    assert build_pair([rare, 1 - rare], [[1, 0], [0, 1]]).check("a _|_ b").independent is False
