import random
import re
from functools import cache
from itertools import product

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from pipeline.conjectures import evaluator
from pipeline.conjectures.classes import classify_structures, enumerate_semigraphoids
from pipeline.conjectures.evaluator import PackedVerdicts, evaluate_formula, find_first_violation, pack_bits
from pipeline.conjectures.formula import And, Atom, Formula, Or
from pipeline.conjectures.instances import count_instances, enumerate_instances
from pipeline.conjectures.standard import NAMED_FORMULAS, read_formula
from pipeline.conjectures.structures import from_integers, get_elementary_statements
from pipeline.errors import TooLarge
from pipeline.prover import derivability
from pipeline.prover.derivability import is_derivable
from pipeline.variables.batch import enumerate_statements
from tests.conjectures.strategies import formulas
from tests.reference import formulas as reference
from tests.running import ROOT


def make_key(x, y, z):
    return frozenset([frozenset(x), frozenset(y)]), frozenset(z)


def count_used_variables(instance):
    return sum(map(len, instance.values()))


def find_refuting(formula, variable_count, verdicts):
    instances = enumerate_instances(formula, variable_count)
    return evaluate_formula(instances, get_elementary_statements(variable_count), verdicts).refuted


def check_all_semigraphoids(formula):
    return not find_refuting(formula, 4, PackedVerdicts(enumerate_semigraphoids(4))).any()


@given(
    formulas() | formulas(("separated", "factorizes")),
    st.integers(2, 5),
    st.sampled_from(["elementary", "sets", "instances"]),
    st.sampled_from([0, 0, 0.1]),
    st.integers(0, 99),
)
def test_evaluation_matches_the_reference(formula, variable_count, family, unknown_fraction, seed):
    rng = np.random.default_rng(seed)
    instances = enumerate_instances(formula, variable_count)
    expected_instances = list(reference.iter_instances(formula, variable_count))
    assert len(instances) == count_instances(formula, variable_count) == len(expected_instances)

    statements = instances.statements if family == "instances" else enumerate_statements(family, variable_count)
    rows = {make_key(*statements.get_set_indices(row)): row for row in range(statements.count)}
    true_fractions = np.array([0.03, 0.5, 0.9, 0.98])[:, None]
    holds = {name: rng.random((4, statements.count)) < true_fractions for name in formula.relations or [None]}
    unknown = {name: rng.random((4, statements.count)) < unknown_fraction for name in holds}
    verdicts = {
        name: PackedVerdicts(pack_bits(holds[name]), pack_bits(unknown[name]) if unknown_fraction else None)
        for name in holds
    }
    verdicts = verdicts if formula.relations else verdicts[None]
    evaluation = evaluate_formula(instances, statements, verdicts)
    first_violations = find_first_violation(instances, statements, verdicts)

    for model, first in enumerate(first_violations):

        @cache
        def get_verdict(relation, x, y, z, model=model):
            parts = reference.list_elementary_statements(x, y, z) if family == "elementary" else [(x, y, z)]
            cells = [(model, rows[make_key(*part)]) for part in parts]
            return reference.evaluate_and(None if unknown[relation][c] else bool(holds[relation][c]) for c in cells)

        expected = reference.evaluate_formula(formula, variable_count, get_verdict)
        assert tuple(mask[model] for mask in evaluation) == expected
        assert (first >= 0) == evaluation.refuted[model]
        if first >= 0:
            values = instances.get_letter_values(first, range(variable_count))
            instance = {letter: frozenset(variables) for letter, variables in values.items()}
            violations = [other for other in expected_instances if reference.is_false(formula, other, get_verdict)]
            assert instance in violations
            assert count_used_variables(instance) == min(map(count_used_variables, violations))


def test_evaluation_does_not_depend_on_block_size(monkeypatch):
    instances = enumerate_instances(read_formula("weak_transitivity"), 4)
    arguments = instances, get_elementary_statements(4), PackedVerdicts(enumerate_semigraphoids(4)[::37])
    expected = evaluate_formula(*arguments)
    expected_violations = find_first_violation(*arguments)
    assert 0 < expected.refuted.sum() < len(expected.refuted)
    monkeypatch.setattr(evaluator, "_TABLE_WORDS", 100)
    monkeypatch.setattr(evaluator, "_OPERAND_WORDS", 7)
    assert np.array_equal(evaluate_formula(*arguments), expected)
    assert np.array_equal(find_first_violation(*arguments), expected_violations)


def test_formula_on_single_variables_supports_more_than_64_variables():
    instances = enumerate_instances(read_formula("not a _|_ b"), 70)
    holds = np.array([[instances.statements.get_set_indices(row) == [[3], [69], []] for row in range(70 * 69 // 2)]])
    (first,) = find_first_violation(instances, instances.statements, PackedVerdicts(pack_bits(holds)))
    assert instances.get_letter_values(first, range(70)) == {"a": [3], "b": [69]}


def test_too_many_instances_raise_too_large():
    with pytest.raises(TooLarge, match="instances of the formula on 70 variables"):
        enumerate_instances(read_formula("a _|_ b | C"), 70)


@given(formulas())
def test_formula_is_derivable_exactly_when_no_semigraphoid_refutes_it(formula):
    assume(len(formula.letters) <= 4)
    assert is_derivable(formula) == check_all_semigraphoids(formula)


@given(formulas(("separated", "factorizes")))
def test_named_relations_are_separate_semigraphoids(formula):
    assume(len(formula.letters) <= 3)
    first, second = np.array(list(product(enumerate_semigraphoids(3), repeat=2))).swapaxes(0, 1)
    verdicts = {"separated": PackedVerdicts(first), "factorizes": PackedVerdicts(second)}
    assert is_derivable(formula) == (not find_refuting(formula, 3, verdicts).any())


def test_derivability_with_many_premises_matches_all_semigraphoids():
    """Random formulas are rarely derivable. With four premises and two alternative conclusions, many are."""
    rng = random.Random(1)
    statements = enumerate_statements("sets", 4)
    sides = (statements.get_set_indices(row) for row in range(statements.count))
    atoms = [Atom(*(tuple("abcd"[v] for v in side) for side in statement)) for statement in sides]
    derivable_count = 0
    for _ in range(150):
        formula = Formula(And(tuple(rng.sample(atoms, 4))), Or(tuple(rng.sample(atoms, 2))))
        assert is_derivable(formula) == check_all_semigraphoids(formula)
        derivable_count += is_derivable(formula)
    assert 30 < derivable_count < 120


def test_only_the_semigraphoid_rules_are_derivable_among_standard_formulas():
    derivable = [name for name in NAMED_FORMULAS if is_derivable(read_formula(name))]
    assert derivable == ["decomposition", "weak_union", "contraction", "S1", "S2"]


def test_derivation_search_returns_none_at_its_step_limit(monkeypatch):
    chain = "a _|_ b and a _|_ c | b and a _|_ d | b, c and a _|_ e | b, c, d and a _|_ f | b, c, d, e"
    assert is_derivable(read_formula(f"{chain} => a _|_ b, c, d, e, f"))
    assert is_derivable(read_formula("a,b,c,d,e,f,g,h,i,j,k,l,m _|_ n,o,p,q,r,s,t,u,v,w,x,y,z => a _|_ z")) is None
    monkeypatch.setattr(derivability, "MAX_STEPS", 10)
    assert is_derivable(read_formula(f"{chain} => a _|_ f")) is None


def test_classes_match_the_axioms_on_sets():
    structures = np.concatenate([enumerate_semigraphoids(4), from_integers(np.arange(0, 2**24, 4099), 4)])
    classes = classify_structures(structures, 4)
    expected = np.ones(len(structures), bool)
    for name, axiom in ("semigraphoid", "contraction"), ("graphoid", "intersection"), ("compositional", "composition"):
        expected &= ~find_refuting(read_formula(axiom), 4, PackedVerdicts(structures))
        assert np.array_equal(classes[name], expected)


def test_manual_lists_every_named_formula():
    section = (ROOT / "docs/conjectures.md").read_text(encoding="utf-8").partition("## Named formulas")[2]
    assert dict(re.findall(r"^(\w+)  +(.*)$", section, re.M)) == NAMED_FORMULAS
