"""The conditional probability table of one node: validation, exact weights and error bounds."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from math import lcm, prod
from typing import Any, TypeVar

import numpy as np

from pipeline.errors import InputError, error_context
from pipeline.numerics.error_bounds import (
    FLOAT64_ERROR,
    Precision,
    compute_row_error_bounds,
    compute_sum_error,
    detect_precision,
    is_rounded_zero,
)
from pipeline.numerics.rationals import (
    count_significant_digits,
    is_rescalable,
    needs_rescale_warning,
    parse_number,
    validate_sum,
)
from pipeline.utils.limits import check_memory_limit, format_magnitude
from pipeline.variables.frame import Frame, get_variable_indices, validate_names

T = TypeVar("T")
_MAX_SHARED_DENOMINATOR = 2**256
_BYTES_PER_ENTRY = 50


@dataclass(frozen=True, eq=False)
class Table:
    """The conditional probabilities of a node. An entry is its weight divided by the sum of its row.

    Attributes
    ----------
    parents : tuple of str
    states : int
        The number of states of the node, which is the length of a row.
    weights : sequence of int
        All rows, concatenated. The last parent changes fastest.
    rescaled : tuple of str
        One description for each row whose sum was far enough from 1 to need a warning.
    error_bounds : tuple of float
        The absolute error bound of each entry, in the order of `weights`. It is empty if all entries are exact.
    """

    parents: tuple[str, ...]
    states: int
    weights: Sequence[int]
    rescaled: tuple[str, ...] = ()
    error_bounds: tuple[float, ...] = ()

    def rows(self) -> list[tuple[Fraction, ...]]:
        """Return the probabilities for each combination of parent states. The last parent changes fastest."""
        return list(self.iter_rows())

    def iter_rows(self) -> Iterator[tuple[Fraction, ...]]:
        """Yield the rows of `rows` one at a time."""
        for row in split_rows(self.weights, self.states):
            total = sum(row)
            yield tuple(Fraction(weight, total) for weight in row)


def mark_inexact(table: Table) -> Table:
    """Return a copy in which each non-zero entry has at least the error bound of a float64."""
    float_bounds = [FLOAT64_ERROR if weight else 0.0 for weight in table.weights]
    return replace(table, error_bounds=tuple(map(max, float_bounds, table.error_bounds or float_bounds)))


def count_rows(frame: Frame, name: str, parents: Sequence[str]) -> int:
    """Return the row count of the table of `name`. Raise `TooLarge` if the table exceeds the memory limit."""
    with error_context(f"the table of {name!r}"):
        *parent_indices, node_index = get_variable_indices(
            frame.index, validate_names([*parents, name], "its variables")
        )
    row_count = prod(frame.sizes[index] for index in parent_indices)
    check_memory_limit(
        _BYTES_PER_ENTRY * row_count * frame.sizes[node_index], f"the {format_magnitude(row_count)} rows of {name!r}"
    )
    return row_count


def describe_row(frame: Frame, name: str, parents: Sequence[str], row: int) -> str:
    """Name a row by its parent states, for an error message."""
    labels = ", ".join(frame.select_variables(parents).decode_point(row))
    return f"the row ({labels}) of {name!r}" if parents else f"the table of {name!r}"


def read_table(
    frame: Frame,
    name: str,
    parents: Sequence[str],
    entries: Sequence[Any],
    format_location: Callable[[int], str] = lambda row: "",
    weights: bool = False,
) -> Table:
    """Build a table from `entries`, the numbers or texts of all rows.

    `format_location(row)` is the prefix of an error message. Each row must sum to approximately 1,
    unless `weights` is true: then any positive sum is accepted.
    """
    row_count = count_rows(frame, name, parents)
    state_count = len(frame[name])
    if len(entries) != row_count * state_count:
        raise InputError(
            f"{format_location(0)}the table of {name!r} has {len(entries):,} numbers, not {row_count * state_count:,}"
        )

    def locate_row(row: int) -> str:
        return format_location(row) + describe_row(frame, name, parents, row)

    numbers, precisions = {}, {}
    for entry in dict.fromkeys(entries):
        try:
            numbers[entry] = parse_number(entry)
            precisions[entry] = detect_precision(entry)
            if numbers[entry].numerator < 0:
                if not is_rounded_zero(numbers[entry], precisions[entry]):
                    raise InputError(f"{entry!s} is negative")
                numbers[entry] = Fraction(0)
                precisions[entry] = max(precisions[entry], Precision.FLOAT64)
        except InputError as error:
            raise InputError(f"{locate_row(entries.index(entry) // state_count)}: {error}") from None

    numerators, denominators = _scale_to_integers(entries, numbers, state_count)
    totals = list(map(sum, split_rows(numerators, state_count)))
    if weights and 0 in totals:
        raise InputError(f"{locate_row(totals.index(0))} has only zeros")
    warning_rows = (
        [] if weights else [row for row in range(row_count) if needs_rescale_warning(totals[row], denominators[row])]
    )
    rescaled: tuple[str, ...] = ()
    if warning_rows:
        worst_row = max(warning_rows, key=lambda row: abs(Fraction(totals[row], denominators[row]) - 1))
        if validate_sum(totals[worst_row], denominators[worst_row], locate_row(worst_row)):
            rescaled = (describe_row(frame, name, parents, worst_row),) * len(warning_rows)

    table = Table(tuple(parents), state_count, numerators, rescaled)
    if totals == denominators and max(precisions.values()) < Precision.FLOAT64:
        return table
    return _add_error_bounds(table, entries, precisions, totals, denominators)


def _add_error_bounds(
    table: Table,
    entries: Sequence[Any],
    precisions: Mapping[Any, Precision],
    totals: list[int],
    denominators: list[int],
) -> Table:
    """Return `table` with its error bounds. Row r summed to `totals[r] / denominators[r]` as it was given."""
    rows = split_rows(table.weights, table.states)
    probabilities = np.array([[weight / total for weight in row] for row, total in zip(rows, totals)])
    # A row of weights such as 10, 90 was never meant to sum to 1, so its sum shows no error.
    sum_errors = [compute_sum_error(*ratio) if is_rescalable(*ratio) else 0.0 for ratio in zip(totals, denominators)]
    digit_counts = {entry: count_significant_digits(entry) for entry in precisions}
    entry_precisions = np.reshape([precisions[entry] for entry in entries], probabilities.shape)
    entry_digit_counts = np.reshape([digit_counts[entry] for entry in entries], probabilities.shape)
    bounds = compute_row_error_bounds(probabilities, entry_precisions, entry_digit_counts, np.array(sum_errors))
    return replace(table, error_bounds=tuple(bounds.ravel().tolist())) if bounds.any() else table


def split_rows(entries: Iterable[T], state_count: int) -> Iterator[tuple[T, ...]]:
    """Split a flat sequence into rows of `state_count` entries."""
    return zip(*[iter(entries)] * state_count)


def _scale_to_integers(
    entries: Sequence[Any], numbers: Mapping[Any, Fraction], state_count: int
) -> tuple[list[int], list[int]]:
    """Return the numerator of each entry, and the common denominator of each row."""
    shared_denominator = 1
    for denominator in {number.denominator for number in numbers.values()}:
        shared_denominator = lcm(shared_denominator, denominator)
        if shared_denominator > _MAX_SHARED_DENOMINATOR:  # for unrelated fractions it would grow with the table
            rows = list(split_rows(map(numbers.__getitem__, entries), state_count))
            denominators = [lcm(*(number.denominator for number in row)) for row in rows]
            return [int(number * scale) for row, scale in zip(rows, denominators) for number in row], denominators
    numerators = {
        entry: number.numerator * (shared_denominator // number.denominator) for entry, number in numbers.items()
    }
    return list(map(numerators.__getitem__, entries)), [shared_denominator] * (len(entries) // state_count)
