"""Text for a sequence's verdict, with the sets that show it."""

from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

from pipeline.belief.formatting import format_set
from pipeline.belief.sequence import GeneratingSequence
from pipeline.belief.verdict import UP_TO_ROUNDING, BeliefVerdict
from pipeline.model_types.graph_derivation import explain_separation
from pipeline.model_types.identity_derivation import Number, format_difference, format_number, format_products
from pipeline.variables.statement import Statement, join_names

_MIN_VISIBLE_DIFFERENCE = Fraction(1, 10**14)  # relative; a smaller difference does not show in 15 digits


class _Labels(NamedTuple):
    name: str
    holds: str
    fails: str


_LABELS = {
    "factorizes": _Labels("factorization", "factorizes", "does not factorize"),
    "non_interactive": _Labels("non-interactivity", "non-interactive", "not non-interactive"),
    "rectangular": _Labels("rectangularity", "rectangular", "not rectangular"),
}
_INTRODUCTIONS = {
    True: "holds at every set, such as",
    False: "fails at the set",
    None: "fails by less than the error bounds of the input explain, as at the set",
}


def format_summary(verdict: BeliefVerdict) -> str:
    parts = ["separated" if verdict.separated else "connected"]
    for criterion, labels in _LABELS.items():
        phrases = {True: labels.holds, False: labels.fails, None: f"{labels.name} {UP_TO_ROUNDING}"}
        parts.append(phrases[getattr(verdict, criterion)])
    return f"{verdict.statement}: {', '.join(parts)}"


def iter_derivation(sequence: GeneratingSequence, verdict: BeliefVerdict, exact: bool = False) -> Iterator[str]:
    """Yield lines that justify `verdict`. With `exact` they use fractions, and also derive the criteria that hold."""
    yield from explain_separation(sequence.graph, verdict.statement, exact)
    for criterion in _LABELS:
        if exact or not getattr(verdict, criterion):
            yield from _explain_criterion(sequence, verdict.statement, criterion, getattr(verdict, criterion), exact)
    if not verdict.exact:
        yield "To take every digit literally, use --exact."


def confirm_verdict(sequence: GeneratingSequence, verdict: BeliefVerdict) -> bool:
    """Return whether fractions alone give the same verdict for each criterion that is not indeterminate."""
    for criterion in ("factorizes", "non_interactive"):
        left, right = _compute_sides(sequence.witness(verdict.statement, criterion, exact=True).numbers)
        if getattr(verdict, criterion) not in (None, left == right):
            return False
    return True


def _compute_sides(numbers: tuple[Number, ...]) -> tuple[Fraction, Fraction]:
    """Return the two sides of an identity from two masses or from four commonalities."""
    a, b, *rest = (Fraction(number) for number in numbers)
    return (a * b, rest[0] * rest[1]) if rest else (a, b)


def _explain_criterion(
    sequence: GeneratingSequence, statement: Statement, criterion: str, holds: bool | None, exact: bool
) -> Iterator[str]:
    x, y, z = statement.x, statement.y, statement.z
    frame, witness = sequence.frame.select_variables(x + y + z), sequence.witness(statement, criterion, exact)
    left, right = _compute_sides(witness.numbers) if witness.numbers else (Fraction(), Fraction())
    in_fractions = all(isinstance(number, Fraction) for number in witness.numbers)
    name = _LABELS[criterion].name.capitalize()
    if holds is None and in_fractions and left == right and not witness.added:
        yield f"{name} holds in the joint, but the rule gives that joint only up to rounding."
        return
    yield f"{name} {_INTRODUCTIONS[holds]} {format_set(frame, witness.points)} of ({join_names(frame)}):"
    if criterion == "rectangular":
        outcome = f"adds {format_set(frame, witness.added)}" if witness.added else "is the set itself"
        yield f"  the join of its projections {outcome}"
    elif criterion == "non_interactive":
        yield from format_products("Q", statement, witness.numbers, exact)
    else:
        joint_mass, composed_mass = (format_number(number, exact) for number in witness.numbers)
        yield f"  m({join_names(frame)}) gives it {joint_mass}"
        yield f"  m({join_names(x + z)}) ▷ m({join_names(y + z)}) gives it {composed_mass}"
        if in_fractions:
            yield from format_difference(left, right)
    if not holds and not in_fractions and abs(left - right) <= _MIN_VISIBLE_DIFFERENCE * left:
        yield "  The difference is below float precision; exact residues prove that it is not zero."
