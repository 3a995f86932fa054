from itertools import combinations, permutations, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.conjectures.classes import check_formulas, classify_structures, enumerate_semigraphoids
from pipeline.conjectures.evaluator import pack_bits
from pipeline.conjectures.formula import Formula
from pipeline.conjectures.standard import SEMIGRAPHOID_RULES, STRUCTURAL_RULES, read_formula
from pipeline.conjectures.structures import (
    compute_closure,
    compute_orbits,
    compute_types,
    get_elementary_statements,
    to_integers,
)
from pipeline.graphs.batch import Dags


def to_set(structures):
    return {structure.tobytes() for structure in structures}


def permute_by_definition(holds, order):
    statements = get_elementary_statements(len(order))
    sides = [statements.get_set_indices(row) for row in range(statements.count)]
    rows = {(frozenset(x + y), frozenset(z)): row for row, (x, y, z) in enumerate(sides)}
    return holds[:, [rows[frozenset(order[v] for v in x + y), frozenset(order[v] for v in z)] for x, y, z in sides]]


def compute_separations(parents):
    return Dags.from_parents(parents).separated(get_elementary_statements(len(parents)))


def test_class_sizes_on_four_variables_match_the_literature():
    structures = enumerate_semigraphoids(4)
    types = compute_types(structures, 4)
    counts = {name: (mask.sum(), len(to_set(types[mask]))) for name, mask in classify_structures(structures, 4).items()}
    assert counts == {
        "semigraphoid": (26_424, 1_512),
        "structural": (22_108, 1_285),
        "probabilistic": (18_478, 1_098),
        "graphoid": (6_482, 421),
        "compositional": (2_084, 157),
        "dag": (185, 20),
    }


@pytest.mark.parametrize(("variable_count", "expected"), [(3, [22, 18, 14, 11, 22, 22]), (2, [2] * 6), (1, [1] * 6)])
def test_class_sizes_on_fewer_variables(variable_count, expected):
    structures = enumerate_semigraphoids(variable_count) if variable_count > 1 else np.zeros((1, 0), np.uint8)
    assert [mask.sum() for mask in classify_structures(structures, variable_count).values()] == expected


@pytest.mark.parametrize("name", SEMIGRAPHOID_RULES | STRUCTURAL_RULES)
def test_converse_of_an_equivalence_is_the_same_rule(name):
    rule = read_formula(name)
    structures = np.random.default_rng(0).integers(0, 256, (20_000, 3), np.uint8)
    satisfies = check_formulas(structures, 4, [name])
    assert 0 < satisfies.sum() < len(structures)
    assert np.array_equal(satisfies, check_formulas(structures, 4, [str(Formula(rule.conclusion, rule.premise))]))


def test_dags_are_recognised_on_five_variables():
    pairs = list(combinations(range(5), 2))
    graphs = [
        [[a for (a, b), is_edge in zip(pairs, edge_mask) if is_edge and b == node] for node in range(5)]
        for edge_mask in product([0, 1], repeat=10)
    ]
    dags = compute_orbits(pack_bits(np.concatenate([compute_separations(parents) for parents in graphs])), 5)
    assert len(dags) == 8_782
    assert len(to_set(compute_types(dags, 5))) == 142
    dag_set = to_set(dags)
    structures = np.concatenate([dags, np.random.default_rng(0).permutation(dags) & dags])
    classes = classify_structures(structures, 5)
    assert classes["dag"].tolist() == [structure.tobytes() in dag_set for structure in structures]
    assert (classes["compositional"] & ~classes["dag"]).any()
    assert classes["structural"] is None
    assert classes["probabilistic"] is None


@given(st.integers(3, 5), st.sampled_from([0.02, 0.1, 0.5, 0.97]), st.integers(0, 99))
def test_canonical_form_is_one_member_of_the_orbit(variable_count, true_fraction, seed):
    holds = np.random.default_rng(seed).random((1, get_elementary_statements(variable_count).count)) < true_fraction
    orbit = compute_orbits(pack_bits(holds), variable_count)
    if variable_count < 5:
        expected = [pack_bits(permute_by_definition(holds, order)) for order in permutations(range(variable_count))]
        assert to_set(orbit) == to_set(expected)
    (canonical_form,) = to_set(compute_types(orbit, variable_count))
    assert canonical_form in to_set(orbit)


def test_symmetric_structures_on_nine_variables_have_canonical_forms():
    pairs = [[node - 1] * (node % 2) for node in range(9)]
    stars = [[node - node % 3] * (node % 3 > 0) for node in range(9)]
    holds = np.concatenate([compute_separations(parents) for parents in ([[]] * 9, pairs, stars)])
    types = compute_types(pack_bits(holds), 9)
    assert np.array_equal(types, compute_types(pack_bits(permute_by_definition(holds, [4, 8, 0, 2, 7, 1, 3, 6, 5])), 9))
    assert len(to_set(types)) == 3


@given(st.lists(st.integers(0, 26_423), min_size=1, max_size=2))
def test_closure_is_the_smallest_closed_family(indices):
    structures = enumerate_semigraphoids(4)[indices]
    orbit = to_integers(compute_orbits(structures, 4))
    expected = orbit
    while len(extended := np.unique(expected[:, None] & orbit)) > len(expected):
        expected = extended
    assert to_integers(compute_closure(structures, 4)).tolist() == sorted(expected)
