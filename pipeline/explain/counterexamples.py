"""Evaluate a formula on models: find a false instance, shrink the model, and explain the result."""

import logging
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

from pipeline.conjectures.evaluator import PackedVerdicts, find_first_violation, pack_bits
from pipeline.conjectures.formula import Formula
from pipeline.conjectures.instances import (
    Instances,
    LetterValues,
    count_instances,
    enumerate_instances,
    format_letters,
    make_single_instance,
)
from pipeline.conjectures.structures import get_elementary_statements
from pipeline.evaluation.claims import Witness
from pipeline.evaluation.signatures import MAX_STRUCTURE_VARIABLES
from pipeline.explain.shrink import StepBudget, shrink_model
from pipeline.explain.text import explain_witness
from pipeline.model_types.interface import ModelType
from pipeline.model_types.registry import get_model_type
from pipeline.model_types.verdicts import Verdicts
from pipeline.numerics.exact_fallback import run_with_exact_fallback
from pipeline.variables.batch import StatementBatch, count_statements
from pipeline.variables.statement import Statement

_SLOW_STATEMENT_COUNT = 50_000  # if each statement needs a separate marginal


class Counterexample(NamedTuple):
    """A model that refutes a formula. `statements` are the atoms of the formula, with `letters` substituted."""

    model: Any
    formula: Formula
    relation: str | None
    letters: LetterValues
    statements: tuple[Statement, ...]

    def shrink(self, budget: StepBudget | None = None) -> "Counterexample":
        """Return a locally minimal model that still refutes the formula."""

        def find_violation(model: Any) -> Counterexample | None:
            if len(model.frame) <= MAX_STRUCTURE_VARIABLES:
                return find_counterexample(model, self.formula, self.relation)
            instance = make_single_instance(self.formula, self.letters, model.frame.names)
            return _search_instances(model, instance, instance.statements, self.relation)

        def find_witness(model: Any, statements: tuple[Statement, ...]) -> Witness | None:
            example = find_violation(model)
            return Witness(example.statements) if example else None

        smallest_model, _ = shrink_model(self.model, Witness(self.statements), find_witness, budget)
        return find_violation(smallest_model) or self

    def format_derivation(self) -> list[str]:
        """Return lines that give the letters and derive the verdict of each statement in fractions."""
        relation_text = f" for {self.relation}" if self.relation else ""
        heading = f"This model refutes “{self.formula}”{relation_text}, with {format_letters(self.letters)}."
        return [heading, "", *explain_witness(self.model, Witness(tuple(dict.fromkeys(self.statements))))]


def select_statements(formula: Formula, variable_count: int) -> StatementBatch:
    """Return the statements to check: the elementary ones or, on many variables, the formula's if those are fewer."""
    has_few_instances = count_instances(formula, variable_count) < count_statements("elementary", variable_count)
    if variable_count > MAX_STRUCTURE_VARIABLES and has_few_instances:
        return enumerate_instances(formula, variable_count).statements
    return get_elementary_statements(variable_count)


def take_first_statement(statements: StatementBatch) -> StatementBatch:
    if not statements.count:
        return statements
    return StatementBatch(statements.members[: statements.bounds[3]], statements.bounds[:4], 1)


def compute_verdicts(
    model_type: ModelType, batch: Any, statements: StatementBatch, relations: Sequence[str]
) -> Verdicts:
    """Check `statements` on a batch of models, for at least `relations`."""
    needs_algebra = any(relation.algebraic for relation in model_type.relations if relation.name in relations)
    if statements.count and not needs_algebra:
        # One algebraic check is enough to tell which models are defined.
        is_defined = model_type.check(batch, take_first_statement(statements)).defined
        return Verdicts(statements, batch.dags.separated(statements), {}, is_defined)
    if not statements.exhaustive and statements.count > _SLOW_STATEMENT_COUNT:
        _warn_once(statements.count)
    return model_type.check(batch, statements)


@cache
def _warn_once(statement_count: int) -> None:
    message = f"note: the formula needs {statement_count:,} statements of each model, which may take long"
    logging.getLogger("pipeline").warning(message)


def pack_verdicts(verdicts: Verdicts, relations: Sequence[str]) -> dict[str, PackedVerdicts]:
    packed = {}
    for relation in relations:
        is_known = verdicts.get_known_mask(relation)
        packed[relation] = PackedVerdicts(
            pack_bits(verdicts.holds[relation]), None if is_known is None else pack_bits(~is_known)
        )
    return packed


def find_counterexample(model: Any, formula: Formula, relation: str | None) -> Counterexample | None:
    """Return the false instance of `formula` with the fewest variables, or None if `model` has none."""
    variable_count = len(model.frame)
    instances = enumerate_instances(formula, variable_count)
    return _search_instances(model, instances, select_statements(formula, variable_count), relation)


def _search_instances(
    model: Any, instances: Instances, statements: StatementBatch, relation: str | None
) -> Counterexample | None:
    if not len(instances):
        return None
    model_type, formula, names = get_model_type(model), instances.formula, model.frame.names
    relations = [relation] if relation else formula.relations
    verdicts = run_with_exact_fallback(
        lambda exact: compute_verdicts(model_type, model_type.wrap_model(model, exact).batch, statements, relations)
    )
    packed = pack_verdicts(verdicts, relations)
    (index,) = find_first_violation(instances, statements, packed[relation] if relation else packed)
    if index < 0 or not verdicts.defined[0]:
        return None
    letters = instances.get_letter_values(index, names)
    return Counterexample(model, formula, relation, letters, tuple(instances.get_statements(index, names)))
