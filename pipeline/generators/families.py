"""The families of basic assignments: their definitions, and how to generate and enumerate their focal sets."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import comb, prod
from typing import Literal

from pipeline.belief.assignment import Assignment
from pipeline.belief.space import Space
from pipeline.generators import sequence_kernels
from pipeline.generators.choices import (
    count_layer_assignments,
    enumerate_arbitrary_sets,
    enumerate_nested_sets,
    enumerate_sets_with_frame,
    enumerate_singletons,
)
from pipeline.numerics.jit import Array

FamilyName = Literal["arbitrary", "bayesian", "consonant", "simple", "non-dogmatic"]
FocalSets = Sequence[frozenset[object]]  # sorted by size


@dataclass(frozen=True)
class Family:
    """One family. The first argument of each function is the frame or its number of points."""

    code: int  # identifies the family in the kernel
    contains: Callable[[int, FocalSets], bool]
    get_max_set_count: Callable[[int], int]
    count_choices: Callable[[int, int], int]  # given the number of focal sets
    enumerate_choices: Callable[[Space, int, range], Array]  # see the module `choices`


def _count_subsets(point_count: int) -> int:
    """Count the non-empty subsets. Above 64 points this is a lower bound, which already exceeds every limit."""
    return (1 << min(point_count, 64)) - 1


FAMILIES: dict[str, Family] = {
    "arbitrary": Family(
        code=sequence_kernels.ARBITRARY,
        contains=lambda point_count, sets: True,
        get_max_set_count=_count_subsets,
        count_choices=lambda point_count, count: comb(_count_subsets(point_count), count),
        enumerate_choices=enumerate_arbitrary_sets,
    ),
    "bayesian": Family(
        code=sequence_kernels.BAYESIAN,
        contains=lambda point_count, sets: len(sets[-1]) == 1,
        get_max_set_count=lambda point_count: point_count,
        count_choices=comb,
        enumerate_choices=enumerate_singletons,
    ),
    "consonant": Family(
        code=sequence_kernels.CONSONANT,
        contains=lambda point_count, sets: all(inner < outer for inner, outer in pairwise(sets)),
        get_max_set_count=lambda point_count: point_count,
        count_choices=lambda point_count, count: count_layer_assignments(
            min(point_count, 64), min(count, 64), min(count, 64)
        ),
        enumerate_choices=enumerate_nested_sets,
    ),
    "simple": Family(
        code=sequence_kernels.SIMPLE,
        contains=lambda point_count, sets: len(sets[-1]) == point_count and len(sets) <= 2,
        get_max_set_count=lambda point_count: 2,
        count_choices=lambda point_count, count: comb(_count_subsets(point_count) - 1, count - 1),
        enumerate_choices=enumerate_sets_with_frame,
    ),
    "non-dogmatic": Family(
        code=sequence_kernels.NON_DOGMATIC,
        contains=lambda point_count, sets: len(sets[-1]) == point_count,
        get_max_set_count=_count_subsets,
        count_choices=lambda point_count, count: comb(_count_subsets(point_count) - 1, count - 1),
        enumerate_choices=enumerate_sets_with_frame,
    ),
}


def is_in_family(family: str, assignment: Assignment) -> bool:
    """Return whether the focal sets of `assignment` satisfy the definition of `family`.

    >>> m = Assignment({"a": ["x", "y", "z"]}, [(["x"], 0.5), (["x", "y"], 0.5)])
    >>> [family for family in FAMILIES if is_in_family(family, m)]
    ['arbitrary', 'consonant']
    """
    return FAMILIES[family].contains(prod(assignment.frame.sizes), sorted(assignment.focal_sets, key=len))
