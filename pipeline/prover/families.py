"""Whether each belief relation allows a given structure on up to four variables.

This tests the given structures against the two bounds of `bounds.py`, without enumerating those bounds.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.conjectures.evaluator import Bits, Mask, pack_bits
from pipeline.conjectures.standard import SEMIGRAPHOID_RULES
from pipeline.conjectures.structures import get_elementary_statements, to_integers, unpack_structures
from pipeline.prover.bounds import compute_closures, filter_structures, load_proved_rules, permute_structures
from pipeline.prover.catalogue import CATALOGUE_LETTER_COUNT, STORED_RELATIONS, load_catalogue

BELIEF_RELATIONS = STORED_RELATIONS


class Membership(NamedTuple):
    """Two masks over some structures. A structure between the bounds is in neither."""

    is_allowed: Mask
    is_excluded: Mask

    @property
    def is_open(self) -> Mask:
        return ~(self.is_allowed | self.is_excluded)

    def list_values(self, indices: NDArray[Any]) -> list[bool | None]:
        """Return True, False or None for the structure at each index."""
        pairs = zip(self.is_open[indices].tolist(), self.is_allowed[indices].tolist())
        return [None if is_open else is_allowed for is_open, is_allowed in pairs]


def _add_constant_variables(structures: Bits, variable_count: int) -> Bits:
    """Extend structures to four variables. A relation allows the extension exactly when it allows the original."""
    holds = unpack_structures(structures, variable_count)
    extended = np.ones((len(structures), get_elementary_statements(CATALOGUE_LETTER_COUNT).count), bool)
    original_masks = get_elementary_statements(variable_count).masks[0].tolist() if variable_count > 1 else []
    restricted_masks = get_elementary_statements(CATALOGUE_LETTER_COUNT).masks[0] & (1 << variable_count) - 1
    for column, masks in enumerate(restricted_masks.tolist()):
        if masks in original_masks:
            extended[:, column] = holds[:, original_masks.index(masks)]
    return pack_bits(extended)


def compute_memberships(structures: Bits, variable_count: int) -> dict[str, Membership]:
    """Map each relation in BELIEF_RELATIONS to its Membership. On more than four variables, every structure is open."""
    if variable_count > CATALOGUE_LETTER_COUNT:
        return dict.fromkeys(BELIEF_RELATIONS, Membership(*np.zeros((2, len(structures)), bool)))
    integers = to_integers(_add_constant_variables(structures, variable_count)).astype(np.int32)
    memberships = {}
    for relation in BELIEF_RELATIONS:
        witnessed_structures = np.unique(permute_structures(load_catalogue().get_structures(relation)))
        rule_satisfying = filter_structures(integers, [*SEMIGRAPHOID_RULES, *load_proved_rules(relation)])
        memberships[relation] = Membership(
            compute_closures(integers, witnessed_structures) == integers, ~np.isin(integers, rule_satisfying)
        )
    return memberships
