import numpy as np
import pytest

from pipeline.conjectures.classes import enumerate_semigraphoids
from pipeline.conjectures.structures import from_integers, get_elementary_statements, to_integers
from pipeline.errors import InputError, RunFailed
from pipeline.prover import bound_verification, bounds
from pipeline.prover.catalogue import CATALOGUE_LETTERS, ELEMENTARY_STATEMENTS, Catalogue, load_catalogue
from pipeline.prover.families import compute_memberships


def test_catalogue_and_census_order_the_statements_alike():
    statements = get_elementary_statements(4)
    for row, fact in enumerate(ELEMENTARY_STATEMENTS):
        assert [{CATALOGUE_LETTERS[v] for v in side} for side in statements.get_set_indices(row)] == list(fact[1:])


def test_membership_matches_the_enumerated_bounds():
    structures = np.append(bounds.list_types(bounds.list_semigraphoids()), np.arange(1000, dtype=np.int32))
    for relation, membership in compute_memberships(from_integers(structures, 4), 4).items():
        assert np.array_equal(membership.is_allowed, np.isin(structures, bounds.compute_lower_bound(relation)))
        assert np.array_equal(membership.is_excluded, ~np.isin(structures, bounds.compute_upper_bound(relation)))
        values = membership.list_values(np.arange(len(structures)))
        assert (values.count(True), values.count(False)) == (membership.is_allowed.sum(), membership.is_excluded.sum())


def test_each_family_has_exactly_the_semigraphoids_on_three_variables():
    is_semigraphoid = np.isin(np.arange(64), to_integers(enumerate_semigraphoids(3)))
    for membership in compute_memberships(from_integers(np.arange(64), 3), 3).values():
        assert np.array_equal(membership.is_allowed, is_semigraphoid)
        assert np.array_equal(membership.is_excluded, ~is_semigraphoid)


def test_verified_bounds_of_rectangular_are_equal(monkeypatch):
    monkeypatch.setattr(bound_verification, "load_catalogue", lambda: Catalogue(load_catalogue().entries[:20]))
    _, lower, upper, open_rule = bound_verification.iter_verified_bounds("rectangular")
    assert "at least 19,492 structures in 1,167 types" in lower
    assert "at most 19,492 structures in 1,167 types" in upper
    assert "no rule is open" in open_rule
    with pytest.raises(InputError, match="no bounds for the relation 'separated'"):
        next(bound_verification.iter_verified_bounds("separated"))


def test_false_rule_fails_verification(monkeypatch):
    monkeypatch.setattr(bounds, "load_proved_rules", lambda relation: ["I1"])
    with pytest.raises(RunFailed, match="is refuted, but must be proved"):
        bound_verification.prove_rules("factorizes")


def test_wrong_stored_structure_fails_verification(monkeypatch):
    entry = load_catalogue().entries[0]
    altered = entry | {"structures": [structure ^ 1 for structure in entry["structures"]]}
    monkeypatch.setattr(bound_verification, "load_catalogue", lambda: Catalogue([altered]))
    with pytest.raises(RunFailed, match="does not have its stored structure"):
        bound_verification.confirm_witnesses("factorizes")
