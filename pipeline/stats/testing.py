"""Statistical tests of conditional independence on data."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any, overload
from weakref import WeakKeyDictionary

import numpy as np
from scipy.special.cython_special import chdtrc

from pipeline.errors import InputError
from pipeline.io.tabular.dataset import Dataset
from pipeline.numerics.jit import Array
from pipeline.stats.contingency import RowCounter, compute_p_values, resolve_df_rule
from pipeline.stats.scores import Score, Scores, convert_df
from pipeline.utils.arguments import DATA, STATEMENTS, TEXT, diagnose_failure
from pipeline.variables.batch import StatementBatch, enumerate_statements
from pipeline.variables.statement import Statement

_counters: WeakKeyDictionary[Dataset, RowCounter] = WeakKeyDictionary()
_parse_statement = lru_cache(maxsize=4096)(Statement.parse)


@overload
def test(data: Any, statements: Statement | str, test: str = ..., df: str | None = ..., **options: Any) -> Score: ...
@overload
def test(
    data: Any,
    statements: list[Any] | StatementBatch | None = None,
    test: str = ...,
    df: str | None = ...,
    **options: Any,
) -> Scores: ...
def test(
    data: Any, statements: Any = None, test: str = "calibrated", df: str | None = None, **options: Any
) -> Score | Scores:
    """Test conditional independence statements on data.

    A row that lacks a value of a statement's variables is excluded from the test of that statement.

    Parameters
    ----------
    data : path, table or the result of `read_data`
        For many calls, read the data once with `read_data` and pass the result.
    statements : str, Statement or a list of them, optional
        By default, each pair of columns given each subset of the other columns.
    test : {"calibrated", "g2", "chi2"}
        "calibrated" is Pearson's X², scaled to match its exact permutation mean and variance, so that it holds its
        level on sparse tables. "g2" is the likelihood ratio G² and "chi2" is Pearson's X², both uncorrected.
    df : {"adjusted", "nominal"}, optional
        The degrees of freedom of "g2" and "chi2". The default, "adjusted", is the sum over the strata of
        (non-empty rows − 1)(non-empty columns − 1). "nominal" counts all states.
    **options
        The options of `read_data`, such as `counts` and `missing`.

    Returns
    -------
    Score or Scores
        A `Score` for a single statement, and `Scores` otherwise.

    Examples
    --------
    >>> table = {"a": [0] * 10 + [1] * 10, "b": [0] * 8 + [1] * 12}
    >>> score = test(table, "a _|_ b")
    >>> score.rows, round(score.statistic, 3), round(score.df, 3), round(score.p, 4)
    (20, 13.423, 1.06, 0.0003)
    >>> score = test(table, "a _|_ b", test="g2")
    >>> round(score.statistic, 3), score.df, round(score.p, 6)
    (16.912, 1, 3.9e-05)
    """
    try:
        df_rule = resolve_df_rule(test, df)
        if isinstance(statements, (Statement, str)):
            statement = _parse_statement(statements) if isinstance(statements, str) else statements
            if options or not isinstance(data, Dataset):
                data = _read_columns(data, [statement], options)
            return _score_statement(data, statement, test, df_rule)
        parsed = (
            None
            if statements is None or isinstance(statements, StatementBatch)
            else list(map(Statement.parse, statements))
        )
        if options or not isinstance(data, Dataset):
            data = _read_columns(data, parsed, options)
        if parsed is not None:
            statements = StatementBatch.from_statements(parsed, data.frame.index)
        elif statements is None:
            statements = enumerate_statements("elementary", len(data.frame))
        elif len(statements.members) and not 0 <= statements.members.min() <= statements.members.max() < len(
            data.frame
        ):
            raise InputError(f"the statements refer to more variables than the {len(data.frame)} of {data.source}")
        scores = get_counter(data).score_statements(statements.members, statements.bounds, test, df_rule)
        case_counts, statistics, df_values = scores.T
        p_values = compute_p_values(statistics, df_values)
        return Scores(data.frame.names, statements, test, case_counts.astype(np.int64), statistics, df_values, p_values)
    except Exception as error:
        diagnose_failure(
            error, data=(data, DATA), statements=(statements, STATEMENTS), test=(test, TEXT), df=(df, TEXT)
        )
        raise


test.__test__ = False  # type: ignore[attr-defined]  # otherwise pytest collects it wherever it is imported


def validate_test_options(test: str, df: str | None) -> None:
    """Raise InputError if `test` or `df` is unknown, or if they do not go together."""
    resolve_df_rule(test, df)


def list_statement_variables(statements: Iterable[Statement]) -> list[str]:
    """List the variable names in `statements`, with repetitions."""
    return [name for statement in statements for name in statement.x + statement.y + statement.z]


def get_counter(data: Dataset) -> RowCounter:
    """Return the `RowCounter` of `data`, which is built on first use and lives as long as `data`."""
    counter = _counters.get(data)
    if counter is None:
        counter = _counters[data] = RowCounter.from_codes(data.codes, np.array(data.frame.sizes), data.counts)
    return counter


def _read_columns(source: Any, statements: Iterable[Statement] | None, options: dict[str, Any]) -> Dataset:
    """Read only the columns that `statements` name, because the other columns need not be categorical."""
    from pipeline.io.tabular.reading import read_data

    return read_data(source, list_statement_variables(statements or ()) or None, **options)


@lru_cache(maxsize=256)
def _get_bounds(x_count: int, y_count: int, z_count: int) -> Array:
    return np.cumsum([0, x_count, y_count, z_count])


def _score_statement(data: Dataset, statement: Statement, test: str, df_rule: str) -> Score:
    members = np.array(statement.get_member_indices(data.frame.index), np.int32)
    bounds = _get_bounds(len(statement.x), len(statement.y), len(statement.z))
    ((case_count, statistic, df),) = get_counter(data).score_statements(members, bounds, test, df_rule).tolist()
    p = chdtrc(df, statistic) if df else 1.0
    return Score(statement, int(case_count), statistic, convert_df(df, test), p)
