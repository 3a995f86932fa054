"""Simpler numbers with which shrinking tries to replace a row or a list of masses."""

from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from math import lcm


def compute_common_denominator(numbers: Iterable[Fraction]) -> int:
    return lcm(*(number.denominator for number in numbers))


def iter_simplifications(numbers: Sequence[Fraction]) -> Iterator[list[Fraction]]:
    """Yield equal probabilities, and then `numbers` rounded to small denominators. The zeros stay the same."""
    for scale in (0, 2, 3, 4, 5, 6, 10, 20, 100, 1000):
        weights = [max(1, round(number * scale)) if number else 0 for number in numbers]
        if compute_common_denominator(
            rounded := [Fraction(weight, sum(weights)) for weight in weights]
        ) < compute_common_denominator(numbers):
            yield rounded
