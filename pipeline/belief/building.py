"""Sequences built one component at a time, each made consistent with the joint of the previous ones."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from pipeline.belief.batch import Assignments, stack_focal_sets
from pipeline.belief.masses import Masses
from pipeline.belief.operators import compose, dempster
from pipeline.belief.rules import RULES
from pipeline.belief.sequence_batch import Sequences, is_small
from pipeline.belief.space import Space
from pipeline.numerics.jit import Array

# The values of `coherence`. Let F be the Dempster combination of a component's factors, and M the marginal of the
# joint on the shared variables. The component is F, or M ▷ F, or the Dempster combination of M and F.
AS_DRAWN, SPLIT, CONDITIONAL = 0, 1, 2

# Takes the index of a component and M, and returns the factors, stored over the space of M.
Draw = Callable[[int, Assignments], list[Assignments]]


def make_vacuous(space: Space, scope: Array, exact: bool) -> Assignments:
    """Return the assignments that put all mass on the whole frame."""
    ones = np.ones(len(scope), np.int64)
    sets = np.tile(space.all_points, (len(scope), 1))
    return Assignments(space, scope, sets, np.arange(len(scope) + 1), Masses.from_ratios(ones, ones, exact))


def build_sequences(
    sizes: Array, scopes: Sequence[Array], rule: str, coherence: int, draw: Draw, exact: bool
) -> Sequences:
    """Build a batch of sequences from the factors that `draw` returns for each component.

    Variables must be indexed in order of first appearance, and each scope must be sorted.
    scopes: (models, variables) int64 for each component. Models that are not small must all have the same scopes.
    """
    shared_space = Space.from_indices(range(len(sizes)), sizes) if is_small(sizes) else None
    sequences = Sequences(sizes, [], [], rule)
    known_count = 0
    for scope in scopes:
        space, shared = shared_space or Space.from_indices(scope[0], sizes), scope[:, scope[0] < known_count]
        mask = (1 << np.searchsorted(space.variables, shared)).sum(axis=1)
        vacuous_marginal = make_vacuous(space, mask, exact)
        if not known_count or coherence == AS_DRAWN:
            component = reduce(dempster, draw(len(sequences.components), vacuous_marginal))
        else:
            marginal = (
                sequences.joint.marginal(mask)
                if shared_space
                else _compute_shared_marginal(sequences, shared[0].tolist()).to_space(space)
            )
            if (undefined := marginal.counts == 0).any():  # an undefined model must still be storable
                marginal = stack_focal_sets(marginal, vacuous_marginal.only(undefined))
            marginal = replace(marginal, obstacle=None)
            combined = reduce(dempster, draw(len(sequences.components), marginal))
            component = compose(marginal, combined) if coherence == SPLIT else dempster(marginal, combined)
        sequences = sequences.with_component(scope, component)
        known_count = int(scope[0].max()) + 1
    return sequences


def _compute_shared_marginal(prefix: Sequences, shared: list[int]) -> Assignments:
    """Return the marginal on `shared`. In a projective sequence a component often has it, which avoids a sweep."""
    for m in (prefix.components[-1], prefix.components[0]):
        if RULES[prefix.rule].preserves_first and set(shared) <= set(m.space.variables):
            return m.marginal(m.space.mask(shared))
    return prefix.marginal(shared)
