"""The study `perfect`: an injected fault violates each theorem, and its counts match the reference."""

from functools import reduce
from itertools import permutations

import pytest

from pipeline.belief.operators import dempster
from pipeline.studies import perfect
from tests.reference import belief
from tests.running import compute_shard, get_claim_counts
from tests.studies.test_claims import compose_squared, iter_model_rows


@pytest.mark.parametrize("name", [claim.name for claim in perfect.CLAIMS if claim.kind == "theorem"])
def test_injected_fault_violates_theorem(name, monkeypatch):
    # The running intersection theorem needs a fault that leaves some components pairwise projective.
    monkeypatch.setattr(perfect, "compose", dempster if name == "running_intersection_perfect" else compose_squared)
    if name == "running_intersection_perfect":
        monkeypatch.setattr(perfect, "_perfectize", lambda batch: batch.extended)
    aggregate = compute_shard("perfect", 20, "none", variables=3, coherence="projective")[1]
    assert get_claim_counts("perfect", aggregate)[name][2] > 0


@pytest.mark.parametrize("family", ["bayesian", "arbitrary"])
def test_questions_match_reference(family):
    for row, original in iter_model_rows("perfect", 12, variables=4, family=family, focal_sets=3):
        joint = reduce(belief.compute_composition, original)
        components = [belief.compute_marginal(joint, m.states) for m in original]
        changed_count = perfect_count = other_count = 0
        for order in list(permutations(components))[1:]:
            other_joint = reduce(belief.compute_composition, order)
            changed_count += other_joint.focal != joint.focal
            a, b, c = (set(m.states) for m in order)
            if not (c & (a | b) <= a or c & (a | b) <= b):
                other_count += 1
                perfect_count += all(belief.compute_marginal(other_joint, m.states).focal == m.focal for m in order)
        assert row["order_matters"] == changed_count
        assert (row["perfect_otherwise"], row["perfect_otherwise_of"]) == (perfect_count, other_count)


def test_long_sequence_uses_distinct_sampled_orders():
    counts = get_claim_counts("perfect", compute_shard("perfect", 3, "none", variables=6, focal_sets=2)[1])
    assert counts["order_matters"][1] == 3 * 23
    assert counts["running_intersection_perfect"][2] == 0
