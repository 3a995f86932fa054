from itertools import combinations, product

from hypothesis import given
from hypothesis import strategies as st

from pipeline.certificates.facts import make_fact
from pipeline.prover.exact_model import ExactModel
from pipeline.prover.graph_model import GraphModel
from pipeline.prover.problem import iter_elementary_facts
from tests.prover.literal import evaluate_fact
from tests.reference import networks

RELATIONS = st.sampled_from(["factorizes", "non_interactive", "rectangular"])
POINT_SETS = st.frozensets(st.sampled_from(list(product((0, 1), repeat=3))), min_size=1)
MODELS = st.lists(st.tuples(POINT_SETS, st.integers(1, 3)), min_size=1, max_size=3).map(
    lambda sets: ExactModel.from_weighted_sets("abc", sets)
)


@given(MODELS, RELATIONS)
def test_verdicts_equal_reference_definitions(model, relation):
    for fact in [*iter_elementary_facts(relation, "abc"), make_fact(relation, "a", "bc")]:
        assert model.satisfies(fact) == evaluate_fact(model, fact)


@given(MODELS, MODELS, RELATIONS)
def test_product_has_intersection_of_structures(first, second, relation):
    product_model = first.multiply(second)
    for fact in iter_elementary_facts(relation, "abc"):
        assert product_model.satisfies(fact) == (first.satisfies(fact) and second.satisfies(fact))


@given(MODELS, st.sampled_from(["factorizes", "non_interactive"]))
def test_reported_numbers_violate_identity(model, relation):
    for violation in filter(None, map(model.find_violation, iter_elementary_facts(relation, "abc"))):
        if violation.missing_point:
            assert violation.missing_point not in violation.points
        else:
            xyz, z, xz, yz = violation.numbers
            assert xyz * z != xz * yz


@given(st.frozensets(st.sampled_from(list(combinations("abcde", 2)))))
def test_separation_equals_reference_definition(edges):
    graph = GraphModel({node: node for node in "abcde"}, edges)
    for fact in iter_elementary_facts("separated", "abcde"):
        assert graph.satisfies(fact) == networks.is_separated(list(edges), *map(set, fact[1:]))
