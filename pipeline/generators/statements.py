"""Choosing the statements that a study checks on its models."""

import numpy as np

from pipeline.generators import statement_kernels
from pipeline.generators.statement_kernels import MAX_GIVEN
from pipeline.graphs.batch import Dags
from pipeline.numerics.jit import Array
from pipeline.utils.limits import check_memory_limit
from pipeline.variables.batch import StatementBatch, enumerate_statements

_MAX_TESTED_NODES = 64
_MAX_JOINT_BITS = 16  # log2 of the largest joint for which all of y is tested
_SAMPLED_Y_SIZE = 3  # the number of variables in y for larger joints


def choose_statements(choice: str | int, dags: Dags, key: int, first: int) -> StatementBatch:
    """Return all "elementary" statements, all statements on "sets", or a sample of `choice` for each model.

    >>> choose_statements("elementary", Dags.from_parents([[], [0], [1]]), key=1, first=0).count
    6
    """
    if isinstance(choice, str):
        return enumerate_statements(choice, dags.visible)
    if dags.visible < 2:  # there is no statement to sample
        return enumerate_statements("elementary", dags.visible)
    count = len(dags) * choice
    check_memory_limit(100 * count, f"{count:,} sampled statements")
    members = np.empty(count * (2 + MAX_GIVEN), np.int32)
    bounds = np.zeros(3 * count + 1, np.int64)
    statement_kernels.sample_statements(
        key, first, dags.starts, dags.parents, dags.nodes, dags.visible, members, bounds
    )
    return StatementBatch(members[: bounds[-1]], bounds, choice, shared=False)


def generate_markov_statements(dags: Dags, sizes: Array, key: int, first: int) -> StatementBatch:
    """Return the ordered and then the local Markov statement x ⊥ y | parents(x) for each node x.

    The set y may be empty. A network with more than 64 nodes gets statements for 64 random nodes. If the joint has more
    than 2**16 entries, y is reduced to at most three random variables.

    Parameters
    ----------
    dags : Dags
        The graphs of the models.
    sizes : numpy.ndarray
        The number of states of each node: (nodes,) int64.
    key : int
        The seed of the setting's random streams, `sample.key`.
    first : int
        The number of the first model.

    Returns
    -------
    StatementBatch
        Two statements for each chosen node of each model.
    """
    max_y_size = dags.nodes if np.log2(sizes).sum() <= _MAX_JOINT_BITS else _SAMPLED_Y_SIZE
    count = 2 * min(dags.nodes, _MAX_TESTED_NODES)
    max_parents = int(np.diff(dags.starts).max())
    members = np.empty(len(dags) * count * (1 + max_y_size + max_parents), np.int32)
    bounds = np.zeros(3 * count * len(dags) + 1, np.int64)
    statement_kernels.generate_markov_statements(
        key, first, dags.starts, dags.parents, dags.nodes, max_y_size, members, bounds
    )
    return StatementBatch(members[: bounds[-1]], bounds, count, shared=False)


def find_unshielded_colliders(dags: Dags) -> tuple[Array, Array]:
    """Find each collider a → c ← b whose nodes a and b are not adjacent.

    Parameters
    ----------
    dags : Dags
        The graphs of the models.

    Returns
    -------
    models : numpy.ndarray
        The index in `dags` of each collider's model: (colliders,) int64.
    triples : numpy.ndarray
        The nodes (a, b, c): (colliders, 3) int32.
    """
    capacity = int((np.diff(dags.starts) ** 2).sum()) // 2 + 1
    models, triples = np.empty(capacity, np.int64), np.empty((capacity, 3), np.int32)
    count = statement_kernels.find_unshielded_colliders(dags.starts, dags.parents, dags.nodes, models, triples)
    return models[:count], triples[:count]
