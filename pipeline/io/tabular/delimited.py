"""Read delimited text files. DuckDB parses the rows in strict mode, so that no cell is lost or shifted."""

import gzip
import re
from collections.abc import Iterator, Sequence
from io import BytesIO, StringIO
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import duckdb

from pipeline.errors import InputError
from pipeline.io.tabular import row_checks
from pipeline.io.tabular.layout import Chunk, Layout, Record, infer_layout, iter_records
from pipeline.io.tabular.sources import Source, log_note
from pipeline.io.text import translate_read_errors
from pipeline.utils.text import pluralize
from pipeline.variables.frame import normalize_name

CHUNK_CHARACTER_COUNT = 2**24
_MAX_CHUNK_EXTENSION = 2**24  # the characters that may be added to a chunk to complete a quoted cell
_DEFAULT_MAX_LINE_SIZE = 2_000_000  # DuckDB's default, in bytes
_ARFF_START = re.compile(r"(?:\s|%.*)*+@relation\s", re.IGNORECASE)


class _ParsedChunk(NamedTuple):
    chunk: Chunk
    table: Any  # an Arrow table with one text column for each cell of the header
    has_multiline_cells: bool
    empty_rows: list[str]


def open_text_file(path: str) -> TextIO:
    open_file: Any = gzip.open if path.lower().endswith(".gz") else open
    return open_file(path, "rt", encoding="utf-8-sig", errors="surrogateescape")


def open_delimited(
    path: str, file: TextIO, separator: str | None, header_line: int | None, keep_empty_cases: bool = False
) -> Source:
    """Infer the layout of an open text file and parse its first chunk.

    With `keep_empty_cases`, a row in which every cell is empty is read as missing values instead of being skipped.
    """
    chunks = _iter_chunks(file)
    text = next(chunks, Chunk(1, "")).text
    if _ARFF_START.match(text):
        raise InputError("this is an ARFF file, which is not supported; save the table as CSV")
    lines = list(StringIO(text))
    layout = infer_layout(lines, separator, header_line, is_csv=path.lower().removesuffix(".gz").endswith(".csv"))
    _log_layout(path, layout, is_separator_inferred=separator is None)
    skipped_line_count = layout.last_header_line
    first = _parse_chunk(Chunk(skipped_line_count + 1, "".join(lines[skipped_line_count:])), layout, keep_empty_cases)

    def iter_batches(indices: Sequence[int]) -> Iterator[Sequence[Any]]:
        empty_case_count = 0
        last_chunk = first.chunk
        for parsed in chain([first], (_parse_chunk(chunk, layout, keep_empty_cases) for chunk in chunks)):
            _validate_rows(path, parsed, layout, indices, is_header_inferred=header_line is None)
            empty_case_count += sum(_is_empty_case(row, layout) for row in parsed.empty_rows)
            if len(parsed.table):
                last_chunk = parsed.chunk
            yield from (batch.columns for batch in parsed.table.select(indices).to_batches())
        row_checks.validate_last_row(last_chunk, layout)
        if empty_case_count and not keep_empty_cases:
            log_note(path, f"skipped {pluralize(empty_case_count, 'row')} in which no cell has a value")

    def read_head(index: int, row_count: int) -> Any:
        return first.table[index][:row_count]

    def find_line(index: int, text: str) -> int | None:
        if not Path(path).is_file():  # a pipe cannot be read again
            return None
        expected_cells = [normalize_name(text)]
        with open_text_file(path) as second_handle:
            body_lines = islice(second_handle, skipped_line_count, None)
            rows = iter_records(body_lines, layout.separator, skipped_line_count + 1)
            return next((row.first_line for row in rows if row.cells[index : index + 1] == expected_cells), None)

    return Source(
        path,
        layout.column_names,
        iter_batches,
        read_head,
        len(first.table),
        header_location=f"line {layout.header.first_line}: ",
        find_line=find_line,
    )


def _log_layout(path: str, layout: Layout, is_separator_inferred: bool) -> None:
    if layout.has_title:
        log_note(path, f"the header is line {layout.header.first_line}, and the lines above it are skipped")
    if layout.state_counts_row:
        line = layout.state_counts_row.first_line
        log_note(path, f"skipped line {line}, which holds each column's number of states, as in Benchpress files")
    if layout.import_id_row:
        log_note(path, f"lines {layout.header.first_line} to {layout.last_header_line} are read as a Qualtrics header")
    if is_separator_inferred and layout.separator == " ":
        log_note(path, "spaces are read as separators; if the file has one column, use --separator ,")
    elif is_separator_inferred and len(layout.column_names) == 1 and " " in layout.column_names[0]:
        log_note(path, f"read one column, {layout.column_names[0]!r}; if spaces separate cells, use --separator space")


def _validate_rows(
    path: str, parsed: _ParsedChunk, layout: Layout, used_indices: Sequence[int], is_header_inferred: bool
) -> None:
    table, chunk = parsed.table, parsed.chunk
    if parsed.has_multiline_cells:  # a used column rejects every multiline value itself
        for index in sorted(set(range(table.num_columns)).difference(used_indices)):
            row_checks.validate_multiline_cells(table, index, chunk, layout.separator)
    if layout.state_counts_row:
        row_checks.validate_state_counts(table, layout.state_counts_row)
    if is_header_inferred:
        row_checks.validate_single_header(path, table, chunk, layout, bool(parsed.empty_rows))
    if table.num_columns - 1 in used_indices:
        row_checks.validate_last_cell(path, table, chunk, layout)


def _iter_chunks(file: TextIO) -> Iterator[Chunk]:
    """Yield the file in chunks of bounded size, none of which ends inside a quoted cell."""
    line = 1
    with translate_read_errors():
        while text := file.read(CHUNK_CHARACTER_COUNT) + file.readline():
            if text.count('"') % 2:
                text += _read_to_closing_quote(file)
            chunk = Chunk(line, text)
            _validate_encoding(chunk)
            yield chunk
            line += text.count("\n")


def _read_to_closing_quote(file: TextIO) -> str:
    buffer = StringIO()
    while buffer.tell() < _MAX_CHUNK_EXTENSION and (line := file.readline()):
        buffer.write(line)
        if line.count('"') % 2:
            break
    return buffer.getvalue()


def _validate_encoding(chunk: Chunk) -> None:
    if chunk.text.isascii() and "\0" not in chunk.text:
        return
    if match := re.search("[\0\udc80-\udcff]", chunk.text):
        line = chunk.first_line + chunk.text.count("\n", 0, match.start())
        reason = ", because it has a zero byte" if match[0] == "\0" else ""
        raise InputError(f"line {line}: this is not UTF-8 text{reason}; save the file as CSV with the encoding UTF-8")


def _is_empty_case(empty_row: str, layout: Layout) -> bool:
    """Return whether `empty_row` can be a case whose values are all missing, and not only a blank line."""
    return len(layout.column_names) == 1 or layout.separator in empty_row


def _parse_chunk(chunk: Chunk, layout: Layout, keep_empty_cases: bool) -> _ParsedChunk:
    empty_row_pattern = re.compile(rf'\n((?:[^\S\n]|{re.escape(layout.separator)}|"")*+)(?=\n)')
    text = "\n" + chunk.text.removesuffix("\n") + "\n" if chunk.text else ""
    empty_rows = empty_row_pattern.findall(text)
    if empty_rows:
        replacement = "\n" + layout.separator.join(['""'] * len(layout.column_names)) if keep_empty_cases else ""
        text = empty_row_pattern.sub(lambda match: replacement if _is_empty_case(match[1], layout) else "", text)
    text = text.removeprefix("\n")
    table = _parse_rows(text, chunk, layout)
    return _ParsedChunk(chunk, table, len(table) < text.count("\n"), empty_rows)


def _parse_rows(text: str, chunk: Chunk, layout: Layout) -> Any:
    """Parse `text`, which is `chunk` without its empty rows, into an Arrow table of text columns."""
    # DuckDB silently drops a last row with an unclosed quotation mark. The sentinel row is then missing too.
    sentinel_row = layout.separator.join(["\0"] * len(layout.column_names))
    content = f"{text}{sentinel_row}\n".encode()
    cause = "a quotation mark is never closed"
    try:
        table = _run_duckdb(content, layout)
        if len(table) and table[0][-1].as_py() == "\0":
            return table[:-1]
    except duckdb.Error as error:
        cause = str(error).partition("Possible")[0].strip().splitlines()[-1]
    # DuckDB reports row numbers and not line numbers, so find the invalid row again.
    for strict in (False, True):
        for row in iter_records(StringIO(chunk.text), layout.separator, chunk.first_line, strict):
            _validate_cell_count(row, chunk, layout)
    raise InputError(f"line {chunk.first_line} or a later one cannot be read as CSV ({cause})")


def _run_duckdb(content: bytes, layout: Layout) -> Any:
    max_line_size = max(_DEFAULT_MAX_LINE_SIZE, len(content))
    options: dict[str, Any] = {
        "columns": {f"column{index}": "VARCHAR" for index in range(len(layout.column_names))},
        "delimiter": layout.separator,
        "quotechar": '"',
        "escapechar": '"',
        "max_line_size": max_line_size,
        "buffer_size": 2 * max_line_size,
    }
    with duckdb.connect(config={"threads": 1}) as connection:
        relation = connection.read_csv(BytesIO(content), auto_detect=False, header=False, parallel=False, **options)
        return relation.to_arrow_table()


def _validate_cell_count(row: Record, chunk: Chunk, layout: Layout) -> None:
    cell_count = len(row.cells)
    expected_count = len(layout.column_names)
    if cell_count >= expected_count and not any(row.cells[expected_count:]):
        return
    if row.last_line > row.first_line:
        hint = "check for an unclosed quotation mark"
    elif cell_count > expected_count:
        hint = f"put double quotes around a value that contains {layout.separator!r}"
    elif not chunk.text.endswith("\n") and row.first_line == chunk.last_line:
        hint = "check whether the file is truncated"
    else:
        hint = "leave a cell empty where a value is missing, and delete any line that is not data"
    raise InputError(
        f"line {row.first_line}: this row has {pluralize(cell_count, 'cell')}, but the header on line "
        f"{layout.header.first_line} has {expected_count}; {hint}"
    )
