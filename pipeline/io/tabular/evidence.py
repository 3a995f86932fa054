"""Read rows as evidence: only the columns that a model has, coded by the model's states."""

from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np

from pipeline.errors import InputError, error_context, format_suggestion
from pipeline.io.tabular.columns import Column, parse_header, read_columns
from pipeline.io.tabular.dataset import MISSING, Dataset, select_code_dtype
from pipeline.io.tabular.labels import DEFAULT_MISSING_MARKERS, group_spellings, quote_label
from pipeline.io.tabular.reading import ReadOptions, open_source
from pipeline.io.tabular.sources import log_note
from pipeline.variables.frame import Frame, normalize_names
from pipeline.variables.statement import join_names

_MAX_LISTED_NAMES = 8


def read_evidence(data: Any, frame: Frame, excluded: Sequence[str], options: ReadOptions) -> Dataset:
    """Return the rows of a file or table over `frame`. A variable is missing if it is `excluded` or has no column."""
    with ExitStack() as stack:
        source = open_source(data, 1, options, stack, keep_empty_cases=True)
        with error_context(source.name):
            header = parse_header(source)
            variable_by_title = _match_titles(list(header), frame)
            columns = [
                Column(source, header[title], name, _select_markers(frame[name], options.missing))
                for title, name in variable_by_title.items()
                if name not in excluded
            ]
            if not columns:
                raise InputError(
                    f"{source.header_location}none of the columns {_format_names(list(header))} is a variable of the "
                    "model other than the target"
                )
            read_columns(source, columns, None, False)
            row_count = sum(map(len, columns[0].code_batches))
            codes = np.full((len(frame), row_count), MISSING, select_code_dtype(max(frame.sizes)))
            for column in columns:
                states = frame[column.name]
                indices = [_find_state_index(column, label, states) for label in column.labels]
                column.move_codes(indices, codes[frame.index[column.name]])
    if unknown_titles := [title for title in header if title not in variable_by_title]:
        log_note(source.name, f"the model has no variable for the columns {_format_names(unknown_titles)}")
    return Dataset(frame, codes, source.name)


def _format_names(names: Sequence[str]) -> str:
    return join_names(names[:_MAX_LISTED_NAMES]) + (", …" if len(names) > _MAX_LISTED_NAMES else "")


def _match_titles(titles: Sequence[str], frame: Frame) -> dict[str, str]:
    """Map column titles to variables. A title matches exactly, or in another letter case if that is unique."""
    title_counts, name_counts = Counter(map(str.casefold, titles)), Counter(map(str.casefold, frame))
    unique_names = {name.casefold(): name for name in frame if name_counts[name.casefold()] == 1}
    matches = {}
    for title in titles:
        if title in frame:
            matches[title] = title
        elif title_counts[title.casefold()] == 1 and title.casefold() in unique_names:
            matches[title] = unique_names[title.casefold()]
    return matches


def _select_markers(states: Sequence[str], missing: Any) -> Sequence[str]:
    """Return the markers of a missing value. A default marker does not apply to a variable that has it as a state."""
    if missing is None:
        return [marker for marker in DEFAULT_MISSING_MARKERS if marker not in states]
    return normalize_names(missing)


def _find_state_index(column: Column, label: str, states: Sequence[str]) -> int:
    """Return the index of the state `label`, or else of the only state with an equivalent spelling, as 1 for 1.0."""
    if label in states:
        return states.index(label)
    _, *spellings = next(group for group in group_spellings([label, *states]) if label in group)
    if len(spellings) != 1:
        raise InputError(
            f"{column.locate_label(label)}the model's variable {column.name!r} has no state {quote_label(label)}"
            f"{format_suggestion(label, states)} (if it marks a missing value, list it with --missing)"
        )
    return states.index(spellings[0])
