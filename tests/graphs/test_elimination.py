from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pipeline
from pipeline.graphs.elimination import Algebra, Elimination

SIZES = np.array([2, 3, 2, 1, 2, 2])


def join_relations(relations):
    """Relations are sets of assignments, and an assignment is a set of (variable, state)."""
    rows = (frozenset().union(*chosen) for chosen in product(*relations))
    return {row for row in rows if len(dict(row)) == len(row)}


def project_out(relation, *variables):
    return {frozenset(pair for pair in row if pair[0] not in variables) for row in relation}


def apply_evidence(relation, evidence):
    return project_out({row for row in relation if evidence.items() <= row}, *evidence)


@given(st.lists(st.lists(st.integers(0, 5), min_size=1, max_size=3, unique=True), min_size=1, max_size=5), st.data())
def test_elimination_matches_direct_join_of_relations(scopes, data):
    """The factors are database relations, whose combination is the join."""
    points = [[frozenset(zip(scope, p)) for p in product(*map(range, SIZES[scope]))] for scope in scopes]
    relations = [set(rows) - data.draw(st.sets(st.sampled_from(rows), max_size=len(rows) // 2)) for rows in points]
    roles = {v: data.draw(st.sampled_from(["kept", "observed", "", ""])) for v in sorted(set().union(*scopes))}
    kept = [v for v in roles if roles[v] == "kept"]
    evidence = {v: SIZES[v] - 1 for v in roles if roles[v] == "observed"}
    expected = project_out(apply_evidence(join_relations(relations), evidence), *set(roles) - set(kept))
    assert (
        Elimination(scopes, SIZES, kept, evidence).run(Algebra(apply_evidence, join_relations, project_out), relations)
        == expected
    )


def test_evidence_makes_a_plan_cheaper():
    scopes, sizes = [[a, b] for a in range(30) for b in range(a)], np.full(30, 2)
    with pytest.raises(pipeline.TooLarge, match="keep fewer variables"):
        Elimination(scopes, sizes, [0], cell_bytes=8)
    assert Elimination(scopes, sizes, [0], dict.fromkeys(range(2, 30), 0)).plan.work == 4 + 2
