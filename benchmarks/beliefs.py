"""Benchmarks of complete `criteria` runs, and of Dempster's rule called from Python."""

import random
from collections import defaultdict
from itertools import combinations

import numpy as np
from pybelief import MassFunction

import pipeline
from benchmarks.timing import Comparison, measure_min_time, measure_run
from pipeline.io.models.packed import unpack_model

# The peer for the criteria: sets are integer masks over all 64 points, masses are floats, and marginals are shared.
SHIFTS = [32 >> v for v in range(6)]
STATE_0_MASKS = [sum(1 << point for point in range(64) if not point & shift) for shift in SHIFTS]
TOLERANCE = 1e-12


def project_out(points, variables):
    for v in variables:
        low = (points | points >> SHIFTS[v]) & STATE_0_MASKS[v]
        points = low | low << SHIFTS[v]
    return points


def to_masks(sequence):
    components = []
    for m in sequence.components:
        scope = [int(name[1:]) - 1 for name in m.frame]
        outside = [v for v in range(6) if v not in scope]
        focal = {}
        for points, mass in m.focal_sets.items():
            mask = sum(1 << sum(SHIFTS[v] * int(state) for v, state in zip(scope, point)) for point in points)
            focal[project_out(mask, outside)] = float(mass)
        components.append((scope, focal))
    return components


def compose_masks(components):
    (covered, joint), *remaining = components
    for scope, m in remaining:
        new = [v for v in scope if v not in covered]
        old = [v for v in covered if v not in scope]
        classes = defaultdict(list)
        for b, mass in m.items():
            classes[project_out(b, new)].append((b, mass))
        previous, joint, covered = joint, {}, covered + new
        for a, mass in previous.items():
            members = classes.get(project_out(a, old), [(-1, 1.0)])
            total = sum(other for _, other in members)
            for b, other in members:
                joint[a & b] = mass * other / total
    return joint


def combine_masks(m1, m2):
    result = defaultdict(float)
    for a, mass in m1.items():
        for b, other in m2.items():
            result[a & b] += mass * other
    return result


def check_masks(components):
    marginals = {63: compose_masks(components)}
    for scope in range(62, -1, -1):
        v = (~scope & scope + 1).bit_length() - 1
        marginals[scope], shift, mask = (m := defaultdict(float)), SHIFTS[v], STATE_0_MASKS[v]
        for a, mass in marginals[scope | 1 << v].items():
            low = (a | a >> shift) & mask
            m[low | low << shift] += mass
    rows = []
    for x, y in combinations(range(6), 2):
        for z in (z for z in range(64) if not z & (1 << x | 1 << y)):
            ijk, ik, jk, k = (marginals[z | extra] for extra in (1 << x | 1 << y, 1 << x, 1 << y, 0))
            factorizes = rectangular = True
            for c, mass in ijk.items():
                a, b = project_out(c, (y,)), project_out(c, (x,))
                if c != a & b:
                    factorizes = rectangular = False
                    break
                factorizes = factorizes and abs(mass * k[project_out(a, (x,))] - ik[a] * jk[b]) < TOLERANCE
            if not rectangular:  # the product cannot use this shortcut, because it tests the theorem behind it
                rows.append((False, False, False))
                continue
            left, right = combine_masks(ijk, k), combine_masks(ik, jk)
            non_interactive = left.keys() == right.keys() and all(
                abs(mass - right[a]) < TOLERANCE for a, mass in left.items()
            )
            rows.append((factorizes, non_interactive, rectangular))
    return rows


def benchmark_criteria(client):
    values = {"width": 3, "focal_sets": 8, "family": "arbitrary", "coherence": "none"}
    with measure_run(client, study="criteria", models=40_000, **values) as (seconds, experiment):
        definitions = experiment.dataset("models").head(100, ["definition"])["definition"].to_pylist()
        stored = experiment.dataset().head(240 * 100, ["factorizes", "non_interactive", "rectangular"])
    models = [to_masks(unpack_model(data)) for data in definitions]
    peer_seconds, actual = measure_min_time(lambda: [row for model in models for row in check_masks(model)])
    assert actual == [tuple(row.values()) for row in stored.to_pylist()], "integer masks"
    yield Comparison(
        "`criteria`, whole run", "Python integer masks", "statement", seconds, peer_seconds / len(actual), 20
    )


def benchmark_dempster(client):
    rng = random.Random(1)
    for count in (256, 1024):
        for states in (12, 20, 64):
            labels, assignments, peer_operands = [str(state) for state in range(states)], [], []
            for _ in range(2):
                weights = {}
                while len(weights) < count:
                    weights[rng.getrandbits(states) or 1] = rng.randrange(1, 10**9)
                masses = {mask: weight / sum(weights.values()) for mask, weight in weights.items()}
                peer_operands.append(MassFunction(labels, masses))
                sets = ([state for state in range(states) if mask >> state & 1] for mask in masses)
                assignments.append(pipeline.Assignment({"X": labels}, zip(sets, masses.values())))
            seconds, result = measure_min_time(lambda: pipeline.dempster(*assignments), 5)
            peer_seconds, peer_result = measure_min_time(lambda: peer_operands[0] & peer_operands[1], 5)
            actual = dict(zip(result.batch.sets[:, 0].tolist(), result.batch.masses.floats))
            expected = peer_result.focal_elements()
            assert actual.keys() == expected.keys()
            assert np.allclose([actual[mask] for mask in expected], list(expected.values()), 1e-9, 0)
            yield Comparison(
                f"Dempster's rule, {count:,} focal sets a side, {states} states",
                "pybelief",
                "call",
                seconds,
                peer_seconds,
                5,
            )
