import pickle
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline import Dag, InputError, Statement
from pipeline.variables.batch import StatementBatch, enumerate_statements
from tests.models import edge_sets, get_sides, statements
from tests.reference.networks import is_separated

NAMES = list("ABCDEF")


@given(edge_sets(NAMES), st.lists(statements(NAMES), min_size=5, max_size=10))
def test_each_separation_method_matches_path_enumeration(edges, queries):
    dag, expected = Dag(edges, NAMES), [is_separated(edges, *get_sides(statement)) for statement in queries]
    batch = StatementBatch.from_statements(queries, dag.index)
    assert [dag.separated(*get_sides(statement)) for statement in queries] == expected
    assert [dag.path(statement) is None for statement in queries] == expected
    assert dag.batch.separated(batch)[0].tolist() == expected
    assert [outcomes[0].tolist() for outcomes in dag.batch.check_by_definition(batch)] == [expected, expected]


@given(edge_sets(NAMES[:5]))
def test_bitwise_separation_matches_path_enumeration(edges):
    dag, queries = Dag(edges, NAMES[:5]), enumerate_statements("sets", 5)
    expected = [is_separated(edges, *get_sides(queries.get_statement(row, dag.nodes))) for row in range(queries.count)]
    assert dag.batch.separated(queries)[0].tolist() == expected


@given(edge_sets(NAMES))
def test_topological_order_puts_parents_first(edges):
    order = Dag(edges, NAMES).topological_order()
    assert sorted(order) == NAMES
    assert all(order.index(a) < order.index(b) for a, b in edges)


def test_separation_works_on_chain_of_100_000_nodes():
    dag = Dag([*pairwise(range(100_000)), ("other", 0), ("third", 0)])
    assert not dag.separated(0, 99_999)
    assert dag.separated(0, 99_999, given=[500])
    assert dag.separated("other", "third")
    assert not dag.separated("other", "third", given=99_999)


def test_cycles_and_invalid_names_are_rejected():
    with pytest.raises(InputError, match="cycle"):
        Dag([("a", "b"), ("b", "a")])
    with pytest.raises(InputError, match="did you mean 'smoke'"):
        Dag([("smoke", "lung")]).separated("smok", "lung")
    with pytest.raises(InputError, match="disjoint"):
        Dag([("a", "b")]).separated("a", "b", given="a")


def test_separated_accepts_iterators():
    assert Dag([("a", "b"), ("b", "c")]).separated(iter(["a"]), iter(["c"]), given=(name for name in [" b"]))


def test_equal_graphs_are_equal_in_any_order():
    dag = Dag([("a", "c"), ("b", "c")], ["d"])
    same = Dag([("b", "c"), ("a", "c"), ("a", "c")], list("dcba"))
    assert dag == same == pickle.loads(pickle.dumps(dag))
    assert len({dag, same, Dag(dag.edges), Dag([("c", "a"), ("b", "c")], ["d"])}) == 3
    assert dag != "a"


def test_separated_accepts_statements_and_empty_sets():
    dag = Dag([("a", "b"), ("c", "b")])
    assert dag.separated("a _|_ c")
    assert dag.separated("a", "c", given=None)
    assert not dag.separated("a _|_ c | b")
    assert not dag.separated(Statement("a", "c", "b"))
    assert dag.separated([], "b")
    assert dag.separated("a", set(), given="b")
    with pytest.raises(InputError, match="no variable 'e'"):
        dag.separated([], "e")
    with pytest.raises(InputError, match="give x and y"):
        dag.separated("a _|_ c", given="b")


def test_tuple_is_read_as_node_if_graph_has_it():
    grid = Dag([((0, 0), (0, 1)), ((0, 1), (1, 1))])
    assert grid.separated((0, 0), (1, 1), given=(0, 1))
    assert grid.separated([(0, 0)], {(1, 1)}, [(0, 1)])
    assert not grid.separated((0, 0), (1, 1))
    assert Dag([("a", "c")], ["b", ("a", "b")]).separated(("a", "b"), "c")


@given(edge_sets(NAMES[:4]))
def test_check_all_matches_check_and_reference(edges):
    dag = Dag(edges, NAMES[:4])
    verdicts = list(dag.check_all())
    assert len(verdicts) == 24
    for verdict in verdicts:
        assert verdict == dag.check(str(verdict.statement))
        assert verdict.separated == is_separated(edges, *get_sides(verdict.statement))


@pytest.mark.parametrize("edges", [{"ab": ["c"]}, ["ab"], [("a", "b", "c")], [{"a", "b"}]])
def test_edge_that_is_not_ordered_pair_is_rejected(edges):
    with pytest.raises(InputError, match="an edge"):
        Dag(edges)
