"""The components of a batch of generating sequences, and which variables they share."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from pipeline.belief.batch import Assignments
from pipeline.numerics.jit import Array


@dataclass(frozen=True, eq=False)
class ComponentList:
    """The data of one generating sequence for each model of a batch. `Sequences` adds the computations.

    Small models share one space, and introduce each variable at the same position. Otherwise each
    component is stored over its own space, and all models have the same scopes.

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

    sizes: Array
    scopes: Sequence[Array]
    components: Sequence[Assignments]
    rule: str

    def __len__(self) -> int:
        return len(self.scopes[0])

    @cached_property
    def variables(self) -> list[list[int]]:
        """The variables of each component of the first model."""
        return [scope[0].tolist() for scope in self.scopes]

    @cached_property
    def first_use(self) -> dict[int, int]:
        """The index of the component that introduces each variable."""
        return {v: t for t, scope in reversed(list(enumerate(self.variables))) for v in scope}

    @cached_property
    def inexact(self) -> bool:
        """Whether a component has error bounds."""
        return any(m.masses.inexact for m in self.components)

    def get_earlier_variables(self, t: int) -> list[int]:
        """Return the variables that component `t` of the first model shares with earlier components."""
        return [v for v in self.variables[t] if self.first_use[v] < t]

    def find_ancestral_components(self, kept: Sequence[int]) -> set[int]:
        """Return the components that introduce the `kept` variables or their ancestors in the induced DAG.

        The others are barren: each has the joint before it as a marginal. The first component is also
        included if it gives mass to the empty set, which every marginal inherits.
        """
        result = set() if self.components[0].sets.any(axis=1).all() else {0}
        stack = list(kept)
        while stack:
            if (t := self.first_use[stack.pop()]) not in result:
                result.add(t)
                stack += self.variables[t]
        return result

    def find_connected_components(self, kept: Sequence[int]) -> set[int]:
        """Return the components that shared variables link to `kept`. Under Dempster's rule the others cancel."""
        components_by_variable: dict[int, list[int]] = {}
        for t, variables in enumerate(self.variables):
            for v in variables:
                components_by_variable.setdefault(v, []).append(t)
        result, stack = set(), list(kept)
        while stack:
            for t in components_by_variable.pop(stack.pop(), []):
                result.add(t)
                stack += self.variables[t]
        return result
