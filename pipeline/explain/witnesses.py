"""Finding the witness of a claim in one stored model, whose row has only counts."""

from collections.abc import Mapping
from dataclasses import dataclass
from inspect import unwrap
from typing import Any

import numpy as np

from pipeline.evaluation.claims import Claim, Witness, at_statement
from pipeline.evaluation.evaluate import examine_sample
from pipeline.evaluation.findings import Findings, Sample
from pipeline.evaluation.setting import Setting
from pipeline.evaluation.study import Study
from pipeline.explain.shrink import WitnessFinder, make_verdict_finder
from pipeline.generators.statements import choose_statements
from pipeline.model_types.registry import get_model_type
from pipeline.numerics.exact_fallback import run_with_exact_fallback
from pipeline.variables.batch import StatementBatch
from pipeline.variables.statement import Statement


@dataclass(frozen=True)
class ModelLocation:
    """A model's setting and index. They determine the statements and random numbers that its study used."""

    setting: Setting
    model_index: int


def find_first_disagreement(model: Any, location: ModelLocation) -> Witness | None:
    """Return the first disagreement among the statements that the run checked on `model`, stored or not."""
    kind, choice = get_model_type(model), location.setting.study_values.get("statements", "elementary")

    def find_disagreement(exact: bool) -> Witness | None:
        batch = kind.wrap_model(model, exact).batch
        verdicts = kind.check(
            batch, choose_statements(choice, batch.dags, location.setting.stream_seed, location.model_index)
        )
        mask = kind.find_disagreements(verdicts.holds) & (True if verdicts.checked is None else verdicts.checked)
        rows = np.flatnonzero(mask)
        return Witness((verdicts.statements.get_statement(rows[0], model.frame.names),)) if len(rows) else None

    return run_with_exact_fallback(find_disagreement)


def _examine_model(
    study: Study, model: Any, location: ModelLocation, other_keys: Mapping[str, Any], exact: bool
) -> tuple[Sample[Any], Findings]:
    keys = study.keys.model_validate(location.setting.study_values).model_copy(update=other_keys)
    models = study.kind.wrap_model(model, exact or study.fractions)
    sample = Sample(study.kind, location.setting, keys, range(location.model_index, location.model_index + 1), models)
    return sample, examine_sample(study, sample)


def find_first_hit(
    study: Study, claim: Claim, model: Any, location: ModelLocation, **other_keys: Any
) -> Witness | None:
    """Return a witness of the first case in which `model` hits `claim`, computed by the study's `examine`."""
    sample, findings = run_with_exact_fallback(lambda exact: _examine_model(study, model, location, other_keys, exact))
    cases, defined = findings.cases.get(claim.name), findings.defined
    if cases is None or not cases.hits[0] or (defined is not None and not defined[0]):
        return None
    case = int(np.flatnonzero(cases.get_hit_mask()[0])[0])

    def format_lines() -> list[str]:
        """Use fractions only on demand, because shrinking creates many witnesses and displays one."""
        witness_lines = claim.witness(*_examine_model(study, model, location, other_keys, True), case).lines()
        value = f"Its value here is {cases.hits[0] / cases.premise[0]:.15g}."
        return [*[value] * (claim.kind == "measure"), *witness_lines]

    return Witness(claim.witness(sample, findings, case).statements, format_lines)


def make_claim_finder(
    study: Study, claim: Claim, model: Any, location: ModelLocation, witness: Witness
) -> WitnessFinder:
    """Return a finder of `claim` in smaller models. A hit at one statement must also keep all its verdicts."""
    find_same_verdicts = make_verdict_finder(model, witness.statements)

    def find_witness(smaller: Any, remaining: tuple[Statement, ...]) -> Witness | None:
        study.accept(smaller)
        if unwrap(claim.witness) is not at_statement:
            return find_first_hit(study, claim, smaller, location)
        if not find_same_verdicts(smaller, remaining):
            return None
        return find_first_hit(
            study, claim, smaller, location, statements=StatementBatch.from_statements(remaining, smaller.frame.index)
        )

    return find_witness
