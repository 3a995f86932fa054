"""The properties of ▷ (Jiroušek, Lemmas 2 and 4), at each step of a sequence.

m1 is the joint of the earlier components, and m2 and m3 are the next two components. K1, K2 and K3 are their
variables, and L is a random set of variables.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from pipeline.batch import (
    HOLDS,
    WITHIN_ERROR_BOUNDS,
    Array,
    BeliefParameters,
    Cases,
    Claim,
    Findings,
    Sample,
    Sequences,
    Study,
    Witness,
    Word,
    assignment_lines,
    draw_masks,
    mean,
    rate,
    theorem,
    together,
)
from pipeline.belief.batch import Assignments, distance, equal, equality, is_assignment, projective
from pipeline.belief.operators import compose, dempster, probabilistic, vacuous_mass


class Generator(BeliefParameters):
    """The generator for studies of ▷, which allows no other rule."""

    rule: Annotated[Literal["composition"], Word] = Field("composition", description="always `composition`")


@dataclass(frozen=True)
class Step:
    """One step of a sequence. `joint` is m1 ▷ m2, and `next_joint` is (m1 ▷ m2) ▷ m3. The last step has no m3."""

    m1: Assignments
    m2: Assignments
    m3: Any
    joint: Assignments
    next_joint: Any
    subset: Array  # L, as a bit mask for each model

    @cached_property
    def widened_subset(self) -> Array:
        """The union of L and K1 ∩ K2."""
        return self.subset | self.m1.scope & self.m2.scope

    def compute_bayesian_product(self) -> Assignments:
        """Compute m1·m2 / m2↓S, which is undefined for the models whose m1 or m2 is not Bayesian."""
        bayesian = self.m1.bayesian() & self.m2.bayesian()
        return probabilistic(self.m1.only(bayesian[self.m1.owners]), self.m2)


# The terms that the claims compare, by the name under which a witness shows them.
TERMS: dict[str, Callable[[Step], Assignments]] = {
    "m1": lambda s: s.m1,
    "m2": lambda s: s.m2,
    "m3": lambda s: s.m3,
    "m1 ▷ m2": lambda s: s.joint,
    "m2 ▷ m1": lambda s: compose(s.m2, s.m1),
    "(m1 ▷ m2)↓K1": lambda s: s.joint.marginal(s.m1.scope),
    "(m1 ▷ m2)↓L ▷ (m1 ▷ m2)": lambda s: compose(s.joint.marginal(s.subset), s.joint),
    "(m1 ▷ m2)↓L": lambda s: s.joint.marginal(s.widened_subset),
    "m1↓L ▷ m2↓L": lambda s: compose(s.m1.marginal(s.widened_subset), s.m2.marginal(s.widened_subset)),
    "m1 and m2 by Dempster's rule": lambda s: dempster(s.m1, s.m2),
    "m1·m2 / m2↓S": Step.compute_bayesian_product,
    "(m1 ▷ m2) ▷ m3": lambda s: s.next_joint,
    "(m1 ▷ m3) ▷ m2": lambda s: compose(compose(s.m1, s.m3), s.m2),
    "m1 ▷ (m2 ▷ m3)": lambda s: compose(s.m1, compose(s.m2, s.m3)),
}


def _build_steps(sample: Sample[Sequences]) -> list[Step]:
    joints, components = sample.batch.partial_joints, sample.batch.extended[1:]
    subset = draw_masks(sample.key, sample.numbers.start, len(sample), len(components), len(sample.names))
    return list(map(Step, joints, components, [*components[1:], None], joints[1:], [*joints[2:], None], subset))


def _is_equal(step: Step, left: str, right: str) -> Array:
    """Compare two terms on the numbers as given. A theorem holds for those even if they were rounded."""
    return equal(TERMS[left](step), TERMS[right](step))


def _compare_terms(step: Step, left: str, right: str) -> tuple[Array, Array]:
    """Compare two terms for a question. Return whether they are equal, and whether rounding leaves that decided."""
    outcomes = equality(TERMS[left](step), TERMS[right](step))
    return outcomes == HOLDS, outcomes != WITHIN_ERROR_BOUNDS


def _examine_pair(step: Step) -> dict[str, Cases]:
    m1, m2, joint = step.m1, step.m2, step.joint
    commutes, decided = _compare_terms(step, "m1 ▷ m2", "m2 ▷ m1")
    is_projective = projective(m1, m2)
    combined = TERMS["m1 and m2 by Dempster's rule"](step)
    bayesian = m1.bayesian() & m2.bayesian()
    dominated = is_product = bayesian
    if bayesian.any():
        product = step.compute_bayesian_product()
        dominated, is_product = product.counts > 0, equal(joint, product)
    return {
        "is_assignment": theorem(is_assignment(joint)),
        "keeps_first": theorem(_is_equal(step, "(m1 ▷ m2)↓K1", "m1")),
        "commutes_if_projective": theorem(commutes, is_projective),
        "projective_if_commutes": theorem(is_projective, commutes),
        "restores_marginal": theorem(_is_equal(step, "(m1 ▷ m2)↓L ▷ (m1 ▷ m2)", "m1 ▷ m2")),
        "marginals_distribute": theorem(_is_equal(step, "(m1 ▷ m2)↓L", "m1↓L ▷ m2↓L")),
        "is_probabilistic": theorem(is_product, dominated, bayesian),
        "commutative": rate(commutes, among=decided),
        "dempster_distance": mean(np.where(combined.counts > 0, distance(joint, combined), np.nan)),
        "vacuous_share": mean(vacuous_mass(m1, m2)),
    }


def _examine_triple(step: Step) -> dict[str, Cases]:
    k1, k2, k3 = step.m1.scope, step.m2.scope, step.m3.scope
    associates, decided = _compare_terms(step, "(m1 ▷ m2) ▷ m3", "m1 ▷ (m2 ▷ m3)")
    nested = k1 & k3 & ~k2 == 0
    return {
        "may_swap": theorem(_is_equal(step, "(m1 ▷ m2) ▷ m3", "(m1 ▷ m3) ▷ m2"), k2 & k3 & ~k1 == 0),
        "associative": rate(associates, among=decided),
        "associative_if_nested": rate(associates, nested, decided),
        "associative_otherwise": rate(associates, ~nested, decided),
    }


def examine_sample(sample: Sample[Sequences]) -> Findings:
    steps = _build_steps(sample)
    cases = together([*map(_examine_pair, steps), *map(_examine_triple, steps[:-1])])
    return Findings(cases | {"joint_is_larger": rate(sample.batch.joint.counts > sample.sizes)})


def _make_claim(name: str, kind: Any, text: str, cases: str, *terms: str, needs: str = "") -> Claim:
    """Make a claim that has one case for each step. Its witness shows the operands and `terms`."""
    has_third = any("m3" in term for term in terms)
    operands = ["m1", "m2", "m3"] if has_third else ["m1", "m2"]

    def explain_step(sample: Sample[Sequences], findings: Findings, case: int) -> Witness:
        def iter_lines() -> Iterator[str]:
            step = _build_steps(sample)[case]
            yield f"m2 is component {case + 2}, and m1 the joint of those before it."
            for term in (*operands, *terms):
                yield from assignment_lines(term, TERMS[term](step), sample)

        return Witness(lines=iter_lines)

    needs = needs or ("three components" if has_third else "two components")
    return Claim(
        name, kind, text, cases, needs=needs, bounds=(0, 1) if kind == "measure" else None, witness=explain_step
    )


def _explain_focal_set_counts(sample: Sample[Sequences], findings: Findings, case: int) -> Witness:
    counts = sample.sizes[0], sample.batch.joint.counts[0]
    return Witness(lines=lambda: ["The components have {:,} focal sets, and the joint has {:,}.".format(*counts)])


_BOTH_ORDERS, _BOTH_GROUPINGS = ("m1 ▷ m2", "m2 ▷ m1"), ("(m1 ▷ m2) ▷ m3", "m1 ▷ (m2 ▷ m3)")
_ASSOCIATES = " = ".join(_BOTH_GROUPINGS)
CLAIMS = (
    _make_claim("is_assignment", "theorem", "m1 ▷ m2 is an assignment", "pairs", "m1 ▷ m2"),
    _make_claim("keeps_first", "theorem", "m1 ▷ m2 has the marginal m1", "pairs", "(m1 ▷ m2)↓K1"),
    _make_claim("commutes_if_projective", "theorem", "a projective pair commutes", "projective pairs", *_BOTH_ORDERS),
    _make_claim(
        "projective_if_commutes", "theorem", "a pair that commutes is projective", "commuting pairs", *_BOTH_ORDERS
    ),
    _make_claim("restores_marginal", "theorem", "m↓L ▷ m = m", "joints", "m1 ▷ m2", "(m1 ▷ m2)↓L ▷ (m1 ▷ m2)"),
    _make_claim(
        "may_swap", "theorem", "m2 and m3 may swap if K1 ⊇ K2 ∩ K3", "triples", "(m1 ▷ m2) ▷ m3", "(m1 ▷ m3) ▷ m2"
    ),
    _make_claim(
        "marginals_distribute",
        "theorem",
        "(m1 ▷ m2)↓L = m1↓L ▷ m2↓L if L ⊇ K1 ∩ K2",
        "pairs",
        "(m1 ▷ m2)↓L",
        "m1↓L ▷ m2↓L",
    ),
    _make_claim(
        "is_probabilistic",
        "theorem",
        "▷ is probabilistic composition on dominated Bayesian pairs",
        "pairs",
        "m1 ▷ m2",
        "m1·m2 / m2↓S",
        needs='family = "bayesian"',
    ),
    _make_claim("commutative", "question", "m1 ▷ m2 = m2 ▷ m1", "pairs", *_BOTH_ORDERS),
    _make_claim("associative", "question", _ASSOCIATES, "triples", *_BOTH_GROUPINGS),
    _make_claim("associative_if_nested", "question", _ASSOCIATES, "triples with K2 ⊇ K1 ∩ K3", *_BOTH_GROUPINGS),
    _make_claim("associative_otherwise", "question", _ASSOCIATES, "triples without K2 ⊇ K1 ∩ K3", *_BOTH_GROUPINGS),
    _make_claim(
        "dempster_distance",
        "measure",
        "total variation distance from Dempster's rule",
        "pairs",
        "m1 ▷ m2",
        "m1 and m2 by Dempster's rule",
    ),
    _make_claim("vacuous_share", "measure", "mass sent through the vacuous case", "pairs", "m1 ▷ m2"),
    Claim(
        "joint_is_larger",
        "question",
        "the joint has more focal sets than the sequence",
        witness=_explain_focal_set_counts,
    ),
)

STUDY: Study = Study(
    name="composition",
    version=2,
    about="Tests the properties of ▷ at each step of a sequence: m1 is the joint so far, "
    "m2 and m3 the next components, K1, K2 and K3 their variables, and L a random set of variables.",
    models="sequences",
    generator=Generator,
    claims=CLAIMS,
    examine=examine_sample,
    describes=True,
)
