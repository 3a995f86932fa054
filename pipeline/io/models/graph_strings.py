"""Read the graph notations of dagitty and bnlearn."""

from pipeline.errors import InputError, error_context
from pipeline.graphs.dag import Dag
from pipeline.io.models.graph_builder import GraphBuilder
from pipeline.io.models.tokens import QUOTED, Tokenizer, unquote_name
from pipeline.variables.frame import get_variable_indices, normalize_name, normalize_names

_ARROWS = ("<->", "@->", "<-@", "@-@", "--@", "@--", "->", "<-", "--")
_NAME = rf"{QUOTED}|[^\s!-\-/:-@\[-^`{{-~]+"  # An unquoted name has no ASCII punctuation except "_" and ".".
_COMMENT = r"(?:#|//).*|/\*(?s:.*?)\*/"

_OrderedNodes = dict[str, None]


def read_dagitty(text: str) -> Dag:
    """Parse dagitty's syntax. Attributes such as `exposure` and `latent` do not affect separation and are ignored.

    >>> read_dagitty("dag { a -> b <- c  b -> {d e} }")
    Dag(5 nodes: a → b, c → b, b → d, b → e)
    """
    tokens = Tokenizer(text, "|".join([*_ARROWS, _NAME]), rf"[\s;,]|{_COMMENT}")
    builder = GraphBuilder()
    tokens.accept("strict")
    tokens.expect(_NAME, "'dag'")
    if tokens.current != "{":
        tokens.expect(_NAME, "'{'")
    tokens.expect(r"\{")
    _parse_group(tokens, builder)
    tokens.expect_end()
    return builder.build()


def _parse_group(tokens: Tokenizer, builder: GraphBuilder) -> _OrderedNodes:
    """Parse statements up to the closing brace, and return their nodes."""
    nodes: _OrderedNodes = {}
    while not tokens.accept("}"):
        left_nodes = _parse_operand(tokens, builder)
        nodes |= left_nodes
        while tokens.current in _ARROWS:
            location = tokens.location
            arrow = tokens.expect(".+")
            right_nodes = _parse_operand(tokens, builder)
            nodes |= right_nodes
            with error_context(location):
                builder.add_edges(left_nodes, arrow, right_nodes)
            left_nodes = right_nodes
        if tokens.accept("["):
            while not tokens.accept("]"):
                tokens.expect(r"[^{}\[>]+|\".*", "an attribute or ']'")
    return nodes


def _parse_operand(tokens: Tokenizer, builder: GraphBuilder) -> _OrderedNodes:
    """Parse one side of an arrow: a node, or a group of nodes in braces."""
    if tokens.accept("{"):
        return _parse_group(tokens, builder)
    token = tokens.expect(_NAME, "a node or '}'")
    if tokens.accept("="):  # An attribute of the graph, such as bb="0,0,1,1".
        tokens.expect(_NAME, "a value")
        return {}
    if token == "graph" and tokens.current == "[":
        return {}
    name = normalize_name(unquote_name(token))
    builder.add_node(name)
    return {name: None}


def read_model_string(text: str) -> Dag:
    """Parse the output of bnlearn's `modelstring`, with or without the quotes that R prints.

    >>> read_model_string("[a][c][b|a:c]")
    Dag(3 nodes: a → b, c → b)
    """
    tokens = Tokenizer(text, r"\[[^\[\]]*\]", rf"""\[1\] +(?=")|[\s"']|{_COMMENT}""")
    families: dict[str, tuple[str, tuple[str, ...]]] = {}
    while tokens.current:
        location = tokens.location
        family = tokens.expect(r"\[[^|]+(\|[^|]+)?\]", "[node] or [node|parent:parent]")
        name, _, parent_text = map(normalize_name, family[1:-1].partition("|"))
        if name in families:
            raise InputError(f"{location}: the node {name!r} is given twice")
        families[name] = location, normalize_names(parent_text.split(":") if parent_text else ())

    builder = GraphBuilder()
    node_index = dict.fromkeys(families, 0)
    for name, (location, parents) in families.items():
        with error_context(f"{location}: among the parents of {name!r}"):
            get_variable_indices(node_index, parents)
        builder.add_node(name)
        builder.add_edges(parents, "->", [name])
    return builder.build()
