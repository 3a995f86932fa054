"""The oracles of PC-stable: a test on data, a relation of a model, and a table of known outcomes."""

from functools import lru_cache

import numpy as np

from pipeline.belief.criteria import CRITERIA
from pipeline.belief.sequence import GeneratingSequence
from pipeline.errors import InputError
from pipeline.graphs.dag import Graph
from pipeline.numerics.jit import Array
from pipeline.numerics.outcomes import FAILS, HOLDS, TOO_LARGE, WITHIN_ERROR_BOUNDS
from pipeline.probability.network import Network
from pipeline.stats.contingency import RowCounter
from pipeline.stats.pc import Oracle
from pipeline.stats.pc_kernels import look_up_outcomes
from pipeline.stats.significance_kernels import decide_tests
from pipeline.variables.batch import StatementBatch

Model = Network | GeneratingSequence | Graph

_OUTCOMES = {False: FAILS, True: HOLDS, None: WITHIN_ERROR_BOUNDS}
_MAX_BATCH_SIZE = 2**14
_ROWS_PER_QUERY = 2**28  # counting this many rows takes under a second
_SEQUENCE_BATCH_SIZE = 32


@lru_cache(maxsize=8)
def _get_bounds(width: int) -> Array:
    """Return the `bounds` of the largest batch of elementary statements with `width` variables each."""
    return (width * np.arange(_MAX_BATCH_SIZE + 1)[:, None] + np.arange(3)).ravel()


def _convert_to_batch(members: Array) -> StatementBatch:
    count, width = members.shape
    return StatementBatch(members.ravel(), _get_bounds(width)[: 3 * count + 1], count)


def make_test_oracle(counter: RowCounter, test: str, df_rule: str, alpha: float) -> Oracle:
    """Make an oracle that accepts a statement if a test on data gives p > `alpha`.

    The verdict is null if no row has a value for all variables of the statement.

    Parameters
    ----------
    counter : RowCounter
        The rows.
    test : {"calibrated", "g2", "chi2"}
    df_rule : str
        The result of `resolve_df_rule`.
    alpha : float

    Returns
    -------
    Oracle
    """

    def query(models: Array, members: Array) -> Array:
        statements = _convert_to_batch(members)
        scores = counter.score_statements(statements.members, statements.bounds, test, df_rule)
        return decide_tests(np.ascontiguousarray(scores), alpha)

    batch_size = min(_ROWS_PER_QUERY // len(counter.weights) + 1, _MAX_BATCH_SIZE)
    return Oracle(query, len(counter.sizes), batch_size=batch_size)


def make_model_oracle(model: Model, relation: str | None = None) -> Oracle:
    """Make an oracle that checks each statement on a model, exactly.

    Parameters
    ----------
    model : Network, GeneratingSequence or Dag
    relation : str, optional
        "separated" for any model, "independent" for a network, and "factorizes", "non_interactive" or "rectangular" for
        a sequence. The default is "independent" for a network and "factorizes" for a sequence.

    Returns
    -------
    Oracle
    """
    relations = _list_relations(model)
    relation = relations[0] if relation is None else relation
    if relation not in relations:
        raise InputError(f"a {type(model).__name__} has no relation {relation!r}; choose from {', '.join(relations)}")
    names = model.graph.nodes

    def query(models: Array, members: Array) -> Array:
        statements = _convert_to_batch(members)
        if relation == "separated":
            return model.graph.batch.separated(statements)[0].view(np.uint8)
        if isinstance(model, Network):
            outcomes = model.batch.independent(statements)[0][0]
        else:
            outcomes = np.full(len(members), TOO_LARGE, np.uint8)
        for row in np.flatnonzero(outcomes == TOO_LARGE).tolist():  # `check` gives a verdict or names the limit
            outcomes[row] = _OUTCOMES[getattr(model.check(statements.get_statement(row, names)), relation)]
        return outcomes

    return (
        Oracle(query, len(names), batch_size=_SEQUENCE_BATCH_SIZE)
        if relation in CRITERIA
        else Oracle(query, len(names))
    )


def _list_relations(model: Model) -> tuple[str, ...]:
    """Return the relations of `model`, the default first."""
    if isinstance(model, Network):
        return "independent", "separated"
    return (*CRITERIA, "separated") if isinstance(model, GeneratingSequence) else ("separated",)


def make_table_oracle(outcomes: Array, node_count: int) -> Oracle:
    """Make an oracle for many models whose verdicts are already known.

    Parameters
    ----------
    outcomes : (models, statements) uint8 or bool
        The outcomes of all elementary statements, as in `sample.verdicts("elementary")`.
    node_count : int

    Returns
    -------
    Oracle
    """
    if outcomes.shape[1] != node_count * (node_count - 1) * 2**node_count // 8:
        raise InputError(f"outcomes must have a column for each elementary statement on {node_count} variables")
    table = np.ascontiguousarray(outcomes).view(np.uint8)

    def query(models: Array, members: Array) -> Array:
        return look_up_outcomes(table, node_count, models, members)

    return Oracle(query, node_count, len(table), _MAX_BATCH_SIZE, first_quota=16)
