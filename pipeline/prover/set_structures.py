"""A search for single focal sets that have new structures on four variables."""

import numpy as np

from pipeline.prover.bounds import Structures, compute_closures, compute_upper_bound, list_types, permute_structures
from pipeline.prover.catalogue import CATALOGUE_LETTERS, ELEMENTARY_STATEMENTS, compute_structure
from pipeline.prover.deadline import MAX_TIMEOUT, Deadline
from pipeline.prover.exact_model import ExactModel
from pipeline.prover.sat import ConflictLimitExceeded
from pipeline.prover.set_search import find_violating_set


def search_set_structures(known: Structures, state_count: int, max_conflicts: int) -> tuple[list[ExactModel], bool]:
    """Return single focal sets with structures outside the closure of `known`, and whether the search was complete.

    `known` must be closed under renaming. The structure of a single set obeys the rules proved for `rectangular`. For
    each type that obeys them, take a statement that the type lacks but that all known supersets of it contain. A set
    that satisfies the type and violates this statement has a new structure. The solver abandons such a query after
    `max_conflicts`. If it abandons none, the search is complete: no set on `state_count` states has a structure
    outside the closure of `known` and the returned sets.
    """
    facts = {1 << index: fact.with_relation("rectangular") for index, fact in enumerate(ELEMENTARY_STATEMENTS)}
    witnesses, is_complete = [], True
    for required in list_types(np.setdiff1d(compute_upper_bound("rectangular"), known)).tolist():
        premises = [fact for bit, fact in facts.items() if required & bit]
        for bit, goal in facts.items():
            if not compute_closures(np.array([required]), known)[0] & ~required & bit:
                continue
            try:
                deadline = Deadline(MAX_TIMEOUT)
                model = find_violating_set(CATALOGUE_LETTERS, premises, goal, state_count, max_conflicts, deadline)
            except ConflictLimitExceeded:
                is_complete = False
                continue
            if model:
                witnesses.append(model)
                known = np.append(known, permute_structures(np.array([compute_structure(model, "rectangular")])))
    return witnesses, is_complete
