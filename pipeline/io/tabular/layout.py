"""Infer the separator and the header of a delimited text file from its first lines.

DuckDB's sniffer is not used. It takes a ragged last row for the header and skips all rows above it, it reads a file
with a long title as one column, and it has no space separator.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import dropwhile, islice, takewhile
from typing import NamedTuple

from pipeline.errors import InputError
from pipeline.io.tabular.labels import (
    AMBIGUOUS_MARKERS,
    DEFAULT_MISSING_MARKERS,
    is_number,
    normalize_label,
    parse_count,
    quote_label,
)
from pipeline.variables.frame import normalize_name

SEPARATORS = ",;\t|"
MIN_ROWS_TO_COMPARE = 12  # with fewer rows, a unique value is no evidence that its row is a header or a total
_SAMPLE_ROW_COUNT = 1000
_MAX_UNIT_ROWS = 4
_MAX_FIELD_SIZE = 2**31 - 1
_MISSING_TEXTS = {"", *DEFAULT_MISSING_MARKERS, *AMBIGUOUS_MARKERS}
_HEADER_HINT = "give the line of the header with --header LINE"


class Chunk(NamedTuple):
    """Complete rows of a file, and the number of their first line."""

    first_line: int
    text: str

    @property
    def last_line(self) -> int:
        return self.first_line + self.text.removesuffix("\n").count("\n")


class Record(NamedTuple):
    """A non-empty row. It spans several lines if a quoted cell does."""

    first_line: int
    last_line: int
    cells: list[str]

    @property
    def filled_indices(self) -> set[int]:
        return {index for index, cell in enumerate(self.cells) if cell}


class Layout(NamedTuple):
    """The structure of a file.

    Attributes
    ----------
    column_names
        One name for each cell of a row; empty if the column has none.
    has_title
        Whether there is text above the header.
    state_counts_row
        The row below the header in which Benchpress writes each column's number of states, if there is one.
    import_id_row
        The last of the two rows that Qualtrics writes below the header, if they are present.
    """

    separator: str
    header: Record
    column_names: list[str]
    has_title: bool
    state_counts_row: Record | None
    import_id_row: Record | None

    @property
    def last_header_line(self) -> int:
        """The last line before the cases."""
        return (self.import_id_row or self.state_counts_row or self.header).last_line


def iter_records(lines: Iterable[str], separator: str, first_line: int = 1, strict: bool = False) -> Iterator[Record]:
    """Yield the non-empty rows with their line numbers. This is slow, so use it for samples and messages only."""
    csv.field_size_limit(max(csv.field_size_limit(), _MAX_FIELD_SIZE))  # the module has no limit for one reader
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=separator != " ", strict=strict)
    line = first_line
    try:
        for cells in reader:
            record = Record(line, first_line + reader.line_num - 1, list(map(normalize_name, cells)))
            if any(record.cells):
                yield record
            line = record.last_line + 1
    except csv.Error:
        raise InputError(f"line {line}: a cell starts with a quotation mark, but does not end with one") from None


def infer_layout(lines: list[str], separator: str | None, header_line: int | None, is_csv: bool) -> Layout:
    """Infer the layout of a file from its first lines. `separator` and `header_line` are inferred only if None.

    `is_csv` says that the file name ends in `.csv`, which makes a space unlikely as the separator.

    >>> infer_layout(["Survey, 2024", "", ";a;b", "1;x;y", "2;x;z"], None, None, True).column_names
    ['', 'a', 'b']
    """
    if match := re.fullmatch(r"sep=(.)\n", lines[0] if lines else ""):  # Excel's declaration of the separator
        separator = separator or match[1]
        lines = ["", *lines[1:]]
    first_line = header_line or 1
    has_title = any(map(str.strip, lines[: first_line - 1]))
    lines = lines[first_line - 1 :]
    separator = separator or _infer_separator(lines, first_line, is_csv)
    rows = list(islice(iter_records(lines, separator, first_line), _SAMPLE_ROW_COUNT))
    if header_line is not None and (not rows or rows[0].first_line != header_line):
        raise InputError(f"line {header_line}: --header names this line, but it is empty or past the end of the file")
    if not rows:
        raise InputError("the file is empty")
    finder = _HeaderFinder(rows) if header_line is None else None
    header_index = finder.find_header() if finder else 0
    header, *body = rows[header_index:]
    state_counts_row = body[0] if _has_state_counts_row(body) else None
    import_id_row = next(filter(_holds_import_ids, body[:2]), None)
    if finder and not state_counts_row and not import_id_row:
        finder.validate_header(header_index)
    column_names = ["", *header.cells] if _omits_row_label_cell(header, body) else header.cells
    return Layout(separator, header, column_names, has_title or header_index > 0, state_counts_row, import_id_row)


class _Split(NamedTuple):
    """The first rows of a file, split at one candidate separator."""

    separator: str
    rows: list[Record]
    regular_row_count: int  # the largest number of rows that have the same number of cells, which is at least 2
    width: int  # that number of cells

    @property
    def score(self) -> tuple[int, int]:
        return self.regular_row_count, self.width

    @property
    def has_unparsed_quotes(self) -> bool:
        return any('"' in cell for row in self.rows for cell in row.cells)


def _split_rows(lines: list[str], separator: str, first_line: int) -> _Split:
    rows: list[Record] = []
    with suppress(InputError):  # the quotation marks may be valid only with the right separator
        rows.extend(islice(iter_records(lines, separator, first_line), _SAMPLE_ROW_COUNT))
    widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
    row_count, width = max(((row_count, width) for width, row_count in widths.items()), default=(0, 0))
    return _Split(separator, rows, row_count, width)


def _infer_separator(lines: list[str], first_line: int, is_csv: bool) -> str:
    """Return the separator that splits the most rows into the same number of cells."""
    splits = [_split_rows(lines, separator, first_line) for separator in SEPARATORS]
    best = max(splits, key=lambda split: split.score)
    comma_split = splits[0]
    if not best.regular_row_count:
        return " " if _is_space_separated(_split_rows(lines, " ", first_line), comma_split, is_csv) else ","
    if not comma_split.regular_row_count and _is_single_column(best):
        return ","
    tied = [split for split in splits if split.regular_row_count == best.regular_row_count > 1]
    tied = [split for split in tied if not split.has_unparsed_quotes] or [best]
    if any(split.separator == "\t" for split in tied):  # values and names rarely contain a tab
        return "\t"
    if len(tied) > 1 and tied[1].score <= tied[0].score:
        raise InputError(
            f"line {best.rows[0].first_line}: both {tied[0].separator!r} and {tied[1].separator!r} split the rows "
            "evenly; give the separator with --separator CHARACTER"
        )
    return max(tied, key=lambda split: split.score).separator


def _is_single_column(split: _Split) -> bool:
    """Test whether the separator is part of some values: it is not in the first row, and splits the others unevenly."""
    rows = list(dropwhile(lambda row: len(row.cells) == 1, split.rows))
    if len(rows) == len(split.rows):
        return False
    leading_values = [row.cells[0] for row in split.rows[: -len(rows)]]
    if 2 * len(set(leading_values)) <= len(leading_values):  # repeated like states, so these are not title lines
        return True
    return 4 * split.regular_row_count < 3 * len(rows) or split.regular_row_count == 1


def _is_space_separated(split: _Split, comma_split: _Split, is_csv: bool) -> bool:
    """Test whether spaces split every row evenly. In a `.csv` file the cells must also be quoted, or be digits."""
    if any(len(row.cells) == 1 for row in split.rows) or split.regular_row_count < max(2, len(split.rows) - 1):
        return False
    if not is_csv or (comma_split.has_unparsed_quotes and not split.has_unparsed_quotes):
        return True
    return all(len(cell) == 1 and cell.isdecimal() for row in split.rows[1:] for cell in row.cells)


def _omits_row_label_cell(header: Record, body: list[Record]) -> bool:
    """Test whether each row starts with a label for which the header has no cell, as R's `write.table` writes it."""
    if len(body) < 2 or len(header.cells) < 2 or body[0].first_line != header.last_line + 1:
        return False
    if any(len(row.cells) != len(header.cells) + 1 for row in body):
        return False
    return any(row.cells[-1] for row in body) and len({row.cells[0] for row in body}) == len(body)


def _holds_import_ids(row: Record) -> bool:
    return all(cell.startswith('{"ImportId":') for cell in row.cells)


def _has_state_counts_row(body: list[Record]) -> bool:
    """Test whether the first row holds each column's number of states.

    A column with k states must have at most k values below, and none of them a number outside 0 to k - 1. A rare state
    may have no row, so it suffices that half of the columns have exactly k values.
    """
    if len(body) < 5 or len(body[0].cells) < 2:
        return False
    state_counts = list(map(parse_count, body[0].cells))
    exact_column_count = 0
    for index, state_count in enumerate(state_counts):
        if not state_count:
            return False
        values = _collect_values(body[1:], index)
        if len(values) > state_count or not all(is_state_below(value, state_count) for value in values):
            return False
        exact_column_count += len(values) == state_count > 1
    if len(body) < MIN_ROWS_TO_COMPARE:
        return exact_column_count == len(state_counts)
    return 2 * exact_column_count >= len(state_counts)


def is_state_below(value: str, state_count: int) -> bool:
    """Test whether a value is a word, or an integer from 0 to `state_count` - 1."""
    number = parse_count(value)
    return not is_number(value) if number is None else number < state_count


def _collect_values(rows: list[Record], index: int) -> set[str]:
    """Return the distinct non-missing values of one column."""
    return {row.cells[index] for row in rows if index < len(row.cells)} - _MISSING_TEXTS


class _HeaderFinder:
    """Finds the header among the first rows. States are repeated in their column; names and titles are not."""

    def __init__(self, rows: list[Record]) -> None:
        self.rows = rows
        # How often each pair (column index, value) occurs.
        self.frequencies = Counter(entry for row in rows for entry in enumerate(row.cells) if entry[1])
        filled_counts: Counter[int] = Counter()
        for (index, _), frequency in self.frequencies.items():
            filled_counts[index] += frequency
        self.dense_indices = {index for index, count in filled_counts.items() if 2 * count > len(rows)}
        widths = Counter(len(row.cells) for row in rows)
        self.width = max(widths, key=lambda width: (widths[width], width))
        repeating_row_count = sum(map(self.has_repeated_value, rows))
        self.is_repetitive = repeating_row_count >= max(MIN_ROWS_TO_COMPARE, 0.8 * len(rows))

    def has_repeated_value(self, row: Record) -> bool:
        return any(self.frequencies[entry] > 1 for entry in enumerate(row.cells))

    def can_name_columns(self, row: Record) -> bool:
        """Test whether a row has a cell for each column. The first column may hold row labels and have no name."""
        return self.dense_indices - {0} <= row.filled_indices and max(row.filled_indices) < self.width

    def follows_empty_line(self, index: int) -> bool:
        return 0 < index < len(self.rows) and self.rows[index].first_line > self.rows[index - 1].last_line + 1

    def is_title(self, index: int) -> bool:
        row = self.rows[index]
        if self.can_name_columns(row) or _omits_row_label_cell(row, self.rows[index + 1 :]):
            return False
        return len(row.filled_indices) == 1 or row.cells[0].startswith("#") or self.follows_empty_line(index + 1)

    def is_header_copy(self, row: Record, header: Record) -> bool:
        """Test whether a row equals the header, or has some of its names and no state."""
        matches = (normalize_label(cell) == normalize_label(name) for cell, name in zip(row.cells, header.cells))
        has_no_state = self.is_repetitive and all(self.frequencies[entry] <= 2 for entry in enumerate(row.cells))
        return any(matches) if has_no_state else all(matches)

    def find_header(self) -> int:
        """Return the index of the header in `rows`."""
        header_index = next((index for index in range(len(self.rows)) if not self.is_title(index)), 0)
        if not self.is_repetitive:
            return header_index
        for index in range(header_index + 1, len(self.rows)):
            if self.has_repeated_value(self.rows[index]):
                break
            starts_block = self.follows_empty_line(index) and not self.follows_empty_line(index + 1)
            is_better = starts_block or not self.can_name_columns(self.rows[header_index])
            if is_better and self.can_name_columns(self.rows[index]):
                header_index = index
        return header_index

    def validate_header(self, header_index: int) -> None:
        """Reject a header that consists of states, or that is followed by a row of units."""
        header, *body = self.rows[header_index:]
        if self.is_row_of_states(header, body):
            raise InputError(
                f"line {header.first_line}: this looks like a row of values, because {quote_label(header.cells[-1])} "
                f"and others are repeated below; add a line with the column names above it, or {_HEADER_HINT}"
            )
        unique_rows = list(takewhile(lambda row: not self.has_repeated_value(row), body[:_MAX_UNIT_ROWS]))
        if self.is_repetitive and unique_rows and (unit := _find_unit(body[0], body[len(unique_rows) :])):
            raise InputError(
                f"line {body[0].first_line}: this looks like a row of units, because {quote_label(unit)} is above a "
                f"column of numbers; delete it or, if it is data or the header, {_HEADER_HINT}"
            )

    def is_row_of_states(self, header: Record, body: list[Record]) -> bool:
        names = [cell for cell in header.cells if cell]
        is_numbered = names == list(map(str, range(len(names))))  # the default names of pandas
        if is_numbered and len(names) > 2:
            return False
        copy_count = 0 if all(map(is_number, names)) else sum(self.is_header_copy(row, header) for row in body)
        state_count = sum(self.frequencies[entry] > 1 + copy_count for entry in enumerate(header.cells))
        return 2 * state_count > len(names)


def _find_unit(first_row: Record, other_rows: list[Record]) -> str | None:
    """If `first_row` has no numbers, return a word in it that is above a column of numbers."""
    if any(map(is_number, first_row.cells)):
        return None
    for index in sorted(first_row.filled_indices):
        values = _collect_values(other_rows, index)
        cell = first_row.cells[index]
        if values and all(map(is_number, values)) and cell not in _MISSING_TEXTS:
            return cell
    return None
