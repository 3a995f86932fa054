"""Read and write XMLBIF.

The node's state changes fastest in a `<DEFINITION>`, and slowest in the `<PROBABILITY>` of old JavaBayes.
"""

import re
from xml.sax.saxutils import escape

from pipeline.errors import InputError, error_context
from pipeline.io.models.network_builder import NetworkBuilder, reject_node
from pipeline.io.models.portable import NamingRules, make_portable, restore_network
from pipeline.io.models.xml_elements import Element, read_xml
from pipeline.probability.network import Network
from pipeline.probability.table import read_table

_UNSUPPORTED_NODE_TYPES = ("decision", "utility", "continuous", "gaussian")
_WORD = r"[^\s\ufffe\uffff]+"
_VALID_NAME = re.compile(rf"{_WORD}( {_WORD})*")  # pyAgrum collapses consecutive spaces.
_NAMING_RULES = NamingRules(_VALID_NAME, _VALID_NAME, lambda name: " ".join(re.findall(_WORD, name)) or "_")


def read_xmlbif(text: str) -> Network:
    """Parse an XMLBIF text."""
    root = read_xml(text)
    if root.tag not in ("BIF", "NETWORK"):
        raise InputError(f"{root.location}: the root element is <{root.tag}>, so the file is neither XMLBIF nor XDSL")
    network = root if root.tag == "NETWORK" else root.find_one("NETWORK")
    has_outcomes = any(variable.find_all("OUTCOME") for variable in network.find_all("VARIABLE"))
    is_new_version = root.attributes.get("VERSION") == "0.3" and has_outcomes
    try:
        return restore_network(_build_network(network, use_old_order=not is_new_version), text)
    except InputError as error:
        if not network.find_all("PROBABILITY"):
            raise
        # Some programs write the new order under the old tag. In the wrong order, the rows do not sum to 1.
        try:
            return _build_network(network, use_old_order=is_new_version)
        except InputError:
            raise error from None


def _build_network(network: Element, use_old_order: bool) -> Network:
    builder = NetworkBuilder("<DEFINITION>")
    for variable in network.find_all("VARIABLE"):
        name = variable.find_one("NAME").text
        for node_type in (variable.attributes.get("TYPE", ""), *variable.find_texts("TYPE")):
            if node_type.lower() in _UNSUPPORTED_NODE_TYPES:
                reject_node(variable.location, name, node_type.lower())
        builder.add_variable(variable.location, name, variable.find_texts("OUTCOME", "VALUE"))

    for definition in network.find_all("DEFINITION", "PROBABILITY"):
        name = definition.find_one("FOR").text
        parents = definition.find_texts("GIVEN")
        row_count = builder.start_table(definition.location, name, parents)
        for row in definition.find_all("ENTRY", "DEFAULT"):
            raise InputError(f"{row.location}: <{row.tag}> is not supported; give {name!r} one complete <TABLE>")
        table = definition.find_one("TABLE")
        separator = "," if "." in table.text else ", "  # In a table without decimal points, "0,5" is one half.
        entries = table.text.replace(separator, " ").split()
        if use_old_order and definition.tag == "PROBABILITY":
            entries = [entry for row_index in range(row_count) for entry in entries[row_index::row_count]]
        with error_context(table.location):
            builder.tables[name] = read_table(builder.frame, name, parents, entries)
    return builder.build()


def _format_elements(tag: str, *texts: str) -> str:
    return "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts)


def write_xmlbif(network: Network) -> str:
    """Return a network as XMLBIF 0.3 that pgmpy and pyAgrum read."""
    frame, tables, comments = make_portable(network, _NAMING_RULES)
    lines = ['<?xml version="1.0" encoding="UTF-8"?>', '<BIF VERSION="0.3"><NETWORK><NAME>model</NAME>']
    for name, states in frame.items():
        content = _format_elements("NAME", name) + _format_elements("OUTCOME", *states)
        lines.append(f'<VARIABLE TYPE="nature">{content}</VARIABLE>')
    for name, (parents, decimals) in tables.items():
        family = _format_elements("FOR", name) + _format_elements("GIVEN", *parents)
        table = _format_elements("TABLE", " ".join(decimals))
        lines.append(f"<DEFINITION>{family}{table}</DEFINITION>")
    return "\n".join([*lines, "</NETWORK></BIF>", *(f"<!-- {comment} -->" for comment in comments), ""])
