"""Fitting the tables of a Bayesian network to the complete rows of each family."""

from collections.abc import Iterable, Mapping
from fractions import Fraction
from math import prod
from typing import Any, NamedTuple

import numpy as np

from pipeline.errors import InputError, error_context
from pipeline.io.tabular.dataset import MISSING
from pipeline.numerics.rationals import parse_number
from pipeline.probability.network import Network
from pipeline.probability.table import Table, count_rows
from pipeline.stats.fitting import concatenate_rows, read_tables_by_scope
from pipeline.utils.arguments import validate_arguments
from pipeline.utils.text import pluralize
from pipeline.variables.frame import Frame
from pipeline.variables.statement import join_names


class FamilyUsage(NamedTuple):
    """The data behind one table: its complete and incomplete cases, and the parent states that no case has."""

    family: tuple[str, ...]
    complete_count: int
    incomplete_count: int
    unobserved_state_count: int


class FittedNetwork(Network):
    """A network that was fitted to data.

    Attributes
    ----------
    uses : tuple of FamilyUsage
        The data behind each table.
    """

    def __init__(self, frame: Frame, tables: Mapping[str, Table], uses: Iterable[FamilyUsage]) -> None:
        super().__init__(frame, tables=tables)
        self.uses = tuple(uses)

    def summary(self) -> str:
        """Describe the fit.

        Returns
        -------
        str
            One line for each table, with its number of complete rows and its number of cells.
        """
        lines = []
        for (*parents, name), complete_count, incomplete_count, unobserved_state_count in self.uses:
            condition = f" given {join_names(parents)}" if parents else ""
            line = (
                f"table of {join_names([name])}{condition}: {pluralize(complete_count, 'complete row')} for "
                f"{pluralize(len(self.tables[name].weights), 'cell')}"
            )
            if incomplete_count:
                line += f"; {pluralize(incomplete_count, 'row')} with a missing value left out"
            if unobserved_state_count:
                line += f"; uniform for {pluralize(unobserved_state_count, 'unobserved parent state')}"
            lines.append(line)
        return "\n".join(lines)


@validate_arguments()
def fit_network(*data: Any, graph: Any, prior: float | Fraction | str = 1, **options: Any) -> FittedNetwork:
    """Fit a Bayesian network with a given graph to files or tables.

    Each table uses the rows in which the node and all its parents are observed. An entry is proportional to the number
    of those rows in its cell plus `prior`. It is the posterior mean under a symmetric Dirichlet prior.

    Parameters
    ----------
    *data : paths, tables or results of `read_data`
    graph : Dag, Network or path
        The graph. The states that a network declares are kept, even if no row has them.
    prior : number
        The pseudo-count of each cell. With 0 the entries are relative frequencies, and uniform for parent states that
        no row has.
    **options
        The options of `read_data`, such as `counts` and `missing`.

    Returns
    -------
    FittedNetwork

    Examples
    --------
    >>> from pipeline import Dag
    >>> rows = {"smokes": ["yes", "yes", "no", "no"], "cough": ["yes", "?", "no", "no"]}
    >>> network = fit_network(rows, graph=Dag([("smokes", "cough")]))
    >>> network.ask("cough", given={"smokes": "no"}, exact=True)["yes"].probability
    Fraction(1, 4)
    """
    with error_context("prior"):
        pseudo_count = parse_number(prior)
    if pseudo_count < 0:
        raise InputError(f"prior must be a pseudo-count of at least 0, got {prior}")
    if graph is None:
        raise InputError("graph must be a Dag, a network or a file with one of them, got None")
    pools = read_tables_by_scope(data, None, graph, options)
    frame = Frame({family[-1]: pool[0].frame[family[-1]] for family, pool in pools})
    tables, uses = {}, []
    for family, pool in pools:
        parents, name = family[:-1], family[-1]
        row_count, sizes = count_rows(frame, name, parents), frame.select_variables(family).sizes
        codes, counts = concatenate_rows(family, pool)
        is_complete = (codes != MISSING).all(axis=0)
        cells = np.ravel_multi_index(tuple(codes[:, is_complete]), sizes)
        cell_counts = np.bincount(cells, None if counts is None else counts[is_complete], prod(sizes))
        cell_counts = cell_counts.astype(np.int64).reshape(row_count, -1)
        is_unobserved = ~cell_counts.any(axis=1)
        weights = cell_counts.astype(object) * pseudo_count.denominator + pseudo_count.numerator
        weights[is_unobserved] = 1
        tables[name] = Table(parents, sizes[-1], weights.ravel().tolist())
        complete_count = int(cell_counts.sum())
        incomplete_count = sum(table.case_count for table in pool) - complete_count
        uses.append(FamilyUsage(family, complete_count, incomplete_count, int(is_unobserved.sum())))
    return FittedNetwork(frame, tables, uses)
