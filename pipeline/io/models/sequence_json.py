"""Read and write a generating sequence as JSON. `sequence.schema.json` in this directory specifies the format."""

import json
from functools import partial
from pathlib import Path
from typing import Any

from pipeline.belief.assignment import Assignment
from pipeline.belief.sequence import GeneratingSequence
from pipeline.belief.short_form import EVERY_STATE
from pipeline.errors import InputError, error_context, format_suggestion
from pipeline.numerics.rationals import format_fraction, parse_number
from pipeline.variables.frame import Frame, normalize_name

SCHEMA_PATH = Path(__file__).with_name("sequence.schema.json")
_ANNOTATION_KEYS = ("$schema", "name", "description", "comment", "source")  # Allowed in any object, and ignored.
_to_json = partial(json.dumps, ensure_ascii=False)


def read_sequence(text: str, rule: str | None = None) -> GeneratingSequence:
    """Parse a JSON text. If `rule` is given, it replaces the rule in the text."""
    document = _validate_object(_parse_json(text), required=("variables", "sequence"), optional=("rule", "exact"))
    variables = document["variables"]
    if not isinstance(variables, dict):
        raise InputError(f"'variables' must be an object that maps names to states, got {_to_json(variables)[:40]}")
    exact = _get_exact_flag(document)
    frame = Frame({name: _parse_names(states, f"the states of {name!r}") for name, states in variables.items()})
    components = []
    for number, value in enumerate(_validate_list(document["sequence"], "'sequence'"), 1):
        with error_context(f"component {number}"):
            components.append(_parse_component(frame, value, exact))
    return GeneratingSequence(components, normalize_name(rule or document.get("rule", "composition")).lower())


def _parse_json(text: str) -> Any:
    """Parse JSON, but keep numbers as strings so that no digit is lost."""
    try:
        return json.loads(text, parse_float=str, parse_int=str, parse_constant=str, object_pairs_hook=_build_object)
    except json.JSONDecodeError as error:
        is_truncated = text.count("{") > text.count("}")
        hint = "is the file cut off?" if is_truncated else "JSON allows no comments and no trailing commas"
        raise InputError(f"line {error.lineno}: invalid JSON at column {error.colno} ({error.msg}); {hint}") from None


def _build_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Return the pairs as a dict, rejecting duplicate keys."""
    result: dict[str, Any] = {}
    for key, value in pairs:
        if normalize_name(key) in result:
            raise InputError(f"the key {key!r} is given twice in one object")
        result[normalize_name(key)] = value
    return result


def _validate_object(value: Any, required: tuple[str, ...], optional: tuple[str, ...] = ()) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InputError(f"expected an object with {' and '.join(map(repr, required))}, got {_to_json(value)[:40]}")
    for key in value:
        if key not in required + optional + _ANNOTATION_KEYS:
            raise InputError(f"there is no key {key!r}{format_suggestion(key, required + optional)}")
    for key in required:
        if key not in value:
            raise InputError(f"the key {key!r} is missing")
    return value


def _validate_list(value: Any, description: str) -> list[Any]:
    if not isinstance(value, list):
        raise InputError(f"{description} must be a list, got {_to_json(value)[:40]}")
    return value


def _parse_names(value: Any, description: str) -> list[str]:
    if any(not isinstance(name, str | bool) for name in _validate_list(value, description)):
        raise InputError(f"{description} must be a list of names, got {_to_json(value)[:40]}")
    return [name if isinstance(name, str) else _to_json(name) for name in value]


def _parse_point(value: Any) -> list[Any]:
    """Parse a point, in which null means every state of a variable and a list means those states."""
    entries = []
    for entry in _validate_list(value, "a point"):
        if entry is None:
            entry = EVERY_STATE
        elif isinstance(entry, list):
            entry = _parse_names(entry, "the states within a point")
        elif not isinstance(entry, str):
            (entry,) = _parse_names([entry], "a point")
        entries.append(entry)
    return entries


def _get_exact_flag(record: dict[str, Any], default: bool | None = None) -> bool | None:
    """Return the key `exact`. True or false overrides the rule that the digits of a mass decide its exactness."""
    if not isinstance(record.get("exact", False), bool):
        raise InputError(f"'exact' must be true or false, got {_to_json(record['exact'])[:40]}")
    return record.get("exact", default)


def _parse_component(frame: Frame, value: Any, exact: bool | None) -> Assignment:
    record = _validate_object(value, required=("scope", "focal"), optional=("exact",))
    scope = frame.select_variables(_parse_names(record["scope"], "'scope'"))
    focal_sets, error_bounds = [], []
    for number, entry in enumerate(_validate_list(record["focal"], "'focal'"), 1):
        with error_context(f"focal set {number}"):
            _validate_object(entry, required=("set", "mass"), optional=("error_bound",))
            points = _validate_list(entry["set"], "'set'")
            if len(scope) == 1:  # A point of one variable may be written as its state alone.
                points = [point if isinstance(point, list) else [point] for point in points]
            focal_sets.append(([_parse_point(point) for point in points], _to_number_text(entry["mass"])))
            error_bounds.append(_parse_error_bound(entry["error_bound"]) if "error_bound" in entry else 0.0)
    exact = _get_exact_flag(record, exact)
    return Assignment(scope, focal_sets, exact, error_bounds=error_bounds if any(error_bounds) else None)


def _to_number_text(value: Any) -> str:
    return value if isinstance(value, str) else _to_json(value)


def _parse_error_bound(value: Any) -> float:
    with error_context("'error_bound'"):
        bound = parse_number(_to_number_text(value))
    if not 0 <= bound <= 1:
        raise InputError(f"'error_bound' must be between 0 and 1, got {value}")
    return float(bound)


def write_sequence(sequence: GeneratingSequence) -> str:
    """Return a generating sequence as JSON text.

    Masses are written as fractions, which look exact, so an inexact mass gets the key `error_bound`. A component
    that was given in the short form is written in it, and any other lists its points.
    """
    header: dict[str, Any] = {"variables": dict(sequence.frame), "rule": sequence.rule}
    if not any(component.exact for component in sequence.components):
        header["exact"] = False
    header_lines = [f"  {_to_json(key)}: {_to_json(value)}," for key, value in header.items()]
    components = map(_format_component, sequence.components)
    return "\n".join(["{", *header_lines, '  "sequence": [', ",\n".join(components), "  ]", "}\n"])


def _format_component(component: Assignment) -> str:
    rows = []
    for points, mass, error_bound in component.list_entries():
        entry = {"set": points, "mass": format_fraction(mass)}
        rows.append("      " + _to_json(entry | {"error_bound": error_bound} if error_bound else entry))
    rows_text = ",\n".join(rows)
    return f'    {{"scope": {_to_json(component.frame.names)}, "focal": [\n{rows_text}\n    ]}}'
