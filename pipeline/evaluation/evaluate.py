"""Evaluation of a study on a range of models, which gives table rows and aggregates."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from pipeline.errors import InputError, format_suggestion
from pipeline.evaluation.aggregates import STATUSES
from pipeline.evaluation.batching import BatchResult, ModelSource, map_batches
from pipeline.evaluation.counting import OK, BatchCounts, ShardAggregates
from pipeline.evaluation.findings import Cases, Findings, Sample
from pipeline.evaluation.rows import build_model_rows, build_statement_rows
from pipeline.evaluation.setting import Setting
from pipeline.evaluation.signatures import build_signature_columns
from pipeline.evaluation.study import Study
from pipeline.evaluation.tables import list_stored_tables
from pipeline.model_types.interface import ModelBatch

# A batch is this small only if its models are slow to evaluate. Building all its rows then costs less than
# evaluating one of its models again as an example.
_MAX_SLOW_BATCH_MODELS = 32


class RowBatch(NamedTuple):
    """The rows of a range of models, by table name."""

    numbers: range
    rows: dict[str, pa.RecordBatch]


def _validate_findings(study: Study, findings: Any, model_count: int) -> None:
    if not isinstance(findings, Findings):
        raise InputError(f"examine must return Findings, not {type(findings).__name__}")
    if study.has_statements != (findings.verdicts is not None):
        raise InputError("Findings must have verdicts if the study's keys derive from StatementKeys, and only then")

    def validate_entry(what: str, name: str, declared: list[str], values: Any) -> None:
        if name not in declared:
            raise InputError(f"the study declares no {what} {name!r}{format_suggestion(str(name), declared)}")
        if getattr(values, "shape", None) != (model_count,):
            raise InputError(f"the {what} {name!r} must be an array with the models as its first axis")

    claims, columns = [claim.name for claim in study.claims], [column.name for column in study.columns]
    for name, cases in findings.cases.items():
        if not isinstance(cases, Cases):
            raise InputError(f"the claim {name!r} is a {type(cases).__name__}; use theorem(), rate() or mean()")
        validate_entry("claim", name, claims, cases.hits)
    for name, values in findings.columns.items():
        validate_entry("column", name, columns, values)


def examine_sample(study: Study, sample: Sample[Any]) -> Findings:
    """Call `study.examine`, validate its findings, and drop the claims that do not apply to the setting."""
    findings, values = study.examine(sample), {**sample.setting.generator_values, **dict(sample.keys)}
    _validate_findings(study, findings, len(sample))
    applicable = {claim.name for claim in study.claims if claim.is_applicable(values)}
    return replace(findings, cases={name: cases for name, cases in findings.cases.items() if name in applicable})


def evaluate_models(
    study: Study, source: ModelSource, numbers: range, aggregates: ShardAggregates
) -> Iterator[RowBatch]:
    """Yield the rows of the models `numbers` in order, and add them to `aggregates`. Batching affects no row.

    If the setting keeps only examples, a batch may have no rows. `ExampleRows` then supplies those of the examples.
    """
    setting, keys = source.setting, study.keys.model_validate(source.setting.study_values)

    def needs_rows(batch_numbers: range) -> bool:
        return not setting.keeps_only_examples or len(batch_numbers) <= _MAX_SLOW_BATCH_MODELS

    def examine_batch(batch_numbers: range, models: ModelBatch[Any]) -> Findings:
        findings = examine_sample(study, Sample(study.kind, setting, keys, batch_numbers, models))
        if not study.describes or not needs_rows(batch_numbers):
            return findings
        described = study.kind.describe(models.batch, findings.verdicts.statements if findings.verdicts else None)
        return replace(findings, columns={**described, **findings.columns})

    def count_statements(findings: Findings) -> int:
        return findings.verdicts.statements.count if findings.verdicts else 0

    for batch in map_batches(source, numbers, examine_batch, count_statements, study.fractions):
        if batch.models is None or batch.result is None:
            (aggregates.limited if batch.skip_reason == "too_large" else aggregates.final).models[
                batch.skip_reason
            ] += 1
            yield _build_skipped_rows(study, setting, batch)
        else:
            counts = BatchCounts(study.kind, batch.numbers, batch.models.sizes, batch.result)
            counts.add_to_aggregates(aggregates)
            if needs_rows(batch.numbers):
                yield _build_examined_rows(study, setting, batch.models, counts)
            else:
                yield RowBatch(batch.numbers, {})


class ExampleRows:
    """Collects the rows of the table `models` for the examples that the aggregates of one shard cite."""

    def __init__(self, study: Study, setting: Setting, aggregates: ShardAggregates) -> None:
        self._study = study
        self._setting = setting
        self._aggregates = aggregates
        self._rows: dict[int, pa.RecordBatch] = {}

    def _list_examples(self) -> list[int]:
        return sorted(self._aggregates.final.list_examples() | self._aggregates.limited.list_examples())

    def add_batch(self, batch: RowBatch) -> None:
        """Keep the rows of the examples in a batch that has just been added to the aggregates."""
        for number in self._list_examples() if batch.rows else ():
            if number in batch.numbers:
                self._rows[number] = batch.rows["models"].slice(number - batch.numbers.start, 1)

    def iter_rows(self) -> Iterator[pa.RecordBatch]:
        """Yield the row of each example in order. An example from a batch without rows is evaluated again."""
        source = ModelSource(self._study.kind, self._setting)
        for number in self._list_examples():
            if number not in self._rows:
                (batch,) = evaluate_models(self._study, source, range(number, number + 1), ShardAggregates())
                self._rows[number] = batch.rows["models"]
            yield self._rows[number]


def _build_skipped_rows(study: Study, setting: Setting, batch: BatchResult[Findings]) -> RowBatch:
    columns = {"status": np.array([STATUSES.index(batch.skip_reason)])}
    if batch.models:
        columns["size"] = batch.models.sizes
    return RowBatch(batch.numbers, {"models": build_model_rows(study, setting, batch.numbers, columns, batch.models)})


def _build_examined_rows(study: Study, setting: Setting, models: ModelBatch[Any], counts: BatchCounts) -> RowBatch:
    numbers, findings, zeros = counts.numbers, counts.findings, np.zeros(len(counts.numbers), np.int32)
    columns = {"status": counts.status, "size": models.sizes, **counts.statements, **findings.columns}
    for claim in study.claims:
        cases = counts.cases.get(claim.name)
        columns[claim.name], columns[f"{claim.name}_of"] = (cases.hits, cases.premise) if cases else (zeros, zeros)
    signatures = build_signature_columns(study, findings, len(models.names), counts.status == OK)
    rows = {"models": build_model_rows(study, setting, numbers, columns, models, signatures)}
    if findings.verdicts and "statements" in list_stored_tables(study, setting.keep):
        rows["statements"] = build_statement_rows(
            study, setting, numbers, models.names, findings.verdicts, counts.defined
        )
    return RowBatch(numbers, rows)
