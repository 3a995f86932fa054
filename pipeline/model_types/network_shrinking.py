"""Candidates for shrinking a network. A table here is an array of fractions with the node's axis last."""

from collections.abc import Iterator, Sequence

import numpy as np

from pipeline.model_types.simple_numbers import compute_common_denominator, iter_simplifications
from pipeline.numerics.jit import Array
from pipeline.probability.network import Network
from pipeline.variables.statement import Statement

Tables = dict[str, tuple[tuple[str, ...], Array]]


def measure_size(network: Network) -> tuple[int, ...]:
    """Return the key that shrinking minimizes, in lexicographic order."""
    denominator_sum = sum(compute_common_denominator(row) for table in network.tables.values() for row in table.rows())
    return len(network.frame), len(network.graph.edges), sum(network.frame.sizes), denominator_sum


def _fix_parent(family: tuple[tuple[str, ...], Array], parent: str, state: int) -> tuple[tuple[str, ...], Array]:
    """Return the parents and the table of `family`, with `parent` fixed at `state`."""
    parents, table = family
    if parent not in parents:
        return family
    return tuple(p for p in parents if p != parent), table.take(state, parents.index(parent))


def _sum_out_node(tables: Tables, name: str) -> Tables:
    """Sum the node `name` out of each child's table. The children inherit its parents."""
    (node_parents, node_table), result = tables[name], {}
    for child, (parents, table) in tables.items():
        if name in parents:
            merged_parents = list(dict.fromkeys([*(p for p in parents if p != name), *node_parents]))
            axis = {v: i for i, v in enumerate([*merged_parents, child, name])}
            axes = [axis[v] for v in (*parents, child)], [axis[v] for v in (*node_parents, name)]
            parents, table = (
                tuple(merged_parents),
                np.einsum(table, axes[0], node_table, axes[1], list(range(len(merged_parents) + 1))),
            )
        result[child] = parents, table
    del result[name]
    return result


def _merge_states(tables: Tables, name: str, removed: int, kept: int) -> Tables:
    node_table = tables[name][1].copy()
    node_table[..., kept] += node_table[..., removed]
    merged = tables | {name: (tables[name][0], np.delete(node_table, removed, -1))}
    return {
        v: (parents, np.delete(table, removed, parents.index(name)) if name in parents else table)
        for v, (parents, table) in merged.items()
    }


def get_invariants(network: Network) -> set[str]:
    """A network without zeros must stay so, because zeros create independences that positive tables cannot."""
    return {"positive"} if all(all(table.weights) for table in network.tables.values()) else set()


def iter_candidates(network: Network, statements: Sequence[Statement]) -> Iterator[Network]:
    """Yield networks with fewer nodes, fewer edges, fewer states and simpler numbers, in that order."""
    states = dict(network.frame)
    tables = {
        name: (table.parents, np.array(table.rows(), object).reshape(*(len(states[p]) for p in table.parents), -1))
        for name, table in network.tables.items()
    }

    def build_network(changed: Tables, new_states: dict[str, tuple[str, ...]] = states) -> Network:
        parents = {name: family[0] for name, family in changed.items()}
        new_tables = {
            name: network.tables[name] if family is tables[name] else family[1] for name, family in changed.items()
        }
        return Network({name: new_states[name] for name in changed}, parents, new_tables)

    needed = {name for s in statements for name in s.x + s.y + s.z} or set(states)
    for name in reversed(network.graph.topological_order()):
        needed.update(tables[name][0] if name in needed else ())
    if len(needed) < len(tables):
        yield build_network({name: family for name, family in tables.items() if name in needed})
    for name in network.graph.topological_order() if len(tables) > 2 else ():
        for state in range(len(states[name])):
            yield build_network({v: _fix_parent(family, name, state) for v, family in tables.items() if v != name})
        if tables[name][1].size <= 64:
            yield build_network(_sum_out_node(tables, name))
    for parent, child in network.graph.edges:
        for state in range(len(states[parent])):
            yield build_network(tables | {child: _fix_parent(tables[child], parent, state)})
    for name, node_states in states.items():
        for removed in range(len(node_states)) if len(node_states) > 2 else ():
            yield build_network(
                _merge_states(tables, name, removed, removed - 1),
                states | {name: node_states[:removed] + node_states[removed + 1 :]},
            )
    for name, (parents, table) in tables.items():
        rows = network.tables[name].rows()
        for row in dict.fromkeys(rows):  # equal rows often cause the independence, so they change together
            for numbers in iter_simplifications(row):
                changed = np.array([numbers if other == row else other for other in rows], object)
                yield build_network(tables | {name: (parents, changed.reshape(table.shape))})
