"""A formula as a claim of a study. The cases of the claim are the instances of the formula.

This needs verdicts on all statements over sets. Deriving those from the elementary statements would assume the
semigraphoid axioms, and so could not test them.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from pipeline.conjectures.evaluator import PackedVerdicts, count_instances_by_result, iter_blocks, pack_bits
from pipeline.conjectures.instances import Instances, enumerate_instances
from pipeline.conjectures.standard import read_formula
from pipeline.errors import InputError
from pipeline.evaluation.claims import Witness
from pipeline.evaluation.findings import Cases, Findings, Sample
from pipeline.model_types.verdicts import Verdicts
from pipeline.numerics.jit import Array
from pipeline.variables.batch import count_statements


def _list_instances(name: str, sample: Sample[Any]) -> Instances:
    return enumerate_instances(read_formula(name), len(sample.names))


def axiom(name: str, relation: str, sample: Sample[Any], verdicts: Verdicts) -> Cases:
    """Count the instances of a formula that a relation violates.

    Parameters
    ----------
    name : str
        The name of a standard formula, such as "contraction", or the text of a formula.
    relation : str
        The relation to test, such as "independent".
    sample : Sample
    verdicts : Verdicts
        The verdicts for `statements = "sets"`.

    Returns
    -------
    Cases
    """
    statements, instances, checked = verdicts.statements, _list_instances(name, sample), verdicts.checked
    if not statements.exhaustive or statements.count != count_statements("sets", instances.variable_count):
        raise InputError(f'axiom({name!r}) needs verdicts on all statements over sets; use statements = "sets"')
    if instances.formula.relations:
        raise InputError(f"the formula {name!r} names a relation; remove it, since axiom() tests {relation!r}")
    answers = PackedVerdicts(pack_bits(verdicts.holds[relation]), None if checked is None else pack_bits(~checked))

    def get_hit_mask() -> Array:
        violated = np.zeros((len(answers.holds), len(instances)), bool)
        for block in iter_blocks(instances, statements, answers):
            violated[block.models, block.instances] = block.unpack_models(block.find_violations(instances.formula)).T
        return violated

    tried, premise, violations = count_instances_by_result(instances, statements, answers)
    return Cases(tried, premise, violations, get_hit_mask)


def at_axiom(name: str) -> Callable[[Sample[Any], Findings, int], Witness]:
    """Make the `witness` function for a claim whose cases come from `axiom`.

    Parameters
    ----------
    name : str
        The formula, as for `axiom`.

    Returns
    -------
    callable
        Its `Witness` lists the premises of the violated instance, and then the conclusion.
    """

    def make_witness(sample: Sample[Any], findings: Findings, case: int) -> Witness:
        return Witness(tuple(_list_instances(name, sample).get_statements(case, sample.names)))

    return make_witness
