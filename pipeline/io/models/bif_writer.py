"""Write BIF that pgmpy and pyAgrum read. Neither accepts quoted names."""

import re
import unicodedata

from pipeline.io.models.portable import NamingRules, make_portable
from pipeline.probability.network import Network
from pipeline.probability.table import split_rows

_KEYWORDS = "network|variable|probability|property|type|discrete|table|default"
# An identifier of pyAgrum. If it starts with digits, it must not continue like an exponent.
_IDENTIFIER = rf"(?!(?:{_KEYWORDS})$)(?:[A-Za-z_]|\d+[A-DF-Za-df-z_])[\w.?%-]*"
_ROW_KEYWORD = r"(table|default)(?=[-.\deE])"  # pgmpy parses this as a row, even inside a variable name.
_VALID_NAME = re.compile(rf"(?!.*{_ROW_KEYWORD}){_IDENTIFIER}", re.ASCII)
_VALID_STATE = re.compile(rf"{_IDENTIFIER}|[+-]?\d+", re.ASCII)
_SYMBOL_REPLACEMENTS = {"<=": "le_", ">=": "ge_", "≤": "le_", "≥": "ge_", "<": "lt_", ">": "gt_", "+": "_plus"}


def _sanitize_name(name: str) -> str:
    """Return a similar name that both pgmpy and pyAgrum accept.

    >>> [_sanitize_name(name) for name in ("tiède", ">=7.5", "(0, 150]", "5-12", "table")]
    ['tiede', 'ge_7.5', '0_150', '_5-12', '_table']
    """
    decomposed = unicodedata.normalize("NFKD", name)
    name = "".join(character for character in decomposed if not unicodedata.combining(character))
    for symbol, replacement in _SYMBOL_REPLACEMENTS.items():
        name = name.replace(symbol, replacement)
    name = "_".join(re.findall(r"[\w.?%-]+", name, re.ASCII))
    name = re.sub(_ROW_KEYWORD, r"\1_", name)
    return name if _VALID_NAME.fullmatch(name) else f"_{name}"


_NAMING_RULES = NamingRules(_VALID_NAME, _VALID_STATE, _sanitize_name, ignores_case=True, needs_two_states=True)


def write_bif(network: Network) -> str:
    """Return a network as BIF text."""
    frame, tables, comments = make_portable(network, _NAMING_RULES)
    lines = ["network model {", "}"]
    for name, states in frame.items():
        lines += [f"variable {name} {{", f"  type discrete [ {len(states)} ] {{ {', '.join(states)} }};", "}"]
    for name, (parents, decimals) in tables.items():
        condition = f" | {', '.join(parents)}" if parents else ""
        lines.append(f"probability ( {name}{condition} ) {{")
        rows = split_rows(decimals, len(frame[name]))
        for parent_states, row in zip(frame.select_variables(parents).iter_points(), rows):
            row_label = f"({', '.join(parent_states)})" if parent_states else "table"
            lines.append(f"  {row_label} {', '.join(row)};")
        lines.append("}")
    return "\n".join([*lines, *(f"// {comment}" for comment in comments), ""])
