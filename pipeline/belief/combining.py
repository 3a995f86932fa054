"""The operators on assignments and sets with named variables."""

from collections.abc import Iterable
from functools import partial

from pipeline.belief import operators
from pipeline.belief.assignment import Assignment, FocalSet, Variables, derive_assignment, merge_frames
from pipeline.belief.batch import Assignments
from pipeline.belief.formatting import ensure_defined, warn_adjusted
from pipeline.belief.rules import RULES
from pipeline.errors import InputError, format_suggestion
from pipeline.utils.arguments import ITERABLE, MAPPING, validate_arguments
from pipeline.variables.frame import Frame


@validate_arguments()
def compose(first: Assignment, *later: Assignment, rule: str = "composition") -> Assignment:
    """Compute m1 ▷ m2 ▷ … (Jiroušek, Definition 1), or fold another rule from the left.

    Parameters
    ----------
    first, *later : Assignment
        The operands, in order.
    rule : {"composition", "probabilistic", "dempster", "d-composition", "non-interactive"}

    Returns
    -------
    Assignment
        The result, on all variables of the operands.

    Raises
    ------
    Undefined
        If the rule has no result. The message names a set that shows why.

    Examples
    --------
    >>> m1 = Assignment({"X": 2}, [(["0"], 0.5), (["0", "1"], 0.5)])
    >>> m2 = Assignment({"X": 2, "Y": 2}, [([("0", "1")], 1)])
    >>> compose(m1, m2)
    Assignment on X, Y with 2 focal sets
      0.5         {(0, 1)}
      0.5         {(0, 0), (0, 1), (1, 0), (1, 1)}
    """
    validate_components([first, *later], rule)
    result = first
    for component in later:
        frame = merge_frames([result.frame, component.frame])
        result = derive_assignment(frame, partial(_apply_rule, rule, frame), [result, component])
    if result.batch.masses.adjusted and not any(m.batch.masses.adjusted for m in (first, *later)):
        warn_adjusted(rule)
    return result


@validate_arguments()
def dempster(first: Assignment, *later: Assignment) -> Assignment:
    """Combine assignments by Dempster's rule (Shafer, 1976).

    The join A⊗B collects m1(A)·m2(B). The empty set is then dropped, and the other masses are normalized.

    Parameters
    ----------
    first, *later : Assignment

    Returns
    -------
    Assignment

    Raises
    ------
    Undefined
        If all mass conflicts.

    Examples
    --------
    >>> no, yes = (Assignment({"X": 2}, [([state], 0.5), ([0, 1], 0.5)]) for state in (0, 1))
    >>> dempster(no, yes).belief([0])
    Fraction(1, 3)
    """
    return compose(first, *later, rule="dempster")


@validate_arguments(variables=MAPPING)
def project(variables: Variables, points: Iterable[object], onto: object) -> FocalSet:
    """Compute the projection A↓L of a set: its points without the variables outside L.

    Parameters
    ----------
    variables : mapping
        The states, or the number of states, of each variable of the set.
    points : iterable
        The set A.
    onto : str or iterable of str
        The variables L.

    Returns
    -------
    frozenset of tuple of str

    Examples
    --------
    >>> sorted(project({"X": 2, "Y": 2}, [(0, 1), (1, 1)], "Y"))
    [('1',)]
    """
    return next(iter(Assignment(variables, [(points, 1)]).marginal(onto).focal_sets))


@validate_arguments(variables1=MAPPING, a=ITERABLE, variables2=MAPPING, b=ITERABLE)
def join(variables1: Variables, a: Iterable[object], variables2: Variables, b: Iterable[object]) -> FocalSet:
    """Compute the join A⊗B of two sets: the points on all their variables that project into both.

    Parameters
    ----------
    variables1, variables2 : mapping
        The states, or the number of states, of each variable of A and of B.
    a, b : iterable
        The sets A and B.

    Returns
    -------
    frozenset of tuple of str

    Examples
    --------
    >>> sorted(join({"X": 2}, [0], {"X": 2, "Y": 2}, [(0, 1), (1, 1)]))
    [('0', '1')]
    """
    operands = [Assignment(variables1, [(a, 1)]), Assignment(variables2, [(b, 1)])]
    frame = merge_frames(operand.frame for operand in operands)
    return next(iter(derive_assignment(frame, operators.combine_conjunctively, operands).focal_sets))


def validate_components(components: Iterable[Assignment], rule: str) -> None:
    """Raise InputError unless `rule` exists and applies to all `components`."""
    if rule not in RULES:
        raise InputError(f"there is no rule {rule!r}{format_suggestion(str(rule), RULES)}")
    for number, component in enumerate(components, 1):
        if not isinstance(component, Assignment):
            raise InputError(
                f"component {number} must be an Assignment, got {type(component).__name__}; "
                "for a GeneratingSequence, pass its .joint() or its .components"
            )
        if RULES[rule].requires_bayesian and not component.is_bayesian:
            raise InputError(
                f"the rule {rule!r} needs focal sets that are single points, but component {number} has other sets; "
                "use the rule 'composition'"
            )


def _apply_rule(rule: str, frame: Frame, m1: Assignments, m2: Assignments) -> Assignments:
    return ensure_defined(RULES[rule].operator(m1, m2), rule, frame)
