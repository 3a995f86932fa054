"""Read the columns of a source as integer codes, each with the labels that the codes stand for."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pipeline.errors import InputError
from pipeline.io.tabular.cells import encode_cells
from pipeline.io.tabular.dataset import MISSING, select_code_dtype
from pipeline.io.tabular.labels import (
    AMBIGUOUS_MARKERS,
    DEFAULT_MISSING_MARKERS,
    MAX_STATES,
    describe_non_categorical,
    find_suspected_markers,
    is_missing,
    parse_count,
    quote_label,
    unescape_label,
)
from pipeline.io.tabular.sources import Source, log_note
from pipeline.numerics.jit import Array
from pipeline.utils.limits import check_memory_limit
from pipeline.variables.frame import normalize_name, validate_names

MAX_CASE_COUNT = 2**53  # sums of counts up to this are exact in float64
_UNNAMED = re.compile(r"|Unnamed: [0-9.]+")  # pandas gives the second name to a column that has none
_ROW_LABELS = re.compile(r"Unnamed: 0[0-9.]*")  # one for each time that pandas read an unnamed first column
_ROW_LABEL_SAMPLE_SIZE = 1000
_PADDED_QUOTES = re.compile(r'\s+"(.*)"\s*')  # DuckDB recognises quotes only after at most one space
_AMBIGUOUS_COUNT = re.compile(r"[1-9][0-9]{0,2}\.[0-9]{3}")  # 1.000 is a thousand in many locales


def parse_header(source: Source) -> dict[str, int]:
    """Map the name of each named column to its index."""
    titles = map(unescape_label, source.column_names) if source.is_text else source.column_names
    named_columns = [(title, index) for index, title in enumerate(titles) if not _UNNAMED.fullmatch(title)]
    if not named_columns:
        raise InputError(f"{source.header_location}no column has a name")
    names = [" ".join(title.splitlines()) for title, _ in named_columns]
    if duplicates := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(
            f"{source.header_location}the column {duplicates[0]!r} is named twice; rename or delete one of the two"
        )
    indices = [index for _, index in named_columns]
    return dict(zip(validate_names(names, f"{source.header_location}the columns"), indices))


def _strip_cell(text: str, source: Source) -> str:
    if source.is_text and (match := _PADDED_QUOTES.fullmatch(text)):
        text = match[1].replace('""', '"')
    return normalize_name(text)


@dataclass
class Column:
    """The cells of one variable in one source.

    Attributes
    ----------
    missing_markers
        The markers that the user gave, or None for the defaults.
    labels
        The code of each label, in order of first appearance.
    literal_labels
        The labels that are states whatever they look like: escaped ones, and declared categories.
    matched_markers
        The non-empty texts that were read as missing values.
    code_batches
        The codes of the cells, one array for each batch.
    """

    source: Source
    index: int
    name: str
    missing_markers: Collection[str] | None
    labels: dict[str, int] = field(default_factory=dict)
    literal_labels: set[str] = field(default_factory=set)
    matched_markers: set[str] = field(default_factory=set)
    code_batches: list[Array] = field(default_factory=list)
    _code_by_text: dict[str, int] = field(default_factory=dict)
    _text_by_label: dict[str, str] = field(default_factory=dict)

    @property
    def is_categorical(self) -> bool:
        return self.index in self.source.categorical_indices

    def append_cells(self, cells: Any) -> None:
        """Encode and store an Arrow array of cells."""
        texts, text_indices = encode_cells(cells, self.name)
        for text in texts:
            if text not in self._code_by_text:
                self._code_by_text[text] = self._assign_code(text)
        codes = np.array([self._code_by_text[text] for text in texts], select_code_dtype(len(self.labels)))
        self.code_batches.append(codes[text_indices])

    def _assign_code(self, text: str) -> int:
        text = _strip_cell(text, self.source)
        label = unescape_label(text) if self.source.is_text else text
        is_escaped = label != text
        markers = self.missing_markers
        if markers is None:
            markers = () if self.is_categorical else DEFAULT_MISSING_MARKERS
        if not is_escaped and is_missing(label, markers):
            if label:
                self.matched_markers.add(label)
            return MISSING
        if is_escaped or self.is_categorical:
            self.literal_labels.add(label)
        self._text_by_label.setdefault(label, text)
        if len(self.labels) == MAX_STATES and label not in self.labels:
            raise InputError(
                f"{self.locate_label(label)}the column {self.name!r} seems to hold "
                f"{describe_non_categorical(self.labels, 0)}, because it has over {MAX_STATES:,} distinct values; "
                "group them into a few states, or leave the column out with --ignore"
            )
        return self.labels.setdefault(label, len(self.labels))

    def locate_label(self, label: str) -> str:
        """Return the prefix of a message about the first cell with this label, such as "line 7: "."""
        return self.source.locate_cell(self.index, self._text_by_label[label])

    def format_location(self, label: str) -> str:
        """Return the source and line of the first cell with this label, such as "a.csv, line 7"."""
        return f"{self.source.name}, {self.locate_label(label)}".rstrip(":, ")

    def validate_labels(self, allow_measurements: bool) -> None:
        """Reject labels that cannot be states, and log those that may be missing values."""
        for label in self.labels:
            if "\n" in label:
                raise InputError(
                    f"{self.locate_label(label)}a value of {self.name!r} spans several lines; close its quotation "
                    "mark, or leave the column out with --ignore"
                )
            if not label.isprintable():
                validate_names(label, f"{self.locate_label(label)}the values of {self.name!r}")
        labels = [label for label in self.labels if label not in self.literal_labels]
        if self.missing_markers is None:
            self._reject_ambiguous_markers(labels)
        if not allow_measurements:
            self._reject_measurements(labels)
        for label in find_suspected_markers(self.labels if self.is_categorical else labels, self.missing_markers):
            message = f"{quote_label(label)} is a state of {self.name!r}; if it means a missing value, use --missing"
            log_note(self.source.name, message)

    def _reject_ambiguous_markers(self, labels: Collection[str]) -> None:
        for marker, programs in AMBIGUOUS_MARKERS.items():
            if marker in labels:
                raise InputError(
                    f"{self.locate_label(marker)}the column {self.name!r} has the value {marker!r}, which means a "
                    f"missing value in {programs}; use --missing '{marker}' if it does here, or --missing '' if it is "
                    "a state"
                )

    def _reject_measurements(self, labels: Sequence[str]) -> None:
        value_count = sum(int(np.count_nonzero(codes != MISSING)) for codes in self.code_batches)
        if description := describe_non_categorical(labels, value_count):
            example = next((label for label in labels if not label.isdigit()), labels[0])
            raise InputError(
                f"{self.locate_label(example)}the column {self.name!r} seems to hold {description} such as "
                f"{quote_label(example)}, with {len(labels):,} distinct values among {value_count:,}; group them into "
                "a few states, leave the column out with --ignore, or read each value as a state with --categorical"
            )

    def mask_rows(self, labels: Collection[str]) -> Array:
        """Return a boolean mask (rows,) of the rows that have one of these labels."""
        return np.isin(np.concatenate(self.code_batches), [self.labels[label] for label in labels])

    def get_last_label(self) -> str | None:
        """Return the label of the last row, or None if its value is missing."""
        code = next(int(codes[-1]) for codes in reversed(self.code_batches) if len(codes))
        return None if code == MISSING else list(self.labels)[code]

    def move_codes(self, state_indices: Sequence[int], output: Array) -> None:
        """Write `state_indices[code]` for each cell to `output`, and release the stored codes."""
        lookup_table = np.array([*state_indices, MISSING], output.dtype)
        stop = len(output)
        while self.code_batches:
            codes = self.code_batches.pop()
            output[stop - len(codes) : stop] = lookup_table[codes]
            stop -= len(codes)


@dataclass
class CountColumn:
    """The column that holds the number of cases for which each row stands."""

    source: Source
    index: int
    name: str
    count_batches: list[Array] = field(default_factory=list)

    def append_cells(self, cells: Any) -> None:
        """Parse and store an Arrow array of cells."""
        texts, text_indices = encode_cells(cells, self.name)
        counts = np.zeros(len(texts), np.int64)
        for index in np.flatnonzero(np.bincount(text_indices)).tolist():
            counts[index] = self._parse_cell(_strip_cell(texts[index], self.source))
        self.count_batches.append(counts[text_indices])

    def _parse_cell(self, text: str) -> int:
        count = parse_count(text)
        if count is None or _AMBIGUOUS_COUNT.fullmatch(text):
            raise InputError(
                f"{self.source.locate_cell(self.index, text)}the counts column {self.name!r} has "
                f"{quote_label(text) if text else 'an empty cell'}; write each count as a non-negative integer such as "
                "0 or 1200"
            )
        return count

    def collect_counts(self) -> Array:
        """Return all counts as an int64 array (rows,)."""
        counts = np.concatenate(self.count_batches)
        # The sum in floats rules out an overflow of the exact sum.
        if counts.sum(dtype=float) > 2 * MAX_CASE_COUNT or not 0 < counts.sum() <= MAX_CASE_COUNT:
            raise InputError(
                f"the counts in column {self.name!r} sum to {counts.sum(dtype=float):g}, but the sum must be between 1 "
                "and 2^53"
            )
        return counts


def read_columns(
    source: Source, columns: Sequence[Column], count_column: CountColumn | None, uses_all_columns: bool
) -> None:
    """Read all rows of `source` into `columns` and `count_column`.

    An unnamed first column holds row labels, and any other unnamed column must be empty. If `uses_all_columns`, the row
    labels must not look like a variable, because that variable would be lost.
    """
    titles = [source.column_names[0] or "Unnamed: 0", *source.column_names[1:]]
    if uses_all_columns and source.head_row_count and _ROW_LABELS.fullmatch(titles[0]):
        _validate_row_labels(source)
    unnamed_columns = [
        Column(source, index, f"number {index + 1}", columns[0].missing_markers)
        for index, title in enumerate(titles)
        if _UNNAMED.fullmatch(title) and not _ROW_LABELS.fullmatch(title)
    ]
    targets: list[Column | CountColumn] = [*columns, *unnamed_columns]
    if count_column:
        targets.append(count_column)
    row_count = 0
    for batch in source.iter_batches([target.index for target in targets]):
        row_count += len(batch[0])
        code_size = np.dtype(select_code_dtype(max(len(column.labels) for column in columns))).itemsize
        row_size = len(columns) * code_size + (8 if count_column else 0)
        check_memory_limit(row_count * row_size, f"holding the first {row_count:,} rows", "use fewer columns")
        for target, cells in zip(targets, batch):
            target.append_cells(cells)
        for column in unnamed_columns:
            if label := next(iter(column.labels), None):
                raise InputError(
                    f"{column.locate_label(label)}{quote_label(label)} is in column {column.name}, which has no name; "
                    "name the column or delete it"
                )
    if not row_count:
        raise InputError("there is a header, but no row below it")


def _validate_row_labels(source: Source) -> None:
    """Reject row labels that are repeated like states, unless they are row numbers of concatenated tables."""
    texts, indices = encode_cells(source.read_head(0, min(_ROW_LABEL_SAMPLE_SIZE, source.head_row_count)), "number 1")
    cells = [normalize_name(texts[index]) for index in indices.tolist()]
    labels = set(cells) - {""}
    if len(labels) < 2 or 2 * len(labels) > len(cells) or describe_non_categorical(labels, len(cells)):
        return
    numbers = [number for number in map(parse_count, cells) if number is not None]
    if len(numbers) == len(cells) and len(labels) > 2:
        is_consecutive_or_restart = (np.diff(numbers) == 1) | (np.array(numbers[1:]) == numbers[0])
        if is_consecutive_or_restart.all():
            return
    example, _ = Counter(filter(None, cells)).most_common(1)[0]
    raise InputError(
        f"{source.header_location}the first column has no name, but values such as {quote_label(example)} are repeated "
        "like states; give it a name or, if it only labels the rows, delete it"
    )
