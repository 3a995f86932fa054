"""Sampling rows from a Bayesian network."""

from collections.abc import Iterator
from graphlib import TopologicalSorter
from itertools import pairwise
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from pipeline.belief.sequence import GeneratingSequence
from pipeline.errors import InputError
from pipeline.generators.streams import get_stream_purpose
from pipeline.io.tabular.dataset import Dataset, select_code_dtype
from pipeline.numerics.jit import Array
from pipeline.operations.conversion import ensure_network
from pipeline.probability.batch import Networks
from pipeline.probability.network import Network
from pipeline.stats import sample_kernels
from pipeline.utils.arguments import NETWORK, validate_arguments
from pipeline.utils.limits import check_memory_limit

if TYPE_CHECKING:
    import pandas

_ROWS_STREAM = get_stream_purpose("rows")
_CELLS_PER_CHUNK = 2**21


def list_parents(networks: Networks, index: int) -> list[list[int]]:
    """List the parents of each node of one network.

    Parameters
    ----------
    networks : Networks
    index : int
        The index of the network in the batch.

    Returns
    -------
    list of list of int
    """
    nodes = networks.dags.nodes
    starts = networks.dags.starts[index * nodes : (index + 1) * nodes + 1].tolist()
    return [networks.dags.parents[start:end].tolist() for start, end in pairwise(starts)]


def sort_topologically(parents: list[list[int]]) -> list[int]:
    """Return the nodes in an order in which each node follows its parents."""
    return list(TopologicalSorter(dict(enumerate(parents))).static_order())


def draw_rows(networks: Networks, index: int, key: int, model: int, rows: range) -> Array:
    """Sample rows from one network of a batch.

    Parameters
    ----------
    networks : Networks
    index : int
        The position of the network in the batch.
    key, model : int
        The key of the setting and the number of the model, which together seed the random stream.
    rows : range
        The row numbers to draw. A row is the same in any range that contains it.

    Returns
    -------
    array of shape (nodes, rows)
        State indices.
    """
    sizes, dags = networks.sizes, networks.dags
    dtype = np.dtype(select_code_dtype(sizes.max()))
    check_memory_limit(len(rows) * len(sizes) * dtype.itemsize, f"{len(rows):,} rows of {len(sizes):,} variables")
    node_range = slice(index * len(sizes), (index + 1) * len(sizes) + 1)
    table_starts, order = networks.table_starts[node_range], np.array(sort_topologically(list_parents(networks, index)))
    probabilities = np.ascontiguousarray(networks.numbers[table_starts[0] : table_starts[-1], 0])
    out = np.empty((len(sizes), len(rows)), dtype)
    graph = order, dags.starts[node_range], dags.parents
    tables = table_starts - table_starts[0], probabilities
    sample_kernels.draw_states(key, model, _ROWS_STREAM, rows.start, sizes, *graph, *tables, out)
    return out


@validate_arguments(network=NETWORK)
def sample(network: Network | GeneratingSequence, rows: int, seed: int = 0) -> "pandas.DataFrame":
    """Draw independent rows from the joint distribution of a network.

    Parameters
    ----------
    network : Network or GeneratingSequence
        A sequence must have a Bayesian joint.
    rows : int
        The number of rows.
    seed : int
        The same seed gives the same rows, and a longer sample begins with the shorter one.

    Returns
    -------
    pandas.DataFrame
        One categorical column for each variable.

    Examples
    --------
    >>> copy = Network({"a": 2, "b": 2}, {"b": ["a"]}, {"a": [0.5, 0.5], "b": [[1, 0], [0, 1]]})
    >>> table = sample(copy, 100, seed=1)
    >>> table.shape, bool((table.a == table.b).all())
    ((100, 2), True)
    """
    network = ensure_network(network, "network")
    rows, seed = _validate_arguments(rows, seed)
    return Dataset(network.frame, draw_rows(network.batch, 0, seed, 0, range(rows))).to_pandas()


def iter_sample_chunks(network: Network, rows: int, seed: int) -> Iterator[Array]:
    """Yield the rows of `sample` in chunks, as (nodes, rows) state indices."""
    rows, seed = _validate_arguments(rows, seed)
    chunk_size = max(_CELLS_PER_CHUNK // len(network.frame), 256)
    return (
        draw_rows(network.batch, 0, seed, 0, range(rows)[start : start + chunk_size])
        for start in range(0, rows, chunk_size)
    )


def _validate_arguments(rows: Any, seed: Any) -> tuple[int, int]:
    for name, value, minimum in (("rows", rows, 1), ("seed", seed, 0)):
        if not isinstance(value, Real) or not minimum <= value < 2**63 or value % 1:  # type: ignore[operator]
            raise InputError(f"{name} must be an integer from {minimum} to 2^63 − 1, not {value!r}")
    return int(rows), int(seed)
