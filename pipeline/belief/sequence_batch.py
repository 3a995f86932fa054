"""A batch of generating sequences: their graphs, joints, marginals and outcomes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np

from pipeline.belief import batched_elimination, criteria
from pipeline.belief.batch import Assignments
from pipeline.belief.components import ComponentList
from pipeline.belief.inexact import mark_indeterminate
from pipeline.belief.marginals import SMALL_JOINT_BITS, apply_operator, iter_sweep
from pipeline.belief.operators import vacuous_mass
from pipeline.belief.ordering import compute_sweep_width, reorder_for_sweep
from pipeline.belief.rules import RULES, compute_marginal
from pipeline.belief.space import Space
from pipeline.errors import TooLarge
from pipeline.graphs.batch import Dags
from pipeline.numerics.jit import Array
from pipeline.numerics.outcomes import TOO_LARGE
from pipeline.utils.introspection import hide_attributes
from pipeline.variables.batch import StatementBatch

_SINGLE_SWEEP_BITS = 8  # up to this width, one sweep through all components is fastest


def is_small(sizes: Array) -> bool:
    """Return whether models with these state counts share one space and have their joints built."""
    return len(sizes) <= SMALL_JOINT_BITS and prod(sizes.tolist()) <= 2**SMALL_JOINT_BITS


@hide_attributes(
    "compute_step_vacuous_masses",
    "find_ancestral_components",
    "find_connected_components",
    "first_use",
    "get_earlier_variables",
    "try_build_joint",
    "with_component",
)
@dataclass(frozen=True, eq=False)
class Sequences(ComponentList):
    """One generating sequence for each model of a batch.

    Attributes
    ----------
    sizes : (variables,) int64
        The number of states of each variable.
    scopes : sequence of (models, component variables) int64
        `scopes[t][m]` lists the variables of component t in model m.
    components : sequence of Assignments
    rule : str
        The name of the rule that combines the components.
    """

    def select_model(self, m: int) -> "Sequences":
        """Return one model as a batch of one.

        Parameters
        ----------
        m : int
            The index of the model in the batch.

        Returns
        -------
        Sequences
        """
        if len(self) == 1:
            return self
        scopes = [scope[m : m + 1] for scope in self.scopes]
        return Sequences(self.sizes, scopes, [component.select_model(m) for component in self.components], self.rule)

    def with_component(self, scope: Array, component: Assignments) -> "Sequences":
        """Return the sequences with one more component. The result reuses the partial joints computed so far."""
        longer = Sequences(self.sizes, [*self.scopes, scope], [*self.components, component], self.rule)
        longer._computed_joints.extend(self._computed_joints)
        return longer

    @cached_property
    def dags(self) -> Dags:
        """The graphs that the rule assigns to these sequences."""
        families = RULES[self.rule].build_graph(self)
        starts = np.append(0, np.cumsum(np.tile([family.shape[1] for family in families], len(self))))
        return Dags(len(families), len(self.sizes), starts, np.hstack(families).astype(np.int32).ravel())

    @cached_property
    def extended(self) -> list[Assignments]:
        """The components, stored over the space of all variables."""
        space = Space.from_indices(range(len(self.sizes)), self.sizes)
        return [component.to_space(space) for component in self.components]

    @cached_property
    def _computed_joints(self) -> list[Assignments]:
        """The prefix of `partial_joints` that has been computed."""
        return []

    @property
    def partial_joints(self) -> list[Assignments]:
        """The joint of the first component, of the first two, and so on."""
        joints, operator = self._computed_joints, RULES[self.rule].operator
        for t, component in enumerate(self.extended[len(joints) :], len(joints)):
            joints.append(apply_operator(operator, joints[-1], component, t) if t else component)
        return joints

    @property
    def joint(self) -> Assignments:
        """The joint of all components."""
        return self.partial_joints[-1]

    def marginal(self, kept: Sequence[int]) -> Assignments:
        """Compute a marginal of each model's joint.

        Parameters
        ----------
        kept : sequence of int
            The indices of the variables to keep.

        Returns
        -------
        Assignments
            The marginals, over the space of those variables in that order.
        """
        return compute_marginal(self, kept)

    def try_build_joint(self) -> bool:
        """Build the joints if the models are small, and return whether they fit in the memory limit."""
        if not is_small(self.sizes):
            return False
        try:
            return bool(self.partial_joints)
        except TooLarge:
            if len(self) > 1:
                raise
            return False

    def compute_vacuous_mass(self) -> Array:
        """Return the mean over the steps of the mass that takes the vacuous case, as (models,) float64.

        The result is NaN if the computation exceeds the memory limit.
        """
        step_count, zeros = len(self.components) - 1, np.zeros(len(self))
        if not RULES[self.rule].has_vacuous_case or not step_count:
            return zeros
        try:
            if self.try_build_joint():
                return sum(map(vacuous_mass, self.partial_joints, self.components[1:]), zeros) / step_count
            return sum(self.compute_step_vacuous_masses(), zeros) / step_count
        except TooLarge:
            if len(self) > 1:
                raise
            return zeros + np.nan

    def compute_step_vacuous_masses(self) -> list[Array]:
        """Return the vacuous mass of each step, as (models,) float64, without building the joint.

        A step needs only its component's ancestors, and a sweep through those gives their steps too.
        """
        count, masses = len(self.components), {}
        is_narrow = compute_sweep_width(self, range(count), kept=[]) <= _SINGLE_SWEEP_BITS
        for last in reversed(range(1, count)):
            if last in masses:
                continue
            used: Sequence[int] = range(count)
            if not is_narrow:
                used = sorted({0, last} | self.find_ancestral_components(self.get_earlier_variables(last)))
            for t, joint_before in zip(used[1:], iter_sweep(self, RULES[self.rule].operator, [], used)):
                if t not in masses:
                    masses[t] = vacuous_mass(joint_before, self.components[t])
        return [masses[t] for t in range(1, count)]

    def compute_outcomes(self, statements: StatementBatch) -> Array:
        """Evaluate `factorizes`, `non_interactive` and `rectangular`. An undefined model fails all three.

        Parameters
        ----------
        statements : StatementBatch

        Returns
        -------
        (3, models, statements) uint8
            The outcomes: FAILS, HOLDS, TOO_LARGE, or WITHIN_ERROR_BOUNDS where inexact input leaves them
            indeterminate.
        """
        if statements.exhaustive or self.try_build_joint():
            return mark_indeterminate(criteria.compute_outcomes(self.joint, statements), self, statements)
        result = np.full((3, len(self), statements.count), TOO_LARGE, np.uint8)
        pending = np.ones((len(self), statements.count), bool)
        if RULES[self.rule].has_vacuous_case and not is_small(self.sizes):
            for models, positions, outcomes in batched_elimination.iter_outcomes(self, statements):
                result[:, models, positions] = outcomes
                pending[models, positions] = False
        for m in np.flatnonzero(pending.any(axis=1)).tolist():
            model = self.select_model(m)
            for s in np.flatnonzero(pending[m]):
                try:
                    result[:, m, s] = model._evaluate_statement(
                        statements.get_set_indices(statements.get_row_index(m, s))
                    )
                except TooLarge:
                    if len(self) > 1:
                        raise
        return mark_indeterminate(result, self, statements)

    def _evaluate_statement(self, parts: list[list[int]]) -> Array:
        reordered = reorder_for_sweep(self, [v for part in parts for v in part])
        return criteria.compute_outcomes(*marginalize_to_statement(reordered.sequence, parts)).ravel()


def marginalize_to_statement(sequence: ComponentList, parts: list[list[int]]) -> tuple[Assignments, StatementBatch]:
    """Return one model's marginal on the variables of x, y and z, and the statement in that marginal's indices."""
    marginal = compute_marginal(sequence, [v for part in parts for v in part])
    offsets = np.cumsum([0, *map(len, parts)])
    return marginal, StatementBatch(np.arange(offsets[-1], dtype=np.int32), offsets, 1)
