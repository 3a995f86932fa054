"""The verdicts of a network on one statement."""

from dataclasses import dataclass, field
from fractions import Fraction
from math import floor, log10
from typing import Any, NoReturn

from pipeline.numerics.outcomes import HOLDS, WITHIN_ERROR_BOUNDS
from pipeline.numerics.tiny_float import TinyFloat
from pipeline.probability.batch import IdentityResult
from pipeline.probability.identity_kernels import GAP_ERROR, SMALL_GAP
from pipeline.utils import notebook
from pipeline.utils.introspection import hide_attributes
from pipeline.variables.frame import Point
from pipeline.variables.statement import Statement


@hide_attributes("format_summary", "from_result")
@dataclass(frozen=True, slots=True)
class NetworkVerdict:
    """The graphical and the algebraic verdict on one statement.

    Attributes
    ----------
    statement : Statement
    separated : bool
        Whether Bayes-ball finds no active path.
    independent : bool or None
        Whether p(x,y,z)·p(z) = p(x,z)·p(y,z) in every cell. None if the identity fails by less than the error
        bounds of the input explain.
    gap : float
        The total variation distance from independence, on the numbers as given. It is 0 exactly if the identity holds.
    gap_error : float
        The approximate absolute error of `gap`, or 0 if all its digits are correct.
    """

    statement: Statement
    separated: bool
    independent: bool | None
    gap: float | TinyFloat
    gap_error: float = field(default=0.0, repr=False, compare=False)

    @classmethod
    def from_result(cls, statement: Statement, separated: bool, result: IdentityResult) -> "NetworkVerdict":
        independent = None if result.outcome == WITHIN_ERROR_BOUNDS else result.outcome == HOLDS
        return cls(statement, separated, independent, result.gap, result.gap_error)

    @property
    def exact(self) -> bool:
        """Whether the input determines the verdict, so that `independent` is not None."""
        return self.independent is not None

    def __bool__(self) -> NoReturn:
        raise TypeError("a verdict is neither true nor false; use .independent or .separated")

    def as_dict(self) -> dict[str, Any]:
        """Return the verdict as a JSON object. A gap that would underflow becomes 5e-16, so that it stays positive."""
        gap = SMALL_GAP if isinstance(self.gap, TinyFloat) else self.gap
        verdicts = {"separated": self.separated, "independent": self.independent, "gap": gap}
        return self.statement.as_dict() | verdicts | ({} if self.exact else {"exact": False})

    def format_summary(self) -> str:
        """Describe the algebraic verdict, with the known digits of the gap."""
        if self.independent is not False:
            return "independent" if self.independent else "independence holds only up to rounding"
        if self.gap < self.gap_error:
            return f"dependent (gap under {GAP_ERROR:g})"
        digit_count = min(3, 1 + floor(log10(self.gap / self.gap_error))) if self.gap_error else 3
        return f"dependent (gap {self.gap:.{digit_count}g})"

    def _repr_html_(self) -> str:
        row = ["separated" if self.separated else "connected", self.format_summary()]
        return notebook.render_table(["Bayes-ball", "algebra"], [row], self.statement)


@dataclass(frozen=True)
class Cell:
    """One cell of the identity p(x,y,z)·p(z) = p(x,z)·p(y,z).

    Attributes
    ----------
    point : tuple of str
        A state for each variable of x, y and z.
    factors : tuple
        p(x,y,z), p(z), p(x,z) and p(y,z) at that point.
    """

    point: Point
    factors: tuple[Fraction | float, ...]
