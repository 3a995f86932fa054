"""A slow reference implementation of belief functions, written from the definitions in fractions.

A point is a frozenset of (variable, state) pairs. An assignment is a `Mass`.
"""

from collections import defaultdict
from fractions import Fraction
from itertools import chain, combinations, product
from typing import NamedTuple


class Mass(NamedTuple):
    states: dict
    focal: dict


class NotDefined(Exception):
    pass


def make_frame(states):
    return frozenset(frozenset(zip(states, values)) for values in product(*states.values()))


def iter_subsets(points):
    return map(frozenset, chain.from_iterable(combinations(points, size) for size in range(len(points) + 1)))


def project_set(points, variables):
    return frozenset(frozenset(pair for pair in point if pair[0] in variables) for point in points)


def join_sets(a, states_a, b, states_b):
    all_points = make_frame(states_a | states_b)
    return frozenset(x for x in all_points if project_set([x], states_a) <= a and project_set([x], states_b) <= b)


def collect_masses(states, pairs):
    focal = defaultdict(Fraction)
    for points, mass in pairs:
        focal[points] += mass
    return Mass(states, {points: mass for points, mass in focal.items() if mass})


def compute_marginal(m, variables):
    states = {name: labels for name, labels in m.states.items() if name in variables}
    return collect_masses(states, ((project_set(points, states), mass) for points, mass in m.focal.items()))


def compute_commonality(m, points):
    projection = project_set(points, m.states)
    return sum((mass for focal, mass in m.focal.items() if projection <= focal), Fraction())


def compute_composition(m1, m2):
    shared_marginal, pairs = compute_marginal(m2, m1.states), []
    for a, mass in m1.focal.items():
        shared = project_set(a, m2.states)
        if shared not in shared_marginal.focal:
            pairs.append((join_sets(a, m1.states, make_frame(m2.states), m2.states), mass))
        for b, other in m2.focal.items():
            if project_set(b, m1.states) == shared:
                pairs.append((join_sets(a, m1.states, b, m2.states), mass * other / shared_marginal.focal[shared]))
    return collect_masses(m1.states | m2.states, pairs)


def compose_probabilistically(p1, p2):
    states, shared_marginal, pairs = p1.states | p2.states, compute_marginal(p2, p1.states), []
    for x in make_frame(states):
        first, second, divisor = (m.focal.get(project_set([x], m.states), 0) for m in (p1, p2, shared_marginal))
        if first and not divisor:
            raise NotDefined
        pairs.append((frozenset([x]), first * second / divisor if divisor else 0))
    return collect_masses(states, pairs)


def combine_by_dempster(m1, m2):
    pairs = [(join_sets(a, m1.states, b, m2.states), m1.focal[a] * m2.focal[b]) for a in m1.focal for b in m2.focal]
    total = sum(mass for points, mass in pairs if points)
    if not total:
        raise NotDefined
    return collect_masses(m1.states | m2.states, ((points, mass / total) for points, mass in pairs if points))


def from_commonality(states, q):
    """Apply Möbius inversion over the whole power set."""
    values = {a: value for a in iter_subsets(make_frame(states)) if (value := q(a))}
    pairs = ((a, (-1) ** len(b - a) * value) for b, value in values.items() for a in iter_subsets(b))
    return collect_masses(states, pairs)


def divide_or_zero(numerator, denominator):
    return numerator / denominator if numerator else Fraction()


def compute_d_composition(m1, m2):
    shared_marginal = compute_marginal(m2, m1.states)
    signed = from_commonality(
        m2.states, lambda a: divide_or_zero(compute_commonality(m2, a), compute_commonality(shared_marginal, a))
    )
    focal = {points: mass for points, mass in signed.focal.items() if points}
    if any(mass < 0 for mass in focal.values()):
        raise NotDefined
    return combine_by_dempster(m1, Mass(m2.states, focal))


def compute_non_interactive_extension(m1, m2):
    shared_marginal = compute_marginal(m1, m2.states)
    if shared_marginal.focal != compute_marginal(m2, m1.states).focal:
        raise NotDefined
    result = from_commonality(
        m1.states | m2.states,
        lambda a: divide_or_zero(
            compute_commonality(m1, a) * compute_commonality(m2, a), compute_commonality(shared_marginal, a)
        ),
    )
    if any(mass < 0 for mass in result.focal.values()):
        raise NotDefined
    return result


RULES = {
    "composition": compute_composition,
    "probabilistic": compose_probabilistically,
    "dempster": combine_by_dempster,
    "d-composition": compute_d_composition,
    "non-interactive": compute_non_interactive_extension,
}


def compute_marginals(m, x, y, z):
    return [compute_marginal(m, variables) for variables in ([*x, *y, *z], [*x, *z], [*y, *z], z)]


def factorizes(m, x, y, z):
    ijk, ik, jk, _ = compute_marginals(m, x, y, z)
    return ijk.focal == compute_composition(ik, jk).focal


def is_non_interactive(m, x, y, z):
    """Test the identity of commonalities at every subset of the frame."""
    ijk, ik, jk, k = compute_marginals(m, x, y, z)
    return all(
        compute_commonality(ijk, a) * compute_commonality(k, a)
        == compute_commonality(ik, a) * compute_commonality(jk, a)
        for a in iter_subsets(make_frame(ijk.states))
    )


def is_non_interactive_by_combining(m, x, y, z):
    """Test non-interactivity without the power set. A test compares this with `is_non_interactive`."""

    def combine_conjunctively(m1, m2):
        pairs = ((join_sets(a, m1.states, b, m2.states), m1.focal[a] * m2.focal[b]) for a in m1.focal for b in m2.focal)
        return collect_masses(None, pairs).focal

    ijk, ik, jk, k = compute_marginals(m, x, y, z)
    return combine_conjunctively(ijk, k) == combine_conjunctively(ik, jk)


def is_rectangular(m, x, y, z):
    ijk, ik, jk, _ = compute_marginals(m, x, y, z)
    return all(
        c == join_sets(project_set(c, ik.states), ik.states, project_set(c, jk.states), jk.states) for c in ijk.focal
    )


def compute_induced_edges(scopes):
    seen, edges = set(), set()
    for scope in scopes:
        parents = [name for name in scope if name in seen]
        for name in [name for name in scope if name not in seen]:
            edges |= {(parent, name) for parent in parents}
            parents.append(name)
        seen |= set(scope)
    return edges


def compute_belief(m, points):
    return sum((mass for focal, mass in m.focal.items() if focal and focal <= points), Fraction())


def compute_plausibility(m, points):
    return sum((mass for focal, mass in m.focal.items() if focal & points), Fraction())


def compute_answer(m, state, given):
    """Return the five columns of `ask` for one joint `state`. `state` and `given` map variables to states."""
    all_points = make_frame(m.states)
    a, e = (frozenset(x for x in all_points if set(event.items()) <= x) for event in (state, given))

    def compute_lower(event):
        event_belief, complement_plausibility = compute_belief(m, event & e), compute_plausibility(m, e - event)
        return event_belief / (event_belief + complement_plausibility) if complement_plausibility else Fraction(1)

    conditioned = compute_marginal(combine_by_dempster(m, Mass(m.states, {e: Fraction(1)})), state)
    projection = project_set(a, state)
    return {
        "belief": compute_belief(conditioned, projection),
        "plausibility": compute_plausibility(conditioned, projection),
        "pignistic": sum(
            (mass / len(focal) for focal, mass in conditioned.focal.items() if projection <= focal), Fraction()
        ),
        "lower": compute_lower(a),
        "upper": 1 - compute_lower(all_points - a),
    }
