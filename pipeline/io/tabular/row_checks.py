"""Checks for lines that are valid CSV but not cases: merged rows, a second header, a footer, a truncated last line.

In each function, `table` is the Arrow table of a chunk's rows, with one text column for each cell of the header.
"""

import re
from io import StringIO
from typing import Any

import numpy as np
import pyarrow.compute as pc

from pipeline.errors import InputError
from pipeline.io.tabular.labels import is_number, normalize_label, quote_label, unescape_label
from pipeline.io.tabular.layout import MIN_ROWS_TO_COMPARE, Chunk, Layout, Record, is_state_below, iter_records
from pipeline.io.tabular.sources import log_note
from pipeline.numerics.jit import Array
from pipeline.variables.frame import normalize_name

_TOTALS_LABEL = re.compile(r'"?(?:(?:grand )?totals?|sum|mean|average):?"?', re.IGNORECASE)
_FOOTNOTE = re.compile(r'^"?(?:[#*]|\w+: |(?:[^\s,;|]+,? ){3})', re.MULTILINE)  # a symbol, "Source: ", or four words
_SINGLE_QUOTED_CELL = re.compile(r'"[^"]*"')
_SAMPLE_ROW_COUNT = 1000


def validate_multiline_cells(table: Any, column_index: int, chunk: Chunk, separator: str) -> None:
    """Reject a cell of an unused column in which two stray quotation marks have merged several rows."""
    known_values = [set(cells[:_SAMPLE_ROW_COUNT].to_pylist()) for cells in table.columns]
    cells = table[column_index]
    for cell in cells.filter(pc.match_substring(cells, "\n")).to_pylist():
        # Parse the cell's lines as rows, with empty cells for the part outside the quotation marks.
        padded_text = separator * column_index + cell + separator * (table.num_columns - 1 - column_index)
        rows = [line.split(separator) for line in padded_text.split("\n")]
        if any(len(row) != table.num_columns for row in rows):
            continue
        if any(value and value in values for row in rows for value, values in zip(row, known_values)):
            records = iter_records(StringIO(chunk.text), separator, chunk.first_line)
            lines = (row.first_line for row in records if row.cells[column_index] == normalize_name(cell))
            raise InputError(
                f"line {next(lines, chunk.first_line)}: a quotation mark merges {len(rows)} lines that look like rows "
                "into one cell; close it on this line, or delete it"
            )


def validate_state_counts(table: Any, row: Record) -> None:
    """Reject values that contradict the row that was skipped as each column's number of states."""
    for cells, count_text in zip(table.columns, row.cells):
        state_count = int(normalize_label(count_text))
        for value in cells.unique().drop_null().to_pylist():
            if not is_state_below(value, state_count):
                raise InputError(
                    f"line {row.first_line}: this looks like each column's number of states, but a column with "
                    f"{state_count} states has the value {quote_label(value)}; delete the line or, if it is data, "
                    "put an apostrophe before its first value"
                )


def validate_single_header(path: str, table: Any, chunk: Chunk, layout: Layout, has_empty_rows: bool) -> None:
    """Reject the header of a second table.

    A row of words that occur in no other row is either a header or a rare case. It is a header only if it repeats
    column names, or if empty lines separate every such row from the rows above. Otherwise it is read as a case.
    """
    candidates = _find_unique_word_rows(table)
    if not candidates:
        return
    headers = [cells for cells in candidates if len(table) >= MIN_ROWS_TO_COMPARE and _repeats_names(cells, layout)]
    if headers or has_empty_rows:
        rows = list(iter_records(StringIO(chunk.text), layout.separator, chunk.first_line))
        expected_rows = set(headers or candidates)
        indices = [index for index, row in enumerate(rows) if tuple(row.cells[: table.num_columns]) in expected_rows]
        if indices and (headers or all(_starts_block(rows, index) for index in indices)):
            raise InputError(
                f"line {rows[indices[0]].first_line}: this looks like a second header; delete it if the columns are "
                "the same, or move the second table to another file; if the line is data, confirm the first header "
                f"with --header {layout.header.first_line}"
            )
    if len(candidates) == 1 and len(table) >= MIN_ROWS_TO_COMPARE:
        values = quote_label(layout.separator.join(candidates[0]))
        log_note(path, f"the row {values} shares no value with any other; it is read as a case, not as a header")


def _find_unique_word_rows(table: Any) -> list[tuple[str, ...]]:
    """Return the rows that share no value with another row, and have distinct words in at least two state columns."""
    if table.num_columns < 2:
        return []
    mask = np.ones(len(table), bool)
    state_indices = []
    for index in [*range(1, table.num_columns), 0]:  # the first column often holds identifiers, which exclude no row
        is_unique = _mask_unique_cells(table[index])
        # A narrower second table leaves cells empty, but it has a second column.
        mask &= is_unique if index == 1 else is_unique | table[index].is_null().to_numpy()
        if not mask.any():
            return []
        if 3 * is_unique.sum() <= len(table):
            state_indices.append(index)
    if len(state_indices) < 2:
        return []
    columns = [cells.to_pylist() for cells in table.filter(mask).columns]
    rows = [tuple(normalize_name(cell or "") for cell in row) for row in zip(*columns)]
    return [row for row in rows if _can_be_names([row[index] for index in state_indices])]


def _mask_unique_cells(cells: Any) -> Array:
    """Return a boolean mask (rows,) of the cells whose text no other cell has."""
    texts, counts = cells.value_counts().flatten()
    unique_texts = texts.filter(counts.to_numpy() == 1).drop_null()
    return pc.is_in(cells, unique_texts).to_numpy() if len(unique_texts) else np.zeros(len(cells), bool)


def _can_be_names(cells: list[str]) -> bool:
    words = [cell for cell in cells if cell and not is_number(cell)]
    return len(set(words)) == len(words) > 1 and all(word == unescape_label(word) for word in words)


def _repeats_names(cells: tuple[str, ...], layout: Layout) -> bool:
    """Test whether a row has a column's name in that column, or all names in another order or letter case."""
    if any(cell and cell == name for cell, name in zip(cells, layout.column_names)):
        return True
    return set(map(normalize_label, cells)) == set(map(normalize_label, layout.column_names))


def _starts_block(rows: list[Record], index: int) -> bool:
    """Test whether a row, or a title directly above it, has more empty lines above it than the next row has."""

    def count_empty_lines(row_index: int) -> int:
        return rows[row_index].first_line - rows[row_index - 1].last_line - 1

    if not 0 < index < len(rows) - 1:
        return False
    has_title = index > 1 and len(rows[index - 1].filled_indices) == 1
    empty_line_count = max(count_empty_lines(index), count_empty_lines(index - 1) if has_title else 0)
    return empty_line_count > count_empty_lines(index + 1)


def validate_last_row(chunk: Chunk, layout: Layout) -> None:
    """Reject a last row with a unique first cell, if it is `Total` or similar followed by numbers, or a footnote."""
    preceding_text, _, last_line = chunk.text.rstrip(layout.separator + " \t\n").rpartition("\n")
    first_cell, *other_cells = (cell.strip() for cell in last_line.split(layout.separator))
    if not preceding_text or f"\n{first_cell}" in f"\n{preceding_text}":
        return
    line = chunk.first_line + preceding_text.count("\n") + 1
    is_numeric = all(is_number(cell.strip('"')) for cell in other_cells if cell.strip('"'))
    if _TOTALS_LABEL.fullmatch(first_cell) and other_cells and is_numeric:
        raise InputError(f"line {line}: this looks like a row of totals; delete it or, if it is data, move it up")
    is_single_cell = len(layout.column_names) > 1 and (not other_cells or _SINGLE_QUOTED_CELL.fullmatch(last_line))
    # If the first rows look like footnotes too, the column holds such values.
    first_rows = preceding_text[: len(preceding_text) // 2]
    if is_single_cell and _FOOTNOTE.match(last_line) and not _FOOTNOTE.search(first_rows):
        raise InputError(f"line {line}: this looks like a footnote; delete it or, if it is data, move it up")


def validate_last_cell(path: str, table: Any, chunk: Chunk, layout: Layout) -> None:
    """Check a file that ends without a line break, at a prefix of another value.

    Reject it if the prefix ends within a word, and is the only value of its column that no other row has. In any other
    case, log a note.
    """
    unterminated_line = chunk.text[chunk.text.rfind("\n") + 1 :]
    if not unterminated_line.strip(layout.separator + " \t") or unterminated_line.endswith('"') or not len(table):
        return
    cells = table.columns[-1]
    last_value = normalize_name(cells[-1].as_py() or "")
    other_values = {normalize_name(text or "") for text in cells[:-1].unique().to_pylist()}
    longer_value = min(
        (text for text in other_values if text != last_value and text.startswith(last_value)), default=""
    )
    if not longer_value:
        return
    message = (
        f"line {chunk.last_line}: the file may be truncated, because it ends without a line break at "
        f"{quote_label(last_value)}, and other rows have {quote_label(longer_value)}; correct or delete this line or, "
        "if it is complete, end it with a line break"
    )
    ends_within_word = last_value[-1:].isalpha() and longer_value[len(last_value)].islower()
    is_only_rare_value = last_value not in other_values and _mask_unique_cells(cells).sum() == 1
    if ends_within_word and is_only_rare_value:
        raise InputError(message)
    log_note(path, message)
