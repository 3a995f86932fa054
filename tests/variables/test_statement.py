import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline import Frame, InputError, Statement, TooLarge
from pipeline.variables.batch import count_statements, enumerate_statements
from pipeline.variables.frame import normalize_name

NAME_STRATEGY = (
    st.text(st.characters(categories=["L", "N", "P", "S", "Zs"]) | st.sampled_from(',|"_⊥'), min_size=1)
    .map(normalize_name)
    .filter(bool)
)


@pytest.mark.parametrize("text", ["A, B _|_ C | D", "A,B⊥C|D", " A ,\u00a0B ⫫ C ∣ D ", 'A, "B" _||_ C | D'])
def test_all_notations_parse_to_the_same_statement(text):
    assert Statement.parse(text) == Statement(["A", "B"], "C", "D")


@given(st.lists(NAME_STRATEGY, min_size=3, max_size=5, unique=True))
def test_statement_round_trips_through_text(variables):
    statement = Statement(variables[0], variables[1], variables[2:])
    assert Statement.parse(str(statement)) == statement


@pytest.mark.parametrize("text", ["A", "A | B", "A _|_", "A _|_ A", "A _|_ B | C | D", 'A _|_ "B', "A _|_ B _|_ C"])
def test_invalid_statement_is_rejected(text):
    with pytest.raises(InputError):
        Statement.parse(text)


@pytest.mark.parametrize(
    ("kind", "variable_count", "count"), [("elementary", 6, 240), ("elementary", 1, 0), ("sets", 4, 55)]
)
def test_each_statement_is_listed_once(kind, variable_count, count):
    statements = enumerate_statements(kind, variable_count)
    unique_statements = {
        (frozenset(map(frozenset, (x, y))), frozenset(z))
        for x, y, z in map(statements.get_set_indices, range(statements.count))
    }
    assert len(unique_statements) == count
    assert statements.count == count
    assert count_statements(kind, variable_count) == count


@pytest.mark.parametrize("variable_count", [40, 100_000])
def test_too_many_statements_are_rejected(variable_count):
    with pytest.raises(TooLarge, match="name or sample"):
        enumerate_statements("elementary", variable_count)


def test_points_are_indexed_with_the_last_variable_fastest():
    frame = Frame({"A": 2, "é": ["x", "y", "z"]})
    assert [frame.encode_point(point) for point in frame.iter_points()] == list(range(6))
    assert frame.decode_point(4) == ("1", "y")


def test_variable_is_found_in_another_unicode_form():
    frame = Frame({"A": 2, "é": 3})
    assert frame.select_variables("e\u0301").names == ("é",)
