"""The rules by which a generating sequence defines a joint assignment."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

from pipeline.belief import marginals, operators
from pipeline.belief.batch import Assignments
from pipeline.belief.components import ComponentList
from pipeline.belief.evidence import NO_EVIDENCE, marginalize_onto
from pipeline.belief.marginals import Operator
from pipeline.belief.space import Space
from pipeline.graphs.elimination import Evidence
from pipeline.numerics.jit import Array

RuleName = Literal["composition", "probabilistic", "dempster", "d-composition", "non-interactive"]


class Rule(NamedTuple):
    """An operator, with the algorithms and properties that go with it."""

    operator: Operator
    build_graph: Callable[[ComponentList], list[Array]]  # the parents of each node, as (models, parents) arrays
    marginal_algorithm: Callable[[ComponentList, Operator, Sequence[int], Evidence], Assignments]
    find_dependencies: Callable[[ComponentList, Sequence[int]], set[int]]  # the components that affect a marginal
    preserves_first: bool = False  # m1 is always a marginal of the result
    allows_reordering: bool = False  # `ordering` may reorder the components for a sweep
    has_vacuous_case: bool = False  # it has case [b] of Definition 1, and so is never undefined
    requires_bayesian: bool = False
    subtracts: bool = False  # its masses come from Möbius inversion, so inexact input may change a sign

    def marginalize(self, sequence: ComponentList, kept: Sequence[int], evidence: Evidence) -> Assignments:
        """Return the marginal on `kept`, with its variables in any order."""
        return self.marginal_algorithm(sequence, self.operator, kept, evidence)


def build_induced_dag(sequences: ComponentList) -> list[Array]:
    """Give each new variable as parents its component's earlier variables and the new variables before it."""
    parents = {}
    for t, (scope, variables) in enumerate(zip(sequences.scopes, sequences.variables)):
        parent_columns = [column for column, v in enumerate(variables) if sequences.first_use[v] < t]
        for column, v in enumerate(variables):
            if sequences.first_use[v] == t:
                parents[v] = scope[:, parent_columns]
                parent_columns.append(column)
    return [parents[v] for v in range(len(sequences.sizes))]


def build_scope_graph(sequences: ComponentList) -> list[Array]:
    """Encode the undirected graph that links each scope as a DAG, in which each component is an observed child."""
    no_parents = sequences.scopes[0][:, :0]
    return [no_parents] * len(sequences.sizes) + list(sequences.scopes)


RULES: dict[str, Rule] = {
    "composition": Rule(
        operator=operators.compose,
        build_graph=build_induced_dag,
        marginal_algorithm=marginals.marginalize_by_ancestral_sweep,
        find_dependencies=ComponentList.find_ancestral_components,
        preserves_first=True,
        allows_reordering=True,
        has_vacuous_case=True,
    ),
    "probabilistic": Rule(
        operator=operators.probabilistic,
        build_graph=build_induced_dag,
        marginal_algorithm=marginals.marginalize_by_sweep,
        find_dependencies=ComponentList.find_ancestral_components,
        preserves_first=True,
        allows_reordering=True,
        requires_bayesian=True,
    ),
    "dempster": Rule(
        operator=operators.dempster,
        build_graph=build_scope_graph,
        marginal_algorithm=marginals.marginalize_by_elimination,
        find_dependencies=ComponentList.find_connected_components,
    ),
    "d-composition": Rule(
        operator=operators.d_compose,
        build_graph=build_induced_dag,
        marginal_algorithm=marginals.marginalize_by_conditionals,
        find_dependencies=ComponentList.find_connected_components,
        subtracts=True,
    ),
    "non-interactive": Rule(
        operator=operators.non_interactive,
        build_graph=build_induced_dag,
        marginal_algorithm=marginals.marginalize_extension,
        find_dependencies=ComponentList.find_ancestral_components,
        preserves_first=True,
        subtracts=True,
    ),
}


def find_inexact_dependencies(sequence: ComponentList, kept: Sequence[int]) -> set[int]:
    """Return the inexact components that affect the marginal on `kept`."""
    dependencies = RULES[sequence.rule].find_dependencies(sequence, kept)
    return {t for t in dependencies if sequence.components[t].masses.inexact}


def compute_marginal(sequence: ComponentList, kept: Sequence[int]) -> Assignments:
    """Return the marginal on `kept`, over the space of those variables in that order.

    It has error bounds only if it depends on an inexact component, or if an operator was adjusted.
    """
    rule, space = RULES[sequence.rule], Space.from_indices(kept, sequence.sizes)
    if not sequence.inexact:
        return marginalize_onto(rule.marginalize(sequence, kept, NO_EVIDENCE), kept).to_space(space)
    inexact = find_inexact_dependencies(sequence, kept)
    adjusted = any(m.masses.adjusted for m in sequence.components)
    if not rule.subtracts and not adjusted:  # a subtracting rule needs all bounds to decide whether it is defined
        components = [m if t in inexact else m.drop_error_bounds() for t, m in enumerate(sequence.components)]
        sequence = replace(sequence, components=components)
    marginal = marginalize_onto(rule.marginalize(sequence, kept, NO_EVIDENCE), kept).to_space(space)
    if adjusted or marginal.masses.adjusted:
        masses = replace(marginal.masses, error_bounds=marginal.masses.bounds_or_zeros, adjusted=True)
        return replace(marginal, masses=masses)
    return marginal if inexact else marginal.drop_error_bounds()
