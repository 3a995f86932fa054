from itertools import combinations

import numpy as np
import pytest

import pipeline
from pipeline.certificates.checker import check_certificate, parse_certificate
from pipeline.conjectures.standard import PROBABILISTIC_RULES, STRUCTURAL_RULES
from pipeline.prover.bounds import (
    CLASSIFIED_RELATIONS,
    compute_closures,
    compute_lower_bound,
    compute_upper_bound,
    filter_structures,
    format_rule,
    list_open_rules,
    list_semigraphoids,
    list_types,
    load_proved_rules,
    permute_structures,
)
from pipeline.prover.catalogue import ELEMENTARY_STATEMENTS, STORED_RELATIONS, compute_structure, load_catalogue
from pipeline.prover.classification import derive_rules
from pipeline.prover.exact_model import ExactModel
from tests.prover.literal import evaluate_fact

MAX_REFERENCE_POINTS = 100  # the reference definitions take several seconds on each larger witness
BOUNDS = {
    "independent": (18_478, 18_478),
    "rectangular": (19_492, 19_492),
    "factorizes": (19_702, 21_004),
    "non_interactive": (19_884, 22_504),
}
# The table in docs/findings.md: (b, d, size of the set of states of c) maps to the weights for a = 0 and a = 1.
E1_WEIGHTS = {
    (0, 1, 1): (0, 5),
    (0, 1, 2): (3, 0),
    (0, 1, 4): (58, 58),
    (1, 1, 1): (5, 0),
    (1, 1, 2): (0, 3),
    (1, 1, 4): (9, 9),
    (1, 0, 2): (174, 162),
}


def list_irreducible_indexes(relation):
    return [index for index, entry in enumerate(load_catalogue().entries) if relation in entry.get("irreducible", ())]


def test_published_counts_of_structures():
    structural = filter_structures(list_semigraphoids(), STRUCTURAL_RULES)
    assert (len(list_semigraphoids()), len(structural)) == (26_424, 22_108)
    assert np.array_equal(filter_structures(structural, PROBABILISTIC_RULES), compute_lower_bound("independent"))
    assert len(list_irreducible_indexes("independent")) == 13
    assert len(list_types(compute_lower_bound("rectangular"))) == 1_167


@pytest.mark.parametrize("relation", CLASSIFIED_RELATIONS)
def test_bounds_have_documented_sizes(relation):
    assert (len(compute_lower_bound(relation)), len(compute_upper_bound(relation))) == BOUNDS[relation]
    assert np.isin(compute_lower_bound(relation), compute_upper_bound(relation)).all()


@pytest.mark.parametrize("relation", CLASSIFIED_RELATIONS)
def test_lower_bound_follows_from_confirmed_witnesses(relation):
    structures = []
    for model in map(load_catalogue().load_model, list_irreducible_indexes(relation)):
        assert model.is_bayesian or relation != "independent"
        evaluate = evaluate_fact if model.point_count <= MAX_REFERENCE_POINTS else ExactModel.satisfies
        verdicts = [evaluate(model, fact.with_relation(relation)) for fact in ELEMENTARY_STATEMENTS]
        structures.append(sum(verdict << bit for bit, verdict in enumerate(verdicts)))
    family = np.append(permute_structures(np.array(structures)), 2**24 - 1)
    types = list_types(compute_lower_bound(relation))
    assert np.array_equal(compute_closures(types, family), types)


@pytest.mark.parametrize("relation", CLASSIFIED_RELATIONS)
def test_every_rule_of_upper_bound_has_valid_certificate(relation):
    for rule in load_proved_rules(relation):
        decision = pipeline.decide_formula(rule, relation, timeout=300)[relation]
        assert decision.result == "proved", rule
        check_certificate(parse_certificate(decision.certificate))


def test_catalogue_stores_true_structures():
    """Check every model with several focal sets, every irreducible one, and a seeded sample of the others."""
    catalogue = load_catalogue()
    is_sampled = np.random.default_rng(0).random(len(catalogue.entries)) < 0.03
    for index, entry in enumerate(catalogue.entries):
        if is_sampled[index] or "irreducible" in entry or (len(entry["sets"]) > 1 and not catalogue.is_bayesian[index]):
            model = catalogue.load_model(index)
            assert [compute_structure(model, relation) for relation in STORED_RELATIONS] == entry["structures"]


def test_derived_rules_equal_stored_rules():
    assert derive_rules("rectangular", timeout=300) == load_proved_rules("rectangular")


def test_criteria_allow_different_structures():
    assert len(np.setdiff1d(compute_lower_bound("non_interactive"), compute_upper_bound("factorizes"))) == 158


def list_non_interactive_statements(model):
    facts = [fact for fact in ELEMENTARY_STATEMENTS if evaluate_fact(model, fact.with_relation("non_interactive"))]
    return ["|".join("".join(sorted(part)) for part in (fact.x | fact.y, fact.z)) for fact in facts]


def test_documented_binary_model_violates_i7_for_non_interactivity():
    weights = {"0000": 2, "0001": 1, "0011": 1, "0001 0101": 2, "0011 1011": 2, "0011 0111 1011 1111": 2}
    weighted_sets = [(map(tuple, points.split()), weight) for points, weight in weights.items()]
    model = ExactModel.from_weighted_sets("abcd", weighted_sets)
    assert list_non_interactive_statements(model) == ["ab|d", "ad|c", "ad|bc", "bc|", "bc|a"]


def test_documented_model_is_non_interactive_for_exactly_the_premises_of_e1():
    weighted_sets = [
        ([(a, b, c, d) for c in states], weight)
        for (b, d, size), weights in E1_WEIGHTS.items()
        for a, weight in enumerate(weights)
        for states in combinations(range(4), size)
        if weight
    ]
    model = ExactModel.from_weighted_sets("abcd", weighted_sets)
    assert (len(model.weights), sum(model.weights.values())) == (36, 2_226)
    assert list_non_interactive_statements(model) == ["ab|c", "ac|d", "ad|b"]


@pytest.mark.parametrize(
    ("relation", "violated_rules"),
    [("factorizes", "E3 E4 E5 I1 I14"), ("non_interactive", "E1 E3 E4 E5 I1 I2 I5 I7 I9 I11 I15")],
)
def test_witnesses_violate_documented_rules(relation, violated_rules):
    lower_bound = compute_lower_bound(relation)
    names = [*STRUCTURAL_RULES, *PROBABILISTIC_RULES]
    assert [name for name in names if len(filter_structures(lower_bound, [name])) < len(lower_bound)] == (
        violated_rules.split()
    )


@pytest.mark.parametrize(
    ("relation", "rule"),
    [
        ("factorizes", "a _|_ b | d and a _|_ c | d and a _|_ d | b and b _|_ c | a => a _|_ c | b"),
        ("non_interactive", "a _|_ b | c and a _|_ b | d and a _|_ c | d and a _|_ d | b => a _|_ c | b"),
    ],
)
def test_smallest_open_rule_is_as_documented(relation, rule):
    assert format_rule(*list_open_rules(relation, compute_upper_bound(relation))[0]) == rule
