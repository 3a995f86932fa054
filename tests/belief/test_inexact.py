"""Verdicts on masses with error bounds: long floats, float32 values and rescaled assignments."""

from fractions import Fraction
from itertools import pairwise, product

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import pipeline
from pipeline import Assignment, GeneratingSequence, InputError, Undefined
from pipeline.belief.rules import RULES
from pipeline.io.models.files import parse_model, serialize_model
from pipeline.model_types.sequence_derivation import confirm_verdict, format_summary, iter_derivation
from pipeline.studies import STUDIES
from tests.models import small_sequences, statements
from tests.running import compute_shard, get_claim_counts

OUTER = np.outer([0.1, 0.9], [1 / 3, 2 / 3])
THIRD = [([0], 1 / 3), ([1], 2 / 3)]
DEPENDENT = (False, False, True)
INDETERMINATE = (None, None, True)


def make_table(names, masses, exact=None):
    masses = np.asarray(masses)
    points = product(*map(range, masses.shape))
    return Assignment(dict(zip(names, masses.shape)), [([p], mass) for p, mass in zip(points, masses.flat)], exact)


def get_criteria(verdict):
    return verdict.factorizes, verdict.non_interactive, verdict.rectangular


def make_chain(link, length=30):
    return [make_table([f"c{a}", f"c{b}"], link) for a, b in pairwise(range(length + 1))]


def replace_last_by_remainder(masses):
    result = masses.copy()
    result.flat[-1] = 1 - sum(masses.flat[:-1])
    return result


def add_sum_error(masses):
    """Move the smallest mass, so that the whole error of the sum lies where it has the most effect."""
    result = np.vectorize(Fraction, [object])(masses)
    result.flat[masses.argmin()] += Fraction(1, 5000)
    return result


ROUNDINGS = {
    "float64": lambda masses: masses,
    "remainder": replace_last_by_remainder,
    "15 digits": np.vectorize("{:.15g}".format),
    "float32": lambda masses: masses.astype(np.float32),
    "widened float32": lambda masses: masses.astype(np.float32).astype(float),
    "sum error": add_sum_error,
}


def test_verdict_is_true_false_or_none_by_the_size_of_the_gap():
    holds = make_table("XY", np.outer([0.5, 0.5], [1 / 3, 2 / 3])).check("X _|_ Y")
    fails = make_table("XY", OUTER + np.array([[1e-13, -1e-13], [0, 0]])).check("X _|_ Y")
    rounded = make_table("XY", OUTER).check("X _|_ Y")
    assert [get_criteria(v) for v in (holds, fails, rounded)] == [(True, True, True), DEPENDENT, INDETERMINATE]
    assert [v.as_dict().get("exact", "absent") for v in (holds, fails, rounded)] == ["absent", "absent", False]


def test_indeterminate_verdict_is_explained_in_text():
    sequence = GeneratingSequence([make_table("XY", OUTER)])
    verdict = sequence.check("X _|_ Y")
    assert "factorization holds only up to rounding" in format_summary(verdict)
    assert "holds only up to rounding" in verdict._repr_html_()
    assert any("--exact" in line for line in iter_derivation(sequence, verdict))
    assert confirm_verdict(sequence, verdict)


@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_rounded_product_is_never_dependent(rounding):
    random = np.random.default_rng(0)
    for _ in range(8):
        x, y, z = (random.dirichlet(np.full(size, 0.3)) for size in (2, 3, 2))
        sequence = GeneratingSequence([make_table("XYZ", ROUNDINGS[rounding](np.einsum("i,j,k->ijk", x, y, z)))])
        assert not sequence.exact
        assert not any(False in get_criteria(verdict) for verdict in sequence.check_all())


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("rule", ["composition", "dempster"])
def test_chain_with_a_rounded_product_link_is_never_dependent(rule, rounding):
    random = np.random.default_rng(1)
    for product_indices in ([0], [3], [1, 2]):
        links = random.dirichlet(np.ones(4), 4).reshape(4, 2, 2)
        for index in product_indices:
            links[index] = np.outer(*random.dirichlet(np.full(2, 0.5), 2))
        components = [make_table([f"c{t}", f"c{t + 1}"], ROUNDINGS[rounding](link)) for t, link in enumerate(links)]
        assert False not in get_criteria(GeneratingSequence(components, rule).check("c0 _|_ c4"))


@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_rounded_dependence_is_false(rounding):
    masses = OUTER + np.array([[1e-3, -1e-3], [-1e-3, 1e-3]])
    assert get_criteria(make_table("XY", ROUNDINGS[rounding](masses)).check("X _|_ Y")) == DEPENDENT


@pytest.mark.parametrize(("shift", "expected"), [(0.009, INDETERMINATE), (0.012, DEPENDENT)])
def test_rescaled_table_is_dependent_just_beyond_its_bound(shift, expected):
    """The sum is 0.99, so each mass may be off by 0.01, and so may the determinant."""
    masses = np.round(0.99 * (0.25 + shift * np.array([[1, -1], [-1, 1]])), 6)
    assert get_criteria(make_table("XY", masses).check("X _|_ Y")) == expected


def test_listed_zero_of_a_rescaled_table_may_be_positive():
    """The product of (0.98, 0.02) with itself has 0.0004 in place of the zero."""
    m = make_table("XY", [[0.9604, 0.0196], [0.0196, 0]])
    assert get_criteria(m.check("X _|_ Y")) == INDETERMINATE
    assert (m == make_table("XY", [[0.9604, 0.0196], [0.0196, 0.0004]])) is None
    sequence = GeneratingSequence([m, make_table("YZ", [[0.4, 0.1], [0.1, 0.4]])])
    assert get_criteria(sequence.check("X _|_ Z")) == INDETERMINATE
    assert make_table("XY", [[0.9, 0.05], [0.0499, 0]]).check("X _|_ Y").factorizes is False


def test_remainder_near_zero_may_be_zero():
    diagonal = [(0, 0), (1, 1)]
    focal = [({"X": 0}, 0.3), ({"X": 1}, 0.7)]
    positive = Assignment({"X": 2, "Y": 2}, [*focal, (diagonal, 5.551115123125783e-17)])
    negative = Assignment({"X": 2, "Y": 2}, [*focal, (diagonal, -5.551115123125783e-17)])
    assert get_criteria(positive.check("X _|_ Y")) == (None, None, None)
    assert get_criteria(negative.check("X _|_ Y")) == (True, True, True)
    with pytest.raises(InputError, match="is negative"):
        Assignment({"X": 2, "Y": 2}, [*focal, (diagonal, -1e-12)])


@given(st.sampled_from(list(RULES)).flatmap(lambda rule: small_sequences(rule, (2, 2, 2))), st.data())
def test_rounding_changes_only_true_verdicts_and_only_to_none(sequence, data):
    statement = data.draw(statements(sequence.frame))
    convert = data.draw(st.sampled_from([lambda mass: float(mass) * 0.7 / 0.7, lambda mass: np.float32(float(mass))]))
    try:
        expected = get_criteria(sequence.check(statement))
    except Undefined:
        assume(False)
    rounded = [
        Assignment(m.frame, [(points, convert(mass)) for points, mass in m.list_focal_sets()], exact=False)
        for m in sequence.components
    ]
    actual = get_criteria(GeneratingSequence(rounded, sequence.rule).check(statement))
    assert [verdict is not False for verdict in actual] == list(expected)


@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_json_round_trip_keeps_error_bounds(rounding):
    masses = ROUNDINGS[rounding](np.outer([996 / 997, 1 / 997], [990 / 991, 1 / 991]))
    sequence = GeneratingSequence([make_table("XY", masses), make_table("YZ", [[0.1, 0.2], [0.3, 0.4]])])
    for model in (sequence, parse_model(serialize_model(sequence))):
        assert model.check("X _|_ Y").factorizes is None
        assert model.check("X _|_ Z").factorizes is None


@pytest.mark.parametrize(("value", "message"), [('"wide"', "is not a number"), ("-0.1", "between 0 and 1")])
def test_invalid_error_bound_in_json_names_its_location(value, message):
    focal = f'[{{"set": ["0"], "mass": 1, "error_bound": {value}}}]'
    with pytest.raises(InputError, match=f"component 1: focal set 1: 'error_bound'.*{message}"):
        parse_model(f'{{"variables": {{"a": [0, 1]}}, "sequence": [{{"scope": ["a"], "focal": {focal}}}]}}')


def test_list_entries_rebuilds_the_same_bounds():
    m = make_table("XY", [[0.9604, 0.0196], [0.0196, 0]])
    sets, masses, bounds = zip(*m.list_entries())
    copy = Assignment(m.frame, zip(sets, masses), error_bounds=bounds)
    assert copy.list_entries() == m.list_entries()
    assert get_criteria(copy.check("X _|_ Y")) == INDETERMINATE
    with pytest.raises(InputError, match="error_bounds must have one non-negative number"):
        Assignment(m.frame, zip(sets, masses), error_bounds=[0.1])


def test_dependence_among_exact_rare_masses_is_false():
    rare = Fraction(1, 10**30)
    focal = [([(0, 0)], Fraction(1, 3)), ([(0, 1)], Fraction(2, 3) - 3 * rare), ([(1, 0)], 2 * rare), ([(1, 1)], rare)]
    m = Assignment({"X": 2, "Y": 2}, focal, error_bounds=[1e-8, 1e-8, 0, 0])
    assert get_criteria(m.check("X _|_ Y")) == DEPENDENT


def test_exact_argument_overrides_the_digits():
    assert get_criteria(make_table("XY", OUTER, exact=True).check("X _|_ Y")) == DEPENDENT
    assert GeneratingSequence([make_table("XY", OUTER)]).literally().check("X _|_ Y").factorizes is False
    exact_product = np.outer([Fraction(1, 10), Fraction(9, 10)], [Fraction(1, 3), Fraction(2, 3)])
    as_fractions = exact_product + np.array([[1, -1], [0, 0]]) * Fraction(1, 10**17)
    assert make_table("XY", as_fractions).check("X _|_ Y").factorizes is False
    assert make_table("XY", as_fractions, exact=False).check("X _|_ Y").factorizes is None


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("is_first", [True, False])
def test_unrelated_inexact_component_does_not_affect_a_statement(rule, is_first):
    unrelated, links = Assignment({"U": 2}, THIRD), make_chain([[0.3, 0.2], [0.2, 0.3]])
    sequence = GeneratingSequence([unrelated, *links] if is_first else [*links, unrelated], rule)
    assert sequence.check("c0 _|_ c30").factorizes is False
    assert sequence.marginal(["c0", "c30"]).exact
    assert not sequence.marginal("U").exact


@pytest.mark.parametrize(("rule", "expected"), [("composition", False), ("dempster", None)])
def test_later_component_affects_earlier_variables_only_under_dempster(rule, expected):
    almost_independent = make_table("XY", OUTER, exact=True)
    sequence = GeneratingSequence([almost_independent, make_table("XYZ", np.full((2, 2, 3), 1 / 12))], rule)
    assert sequence.check("X _|_ Y").factorizes is expected
    assert next(sequence.check_all()).factorizes is expected


WEAK_LINK = np.array([[0.3, 0.2], [0.2, 0.3]]) + np.array([[1, -1], [-1, 1]]) / 3000


@pytest.mark.parametrize(
    ("rule", "link", "length"),
    [
        *((rule, WEAK_LINK.astype(np.float32), 30) for rule in RULES),
        ("composition", WEAK_LINK, 120),
        ("composition", [[0.33333333, 0.16666666], [0.16666666, 0.33333333]], 40),
        ("composition", [[0.333, 0.166], [0.166, 0.333]], 40),
        ("composition", [[0.33, 0.16], [0.17, 0.33]], 30),
        ("composition", [[0.333, 0.333], [0, 0.333]], 30),
    ],
)
def test_ends_of_a_long_inexact_chain_are_dependent(rule, link, length):
    sequence = GeneratingSequence(make_chain(link, length), rule)
    assert not sequence.exact
    assert get_criteria(sequence.check(f"c0 _|_ c{length}")) == DEPENDENT


def test_one_product_link_makes_a_long_chain_indeterminate():
    links = make_chain(WEAK_LINK)
    links[7] = make_table(["c7", "c8"], OUTER)
    assert get_criteria(GeneratingSequence(links).check("c0 _|_ c30")) == INDETERMINATE


@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_equality_and_projectivity_are_none_within_the_bounds(rounding):
    m = make_table(
        "XY", ROUNDINGS[rounding](np.outer([1 / 7, 6 / 7], [3 / 11, 8 / 11]) + np.array([[3e-17, 0], [0, 0]]))
    )
    near = Assignment({"Y": 2}, [([0], "3/11"), ([1], "8/11")])
    far = Assignment({"Y": 2}, [([0], 0.27), ([1], 0.73)])
    marginal = m.marginal("Y")
    assert (marginal == near, marginal != near, m.projective(near)) == (None, None, None)
    assert (marginal == far, marginal != far, m.projective(far)) == (False, True, False)
    assert (marginal == m.marginal("Y"), m.projective(m)) == (True, True)


def test_equality_allows_for_the_error_of_dempsters_normalization():
    frame, evidence = {"X": 3}, Assignment({"X": 3}, [([0, 1], 1)])
    inexact = Assignment(frame, [([0], 0.3), ([1], 0.21), ([2], 0.49)], error_bounds=[0, 0.011, 0.011])
    assert (pipeline.dempster(inexact, evidence) == Assignment(frame, [([0], 0.6), ([1], 0.4)])) is None
    assert (pipeline.dempster(inexact, evidence) == Assignment(frame, [([0], 0.7), ([1], 0.3)])) is False


def make_embedded_conditional():
    """Combine a marginal on Y with a conditional in floats, so that the conditional gets a mass near -1e-17."""
    focal = {}
    for (states, mass), (points, conditional_mass) in product(
        [((0,), 0.1), ((0, 1), 0.9)], [([(0, 0), (1, 0), (1, 1)], 1 / 3), ([(0, 0), (0, 1), (1, 0), (1, 1)], 2 / 3)]
    ):
        focal[tuple(p for p in points if p[0] in states)] = mass * conditional_mass
    return Assignment({"Y": 2, "Z": 2}, focal)


def test_negative_mass_within_its_bound_is_dropped_with_a_warning(caplog):
    first = make_table("XY", [[0.1, 0.2], [0.3, 0.4]])
    sequence = GeneratingSequence([first, make_embedded_conditional()], "d-composition")
    with pytest.raises(Undefined, match="negative mass"):
        sequence.literally().joint()
    assert not caplog.text
    assert sum(sequence.joint().focal_sets.values()) == 1
    assert caplog.text.count("defined here only up to rounding") == 1
    assert get_criteria(sequence.check("X _|_ Z | Y")) == (None, None, None)
    assert sequence.check("X _|_ Y").factorizes is False
    assert list(iter_derivation(sequence, sequence.check("X _|_ Z | Y"), exact=True))


def test_pair_that_is_projective_within_its_bounds_has_an_extension(caplog):
    joint = np.random.default_rng(1).dirichlet(np.ones(8)).reshape(2, 2, 2)
    first, second = make_table("XY", joint.sum(axis=2)), make_table("YZ", joint.sum(axis=0))
    assert first.projective(second) is None
    assert (pipeline.compose(first, second, rule="non-interactive") == pipeline.compose(first, second)) is None
    assert "only up to rounding" in caplog.text
    with pytest.raises(Undefined, match="not projective"):
        pipeline.compose(first, make_table("YZ", OUTER), rule="non-interactive")


def test_json_round_trip_keeps_which_components_are_inexact():
    mixed = GeneratingSequence([make_table("XY", OUTER, exact=True), Assignment({"U": 2}, THIRD)])
    for sequence in (mixed, mixed.literally(), GeneratingSequence(mixed.components, exact=False)):
        parsed = parse_model(serialize_model(sequence))
        assert parsed == sequence
        assert [m.exact for m in parsed.components] == [m.exact for m in sequence.components]
    assert [parse_model(serialize_model(GeneratingSequence([mixed.marginal(v)]))).exact for v in "XU"] == [True, False]


@pytest.mark.parametrize("study", ["composition", "extension", "incoherence", "criteria"])
def test_inexact_file_violates_no_theorem(study, tmp_path):
    joint = np.einsum("i,j,k->ijk", *np.random.default_rng(2).dirichlet(np.ones(2), 3))
    parts = [make_table("XY", joint.sum(axis=2)), make_table("YZ", joint.sum(axis=0)), make_table("ZW", OUTER)]
    pipeline.write_model(GeneratingSequence(parts), tmp_path / "floats.json")
    results = get_claim_counts(study, compute_shard(study, 1, sequence=str(tmp_path / "floats.json"))[1])
    theorems = [results[claim.name] for claim in STUDIES[study].claims if claim.kind == "theorem"]
    assert sum(case_count for case_count, _, _ in theorems) > 0
    assert not any(hits for _, _, hits in theorems)
    if question := {"composition": "commutative", "extension": "extension_exists"}.get(study):
        assert results[question][0] == 1  # of the two pairs, the first is projective up to rounding


@pytest.mark.parametrize("rule", ["composition", "dempster"])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_check_all_agrees_with_single_checks(rule, dtype):
    link = np.array([[1 / 3, 1 / 6], [1 / 7, 5 / 14]])
    tables = {"ab": link, "bc": np.outer([3 / 11, 8 / 11], [2 / 7, 5 / 7]), "cd": link}
    sequence = GeneratingSequence([make_table(names, table.astype(dtype)) for names, table in tables.items()], rule)
    verdicts = list(sequence.check_all())
    assert list(map(get_criteria, verdicts)) == [get_criteria(sequence.check(v.statement)) for v in verdicts]
    assert {DEPENDENT, INDETERMINATE} <= set(map(get_criteria, verdicts))
