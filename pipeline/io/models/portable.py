"""Adapt a network to the numbers and names that other programs accept, and restore it exactly from comments.

Each comment is the word `pipeline` followed by a JSON object of metadata, with these keys:

- `variable`: the name of the variable in the file.
- `fractions`, `error_bounds`: its exact table. They apply only if the fractions round to the decimals in the file.
  Version 0.2.0 wrote `float_born`, the indices of the inexact entries, instead of `error_bounds`.
- `name`, `states`: the original names, if the file has substitutes.
- `padded`: the second state was added for programs that require two. It is removed if its probability is still 0.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from decimal import Context
from fractions import Fraction
from itertools import chain, count, repeat
from typing import Any, NamedTuple, TypeVar

import numpy as np

from pipeline.numerics.error_bounds import FLOAT64_ERROR
from pipeline.numerics.rationals import format_fraction, parse_number
from pipeline.probability.network import Network
from pipeline.probability.table import Table, count_rows, read_table, split_rows
from pipeline.variables.frame import Frame, normalize_name, validate_names

_DECIMAL_CONTEXT = Context(prec=17, Emin=-400)  # 17 digits identify any float64.
_METADATA_COMMENT = re.compile(r"^[ \t]*(?://|<!--) pipeline (\{.*\})", re.MULTILINE)
_PREFACE = "These comments give exact values and true names. Values count only while they agree with the table."

T = TypeVar("T")
Metadata = dict[str, Any]


class NamingRules(NamedTuple):
    """The names that other programs accept in a format.

    `sanitize` converts any name to a valid one, which must stay valid with a suffix such as `_2`.
    """

    valid_name: re.Pattern[str]
    valid_state: re.Pattern[str]
    sanitize: Callable[[str], str]
    ignores_case: bool = False
    needs_two_states: bool = False


class PortableNetwork(NamedTuple):
    """A network that is ready to write. `tables` has each variable's parents, and its decimals in row order."""

    frame: Frame
    tables: dict[str, tuple[tuple[str, ...], list[str]]]
    comments: list[str]


def make_portable(network: Network, rules: NamingRules) -> PortableNetwork:
    """Adapt a network to `rules`, and record in comments what `restore_network` needs to undo that."""
    padded_names = {name for name, states in network.frame.items() if rules.needs_two_states and len(states) == 1}
    frame = Frame(
        {
            name: [*states, f"not_{states[0]}"] if name in padded_names else states
            for name, states in network.frame.items()
        }
    )
    file_names = _choose_substitutes(frame, rules.valid_name, rules.sanitize, str.lower if rules.ignores_case else str)
    variables = {}
    tables = {}
    comments = []
    for name, table in network.tables.items():
        file_name = file_names[name]
        file_states = _choose_substitutes(frame[name], rules.valid_state, rules.sanitize)
        table = _resize_table(table, name, network.frame, frame)
        decimals = _map_entries(table, _format_decimal)
        variables[file_name] = list(file_states.values())
        tables[file_name] = tuple(file_names[parent] for parent in table.parents), decimals
        changes = {
            "name": name if name != file_name else None,
            "states": {substitute: state for state, substitute in file_states.items() if substitute != state},
            "padded": name in padded_names,
            **_describe_exact_table(frame, name, table, decimals),
        }
        if metadata := {key: value for key, value in changes.items() if value}:
            text = json.dumps({"variable": file_name} | metadata)
            comments.append("pipeline " + text.replace("--", r"-\u002d"))  # XML forbids "--" in a comment.
    return PortableNetwork(Frame(variables), tables, [_PREFACE, *comments] if comments else [])


def _format_decimal(number: Fraction) -> str:
    """Round a number to 17 significant digits.

    >>> [_format_decimal(Fraction(text)) for text in ("1", "7/10", "2/3", "1e-30")]
    ['1', '0.7', '0.66666666666666667', '1e-30']
    """
    rounded = _DECIMAL_CONTEXT.divide(number.numerator, number.denominator).normalize(_DECIMAL_CONTEXT)
    return f"{rounded:f}" if rounded.adjusted() > -10 else f"{rounded:e}"


def _map_entries(table: Table, function: Callable[[Fraction], T]) -> list[T]:
    """Apply a function to each probability of a table. It is called once for each distinct entry."""
    entries: list[tuple[int, int]] = []  # Pairs of a weight and the sum of its row.
    for row in split_rows(table.weights, table.states):
        entries += zip(row, repeat(sum(row)))
    values = {entry: function(Fraction(*entry)) for entry in set(entries)}
    return [values[entry] for entry in entries]


def _describe_exact_table(frame: Frame, name: str, table: Table, decimals: list[str]) -> Metadata:
    """Return the metadata that a reader needs, in addition to `decimals`, to reconstruct `table`."""
    are_decimals_exact = all(_map_entries(table, lambda entry: parse_number(_format_decimal(entry)) == entry))
    if are_decimals_exact and read_table(frame, name, table.parents, decimals).error_bounds == table.error_bounds:
        return {}
    return {"fractions": " ".join(_map_entries(table, format_fraction)), "error_bounds": table.error_bounds}


def _choose_substitutes(
    names: Iterable[str], valid_name: re.Pattern[str], sanitize: Callable[[str], str], key: Callable[[str], str] = str
) -> dict[str, str]:
    """Map each name to a valid name with a unique `key`. Names that are valid already take precedence."""
    substitutes = dict.fromkeys(names, "")
    used_keys = set()
    for name in sorted(substitutes, key=lambda name: not valid_name.fullmatch(name)):
        preferred = name if valid_name.fullmatch(name) else sanitize(name)
        candidates = chain([preferred], (f"{sanitize(name)}_{number}" for number in count(2)))
        substitutes[name] = next(candidate for candidate in candidates if key(candidate) not in used_keys)
        used_keys.add(key(substitutes[name]))
    return substitutes


def _resize_table(table: Table, name: str, old_frame: Frame, new_frame: Frame) -> Table:
    """Adapt a table to a frame in which some variables have gained or lost a second state of probability 0."""
    family = (*table.parents, name)
    old_shape = [len(old_frame[variable]) for variable in family]
    new_shape = [len(new_frame[variable]) for variable in family]
    if old_shape == new_shape:
        return table
    count_rows(new_frame, name, table.parents)  # This checks the memory limit.
    # A parent's new state copies the rows of its first state. The node's new state has no source and gets weight 0.
    selection = np.ix_(*(np.arange(size) % old_size for size, old_size in zip(new_shape, old_shape)))
    source_indices = np.arange(len(table.weights)).reshape(old_shape)[selection]
    source_indices[..., old_shape[-1] :] = -1
    weights = [table.weights[index] if index >= 0 else 0 for index in source_indices.ravel().tolist()]
    bounds = np.append(table.error_bounds, 0.0)[source_indices].ravel().tolist() if table.error_bounds else []
    return replace(table, states=new_shape[-1], weights=weights, error_bounds=tuple(bounds))


def restore_network(network: Network, text: str) -> Network:
    """Apply the metadata comments in `text` to the network that was parsed from it."""
    frame = network.frame
    metadata_by_name = dict(_iter_metadata(text, frame))
    if not metadata_by_name:
        return network
    tables = dict(network.tables)
    padded_names = set()
    for name, metadata in metadata_by_name.items():
        tables[name] = _restore_exact_table(frame, name, tables[name], metadata)
        if metadata.get("padded") and len(frame[name]) == 2 and not any(tables[name].weights[1::2]):
            padded_names.add(name)
    unpadded_frame = Frame({name: states[:1] if name in padded_names else states for name, states in frame.items()})
    tables = {name: _resize_table(table, name, frame, unpadded_frame) for name, table in tables.items()}
    return _restore_names(unpadded_frame, tables, metadata_by_name)


def _iter_metadata(text: str, frame: Frame) -> Iterator[tuple[str, Metadata]]:
    """Yield the variable and metadata of each comment. One that is invalid or names no variable is ignored."""
    if " pipeline {" not in text:  # This is faster than the regular expression.
        return
    for match in _METADATA_COMMENT.finditer(text):
        with suppress(ValueError, KeyError, TypeError):
            metadata = json.loads(match[1])
            if metadata["variable"] in frame and isinstance(metadata.get("states", {}), dict):
                yield metadata["variable"], metadata


def _read_error_bounds(metadata: Metadata, entry_count: int) -> tuple[float, ...]:
    """Return the error bounds in a comment. Raise `ValueError` or `TypeError` if they are invalid."""
    float_indices = set(metadata.get("float_born", ()))
    default_bounds = [FLOAT64_ERROR * (index in float_indices) for index in range(entry_count)]
    bounds = tuple(map(float, metadata.get("error_bounds", default_bounds)))
    if len(bounds) != entry_count or not all(0 <= bound <= 1 for bound in bounds):
        raise ValueError(f"error_bounds must be {entry_count} numbers from 0 to 1")
    return bounds if any(bounds) else ()


def _restore_exact_table(frame: Frame, name: str, table: Table, metadata: Metadata) -> Table:
    """Return the table in `metadata` if it rounds to `table`. Otherwise the file was edited, so return `table`."""
    with suppress(ValueError, TypeError):
        exact_table = read_table(frame, name, table.parents, str(metadata.get("fractions", "")).split())
        rounded_table = read_table(frame, name, table.parents, _map_entries(exact_table, _format_decimal))
        if rounded_table.weights == table.weights:
            return replace(exact_table, error_bounds=_read_error_bounds(metadata, len(exact_table.weights)))
    return table


def _restore_names(frame: Frame, tables: Mapping[str, Table], metadata_by_name: Mapping[str, Metadata]) -> Network:
    names = [normalize_name(metadata_by_name.get(name, {}).get("name", name)) for name in frame]
    original_names = dict(zip(frame, validate_names(names, "the variables, as the comments name them,")))
    variables = {}
    renamed_tables = {}
    for name, table in tables.items():
        original_states = metadata_by_name.get(name, {}).get("states", {})
        variables[original_names[name]] = [original_states.get(state, state) for state in frame[name]]
        parents = tuple(original_names[parent] for parent in table.parents)
        # Rescaled rows were already reported when the file was parsed.
        renamed_tables[original_names[name]] = replace(table, parents=parents, rescaled=())
    return Network(variables, tables=renamed_tables)
