"""Stored models as examples of a claim, of the verdicts of a statement, or of a disagreement between relations."""

from typing import Any, NamedTuple

from pipeline.errors import InputError, format_suggestion
from pipeline.evaluation.claims import Witness
from pipeline.evaluation.counting import ShardAggregates
from pipeline.evaluation.evaluate import evaluate_models
from pipeline.evaluation.study import Study
from pipeline.explain.shrink import StepBudget, WitnessFinder, make_verdict_finder, shrink_model
from pipeline.explain.witnesses import ModelLocation, find_first_disagreement, find_first_hit, make_claim_finder
from pipeline.results.reader import ExperimentReader
from pipeline.studies import STUDIES
from pipeline.variables.statement import Statement


class Example(NamedTuple):
    """A model and a witness in it. `find` searches a smaller model for an equivalent witness."""

    model: Any
    witness: Witness
    find: WitnessFinder

    def shrink(self, budget: StepBudget | None = None) -> "Example":
        return Example(*shrink_model(self.model, self.witness, self.find, budget), self.find)


def get_builtin_study(experiment: ExperimentReader) -> Study | None:
    """Return the study of `experiment`, or None if it is user-defined. Stored source code is never executed."""
    return None if experiment.record.fingerprint else STUDIES.get(experiment.study)


def make_statement_example(model: Any, statement: Statement) -> Example:
    return Example(model, Witness((statement,)), make_verdict_finder(model, (statement,)))


def find_disagreement_example(experiment: ExperimentReader, setting: int, index: int, model: Any) -> Example | None:
    """Return the first statement on which the relations of `model` disagree, or None."""
    witness = find_first_disagreement(model, ModelLocation(experiment.record.load_setting(setting), index))
    return make_statement_example(model, witness.statements[0]) if witness else None


def find_claim_example(
    experiment: ExperimentReader, setting: int, index: int, model: Any, study: Study, name: str
) -> Example | None:
    """Return the first hit of the claim `name` in `model`, or None."""
    claims = {claim.name: claim for claim in study.claims}
    if name not in claims:
        raise InputError(f"the study {study.name!r} has no claim {name!r}{format_suggestion(name, claims)}")
    location = ModelLocation(experiment.record.load_setting(setting), index)
    witness = find_first_hit(study, claims[name], model, location)
    return (
        Example(model, witness, make_claim_finder(study, claims[name], model, location, witness)) if witness else None
    )


def list_hit_claims(experiment: ExperimentReader, setting: int, index: int, study: Study | None = None) -> list[str]:
    """Return the names of the claims that have a hit in a model.

    A model without a stored row is evaluated again. That needs `study` if it is user-defined, or the result is empty.
    """
    claim_names = [claim.name for claim in experiment.claims]
    for shard in experiment.iter_shards():
        if shard.setting.number == setting and index in shard.metadata.shard.numbers:
            table = shard.read_table("models", ["model", *claim_names])
            numbers = table["model"].to_pylist()
            if index in numbers:
                (row,) = table.slice(numbers.index(index), 1).to_pylist()
            elif study := study or get_builtin_study(experiment):
                (batch,) = evaluate_models(study, shard.open_model_source(), range(index, index + 1), ShardAggregates())
                (row,) = batch.rows["models"].to_pylist()
            else:
                return []
            return [name for name in claim_names if row.get(name)]
    return []
