from collections import Counter
from fractions import Fraction
from itertools import combinations, product

import numpy as np
import pytest

import pipeline
from pipeline.generators.families import is_in_family
from pipeline.generators.parameters import BeliefParameters
from pipeline.generators.sequences import generate_scopes, generate_sequences
from pipeline.io.models.packed import unpack_model
from tests.generators.frequencies import is_uniform
from tests.running import compute_shard


def generate_models(study, count, **values):
    return [
        unpack_model(data)
        for data in compute_shard(study, count, keep="none", **values)[0]["models"]["definition"].to_pylist()
    ]


@pytest.mark.parametrize("structure", ["random", "chain", "star", "network"])
@pytest.mark.parametrize("values", [{"variables": 5}, {"variables": 4, "max_states": 4}, {"variables": 15, "width": 2}])
def test_projective_components_agree_with_the_joint_before_them(structure, values):
    tables, _ = compute_shard("criteria", 4, structure=structure, statements=1, **values)
    assert set(tables["models"]["vacuous_mass"].to_pylist()) == {0}
    for sequence in map(unpack_model, tables["models"]["definition"].to_pylist()):
        for index, component in enumerate(sequence.components[1:], 1):
            shared = component.frame.names[:-1]
            assert pipeline.GeneratingSequence(sequence.components[:index]).marginal(shared) == component.marginal(
                shared
            )


def test_unrelated_components_show_in_the_vacuous_mass():
    assert np.mean(compute_shard("composition", 300, coherence="none")[0]["models"]["vacuous_mass"].to_numpy()) > 0.3


FAMILIES = {
    "arbitrary": lambda sets: len(sets) == 5,
    "bayesian": lambda sets: [len(points) for points in sets] == [1] * 5,
    "consonant": lambda sets: len(sets) == 5 and all(a < b or b < a for a, b in combinations(sets, 2)),
    "simple": lambda sets: len(sets) == 2 and max(map(len, sets)) == 8,
    "non-dogmatic": lambda sets: len(sets) == 5 and max(map(len, sets)) == 8,
}


@pytest.mark.parametrize("family", FAMILIES)
def test_independent_components_are_in_their_family(family):
    for sequence in generate_models("criteria", 30, family=family, focal_sets=5, coherence="none", resolution=20):
        for component in sequence.components:
            assert FAMILIES[family](list(component.focal_sets))
            assert all(20 % mass.denominator == 0 for mass in component.focal_sets.values())


@pytest.mark.parametrize(
    ("values", "scopes"),
    [
        ({"structure": "chain"}, ["123", "234", "345"]),
        ({"structure": "star"}, ["123", "124", "125"]),
        ({"structure": "chain", "new_variables": 2}, ["123", "345"]),
        ({"structure": "free"}, ["12345"]),
        ({"structure": "network", "width": 5}, ["1", "12", "123", "1234", "12345"]),
    ],
)
def test_structure_determines_the_scopes(values, scopes):
    (sequence,) = generate_models("criteria", 1, variables=5, **values)
    assert ["".join(component.frame).replace("X", "") for component in sequence.components] == scopes


def test_embedded_conditionals_are_vacuous_on_their_parents():
    for sequence in generate_models("criteria", 10, structure="network", rule="dempster", variables=4, max_states=3):
        for component in sequence.components[1:]:
            parents = component.marginal(component.frame.names[:-1])
            assert len(component) > 1
            assert parents.mass(parents.frame.iter_points()) == 1


# Each family by its definition, on a list of focal sets and the frame.
DEFINITIONS = {
    "arbitrary": lambda sets, frame: True,
    "bayesian": lambda sets, frame: all(len(points) == 1 for points in sets),
    "consonant": lambda sets, frame: all(a < b or b < a for a, b in combinations(sets, 2)),
    "simple": lambda sets, frame: frame in sets and len(sets) <= 2,
    "non-dogmatic": lambda sets, frame: frame in sets,
}


@pytest.mark.parametrize("family", ["bayesian", "consonant", "simple", "non-dogmatic"])
@pytest.mark.parametrize("structure", ["random", "chain", "star", "network"])
@pytest.mark.parametrize(
    "values",
    [
        {"variables": 6},
        {"variables": 6, "width": 4, "new_variables": 2, "max_states": 3},
        {"variables": 14, "width": 2},
    ],
)
def test_projective_components_are_in_their_family(family, structure, values):
    count, sizes = 1 if values["variables"] > 6 else 4, set()
    for sequence in generate_models("criteria", count, family=family, structure=structure, statements=1, **values):
        for index, component in enumerate(sequence.components):
            assert DEFINITIONS[family](list(component.focal_sets), frozenset(component.frame.iter_points()))
            assert is_in_family(family, component)
            before = pipeline.GeneratingSequence(sequence.components[: max(index, 1)])
            shared = [name for name in component.frame if name in before.frame]
            assert before.marginal(shared) == component.marginal(shared)
            sizes.add(len(component))
    assert max(sizes) > 1


@pytest.mark.parametrize("rule", ["d-composition", "non-interactive"])
@pytest.mark.parametrize("family", ["consonant", "simple"])
def test_components_stay_in_their_family_where_the_joint_is_undefined(family, rule):
    for sequence in generate_models("criteria", 10, family=family, rule=rule, variables=5, width=2, focal_sets=2):
        assert all(
            DEFINITIONS[family](list(component.focal_sets), frozenset(component.frame.iter_points()))
            for component in sequence.components
        )


def test_shared_variables_come_from_one_earlier_component():
    scopes = generate_scopes(BeliefParameters(family="consonant", variables=5), 1, range(9000))
    pairs = Counter(map(tuple, scopes[2][:, :2].tolist()))
    assert len(pairs) == 6
    for first, second, third in zip(*(map(set, scope.tolist()) for scope in scopes)):
        assert third - {4} <= first or third - {4} <= second


def generate_focal_sets(models, **values):
    """Return each one-component model's focal sets, as sets of point numbers."""
    (component,) = generate_sequences(BeliefParameters(structure="free", **values), 1, models).sequences.components
    sets = [frozenset(component.space.unpack(words)) for words in component.sets]
    return [frozenset(sets[start:end]) for start, end in zip(component.starts, component.starts[1:])]


@pytest.mark.parametrize("family", DEFINITIONS)
@pytest.mark.parametrize(("values", "points"), [({"variables": 2}, 4), ({"variables": 1, "states": 3}, 3)])
@pytest.mark.parametrize("requested_count", [1, 2, 3, 7])
def test_enumeration_gives_each_choice_of_sets_once_from_any_start(family, values, points, requested_count):
    subsets = [frozenset(s) for size in range(1, points + 1) for s in combinations(range(points), size)]
    for count in range(requested_count, 0, -1):  # as many sets as the family has
        if expected := {frozenset(s) for s in combinations(subsets, count) if DEFINITIONS[family](s, subsets[-1])}:
            break
    values = values | {"family": family, "focal_sets": requested_count, "assignments": "all"}
    total = BeliefParameters(structure="free", **values).count()
    generated = generate_focal_sets(range(total), **values)
    assert total == len(expected)
    assert set(generated) == expected
    for start in range(0, total, total // 7 + 1):
        assert generate_focal_sets(range(start, min(total, start + 3)), **values) == generated[start : start + 3]


@pytest.mark.parametrize(
    ("values", "last"),
    [
        ({"variables": 4, "focal_sets": 4}, [range(16), range(1, 16), [0, *range(2, 16)], range(2, 16)]),
        ({"variables": 10, "focal_sets": 3, "family": "bayesian"}, [[1021], [1022], [1023]]),
        ({"variables": 5, "focal_sets": 2, "family": "consonant"}, [[31], [30, 31]]),
    ],
)
def test_last_choice_of_a_large_enumeration_is_correct(values, last):
    total = BeliefParameters(structure="free", assignments="all", **values).count()
    assert generate_focal_sets(range(total - 1, total), assignments="all", **values) == [
        frozenset(map(frozenset, last))
    ]


@pytest.mark.parametrize("density", [1e-12, 0.2, 0.5, 0.9])
def test_density_is_the_point_probability_conditional_on_a_non_empty_set(density):
    generated = Counter(
        points for (points,) in generate_focal_sets(range(20_000), variables=2, focal_sets=1, density=density)
    )
    for inside in list(product([False, True], repeat=4))[1:]:
        probability = np.prod(np.where(inside, density, 1 - density)) / -np.expm1(4 * np.log1p(-density))
        assert generated[frozenset(np.flatnonzero(inside).tolist())] / 20_000 == pytest.approx(probability, abs=0.012)


def test_a_low_density_favours_no_point_of_a_wide_frame():
    generated = generate_focal_sets(range(3000), variables=7, focal_sets=1, density=0.02)
    assert is_uniform(Counter(point for (points,) in generated for point in points), 128)


@pytest.mark.parametrize("values", [{"structure": "free", "assignments": "all"}, {"coherence": "none"}])
def test_equal_masses_survive_being_stored(values):
    for sequence in generate_models("criteria", 5, variables=4, focal_sets=3, masses="equal", **values):
        assert all(list(component.focal_sets.values()) == [Fraction(1, 3)] * 3 for component in sequence.components)


def test_equal_masses_split_a_marginal_evenly():
    for sequence in generate_models("criteria", 5, variables=4, focal_sets=3, masses="equal", family="bayesian"):
        first, second = sequence.components
        marginal = first.marginal(second.frame.names[:2])
        for (point,), mass in second.focal_sets.items():
            assert mass == marginal.mass([point[:2]]) / 2


def test_enumerated_sets_get_generated_masses():
    generated = generate_models(
        "criteria", 105, variables=2, focal_sets=2, structure="free", assignments="all", resolution=4
    )
    assert {mass for s in generated for mass in s.components[0].focal_sets.values()} == {0.25, 0.5, 0.75}
