"""Classify the text of a cell (its label): a state, a missing-value marker, a variant spelling or a measurement."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Sequence
from decimal import Decimal

DEFAULT_MISSING_MARKERS = ("?", "NA", "N/A", "NaN")
AMBIGUOUS_MARKERS = {"*": "Tetrad", ".": "SPSS, SAS and Stata"}  # marker -> programs that write it for a missing value
MARGIN_LABEL = re.compile(r"(?:grand )?totals?|sum|\(?all\)?", re.IGNORECASE)  # as spreadsheets, R and pandas write it
MAX_STATES = 10_000

_ESCAPE_PREFIX = "'"  # as in a spreadsheet, the text after it is a literal
_NUMBER = re.compile(r"[-+]?(?:[0-9]+(?:[.,][0-9]*)?|[.,][0-9]+)(?:[eE][-+]?[0-9]{1,4})?")
_GROUPED_NUMBER = re.compile(r"[-+]?[1-9][0-9]{0,2}(?:,[0-9]{3})+(?:\.[0-9]*)?")
_FULL_WIDTH_DIGIT = re.compile("[０-９]")
_INVISIBLE_CHARACTERS = "\u00ad\u200b\u200e\u200f\u2060\ufeff"
_CHARACTER_REPLACEMENTS = str.maketrans("\N{MINUS SIGN}", "-", _INVISIBLE_CHARACTERS)
_ERROR_VALUE = re.compile(r"#[A-Z/0]+[!?]|#N/A|<NA>|NULL|null")  # of spreadsheets, R and databases
_MISSING_VALUE_CODE = re.compile(r"-9+(?:\.0+)?")  # as surveys write it
_CANONICAL_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,10}|-?(?:0|[1-9][0-9]{0,5})\.[0-9]{0,4}[1-9]")
_CONVERTED_BY_SPREADSHEETS = re.compile(r"[-=+@'].*|[0-9]+(?:[-/:][0-9]+)+|[0-9.]+%")
_CASEFOLDED_MARKERS = frozenset(marker.casefold() for marker in (*DEFAULT_MISSING_MARKERS, *AMBIGUOUS_MARKERS))
_BOOLEAN_VALUES: dict[Decimal | str, Decimal] = {"false": Decimal(0), "true": Decimal(1)}
_MAX_QUOTED_LENGTH = 60


def normalize_label(label: str) -> Decimal | str:
    """Return the value that all spellings of a label share: a number, or case-folded text.

    >>> normalize_label("1.0") == normalize_label("01"), normalize_label("Yes")
    (True, 'yes')
    """
    label = " ".join(label.translate(_CHARACTER_REPLACEMENTS).split())
    if _FULL_WIDTH_DIGIT.search(label):
        label = unicodedata.normalize("NFKC", label)
    if _GROUPED_NUMBER.fullmatch(label):
        return Decimal(label.replace(",", ""))
    if _NUMBER.fullmatch(label):
        return Decimal(label.replace(",", "."))
    return label.casefold()


def is_number(label: str) -> bool:
    return isinstance(normalize_label(label), Decimal)


def parse_count(label: str) -> int | None:
    """Parse a label as a non-negative integer. Return None if it is not one, or does not fit in int64.

    >>> parse_count("41.0"), parse_count("1,200"), parse_count("0.5"), parse_count("-1")
    (41, 1200, None, None)
    """
    value = normalize_label(label)
    if isinstance(value, Decimal) and 0 <= value < 2**63 and value == value.to_integral_value():
        return int(value)
    return None


def quote_label(label: str) -> str:
    """Quote a label for a message, and truncate it if it is long."""
    return repr(label if len(label) <= _MAX_QUOTED_LENGTH else label[:_MAX_QUOTED_LENGTH] + "…")


def group_spellings(labels: Collection[str]) -> list[list[str]]:
    """Group the labels of one variable that may be spellings of the same state.

    `True` and `False` are spellings of 1 and 0 if all four values occur, or if no other value does.

    >>> group_spellings(["True", "0", "1"]), group_spellings(["true", "1", "other"])
    ([['True', '1'], ['0']], [['true'], ['1'], ['other']])
    """
    values = list(map(normalize_label, labels))
    booleans = {*_BOOLEAN_VALUES, *_BOOLEAN_VALUES.values()}
    if booleans.issuperset(values) or booleans.issubset(values):
        values = [_BOOLEAN_VALUES.get(value, value) for value in values]
    groups = defaultdict(list)
    for label, value in zip(labels, values):
        groups[value].append(label)
    return list(groups.values())


def is_missing(label: str, markers: Collection[str]) -> bool:
    """Test whether a label is empty or one of `markers`. A numeric marker matches in any spelling.

    >>> is_missing("-99.0", ["-99"]), is_missing("Na", ["NA"])
    (True, False)
    """
    if not label or label in markers:
        return True
    return is_number(label) and normalize_label(label) in map(normalize_label, markers)


def find_suspected_markers(labels: Collection[str], markers: Collection[str] | None) -> list[str]:
    """Return the labels that may have been meant as missing values.

    If the user gave `markers`, only other spellings of those are suspected.

    >>> find_suspected_markers(["yes", "nan", "#DIV/0!", "-"], None)
    ['nan', '#DIV/0!']
    >>> find_suspected_markers(["1", "2", "-"], None), find_suspected_markers(["nan", "X"], ["x"])
    (['-'], ['X'])
    >>> find_suspected_markers(["1", "2", "-99"], None), find_suspected_markers(["-9", "-8", "1"], None)
    (['-99'], [])
    """
    if markers is not None:
        return [label for label in labels if normalize_label(label) in map(normalize_label, markers)]
    words = [label for label in labels if not is_number(label)]
    negative_labels = [label for label in labels if label.startswith("-") and is_number(label)]
    codes = negative_labels if all(map(_MISSING_VALUE_CODE.fullmatch, negative_labels)) else []
    if len(words) == 1 and len(labels) > 2 and not any(map(str.isdigit, words[0])):
        return words + codes  # the only word in a numeric column
    return [word for word in words if word.casefold() in _CASEFOLDED_MARKERS or _ERROR_VALUE.fullmatch(word)] + codes


def sort_labels(labels: Collection[str]) -> list[str]:
    """Sort numbers by value and then words, so that the order of the states does not depend on that of the rows.

    >>> sort_labels(["b", "10", "A", "9"])
    ['9', '10', 'A', 'b']
    """

    def get_sort_key(label: str) -> tuple[bool, Decimal | str, str]:
        value = normalize_label(label)
        return isinstance(value, str), value, label

    return sorted(labels, key=get_sort_key)


def describe_non_categorical(labels: Collection[str], value_count: int) -> str | None:
    """Name what a column of `value_count` values with these distinct labels holds, or return None if it holds states.

    >>> describe_non_categorical(["1.62", "1.7", "1.75", "1.81", "1.9"], 6), describe_non_categorical(["0.5", "1"], 6)
    ('measurements', None)
    """
    numbers = [value for value in map(normalize_label, labels) if isinstance(value, Decimal)]
    is_mostly_distinct = 2 * len(labels) > value_count
    if any(number != number.to_integral_value() for number in numbers):
        max_number_count = 4 if is_mostly_distinct else 12
    else:
        max_number_count = 12 if is_mostly_distinct else 32
    if len(numbers) > max_number_count:
        return "measurements"
    return "identifiers or free text" if is_mostly_distinct and len(labels) > 100 else None


def _needs_escape(label: str) -> bool:
    """Test whether a spreadsheet or the reader would change this label, whatever the other labels are."""
    if _CANONICAL_NUMBER.fullmatch(label):
        return False
    if is_number(label) or _CONVERTED_BY_SPREADSHEETS.fullmatch(label):
        return True
    return label.casefold() in _CASEFOLDED_MARKERS


def find_labels_to_escape(states: Sequence[str]) -> list[str]:
    """Return the states of one variable that a spreadsheet or the reader would change or reject.

    >>> find_labels_to_escape(["1", "-2", "03", "=A1", "5-12", "NA", "*", "Aa", "aa", "None"])
    ['03', '=A1', '5-12', 'NA', '*', 'Aa', 'aa']
    """
    if describe_non_categorical(states, len(states)):
        return list(states)
    ambiguous = {label for group in group_spellings(states) if len(group) > 1 for label in group}
    return [state for state in states if state in ambiguous or _needs_escape(state)]


def escape_label(label: str) -> str:
    return _ESCAPE_PREFIX + label


def unescape_label(text: str) -> str:
    """Remove the escaping apostrophe, if there is one. An apostrophe at each end is a pair of quotes, and stays.

    >>> unescape_label("'=A1"), unescape_label("'yes'"), unescape_label("''yes'")
    ('=A1', "'yes'", "'yes'")
    """
    if not text.startswith(_ESCAPE_PREFIX):
        return text
    label = text.removeprefix(_ESCAPE_PREFIX).lstrip()
    is_escaped = label and (_needs_escape(label) or not label.endswith(_ESCAPE_PREFIX))
    return label if is_escaped else text
