"""Verify the bounds of `bounds.py`: recompute the lower bound's witnesses, and prove the upper bound's rules."""

from collections.abc import Iterator

from pipeline.certificates.checker import check_certificate, parse_certificate
from pipeline.conjectures.standard import read_formula
from pipeline.errors import InputError, RunFailed, format_suggestion
from pipeline.prover import bounds
from pipeline.prover.catalogue import compute_structure, load_catalogue
from pipeline.prover.deadline import MAX_TIMEOUT
from pipeline.prover.decide import decide_at_levels
from pipeline.prover.methods import PROOF_LEVELS
from pipeline.utils.text import pluralize


def confirm_witnesses(relation: str) -> int:
    """Recompute in fractions the structure of each catalogue model of the lower bound. Return the model count."""
    catalogue = load_catalogue()
    indices = [
        index for index, is_bayesian in enumerate(catalogue.is_bayesian) if is_bayesian or relation != "independent"
    ]
    for index in indices:
        if compute_structure(catalogue.load_model(index), relation) != catalogue.get_structures(relation)[index]:
            raise RunFailed(f"model {index} of the catalogue does not have its stored structure for {relation}")
    return len(indices)


def prove_rules(relation: str) -> int:
    """Prove each rule of the upper bound and check the text of its certificate. Return the number of rules."""
    rules = bounds.load_proved_rules(relation)
    for rule in rules:
        decision = decide_at_levels(read_formula(rule), relation, MAX_TIMEOUT, PROOF_LEVELS)[relation]
        if decision.certificate is None:
            raise RunFailed(f"a stored rule for {relation} is {decision.result}, but must be proved: {rule}")
        check_certificate(parse_certificate(decision.certificate))
    return len(rules)


def _format_counts(structures: bounds.Structures) -> str:
    return f"{len(structures):,} structures in {len(bounds.list_types(structures)):,} types"


def iter_verified_bounds(relation: str | None = None) -> Iterator[str]:
    """Yield lines with the bounds of one relation or of all. Each bound is verified before its line is yielded."""
    if relation is not None and relation not in bounds.CLASSIFIED_RELATIONS:
        suggestion = format_suggestion(relation, bounds.CLASSIFIED_RELATIONS)
        raise InputError(f"there are no bounds for the relation {relation!r}{suggestion}")
    for name in [relation] if relation else bounds.CLASSIFIED_RELATIONS:
        yield f"{name}, on four variables:"
        lower_bound, upper_bound = bounds.compute_lower_bound(name), bounds.compute_upper_bound(name)
        models = pluralize(confirm_witnesses(name), "model")
        yield f"  at least {_format_counts(lower_bound)}, from {models} confirmed in fractions"
        rules = pluralize(prove_rules(name), "rule")
        yield f"  at most {_format_counts(upper_bound)}, from {rules} with checked certificates"
        if open_rules := bounds.list_open_rules(name, upper_bound):
            yield f"  a smallest open rule: {bounds.format_rule(*open_rules[0])}"
        else:
            yield "  the bounds are equal, so no rule is open"
