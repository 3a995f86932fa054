"""Read the graph text of Tetrad, which causal-cmd and causal-learn write too."""

import re

from pipeline.errors import InputError, error_context
from pipeline.graphs.dag import Dag
from pipeline.io.models.graph_builder import GraphBuilder
from pipeline.variables.frame import get_variable_indices, normalize_name, validate_names

_EDGE = re.compile(r"(?:\d+\.\s+)?(?P<left>.+?)\s+(?P<arrow>[-<o]-[->o])\s+(?P<right>.+)")
# Edge properties, and the edge probabilities of a bootstrap run.
_ANNOTATIONS = re.compile(r"(?:\s+(?:dd|nl|pd|pl)\b)*(?:\s+\[.*)?$")
_SECTION_TITLE = re.compile(r"Graph [\w ]+:.*|[\w ]*triples\b.*:.*", re.IGNORECASE)
_ARROWS = {"-->": "->", "<--": "<-", "---": "--"}


def read_tetrad(text: str) -> Dag:
    r"""Parse the sections `Graph Nodes` and `Graph Edges`, and ignore all others.

    >>> read_tetrad("Graph Nodes:\na;b;c\n\nGraph Edges:\n1. a --> b\n2. c --> b\n")
    Dag(3 nodes: a → b, c → b)
    """
    sections = _split_sections(text)
    names = [name for _, line in sections["graph nodes"] for name in _split_node_names(line)]
    edges = [(location, _match_edge(location, line)) for location, line in sections["graph edges"]]
    left_names = {normalize_name(edge["left"]) for _, edge in edges}
    # A latent node is listed in parentheses, which its edges omit.
    names = [name if name in left_names else re.sub(r"^\((.+)\)$", r"\1", name) for name in names]

    builder = GraphBuilder()
    node_index = dict.fromkeys(validate_names(names, "the nodes"), 0)
    for name in node_index:
        builder.add_node(name)
    for location, edge in edges:
        left, right = normalize_name(edge["left"]), normalize_name(edge["right"])
        if right not in node_index:
            right = _ANNOTATIONS.sub("", right)
        with error_context(location):
            get_variable_indices(node_index, [left, right])
            builder.add_edges([left], _ARROWS.get(edge["arrow"], edge["arrow"]), [right])
    return builder.build()


def _split_sections(text: str) -> dict[str, list[tuple[str, str]]]:
    """Return the location and text of each non-empty line in the node section and the edge section."""
    sections: dict[str, list[tuple[str, str]]] = {}
    section_lines: list[tuple[str, str]] = []
    for line_number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if _SECTION_TITLE.fullmatch(line):
            title, _, line = map(str.strip, line.partition(":"))
            if title.lower() == "graph nodes" and "graph nodes" in sections:
                raise InputError(f"line {line_number}: a second graph starts here; keep one graph in each file")
            section_lines = sections.setdefault(title.lower(), [])
        if line:
            section_lines.append((f"line {line_number}", line))
    for title in ("Graph Nodes", "Graph Edges"):
        if title.lower() not in sections:
            raise InputError(f"the section '{title}:' is missing; is the file cut off?")
    return sections


def _split_node_names(line: str) -> list[str]:
    """Split at semicolons. Older versions of Tetrad use commas or spaces."""
    separator = next((candidate for candidate in ";," if candidate in line), None)
    return [normalize_name(name) for name in line.split(separator) if name.strip()]


def _match_edge(location: str, line: str) -> re.Match[str]:
    if not (match := _EDGE.fullmatch(line)):
        raise InputError(f"{location}: expected an edge such as '1. a --> b', got {line[:40]!r}")
    return match
