"""Derives the rules of `rules.json` again, by deciding the structures between the two bounds."""

import numpy as np

from pipeline.certificates.checker import check_lemma, parse_certificate
from pipeline.conjectures.standard import read_formula
from pipeline.prover.bounds import (
    compute_closures,
    compute_lower_bound,
    encode_facts,
    filter_structures,
    format_rule,
    list_open_rules,
    list_semigraphoids,
    list_types,
)
from pipeline.prover.catalogue import CATALOGUE_LETTERS
from pipeline.prover.decide import decide_at_levels
from pipeline.prover.methods import PROOF_LEVELS


def derive_rules(relation: str, timeout: float) -> list[str]:
    """Return proved rules that exclude as many semigraphoids as the proof methods can.

    The rules with the fewest premises are attempted first. Each remaining structure is then attempted as a whole,
    because more premises can make a proof possible. `timeout` is the time limit in seconds for each attempt.
    """
    lower_bound, upper_bound, proved_rules = compute_lower_bound(relation), list_semigraphoids(), []
    types = list_types(np.setdiff1d(upper_bound, lower_bound))
    missing_statements = compute_closures(types, lower_bound) & ~types
    attempts = [*list_open_rules(relation, upper_bound), *zip(types.tolist(), missing_statements.tolist())]
    for formula in (format_rule(*attempt) for attempt in attempts):
        if len(filter_structures(upper_bound, [formula])) == len(upper_bound):
            continue
        decision = decide_at_levels(read_formula(formula), relation, timeout, PROOF_LEVELS)[relation]
        if certificate := decision.certificate:
            (lemma,) = parse_certificate(certificate).lemmas
            proved_rules.append(format_rule(*map(encode_facts, check_lemma(lemma.steps, frozenset(CATALOGUE_LETTERS)))))
            upper_bound = filter_structures(upper_bound, proved_rules[-1:])
    for rule in proved_rules[::-1]:
        others = [other for other in proved_rules if other != rule]
        if len(filter_structures(list_semigraphoids(), others)) == len(upper_bound):
            proved_rules = others
    return proved_rules
