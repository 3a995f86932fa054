from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pipeline
from pipeline import InputError, Network, TooLarge
from pipeline.numerics.residue_kernels import PRIME
from pipeline.probability.definitions import check_definitions, check_explaining_away
from pipeline.probability.exact import compute_exact_gap
from pipeline.variables.batch import StatementBatch, enumerate_statements
from tests.models import (
    assert_agrees,
    compute_reference_joint,
    compute_reference_verdicts,
    get_sides,
    small_networks,
    statements,
)
from tests.probability.builders import build_chain, build_pair
from tests.reference import networks
from tests.running import ROOT


@given(small_networks(), st.data())
def test_elimination_agrees_with_the_definition(network, data):
    joint = compute_reference_joint(network)
    for statement in data.draw(st.lists(statements(network.frame), min_size=3, max_size=5)):
        expected, batch = (
            compute_reference_verdicts(network, joint, statement),
            StatementBatch.from_statements([statement], network.frame.index),
        )
        assert_agrees(network.check(statement).as_dict(), expected)
        assert compute_exact_gap(network.batch.get_exact_model(0).compute_sides(batch.get_set_indices(0))) == float(
            expected["gap"]
        )
        assert check_definitions(network.batch, batch).ravel().tolist() == [expected["independent"]] * 4
        a, b, c, d = network.witness(statement, exact=True).factors
        assert (a * b == c * d) == expected["independent"]


@given(small_networks(max_node_count=4))
def test_the_table_of_all_marginals_agrees_with_the_definition(network):
    joint, verdicts = compute_reference_joint(network), list(network.check_all("sets"))
    for verdict in verdicts:
        assert_agrees(verdict.as_dict(), compute_reference_verdicts(network, joint, verdict.statement))
    result = check_definitions(network.batch, enumerate_statements("sets", len(network.frame)))
    assert result[:, 0].tolist() == [[verdict.independent for verdict in verdicts]] * 4


@given(small_networks(), st.data())
def test_marginals_agree_with_the_definition(network, data):
    kept = data.draw(st.lists(st.sampled_from(network.frame.names), min_size=1, unique=True))
    expected = networks.compute_marginal(compute_reference_joint(network), kept)
    exact, floats = network.marginal(kept, exact=True), pipeline.to_xarray(network.marginal(kept))
    for point in exact.frame.iter_points():
        assert exact[point] == expected[frozenset(zip(kept, point))]
        assert abs(floats.sel(dict(zip(kept, point))).item() - exact[point]) < 1e-15


@given(small_networks().filter(lambda network: len(network.frame) > 2))
def test_explaining_away_agrees_with_the_definition(network):
    joint, (a, b, c) = compute_reference_joint(network), network.frame.names[:3]

    def compute_probability(*names):
        return networks.compute_marginal(joint, names)[frozenset((name, "0") for name in names)]

    p = compute_probability
    causes = p(a, c) > p(a) * p(c) and p(b, c) > p(b) * p(c)
    result = check_explaining_away(network.batch, np.array([0]), np.array([[0, 1, 2]], np.int32))
    assert [part[0] for part in result] == [True, causes, causes and p(a, c) * p(b, c) > p(a, b, c) * p(c)]


def test_the_ends_of_a_long_chain_are_dependent():
    network = build_chain(2000)
    assert not network.check("c0 _|_ c1999").independent
    assert network.check("c0 _|_ c1999 | c1000").independent
    assert network.marginal("c1999")["0"] == pytest.approx(48 / 93, abs=1e-13)


def test_sets_are_not_tested_pair_by_pair():
    xor = Network(
        dict.fromkeys("abc", 2),
        {"c": ["a", "b"]},
        {"a": [0.5, 0.5], "b": [0.5, 0.5], "c": [[1, 0], [0, 1], [0, 1], [1, 0]]},
    )
    assert [xor.check(text).independent for text in ("a _|_ c", "b _|_ c", "a, b _|_ c")] == [True, True, False]


@pytest.mark.parametrize("rare", [Fraction(1, 10**9), Fraction(1, 10**400)])
def test_a_copy_of_a_rare_event_is_dependent(rare):
    network = Network({"a": 2, "b": 2}, {"b": ["a"]}, {"a": [1 - rare, rare], "b": [[1, 0], [0, 1]]})
    verdict = network.check("a _|_ b")
    assert not verdict.independent
    assert verdict.gap == pytest.approx(float(2 * rare * (1 - rare)), abs=1e-15)


@pytest.mark.parametrize(
    ("first", "second", "independent"),
    [
        (
            Fraction(1, 10),
            Fraction(1, 10) + Fraction(PRIME, 10**15),
            False,
        ),  # the residue is zero, but the float is not
        (Fraction(1, PRIME), Fraction(2, PRIME), False),  # no residue at all
        (Fraction(1, PRIME), Fraction(1, PRIME), True),
    ],
)
def test_multiples_of_the_prime_fall_back_to_fractions(first, second, independent):
    network = build_pair([0.5, 0.5], [[first, 1 - first], [second, 1 - second]])
    assert network.check("a _|_ b").independent is independent
    assert [verdict.independent for verdict in network.check_all()] == [independent]
    assert check_definitions(network.batch, enumerate_statements("sets", 2)).ravel().tolist() == [independent] * 4
    a, b, c, d = network.witness("a _|_ b").factors
    assert (a * b == c * d) is independent


def test_no_definition_holds_by_default():
    """Neither in a slice whose residue is zero, nor for a statement that is too large."""
    rare, copy = Fraction(PRIME, 10**15), [[[0.5, 0.5]] * 2, [[1, 0], [0, 1]]]
    network = Network(dict.fromkeys("zab", 2), {"b": ["z", "a"]}, {"z": [1 - rare, rare], "a": [0.5, 0.5], "b": copy})
    statement = StatementBatch.from_statements([pipeline.Statement.parse("a _|_ b | z")], network.frame.index)
    assert not check_definitions(network.batch, statement).any()
    network = build_chain(80)
    statement = StatementBatch.from_statements(
        [pipeline.Statement("c0", "c1", network.frame.names[2:])], network.frame.index
    )
    assert not check_definitions(network.batch, statement).any()


@pytest.mark.parametrize("rare", [Fraction(1, 10), Fraction(1, 10**160), Fraction(1, 10**400), Fraction(1, PRIME)])
def test_a_rare_cause_explains_another_away(rare):
    tables = {"a": [rare, 1 - rare], "b": [rare, 1 - rare], "c": [[1, 0], [1, 0], [1, 0], [0, 1]]}
    network = Network(dict.fromkeys("abc", 2), {"c": ["a", "b"]}, tables)
    assert np.all(check_explaining_away(network.batch, np.array([0]), np.array([[0, 1, 2]], np.int32)))


def test_asia_has_the_known_verdict_counts():
    network = pipeline.read_model(ROOT / "data" / "asia.bif")
    verdicts = list(network.check_all())
    assert (len(verdicts), sum(v.separated for v in verdicts), sum(v.independent for v in verdicts)) == (1792, 671, 729)
    assert all(network.check(v.statement).independent == v.independent for v in verdicts)
    assert network.marginal("dysp", exact=True)["yes"] == Fraction("0.4359706")


def test_grid_is_eliminated_within_the_memory_limit():
    side, rng = 14, np.random.default_rng(0)
    parents = {
        f"{i},{j}": [f"{i - 1},{j}"] * (i > 0) + [f"{i},{j - 1}"] * (j > 0) for i in range(side) for j in range(side)
    }
    tables = {
        v: [[p, 1 - p] for p in (Fraction(int(n), 100) for n in rng.integers(1, 100, 2 ** len(node_parents)))]
        for v, node_parents in parents.items()
    }
    network, statement = Network(dict.fromkeys(parents, 2), parents, tables), '"0,0" _|_ "13,13"'
    assert not network.check(statement).independent
    with pipeline.limit(0.05), pytest.raises(TooLarge, match=r"table cells .* raise the limit"):
        network.check(statement)


def test_statement_on_too_many_variables_is_rejected():
    with pytest.raises(TooLarge, match="use fewer variables"):
        build_chain(80).check(pipeline.Statement("c0", "c1", [f"c{i}" for i in range(2, 80)]))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ([[0.5, 0.5]], "shape"),
        ([[0.5, 0.5], [0.2, 0.3]], r"the row \(1\) of 'b' sums to 0.5"),
        ({"0": [1, 0]}, r"the row \(1\) of 'b' is missing"),
        ([[1.5, -0.5], [1, 0]], "negative"),
        ([[float("nan"), 1], [1, 0]], "not a number"),
    ],
)
def test_invalid_table_is_rejected(table, message):
    with pytest.raises(InputError, match=message):
        Network({"a": 2, "b": 2}, {"b": ["a"]}, {"a": [0.5, 0.5], "b": table})


def test_rows_near_one_are_rescaled_exactly_with_one_warning(caplog):
    network = Network({"a": 3, "b": 3}, tables={"a": np.full(3, 0.333, np.float32), "b": [0.33] * 3})
    assert network.tables["a"].rows() == network.tables["b"].rows() == [(Fraction(1, 3),) * 3]
    assert [record.getMessage() for record in caplog.records] == [
        "note: the table of 'a' and 1 more rescaled to sum to 1"
    ]
    assert get_sides(network.check("a _|_ b").statement) == (("a",), ("b",), ())
