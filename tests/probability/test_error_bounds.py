"""Verdicts on inexact input: never false for an independence, and false for what the bounds cannot explain."""

from fractions import Fraction
from itertools import product

import numpy as np
import pytest

from pipeline import InputError, Network, Statement, read_model, write_model
from pipeline.model_types.network_derivation import confirm_verdict, format_summary, iter_derivation
from pipeline.numerics.outcomes import FAILS, HOLDS, WITHIN_ERROR_BOUNDS
from pipeline.probability import rounding
from pipeline.probability.arrays import undo_float32
from pipeline.probability.table import read_table
from pipeline.variables.batch import StatementBatch
from pipeline.variables.frame import Frame
from tests.probability.builders import build_chain, build_pair

THIRDS = 1 / 3, 2 / 3
NOISY_ROWS = [[0.3, 0.7], [0.1 + 0.2, 0.7]]
COPY_ROWS = [[1, 0], [0, 1]]


def convert_entries(convert):
    return lambda table: np.frompyfunc(convert, 1, 1)(table)


def replace_last_with_remainder(table):
    table = table.copy()
    table[..., -1] = 1
    for state in range(table.shape[-1] - 1):
        table[..., -1] -= table[..., state]
    return table


CONVERSIONS = {
    "float64": lambda table: table,
    "remainder": replace_last_with_remainder,
    "15 digits": convert_entries("{:.15g}".format),
    "remainder with 15 digits": lambda table: convert_entries("{:.15g}".format)(replace_last_with_remainder(table)),
    "float32": lambda table: table.astype(np.float32),
    "float32 remainder": lambda table: replace_last_with_remainder(table.astype(np.float32)),
    "float32 as float64": lambda table: table.astype(np.float32).astype(float),
    "float32 as lists": lambda table: table.astype(np.float32).tolist(),
    "float32 from a library": lambda table: undo_float32(table.astype(np.float32)),
}


def build_hidden_product(rng, convert, exponent):
    """Return a → b, where b is a pair of bits. The first bit, c, is independent of a; the second is not."""
    first_bit = rng.random() ** exponent / 2
    second_bits = rng.random(3) ** exponent / 2
    rows = np.array([np.outer([1 - first_bit, first_bit], [1 - p, p]).ravel() for p in second_bits])
    tables = {"a": convert(rng.dirichlet([1] * 3)), "b": convert(rows), "c": [[1, 0], [1, 0], [0, 1], [0, 1]]}
    return Network({"a": 3, "b": 4, "c": 2}, {"b": ["a"], "c": ["b"]}, tables)


@pytest.mark.parametrize("conversion", CONVERSIONS)
@pytest.mark.parametrize("exponent", [1, 12])  # the second gives very rare states
def test_independence_in_floats_is_never_false(conversion, exponent):
    rng = np.random.default_rng(0)
    networks = [build_hidden_product(rng, CONVERSIONS[conversion], exponent) for _ in range(15)]
    verdicts = [network.check("a _|_ c").independent for network in networks]
    assert False not in verdicts
    assert None in verdicts
    assert [network.literally().check("a _|_ c").independent for network in networks] == list(map(bool, verdicts))
    if exponent == 1:
        assert {network.check("a _|_ b").independent for network in networks} == {False}


def test_remainder_that_should_be_zero_creates_no_dependence():
    remainder = 1 - 0.7 - 0.3
    assert remainder > 0
    tables = {"z": [0.7, 0.3, remainder], "a": [0.5, 0.5], "b": [[[0.5, 0.5]] * 2] * 2 + [COPY_ROWS]}
    network = Network({"z": 3, "a": 2, "b": 2}, {"b": ["z", "a"]}, tables)
    assert network.check("a _|_ b | z").independent is None


def test_negative_remainder_within_rounding_is_read_as_zero():
    remainder = 1 - 0.9 - 0.1
    assert remainder < 0
    table = Network({"a": 3}, tables={"a": [0.9, 0.1, remainder]}).tables["a"]
    assert table.rows() == [(Fraction(9, 10), Fraction(1, 10), 0)]
    with pytest.raises(InputError, match="-1e-12 is negative"):
        Network({"a": 3}, tables={"a": [0.9, 0.1, -1e-12]})


@pytest.mark.parametrize("third", [0.03333333, 0.0333, 0.033, 0.03333334])
def test_rescaled_row_gives_null(third):
    tables = {"a": [0.5, 0.5], "b": [[0.9, third, third, third], [0.9, 0.05, 0.03, 0.02]]}
    tables["c"] = [[0.8, 0.2]] + [[0.1, 0.9]] * 3
    network = Network({"a": 2, "b": 4, "c": 2}, {"b": ["a"], "c": ["b"]}, tables)
    assert network.check("a _|_ c").independent is None
    assert network.check("a _|_ b").independent is False


@pytest.mark.parametrize(("shift", "expected"), [(98, None), (102, False)])
def test_errors_of_many_tables_add_up(shift, expected):
    """Ten noisy copies of a are averaged. Each of the 20 rows may move by 1e-4, and only all together explain it."""
    names = [f"b{i}" for i in range(10)]
    low, high = (Fraction(1, 2) + sign * Fraction(shift, 10**6) for sign in (-1, 1))
    rows = np.array([[high, low], [low, high]]) * Fraction(9999, 10000)
    average = [[1 - Fraction(sum(bits), 10), Fraction(sum(bits), 10)] for bits in product((0, 1), repeat=10)]
    tables = {"a": [0.5, 0.5], "c": average} | dict.fromkeys(names, rows)
    network = Network(dict.fromkeys(tables, 2), {"c": names} | {name: ["a"] for name in names}, tables)
    assert network.check("a _|_ c").independent is expected


def test_verdict_is_false_only_if_no_corner_of_the_bounds_changes_the_sign():
    """In a binary chain a → b → c, the covariance of a and c is the product of the two links' row differences."""
    rng = np.random.default_rng(0)
    verdicts = []
    for _ in range(60):
        firsts = Fraction(3, 10) + rng.integers(-25, 25, (2, 2)).astype(object) * Fraction(1, 10**4)
        links = [[[p * Fraction(999, 1000), (1 - p) * Fraction(999, 1000)] for p in link] for link in firsts]
        tables = {"a": [0.5, 0.5], "b": links[0], "c": links[1]}
        network = Network(dict.fromkeys("abc", 2), {"b": ["a"], "c": ["b"]}, tables)
        smallest_difference = min(abs(p - q) for p, q in firsts)
        expected = True if smallest_difference == 0 else None if smallest_difference <= Fraction(2, 1000) else False
        verdicts.append(network.check("a _|_ c").independent)
        assert verdicts[-1] is expected
    assert {None, False} <= set(verdicts)


def test_null_verdict_is_reported_as_inexact():
    network = build_pair([0.5, 0.5], NOISY_ROWS)
    verdict = network.check("a _|_ b")
    assert (verdict.independent, verdict.exact, network.exact) == (None, False, False)
    assert verdict.as_dict() | {"gap": 0} == {
        **{"x": ["a"], "y": ["b"], "z": [], "separated": False},
        **{"independent": None, "gap": 0, "exact": False},
    }
    assert verdict.gap == pytest.approx(1.4e-17, rel=1e-9, abs=0)
    assert "holds only up to rounding" in format_summary(verdict)
    assert "--exact" in list(iter_derivation(network, verdict))[-1]
    assert confirm_verdict(network, verdict)


def test_literal_copy_has_no_bounds():
    network = build_pair([0.5, 0.5], NOISY_ROWS)
    assert network.literally().exact
    assert network.literally() != network
    assert "exact" not in network.literally().check("a _|_ b").as_dict()


def test_only_the_affected_verdicts_are_null():
    tables = {"a": THIRDS, "b": NOISY_ROWS, "c": [THIRDS, THIRDS[::-1]]}
    network = Network(dict.fromkeys("abc", 2), {"b": ["a"], "c": ["a"]}, tables)
    expected = {"a _|_ b": None, "a _|_ c": False, "b _|_ c | a": True, "b _|_ c": None, "a _|_ b | c": None}
    assert {text: network.check(text).independent for text in expected} == expected
    all_verdicts = {str(verdict.statement): verdict.independent for verdict in network.check_all()}
    assert all_verdicts == expected | {"a _|_ c | b": False}
    outcomes, _ = network.batch.independent(
        StatementBatch.from_statements(list(map(Statement.parse, expected)), network.frame.index)
    )
    assert outcomes[0].tolist() == [WITHIN_ERROR_BOUNDS, FAILS, HOLDS, WITHIN_ERROR_BOUNDS, WITHIN_ERROR_BOUNDS]


@pytest.mark.parametrize(
    ("dtype", "shift", "expected"),
    [
        (np.float64, 1e-16, None),
        (np.float64, 4e-16, None),
        (np.float64, 1e-14, False),
        (np.float64, 1e-12, False),
        (np.float32, 1e-7, None),
        (np.float32, 2e-6, False),
    ],
)
def test_bound_is_a_few_roundings(dtype, shift, expected):
    rows = np.array([THIRDS, (1 / 3 + shift, 2 / 3 - shift)], dtype)
    assert build_pair([0.5, 0.5], rows).check("a _|_ b").independent is expected


@pytest.mark.parametrize("rare", [Fraction(1, 10**20), Fraction(1, 10**400)])
def test_errors_of_other_entries_do_not_explain_an_exact_rare_event(rare):
    assert build_pair([1 - rare, rare], [THIRDS, THIRDS[::-1]]).check("a _|_ b").independent is False
    assert build_pair(THIRDS, [[1 - rare, rare], [1, 0]]).check("a _|_ b").independent is False


@pytest.mark.parametrize(("rare", "expected"), [(1e-13 / 3, False), (1e-20 / 3, None), ("1e-400", None)])
def test_rare_event_below_its_bound_may_be_impossible(rare, expected):
    first = 1 - rare if expected is False else 1
    assert build_pair([first, rare], COPY_ROWS).check("a _|_ b").independent is expected
    assert build_pair(THIRDS, [[first, rare], [1, 0]]).check("a _|_ b").independent is expected


@pytest.mark.parametrize("link", [((0.55, 0.45), (0.48, 0.52)), (THIRDS, (3 / 7, 4 / 7))])
def test_chain_ends_keep_their_exact_gap(link):
    verdict = build_chain(20, link, THIRDS).check("c0 _|_ c19")
    assert verdict.independent is False
    assert verdict.gap == pytest.approx(4 / 9 * abs(link[0][0] - link[1][0]) ** 19, rel=1e-9, abs=0)


@pytest.mark.parametrize(
    ("length", "link"),
    [
        (400, (THIRDS, (3 / 7, 4 / 7))),
        (100, np.float32([THIRDS, (3 / 7, 4 / 7)])),
        (100, ((0.33, 0.66), (0.42, 0.57))),  # each link may change by 22%
        (100, ((0.333, 0.333, 0.333), (0.666, 0.333, 0), (0, 0.111, 0.888))),
    ],
)
def test_ends_of_a_long_inexact_chain_stay_dependent(length, link):
    assert build_chain(length, link, link[0]).check(f"c0 _|_ c{length - 1}").independent is False


@pytest.mark.parametrize("noisy_nodes", [["c20"], ["c10", "c30"]])
def test_chain_with_links_within_their_bounds_is_null(noisy_nodes):
    network = build_chain(40, (THIRDS, (3 / 7, 4 / 7)))
    parents = {name: table.parents for name, table in network.tables.items()}
    network = Network(network.frame, parents, network.tables | dict.fromkeys(noisy_nodes, NOISY_ROWS))
    assert network.check("c0 _|_ c39").independent is None


def test_refactorized_joint_keeps_its_dependences_and_gains_none():
    rng = np.random.default_rng(0)
    parents = {"b": ["a"], "c": ["a"], "d": ["b", "c"], "e": ["d"]}
    tables = {name: rng.dirichlet([1, 1], 2 ** len(parents.get(name, ()))) for name in "abcde"}
    sparse = Network(dict.fromkeys("abcde", 2), parents, tables)
    marginals = [sparse.marginal(list("abcde"[: i + 1])).values for i in range(5)]
    tables = {name: joint / joint.sum(axis=-1, keepdims=True) for name, joint in zip("abcde", marginals)}
    complete = Network(sparse.frame, {name: list("abcde"[:i]) for i, name in enumerate("abcde")}, tables)
    pairs = {(a.independent, b.independent) for a, b in zip(sparse.check_all("sets"), complete.check_all("sets"))}
    assert pairs - {(True, True)} == {(False, False), (True, None)}


@pytest.mark.parametrize("max_cost", [rounding._MAX_COST, 0])  # with and without the search
def test_errors_of_disconnected_and_descendant_tables_are_ignored(monkeypatch, max_cost):
    monkeypatch.setattr(rounding, "_MAX_COST", max_cost)
    shift = Fraction(1, 10**18)
    weak_link = [[0.5, 0.5], [Fraction(1, 2) + shift, Fraction(1, 2) - shift]]
    tables = {"u": THIRDS, "z": NOISY_ROWS, "a": [[0.2, 0.8], [0.6, 0.4]], "b": weak_link}
    tables |= {"child": NOISY_ROWS, "isolated": THIRDS}
    network = Network(dict.fromkeys(tables, 2), {"z": ["u"], "a": ["z"], "b": ["a"], "child": ["b"]}, tables)
    assert network.check("a _|_ b | z, isolated").independent is False
    assert network.check("u _|_ z").independent is None


@pytest.mark.parametrize(("weights", "is_exact"), [(["10", "90"], True), (["0.333", "0.666"], False)])
def test_weights_have_a_sum_error_only_if_they_nearly_sum_to_one(weights, is_exact):
    table = read_table(Frame({"a": 2}), "a", (), weights, weights=True)
    assert (table.error_bounds == ()) is is_exact


def test_short_decimals_are_restored_from_float32():
    rows = [[0.1, 0.9], [0.7, 0.3], [0.3, 0.7], [0.5, 0.5]]
    assert undo_float32(np.float32(rows).astype(float)).tolist() == rows
    assert undo_float32([1 / 3, 1e-300, 0.1]).tolist() == [1 / 3, 1e-300, 0.1]


def test_exact_false_marks_short_decimals_as_inexact():
    tables = {"a": [0.5, 0.5], "b": [[0.5, 0.5, 0], [Fraction(1, 2) + Fraction(1, 10**16), "4999999999999999/1e16", 0]]}
    plain, marked = (Network({"a": 2, "b": 3}, {"b": ["a"]}, tables, exact) for exact in (None, False))
    assert (plain.check("a _|_ b").independent, marked.check("a _|_ b").independent) == (False, None)


@pytest.mark.parametrize("suffix", [".bif", ".xml"])
@pytest.mark.parametrize("exact", [None, True, False])
@pytest.mark.parametrize(
    "row", [[0.33, 0.66], [0.495, 0.495], np.float32([0.1, 0.9]), [0.123456789012345, 0.876543210987655], THIRDS]
)
def test_written_file_keeps_the_bounds(row, exact, suffix, tmp_path):
    tables = {"constant": [1], "a": np.array([row])}
    network = Network({"constant": 1, "a": 2}, {"a": ["constant"]}, tables, exact)
    write_model(network, tmp_path / f"model{suffix}")
    restored = read_model(tmp_path / f"model{suffix}")
    assert restored == network
    assert restored.tables["a"].error_bounds == network.tables["a"].error_bounds


def test_comment_of_version_0_2_marks_entries_as_inexact(tmp_path):
    (tmp_path / "old.bif").write_text(
        "network n {}\nvariable a { type discrete [2] {0, 1}; }\nprobability (a) { table 0.5, 0.5; }\n"
        '// pipeline {"variable": "a", "fractions": "1/2 1/2", "float_born": [1]}\n'
    )
    assert read_model(tmp_path / "old.bif").tables["a"].error_bounds == (0, 2.0**-49)
