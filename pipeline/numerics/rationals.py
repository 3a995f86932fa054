"""Parse and format exact fractions, and convert them to the floats and residues that kernels use."""

import logging
import numbers
import re
import sys
import unicodedata
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from pipeline.errors import InputError
from pipeline.numerics.jit import Array
from pipeline.numerics.residue_kernels import PRIME, divide_residues
from pipeline.numerics.tiny_float import round_to_float

MAX_NUMBER_LENGTH = 200_000
MAX_EXPONENT = 5_000
_MAX_PRINTABLE_BITS = 14_000  # below the 4,300 digits that `str(int)` accepts
_DECIMAL_PATTERN = r"[+-]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][+-]?\d{1,9})?"
_NUMBER_PATTERN = re.compile(rf"({_DECIMAL_PATTERN})(?:\s*/\s*({_DECIMAL_PATTERN})|\s*(%))?")
_ASCII_SYMBOLS = str.maketrans("−⁄٫", "-/.")


class _ParsedNumber(NamedTuple):
    value: Fraction
    digit_count: int  # significant digits of a decimal; 0 for a ratio such as 1/3


def parse_number(value: object) -> Fraction:
    """Convert a number or its text to a fraction. A float is read as its shortest decimal.

    >>> [str(parse_number(value)) for value in (0.1, "1/3", "2.5e-1", "40%")]
    ['1/10', '1/3', '1/4', '2/5']
    """
    if isinstance(value, numbers.Rational) and not isinstance(value, bool):
        return Fraction(int(value.numerator), int(value.denominator))
    return _parse_text(str(value)).value


def count_significant_digits(value: object) -> int:
    """Count the digits of a decimal without its leading and trailing zeros. Integer types and ratios give 0.

    >>> [count_significant_digits(value) for value in ("0.0250", 1 / 3, "1/3", 12)]
    [2, 16, 0, 0]
    """
    return 0 if isinstance(value, numbers.Rational) else _parse_text(str(value)).digit_count


@lru_cache(maxsize=4096)
def _parse_text(text: str) -> _ParsedNumber:
    if len(text) > MAX_NUMBER_LENGTH:
        raise InputError(f"a number has {len(text):,} characters; the limit is {MAX_NUMBER_LENGTH:,}")
    normalized_text = unicodedata.normalize("NFKC", text).strip().translate(_ASCII_SYMBOLS)
    match = _NUMBER_PATTERN.fullmatch(normalized_text)
    if not match:
        raise InputError(f"{text[:40]!r} is not a number; write it like 0.25, 2.5e-1 or 1/4")
    numerator_text, denominator_text, percent_sign = match.groups()
    numerator = Decimal(numerator_text.replace(",", "."))
    denominator = Decimal((denominator_text or "1").replace(",", "."))
    if any(part and abs(part.adjusted()) > MAX_EXPONENT + len(text) for part in (numerator, denominator)):
        raise InputError(f"the exponent of {text[:40]!r} exceeds the limit of ±{MAX_EXPONENT:,}")
    if not denominator:
        raise InputError(f"{text[:40]!r} divides by zero")
    if denominator_text:
        return _ParsedNumber(Fraction(numerator) / Fraction(denominator), 0)
    digit_count = len(bytes(numerator.as_tuple().digits).rstrip(b"\0"))
    value = Fraction(numerator)
    return _ParsedNumber(value / 100 if percent_sign else value, digit_count)


def format_fraction(number: Fraction) -> str:
    """Format a fraction like `7/10`, without the limit of 4,300 digits that `str` has.

    Parameters
    ----------
    number : Fraction

    Returns
    -------
    str
    """
    numerator, denominator = Decimal(number.numerator), Decimal(number.denominator)
    return str(numerator) if denominator == 1 else f"{numerator}/{denominator}"


class LongFraction(Fraction):
    """A fraction that can be printed although it has more digits than `str(int)` accepts."""

    def __str__(self) -> str:
        return format_fraction(self)

    def __repr__(self) -> str:
        return f"Fraction({Decimal(self.numerator)}, {Decimal(self.denominator)})"


def make_printable(number: Any) -> Any:
    """Wrap a fraction in `LongFraction` if `str` would reject it. Return any other value unchanged.

    >>> len(str(make_printable(Fraction(1, 10**5000))))
    5003
    """
    if type(number) is not Fraction:
        return number
    bit_length = max(number.numerator.bit_length(), number.denominator.bit_length())
    return LongFraction(number) if bit_length > _MAX_PRINTABLE_BITS else number


def format_approximately(number: Fraction | float) -> str:
    """Format a number with six significant digits, also if it is outside the range of floats."""
    if -sys.float_info.max <= number <= sys.float_info.max:
        return f"{round_to_float(number):.6g}"
    numerator, denominator = number.as_integer_ratio()
    return f"{Decimal(numerator) / denominator:.6g}"


def needs_rescale_warning(total: int, denominator: int) -> bool:
    """Return whether total/denominator differs from 1 by more than 1e-6."""
    return 10**6 * abs(total - denominator) > denominator


def is_rescalable(total: int, denominator: int) -> bool:
    """Return whether total/denominator is within 0.01 of 1."""
    return 100 * abs(total - denominator) <= denominator


def validate_sum(total: int, denominator: int, description: str) -> bool:
    """Raise `InputError` unless total/denominator is within 0.01 of 1. Return whether rescaling needs a warning."""
    if not is_rescalable(total, denominator):
        raise InputError(f"{description} sums to {format_approximately(Fraction(total, denominator))}, not 1")
    return needs_rescale_warning(total, denominator)


def warn_rescaled(descriptions: list[str]) -> None:
    """Log one warning for all rows or assignments of a model that were rescaled."""
    if descriptions:
        suffix = f" and {len(descriptions) - 1:,} more" if len(descriptions) > 1 else ""
        logging.getLogger("pipeline").warning("note: %s%s rescaled to sum to 1", descriptions[0], suffix)


def convert_to_residue_pairs(numerators: Array, denominators: Array) -> Array:
    """Convert n fractions to an (n, 2) array of (float, residue) pairs.

    A non-zero multiple of the prime would look like zero. Its residue is NaN, which forces the exact fallback.
    """
    residues = divide_residues((numerators % PRIME).astype(float), (denominators % PRIME).astype(float))
    residues[(residues == 0) & (numerators != 0)] = np.nan
    return np.column_stack([(numerators / denominators).astype(float), residues])


def find_differing_products(a: Array, b: Array, c: Array, d: Array) -> Array:
    """Return a mask of the cells where residues prove a·b ≠ c·d. The arrays broadcast, and NaN proves nothing."""
    is_known = np.isfinite(a + b + c + d)
    a, b, c, d = (np.nan_to_num(residues).astype(np.int64).astype(object) for residues in (a, b, c, d))
    return is_known & ((a * b - c * d) % PRIME != 0)
