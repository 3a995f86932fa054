"""Read data from files and tables, with one set of states for each variable."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, fields
from os import PathLike, fspath
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pipeline.errors import InputError, error_context, format_suggestion
from pipeline.io.tabular import column_checks
from pipeline.io.tabular.columns import Column, CountColumn, parse_header, read_columns
from pipeline.io.tabular.count_tables import validate_case_rows, validate_count_rows
from pipeline.io.tabular.dataset import Dataset, select_code_dtype
from pipeline.io.tabular.delimited import open_delimited, open_text_file
from pipeline.io.tabular.labels import group_spellings, quote_label, sort_labels
from pipeline.io.tabular.sources import Source, log_note, open_dataset, open_parquet, open_parquet_directory, open_table
from pipeline.io.text import translate_read_errors
from pipeline.numerics.jit import Array
from pipeline.utils.arguments import DATA, TEXT, validate_argument, validate_arguments
from pipeline.variables.frame import Frame, normalize_names
from pipeline.variables.statement import join_names

SPELLING_MODES = ("merge", "keep")
_SPELLINGS_HINT = "read them as one with --spellings merge, or as two with --spellings keep"
_NAMED_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " "}
_UNSUPPORTED_FORMATS = {  # by the first bytes of the file
    b"PK\x03\x04": "a workbook or a zip archive",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"$FL2@": "an SPSS file",
    b"<stata_dta>": "a Stata file",
    b"ARROW1\0": "a Feather file",
}


@dataclass(frozen=True)
class ReadOptions:
    """The options of `read_data`, which documents them."""

    missing: Any = None
    spellings: str | None = None
    ignore: Any = ()
    categorical: Any = ()
    header: int | None = None
    separator: str | None = None
    counts: str | None = None

    def __post_init__(self) -> None:
        for name in "spellings", "separator":
            if (value := getattr(self, name)) is not None:
                validate_argument(name, value, TEXT)
        if self.spellings not in (None, *SPELLING_MODES):
            raise InputError(
                f"spellings cannot be {self.spellings!r}{format_suggestion(str(self.spellings), SPELLING_MODES)}"
            )
        if self.delimiter is not None and (len(self.delimiter.encode()) != 1 or self.delimiter in '"\r\n'):
            raise InputError(
                f"separator must be one character such as ';', or 'tab' or 'space', got {self.separator!r}"
            )
        if self.header is not None and (not isinstance(self.header, int | np.integer) or self.header < 1):
            raise InputError(f"header must be a line number, counted from 1, got {self.header!r}")
        if self.counts is not None and len(normalize_names(self.counts)) != 1:
            raise InputError(f"counts must be the name of one column, got a {type(self.counts).__name__}")

    @property
    def delimiter(self) -> str | None:
        """The character that `separator` names."""
        return self.separator and _NAMED_SEPARATORS.get(self.separator, self.separator)


class _Selection(NamedTuple):
    """The roles of the columns. `variables` maps a column's name to the name under which it was requested."""

    variables: dict[str, str]
    uses_all_columns: bool
    categorical_names: Collection[str]
    count_names: Collection[str]


class _Table(NamedTuple):
    columns: list[Column]
    counts: Array | None


@validate_arguments(source=DATA)
def read_data(source: Any, columns: Iterable[str] | None = None, **options: Any) -> Dataset:
    """Read categorical data from a file or a table. Every value is read as text.

    Parameters
    ----------
    source : path, table or Dataset
        A CSV or Parquet file; a directory of Parquet files; a pandas, Dask, Polars or Arrow table; or a mapping from
        names to columns.
    columns : iterable of str, optional
        The columns to read. The default is all of them.
    **options
        The options of the commands `fit` and `test`:

        - `missing`: the markers of a missing value, in addition to an empty cell. The default is `?`, `NA`, `N/A`
          and `NaN`.
        - `counts`: the column that holds the number of cases for which each row stands.
        - `spellings`: "merge" or "keep", for labels such as `Yes` and `yes`, which are otherwise rejected.
        - `ignore`: the columns to leave out.
        - `categorical`: the columns whose values are states, although they look like measurements or counts.
        - `header`: the line of the header, counted from 1. It is inferred by default.
        - `separator`: the character between cells. It is inferred by default.

    Returns
    -------
    Dataset
        The rows, with the states of each variable in sorted order.

    Raises
    ------
    InputError
        If the source is invalid or ambiguous. The message names the line and the remedy.

    Examples
    --------
    >>> read_data({"smokes": ["yes", "no", None], "cough": [1, 0, None]})
    Data from table 1: 3 rows, 2 missing cells, Frame({'smokes': ('no', 'yes'), 'cough': ('0', '1')})
    >>> read_data({"smokes": ["yes", "no"], "n": [30, 70]}, counts="n").case_count
    100
    """
    option_names = [option.name for option in fields(ReadOptions)]
    if unknown_names := [name for name in options if name not in option_names]:
        raise InputError(f"there is no option {unknown_names[0]!r}{format_suggestion(unknown_names[0], option_names)}")
    return read_datasets([source], None if columns is None else normalize_names(columns), ReadOptions(**options))[0]


def read_datasets(inputs: Sequence[Any], requested_names: Sequence[str] | None, options: ReadOptions) -> list[Dataset]:
    """Read several sources. In each result, a variable has the states that occur or are declared in any source."""
    with ExitStack() as stack:
        sources = [open_source(value, number, options, stack) for number, value in enumerate(inputs, 1)]
        headers = _parse_headers(sources, options.spellings)
        selection = _select_columns(sources, headers, requested_names, options)
        tables = []
        for source, header in zip(sources, headers):
            with error_context(source.name):
                tables.append(_read_table(source, header, selection, options))
    columns_by_name = defaultdict(list)
    for table in tables:
        for column in table.columns:
            columns_by_name[column.name].append(column)
    states = {name: _resolve_states(columns, options.spellings) for name, columns in columns_by_name.items()}
    return [_build_dataset(table, states) for table in tables]


def open_source(
    value: Any, number: int, options: ReadOptions, stack: ExitStack, keep_empty_cases: bool = False
) -> Source:
    """Open a path, table or Dataset. A table is named "table `number`" in messages. `stack` closes an opened file.

    `keep_empty_cases` is passed to `open_delimited`. Other sources never skip a row.
    """
    if isinstance(value, Dataset):
        return open_dataset(value)
    if not isinstance(value, str | PathLike):
        return open_table(f"table {number}", value)
    with error_context(path := fspath(value)):
        if Path(path).is_dir():
            return open_parquet_directory(path)
        with translate_read_errors():
            file = stack.enter_context(open_text_file(path))
            first_bytes = file.buffer.peek(16)  # type: ignore[attr-defined]
        if first_bytes.startswith(b"PAR1\x15") or Path(path).suffix.lower() == ".parquet":
            return open_parquet(path)
        for signature, description in _UNSUPPORTED_FORMATS.items():
            if first_bytes.startswith(signature):
                raise InputError(f"this is {description}; save the table as CSV with the encoding UTF-8")
        return open_delimited(path, file, options.delimiter, options.header, keep_empty_cases)


def _parse_headers(sources: Sequence[Source], spellings: str | None) -> list[dict[str, int]]:
    """Map each source's column names to indices. Names that differ only in case are distinct if one source has both."""
    headers = []
    for source in sources:
        with error_context(source.name):
            headers.append(parse_header(source))
    first_spellings: dict[str, tuple[str, Source]] = {}
    for position, source in enumerate(sources):
        for name in list(headers[position]):
            first_name, first_source = first_spellings.setdefault(name.casefold(), (name, source))
            if first_name == name or spellings == "keep":
                continue
            if any(name in header and first_name in header for header in headers):
                continue
            if spellings is None:
                with error_context(source.name):
                    raise InputError(
                        f"{source.header_location}the column {name!r} is {first_name!r} in {first_source.name}; "
                        f"{_SPELLINGS_HINT}"
                    )
            headers[position] = {first_name if key == name else key: index for key, index in headers[position].items()}
    return headers


def _select_columns(
    sources: Sequence[Source],
    headers: Sequence[dict[str, int]],
    requested_names: Sequence[str] | None,
    options: ReadOptions,
) -> _Selection:
    names = list(dict.fromkeys(name for header in headers for name in header))
    location = ", ".join(source.name for source in sources)
    with error_context(location):
        ignored = _match_names(options.ignore, names)
        categorical = _match_names(options.categorical, names)
    # This comes before the other names are matched, because the variables of a two-way table are not column names.
    count_keys = [] if options.counts is None else [name.casefold() for name in normalize_names(options.counts)]
    for source, header in zip(sources, headers):
        if not any(name.casefold() in count_keys for name in header):
            with error_context(source.name):
                validate_case_rows(source, header, {*ignored, *categorical})
    with error_context(location):
        counts = _match_names(() if options.counts is None else options.counts, names)
        for role, excluded in (("be ignored", ignored), ("hold the counts", counts)):
            if conflicts := [name for name in excluded.values() if name in (requested_names or ())]:
                raise InputError(f"the column {conflicts[0]!r} is requested as a variable, so it cannot {role}")
        available_names = [name for name in names if name not in ignored and name not in counts]
        variables = _match_names(available_names if requested_names is None else requested_names, available_names)
    return _Selection(variables, requested_names is None, categorical, counts)


def _match_names(requested: object, names: Sequence[str]) -> dict[str, str]:
    """Map column names to the requested names. A name matches exactly, or in another letter case if that is unique."""
    matches: dict[str, str] = {}
    known_names = set(names)
    requested_names = dict.fromkeys(normalize_names(requested))
    for name in requested_names:
        if name in known_names:
            candidates = [name]
        else:
            candidates = [
                other for other in names if other.casefold() == name.casefold() and other not in requested_names
            ]
        if len(candidates) != 1 or candidates[0] in matches:
            raise InputError(f"there is no column {name!r}{format_suggestion(name, names)}")
        matches[candidates[0]] = name
    return matches


def _read_table(source: Source, header: dict[str, int], selection: _Selection, options: ReadOptions) -> _Table:
    names = [name for name in header if name in selection.variables]
    if not names:
        listing = join_names(list(header)[:8]) + (", …" if len(header) > 8 else "")
        raise InputError(f"{source.header_location}none of the columns {listing} is used; leave this file out")
    markers = None if options.missing is None else normalize_names(options.missing)
    columns = [Column(source, header[name], selection.variables[name], markers) for name in names]
    count_name = next((name for name in selection.count_names if name in header), None)
    count_column = None if count_name is None else CountColumn(source, header[count_name], count_name)
    if count_column and source.counts is not None:
        raise InputError(f"counts is {count_name!r}, but these rows have counts already; omit the option")
    read_columns(source, columns, count_column, selection.uses_all_columns)
    counts = source.counts
    if count_column:
        counts = count_column.collect_counts()
        column_checks.validate_no_margins(columns, counts)
        validate_count_rows(source, header, count_column.name)
    if source.is_text:
        column_checks.validate_unique_header(columns, is_header_inferred=options.header is None)
        column_checks.validate_no_totals(columns)
    for name, column in zip(names, columns):
        column.validate_labels(allow_measurements=name in selection.categorical_names)
    _log_missing_markers(source, columns, is_default=markers is None)
    return _Table(columns, counts)


def _log_missing_markers(source: Source, columns: Sequence[Column], is_default: bool) -> None:
    """Report which marker was read as missing in which columns, since a marker such as `NA` can also be a state."""
    names_by_marker = defaultdict(list)
    for column in columns:
        for marker in sorted(column.matched_markers):
            names_by_marker[marker].append(repr(column.name))
    hint = "; if it is a state, list the real markers with --missing, or use --missing ''" if is_default else ""
    for marker, names in names_by_marker.items():
        log_note(source.name, f"{marker!r} is read as a missing value in {', '.join(names)}{hint}")


def _resolve_states(columns: Sequence[Column], spellings: str | None) -> dict[str, str]:
    """Map each label of one variable to its state. The state of merged spellings is the first one read."""
    first_columns: dict[str, Column] = {}
    for column in columns:
        for label in column.labels:
            first_columns.setdefault(label, column)
    name = columns[0].name
    if not first_columns:
        raise InputError(
            f"{columns[0].source.name}: the column {name!r} has no value in any row, and so no states; leave it out "
            "with --ignore"
        )
    states: dict[str, str] = {}
    for labels in group_spellings(first_columns):
        declaring_columns = [column for column in columns if column.literal_labels.issuperset(labels)]
        if len(labels) > 1 and spellings is None and not declaring_columns:
            first, second, *_ = labels
            raise InputError(
                f"{first_columns[second].format_location(second)}: {name!r} has the value {quote_label(second)} here "
                f"and {quote_label(first)} in {first_columns[first].format_location(first)}; {_SPELLINGS_HINT}"
            )
        is_escaped = any(column.source.is_text for column in declaring_columns)
        is_merged = spellings == "merge" and not is_escaped
        states |= {label: labels[0] if is_merged else label for label in labels}
    _log_disjoint_states(columns, states)
    return states


def _log_disjoint_states(columns: Sequence[Column], states: dict[str, str]) -> None:
    """Report sources that seem to code a variable differently, such as `yes` and `no` against 1 and 0."""
    first, *others = columns
    for column in others:
        if min(len(first.labels), len(column.labels)) < 2:
            continue
        if {states[label] for label in first.labels}.isdisjoint(states[label] for label in column.labels):
            message = f"{column.name!r} shares no state with {first.source.name}; check that both use the same labels"
            log_note(column.source.name, message)


def _build_dataset(table: _Table, states: dict[str, dict[str, str]]) -> Dataset:
    columns = table.columns
    frame = Frame({column.name: sort_labels(set(states[column.name].values())) for column in columns})
    row_count = sum(map(len, columns[0].code_batches))
    codes = np.empty((len(columns), row_count), select_code_dtype(max(frame.sizes)))
    for column, output in zip(columns, codes):
        state_indices = {state: index for index, state in enumerate(frame[column.name])}
        column.move_codes([state_indices[states[column.name][label]] for label in column.labels], output)
    return Dataset(frame, codes, columns[0].source.name, table.counts)
