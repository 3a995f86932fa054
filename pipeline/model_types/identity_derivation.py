"""Text for the two sides of an identity."""

from collections.abc import Iterator
from fractions import Fraction

from pipeline.numerics.rationals import format_approximately, format_fraction
from pipeline.numerics.tiny_float import round_to_float
from pipeline.variables.statement import Statement, join_names

Number = Fraction | float


def format_number(number: Number, exact: bool = True) -> str:
    """Format a fraction in full if `exact`. Otherwise use 15 digits, also below the float range.

    >>> format_number(Fraction(1, 3)), format_number(Fraction(1, 10**400), exact=False)
    ('1/3', '1e-400')
    """
    return format_fraction(number) if exact and isinstance(number, Fraction) else f"{round_to_float(number):.15g}"


def format_products(
    symbol: str, statement: Statement, factors: tuple[Number, ...], exact: bool = True
) -> Iterator[str]:
    """Yield a line for each side of f(x,y,z)·f(z) = f(x,z)·f(y,z). Unless `exact`, fractions appear as decimals."""
    x, y, z = statement.x, statement.y, statement.z
    in_fractions = all(isinstance(factor, Fraction) for factor in factors)
    sides = []
    for (first, second), (a, b) in zip([(x + y + z, z), (x + z, y + z)], [factors[:2], factors[2:]]):
        sides.append(Fraction(a) * Fraction(b))  # as floats, the product might underflow
        names = f"{symbol}({join_names(first)})·{symbol}({join_names(second) or '∅'})"
        texts = [format_number(number, exact and in_fractions) for number in (a, b, sides[-1])]
        yield f"  {names} = {texts[0]} · {texts[1]} = {texts[2]}"
    if in_fractions:
        yield from format_difference(*sides)


def format_difference(left: Fraction, right: Fraction) -> Iterator[str]:
    if left != right:
        yield f"  The two differ by about {format_approximately(abs(left - right))}."
