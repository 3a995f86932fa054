"""An injected fault violates each theorem, and the counts of the questions match the reference."""

from dataclasses import replace
from functools import reduce

import numpy as np
import pytest

from pipeline.belief import criteria, operators, rules, sequence_batch
from pipeline.belief.batch import stack_focal_sets
from pipeline.graphs.batch import Dags
from pipeline.io.models.packed import unpack_model
from pipeline.probability.batch import Networks
from pipeline.studies import STUDIES, composition, extension
from tests.models import to_reference_assignment
from tests.reference import belief
from tests.running import compute_shard, get_claim_counts

compose = operators.compose


def inject_verdict_flips(monkeypatch, owner, method, part=lambda result: result):
    """Flip one verdict in seven."""
    original, rng = getattr(owner, method), np.random.default_rng(0)

    def flip_verdicts(*arguments):
        result = original(*arguments)
        flips = rng.random(part(result).shape) < 1 / 7
        part(result)[...] ^= flips.astype(part(result).dtype)
        return result

    monkeypatch.setattr(owner, method, flip_verdicts)


def make_operator_fault(faulty_operator):
    def apply_patch(monkeypatch):
        monkeypatch.setitem(rules.RULES, "composition", rules.RULES["composition"]._replace(operator=faulty_operator))
        for module in (composition, extension, criteria):
            monkeypatch.setattr(module, "compose", faulty_operator)

    return apply_patch


def compose_without_vacuous_case(m1, m2):
    projection, rows = m1.project(m2.scope)
    kept = (projection.find(m2.marginal(m1.scope)) >= 0)[rows] | (np.diff(m1.owners, prepend=-1) > 0)
    return compose(m1.only(kept), m2)


def compose_doubled(m1, m2):
    return stack_focal_sets(compose(m1, m2), compose(m1, m2))


def compose_squared(m1, m2):
    m = compose(m1, m2)
    return replace(m, masses=m.masses.multiply(m.masses).normalize(m.owners, len(m)))


FAULTS = {
    "ball": lambda patch: inject_verdict_flips(patch, Dags, "separated"),
    "algebra": lambda patch: inject_verdict_flips(patch, Networks, "independent", lambda result: result[0]),
    "criteria": lambda patch: inject_verdict_flips(patch, sequence_batch.Sequences, "compute_outcomes"),
    "no vacuous case": make_operator_fault(compose_without_vacuous_case),
    "dempster": make_operator_fault(operators.dempster),
    "doubled": make_operator_fault(compose_doubled),
    "squared": make_operator_fault(compose_squared),
    "all equal": lambda patch: patch.setattr(criteria, "equal", lambda a, b: a.counts > 0),
    "first only": make_operator_fault(lambda m1, m2: replace(m1, scope=m1.scope | m2.scope)),
}
SETS = {"variables": 4, "width": 2, "statements": "sets"}
DETECTED_FAULTS = [
    ("bayes-ball", {}, "ball", "separated_independent"),
    ("markov", {}, "ball", "ball_is_paths ball_is_moral"),
    (
        "markov",
        {},
        "algebra",
        "ordered_markov local_markov marginal_definitions conditional_definitions subsets_inherit",
    ),
    ("composition", {"coherence": "none"}, "no vacuous case", "is_assignment keeps_first"),
    ("composition", {"coherence": "none"}, "dempster", "projective_if_commutes restores_marginal"),
    ("composition", {}, "first only", "commutes_if_projective"),
    (
        "composition",
        {"family": "bayesian", "coherence": "none"},
        "squared",
        "may_swap marginals_distribute is_probabilistic",
    ),
    ("criteria", SETS, "criteria", "criterion_rectangular separated_factorizes factorizes_by_operator"),
    ("criteria", SETS, "criteria", "factorizes_decomposition factorizes_weak_union factorizes_contraction"),
    ("criteria", SETS, "criteria", "non_interactive_symmetry non_interactive_decomposition"),
    ("criteria", SETS, "criteria", "non_interactive_weak_union non_interactive_contraction"),
    # The kernel is not patched here: only a theorem that is tested through the operator can notice.
    ("criteria", SETS | {"family": "simple"}, "first only", "factorizes_symmetry"),
    ("criteria", SETS, "all equal", "criterion_rectangular"),
    (
        "criteria",
        {"rule": "dempster", "family": "bayesian"},
        "criteria",
        "separated_non_interactive bayesian_agreement",
    ),
    ("incoherence", {}, "doubled", "always_works disjoint no_more_than_cells"),
    ("extension", {}, "dempster", "has_both_marginals composition_factorizes"),
]


@pytest.mark.parametrize(("study", "values", "fault", "names"), DETECTED_FAULTS, ids=str)
def test_injected_fault_violates_its_theorems(study, values, fault, names, monkeypatch):
    FAULTS[fault](monkeypatch)
    counts = get_claim_counts(study, compute_shard(study, 400 if fault == "first only" else 100, "none", **values)[1])
    assert [name for name in names.split() if not counts[name][2]] == []


def test_every_theorem_has_an_injected_fault():
    theorems = {
        (name, c.name)
        for name in {study for study, *_ in DETECTED_FAULTS}
        for c in STUDIES[name].claims
        if c.kind == "theorem"
    }
    assert theorems == {(study, name) for study, _, _, names in DETECTED_FAULTS for name in names.split()}


def iter_model_rows(study, count, **values):
    for row in compute_shard(study, count, **values)[0]["models"].to_pylist():
        yield row, [to_reference_assignment(m) for m in unpack_model(row["definition"]).components]


def apply_if_defined(rule, *components):
    try:
        return reduce(rule, components)
    except belief.NotDefined:
        return None


@pytest.mark.parametrize("values", [{}, {"focal_sets": 3, "resolution": 6}, {"coherence": "none"}], ids=str)
def test_extension_questions_match_reference(values):
    for row, (m1, m2) in iter_model_rows("extension", 25, **values):
        d = apply_if_defined(belief.compute_d_composition, m1, m2)
        assert row["extension_exists"] == (
            apply_if_defined(belief.compute_non_interactive_extension, m1, m2) is not None
        )
        assert row["d_defined"] == (d is not None)
        assert row["d_keeps_first"] == bool(d and belief.compute_marginal(d, m1.states).focal == m1.focal)
        assert row["d_is_composition"] == bool(d and d.focal == belief.compute_composition(m1, m2).focal)


def test_incoherence_questions_match_reference():
    for row, components in iter_model_rows("incoherence", 30, variables=4, focal_sets=4):
        joint = reduce(belief.compute_composition, components)
        assert row["probabilistic_undefined"] == (
            apply_if_defined(belief.compose_probabilistically, *components) is None
        )
        assert row["mass_made_vacuous"] == pytest.approx(
            sum(mass for points, mass in joint.focal.items() if len(points) > 1)
        )
        non_singleton_masses = [
            mass
            for v in joint.states
            for points, mass in belief.compute_marginal(joint, [v]).focal.items()
            if len(points) > 1
        ]
        assert row["interval_width"] == pytest.approx(sum(non_singleton_masses))


def test_composition_questions_match_reference():
    for row, (m1, m2, m3) in iter_model_rows("composition", 30, variables=4, width=2, coherence="none", focal_sets=2):
        m12 = belief.compute_composition(m1, m2)
        pairs = [(m1, m2), (m12, m3)]
        assert row["commutative"] == sum(
            belief.compute_composition(a, b).focal == belief.compute_composition(b, a).focal for a, b in pairs
        )
        assert row["associative"] == (
            belief.compute_composition(m12, m3).focal
            == belief.compute_composition(m1, belief.compute_composition(m2, m3)).focal
        )
        nested = m1.states.keys() & m3.states.keys() <= m2.states.keys()
        assert (row["associative_if_nested_of"], row["associative_otherwise_of"]) == (nested, not nested)
        assert row["associative_if_nested"] + row["associative_otherwise"] == row["associative"]
        marginal_pairs = [
            (belief.compute_marginal(a, b.states).focal, belief.compute_marginal(b, a.states).focal) for a, b in pairs
        ]
        vacuous = sum(
            mass for earlier, later in marginal_pairs for points, mass in earlier.items() if points not in later
        )
        assert (row["vacuous_share"], 2 * row["vacuous_mass"]) == pytest.approx((vacuous, vacuous))
        results = [
            (belief.compute_composition(a, b).focal, d.focal)
            for a, b in pairs
            if (d := apply_if_defined(belief.combine_by_dempster, a, b))
        ]
        distance = sum(abs(a.get(points, 0) - b.get(points, 0)) / 2 for a, b in results for points in a | b)
        assert row["dempster_distance"] == pytest.approx(distance)
