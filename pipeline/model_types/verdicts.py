"""The verdicts on many statements in many models."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pipeline.model_types.gap_kernels import compute_gap_decades
from pipeline.numerics.jit import Array
from pipeline.numerics.outcomes import HOLDS, TOO_LARGE, WITHIN_ERROR_BOUNDS
from pipeline.variables.batch import StatementBatch


@dataclass(frozen=True, eq=False)
class Verdicts:
    """The verdicts on many statements in many models.

    Attributes
    ----------
    statements : StatementBatch
    separated : (models, statements) bool
    outcomes : mapping of str to (models, statements) uint8
        The outcome code of each algebraic relation. `holds` has them as booleans.
    defined : (models,) bool
        False for a sequence whose rule has no result.
    gaps : (models, statements) float64, or None
        The gap of each statement. Only networks have gaps.
    """

    statements: StatementBatch
    separated: Array
    outcomes: Mapping[str, Array]  # by algebraic relation
    defined: Array
    gaps: Array | None = None

    @cached_property
    def _all_decided(self) -> bool:
        return all(outcomes.max(initial=0) <= HOLDS for outcomes in self.outcomes.values())

    @cached_property
    def holds(self) -> dict[str, Array]:
        """For each relation, a mask of the statements of which it is known to hold."""
        algebraic = {
            name: outcomes.view(bool) if self._all_decided else outcomes == HOLDS
            for name, outcomes in self.outcomes.items()
        }
        return {"separated": self.separated, **algebraic}

    def get_known_mask(self, relation: str) -> Array | None:
        """Return a mask of the statements on which a relation has a verdict.

        Parameters
        ----------
        relation : str

        Returns
        -------
        (models, statements) bool, or None
            None if the relation has a verdict on all statements.
        """
        if relation not in self.outcomes or (self._all_decided and self.defined.all()):
            return None
        return (self.outcomes[relation] <= HOLDS) & self.defined[:, None]

    @cached_property
    def checked(self) -> Array | None:
        """A mask of the statements on which every relation has a verdict, or None if that is all of them."""
        known = [mask for name in self.outcomes if (mask := self.get_known_mask(name)) is not None]
        return np.logical_and.reduce(known) if known else None

    @cached_property
    def decades(self) -> Array:
        """The d with 10^-(d+1) ≤ gap < 10^-d for each gap: 14 for all smaller gaps, and 15 for a gap of zero."""
        assert self.gaps is not None
        return compute_gap_decades(self.gaps.ravel()).reshape(self.gaps.shape)

    def _find_outcome(self, outcome: int) -> Array | None:
        if self._all_decided:
            return None
        return (
            np.logical_or.reduce([outcomes == outcome for outcomes in self.outcomes.values()]) & self.defined[:, None]
        )

    @cached_property
    def too_large(self) -> Array | None:
        """A mask of the statements that exceed the memory limit, or None if all outcomes are decided."""
        return self._find_outcome(TOO_LARGE)

    @cached_property
    def rounded(self) -> Array | None:
        """A mask of the statements that inexact input leaves indeterminate, or None if all outcomes are decided."""
        return self._find_outcome(WITHIN_ERROR_BOUNDS)
