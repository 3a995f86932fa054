"""Generating random and enumerated Bayesian networks."""

import numpy as np

from pipeline.generators import graph_kernels, table_kernels
from pipeline.generators.layers import compute_layer_probabilities, list_dag_shapes
from pipeline.generators.parameters import MAX_PARENTS, NetworkParameters
from pipeline.graphs.batch import Dags
from pipeline.probability.batch import Networks
from pipeline.utils.limits import check_memory_limit, format_magnitude

_ENTRY_BYTES = 40


def generate_networks(parameters: NetworkParameters, key: int, models: range, graph: Dags | None = None) -> Networks:
    """Generate the networks with these numbers. If `graph` is given, generate only random tables for it.

    >>> networks = generate_networks(NetworkParameters(nodes=4, edges=3), key=1, models=range(5))
    >>> networks.dags.count_edges().tolist()
    [3, 3, 3, 3, 3]
    """
    sizes = parameters.sizes()
    dags = generate_dags(parameters, key, models) if graph is None else _repeat_graph(graph, len(models))
    table_starts = np.zeros(len(dags.starts), np.int64)
    entry_count = table_kernels.compute_table_offsets(sizes, dags.starts, dags.parents, table_starts)
    check_memory_limit(
        _ENTRY_BYTES * entry_count, f"tables of {format_magnitude(entry_count)} entries", "set max_parents"
    )
    weights, numbers = np.empty(int(entry_count), np.int64), np.empty((int(entry_count), 2))
    table_kernels.generate_random_tables(
        key, models.start, sizes, table_starts, parameters.resolution, parameters.zeros, weights, numbers
    )
    return Networks(sizes, dags, table_starts, weights, numbers)


def _repeat_graph(graph: Dags, count: int) -> Dags:
    check_memory_limit(count * (8 * graph.nodes + 4 * len(graph.parents)), "the graphs")
    starts = np.append(0, np.cumsum(np.tile(np.diff(graph.starts), count)))
    return Dags(graph.nodes, graph.nodes, starts, np.tile(graph.parents, count))


def generate_dags(parameters: NetworkParameters, key: int, models: range) -> Dags:
    """Generate the graphs of the networks with these numbers."""
    nodes, count = parameters.nodes, len(models)
    if parameters.graphs == "chain":
        chain = Dags(nodes, nodes, np.append(0, np.arange(nodes)), np.arange(nodes - 1, dtype=np.int32))
        return _repeat_graph(chain, count)
    max_parents = min(nodes - 1, MAX_PARENTS if parameters.max_parents is None else parameters.max_parents)
    check_memory_limit(4 * nodes * (max_parents + 4) * (count + 2), "the graphs", "set max_parents")
    starts = np.zeros(count * nodes + 1, np.int64)
    parents = np.empty(count * nodes * max_parents, np.int32)
    if parameters.graphs == "all":
        graph_kernels.enumerate_dags(models.start, *list_dag_shapes(nodes), starts, parents)
    elif parameters.graphs == "uniform":
        graph_kernels.generate_uniform_dags(
            key, models.start, nodes, compute_layer_probabilities(nodes), starts, parents
        )
    else:
        edges = graph_kernels.RANDOM if parameters.edges is None else parameters.edges
        graph_kernels.generate_random_dags(
            key, models.start, nodes, parameters.edge_probability, edges, max_parents, starts, parents
        )
    return Dags(nodes, nodes, starts, parents[: starts[-1]])
