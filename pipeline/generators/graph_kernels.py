"""Generating random DAGs and enumerating all DAGs.

Each kernel fills the arrays of a `Dags`: `starts`, (models·nodes + 1,) int64, and `parents`, (edges,) int32.
`first` is the number of the first model.
"""

from typing import NamedTuple

import numpy as np

from pipeline.generators.random_kernels import (
    Stream,
    draw_integer,
    draw_permutation,
    draw_uniform,
    init_stream,
    sample_distinct,
)
from pipeline.numerics.jit import Array, inline, kernel, subroutine

RANDOM = -1  # passed instead of an edge count or a choice number


class _DagBuffer(NamedTuple):
    """One DAG under construction. Nodes are identified by their position in a topological order."""

    order: Array  # (nodes,) int64: the node at each position
    counts: Array  # (nodes,) int64: the number of parents at each position
    parents: Array  # (nodes, max_parents + 1) int64: the parents' positions, in increasing order


@kernel
def _allocate_buffer(nodes: int, max_parents: int) -> _DagBuffer:
    return _DagBuffer(
        np.zeros(nodes, np.int64), np.zeros(nodes, np.int64), np.empty((nodes, max_parents + 1), np.int64)
    )


@inline
def _store_dag(dag: _DagBuffer, model: int, starts: Array, parents: Array) -> None:
    """Copy the buffer to the arrays of the batch, at index `model`."""
    nodes = len(dag.order)
    base = model * nodes
    for position in range(nodes):
        starts[base + dag.order[position] + 1] = dag.counts[position]
    for v in range(nodes):
        starts[base + v + 1] += starts[base + v]
    for position in range(nodes):
        start = starts[base + dag.order[position]]
        for i in range(dag.counts[position]):
            parents[start + i] = dag.order[dag.parents[position, i]]


@inline
def _draw_parents(stream: Array, position: int, probability: float, max_parents: int, dag: _DagBuffer) -> None:
    """Make each earlier node a parent with `probability`. Keep a random subset if there are over `max_parents`."""
    count = 0
    if position <= max_parents:
        for earlier in range(position):
            dag.parents[position, count] = earlier
            count += draw_uniform(stream) < probability
    else:
        # Count the successes with geometric jumps, so that a sparse graph takes linear time.
        trials = 0.0
        while count < max_parents and probability > 0:
            trials += 1 + np.floor(np.log1p(-draw_uniform(stream)) / np.log1p(-probability))
            if trials > position:
                break
            count += 1
        sample_distinct(stream, position, count, dag.parents[position])
    dag.counts[position] = count


@inline
def _draw_edges(stream: Array, edges: int, max_parents: int, dag: _DagBuffer) -> None:
    """Draw exactly `edges` edges. A node gets the next one in proportion to its earlier non-parents."""
    nodes, edge_count = len(dag.order), 0
    for position in range(nodes):
        dag.counts[position] = 0
    while edge_count < edges:
        position = draw_integer(stream, nodes)
        candidate = draw_integer(stream, nodes)
        if dag.counts[position] <= candidate < position and dag.counts[position] < max_parents:
            dag.counts[position] += 1
            edge_count += 1
    for position in range(nodes):
        sample_distinct(stream, position, dag.counts[position], dag.parents[position])


@kernel
def generate_random_dags(
    key: int, first: int, nodes: int, probability: float, edges: int, max_parents: int, starts: Array, parents: Array
) -> None:
    """Generate DAGs along a random order, with exactly `edges` edges. If `edges` is RANDOM, use `probability`."""
    stream, dag = np.empty(1, np.uint64), _allocate_buffer(nodes, max_parents)
    for model in range((len(starts) - 1) // nodes):
        init_stream(stream, key, first + model, Stream.GRAPH.value)
        draw_permutation(stream, dag.order)
        if edges == RANDOM:
            for position in range(nodes):
                _draw_parents(stream, position, probability, max_parents, dag)
        else:
            _draw_edges(stream, edges, max_parents, dag)
        _store_dag(dag, model, starts, parents)


@subroutine
def _connect_layers(layers: Array, stream: Array, number: int, dag: _DagBuffer) -> None:
    """Give each node a non-empty set of parents in the previous layer, and any set of parents in older layers.

    `layers` has the layer sizes. The mixed-radix digits of `number` select the sets, unless it is RANDOM.
    """
    older = recent = 0  # the node counts of the older layers and of the previous layer
    for size in layers:
        earlier_count = older + recent
        choices = ((1 << recent) - 1) << older if recent else 1
        for position in range(earlier_count, earlier_count + size):
            if number == RANDOM:
                choice = draw_integer(stream, choices)
            else:
                number, choice = divmod(number, choices)
            mask = choice + (1 << older)  # skip the sets without a node of the previous layer
            count = 0
            for earlier in range(earlier_count):
                dag.parents[position, count] = earlier
                count += (mask >> earlier) & 1
            dag.counts[position] = count
        older, recent = earlier_count, size


@kernel
def generate_uniform_dags(
    key: int, first: int, nodes: int, cumulative_probabilities: Array, starts: Array, parents: Array
) -> None:
    """Sample uniformly from all labelled DAGs, using the table from `layers.compute_layer_probabilities`."""
    stream, dag, layers = np.empty(1, np.uint64), _allocate_buffer(nodes, nodes), np.empty(nodes, np.int64)
    for model in range((len(starts) - 1) // nodes):
        init_stream(stream, key, first + model, Stream.GRAPH.value)
        draw_permutation(stream, dag.order)
        remaining, previous = nodes, 0
        for layer in range(nodes):
            threshold, size = draw_uniform(stream), 0
            while size < remaining and cumulative_probabilities[remaining, previous, size] <= threshold:
                size += 1
            layers[layer] = previous = size
            remaining -= size
        _connect_layers(layers, stream, RANDOM, dag)
        _store_dag(dag, model, starts, parents)


@inline
def _assign_nodes_to_layers(layers: Array, number: int, labelling_count: int, free_slots: Array, order: Array) -> None:
    """Fill `order` with the assignment of nodes to layers that has rank `number` out of `labelling_count`.

    Of the remaining assignments, the fraction that puts the next node in a layer is its fraction of the free slots.
    """
    nodes = len(order)
    for layer in range(nodes):
        free_slots[layer] = layers[layer]
    for v in range(nodes):
        layer, layer_end = 0, layers[0]
        count_in_layer = labelling_count * free_slots[0] // (nodes - v)
        while number >= count_in_layer:
            number -= count_in_layer
            layer += 1
            layer_end += layers[layer]
            count_in_layer = labelling_count * free_slots[layer] // (nodes - v)
        labelling_count = count_in_layer
        order[layer_end - free_slots[layer]] = v
        free_slots[layer] -= 1


@kernel
def enumerate_dags(first: int, layers: Array, offsets: Array, labellings: Array, starts: Array, parents: Array) -> None:
    """Generate the labelled DAGs by rank. `layers`, `offsets` and `labellings` are the fields of `layers.Shapes`."""
    nodes, shape = layers.shape[1], 0
    unused_stream, dag, free_slots = np.empty(1, np.uint64), _allocate_buffer(nodes, nodes), np.empty(nodes, np.int64)
    for model in range((len(starts) - 1) // nodes):
        while offsets[shape + 1] <= first + model:
            shape += 1
        edge_choice, labelling = divmod(first + model - offsets[shape], labellings[shape])
        _assign_nodes_to_layers(layers[shape], labelling, labellings[shape], free_slots, dag.order)
        _connect_layers(layers[shape], unused_stream, edge_choice, dag)
        _store_dag(dag, model, starts, parents)
