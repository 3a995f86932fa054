"""Learning a graph from data or from a model."""

import logging
from collections.abc import Callable
from dataclasses import replace
from numbers import Integral, Real
from os import PathLike
from time import monotonic
from typing import Any

import numpy as np

from pipeline.belief.assignment import Assignment
from pipeline.belief.sequence import GeneratingSequence
from pipeline.errors import InputError
from pipeline.graphs.cpdag import Cpdag
from pipeline.io.tabular.dataset import Dataset
from pipeline.stats.contingency import resolve_df_rule
from pipeline.stats.oracles import Model, make_model_oracle, make_test_oracle
from pipeline.stats.pc import DEFAULT_MAX_TESTS, Oracle, Progress, run_pc
from pipeline.stats.testing import get_counter
from pipeline.utils.arguments import DATA_OR_MODEL, validate_arguments
from pipeline.utils.text import pluralize

DEFAULT_ALPHA = 0.05
PROGRESS_INTERVAL = 5.0  # in seconds
_logger = logging.getLogger("pipeline")


@validate_arguments(source=DATA_OR_MODEL)
def learn_structure(
    source: Any,
    alpha: float | None = None,
    test: str | None = None,
    df: str | None = None,
    *,
    max_given: int | None = None,
    relation: str | None = None,
    max_tests: int = DEFAULT_MAX_TESTS,
    quiet: bool = False,
    **options: Any,
) -> Cpdag:
    """Learn the equivalence class of a graph by PC-stable (Colombo and Maathuis, 2014) with Meek's rules.

    The result depends neither on the order of the columns nor on that of the rows, and has no directed cycle.

    Parameters
    ----------
    source : path, table, result of `read_data`, Network, GeneratingSequence or Dag
        For data, each statement is tested. For a model, it is checked exactly. A path is read as a model if it has the
        suffix of a model format other than .csv and .tsv, or if `relation` is given.
    alpha : float, optional
        For data: an edge is removed if a test gives p > alpha. The default is 0.05.
    test, df : str, optional
        For data: as for `pipeline.test`. The default test is "calibrated".
    max_given : int, optional
        The maximum size of a conditioning set.
    relation : str, optional
        For a model: "separated", "independent" (the default for a network), "factorizes" (the default for a sequence),
        "non_interactive" or "rectangular".
    max_tests : int
        The maximum number of statements to test.
    quiet : bool
        Whether to suppress the progress that is logged every five seconds.
    **options
        For data: the options of `read_data`, such as `counts` and `missing`.

    Returns
    -------
    Cpdag
        The lists `directed` and `undirected` have its edges. `draw` shows it, and `fit` takes it as `graph`.

    Raises
    ------
    TooLarge
        If more than `max_tests` tests are needed.

    Examples
    --------
    >>> table = {"rain": [0, 0, 1, 1], "sprinkler": [0, 1, 0, 1], "lawn": [0, 1, 1, 1], "days": [60, 20, 30, 10]}
    >>> learn_structure(table, counts="days").directed
    [('rain', 'lawn'), ('sprinkler', 'lawn')]
    """
    if max_given is not None:
        _validate_count("max_given", max_given, 0)
    _validate_count("max_tests", max_tests, 1)
    if (model := _load_model(source, relation)) is None:
        names, oracle = _make_data_oracle(source, alpha, test, df, options)
    else:
        data_options = {"alpha": alpha, "test": test, "df": df, **options}
        if unused := [name for name, value in data_options.items() if value is not None]:
            raise InputError(f"{unused[0]} applies only to data, but the source is a model, which is checked exactly")
        names, oracle = model.graph.nodes, make_model_oracle(model, relation)
    on_progress = None if quiet else _make_progress_logger(max_tests)
    learned = run_pc(_sort_nodes(oracle, names), max_given, max_tests, on_progress)
    return Cpdag.from_edge_types(sorted(names), learned.edge_types[0], int(learned.null_counts[0]))


def _validate_count(name: str, value: Any, minimum: int) -> None:
    if not isinstance(value, Integral) or int(value) < minimum:
        raise InputError(f"{name} must be an integer of at least {minimum}, got {value!r}")


def _load_model(source: Any, relation: str | None) -> Model | None:
    """Return the model that `source` is or names, or None if it is data."""
    if isinstance(source, Model):
        return source
    if isinstance(source, Assignment):
        return GeneratingSequence([source])
    if isinstance(source, str | PathLike):
        from pipeline.io.models.files import has_model_suffix, read_model

        if has_model_suffix(source):
            return read_model(source)
        if relation is not None:
            try:
                return read_model(source)
            except InputError as error:
                raise InputError(f"relation applies only to a model, and reading one failed: {error}") from None
    if relation is not None:
        raise InputError("relation applies only to a model, but the source is data; remove it to test the data")
    return None


def _make_data_oracle(
    source: Any, alpha: Any, test: str | None, df: str | None, options: dict[str, Any]
) -> tuple[tuple[str, ...], Oracle]:
    """Read `source`, and return its variable names and the oracle of the test."""
    alpha = DEFAULT_ALPHA if alpha is None else alpha
    if not isinstance(alpha, Real) or not 0 < float(alpha) < 1:
        raise InputError(f"alpha must be a number between 0 and 1, got {alpha!r}")
    test = "calibrated" if test is None else test
    df_rule = resolve_df_rule(test, df)
    if options or not isinstance(source, Dataset):
        from pipeline.io.tabular.reading import read_data

        source = read_data(source, **options)
    if len(source.frame) < 2:
        raise InputError(
            f"{source.source} has one column, but learning needs two; if it has more, give the --separator, and if it "
            "is a model, give the --relation"
        )
    return source.frame.names, make_test_oracle(get_counter(source), test, df_rule, float(alpha))


def _sort_nodes(oracle: Oracle, names: tuple[str, ...]) -> Oracle:
    """Renumber the nodes by name, so that rounding and the test count do not depend on the column order."""
    order = np.array(sorted(range(len(names)), key=names.__getitem__), np.int32)
    return replace(oracle, query=lambda models, members: oracle.query(models, order.take(members)))


def _make_progress_logger(max_tests: int) -> Callable[[Progress], None]:
    next_time = monotonic() + PROGRESS_INTERVAL

    def log_progress(progress: Progress) -> None:
        nonlocal next_time
        if monotonic() >= next_time:
            next_time = monotonic() + PROGRESS_INTERVAL
            _logger.warning(
                f"learning: {pluralize(progress.edge_count, 'edge')}, conditioning sets of size {progress.depth}, "
                f"{progress.test_count:,} of at most {max_tests:,} tests"
            )

    return log_progress
