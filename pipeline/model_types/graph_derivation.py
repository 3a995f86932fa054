"""Text that explains separation: an active path, or a node that blocks a path."""

from collections import deque
from collections.abc import Iterable, Iterator

from pipeline.graphs.dag import Graph, GraphVerdict
from pipeline.variables.statement import Statement, join_names

_MAX_PATH_TOKENS = 41


def format_summary(verdict: GraphVerdict) -> str:
    return f"{verdict.statement}: {'separated' if verdict.separated else 'connected'}"


def iter_derivation(graph: Graph, verdict: GraphVerdict, exact: bool = False) -> Iterator[str]:
    """Yield an active path or the reason why there is none. A graph has no numbers, so `exact` has no effect."""
    return explain_separation(graph, verdict.statement, exact=True)


def explain_separation(graph: Graph, statement: Statement, exact: bool) -> Iterator[str]:
    """Yield an active path if there is one. Otherwise, with `exact`, yield the reason why there is none."""
    if path := graph.path(statement):
        yield f"An active path: {_abbreviate_path(path)}"
    elif exact:
        yield _explain_blocked_path(graph, statement)


def _abbreviate_path(path: str) -> str:
    tokens = path.split(" ")
    return path if len(tokens) <= _MAX_PATH_TOKENS else " ".join([*tokens[:10], "…", *tokens[-10:]])


def _find_shortest_path(graph: Graph, statement: Statement) -> list[str]:
    """Return a shortest path from x to y, ignoring edge directions, or an empty list if there is none."""
    neighbors = {node: list[str]() for node in graph.nodes}
    for a, b in graph.edges:
        neighbors[a].append(b)
        neighbors[b].append(a)
    predecessors: dict[str, str | None] = dict.fromkeys(statement.x)
    queue = deque(statement.x)
    while queue and queue[0] not in statement.y:
        node = queue.popleft()
        unvisited = [other for other in neighbors[node] if other not in predecessors]
        queue += unvisited
        predecessors |= dict.fromkeys(unvisited, node)
    path, last = [], queue[0] if queue else None
    while last is not None:
        path.append(last)
        last = predecessors[last]
    return path[::-1]


def _find_ancestors(graph: Graph, nodes: Iterable[str]) -> set[str]:
    """Return `nodes` and their ancestors."""
    parents = {node: list[str]() for node in graph.nodes}
    for parent, child in graph.edges:
        parents[child].append(parent)
    ancestors, stack = set(), list(nodes)
    while stack:
        if (node := stack.pop()) not in ancestors:
            ancestors.add(node)
            stack += parents[node]
    return ancestors


def _explain_blocked_path(graph: Graph, statement: Statement) -> str:
    """Describe a shortest path between x and y, and a node that blocks it."""
    if not (path := _find_shortest_path(graph, statement)):
        return f"No path connects {join_names(statement.x)} and {join_names(statement.y)}."
    edges, ancestors_of_z = set(graph.edges), _find_ancestors(graph, statement.z)
    path_text, reasons = path[0], []
    for a, b, c in zip(path, path[1:], [*path[2:], ""]):
        arrow = "→" if (a, b) in edges else "←"
        path_text += f" {arrow if graph.directed else '—'} "
        path_text += f"[{b}]" if b in statement.z else b
        is_collider = graph.directed and (a, b) in edges and (c, b) in edges
        if is_collider and b not in ancestors_of_z:
            reasons.append(f"the collider {b} is not observed, and neither is a descendant of it")
        elif not is_collider and b in statement.z:
            reasons.append(f"{b} is observed")
    return f"Every path is blocked. On a shortest one, {_abbreviate_path(path_text)}, {reasons[0]}."
