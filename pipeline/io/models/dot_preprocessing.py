"""Check and rewrite the parts of a DOT text that Graphviz would reject, alter or silently ignore.

Every rewrite keeps the line numbers.
"""

import re
from collections import Counter
from typing import NamedTuple, NoReturn

from pipeline.errors import InputError
from pipeline.io.models.graph_builder import check_edge_count
from pipeline.io.models.tokens import QUOTED, format_line_number, unquote_name

MAX_NESTING_DEPTH = 100
_HTML = r"<(?!-)(?:[^<>]|<[^<>]*>)*+>"
_WORD = r"[\w.\x80-\U0010ffff]++"
_TOKEN = re.compile(
    rf"(?P<string>{QUOTED})|(?P<comment>/\*(?s:.*?)(?:\*/|\Z)|(?:#|//).*)|(?P<html>{_HTML})|(?P<word>{_WORD})"
    r"|<->|<-|--|\S"
)
_VALID_WORD = re.compile(r"[0-9]+\.?[0-9]*|\.[0-9]+|[^0-9.][^.]*")
_ID = re.compile(rf"{QUOTED}|{_WORD}")
_NODE_GROUP = rf"\{{(?:[\s;,]*+(?:{_ID.pattern}))++[\s;,]*+\}}"
_SUBGRAPH_HEADER = re.compile(rf"\b(?i:subgraph)\b\s*+(?P<name>{_ID.pattern})?\s*+")
_TAIL_GROUP = re.compile(
    rf"{QUOTED}|{_HTML}"  # Strings are matched only to skip them.
    rf"|(?:{_SUBGRAPH_HEADER.pattern})?(?P<tails>{_NODE_GROUP})(?=\s*->\s*(?P<heads>{_NODE_GROUP})?)"
)


class PreprocessedDot(NamedTuple):
    """The text for Graphviz, and the content of its HTML strings, which pygraphviz returns as ordinary strings."""

    text: str
    html_strings: set[str]


def preprocess_dot(text: str) -> PreprocessedDot:
    """Validate a DOT text and return an equivalent one that Graphviz reads without loss."""
    if "\0" in text:
        _raise_at(text, text.index("\0"), "invalid DOT (a NUL character); save the file as UTF-8")
    _validate_tokens(text)
    html_strings = {token[0][1:-1] for token in _TOKEN.finditer(text) if token.lastgroup == "html"}
    return PreprocessedDot(_expand_tail_groups(_TOKEN.sub(_rewrite_token, text)), html_strings)


def _raise_at(text: str, offset: int, cause: str) -> NoReturn:
    raise InputError(f"{format_line_number(text, offset)}: {cause}")


def _validate_tokens(text: str) -> None:
    """Reject edges that are not `->`, deep nesting, and any text after the graph, which Graphviz would ignore."""
    depth = 0
    is_graph_closed = False
    for match in _TOKEN.finditer(text):
        token = match[0]
        if match.lastgroup == "comment":
            continue
        if is_graph_closed:
            if token.lower() in ("strict", "graph", "digraph"):
                _raise_at(text, match.start(), "a second graph starts here; keep one graph in each file")
            _raise_at(text, match.start(), f"invalid DOT ({token[:40]!r} follows the closing brace of the graph)")
        if token in ("<->", "<-", "--"):
            cause = "DOT has no arrow '<-'" if token == "<-" else f"a DAG cannot have an edge '{token}'"
            _raise_at(text, match.start(), f"{cause}; write each edge as parent -> child")
        depth += (token == "{") - (token == "}")
        if depth > MAX_NESTING_DEPTH:
            _raise_at(text, match.start(), f"subgraphs are nested more than {MAX_NESTING_DEPTH} levels deep")
        is_graph_closed = token == "}" and depth == 0


def _rewrite_token(match: re.Match[str]) -> str:
    token = match[0]
    if match.lastgroup == "comment":  # Graphviz would take "# 12" for a line number.
        return " " + "\n" * token.count("\n")
    if match.lastgroup == "word" and not _VALID_WORD.fullmatch(token):  # Such as Sepal.Length or 1st.
        return f'"{token}"'
    if token.startswith('"%'):  # Graphviz discards an ID that starts with %. The reader strips the space again.
        return '" ' + token[1:]
    return token


def _expand_tail_groups(text: str) -> str:
    """Rewrite `{b a} -> c` as `b, a -> c`, and check the number of edges before Graphviz allocates them.

    Graphviz orders a group by each node's first appearance in the file, but keeps the order of a list.
    """
    edge_count = 0
    subgraph_counts = Counter(map(unquote_name, _SUBGRAPH_HEADER.findall(text)))

    def expand_group(match: re.Match[str]) -> str:
        nonlocal edge_count
        # A subgraph whose name is repeated has nodes elsewhere too.
        if not match["tails"] or (match["name"] and subgraph_counts[unquote_name(match["name"])] > 1):
            return match[0]
        tails = _ID.findall(match["tails"])
        edge_count += len(tails) * len(_ID.findall(match["heads"] or ""))
        check_edge_count(edge_count)
        node_list = ", ".join(tails)
        return " " + node_list + "\n" * (match[0].count("\n") - node_list.count("\n"))

    return _TAIL_GROUP.sub(expand_group, text)
