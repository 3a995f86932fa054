"""Perfect sequences, in which every component is a marginal of the joint, and what happens when they are reordered."""

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import combinations, permutations
from typing import Annotated, Any, Literal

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
    Study,
    Whole,
    Witness,
    Word,
    assignment_lines,
    rate,
    theorem,
    together,
)
from pipeline.belief.batch import Assignments, equal, equality, projective
from pipeline.belief.operators import compose
from pipeline.studies import composition

_MAX_ENUMERATED_COMPONENTS = 4
_SAMPLED_ORDER_COUNT = 23  # as many as four components have, besides the original one
_ENTROPY_ERROR = 1e-6  # in bits; it bounds the effect of masses that are accurate to nine digits
Order = tuple[int, ...]


class Generator(composition.Generator):
    variables: Whole = Field(5, ge=1, le=10**5, description="number of variables in each sequence")
    width: Whole = Field(2, ge=1, le=30, description="number of variables in each component")
    coherence: Annotated[Literal["projective", "none"], Word] = Field(
        "none", description="whether the sequence is already perfect (`projective`) or not (`none`)"
    )


def _perfectize(batch: Sequences) -> list[Assignments]:
    """Replace each component m by (the joint before it)↓S ▷ m."""
    first, *later = batch.extended
    return [first, *(compose(joint.marginal(m.scope), m) for joint, m in zip(batch.partial_joints, later))]


def _list_other_orders(component_count: int) -> list[Order]:
    """List all orders but the original one, or a fixed random sample of them if there are many."""
    original = tuple(range(component_count))
    if component_count <= _MAX_ENUMERATED_COMPONENTS:
        return list(permutations(original))[1:]
    rng, orders = np.random.default_rng(component_count), {original}
    while len(orders) <= _SAMPLED_ORDER_COUNT:
        orders.add(tuple(rng.permutation(component_count).tolist()))
    return sorted(orders)[1:]


def _iter_joints(components: Sequence[Assignments], orders: Sequence[Order]) -> Iterator[Assignments]:
    """Yield the joint of each order. It reuses the prefix that it shares with the order before it."""
    prefix: list[tuple[int, Assignments]] = []
    for order in orders:
        shared_count = next((t for t, (index, _) in enumerate(prefix) if index != order[t]), len(prefix))
        del prefix[shared_count:]
        for index in order[shared_count:]:
            prefix.append((index, compose(prefix[-1][1], components[index]) if prefix else components[index]))
        yield prefix[-1][1]


def _list_shared_masks(components: Sequence[Assignments]) -> list[Array]:
    """Return S for each component: the variables that it shares with earlier ones, as a bit mask for each model."""
    masks, earlier = [], np.zeros_like(components[0].scope)
    for m in components:
        masks.append(m.scope & earlier)
        earlier = earlier | m.scope
    return masks


def _has_running_intersection(components: Sequence[Assignments]) -> Array:
    result = np.ones(len(components[0]), bool)
    for t, shared in list(enumerate(_list_shared_masks(components)))[1:]:
        result &= np.any([shared & ~m.scope == 0 for m in components[:t]], axis=0)
    return result


def _is_pairwise_projective(components: Sequence[Assignments]) -> Array:
    all_models = np.ones(len(components[0]), bool)
    return reduce(np.logical_and, (projective(a, b) for a, b in combinations(components, 2)), all_models)


def _check_perfection(components: Sequence[Assignments], joint: Assignments) -> tuple[Array, Array]:
    """Return whether each component is a marginal of `joint`, and whether that is certain despite rounding."""
    outcomes = np.array([equality(joint.marginal(m.scope), m) for m in components])
    is_perfect = (outcomes == HOLDS).all(axis=0)
    return is_perfect, is_perfect | ((outcomes != HOLDS) & (outcomes != WITHIN_ERROR_BOUNDS)).any(axis=0)


def _compute_entropy(m: Assignments) -> Array:
    masses = m.masses.floats
    return m.total(-masses * np.log2(masses, where=masses > 0, out=np.zeros_like(masses)))


def _check_entropy_decomposition(components: Sequence[Assignments], joint: Assignments) -> Array:
    """Return whether H(joint) = Σ H(m) - H(m↓S).

    Logarithms are not exact. So this tests exactly, at each focal set C, that joint(C)·Π m↓S(C↓S) = Π m(C↓K). The
    expected logarithm of that identity is the decomposition. The entropies must also agree within their rounding.
    """

    def get_projected_masses(m: Assignments) -> Any:
        projections, rows = joint.project(m.scope)
        return m.get_masses_at(projections).take(rows)

    first, *later = components
    left, right, entropy = joint.masses, get_projected_masses(first), _compute_entropy(first)
    for m, shared in zip(later, _list_shared_masks(components)[1:]):
        marginal = m.marginal(shared)
        left, right = left.multiply(get_projected_masses(marginal)), right.multiply(get_projected_masses(m))
        entropy += _compute_entropy(m) - _compute_entropy(marginal)
    return ~joint.any(~left.subtract(right).is_zero()) & (abs(entropy - _compute_entropy(joint)) < _ENTROPY_ERROR)


def examine_sample(sample: Sample[Sequences]) -> Findings:
    components = _perfectize(sample.batch)
    joint, is_projective = reduce(compose, components), _is_pairwise_projective(components)
    steps: list[dict[str, Cases]] = [
        {
            "keeps_joint": theorem(equal(joint, sample.batch.joint)),
            "becomes_perfect": theorem(_check_perfection(components, joint)[0]),
            "entropy_decomposes": theorem(_check_entropy_decomposition(components, joint)),
        }
    ]
    orders = _list_other_orders(len(components))
    for order, other_joint in zip(orders, _iter_joints(components, orders)):
        reordered = [components[index] for index in order]
        is_running = _has_running_intersection(reordered)
        is_perfect, is_decided = _check_perfection(reordered, other_joint)
        agreement = equality(other_joint, joint)
        steps.append(
            {
                "running_intersection_perfect": theorem(is_perfect, is_projective & is_running),
                "perfect_otherwise": rate(is_perfect, is_projective & ~is_running, is_decided),
                "order_matters": rate(agreement != HOLDS, among=agreement != WITHIN_ERROR_BOUNDS),
            }
        )
    return Findings(together(steps))


def _iter_component_lines(sample: Sample[Sequences], components: Sequence[Assignments]) -> Iterator[str]:
    for number, m in enumerate(components, 1):
        yield from assignment_lines(f"perfectized component {number}", m, sample)
    yield from assignment_lines("their joint", reduce(compose, components), sample)


def _explain_perfectization(sample: Sample[Sequences], findings: Findings, case: int) -> Witness:
    def iter_lines() -> Iterator[str]:
        yield from _iter_component_lines(sample, _perfectize(sample.batch))
        yield from assignment_lines("the original joint", sample.batch.joint, sample)

    return Witness(lines=iter_lines)


def _explain_order(sample: Sample[Sequences], findings: Findings, case: int) -> Witness:
    def iter_lines() -> Iterator[str]:
        components = _perfectize(sample.batch)
        order = _list_other_orders(len(components))[case]
        yield from _iter_component_lines(sample, components)
        name = f"the joint in the order {', '.join(str(index + 1) for index in order)}"
        yield from assignment_lines(name, next(_iter_joints(components, [order])), sample)

    return Witness(lines=iter_lines)


CLAIMS = (
    Claim("keeps_joint", "theorem", "perfectization keeps the joint", witness=_explain_perfectization),
    Claim("becomes_perfect", "theorem", "perfectization gives a perfect sequence", witness=_explain_perfectization),
    Claim(
        "entropy_decomposes",
        "theorem",
        "the entropy of the joint is Σ H(m) − H(m↓S) over the perfect sequence",
        witness=_explain_perfectization,
    ),
    Claim(
        "running_intersection_perfect",
        "theorem",
        "pairwise projective components in a running-intersection order are perfect",
        "running-intersection orders",
        needs="two components",
        witness=_explain_order,
    ),
    Claim(
        "perfect_otherwise",
        "question",
        "pairwise projective components are perfect without running intersection",
        "orders without running intersection",
        needs="three components",
        witness=_explain_order,
    ),
    Claim(
        "order_matters",
        "question",
        "another order of a perfect sequence gives another joint",
        "other orders",
        needs="two components",
        example=True,
        witness=_explain_order,
    ),
)

STUDY: Study = Study(
    name="perfect",
    version=1,
    about="A sequence is perfect if each component m is a marginal of the joint, and perfectization makes it so by "
    "replacing m's marginal on S, the variables that m shares with earlier components. The perfectized components are "
    "pairwise projective: any two agree on their shared variables. They are composed again in every other order, or in "
    "23 fixed random orders if there are more than four. An order has running intersection if each S lies within one "
    "earlier component.",
    models="sequences",
    generator=Generator,
    claims=CLAIMS,
    examine=examine_sample,
    describes=True,
)
