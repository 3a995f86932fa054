from types import SimpleNamespace

import numpy as np
import pytest

from pipeline.conjectures.standard import read_formula
from pipeline.errors import InputError
from pipeline.evaluation.axioms import at_axiom, axiom
from pipeline.model_types.verdicts import Verdicts
from pipeline.numerics.outcomes import TOO_LARGE
from pipeline.variables.batch import enumerate_statements
from tests.reference import formulas as reference


def make_random_verdicts(family, variable_count, model_count):
    statements, rng = enumerate_statements(family, variable_count), np.random.default_rng(1)
    outcomes = rng.choice([0, 1, TOO_LARGE], (model_count, statements.count), p=[0.3, 0.6, 0.1]).astype(np.uint8)
    return Verdicts(statements, outcomes == 1, {"independent": outcomes}, np.ones(model_count, bool))


@pytest.mark.parametrize("name", ["decomposition", "weak_union", "contraction", "intersection"])
def test_axiom_cases_are_its_instances_with_known_verdicts(name):
    verdicts, sample, formula = make_random_verdicts("sets", 4, 5), SimpleNamespace(names="wxyz"), read_formula(name)
    cases, statements = axiom(name, "independent", sample, verdicts), verdicts.statements
    rows = {}
    for row in range(statements.count):
        x, y, z = map(frozenset, statements.get_set_indices(row))
        rows[x, y, z] = rows[y, x, z] = row
    for model, outcomes in enumerate(verdicts.outcomes["independent"].tolist()):

        def get_verdict(relation, *sides, outcomes=outcomes):
            return {0: False, 1: True}.get(outcomes[rows[sides]])

        choices = list(reference.iter_instances(formula, 4))
        tried = [
            c
            for c in choices
            if all(reference.evaluate_expression(atom, c, get_verdict) is not None for atom in formula.atoms)
        ]
        met = [choice for choice in tried if reference.evaluate_expression(formula.premise, choice, get_verdict)]
        false = [choice for choice in met if reference.is_false(formula, choice, get_verdict)]
        assert len(choices) == 84
        assert false
        assert [part[model] for part in cases[:3]] == [len(tried), len(met), len(false)]
        assert cases.get_hit_mask()[model].sum() == len(false)
        witness = at_axiom(name)(sample, None, cases.get_hit_mask()[model].argmax()).statements
        witness_verdicts = [
            get_verdict(None, *(frozenset(map("wxyz".index, side)) for side in (s.x, s.y, s.z))) for s in witness
        ]
        assert witness_verdicts == [True] * (len(witness_verdicts) - 1) + [False]


def test_axiom_rejects_verdicts_on_elementary_statements():
    with pytest.raises(InputError, match="sets"):
        axiom("decomposition", "independent", SimpleNamespace(names="wxyz"), make_random_verdicts("elementary", 4, 1))
