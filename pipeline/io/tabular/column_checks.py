"""Checks that need all rows of a source: a repeated header, and a row of totals."""

from collections.abc import Sequence
from decimal import Decimal

import numpy as np

from pipeline.errors import InputError
from pipeline.io.tabular.columns import Column
from pipeline.io.tabular.dataset import MISSING
from pipeline.io.tabular.labels import MARGIN_LABEL, is_number, normalize_label
from pipeline.io.tabular.layout import MIN_ROWS_TO_COMPARE
from pipeline.io.tabular.sources import log_note
from pipeline.numerics.jit import Array


def validate_unique_header(columns: Sequence[Column], is_header_inferred: bool) -> None:
    """Reject rows that equal the header, as in concatenated files. If the user gave the header's line, log a note.

    Names that also occur in other rows are states, so such rows are cases.
    """
    source = columns[0].source
    name_labels = []
    for column in columns:
        name = source.column_names[column.index]
        labels = [label for label in (name, "\ufeff" + name, f'\ufeff"{name}"') if label in column.labels]
        if not labels or name.isdigit():
            return
        name_labels.append(labels)
    first_mask, *other_masks = (column.mask_rows(labels) for column, labels in zip(columns, name_labels))
    if not all(np.array_equal(first_mask, mask) for mask in other_masks):
        return
    location = columns[0].locate_label(name_labels[0][0])
    if is_header_inferred and other_masks:
        raise InputError(
            f"{location}the header is repeated among the rows; delete it there; if the file has no header, add a line "
            "with the column names; if this row is data, give the line of the header with --header LINE"
        )
    log_note(source.name, f"{location}this row equals the header, and is read as a case")


def validate_no_totals(columns: Sequence[Column]) -> None:
    """Reject an unlabelled last row that holds the sums of at least two columns."""
    if sum(map(len, columns[0].code_batches)) < MIN_ROWS_TO_COMPARE:
        return
    summed_columns = [column for column in columns if _ends_with_sum(column)]
    if len(summed_columns) > 1:
        first, second, *_ = summed_columns
        raise InputError(
            f"{first.locate_label(first.get_last_label() or '')}this looks like a row of totals, because it has the "
            f"sums of {first.name!r} and {second.name!r}; delete it or, if it is data, move it up"
        )


def _ends_with_sum(column: Column) -> bool:
    """Test whether the last value of a numeric column is unique and equals the sum of the others."""
    last_label = column.get_last_label()
    if len(column.labels) < 3 or last_label != next(reversed(column.labels)) or not all(map(is_number, column.labels)):
        return False
    codes = np.concatenate(column.code_batches)[:-1]
    *frequencies, last_frequency = np.bincount(codes[codes != MISSING], minlength=len(column.labels)).tolist()
    *values, last_value = (Decimal(normalize_label(label)) for label in column.labels)
    return not last_frequency and sum(value * count for value, count in zip(values, frequencies)) == last_value


def validate_no_margins(columns: Sequence[Column], counts: Array) -> None:
    """Reject a table of counts whose last row is the grand total, since its cases would be counted twice.

    With the margins of k variables, the counts sum to the grand total times 2^k.
    """
    labels = [column.get_last_label() for column in columns]
    if not all(label is None or MARGIN_LABEL.fullmatch(label) for label in labels) or not counts[-1]:
        return
    multiple, remainder = divmod(int(counts.sum()), int(counts[-1]))
    if not remainder and multiple > 1 and multiple.bit_count() == 1 and counts[-1] > counts[:-1].max():
        raise InputError(
            f"the last row looks like a row of totals, because its count {counts[-1]:,} is the sum of other rows; "
            "delete all rows of totals or, if it is data, move it up"
        )
