"""The fallback from floats and residues to exact fractions."""

from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

T = TypeVar("T")


class ExactArithmeticRequired(Exception):
    """Floats and residues are inconclusive: they disagree, a sign is uncertain, or a float is out of range."""


def run_with_exact_fallback(compute: Callable[[bool], T]) -> T:
    """Return `compute(False)`, which uses floats and residues, or else `compute(True)`, which uses fractions.

    >>> def compute_sign(exact):
    ...     if not exact:
    ...         raise ExactArithmeticRequired
    ...     return -1
    >>> run_with_exact_fallback(compute_sign)
    -1
    """
    with suppress(ExactArithmeticRequired):
        return compute(False)
    return compute(True)
