from fractions import Fraction
from itertools import pairwise
from math import prod

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import pipeline
from pipeline import Assignment, GeneratingSequence, InputError, TooLarge
from pipeline.belief import batched_elimination, criteria, lattice, sequence_batch
from pipeline.belief.implied import is_all_elementary
from pipeline.belief.operators import vacuous_mass
from pipeline.generators.parameters import BeliefParameters
from pipeline.generators.sequences import generate_sequences
from pipeline.generators.statements import choose_statements
from pipeline.numerics.outcomes import HOLDS
from pipeline.numerics.residue_kernels import PRIME
from pipeline.variables.batch import StatementBatch, enumerate_statements
from tests.models import (
    assert_agrees,
    compute_reference_joint,
    compute_reference_verdicts,
    get_sides,
    normalize_weights,
    small_sequences,
    statements,
)
from tests.reference import belief
from tests.running import ROOT

rules = st.sampled_from(["composition", "dempster"])


def compute_defined_joint(sequence):
    try:
        return compute_reference_joint(sequence)
    except belief.NotDefined:
        assume(False)


@given(rules.flatmap(lambda rule: small_sequences(rule, (2, 2, 2))))
def test_criteria_match_reference_over_every_subset(sequence):
    joint = compute_defined_joint(sequence)
    for verdict in sequence.check_all("sets"):
        assert_agrees(verdict.as_dict(), compute_reference_verdicts(sequence, joint, verdict.statement))
        assert verdict.non_interactive == belief.is_non_interactive(joint, *get_sides(verdict.statement))


@given(rules.flatmap(lambda rule: small_sequences(rule, (2, 3, 4, 3, 2))), st.data())
def test_sweep_matches_reference_on_wide_frames(sequence, data):
    joint, statement = compute_defined_joint(sequence), data.draw(statements(sequence.frame))
    verdict = sequence.check(statement)
    assert_agrees(verdict.as_dict(), compute_reference_verdicts(sequence, joint, statement))
    assert all(actual == sequence.check(actual.statement) for actual in list(sequence.check_all())[::7])
    left, right = sequence.witness(statement, "factorizes", exact=True).numbers
    a, b, c, d = sequence.witness(statement, "non_interactive", exact=True).numbers
    assert (left == right, a * b == c * d) == (verdict.factorizes, verdict.non_interactive)
    assert verdict.rectangular == (not sequence.witness(statement, "rectangular").added)


@pytest.mark.parametrize(("name", "expected"), [("sensors", (True, False)), ("evidence", (False, True))])
def test_neither_criterion_implies_the_other(name, expected):
    verdict = pipeline.read_model(ROOT / "data" / f"{name}.json").check("flow _|_ noise | valve")
    assert (verdict.factorizes, verdict.non_interactive) == expected


def make_chain(length, rule):
    focal = [([(0, 0)], 0.2), ([(1, 1)], 0.25), ([(0, 1)], 0.1), ([(1, 0)], 0.05), ([(0, 0), (1, 1)], 0.4)]
    return GeneratingSequence(
        [Assignment({f"c{a}": 2, f"c{b}": 2}, focal) for a, b in pairwise(range(length + 1))], rule
    )


@pytest.mark.parametrize(("rule", "criterion"), [("composition", "factorizes"), ("dempster", "non_interactive")])
def test_long_chain_is_checked_although_its_joint_exceeds_the_limit(rule, criterion):
    sequence = make_chain(200, rule)
    assert not getattr(sequence.check("c0 _|_ c200"), criterion)
    assert getattr(sequence.check("c0 _|_ c200 | c100"), criterion)
    assert sum(sequence.marginal(["c200", "c0"]).focal_sets.values()) == 1
    for compute in (sequence.joint, lambda: list(sequence.check_all())):
        with pytest.raises(TooLarge, match=r"the limit is 1,000 MB; [a-z ,]+$"):
            compute()


def make_table(*masses):
    points = [(0, 0), (0, 1), (1, 0), (1, 1)]
    return GeneratingSequence([Assignment({"X": 2, "Y": 2}, [([point], mass) for point, mass in zip(points, masses)])])


@pytest.mark.parametrize(
    ("shift", "base", "holds"),
    [
        (Fraction(PRIME, 10**16), Fraction(1, 4), False),
        (0, Fraction(1, PRIME), True),
        (Fraction(1, 10**30), Fraction(1, PRIME), False),
    ],
)
def test_multiples_of_the_prime_are_decided_in_fractions(shift, base, holds):
    rest = Fraction(1, 2) - base
    verdict = make_table(base + shift, base - shift, rest - shift, rest + shift).check("X _|_ Y")
    assert (verdict.factorizes, verdict.non_interactive) == (holds, holds)


@pytest.mark.parametrize("rule", ["composition", "dempster"])
def test_kernel_matches_operators_on_one_statement_per_model(rule):
    joints = generate_sequences(BeliefParameters(variables=5, width=2, rule=rule), 1, range(160)).sequences.joint
    listed, chosen = enumerate_statements("elementary", 5), np.arange(160) % 80
    holds = criteria.compute_outcomes(joints, listed)[:2, np.arange(160), chosen] == HOLDS
    for criterion, expected in zip(criteria.CRITERIA, holds):
        assert 0 < expected.sum() < 160
        assert (criteria.evaluate_by_definition(criterion, joints, listed.masks[0, chosen]) == expected).all()


def test_kernel_detects_dependence_across_words_of_a_bitset():
    p, q, r, s = (1, 0, 1, 1), (2, 0, 1, 1), (2, 2, 0, 0), (2, 2, 0, 2)
    focal = [([p, r, s], "1/2"), ([p, r], "1/4"), ([p, q, r], "1/4")]
    sequence = GeneratingSequence([Assignment(dict.fromkeys("ABCD", 3), focal)])
    joint = compute_reference_joint(sequence)
    for verdict in sequence.check_all("sets"):
        assert_agrees(verdict.as_dict(), compute_reference_verdicts(sequence, joint, verdict.statement))


@given(st.lists(st.sampled_from([1, 2, 2, 3, 5, 9, 70]), min_size=3, max_size=5), st.data())
def test_kernel_matches_reference_on_frames_of_several_tiles(sizes, data):
    assume(64 < prod(sizes) <= 700)
    frame = {name: list(range(size)) for name, size in zip("ABCDE", sizes)}
    # Few points, taken from two or three states of each variable, so that statements often hold.
    used = {
        name: data.draw(st.lists(st.sampled_from(states), min_size=1, max_size=3, unique=True))
        for name, states in frame.items()
    }
    scopes = st.lists(st.sampled_from(list(frame)), min_size=1, max_size=3, unique=True)

    def draw_component(scope):
        sets = st.frozensets(st.tuples(*(st.sampled_from(used[v]) for v in scope)), min_size=1, max_size=4)
        focal = data.draw(st.lists(sets, min_size=1, max_size=2, unique=True))
        return Assignment({v: frame[v] for v in scope}, list(zip(focal, normalize_weights([2, 1][: len(focal)]))))

    cover = [list(frame)[:2], list(frame)[2:]]
    sequence = GeneratingSequence([draw_component(scope) for scope in [data.draw(scopes), *cover]], data.draw(rules))
    joint, verdicts = compute_defined_joint(sequence), list(sequence.check_all("sets"))
    for verdict in data.draw(st.lists(st.sampled_from(verdicts), min_size=2, max_size=2)):
        assert_agrees(verdict.as_dict(), compute_reference_verdicts(sequence, joint, verdict.statement))


@pytest.mark.parametrize(
    "values", [{"variables": 7, "rule": "dempster", "focal_sets": 2}, {"variables": 6, "max_states": 4, "width": 2}]
)
def test_outcomes_do_not_depend_on_budget_or_lattice_size(values, monkeypatch):
    joints = generate_sequences(BeliefParameters(**values), 2, range(6)).sequences.joint
    listed = enumerate_statements("elementary", values["variables"])
    direct = lattice.evaluate_on_lattice(joints, listed)
    assert 20 < (direct[1] == HOLDS).sum() < direct[1].size
    for s in range(0, listed.count, 23):
        expected = criteria.evaluate_by_definition("non_interactive", joints, np.tile(listed.masks[0, s], (6, 1)))
        assert ((direct[1, :, s] == HOLDS) == expected).all()
    monkeypatch.setattr(criteria, "FIRST_PASS_BUDGET", lattice.Budget(probes=4, pairs=0.0))
    monkeypatch.setattr(lattice, "_LATTICE_BYTES", 0)
    monkeypatch.setattr(lattice, "_LATTICE_JOINTS", 4)
    assert (criteria.compute_outcomes(joints, listed) == direct).all()


def test_statements_over_sets_are_not_derived_by_the_axioms():
    assert is_all_elementary(enumerate_statements("elementary", 4), 4)
    assert not any(is_all_elementary(enumerate_statements("sets", count), count) for count in range(3, 8))


LONG = [
    {"variables": 16, "structure": "chain"},
    {"variables": 14, "structure": "chain", "coherence": "none", "max_states": 3, "width": 2},
    {"variables": 15, "structure": "star", "width": 4, "new_variables": 2},
    {"variables": 15, "coherence": "none"},
    {"variables": 15, "structure": "network", "focal_sets": 2},
]


@pytest.mark.parametrize("values", LONG)
def test_batched_and_reordered_sweeps_match_single_sweeps(values, monkeypatch):
    models = range(3 if values.get("structure") in ("chain", "star") else 1)
    batch = generate_sequences(BeliefParameters(**values), 3, models).sequences
    sampled = choose_statements(20, batch.dags, 3, 0)
    actual = batch.compute_outcomes(sampled)
    assert sum(len(indices) for indices, _, _ in batched_elimination.iter_outcomes(batch, sampled)) == 20 * len(models)
    assert 0 < (actual[0] == HOLDS).sum() < actual[0].size
    for m in models:
        single_model = generate_sequences(BeliefParameters(**values), 3, range(m, m + 1)).sequences
        for s in range(20):
            expected = criteria.compute_outcomes(
                *sequence_batch.marginalize_to_statement(
                    single_model, sampled.get_set_indices(sampled.get_row_index(m, s))
                )
            )
            assert actual[:, m, s].tolist() == expected.ravel().tolist()
    monkeypatch.setattr(batched_elimination, "_MAX_GROUP_WORDS", 200)
    assert (batch.compute_outcomes(sampled) == actual).all()
    monkeypatch.setattr(batched_elimination, "_MAX_POINTS", 0)
    assert (batch.compute_outcomes(sampled) == actual).all()


@given(small_sequences("composition", (2, 3, 2, 1, 3), max_component_count=5), st.data())
def test_batched_sweeps_match_reference(sequence, data):
    joint, asked = (
        compute_reference_joint(sequence),
        data.draw(st.lists(statements(sequence.frame), min_size=2, max_size=3)),
    )
    batch, evaluated = sequence.to_batch(*(m.exact_batch for m in sequence.components)), []
    for _, positions, actual in batched_elimination.iter_outcomes(
        batch, StatementBatch.from_statements(asked, sequence.frame.index)
    ):
        for s, holds in zip(positions, actual.T == HOLDS):
            expected = compute_reference_verdicts(sequence, joint, asked[s])
            assert holds.tolist() == [expected[criterion] for criterion in criteria.CRITERIA]
            evaluated.append(s)
    assert sorted(evaluated) == list(range(len(asked)))


@pytest.mark.parametrize("max_bits", [0, 14])
def test_swept_vacuous_mass_matches_partial_joints(max_bits, monkeypatch):
    monkeypatch.setattr(sequence_batch, "_SINGLE_SWEEP_BITS", max_bits)
    batch = generate_sequences(BeliefParameters(variables=14, coherence="none"), 5, range(1)).sequences
    expected = np.mean(list(map(vacuous_mass, batch.partial_joints, batch.components[1:])))
    assert expected > 0
    assert batch.compute_vacuous_mass() == pytest.approx(expected)


def test_mistyped_criterion_or_kind_raises_with_suggestion():
    sequence = GeneratingSequence([Assignment({"X": 2, "Y": 2}, [([(0, 0), (1, 1)], 1)])])
    with pytest.raises(InputError, match="did you mean 'factorizes'"):
        sequence.witness("X _|_ Y", "factorises")
    with pytest.raises(InputError, match="did you mean 'sets'"):
        list(sequence.check_all("set"))
