"""Joint entropies of some random variables, with the Shannon inequalities among them.

The variables are the letters of a formula, or projections of a random focal set. A set of variables is a bit mask.
Each mask is closed: with a projection, it has every projection that is a function of it.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import reduce
from itertools import combinations
from operator import or_

from pipeline.certificates.facts import PROJECTIONS, Fact, make_fact, remove_redundant_projections
from pipeline.prover.deadline import Deadline
from pipeline.utils.limits import check_memory_limit

Term = tuple[int, int, int]  # the masks of xz, yz and z, for the information I(x; y | z)
_BYTES_PER_INEQUALITY = 2000  # in Python and in the solver


def expand_term(term: Term) -> dict[int, int]:
    """Return the coefficient of each joint entropy."""
    xz, yz, z = term
    coefficients = Counter[int]()
    for mask, sign in (xz, 1), (yz, 1), (xz | yz, -1), (z, -1):
        coefficients[mask] += sign
    return {mask: coefficient for mask, coefficient in coefficients.items() if mask and coefficient}


class EntropySpace:
    """Converts between facts of one relation and terms, and lists inequalities."""

    def __init__(self, relation: str, variables: Iterable[str], deadline: Deadline) -> None:
        self.relation = relation
        self.variables = sorted(variables)
        self.masks = {
            name: sum(1 << index for index, other in enumerate(self.variables) if set(other) <= set(name))
            for name in self.variables
        }
        self._deadline = deadline

    def encode_variables(self, variables: Iterable[str]) -> int:
        return reduce(or_, (self.masks[name] for name in variables), 0)

    def encode_fact(self, fact: Fact) -> Term:
        x, y, z = map(self.encode_variables, fact[1:])
        return x | z, y | z, z

    def decode_term(self, term: Term) -> Fact:
        xz, yz, z = term
        return make_fact(self.relation, *map(self._decode_mask, (xz & ~z, yz & ~z, z)))

    def _decode_mask(self, mask: int) -> frozenset[str]:
        variables = frozenset(name for index, name in enumerate(self.variables) if mask >> index & 1)
        return remove_redundant_projections(variables) if self.relation == PROJECTIONS else variables

    def list_local_inequalities(self, terms: Sequence[Term], expansion_count: int) -> list[Term]:
        """List the inequalities among the entropies in `terms`, after rounds of adding unions and intersections."""
        masks = {0}.union(*map(expand_term, terms))
        for _ in range(expansion_count):
            self._check_inequality_count(len(masks) ** 2)
            masks |= {mask for first, second in combinations(masks, 2) for mask in (first | second, first & second)}
        self._check_inequality_count(len(masks) ** 2 // 2)
        inequalities = []
        ordered = sorted(masks)
        for index, second in enumerate(ordered):
            self._deadline.check()
            for first in ordered[:index]:
                if first & second == first:
                    if self.relation == PROJECTIONS:
                        inequalities.append((second, second, first))
                elif first & second in masks and first | second in masks:
                    inequalities.append((first, second, first & second))
        return inequalities

    def list_elemental_inequalities(self) -> list[Term]:
        """List the inequalities from which all of Shannon's follow."""
        bits = [(1 << index, self.masks[name]) for index, name in enumerate(self.variables)]
        full_mask = (1 << len(bits)) - 1
        if self.relation != PROJECTIONS:
            self._check_inequality_count(len(bits) * (len(bits) - 1) << len(bits) >> 3)
        inequalities = []
        for bit, _ in bits:  # H(variable | all that do not determine it) ≥ 0
            others = full_mask & ~sum(other_bit for other_bit, mask in bits if mask & bit)
            inequalities.append((others | bit, others | bit, others))
        closed_masks, seen_masks = [0], {0}
        for z in closed_masks:
            extensions = [z | bit for bit, mask in bits if mask & ~z == bit]
            inequalities += ((xz, yz, z) for xz, yz in combinations(extensions, 2))
            self._check_inequality_count(len(inequalities))
            closed_masks += (mask for mask in extensions if mask not in seen_masks)
            seen_masks.update(extensions)
        return inequalities

    def _check_inequality_count(self, count: int) -> None:
        self._deadline.check()
        check_memory_limit(count * _BYTES_PER_INEQUALITY, f"a linear program with {count:,} inequalities")
