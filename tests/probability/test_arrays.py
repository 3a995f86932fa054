"""Tables given as lists, dicts, and pandas or xarray objects."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from pipeline import InputError, Network

STATES = {"a": ["y", "n"], "b": [1, 0], "c": ["v", "u"]}
FIRST = np.array([[0.1, 0.2], [0.3, 0.4]])
PLAIN = np.stack([FIRST, (1 - FIRST).round(1)], axis=-1)
LABELLED = xr.DataArray(PLAIN, STATES, list(STATES))
SHUFFLED = LABELLED.sortby(list(STATES)).transpose("c", "b", "a")
WIDE = SHUFFLED.to_series().unstack("c")


def build_network(c=PLAIN, a=(0.2, 0.8)):
    return Network(STATES, {"c": ["a", "b"]}, {"a": a, "b": [0.5, 0.5], "c": c})


@pytest.mark.parametrize(
    "table",
    [
        SHUFFLED,
        SHUFFLED.to_series(),
        WIDE,
        {(a, b): row for (b, a), row in WIDE.iterrows()},
        {(a, b): dict(row) for (b, a), row in WIDE.iterrows()},
        [[{"u": u, "v": v} for v, u in rows] for rows in PLAIN],
        pd.DataFrame(PLAIN.reshape(4, 2)),
        xr.DataArray(PLAIN),
    ],
)
def test_labelled_table_is_read_by_label(table):
    assert build_network(table) == build_network()


@pytest.mark.parametrize("row", [{"n": 0.8, "y": 0.2}, pd.Series([*"nnnny"]).value_counts(normalize=True)])
def test_labelled_root_row_is_read_by_label(row):
    assert build_network(a=row).marginal("a", exact=True)["y"] == Fraction(1, 5)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (WIDE.iloc[:3], "nothing is given for"),
        (WIDE.iloc[[0, 1, 2, 3, 3]], "given twice"),
        (WIDE.rename(columns={"u": "w"}), "no state 'w'"),
        (SHUFFLED.to_series().unstack("a"), "transpose"),
        (SHUFFLED.rename(a="d"), "its dimensions are"),
    ],
)
def test_mismatched_labels_are_rejected(table, message):
    with pytest.raises(InputError, match=f"the table of 'c'.*{message}"):
        build_network(table)


def test_set_is_rejected_where_order_matters():
    with pytest.raises(InputError, match="the parents of 'c' must be in order"):
        Network(STATES, {"c": {"a", "b"}})
    with pytest.raises(InputError, match="the states of 'a' must be in order"):
        Network({"a": {"y", "n"}}, tables={"a": [0.2, 0.8]})
    with pytest.raises(InputError, match="the states of a point must be in order"):
        build_network().marginal(["a", "c"])[{"y", "v"}]


def test_marginal_converts_to_an_array():
    assert np.asarray(build_network().marginal(["a", "b"])) == pytest.approx(np.array([[0.1, 0.1], [0.4, 0.4]]))


def test_a_tuple_may_name_one_variable():
    assert Network({("a", 0): 2}, tables={("a", 0): [0.25, 0.75]}).ask(("a", 0))[1].probability == 0.75


def test_ambiguous_default_index_is_rejected():
    row = pd.Series([0.2, 0.8])
    with pytest.raises(InputError, match="may be positions or states of 'b'"):
        Network({"b": [1, 0]}, tables={"b": row})
    assert Network({"b": [1, 0]}, tables={"b": row.rename_axis("b")}).marginal("b")[0] == 0.2


@pytest.mark.parametrize("states", [["true", "false"], ["TRUE", "FALSE"], [True, False], [1, 0], [1.0, 0.0]])
@pytest.mark.parametrize("dtype", [bool, "boolean", float, "Float64", object, "category"])
@pytest.mark.parametrize("true_count", [1, 9])
def test_boolean_or_float_index_is_read_by_label(states, dtype, true_count):
    observations = pd.Series([True] * true_count + [False] * (10 - true_count)).astype(dtype)
    frequencies = observations.value_counts(normalize=True)
    expected = [(Fraction(true_count, 10), Fraction(10 - true_count, 10))]
    assert Network({"a": states}, tables={"a": frequencies}).tables["a"].rows() == expected


def test_boolean_rows_and_columns_are_read_by_label():
    data = pd.DataFrame({"a": [False] * 4 + [True] * 2, "b": [False, False, False, True, True, True]})
    table = pd.crosstab(data["a"], data["b"], normalize="index")
    for converted in (table, table.stack(), table.stack().swaplevel(), table.stack().to_xarray()):
        network = Network(dict.fromkeys("ab", ("true", "false")), {"b": ["a"]}, {"a": [0.5, 0.5], "b": converted})
        assert network.tables["b"].rows() == [(1, 0), (0.25, 0.75)]


@pytest.mark.parametrize("index", [[False, True], [0.0, 1.0]])
def test_boolean_or_float_index_that_names_no_state_is_rejected(index):
    with pytest.raises(InputError, match="'a' has no state"):
        Network({"a": ["yes", "no"]}, tables={"a": pd.Series([0.9, 0.1], index)})
