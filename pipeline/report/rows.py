"""Print rows of plain values as a terminal table, CSV or LaTeX."""

import csv
import logging
import math
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import chain, islice
from typing import Any, TextIO

from pipeline.errors import InputError, format_suggestion
from pipeline.report.terminal import create_console, create_table
from pipeline.utils import latex

FORMATS = ("table", "csv", "latex")
MAX_TABLE_ROWS = 1000


def validate_format(name: str, choices: Sequence[str] = FORMATS) -> None:
    """Raise InputError unless `name` is one of the format names in `choices`."""
    if name not in choices:
        raise InputError(f"there is no format {name!r}{format_suggestion(name, choices)}")


def _format_cell(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, bytes):
        return value.hex()
    return "" if value is None else str(value)


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | Decimal) and not isinstance(value, bool)


def _format_csv_cell(value: Any) -> str:
    """Prefix an apostrophe to text that a spreadsheet would evaluate as a formula."""
    if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")):
        return "'" + value
    return _format_cell(value)


def _format_latex_cell(value: Any) -> str:
    r"""Round a float to four significant digits, but keep its integer part, and never round it to 0 or 1.

    >>> print(*map(_format_latex_cell, [1 / 3, 123456.789, 0.99999, 2.5e-7, -0.5, 10**7]))
    0.3333 123457 0.99999 $2.5 \times 10^{-7}$ $-0.5$ 10000000
    """
    if not isinstance(value, float) or not math.isfinite(value):
        return latex.escape_text(_format_cell(value))
    digits = max(4, len(str(int(abs(value))))) if abs(value) < 1e15 else 4
    while abs(value) < 1 and abs(float(f"{value:.{digits}g}")) == 1:
        digits += 1
    mantissa, _, exponent = f"{value:.{digits}g}".partition("e")
    if exponent:
        return rf"${mantissa} \times 10^{{{int(exponent)}}}$"
    return f"${mantissa}$" if value < 0 else mantissa


def print_rows(headers: list[str], rows: Iterator[tuple[Any, ...]], output_format: str, output: TextIO) -> None:
    """Print the rows. CSV and LaTeX go to `output`; a table goes to the terminal and is cut at MAX_TABLE_ROWS."""
    if output_format == "csv":
        csv.writer(output, lineterminator="\n").writerows(
            map(_format_csv_cell, row) for row in chain([tuple(headers)], rows)
        )
        return
    first_rows = list(islice(rows, MAX_TABLE_ROWS))
    numeric_mask = [any(_is_number(row[column]) for row in first_rows) for column in range(len(headers))]
    if output_format == "latex":
        cells = ([_format_latex_cell(value) for value in row] for row in chain(first_rows, rows))
        alignment = "".join("r" if is_numeric else "l" for is_numeric in numeric_mask)
        output.writelines(
            line + "\n" for line in latex.format_tabular(alignment, list(map(latex.escape_text, headers)), cells)
        )
        return
    table = create_table(None, headers, [header for header, is_numeric in zip(headers, numeric_mask) if not is_numeric])
    for row in first_rows:
        table.add_row(*map(_format_cell, row))
    create_console().print(table)
    if next(rows, None):
        logging.getLogger("pipeline").warning(
            "note: these are the first %s rows; --format csv prints all", len(first_rows)
        )
