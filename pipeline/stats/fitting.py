"""Fitting a generating sequence to rows with missing values, by Jiroušek's Proposal 7."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from math import prod
from typing import Any, NamedTuple

import numpy as np

from pipeline.belief.assignment import Assignment, apply_to_batches
from pipeline.belief.batch import Assignments
from pipeline.belief.sequence import GeneratingSequence
from pipeline.errors import InputError, TooLarge
from pipeline.graphs.dag import Dag
from pipeline.io.tabular.dataset import MISSING, Dataset, select_code_dtype
from pipeline.io.tabular.labels import normalize_label, sort_labels
from pipeline.numerics.jit import Array
from pipeline.stats.contingency import aggregate_rows
from pipeline.utils.arguments import validate_arguments
from pipeline.utils.text import format_percent, pluralize
from pipeline.variables.frame import Frame, get_variable_indices, validate_names
from pipeline.variables.statement import join_names, parse_names

Scope = tuple[str, ...]
_logger = logging.getLogger("pipeline")


class DataUsage(NamedTuple):
    """The data behind one component: its scope, the source names, and the numbers of cases and missing cells."""

    scope: Scope
    sources: tuple[str, ...]
    rows: int
    missing: int


class FittedSequence(GeneratingSequence):
    """A generating sequence that was fitted to data.

    Attributes
    ----------
    uses : tuple of DataUsage
        The data behind each component.
    """

    def __init__(self, components: Iterable[Assignment], uses: Iterable[DataUsage]) -> None:
        super().__init__(components)
        self.uses = tuple(uses)

    def __reduce__(self) -> tuple[Any, ...]:
        return FittedSequence, (self.components, self.uses)

    def vacuous_masses(self) -> list[float]:
        """Compute the mass that takes the vacuous case of composition, [b] in Jiroušek's Definition 1.

        The earlier components give mass to sets of states of the shared variables. If the next component gives no
        mass to such a set, the set is extended by all states of the new variables. That is the vacuous case.

        Returns
        -------
        list of float
            One mass for each component. The first is 0.
        """

        def compute_masses(*components: Assignments) -> list[float]:
            return [0.0, *(float(mass[0]) for mass in self.to_batch(*components).compute_step_vacuous_masses())]

        return apply_to_batches(compute_masses, self.components)

    def summary(self) -> str:
        """Describe the fit.

        Returns
        -------
        str
            One line for each component, with the number of cells in its table, its numbers of rows and of missing
            cells, and the mass that takes the vacuous case.
        """
        try:
            mass_texts = [
                f"{format_percent(mass)} of the mass takes the vacuous case" for mass in self.vacuous_masses()
            ]
        except TooLarge:
            mass_texts = ["computing the mass that takes the vacuous case exceeds the memory limit"] * len(self.uses)
        lines, earlier_variables = [], set[str]()
        for number, (m, usage, mass_text) in enumerate(zip(self.components, self.uses, mass_texts), 1):
            line = (
                f"component {number} on {join_names(usage.scope)} ({pluralize(prod(m.frame.sizes), 'cell')}): "
                f"{pluralize(usage.rows, 'row')} of {' and '.join(usage.sources)}, "
                f"{pluralize(usage.missing, 'missing cell')}"
            )
            extends_joint = earlier_variables and not earlier_variables.issuperset(usage.scope)
            lines.append(f"{line}; {mass_text}" if extends_joint else line)
            earlier_variables.update(usage.scope)
        return "\n".join(lines)


@validate_arguments()
def fit(*data: Any, scopes: Iterable[Any] | None = None, graph: Any = None, **options: Any) -> FittedSequence:
    """Fit a generating sequence to files or tables that may have missing values.

    A row stands for a set of points: its observed states, combined with all states of its missing values. A component
    pools the rows of every source that has all variables of its scope, and gives each row's set the mass 1/rows.
    Without `scopes` or `graph`, each source gives one component.

    Parameters
    ----------
    *data : paths, tables or results of `read_data`
    scopes : list of lists of str, optional
        The variables of each component.
    graph : Dag, Network or path, optional
        Use the families of this graph as scopes, with parents first. The states that a network declares are kept,
        even if no row has them.
    **options
        The options of `read_data`, such as `counts` and `missing`.

    Returns
    -------
    FittedSequence

    Examples
    --------
    >>> clinic = {"smokes": ["yes", "yes", "no", "no"], "cough": ["yes", "?", "no", "no"]}
    >>> lab = {"cough": ["yes", "no"], "x-ray": ["shadow", "clear"]}
    >>> model = fit(clinic, lab)
    >>> shadow = model.marginal("x-ray")
    >>> shadow.belief(["shadow"]), shadow.plausibility(["shadow"]), model.vacuous_masses()
    (Fraction(1, 4), Fraction(1, 2), [0.0, 0.25])
    """
    pools = read_tables_by_scope(data, scopes, graph, options)
    sequence = FittedSequence([_fit_pool(*pool) for pool in pools], [_describe_usage(*pool) for pool in pools])
    _warn_redundant_components(sequence.uses)
    _warn_sparse_components(sequence, is_from_graph=graph is not None)
    return sequence


def read_tables_by_scope(
    data: Sequence[Any], scopes: Iterable[Any] | None, graph: Any, options: Mapping[str, Any]
) -> list[tuple[Scope, list[Dataset]]]:
    """Return each scope with the tables that have all its variables. `fit` describes the parameters."""
    from pipeline.io.tabular.reading import ReadOptions, read_datasets

    sources = data[0] if len(data) == 1 and isinstance(data[0], list | tuple) else data
    if not sources:
        raise InputError("fit needs at least one file or table")
    if graph is not None and scopes:
        raise InputError("give scopes or a graph, not both")
    requested_scopes, declared_states = (_parse_scopes(scopes), {}) if graph is None else _read_families(graph)
    columns = [name for scope in requested_scopes for name in scope]
    tables = read_datasets(sources, columns or None, ReadOptions(**options))
    tables = [_add_declared_states(table, declared_states) for table in tables]
    if requested_scopes:
        pools = [(scope, _select_tables(scope, tables)) for scope in requested_scopes]
    else:
        pools = [(table.frame.names, [table]) for table in tables]
    _warn_unused_tables(tables, [scope for scope, _ in pools])
    _warn_single_states(tables)
    return pools


def _parse_scopes(scopes: Iterable[Any] | None) -> list[Scope]:
    parsed = []
    for scope in [scopes] if isinstance(scopes, str) else scopes or ():
        parsed.append(
            validate_names(parse_names(scope) if isinstance(scope, str) else scope, "the variables of a scope")
        )
        if not parsed[-1]:
            raise InputError(f"the scope {scope!r} is empty; a scope needs at least one variable")
    return parsed


def _read_families(graph: Any) -> tuple[list[Scope], Mapping[str, Sequence[str]]]:
    """Return the families of a DAG, model or model file in topological order, and the states that it declares."""
    if not hasattr(graph, "graph"):
        from pipeline.io.models.files import read_model

        graph = read_model(graph)
    if not isinstance(dag := graph.graph, Dag):
        raise InputError("graph must be directed: a Dag, a network or a file with one of them")
    families = [(*dag.parents[node], node) for node in dag.topological_order()]
    return families, getattr(graph, "frame", {})


def _merge_states(name: str, observed: Sequence[str], declared: Sequence[str]) -> Sequence[str]:
    """Add to the `observed` states of a variable those `declared` states that occur in no spelling."""
    observed_meanings = {normalize_label(state) for state in observed if state not in declared}
    absent = [state for state in declared if state not in observed and normalize_label(state) not in observed_meanings]
    if not absent:
        return observed
    if len(absent) < len(declared):
        return sort_labels([*observed, *absent])
    # No label is shared, so the data names the states differently, such as 0 and 1 for no and yes.
    if len(observed) < len(declared):
        raise InputError(
            f"the network in graph declares the states {join_names(declared)} for {name!r}, but the data has only "
            f"{join_names(observed)}; use the network's state names in the data, or pass a graph without states "
            "(a .dot file, or network.graph)"
        )
    return observed


def _add_declared_states(table: Dataset, declared_states: Mapping[str, Sequence[str]]) -> Dataset:
    """Return `table` with the declared states that no row has, so that a missing value can stand for them."""
    frame = Frame(
        {name: _merge_states(name, states, declared_states.get(name, ())) for name, states in table.frame.items()}
    )
    if frame.sizes == table.frame.sizes:
        return table
    codes = np.empty(table.codes.shape, select_code_dtype(max(frame.sizes)))
    for variable, (name, old_states) in enumerate(table.frame.items()):
        index_of_state = {state: index for index, state in enumerate(frame[name])}
        new_codes = np.array([*(index_of_state[state] for state in old_states), MISSING], codes.dtype)
        codes[variable] = new_codes[table.codes[variable]]  # MISSING is -1, which selects the last entry
    return replace(table, frame=frame, codes=codes)


def _select_tables(scope: Scope, tables: Sequence[Dataset]) -> list[Dataset]:
    selected = [table for table in tables if set(scope) <= set(table.frame)]
    if not selected:
        raise InputError(f"no file has all of the columns {join_names(scope)}; use scopes that lie within one file")
    return selected


def _describe_usage(scope: Scope, pool: Sequence[Dataset]) -> DataUsage:
    missing_count = sum(table.missing[name] for table in pool for name in scope)
    case_count = sum(table.case_count for table in pool)
    return DataUsage(scope, tuple(table.source for table in pool), case_count, missing_count)


def _warn_unused_tables(tables: Sequence[Dataset], scopes: Sequence[Scope]) -> None:
    for table in tables:
        if not any(set(scope) <= set(table.frame) for scope in scopes):
            _logger.warning("note: %s does not have all columns of any scope, so its rows are not used", table.source)


def _warn_sparse_components(sequence: FittedSequence, is_from_graph: bool) -> None:
    """Warn about the component with the lowest ratio of rows to cells, if it has more cells than rows."""
    cell_counts = [prod(m.frame.sizes) for m in sequence.components]
    sparse = [t for t, usage in enumerate(sequence.uses) if len(usage.scope) > 2 and usage.rows < cell_counts[t]]
    if not sparse:
        return
    t = min(sparse, key=lambda t: sequence.uses[t].rows / cell_counts[t])
    hint = "use --learn to fit smaller components, or name them with --scope or --graph"
    if is_from_graph:
        hint = "use a graph with fewer parents, or fit a network with pseudo-counts (--to FILE.bif)"
    _logger.warning(
        "note: component %d has %s for %s, and a combination of states that no row allows gets plausibility 0; %s",
        t + 1,
        pluralize(sequence.uses[t].rows, "row"),
        pluralize(cell_counts[t], "cell"),
        hint,
    )


def _warn_redundant_components(uses: Sequence[DataUsage]) -> None:
    earlier_variables = set[str]()
    for number, usage in enumerate(uses, 1):
        if earlier_variables.issuperset(usage.scope):
            message = "note: component %d adds no new variable, so its rows have no effect; use --scope to pool rows"
            _logger.warning(message, number)
        earlier_variables.update(usage.scope)


def _warn_single_states(tables: Sequence[Dataset]) -> None:
    """Log each column that has one state and missing values, such as a column of check marks and blanks."""
    message = (
        "note: %s: %r has no state but %r, so its missing values stand for that state too; "
        "if they mean another state, write that state in the file"
    )
    for table in tables:
        for name, states in table.frame.items():
            if len(states) == 1 and table.missing[name]:
                _logger.warning(message, table.source, name, states[0])


def concatenate_rows(scope: Scope, pool: Sequence[Dataset]) -> tuple[Array, Array | None]:
    """Return the (variables, rows) codes of `scope` in all tables, and the count of each row if a table has counts."""
    codes = np.concatenate([table.codes[get_variable_indices(table.frame.index, scope)] for table in pool], axis=1)
    counts = None
    if any(table.counts is not None for table in pool):
        counts = np.concatenate([np.ones(len(table), int) if table.counts is None else table.counts for table in pool])
        if (total := sum(table.case_count for table in pool)) > 2**53:
            raise InputError(f"the pooled counts for {join_names(scope)} add up to {total:,}, and the limit is 2^53")
    return codes, counts


def _fit_pool(scope: Scope, pool: Sequence[Dataset]) -> Assignment:
    codes, counts = concatenate_rows(scope, pool)
    try:
        return fit_component(pool[0].frame.select_variables(scope), codes, counts)
    except TooLarge as error:
        raise TooLarge(
            f"{pool[0].source}: a component on {len(scope)} columns is too large; name smaller ones with --scope or "
            f"--graph, or find them with --learn ({error})"
        ) from None


def fit_component(frame: Frame, codes: Array, counts: Array | None = None) -> Assignment:
    """Fit one assignment, which gives the set of each case the same mass.

    Parameters
    ----------
    frame : Frame
    codes : array of shape (variables, rows)
        State indices, or `MISSING`.
    counts : array of shape (rows,), optional
        The number of cases in each row. The default is 1.

    Returns
    -------
    Assignment
    """
    distinct_codes, case_counts = aggregate_rows(codes, np.array(frame.sizes), counts)
    return Assignment.from_rows(frame, distinct_codes.T, case_counts)
