"""Evaluate a formula on all models of an experiment."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

from pipeline.cluster.parallel import DEFAULT_WORKER_OPTIONS, WorkerOptions, parallel_map
from pipeline.conjectures.evaluator import Evaluation, evaluate_formula
from pipeline.conjectures.formula import Formula
from pipeline.conjectures.instances import LetterValues, enumerate_instances
from pipeline.conjectures.standard import read_formula
from pipeline.errors import InputError, RunFailed, TooLarge
from pipeline.evaluation.signatures import MAX_STRUCTURE_VARIABLES
from pipeline.explain.counterexamples import Counterexample, find_counterexample, select_statements
from pipeline.numerics.jit import Array
from pipeline.prover.derivability import is_derivable
from pipeline.results.generalization import find_unsupported_rule
from pipeline.results.outcomes import Outcome, Outcomes
from pipeline.results.reader import ExperimentReader
from pipeline.results.verdicts import (
    ModelRank,
    ShardInput,
    VerdictReader,
    find_min_ranks,
    list_relations,
    list_shard_inputs,
    validate_relations,
)
from pipeline.utils.limits import DEFAULT_MEGABYTES, get_explicit_limit, limit


@dataclass(frozen=True)
class FormulaQuery:
    """A formula and the relation to evaluate it for. `relation` is None if the formula names its relations."""

    formula: Formula
    relation: str | None

    @property
    def relations(self) -> tuple[str, ...]:
        return (self.relation,) if self.relation else self.formula.relations


@dataclass
class ModelCounts:
    """The model counts of an Outcome, and the rank of the smallest refuting model."""

    models: int = 0
    premise: int = 0
    refuted: int = 0
    undecided: int = 0
    undefined: int = 0
    smallest: ModelRank | None = None

    def __add__(self, other: "ModelCounts") -> "ModelCounts":
        return ModelCounts(
            models=self.models + other.models,
            premise=self.premise + other.premise,
            refuted=self.refuted + other.refuted,
            undecided=self.undecided + other.undecided,
            undefined=self.undefined + other.undefined,
            smallest=min(filter(None, [self.smallest, other.smallest]), default=None),
        )

    def to_record(self) -> dict[str, Any]:
        """Return the JSON record for the conjecture cache. Its keys are part of the result format."""
        return {
            "models": self.models,
            "premise": self.premise,
            "refuted": self.refuted,
            "undecided": self.undecided,
            "undefined": self.undefined,
            "smallest": self.smallest and list(self.smallest),
        }

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "ModelCounts":
        return cls(
            models=record["models"],
            premise=record["premise"],
            refuted=record["refuted"],
            undecided=record["undecided"],
            undefined=record["undefined"],
            smallest=record["smallest"] and ModelRank(*record["smallest"]),
        )


def build_queries(experiment: ExperimentReader, formula: Formula, relation: str | None = None) -> list[FormulaQuery]:
    """Return a query for `relation`, or by default for each relation of the experiment."""
    validate_relations(experiment, [relation] if relation else formula.relations)
    if formula.relations and relation:
        raise InputError(f"relation {relation!r} cannot be given, because the formula names its relations")
    if formula.relations:
        return [FormulaQuery(formula, None)]
    return [FormulaQuery(formula, name) for name in ([relation] if relation else list_relations(experiment))]


def refute_formula(
    experiment: ExperimentReader,
    text: str,
    relation: str | None = None,
    workers: WorkerOptions = DEFAULT_WORKER_OPTIONS,
) -> Outcomes:
    """Evaluate a formula, given as text or by its name, on every stored model."""
    queries = build_queries(experiment, read_formula(text), relation)
    shard_inputs = list_shard_inputs(experiment)
    totals = {query: ModelCounts() for query in queries}

    def add_counts(shard_counts: dict[FormulaQuery, ModelCounts]) -> None:
        for query, counts in shard_counts.items():
            totals[query] += counts

    parallel_map(evaluate_shard, ((shard_input, queries) for shard_input in shard_inputs), workers, add_counts)
    letters = {
        query: find_letters(experiment, query, counts.smallest) for query, counts in totals.items() if counts.smallest
    }
    return build_outcomes(experiment, shard_inputs, totals, letters)


def get_counterexample_limit(experiment: ExperimentReader) -> float:
    """Return a memory limit, in megabytes, that is enough for every model that was counted as refuting."""
    shard_limits = (metadata.limit for metadata in experiment.shard_status.done.values())
    return max(DEFAULT_MEGABYTES, get_explicit_limit() or 0, experiment.record.limit, *shard_limits)


def load_counterexample(experiment: ExperimentReader, query: FormulaQuery, address: str) -> Counterexample:
    """Load a model that was counted as refuting, and find its false instance."""
    setting, index = map(int, address.split("/")[-2:])
    with limit(get_counterexample_limit(experiment)):
        example = find_counterexample(experiment.model(setting, index), query.formula, query.relation)
    if example is None:
        raise RunFailed(
            f"the stored verdicts of the model {address} refute the formula, but its recomputed verdicts do not. "
            "If an earlier release stored them, run the config in a new directory; otherwise please report this"
        )
    return example


def find_letters(experiment: ExperimentReader, query: FormulaQuery, rank: ModelRank) -> LetterValues:
    return load_counterexample(experiment, query, rank.format_address(experiment.name)).letters


def build_outcomes(
    experiment: ExperimentReader,
    shard_inputs: Iterable[ShardInput],
    totals: dict[FormulaQuery, ModelCounts],
    letters: dict[FormulaQuery, LetterValues],
) -> Outcomes:
    """Return the outcomes of the queries in `totals`, which all have the same formula."""
    formula = next(iter(totals)).formula
    variable_counts = [setting.variable_count or 0 for setting in experiment.record.settings]
    variable_counts += [shard_input.variable_count for shard_input in shard_inputs]
    by_relation = {
        query.relation: Outcome(
            relation=query.relation,
            models=counts.models,
            premise=counts.premise,
            refuted=counts.refuted,
            address=counts.smallest.format_address(experiment.name) if counts.smallest else None,
            letters=letters.get(query),
            semigraphoid=is_derivable(formula),
            undecided=counts.undecided,
            undefined=counts.undefined,
            _formula=formula,
            _unsupported_rule=find_unsupported_rule(experiment, query.relations),
        )
        for query, counts in totals.items()
    }
    return Outcomes(formula, max(variable_counts), by_relation)


def evaluate_shard(shard_input: ShardInput, queries: Sequence[FormulaQuery]) -> dict[FormulaQuery, ModelCounts]:
    """Return the counts of each query on one shard."""
    # On few variables all formulas use the elementary statements, so they share one pass over the shard.
    shares_statements = shard_input.variable_count <= MAX_STRUCTURE_VARIABLES
    query_groups: dict[Formula | None, list[FormulaQuery]] = {}
    for query in queries:
        query_groups.setdefault(None if shares_statements else query.formula, []).append(query)
    counts: dict[FormulaQuery, ModelCounts] = {}
    with limit(shard_input.formula_limit):
        for group in query_groups.values():
            counts |= _evaluate_in_one_pass(shard_input, group)
    return counts


def _evaluate_in_one_pass(shard_input: ShardInput, queries: list[FormulaQuery]) -> dict[FormulaQuery, ModelCounts]:
    relations = list(dict.fromkeys(name for query in queries for name in query.relations))
    reader = VerdictReader(shard_input, relations)
    get_statements = cache(partial(select_statements, queries[0].formula, shard_input.variable_count))
    totals = {query: ModelCounts() for query in queries}
    for chunk in reader.iter_chunks(get_statements):
        deduplicate = cache(chunk.deduplicate)
        for query in queries:
            try:
                instances = enumerate_instances(query.formula, shard_input.variable_count)
                verdicts, codes = deduplicate(query.relations)
                evaluation = evaluate_formula(
                    instances, get_statements(), verdicts[query.relation] if query.relation else verdicts
                )
            except TooLarge:
                totals[query].undecided += len(chunk.ranks)
            else:
                totals[query] += _count_models(evaluation, codes, chunk.ranks)
    skipped = ModelCounts(undecided=reader.too_large_count, undefined=reader.undefined_count)
    return {query: counts + skipped for query, counts in totals.items()}


def _count_models(evaluation: Evaluation, codes: Array, ranks: Array) -> ModelCounts:
    """Count models from an evaluation of their distinct verdicts. `codes` is each model's index in `evaluation`."""
    frequencies = np.bincount(codes)
    is_decided = ~evaluation.undecided
    counts = ModelCounts(
        models=int(frequencies[is_decided].sum()),
        premise=int(frequencies[is_decided & evaluation.premise].sum()),
        refuted=int(frequencies[evaluation.refuted].sum()),
        undecided=int(frequencies[evaluation.undecided].sum()),
    )
    if counts.refuted:
        refuting_ranks = ranks[evaluation.refuted[codes]]
        (smallest,) = find_min_ranks(refuting_ranks, np.zeros(len(refuting_ranks), int), 1).tolist()
        counts.smallest = ModelRank(*smallest)
    return counts
