"""The output of `pipeline compare`."""

import json
from collections.abc import Iterator
from typing import TextIO

from pipeline.report.grid import format_value
from pipeline.report.rows import print_rows
from pipeline.report.sentences import describe_claim
from pipeline.report.terminal import create_console, create_table
from pipeline.results.comparison import ComparisonTable

_DIFFERENCE_HEADER = "difference (95% interval)"


def _iter_text_rows(table: ComparisonTable) -> Iterator[list[str]]:
    for labels, _, comparison in table.rows:
        rates = (finding.rate_text if finding.premise else "" for finding in (comparison.first, comparison.later))
        sums = comparison.paired_sums
        counts = [f"{sums.increased_count:,}", f"{sums.decreased_count:,}"] if sums else ["", ""]
        yield [*map(format_value, labels), *rates, comparison.format_difference(), *counts]


def _print_text_table(table: ComparisonTable) -> None:
    is_paired = any(comparison.is_paired for _, _, comparison in table.rows)
    headers = [*table.label_columns, "first", "later", _DIFFERENCE_HEADER, *["increased", "decreased"] * is_paired]
    text_table = create_table(None, headers, [_DIFFERENCE_HEADER])
    for row in _iter_text_rows(table):
        text_table.add_row(*row[: len(headers)])
    console = create_console()
    console.print(f"{describe_claim(table.claim)}: later minus first", style="bold")
    console.print(text_table)
    if is_paired:
        console.print("`increased` and `decreased` count the shared models whose own result changed.", style="dim")
    if len(table.rows) > 1:
        console.print("The intervals are not adjusted for the number of rows.", style="dim")


def print_comparisons(table: ComparisonTable, output_format: str, output: TextIO) -> None:
    """Print the comparisons as a table for reading, or with all their columns as CSV, JSON or LaTeX."""
    if output_format == "table":
        _print_text_table(table)
    elif output_format == "json":
        records = (json.dumps(dict(zip(table.headers, row)), ensure_ascii=False) for row in table.iter_rows())
        print("[" + ",\n ".join(records) + "]", file=output)
    elif output_format == "latex":
        headers = table.headers
        shown = [*range(len(table.label_columns)), *map(headers.index, ["difference", "low", "high", "paired"])]
        rows = (tuple(row[index] for index in shown) for row in table.iter_rows())
        print_rows([headers[index] for index in shown], rows, output_format, output)
    else:
        print_rows(table.headers, table.iter_rows(), output_format, output)
