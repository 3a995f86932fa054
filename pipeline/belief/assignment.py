"""One assignment with named variables."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import cached_property, partial
from math import prod
from typing import Any, NamedTuple

import numpy as np

from pipeline.belief.batch import Assignments, equality, projectivity
from pipeline.belief.formatting import format_set
from pipeline.belief.inference import InferenceEngine
from pipeline.belief.masses import Masses
from pipeline.belief.parsing import build_batch, parse_focal_sets
from pipeline.belief.short_form import Box, SetReader, iter_short_forms, pack_rows
from pipeline.belief.space import Space
from pipeline.belief.verdict import BeliefVerdict, convert_outcome
from pipeline.errors import InputError
from pipeline.numerics.error_bounds import FLOAT64_ERROR
from pipeline.numerics.exact_fallback import run_with_exact_fallback
from pipeline.numerics.jit import Array
from pipeline.numerics.rationals import format_approximately, make_printable
from pipeline.utils import notebook
from pipeline.utils.arguments import (
    BOOLEAN,
    MAPPING,
    NAMES,
    STATEMENT_OR_NAMES,
    diagnose_failure,
    validate_argument,
    validate_arguments,
)
from pipeline.utils.introspection import hide_attributes
from pipeline.utils.limits import check_memory_limit
from pipeline.utils.text import pluralize
from pipeline.variables.answers import Answers
from pipeline.variables.checking import StatementSelection, VerdictIterator, check_selection, make_statement
from pipeline.variables.frame import Frame, Point

Variables = Mapping[str, Iterable[object] | int]
FocalSet = frozenset[Point]
_MAX_SHOWN_SETS = 16


class _Recipe(NamedTuple):
    """The computation that gives an assignment, kept so that it can be repeated with fractions."""

    compute: Callable[..., Assignments]  # takes the batches of the operands; must be picklable
    operands: Sequence["Assignment"]


@hide_attributes("batch", "exact_batch", "from_batch", "from_rows", "list_entries", "list_short_forms", "short_form")
class Assignment:
    """A basic assignment (Shafer, 1976): positive masses that sum to 1 on some subsets of a frame, its focal sets.

    Parameters
    ----------
    variables : mapping
        The states, or the number of states, of each variable.
    focal : mapping or iterable of (set, mass) pairs
        A set is a list of points, and a point has one state for each variable. In place of a state, a list stands
        for those states and None for all states. A set may also be an event such as `{"X": "ab"}`.
    exact : bool, optional
        By default a mass has an error bound if it has 15 or more significant digits, if it is a float32, or if the
        masses had to be rescaled. An identity that fails by less than the bounds explain has the verdict None.
        True sets all bounds to zero. False treats every mass as a rounded float64, however it is written.
    error_bounds : sequence of float, optional
        A known absolute error bound for each entry of `focal`. It applies where it exceeds the default bound.

    Attributes
    ----------
    frame : Frame
        The variables and their states.

    Notes
    -----
    The result of an operator stores floats and residues, and computes its fractions when they are first needed.

    Examples
    --------
    >>> m = Assignment({"X": "ab c".split()}, [(["ab"], 0.7), (["ab", "c"], "3/10")])
    >>> m.belief(["ab"]), m.plausibility({"X": "ab"}), m.commonality(["c"])
    (Fraction(7, 10), Fraction(1, 1), Fraction(3, 10))
    """

    short_form = False  # whether the input used the short form, in which case files use it too

    @validate_arguments(variables=MAPPING)
    def __init__(
        self,
        variables: Variables,
        focal: Mapping[Any, Any] | Iterable[tuple[Any, Any]],
        exact: bool | None = None,
        *,
        error_bounds: Sequence[float] | None = None,
    ) -> None:
        reader = SetReader(_make_frame(variables))
        entries = focal.items() if isinstance(focal, Mapping) else focal
        self._set_batch(reader.frame, parse_focal_sets(reader, entries, exact, error_bounds))
        self.short_form = reader.saw_short_form

    @classmethod
    def from_rows(cls, variables: Variables, codes: Array, counts: Array) -> "Assignment":
        """Create an assignment from data rows. The set of each row gets a mass proportional to its count.

        Parameters
        ----------
        variables : mapping
            The states, or the number of states, of each variable.
        codes : (rows, variables) signed integers
            A state index, or -1 for all states.
        counts : (rows,) integers

        Returns
        -------
        Assignment

        Examples
        --------
        >>> Assignment.from_rows({"X": 2, "Y": 2}, np.array([[0, 1], [1, -1]]), np.array([3, 1]))
        Assignment on X, Y with 2 focal sets
          0.75        {(0, 1)}
          0.25        {(1, 0), (1, 1)}
        """
        frame, counts = _make_frame(variables), np.asarray(counts, np.int64)
        if len(counts) != len(codes) or (counts < 0).any() or not counts.any():
            raise InputError("counts must have one non-negative count for each row of codes, and a positive sum")
        space = Space(frame.names, frame.sizes)
        masses = Masses.from_ratios(counts, np.full(len(counts), counts.sum()), exact=True)
        result = cls.from_batch(frame, build_batch(space, pack_rows(frame, np.asarray(codes)), masses, counts > 0))
        result.short_form = True
        return result

    @classmethod
    @validate_arguments(variables=MAPPING)
    def from_array(cls, variables: Variables, masses: Any, exact: bool | None = None) -> "Assignment":
        """Create an assignment from a dense vector of masses in binary order.

        Parameters
        ----------
        variables : mapping
            The states, or the number of states, of each variable.
        masses : array of shape (2**points,)
            Entry i is the mass of the set that contains point j if bit j of i is 1. So entry 0 belongs to the empty
            set, and the last entry to the frame. Points are numbered with the last variable changing fastest.
        exact : bool, optional
            As for the constructor.

        Returns
        -------
        Assignment

        Examples
        --------
        >>> Assignment.from_array({"X": ["a", "b"]}, [0, 0.25, 0, 0.75]).mass(["a"])
        Fraction(1, 4)
        """
        frame = _make_frame(variables)
        values, point_count = np.asarray(masses, getattr(masses, "dtype", object)), prod(frame.sizes)
        if values.ndim != 1 or len(values) != 2 ** min(point_count, 64):
            raise InputError(
                f"masses must be a vector with 2^{point_count} entries, one for each subset of the {point_count} "
                f"points, got the shape {values.shape}"
            )
        entries = [
            ([frame.decode_point(point) for point in range(point_count) if index >> point & 1], values[index])
            for index in np.flatnonzero(values != 0).tolist()
        ]
        return cls(frame, entries, exact)

    @validate_arguments()
    def to_array(self, exact: bool = False) -> Array:
        """Convert the masses to a dense vector in the binary order of `from_array`.

        Parameters
        ----------
        exact : bool
            Whether to return fractions instead of floats.

        Returns
        -------
        array of shape (2**points,)

        Examples
        --------
        >>> Assignment({"X": ["a", "b"]}, [(["b"], 0.25), (["a", "b"], 0.75)]).to_array().tolist()
        [0.0, 0.0, 0.25, 0.75]
        """
        point_count, batch = prod(self.frame.sizes), self.exact_batch
        check_memory_limit(8 * 2 ** min(point_count, 64), f"a vector of 2^{point_count} masses", "keep fewer variables")
        values = np.full(2**point_count, Fraction() if exact else 0.0)
        values[batch.sets[:, 0]] = batch.masses.get_values()
        return values

    @classmethod
    def from_batch(cls, frame: Frame, batch: Assignments) -> "Assignment":
        """Create an assignment from a batch of one.

        Parameters
        ----------
        frame : Frame
            The names and states of the batch's variables.
        batch : Assignments
            One model, whose masses have their fractions.

        Returns
        -------
        Assignment
        """
        result = cls.__new__(cls)
        result._set_batch(frame, batch)
        return result

    def _set_batch(self, frame: Frame, batch: Assignments) -> None:
        batch = replace(batch, space=Space(frame.names, frame.sizes))
        self.frame = frame
        self.batch = batch.drop_fractions()
        self._exact_batch = None if batch.masses.fractions is None else batch
        self._recipe: _Recipe | None = None

    def _list_dependencies(self) -> list["Assignment"]:
        """List all assignments that the recipe needs, in topological order, and then this one.

        Recipes may be thousands of levels deep, so this does not recurse.
        """
        visited: dict[int, Assignment] = {}
        stack = [self]
        while stack:
            recipe = stack[-1]._recipe
            if recipe and (missing := [m for m in recipe.operands if id(m) not in visited]):
                stack += missing
            else:
                visited[id(stack[-1])] = stack[-1]
                stack.pop()
        return list(visited.values())

    @property
    def exact_batch(self) -> Assignments:
        """This assignment as a batch of one with fractions. The attribute `batch` is the same without them."""
        if self._exact_batch is None:
            stack = self._list_dependencies()[::-1]
            while stack:  # popping releases each intermediate result, whose fractions may be long
                m = stack.pop()
                if recipe := m._recipe:
                    m._set_batch(m.frame, recipe.compute(*(operand._exact_batch for operand in recipe.operands)))
        assert self._exact_batch is not None
        return self._exact_batch

    def __reduce__(self) -> tuple[Any, ...]:
        dependencies = self._list_dependencies()
        indices = {id(m): index for index, m in enumerate(dependencies)}
        steps = [
            _Step(m.frame, m.batch, m._recipe.compute, [indices[id(operand)] for operand in m._recipe.operands])
            if m._recipe
            else _Step(m.frame, m.exact_batch)
            for m in dependencies
        ]
        return _restore_assignment, (steps,), {"short_form": self.short_form}

    @cached_property
    def focal_sets(self) -> dict[FocalSet, Fraction]:
        """The exact mass of each focal set."""
        return {frozenset(points): mass for points, mass in self.list_focal_sets()}

    def list_focal_sets(self) -> list[tuple[list[Point], Fraction]]:
        """List each focal set, as its sorted points, with its exact mass. Smaller sets come first."""
        batch = self.exact_batch
        masses = batch.masses.get_values()
        return [(points, make_printable(masses[row])) for row, points in _list_point_sets(self.frame, batch)]

    def list_short_forms(self) -> list[tuple[list[Box], Fraction]]:
        """List each focal set, in the short form, with its exact mass. Smaller sets come first.

        Examples
        --------
        >>> Assignment({"X": 2, "Y": 2}, [([(1, 0), (1, 1)], 1)]).list_short_forms()
        [([('1', None)], Fraction(1, 1))]
        """
        batch = self.exact_batch
        masses = batch.masses.get_values()
        return [(boxes, make_printable(masses[row])) for row, boxes in _list_box_sets(self.frame, batch)]

    def list_entries(self) -> list[tuple[list[Point] | list[Box], Fraction, float]]:
        """List the (set, mass, error bound) entries from which the constructor rebuilds this assignment.

        The sets are in the short form if the input was. Sets with mass 0 and a positive bound come last.
        Bounds have six significant digits.

        Examples
        --------
        >>> Assignment({"X": 3}, [([0], 0.333), ([1], 0.666), ([2], 0)]).list_entries()
        [([('0',)], Fraction(1, 3), 0.001), ([('1',)], Fraction(2, 3), 0.001), ([('2',)], Fraction(0, 1), 0.001)]
        """
        batch = self.exact_batch
        list_sets = _list_box_sets if self.short_form else _list_point_sets
        masses, bounds, zeros = batch.masses.get_values(), batch.masses.bounds_or_zeros, batch.zero_mass_sets
        values = np.fmin(bounds.values + (0 if zeros else bounds.unlisted), 1)
        entries = [(points, make_printable(masses[row]), values[row]) for row, points in list_sets(self.frame, batch)]
        if zeros:
            zero_batch = replace(batch, sets=zeros.sets, starts=np.array([0, len(zeros.sets)]))
            entries += [
                (points, Fraction(), zeros.error_bounds[row]) for row, points in list_sets(self.frame, zero_batch)
            ]
        return [(points, mass, float(f"{bound:.6g}")) for points, mass, bound in entries]

    @property
    def exact(self) -> bool:
        """False if a mass has an error bound, so that a verdict may be None."""
        return not self.batch.masses.inexact

    @property
    def is_bayesian(self) -> bool:
        """Whether all focal sets are single points."""
        return bool(self.batch.bayesian()[0])

    @validate_arguments()
    def marginal(self, variables: object) -> "Assignment":
        """Compute the marginal m↓L, in which each mass moves to the projection of its set.

        Parameters
        ----------
        variables : str or iterable of str
            The variables L.

        Returns
        -------
        Assignment

        Examples
        --------
        >>> Assignment({"X": 2, "Y": 2}, [([(0, 0)], 0.5), ([(0, 1)], 0.5)]).marginal("X").mass([0])
        Fraction(1, 1)
        """
        frame = self.frame.select_variables(variables)
        if not frame:
            raise InputError("variables is empty; a marginal needs at least one variable")
        return derive_assignment(frame, partial(_compute_marginal, frame), [self])

    def _sum_masses(self, points: object, predicate: Callable[[Array, Array], Any]) -> Fraction:
        """Sum the masses of the focal sets for which `predicate(focal bitsets, bitset of points)` is true."""
        reader = SetReader(self.frame)
        reader.add(points)
        batch = self.exact_batch
        return make_printable(sum(batch.masses.get_fractions()[predicate(batch.sets, reader.pack())], Fraction()))

    @validate_arguments()
    def mass(self, points: object) -> Fraction:
        """Return the mass m(A).

        Parameters
        ----------
        points : list or mapping
            The set A: a list of points, or an event such as `{"cancer": "yes"}`.

        Returns
        -------
        Fraction
        """
        return self._sum_masses(points, lambda sets, a: (sets == a).all(axis=1))

    @validate_arguments()
    def commonality(self, points: object) -> Fraction:
        """Return the commonality Q(A), the total mass of the supersets of A.

        Parameters
        ----------
        points : list or mapping
            The set A, as for `mass`.

        Returns
        -------
        Fraction
        """
        return self._sum_masses(points, lambda sets, a: (sets & a == a).all(axis=1))

    @validate_arguments()
    def belief(self, points: object) -> Fraction:
        """Return the belief Bel(A), the total mass of the non-empty subsets of A.

        Parameters
        ----------
        points : list or mapping
            The set A, as for `mass`.

        Returns
        -------
        Fraction
        """
        return self._sum_masses(points, lambda sets, a: (sets & a == sets).all(axis=1) & sets.any(axis=1))

    @validate_arguments()
    def plausibility(self, points: object) -> Fraction:
        """Return the plausibility Pl(A), the total mass of the sets that intersect A.

        Parameters
        ----------
        points : list or mapping
            The set A, as for `mass`.

        Returns
        -------
        Fraction
        """
        return self._sum_masses(points, lambda sets, a: (sets & a).any(axis=1))

    def check(self, statement: Any, y: Any = None, given: Any = None) -> BeliefVerdict:
        """Check a statement, as `GeneratingSequence.check` does for a sequence of this assignment alone.

        Parameters
        ----------
        statement : Statement or str
        y, given : str or list of str, optional
            The form `check(x, y, given=z)`, in which the first argument is x.

        Returns
        -------
        BeliefVerdict

        Examples
        --------
        >>> Assignment({"X": 2, "Y": 2}, [({"X": 0}, 0.4), ({"X": 1}, 0.6)]).check("X _|_ Y").factorizes
        True
        """
        try:
            return InferenceEngine(self.frame, [self], "composition").check(make_statement(statement, y, given))
        except Exception as error:
            diagnose_failure(error, statement=(statement, STATEMENT_OR_NAMES), y=(y, NAMES), given=(given, NAMES))
            raise

    def check_all(self, statements: StatementSelection = "elementary") -> VerdictIterator[BeliefVerdict]:
        """Check many statements, as `GeneratingSequence.check_all` does for a sequence of this assignment alone.

        Parameters
        ----------
        statements : {"elementary", "sets"} or list of statements

        Returns
        -------
        iterator of BeliefVerdict
            Its method `to_pandas` gives a data frame.
        """
        engine = InferenceEngine(self.frame, [self], "composition")
        return check_selection(statements, engine.check, engine.check_all)

    def ask(self, variables: object, given: Mapping[Any, Any] | None = None, exact: bool = False) -> Answers:
        """Compute beliefs given evidence, as `GeneratingSequence.ask` does for a sequence of this assignment alone.

        Parameters
        ----------
        variables : str or iterable of str
            The variables to query.
        given : mapping, optional
            The observed state of each observed variable.
        exact : bool
            Whether to return fractions instead of floats.

        Returns
        -------
        Answers
        """
        if exact is not False:
            validate_argument("exact", exact, BOOLEAN)
        try:
            return InferenceEngine(self.frame, [self], "composition").ask(variables, given, exact)
        except Exception as error:
            diagnose_failure(error, variables=(variables, NAMES), given=(given, MAPPING))
            raise

    def projective(self, other: "Assignment") -> bool | None:
        """Test whether two assignments have the same marginal on their shared variables.

        Parameters
        ----------
        other : Assignment

        Returns
        -------
        bool or None
            None if the marginals differ by less than their error bounds.

        Examples
        --------
        >>> m = Assignment({"X": 2, "Y": 2}, [([(0, 0), (1, 1)], 1)])
        >>> m.projective(Assignment({"Y": 2}, [([0, 1], 1)])), m.projective(Assignment({"Y": 2}, [([0], 1)]))
        (True, False)
        """
        if not isinstance(other, Assignment):
            raise InputError(f"other must be an Assignment, got {type(other).__name__}")
        merge_frames([self.frame, other.frame])  # validates the states of the shared variables
        return convert_outcome(apply_to_batches(projectivity, [self, other])[0])

    def __len__(self) -> int:
        return len(self.batch.sets)

    def __eq__(self, other: object) -> bool | None:  # type: ignore[override]
        """Return whether the masses are equal, or None if they differ by less than their error bounds."""
        if not isinstance(other, Assignment) or dict(self.frame) != dict(other.frame):
            return False
        return True if self is other else convert_outcome(apply_to_batches(equality, [self, other])[0])

    def __ne__(self, other: object) -> bool | None:  # type: ignore[override]
        is_equal = self == other
        return None if is_equal is None else not is_equal

    def _format_title(self) -> str:
        return f"Assignment on {', '.join(self.frame)} with {pluralize(len(self), 'focal set')}"

    def _format_rows(self, max_count: int) -> Iterator[tuple[str, str]]:
        """Yield the first `max_count` masses and their sets as text."""
        rows = np.arange(min(max_count, len(self)))
        masses = apply_to_batches(lambda m: m.masses.take(rows).get_values(), [self])
        for mass, words in zip(masses, self.batch.sets):
            yield format_approximately(mass), format_set(self.frame, self.batch.space.unpack(words))

    def __repr__(self) -> str:
        lines = [f"  {mass:<11} {points}" for mass, points in self._format_rows(_MAX_SHOWN_SETS)]
        if len(self) > _MAX_SHOWN_SETS:
            lines.append("  …")
        return "\n".join([self._format_title(), *lines])

    def _repr_html_(self) -> notebook.Html:
        return notebook.render_table(
            ["mass", "focal set"], self._format_rows(notebook.MAX_ROWS + 1), self._format_title()
        )


class _Step(NamedTuple):
    """A pickled assignment. `operands` has the indices of earlier steps."""

    frame: Frame
    batch: Assignments
    compute: Callable[..., Assignments] | None = None
    operands: Sequence[int] = ()


def _restore_assignment(steps: Sequence[_Step]) -> Assignment:
    restored: list[Assignment] = []
    for step in steps:
        restored.append(Assignment.from_batch(step.frame, step.batch))
        if step.compute:
            restored[-1]._recipe = _Recipe(step.compute, [restored[index] for index in step.operands])
    return restored[-1]


class _PointCache(dict[int, Point]):
    """Maps a point index to its tuple of states, so that all sets share one tuple for each point."""

    def __init__(self, frame: Frame) -> None:
        self.frame = frame

    def __missing__(self, index: int) -> Point:
        return self.setdefault(index, self.frame.decode_point(index))


def _list_point_sets(frame: Frame, batch: Assignments) -> list[tuple[int, list[Point]]]:
    """List the row and the points of each set, ordered by size and then by point indices."""
    point_count = int(np.bitwise_count(batch.sets).sum())
    description = f"listing the {point_count:,} points of the focal sets"
    check_memory_limit(point_count * (60 + 20 * len(frame)), description, "keep fewer variables")
    points = _PointCache(frame)
    sets = [batch.space.unpack(words) for words in batch.sets]
    order = sorted(range(len(sets)), key=lambda row: (len(sets[row]), sets[row]))
    return [(row, [points[index] for index in sets[row]]) for row in order]


def _list_box_sets(frame: Frame, batch: Assignments) -> list[tuple[int, list[Box]]]:
    """List the row and the short form of each set, ordered by size."""
    short_forms = list(iter_short_forms(frame, batch.sets))
    return [(row, short_forms[row]) for row in np.argsort(batch.point_counts(), kind="stable").tolist()]


def _make_frame(variables: Variables) -> Frame:
    frame = variables if isinstance(variables, Frame) else Frame(variables)
    if not frame:
        raise InputError("variables is empty; an assignment needs at least one variable")
    return frame


def _compute_marginal(frame: Frame, m: Assignments) -> Assignments:
    return m.marginal(m.space.mask(frame)).to_space(Space(frame.names, frame.sizes))


def derive_assignment(frame: Frame, compute: Callable[..., Assignments], operands: Sequence[Assignment]) -> Assignment:
    """Apply `compute` to the batches of `operands`. The result can repeat that with fractions when it needs them."""
    result = Assignment.from_batch(frame, apply_to_batches(compute, operands))
    result._recipe = None if result._exact_batch else _Recipe(compute, operands)
    return result


def with_exactness(m: Assignment, exact: bool) -> Assignment:
    """Return a copy of `m` without error bounds if `exact`, or else with at least the bounds of float64 rounding."""
    batch = m.exact_batch
    if exact:
        batch = batch.drop_error_bounds()
    else:
        bounds = batch.masses.bounds_or_zeros
        bounds = bounds._replace(values=np.maximum(bounds.values, FLOAT64_ERROR))
        batch = replace(batch, masses=batch.masses.with_error_bounds(bounds))
    copy = Assignment.from_batch(m.frame, batch)
    copy.short_form = m.short_form
    return copy


def apply_to_batches(function: Callable[..., Any], operands: Sequence[Assignment]) -> Any:
    """Apply `function` to the batches of `operands`, with fractions only if floats and residues are not enough."""
    return run_with_exact_fallback(lambda exact: function(*(m.exact_batch if exact else m.batch for m in operands)))


def merge_frames(frames: Iterable[Frame]) -> Frame:
    """Return the frame of all variables, in order of first appearance. Shared variables must have equal states."""
    states_by_name: dict[str, tuple[str, ...]] = {}
    for frame in frames:
        for name, states in frame.items():
            if states_by_name.setdefault(name, states) != states:
                raise InputError(
                    f"the variable {name!r} has the states {states_by_name[name]} in one assignment and {states} in "
                    "another; give it the same states in the same order"
                )
    return Frame(states_by_name)
