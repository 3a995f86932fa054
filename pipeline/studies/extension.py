"""The extension problem: finding a joint with two given marginals that meets each criterion."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from pydantic import Field

from pipeline.batch import (
    HOLDS,
    WITHIN_ERROR_BOUNDS,
    Array,
    Cases,
    Claim,
    Findings,
    Sample,
    Sequences,
    StatementBatch,
    Study,
    Whole,
    Witness,
    assignment_lines,
    evaluate_factorization,
    rate,
    theorem,
    together,
)
from pipeline.belief.batch import Assignments, equal, equality, projectivity
from pipeline.belief.operators import compose, d_compose, non_interactive
from pipeline.studies import composition


class Generator(composition.Generator):
    variables: Whole = Field(3, ge=1, le=10**5, description="variables in each sequence")
    width: Whole = Field(2, ge=1, le=30, description="variables in each component")
    focal_sets: Whole = Field(
        2,
        ge=1,
        le=10**4,
        description="focal sets of the first component; a later one splits each shared set in two or more",
    )


def _list_pairs(batch: Sequences) -> list[tuple[Assignments, Assignments]]:
    """List the pairs (m1, m2), where m2 is any component but the first.

    m1 is the joint of the earlier components, marginalized to the variables of m2 and of the previous component.
    """
    steps = zip(batch.partial_joints, batch.extended, batch.extended[1:])
    return [(joint.marginal(previous.scope | m2.scope), m2) for joint, previous, m2 in steps]


def _check_factorization(joint: Assignments, k1: Array, k2: Array) -> Array:
    """Check K1∖K2 ⊥ K2∖K1 | K1∩K2 with the kernel. Composing the marginals would only repeat m1 ▷ m2."""
    statements = StatementBatch.from_masks(np.column_stack([k1 & ~k2, k2 & ~k1, k1 & k2]), len(joint.space.sizes))
    return evaluate_factorization(joint, StatementBatch(statements.members, statements.bounds, 1, shared=False))[:, 0]


def _check_defined(m: Assignments) -> tuple[Array, Array]:
    """Return whether an operator's result `m` is defined, and whether that is certain despite rounding."""
    return m.counts > 0, (m.counts == 0) | (not m.masses.adjusted)


def _examine_pair(m1: Assignments, m2: Assignments) -> dict[str, Cases]:
    projectivity_outcome, joint, d_composition = projectivity(m1, m2), compose(m1, m2), d_compose(m1, m2)
    is_projective, projectivity_known = projectivity_outcome == HOLDS, projectivity_outcome != WITHIN_ERROR_BOUNDS
    has_both = equal(joint.marginal(m1.scope), m1) & equal(joint.marginal(m2.scope), m2)
    outcome = _check_factorization(joint, m1.scope, m2.scope)
    exists, existence_known = _check_defined(non_interactive(m1, m2))
    defined, definedness_known = _check_defined(d_composition)
    keeps_first, is_composition = equality(d_composition.marginal(m1.scope), m1), equality(d_composition, joint)
    return {
        "has_both_marginals": theorem(has_both, is_projective, projectivity_known),
        "composition_factorizes": theorem(outcome == HOLDS, is_projective, projectivity_known),
        "extension_exists": rate(exists, is_projective, projectivity_known & existence_known),
        "no_extension": rate(~exists, is_projective, projectivity_known & existence_known),
        "d_defined": rate(defined, among=definedness_known),
        "d_keeps_first": rate(keeps_first == HOLDS, defined, definedness_known & (keeps_first != WITHIN_ERROR_BOUNDS)),
        "d_is_composition": rate(
            is_composition == HOLDS, defined, definedness_known & (is_composition != WITHIN_ERROR_BOUNDS)
        ),
    }


def examine_sample(sample: Sample[Sequences]) -> Findings:
    return Findings(together([_examine_pair(m1, m2) for m1, m2 in _list_pairs(sample.batch)]))


_OPERATORS: dict[str, Callable[[Assignments, Assignments], Assignments]] = {
    "m1 ▷ m2": compose,
    "the non-interactive extension": non_interactive,
    "the d-composition": d_compose,
}


def _explain_pair(sample: Sample[Sequences], findings: Findings, case: int) -> Witness:
    def iter_lines() -> Iterator[str]:
        m1, m2 = _list_pairs(sample.batch)[case]
        yield f"m2 is component {case + 2}, and m1 the joint before it on their variables and those of the one before."
        joints = {name: operator(m1, m2) for name, operator in _OPERATORS.items()}
        for name, m in ({"m1": m1, "m2": m2} | joints).items():
            yield from assignment_lines(name, m, sample)

    return Witness(lines=iter_lines)


def _make_claim(name: str, kind: Any, text: str, cases: str, example: bool = False) -> Claim:
    return Claim(name, kind, text, cases, needs="two components", example=example, witness=_explain_pair)


CLAIMS = (
    _make_claim(
        "has_both_marginals", "theorem", "a projective pair's composition has both marginals", "projective pairs"
    ),
    _make_claim("composition_factorizes", "theorem", "a projective pair's composition factorizes", "projective pairs"),
    _make_claim("extension_exists", "question", "a non-interactive extension exists", "projective pairs"),
    _make_claim("no_extension", "question", "no non-interactive extension exists", "projective pairs", example=True),
    _make_claim("d_defined", "question", "d-composition is defined", "pairs"),
    _make_claim("d_keeps_first", "question", "d-composition keeps m1 as its marginal", "defined d-compositions"),
    _make_claim("d_is_composition", "question", "d-composition equals ▷", "defined d-compositions"),
)

STUDY: Study = Study(
    name="extension",
    version=2,
    about="Seeks a joint for each pair: m2 is a later component, and m1 the joint before it, "
    "on the variables of m2 and of the component before.",
    models="sequences",
    generator=Generator,
    claims=CLAIMS,
    examine=examine_sample,
    describes=True,
)
