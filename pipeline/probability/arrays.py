"""Build a node's table from Python objects: lists, dicts, and the arrays of NumPy, pandas and xarray."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from fractions import Fraction
from numbers import Integral, Real
from typing import Any

import numpy as np

from pipeline.errors import InputError, error_context
from pipeline.numerics.jit import Array
from pipeline.numerics.rationals import count_significant_digits
from pipeline.probability.table import Table, count_rows, describe_row, read_table
from pipeline.variables.frame import Frame, normalize_name, normalize_names, validate_ordered

_MAX_BINARY_DENOMINATOR = 2**15
_FLOAT32_SAFE_DIGITS = 6  # a decimal with at most this many digits survives conversion to float32
_BOOLEAN_VALUES = {"false": 0.0, "true": 1.0}


def _is_binary_fraction_table(values: Array) -> bool:
    """Return whether all values are multiples of 2^-15, like 219/1024. Such a table was never rounded."""
    with np.errstate(all="ignore"):
        return bool((values * _MAX_BINARY_DENOMINATOR % 1 == 0).all())


def undo_float32(values: Any) -> Array:
    """Restore the decimals of a table that another library parsed as float32 and stored as float64.

    Such a library turns `0.1` into 0.10000000149011612. Only decimals of up to six digits can be restored. A table
    with longer float32 values is returned as float32: it is read as shortest decimals, with an error bound.

    >>> undo_float32([float(np.float32(0.1)), 1 / 3]).tolist(), undo_float32([1 / 1024, 1023 / 1024]).tolist()
    ([0.1, 0.3333333333333333], [0.0009765625, 0.9990234375])
    """
    result = np.array(values, np.float64)
    if _is_binary_fraction_table(result):
        return result
    with np.errstate(all="ignore"):
        is_float32 = np.isfinite(result) & (result.astype(np.float32) == result)
    unique_values, inverse = np.unique(result[is_float32].astype(np.float32), return_inverse=True)
    is_restorable = np.array([count_significant_digits(value) <= _FLOAT32_SAFE_DIGITS for value in unique_values])
    if is_float32.all() and not is_restorable.all():
        return result.astype(np.float32)
    decimals = np.array([float(str(value)) for value in unique_values])
    result[is_float32] = np.where(is_restorable, decimals, unique_values)[inverse]
    return result


def build_table(frame: Frame, name: str, parents: Sequence[str], table: Any) -> Table:
    """Build a table from nested lists or an array whose last axis is the node's, or from an object with labels.

    >>> build_table(Frame({"rain": ["no", "yes"]}), "rain", (), {"yes": 0.2, "no": 0.8}).rows()
    [(Fraction(4, 5), Fraction(1, 5))]
    """
    row_count = count_rows(frame, name, parents)
    with error_context(f"the table of {name!r}"):
        if hasattr(table, "dims"):
            table = _convert_xarray(table, frame.select_variables([*parents, name]))
        elif hasattr(table, "iloc"):
            table = _convert_pandas(table, frame.select_variables(parents), frame.select_variables(name))
    if isinstance(table, Mapping) and (parents or () in table):
        table = _order_rows(frame, name, parents, table)
    with error_context(f"the table of {name!r}"):
        table = _strip_labels(table, frame.select_variables(name), len(parents))
    array = table if isinstance(table, np.ndarray) else np.array(table, object)
    shape = (*(len(frame[parent]) for parent in parents), len(frame[name]))
    if array.shape not in (shape, (row_count, shape[-1])):
        raise InputError(
            f"the table of {name!r} has the shape {array.shape}, not {shape}; the axis of {name!r} must be last"
        )
    if array.dtype == np.float32 and _is_binary_fraction_table(array):
        array = array.astype(np.float64)
    entries = [entry if isinstance(entry, int | Fraction | np.float32) else str(entry) for entry in array.flat]
    return read_table(frame, name, parents, entries)


def _order_rows(frame: Frame, name: str, parents: Sequence[str], table: Mapping[Any, Any]) -> list[Any]:
    """Return the rows of a mapping from parent states to rows, in table order."""
    with error_context(f"the table of {name!r}"):
        parent_frame = frame.select_variables(parents)
        rows = {_locate_point(label, parent_frame): row for label, row in table.items()}
    if len(rows) < len(table):
        raise InputError(f"the table of {name!r} gives a row twice")
    row_indices = range(count_rows(frame, name, parents))
    if missing_indices := [index for index in row_indices if index not in rows]:
        raise InputError(f"{describe_row(frame, name, parents, missing_indices[0])} is missing")
    return [rows[index] for index in row_indices]


def _strip_labels(table: Any, node_frame: Frame, depth: int) -> Any:
    """Replace each labelled row, in lists nested up to `depth`, with its values in the order of the states."""
    if isinstance(table, Mapping):
        values = list(table.values())
        return [values[index] for index in _order_labels(list(table), node_frame)]
    if hasattr(table, "iloc"):
        return _convert_pandas(table, node_frame.select_variables(()), node_frame)
    if isinstance(table, list | tuple) and depth > 0:
        return [_strip_labels(item, node_frame, depth - 1) for item in table]
    return validate_ordered(table, "the numbers of a row")


def _parse_state_value(state: str) -> float | None:
    with suppress(ValueError):
        return float(state)
    return _BOOLEAN_VALUES.get(state.lower())


def _match_state(label: Any, states: Sequence[str]) -> Any:
    """Return the state that a boolean or numeric label denotes, such as "true" for True, or "1" for 1.0."""
    if not isinstance(label, Real | np.bool_) or normalize_name(label) in states:
        return label
    matches = [state for state in states if _parse_state_value(state) == label]
    return matches[0] if len(matches) == 1 else label


def _locate_point(label: Any, frame: Frame) -> int:
    """Return the index of the point of `frame` that `label` names: one state, or a tuple of states."""
    labels = label if isinstance(label, tuple) else (label,)
    if len(labels) == len(frame) and all(map(np.isscalar, labels)):
        label = tuple(map(_match_state, labels, frame.states))
    return frame.encode_point(label)


def _order_labels(labels: Sequence[Any], frame: Frame) -> list[int]:
    """Return the index in `labels` of each point of `frame`."""
    label_indices = {_locate_point(label, frame): index for index, label in enumerate(labels)}
    if len(label_indices) < len(labels):
        raise InputError(f"a state of ({', '.join(frame)}) is given twice")
    for point_index, point in enumerate(frame.iter_points()):
        if point_index not in label_indices:
            raise InputError(f"nothing is given for ({', '.join(point)}) of ({', '.join(frame)})")
    return [label_indices[point_index] for point_index in range(len(label_indices))]


def _is_positional(index: Any, frame: Frame) -> bool:
    """Return whether a pandas index is the default 0, 1, 2, ... and does not list the states of `frame`."""
    labels = list(index)
    # False == 0 and 0.0 == 0, but a boolean or float index is never the default.
    if labels != list(range(len(labels))) or any(
        type(label) is bool or not isinstance(label, Integral) for label in labels
    ):
        return False
    is_named = index.names != [None]
    if is_named and len(frame) == 1:
        labels = [_match_state(label, frame.states[0]) for label in labels]
    points = list(map(normalize_names, labels))
    if set(points) != set(frame.iter_points()):
        return True
    if not is_named and points != list(frame.iter_points()):
        name = frame.names[0]
        raise InputError(f"the index 0, 1, ... may be positions or states of {name!r}; use rename_axis({name!r})")
    return False


def _order_index(index: Any, frame: Frame) -> list[int]:
    """Like `_order_labels`, for a pandas index. Levels that are named after the variables may be in any order."""
    if _is_positional(index, frame):
        return list(range(len(index)))
    level_names = normalize_names(index.names)
    if len(level_names) > 1 and sorted(level_names) == sorted(frame):
        index = index.reorder_levels([level_names.index(name) for name in frame])
    return _order_labels(list(index), frame)


def _convert_pandas(table: Any, parent_frame: Frame, node_frame: Frame) -> Array:
    """Convert a series over the states of the node or its family, or a data frame with a column for each state."""
    values = table.to_numpy()
    if values.ndim == 1:
        family = Frame({**parent_frame, **node_frame})
        values = values[_order_index(table.index, family)]
        return values.reshape(family.sizes) if len(values) == np.prod(family.sizes) else values
    if normalize_name(table.columns.name) in parent_frame or normalize_name(table.index.name) in node_frame:
        raise InputError(f"the data frame needs a column for each state of {node_frame.names[0]!r}; transpose it")
    rows = _order_index(table.index, parent_frame) if parent_frame else range(len(values))
    return values[np.ix_(rows, _order_index(table.columns, node_frame))]


def _convert_xarray(table: Any, family: Frame) -> Array:
    """Convert a `DataArray`. Dimensions that are named after the variables may be in any order."""
    dimensions = {normalize_name(dimension): dimension for dimension in table.dims}
    if dimensions.keys() == family.keys():
        table = table.transpose(*(dimensions[name] for name in family))
    elif dimensions.keys() & family.keys() or table.ndim != len(family):
        raise InputError(f"its dimensions are ({', '.join(dimensions)}), not ({', '.join(family)})")
    indices = [
        _order_index(table.indexes[axis], family.select_variables(name)) if axis in table.indexes else range(length)
        for axis, length, name in zip(table.dims, table.shape, family)
    ]
    return table.to_numpy()[np.ix_(*indices)]
