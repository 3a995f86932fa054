"""Recognise tables of counts, whose rows are not single cases. Reading one as cases would give a wrong result.

A *grid* is a set of columns that list most combinations of their values, each at most once.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from decimal import Decimal
from math import prod
from typing import NamedTuple

import numpy as np

from pipeline.errors import InputError
from pipeline.io.tabular.cells import encode_cells
from pipeline.io.tabular.labels import (
    AMBIGUOUS_MARKERS,
    DEFAULT_MISSING_MARKERS,
    MARGIN_LABEL,
    is_number,
    normalize_label,
    parse_count,
    quote_label,
)
from pipeline.io.tabular.layout import MIN_ROWS_TO_COMPARE
from pipeline.io.tabular.sources import Source, log_note
from pipeline.numerics.jit import Array

_COUNT_NAMES = ("freq", "frequency", "count", "counts", "_freq")  # as R, pandas and Stata name the column
_POSSIBLE_COUNT_NAMES = (*_COUNT_NAMES, "n", "size", "len", "cases", "total", "weight")
_SAMPLE_ROW_COUNT = 256
_MIN_GRID_FRACTION = 2 / 3  # of all combinations of values; tools omit those whose count is 0
_MIN_SPARSE_GRID_FRACTION = 0.1  # suffices if the column is named like a count
_MAX_SCALE_VALUE = 5  # in a few rows, integers up to this are taken for points of a rating scale
_MAX_TWO_WAY_ROW_COUNT = 50
_MAX_COUNT_COLUMNS = 12  # in a table that has one column of counts for each state of a variable
_MAX_TOTAL_ERROR = Decimal("0.01")  # relative; rounded proportions do not sum to exactly 1
_MISSING_COUNT_MARKERS = {"", "-", "..", *DEFAULT_MISSING_MARKERS, *AMBIGUOUS_MARKERS}
_SUPPRESSED_COUNT = re.compile(r"(?:<=?|≤) ?[0-9]+")  # official statistics hide small counts as "<5"


class _ColumnSample(NamedTuple):
    """The first cells of a column: cell i has the text `texts[codes[i]]`, and every text occurs."""

    name: str
    texts: list[str]
    codes: Array

    def parse_counts(self) -> list[int] | None:
        """Return the distinct values if all are non-negative integers, absent or suppressed, and None otherwise."""
        counts = []
        for text in map(str.strip, self.texts):
            if text in _MISSING_COUNT_MARKERS or _SUPPRESSED_COUNT.fullmatch(text):
                continue
            if (count := parse_count(text)) is None:
                return None
            counts.append(count)
        return counts or None

    def holds_proportions(self) -> bool:
        """Test whether the values are non-negative numbers, not all integers, that sum to 1 or to 100."""
        values = [normalize_label(text.removesuffix("%")) for text in self.texts]
        numbers = [value for value in values if isinstance(value, Decimal) and value >= 0]
        if len(numbers) < len(values) or self.parse_counts():
            return False
        total = sum(number * frequency for number, frequency in zip(numbers, np.bincount(self.codes).tolist()))
        return any(abs(total - expected) <= expected * _MAX_TOTAL_ERROR for expected in (1, 100))

    @property
    def is_unique(self) -> bool:
        return len(self.texts) == len(self.codes)

    @property
    def has_count_name(self) -> bool:
        return self.name.casefold() in _POSSIBLE_COUNT_NAMES


def validate_case_rows(source: Source, header: Mapping[str, int], exempt_names: Collection[str]) -> None:
    """Reject a source that looks like a table of counts.

    `header` maps the named columns to their indices. The columns in `exempt_names` are known not to hold counts.
    """
    if source.head_row_count < 2:
        return
    exempt_names = {*exempt_names, *(name for name, index in header.items() if index in source.categorical_indices)}
    if exempt_names >= header.keys():
        return
    if name := _find_count_column(source, header, exempt_names):
        raise InputError(
            f"this looks like a table of counts, because the column {name!r} holds integers and the other columns list "
            f"each combination of values once; use --counts {name} if it holds counts, or --categorical {name} if each "
            "row is one case"
        )
    if name := _find_two_way_column(source, header, exempt_names):
        raise InputError(
            "this looks like a two-way table of counts; write it with one row for each cell and the columns (row "
            "variable, column variable, count), and use --counts COLUMN; if each row is one case, use "
            f"--categorical {name}"
        )
    _validate_no_summary_columns(source, header, exempt_names)
    for name in header:
        if name.casefold() in (*_COUNT_NAMES, "n") and name not in exempt_names:
            validate_count_rows(source, header, name, is_declared=False)
        if name.casefold() in _COUNT_NAMES and name not in exempt_names:
            log_note(source.name, f"each row is read as one case; if {name!r} holds counts, use --counts {name}")


def _validate_no_summary_columns(source: Source, header: Mapping[str, int], exempt_names: Collection[str]) -> None:
    """Reject a grid that is followed by a column of proportions, or by a column of counts for each state."""
    row_count = source.head_row_count
    grid: list[_ColumnSample] = []
    columns = iter(header.items())
    for name, index in columns:
        if (sample := _read_sample(source, name, index, min(row_count, _SAMPLE_ROW_COUNT))) is None:
            return
        grid.append(sample)
        if prod(len(sample.texts) for sample in grid) > row_count / _MIN_GRID_FRACTION or sample.is_unique:
            return
        if _is_grid(grid, row_count, _MIN_GRID_FRACTION):
            break
    other_names = [name for name, _ in columns]
    if not 0 < len(other_names) <= _MAX_COUNT_COLUMNS or any(name in exempt_names for name in other_names):
        return
    samples = [_read_sample(source, name, index, row_count) for name, index in header.items()]
    complete = [sample for sample in samples if sample is not None]
    grid, others = complete[: len(grid)], complete[len(grid) :]
    if len(complete) < len(header) or not _is_grid(grid, row_count, _MIN_GRID_FRACTION):
        return
    hint = f"use --counts COLUMN; if each row is one case, use --categorical {other_names[0]}"
    if all(sample.holds_proportions() for sample in others):
        raise InputError(
            f"this looks like a table of proportions, because the column {other_names[0]!r} sums to 100% and the other "
            f"columns list each combination of values once; write the numbers of cases instead, and {hint}"
        )
    column_counts = [sample.parse_counts() for sample in others]
    if len(others) > 1 and all(column_counts):
        is_large = max(max(counts or [0]) for counts in column_counts) > 2 * _MAX_SCALE_VALUE
        is_varied = all(len(counts or []) > 2 for counts in column_counts)
        if is_large and is_varied and not any(map(_is_row_number, others)):
            raise InputError(
                f"this looks like a table with counts in the columns {', '.join(map(repr, other_names))}, because the "
                f"other columns list each combination of values once; write it with one row for each count, and {hint}"
            )


def validate_count_rows(source: Source, header: Mapping[str, int], count_name: str, is_declared: bool = True) -> None:
    """Reject a table of counts that has rows of totals, or empty cells that stand for the label above them.

    Unused columns are checked too, because their totals also count each case twice. Unless `is_declared`, the column
    `count_name` is only suspected to hold counts.
    """
    row_count = source.head_row_count
    if row_count < 3 or not (count_sample := _read_sample(source, count_name, header[count_name], row_count)):
        return
    if not count_sample.parse_counts() or not (is_declared or row_count <= _SAMPLE_ROW_COUNT):
        return
    counts = np.array([parse_count(text) or 0 for text in count_sample.texts], float)[count_sample.codes]
    samples = [
        sample
        for name, index in header.items()
        if name != count_name and (sample := _read_sample(source, name, index, row_count))
    ]
    for sample in samples:
        if label := _find_total_label(sample, counts):
            raise InputError(
                f"{source.locate_cell(header[sample.name], label)}this looks like a row of totals, because the counts "
                f"of {quote_label(label)} in {sample.name!r} equal those of all its other values; delete all rows of "
                "totals or, if they are data, rename that value"
            )
    if name := _find_merged_column([sample for sample in samples if not sample.is_unique]):
        raise InputError(
            f"this looks like a table of counts in which an empty cell of {name!r} repeats the value above it; write "
            "the value in every row or, if it is missing, write ?"
        )


def _find_total_label(sample: _ColumnSample, counts: Array) -> str | None:
    """Return a label such as `Total` whose rows have as many cases as the column's other labels together."""
    if len(sample.texts) < 3:
        return None
    totals = np.bincount(sample.codes, counts)
    matches = (text for text, total in zip(sample.texts, totals) if 0 < 2 * total == counts.sum())
    return next((text for text in matches if MARGIN_LABEL.fullmatch(text.strip())), None)


def _find_merged_column(samples: Sequence[_ColumnSample]) -> str | None:
    """Detect the merged cells of a pivot table, and return the name of the first column if it has them.

    Each label of that column then occurs once, above empty cells, and filling those in makes the rows distinct.
    """
    if len(samples) < 2 or "" not in samples[0].texts:
        return None
    first = samples[0]
    is_filled = first.codes != first.texts.index("")
    if not is_filled[0] or not 1 < is_filled.sum() == len(first.texts) - 1:
        return None
    columns, filled_columns = [], []
    for sample in samples:
        has_value = np.array(sample.texts)[sample.codes] != ""
        source_rows = np.maximum.accumulate(np.where(has_value, np.arange(len(has_value)), 0))
        columns.append(sample.codes.tolist())
        filled_columns.append(sample.codes[source_rows].tolist())
    is_repeated = len(set(zip(*columns))) < len(first.codes)
    return first.name if is_repeated and len(set(zip(*filled_columns))) == len(first.codes) else None


def _read_sample(source: Source, name: str, index: int, row_count: int) -> _ColumnSample | None:
    """Return the first cells of a column, or None if their type cannot hold states."""
    try:
        texts, codes = encode_cells(source.read_head(index, row_count), name)
    except InputError:
        return None
    used_codes, codes = np.unique(codes, return_inverse=True)
    return _ColumnSample(name, [texts[code] for code in used_codes.tolist()], codes)


def _find_count_column(source: Source, header: Mapping[str, int], exempt_names: Collection[str]) -> str | None:
    """Return the name of an integer column beside which the others form a nearly complete grid with no repeated row."""
    row_count = source.head_row_count
    name = None
    # A small sample suffices to rule out almost every file of cases.
    for sample_size in sorted({min(row_count, _SAMPLE_ROW_COUNT), row_count}):
        samples: list[_ColumnSample] = []
        for column_name, index in header.items():
            sample = _read_sample(source, column_name, index, sample_size)
            if sample is None or (sample.is_unique and column_name in exempt_names and sample_size == row_count > 4):
                continue
            if len(sample.texts) > 1 or sample.has_count_name:
                samples.append(sample)
            if len(samples) > row_count.bit_length() + 3:  # the grid would be much larger than the table
                return None
        candidates = [sample for sample in samples if sample.name not in exempt_names]
        candidates.sort(key=lambda sample: (sample.has_count_name, len(sample.texts)), reverse=True)
        name = next((sample.name for sample in candidates if _is_count_column(sample, samples, row_count)), None)
        if name is None:
            break
    return name


def _is_count_column(candidate: _ColumnSample, samples: Sequence[_ColumnSample], row_count: int) -> bool:
    counts = candidate.parse_counts()
    if counts is None:
        return False
    others = [sample for sample in samples if sample is not candidate]
    if candidate.name.casefold() in (*_COUNT_NAMES, "n") and max(counts) > 1:
        # Columns to the right may be derived from the counts, such as percentages.
        preceding = samples[: [sample.name for sample in samples].index(candidate.name)]
        if _is_sparse_grid(others, row_count) or _is_sparse_grid(preceding, row_count):
            return True
    max_state_value = _MAX_SCALE_VALUE if row_count < MIN_ROWS_TO_COMPARE and not candidate.has_count_name else 1
    if max(counts) <= max_state_value or _is_row_number(candidate):
        return False
    factors = [sample for sample in others if not _holds_fractions(sample)]
    return any(len(grid) > 1 and _is_grid(grid, row_count, _MIN_GRID_FRACTION) for grid in (others, factors))


def _is_row_number(sample: _ColumnSample) -> bool:
    """Test whether a column holds consecutive integers, each once."""
    numbers = sample.parse_counts()
    return numbers is not None and sample.is_unique and max(numbers) - min(numbers) == len(numbers) - 1


def _holds_fractions(sample: _ColumnSample) -> bool:
    texts = [text.removesuffix("%") for text in sample.texts]
    return all(map(is_number, texts)) and sample.parse_counts() is None


def _is_grid(samples: Sequence[_ColumnSample], row_count: int, min_fraction: float) -> bool:
    """Test whether no sampled row is repeated, and `row_count` rows cover `min_fraction` of all combinations."""
    samples = [sample for sample in samples if len(sample.texts) > 1]
    sizes = [len(sample.texts) for sample in samples]
    if not samples or prod(sizes) > row_count / min_fraction:
        return False
    cell_indices = np.ravel_multi_index([sample.codes for sample in samples], sizes)
    return len(np.unique(cell_indices)) == len(cell_indices)


def _is_sparse_grid(samples: Sequence[_ColumnSample], row_count: int) -> bool:
    """Test for a grid that may be far from complete. An ID column is rejected, as it makes any rows distinct."""
    has_identifier = len(samples) > 1 and any(sample.is_unique for sample in samples)
    return not has_identifier and _is_grid(samples, row_count, _MIN_SPARSE_GRID_FRACTION)


def _find_two_way_column(source: Source, header: Mapping[str, int], exempt_names: Collection[str]) -> str | None:
    """If the source has unique row labels and otherwise only counts, return the name of a column of counts.

    Cases with an identifier and integer states have the same shape, but their values are small and often repeated.
    """
    row_count = source.head_row_count
    columns = {name: index for name, index in header.items() if index > 0 or source.has_named_axes}
    if row_count > _MAX_TWO_WAY_ROW_COUNT or len(columns) < 2 or any(name in exempt_names for name in columns):
        return None
    column_counts = []
    for name, index in columns.items():
        sample = _read_sample(source, name, index, row_count)
        if not (counts := sample and sample.parse_counts()):
            return None
        column_counts.append(counts)
    first_name = next(iter(columns))
    if source.has_named_axes:
        return first_name
    labels = _read_sample(source, "", 0, row_count)
    if labels is None or not labels.is_unique:
        return None
    if any(character.isdigit() for character in labels.texts[-1]):  # possibly identifiers
        if any(max(counts) <= _MAX_SCALE_VALUE and 2 * len(counts) < row_count for counts in column_counts):
            return None
        max_state_value = 2 * _MAX_SCALE_VALUE
    else:
        max_state_value = _MAX_SCALE_VALUE if 0 in header.values() else 2
    is_mostly_distinct = 2 * sum(map(len, column_counts)) > row_count * len(columns)
    # One large column beside small ones is a variable such as an age.
    large_column_count = sum(max(counts) > max_state_value for counts in column_counts)
    return first_name if is_mostly_distinct and 2 * large_column_count >= len(columns) else None
