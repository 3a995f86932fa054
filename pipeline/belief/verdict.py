"""The verdict on one statement about a belief function."""

from dataclasses import dataclass
from typing import Any

from pipeline.belief.criteria import CRITERIA
from pipeline.numerics.outcomes import HOLDS, TOO_LARGE, WITHIN_ERROR_BOUNDS
from pipeline.utils import notebook
from pipeline.utils.limits import get_limit_bytes, make_limit_error
from pipeline.variables.statement import Statement

UP_TO_ROUNDING = "holds only up to rounding"
_FIELDS = ("separated", *CRITERIA)


@dataclass(frozen=True, slots=True)
class BeliefVerdict:
    """The verdicts of the graph and of the three criteria on a statement x ⊥ y | z.

    A criterion is None if it fails by less than the error bounds of inexact input explain.

    Attributes
    ----------
    statement : Statement
    separated : bool
        Whether z separates x from y in the sequence's graph.
    factorizes : bool or None
        Whether m_xyz = m_xz ▷ m_yz.
    non_interactive : bool or None
        Whether Q_xyz·Q_z = Q_xz·Q_yz at every set.
    rectangular : bool or None
        Whether each focal set of m_xyz is the join of its projections on xz and yz.
    exact : bool
        False if a criterion is None.
    """

    statement: Statement
    separated: bool
    factorizes: bool | None
    non_interactive: bool | None
    rectangular: bool | None
    exact: bool = True

    def as_dict(self) -> dict[str, Any]:
        """Return the record that `pipeline check --json` prints."""
        verdicts = {field: getattr(self, field) for field in _FIELDS}
        return self.statement.as_dict() | verdicts | ({} if self.exact else {"exact": False})

    def __bool__(self) -> bool:
        raise TypeError("a verdict has several answers; use .separated, .factorizes, .non_interactive or .rectangular")

    def _repr_html_(self) -> notebook.Html:
        labels = {True: "yes", False: "no", None: UP_TO_ROUNDING}
        return notebook.render_table(_FIELDS, [[labels[getattr(self, field)] for field in _FIELDS]], self.statement)


def convert_outcome(outcome: int) -> bool | None:
    """Return True if an identity holds, False if it fails, and None if it is indeterminate."""
    return None if outcome == WITHIN_ERROR_BOUNDS else bool(outcome == HOLDS)


def make_verdict(statement: Statement, separated: bool, outcomes: list[int]) -> BeliefVerdict:
    """Create a verdict from the outcomes of the three criteria, or raise TooLarge if one was not evaluated."""
    if TOO_LARGE in outcomes:
        raise make_limit_error(get_limit_bytes(), f"pairing up the focal sets for '{statement}'", "use fewer variables")
    factorizes, non_interactive, rectangular = verdicts = [convert_outcome(outcome) for outcome in outcomes]
    return BeliefVerdict(statement, separated, factorizes, non_interactive, rectangular, exact=None not in verdicts)
