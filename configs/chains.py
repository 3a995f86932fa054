"""Two studies of chains X1 → X2 → …, which choose their own statements. chains.toml runs them."""

import numpy as np

import pipeline


def is_small(model, x, y, given=(), tolerance=1e-8):
    """Whether the tolerance would call a dependent statement independent; None if it is independent."""
    names = model.frame.names
    verdict = model.check(f"{names[x]} _|_ {names[y]} | {', '.join(names[z] for z in given)}")
    return None if verdict.independent else verdict.gap < tolerance


@pipeline.study("networks", questions=["gap_under_1e_8"])
def ends(model):
    """How often is the dependence of a chain's two ends too weak for a tolerance?"""
    return {"gap_under_1e_8": is_small(model, 0, -1)}


@pipeline.study("networks", questions=["of_pairs", "of_all"])
def uniform(model, rng):
    """How often is the gap under 1e-8: among all pairs with nothing given, and among all connected statements?"""
    nodes = len(model.frame)
    pair = rng.choice(nodes, 2, replace=False)

    # There are n - d pairs at the distance d, and each is connected given any of the n - d - 1 nodes outside it.
    distances = np.arange(1, nodes)
    statements = (nodes - distances) * 2.0 ** (nodes - distances - 1)
    distance = rng.choice(distances, p=statements / statements.sum())
    x = rng.integers(nodes - distance)
    y = x + distance
    given = np.flatnonzero(rng.random(nodes) < 0.5)
    nearest = [*given[given < x][-1:], *given[given > y][:1]]  # in a chain, the others do not change the gap

    return {"of_pairs": is_small(model, *pair), "of_all": is_small(model, x, y, nearest)}
