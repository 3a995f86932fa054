"""Read and write Graphviz's DOT language. Graphviz parses the text, and an edge points as Graphviz draws it."""

import re
from collections import Counter
from collections.abc import Iterator
from tempfile import TemporaryFile
from typing import Any, NamedTuple

from pipeline.errors import InputError
from pipeline.graphs.dag import Dag
from pipeline.io.models.dot_preprocessing import PreprocessedDot, preprocess_dot
from pipeline.io.models.graph_builder import GraphBuilder
from pipeline.io.models.tokens import quote_name
from pipeline.variables.frame import normalize_name

_NAME_ATTRIBUTES = ("name", "label")  # igraph writes the first, and causal-learn the second.
_EDGE_ATTRIBUTES = ("dir", "arrowhead", "arrowtail", "style")


class _Edge(NamedTuple):
    tail_id: str
    head_id: str
    attributes: dict[str, str]


class _ParsedGraph(NamedTuple):
    """The attributes of each node ID, and the edges. Both are in file order."""

    nodes: dict[str, dict[str, str]]
    edges: list[_Edge]


def read_dot(text: str) -> Dag:
    """Parse a DOT text. Nodes are named by their IDs, or by `name` or `label` if all IDs are integers.

    >>> read_dot("digraph { a -> b -> {c d}; e -> a [dir=back] }")
    Dag(5 nodes: a → b, b → c, b → d, a → e)
    """
    source = preprocess_dot(text)
    graph = _parse_graph(source.text)
    names = _choose_node_names(graph, source)
    builder = GraphBuilder()
    for name in names.values():
        builder.add_node(name)
    for edge in graph.edges:
        if "invis" not in edge.attributes["style"]:  # An invisible edge only influences the layout.
            builder.add_edges([names[edge.tail_id]], _get_arrow(edge.attributes), [names[edge.head_id]])
    return builder.build()


def _parse_graph(text: str) -> _ParsedGraph:
    """Run the parser of Graphviz. A warning is an error too, since it means that Graphviz guessed."""
    # AGraph is avoided because it would re-encode the decoded text according to the attribute `charset`.
    from pygraphviz import graphviz as cgraph  # type: ignore[import-untyped, unused-ignore]

    from pipeline.utils.graphviz import use_graphviz

    with use_graphviz() as message_fragments, TemporaryFile() as file:
        file.write(text.encode())
        file.seek(0)
        try:
            handle = cgraph.agread(file, None)
        except ValueError:
            raise _make_syntax_error("".join(message_fragments), text) from None
        try:
            if message_fragments:
                raise _make_syntax_error("".join(message_fragments), text)
            return _copy_graph(cgraph, handle)
        finally:
            cgraph.agclose(handle)


def _make_syntax_error(message: str, text: str) -> InputError:
    """Convert a message of Graphviz, such as "Error: syntax error in line 3 near 'x'"."""
    cause = re.sub(r"^\w+: ", "", message.partition("\n")[0])
    location = ""
    if match := re.search(r" in line (\d+)(?: of input)?", cause):
        location = f"line {match[1]}: "
        cause = cause.replace(match[0], "")
    hint = "; is the file cut off?" if text.count("{") > text.count("}") else ""
    return InputError(f"{location}invalid DOT ({cause[:200] or 'no graph'}){hint}")


def _copy_graph(cgraph: Any, graph_handle: Any) -> _ParsedGraph:
    """Copy the nodes and edges out of the memory of Graphviz."""
    from pipeline.utils.graphviz import get_creation_index

    def iter_handles(get_first: Any, get_next: Any, *arguments: Any) -> Iterator[Any]:
        try:
            handle = get_first(graph_handle, *arguments)
            while handle is not None:
                yield handle
                handle = get_next(graph_handle, handle)
        except StopIteration:  # Some functions of pygraphviz end a list this way.
            return

    def get_id(node: Any) -> str:
        return (cgraph.agnameof(node) or b"").decode()

    def get_attributes(handle: Any, keys: tuple[str, ...]) -> dict[str, str]:
        return {key: (cgraph.agget(handle, key.encode()) or b"").decode() for key in keys}

    nodes = list(iter_handles(cgraph.agfstnode, cgraph.agnxtnode))
    edges = [edge for node in nodes for edge in iter_handles(cgraph.agfstout, cgraph.agnxtout, node)]
    edges.sort(key=get_creation_index)  # The order of a node's parents is part of the seed of its random tables.
    return _ParsedGraph(
        {get_id(node): get_attributes(node, _NAME_ATTRIBUTES) for node in nodes},
        [
            _Edge(get_id(cgraph.agtail(edge)), get_id(cgraph.aghead(edge)), get_attributes(edge, _EDGE_ATTRIBUTES))
            for edge in edges
        ],
    )


def _choose_node_names(graph: _ParsedGraph, source: PreprocessedDot) -> dict[str, str]:
    """Map each node ID to a distinct name."""
    if all(node_id.isdigit() for node_id in graph.nodes):
        for key in _NAME_ATTRIBUTES:
            names = {node_id: _decode_string(attributes[key], source) for node_id, attributes in graph.nodes.items()}
            if len(set(names.values()) - {"", r"\N"}) == len(names):
                return names

    names = {node_id: _decode_string(node_id, source) for node_id in graph.nodes}
    name_counts = Counter(names.values())
    ids_by_name: dict[str, str] = {}
    for node_id, name in names.items():
        if name_counts[name] > 1:  # For example "a\nb" and "a b". The escape sequence tells them apart.
            name = names[node_id] = normalize_name(node_id.replace("\n", r"\n"))
        if ids_by_name.setdefault(name, node_id) != node_id:
            raise InputError(
                f"the nodes {ids_by_name[name]!r} and {node_id!r} would both be named {name!r}; rename one of them"
            )
    return names


def _decode_string(string: str, source: PreprocessedDot) -> str:
    """Convert an ID or attribute value to plain text on one line."""
    if string in source.html_strings:
        return normalize_name(re.sub(r"<[^<>]*>", "", string))
    return normalize_name(re.sub(r"\\(\\)|\\[nlr]|\n", lambda match: match[1] or " ", string))


def _get_arrow(attributes: dict[str, str]) -> str:
    """Return the edge as it is drawn, in dagitty's notation. causal-learn gives all its edges `dir=both`."""
    direction = attributes["dir"].lower()
    tail_shape = attributes["arrowtail"] if direction in ("back", "both") else "none"
    head_shape = attributes["arrowhead"] if direction not in ("back", "none") else "none"
    symbols = {"none": "-", "odot": "@"}
    arrow = symbols.get(tail_shape, "<") + "-" + symbols.get(head_shape, ">")
    return {"-->": "->", "<--": "<-", "---": "--"}.get(arrow, arrow)


def write_dot(model: Any) -> str:
    """Return the graph of any model as DOT text.

    >>> print(write_dot(Dag([("a", "b")])), end="")
    digraph {
      "a";
      "b";
      "a" -> "b";
    }
    """
    graph = model.graph
    keyword, operator = ("digraph", "->") if graph.directed else ("graph", "--")
    lines = [f"  {quote_name(node)};" for node in graph.nodes]
    lines += [f"  {quote_name(tail)} {operator} {quote_name(head)};" for tail, head in graph.edges]
    return "\n".join([f"{keyword} {{", *lines, "}\n"])
