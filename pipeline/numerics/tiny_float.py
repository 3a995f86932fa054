"""Results that would underflow as floats."""

import re
import sys
from decimal import MAX_EMAX, MIN_EMIN, Context, Decimal
from fractions import Fraction

_GUARD_BITS = 80


class TinyFloat(Fraction):
    """A substitute for a float that would underflow. It prints as a decimal, and need not be exact.

    >>> TinyFloat(1, 3 * 10**400), f"{TinyFloat(1, 4 * 10**400):.6g}", 1.0 - TinyFloat(1, 10**400)
    (3.33333333333333e-401, '2.5e-401', 1.0)
    """

    def _to_decimal(self, digit_count: int) -> Decimal:
        # Only the leading bits are converted, since Python takes quadratic time for a long number.
        shift = self.denominator.bit_length() - self.numerator.bit_length() + _GUARD_BITS
        leading_bits = (self.numerator << shift) // self.denominator
        context = Context(prec=30, Emin=MIN_EMIN, Emax=MAX_EMAX)
        value = context.multiply(leading_bits, context.power(2, -shift))
        return Context(prec=digit_count, Emin=MIN_EMIN, Emax=MAX_EMAX).normalize(value)

    def __repr__(self) -> str:
        return f"{self._to_decimal(15):e}"

    __str__ = __repr__

    def __format__(self, spec: str, /) -> str:
        if match := re.fullmatch(r"\.(\d+)g", spec):  # as for a float, without trailing zeros
            return f"{self._to_decimal(int(match[1]) or 1):e}"
        return format(self._to_decimal(15), spec or "e")


def round_to_float(number: Fraction | float) -> float | TinyFloat:
    """Convert a number to a float, or to a `TinyFloat` if the float would underflow.

    >>> round_to_float(Fraction(1, 4)), round_to_float(Fraction(1, 10**400)), round_to_float(0)
    (0.25, 1e-400, 0.0)
    """
    return TinyFloat(number) if number and -sys.float_info.min < number < sys.float_info.min else float(number)
