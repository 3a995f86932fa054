"""Read Hugin's NET language. A row holds weights, which Hugin normalises, and the node's state changes fastest."""

import re
from itertools import pairwise
from typing import NamedTuple

from pipeline.errors import InputError, error_context
from pipeline.io.models.network_builder import NetworkBuilder, reject_node
from pipeline.io.models.tokens import QUOTED, Tokenizer, unquote_name
from pipeline.probability.network import Network
from pipeline.probability.table import read_table
from pipeline.variables.frame import normalize_name

_COMMENT = r"%.*"
_VALUE = rf'=(?:{QUOTED}|{_COMMENT}|[<>=!]=|[^"%;{{}}=<>!]++|[<>!])*+;'  # A whole table is one token.
_NAME = rf'{QUOTED}|[^\s"%=;|,(){{}}]+'
_ITEM = re.compile(rf'{_COMMENT}|({QUOTED}|[^\s"%,()]+)')
_UNSUPPORTED_NODE_TYPES = ("continuous", "decision", "utility", "function", "instance", "temporal")


class _Potential(NamedTuple):
    location: str
    name: str
    parents: list[str]
    attributes: dict[str, str]


def read_hugin(text: str) -> Network:
    """Parse a `net`, or a `class` that has no instances of other classes.

    >>> network = read_hugin('net {} node a { states = ("no" "yes"); } potential (a) { data = (10 90); }')
    >>> print(network.marginal("a", exact=True)["yes"])
    9/10
    """
    tokens = Tokenizer(text, f"{_VALUE}|{_NAME}", rf"[\s,]|{_COMMENT}")
    builder = NetworkBuilder("potential")
    for location, name, parents, attributes in _parse_declarations(tokens, builder):
        row_count = builder.start_table(location, name, parents)
        if "data" not in attributes and _split_items(attributes.get("model_data", "")):
            reject_node(location, name, "formula (model_data)", "let Hugin generate its table and save the file again")
        with error_context(location):
            entries = _parse_weights(name, attributes.get("data"), row_count, len(builder.frame[name]))
            builder.tables[name] = read_table(builder.frame, name, parents, entries, weights=True)
    return builder.build()


def _parse_declarations(tokens: Tokenizer, builder: NetworkBuilder) -> list[_Potential]:
    """Add all nodes of the file to `builder`, and return its potentials."""
    potentials = []
    if is_class := tokens.accept("class"):
        tokens.expect(_NAME, "the name of the class")
        tokens.expect(r"\{")
    while not (tokens.accept("}") if is_class else tokens.current == ""):
        tokens.accept("discrete")
        location = tokens.location
        keyword = tokens.expect(_NAME, "a node or a potential")
        if keyword == "node":
            name = _parse_name(tokens)
            builder.add_variable(location, name, _get_state_names(_parse_attributes(tokens)))
        elif keyword == "potential":
            potentials.append(_parse_potential(tokens, location))
        elif keyword == "net":
            _parse_attributes(tokens)
        elif keyword in _UNSUPPORTED_NODE_TYPES:
            tokens.accept("node")
            reject_node(location, _parse_name(tokens), "class instance" if keyword == "instance" else keyword)
        else:
            tokens.expect("=.+", f"'= …;' after {keyword[:40]!r}, which starts no node or potential")
    tokens.expect_end()
    return potentials


def _parse_name(tokens: Tokenizer) -> str:
    return normalize_name(unquote_name(tokens.expect(_NAME, "a name")))


def _parse_attributes(tokens: Tokenizer) -> dict[str, str]:
    """Parse `{ key = value; … }`, and return the text of each value."""
    attributes = {}
    tokens.expect(r"\{")
    while not tokens.accept("}"):
        location = tokens.location
        key = tokens.expect(_NAME, "an attribute or '}'")
        if key in attributes and key in ("states", "data"):
            raise InputError(f"{location}: {key!r} is given twice")
        attributes[key] = tokens.expect("=.+", "a value between '=' and ';'")[1:-1]
    return attributes


def _split_items(value: str) -> list[str]:
    """Return the strings and numbers of a value, ignoring its parentheses."""
    return [unquote_name(item) for item in _ITEM.findall(value) if item]


def _get_state_names(attributes: dict[str, str]) -> list[str]:
    """Return the state labels. Numbered, interval and Boolean nodes often have empty labels, and use their values."""
    labels = _split_items(attributes.get("states", ""))
    values = _split_items(attributes.get("state_values", ""))
    subtype = _split_items(attributes.get("subtype", ""))
    if subtype == ["interval"]:
        values = [f"{low} - {high}" for low, high in pairwise(values)]
    elif subtype == ["boolean"]:
        values = ["false", "true"]
    if labels and len(values) != len(labels):
        values = [str(index) for index in range(len(labels))]
    return [label.strip() or value for label, value in zip(labels, values)] or values


def _parse_potential(tokens: Tokenizer, location: str) -> _Potential:
    tokens.expect(r"\(")
    name = _parse_name(tokens)
    parents = []
    if tokens.accept("|"):
        while tokens.current != ")":
            parents.append(_parse_name(tokens))
    tokens.expect(r"\)", "'|' or ')'")
    return _Potential(location, name, parents, _parse_attributes(tokens))


def _parse_weights(name: str, data: str | None, row_count: int, state_count: int) -> list[str]:
    """Return the weights in row order. A potential without data is uniform. Parentheses may group any whole rows."""
    if data is None:
        return ["1"] * (row_count * state_count)
    data = re.sub(_COMMENT, "", data)
    if data.count("(") != data.count(")"):
        raise InputError(f"the parentheses in the data of {name!r} do not match")
    groups = [_split_items(group) for group in re.split("[()]", data)]
    for group in groups:
        if len(group) % state_count:
            raise InputError(f"a row of {name!r} has {len(group):,} numbers for {state_count} states")
    return [weight for group in groups for weight in group]
