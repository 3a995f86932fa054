"""Local computation (Shenoy and Shafer, 1990): a marginal of a combination of factors, without building it all."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain
from typing import Generic, TypeVar

import numpy as np

from pipeline.graphs.family_kernels import Scopes
from pipeline.graphs.plan_kernels import NONE, make_plan
from pipeline.numerics.jit import Array
from pipeline.utils.limits import format_magnitude, get_limit_bytes, make_limit_error

Factor = TypeVar("Factor")
Evidence = Mapping[int, int]  # the observed state of some variables, both by number


@dataclass(frozen=True)
class Algebra(Generic[Factor]):
    """The operations on factors that elimination needs. Combination must be commutative and associative."""

    observe: Callable[[Factor, Evidence], Factor]  # restrict to the evidence, and drop its variables
    combine: Callable[[list[Factor]], Factor]  # combine one or more factors, whose scopes may be empty
    eliminate: Callable[[Factor, int], Factor]  # marginalize out one variable


class Elimination:
    """A plan for the marginal on `kept`, given evidence on other variables, of factors with these scopes.

    `sizes` is (variables,) int64. The constructor raises TooLarge if the intermediate frames, at `cell_bytes` for
    each point, exceed the memory limit. If the factors are sets of variables, the result is the set of kept variables:

    >>> scopes = [[0, 1], [1, 2], [2, 3]]
    >>> sets = Algebra(lambda s, seen: s - set(seen), lambda bucket: set().union(*bucket), lambda s, v: s - {v})
    >>> Elimination(scopes, np.full(4, 2), kept=[0], evidence={3: 1}).run(sets, list(map(set, scopes)))
    {0}
    """

    def __init__(
        self,
        scopes: Sequence[Sequence[int]],
        sizes: Array,
        kept: Sequence[int],
        evidence: Evidence | None = None,
        cell_bytes: float = 1,
    ) -> None:
        self._scopes, self._evidence = scopes, evidence or {}
        self._variables = list(dict.fromkeys(chain(kept, self._evidence, *scopes)))
        local_index = {v: i for i, v in enumerate(self._variables)}
        offsets = np.fromiter(accumulate(map(len, scopes), initial=0), np.int64)
        members = np.fromiter((local_index[v] for scope in scopes for v in scope), np.int64)
        max_cells = get_limit_bytes() / cell_bytes
        self.plan = make_plan(
            sizes[self._variables], Scopes(offsets, members), len(kept), len(self._evidence), max_cells
        )
        if self.plan.cells > max_cells:
            what = f"frames of {format_magnitude(self.plan.cells)} points"
            raise make_limit_error(self.plan.cells * cell_bytes, what, "keep fewer variables")

    def _iter_steps(self) -> Iterator[tuple[list[int], int | None]]:
        """Yield the factors in each bucket, and the variable that the step eliminates (None for the last step)."""
        following = self.plan.next_factor.tolist()
        for factor, eliminated in zip(self.plan.first.tolist(), self.plan.order.tolist()):
            bucket = []
            while factor != NONE:
                bucket.append(factor)
                factor = following[factor]
            yield bucket[::-1], None if eliminated == NONE else self._variables[eliminated]

    def run(self, algebra: Algebra[Factor], factors: Sequence[Factor]) -> Factor:
        """Compute the marginal of the combination of `factors`. The algebra determines the order of its variables."""
        pending = {}
        for index, (factor, scope) in enumerate(zip(factors, self._scopes, strict=True)):
            local_evidence = {v: self._evidence[v] for v in scope if v in self._evidence}
            pending[index] = algebra.observe(factor, local_evidence) if local_evidence else factor
        for index, (bucket, eliminated) in enumerate(self._iter_steps(), len(factors)):
            combined = algebra.combine([pending.pop(factor) for factor in bucket])
            pending[index] = combined if eliminated is None else algebra.eliminate(combined, eliminated)
        (result,) = pending.values()
        return result
