"""The search for structures, and the shipped witnesses, which the reference definitions confirm in fractions."""

from fractions import Fraction

import numpy as np
import pytest

import pipeline
from pipeline.conjectures.classes import check_formulas, enumerate_probabilistic_structures
from pipeline.conjectures.evaluator import pack_bits
from pipeline.conjectures.structures import compute_closure, compute_types, get_elementary_statements, to_integers
from pipeline.errors import InputError
from pipeline.execution import structure_search
from pipeline.execution.structure_search import RULES
from pipeline.prover.bounds import compute_lower_bound
from pipeline.prover.evolution import run_evolution
from pipeline.prover.mutations import CRITERIA, MUTATIONS, VARIABLE_NAMES, Population, compute_assignment_structures
from tests.reference import belief
from tests.running import ROOT

DEFINITIONS = {"factorizes": belief.factorizes, "non_interactive": belief.is_non_interactive_by_combining}
WITNESS_DIRECTORY = ROOT / "data/structures"


def compute_reference_structure(m, criterion):
    masses = {
        frozenset(frozenset(zip(m.frame, point)) for point in points): Fraction(mass)
        for points, mass in m.list_focal_sets()
    }
    reference = belief.Mass(dict(m.frame), masses)
    statements = (get_elementary_statements(4).get_statement(row, VARIABLE_NAMES) for row in range(24))
    return pack_bits(np.array([[DEFINITIONS[criterion](reference, s.x, s.y, s.z) for s in statements]]))


def count_types(structures):
    return len(set(to_integers(compute_types(structures, 4))))


def test_mutated_assignments_have_the_reference_structures():
    rng = np.random.default_rng(0)
    focal_sets = [([(0, 0, 0, 0), (1, 2, 0, 1)], "1/3"), ([(0, 2, 1, 1)], "2/3")]
    assignments = [pipeline.Assignment(dict.fromkeys(VARIABLE_NAMES, 3), focal_sets)] * 8
    original = Population.from_assignments(assignments, 3)
    for mutation in MUTATIONS:
        population = Population.from_assignments(assignments, 3)
        for _ in range(3):
            mutation(population, rng)
        population.flat[0, ~population.find_used_slots().any(axis=1)] = 1
        assert not all(map(np.array_equal, population, original)), mutation
        for criterion, structures in zip(CRITERIA, population.compute_structures()):
            assert np.array_equal(structures[:1], compute_reference_structure(population.get_assignment(0), criterion))


def test_evolution_finds_non_probabilistic_structures():
    assignments = run_evolution([], 2, 40, np.random.default_rng(0))
    assert assignments
    for m in assignments:
        assert not check_formulas(compute_assignment_structures(m), 4, RULES).all()


def test_search_command_starts_from_stored_models_and_writes_witnesses(census, invoke, tmp_path):
    arguments = "search", census.store.url, "--states", 2, "--changes", 0, "--from-scratch", "--to", tmp_path
    output = invoke(*arguments).stdout
    assert "with the experiment sets: factorizes 18,571, non_interactive 18,571" in output
    assert "with all single sets on 2 states: factorizes 18,571" in output
    assert len(list(tmp_path.iterdir())) == 6
    with pytest.raises(InputError, match="not an empty directory"):
        invoke(*arguments)


def test_sat_search_alone_matches_the_census_of_all_sets(invoke):
    output = invoke("search", "--states", 2, "--changes", 0, "--from-scratch").stdout
    assert "with all single sets on 2 states: factorizes 18,571" in output


def test_search_starts_from_the_lower_bounds_of_the_catalogue(monkeypatch):
    monkeypatch.setattr(structure_search, "_shrink_witness", lambda m, criterion: m)
    witnesses = structure_search.search_structures([], structure_search.SearchOptions(2, 1000, 0), log=lambda _: None)
    for criterion in CRITERIA:
        assert np.array_equal(
            to_integers(witnesses.compute_allowed_structures(criterion)), compute_lower_bound(criterion)
        )


@pytest.mark.parametrize(
    ("criterion", "witness_count", "structure_count", "type_count", "violated_rules"),
    [("factorizes", 51, 19_702, 1_181, "E3 E4 E5 I1 I14"), ("non_interactive", 43, 19_636, 1_175, "E3 E4 E5 I1")],
)
def test_shipped_witnesses_give_the_lower_bounds(criterion, witness_count, structure_count, type_count, violated_rules):
    paths = sorted(path for name in ("both", criterion) for path in WITNESS_DIRECTORY.glob(f"*-{name}.json"))
    joints = [pipeline.read_model(path).joint() for path in paths]
    structures = np.concatenate([compute_reference_structure(m, criterion) for m in joints])
    assert count_types(structures) == len(structures) == witness_count
    assert not check_formulas(structures, 4, RULES).any()
    closure = compute_closure(np.concatenate([structures, enumerate_probabilistic_structures(4)]), 4)
    assert len(closure) == structure_count
    assert count_types(closure) == type_count
    assert [name for name in RULES if not check_formulas(structures, 4, [name]).all()] == violated_rules.split()


def test_product_of_two_models_has_the_intersection_of_their_structures():
    first, second = (pipeline.read_model(WITNESS_DIRECTORY / f"{n}-factorizes.json").joint() for n in ("07", "22"))
    focal_sets = [
        ([[2 * int(s) + int(t) for s, t in zip(p, q)] for p in a for q in b], mass_a * mass_b)
        for a, mass_a in first.list_focal_sets()
        for b, mass_b in second.list_focal_sets()
    ]
    structures = compute_assignment_structures(pipeline.Assignment(dict.fromkeys(VARIABLE_NAMES, 4), focal_sets))
    assert structures.any()
    assert np.array_equal(structures, compute_assignment_structures(first) & compute_assignment_structures(second))
