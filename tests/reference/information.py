"""Literal definitions of information measures. Probabilities are fractions, and logarithms have 200 digits."""

from decimal import Decimal, localcontext
from itertools import permutations
from math import inf

from tests.reference.networks import compute_marginal, restrict_point


def sum_weighted_logs(pairs):
    """Return Σ weight·log2(ratio) over pairs of fractions."""
    with localcontext(prec=200):
        total = sum(
            Decimal(weight.numerator) / weight.denominator * (Decimal(ratio.numerator) / ratio.denominator).ln()
            for weight, ratio in pairs
        )
        return float(total / Decimal(2).ln())


def compute_entropy(distribution):
    return sum_weighted_logs((p, 1 / p) for p in distribution.values() if p)


def compute_kl_divergence(p, q):
    if any(p[point] and not q[point] for point in p):
        return inf
    return sum_weighted_logs((p[point], p[point] / q[point]) for point in p if p[point])


def compute_mutual_information(distribution, x, y, z):
    xyz, xz, yz, pz = (compute_marginal(distribution, {*names}) for names in ([*x, *y, *z], [*x, *z], [*y, *z], z))
    return sum_weighted_logs(
        (p, p * pz[restrict_point(a, z)] / (xz[restrict_point(a, [*x, *z])] * yz[restrict_point(a, [*y, *z])]))
        for a, p in xyz.items()
        if p
    )


def is_decomposable(scopes):
    return any(
        all(any(scope & set().union(*order[:t]) <= other for other in order[:t]) for t, scope in enumerate(order) if t)
        for order in permutations(scopes)
    )
