"""The result of each claim in each setting, as `pipeline status --format` prints it."""

import json
import logging
import math
from collections.abc import Iterator
from typing import Any, TextIO

from pipeline.report import sentences
from pipeline.report.latex_tables import iter_latex_lines
from pipeline.report.rows import print_rows
from pipeline.results.experiment import Experiment, Results
from pipeline.results.findings import compute_findings_by_setting

FORMATS = ("table", "csv", "json", "latex")
_CLAIM_COLUMNS = ("experiment", "setting", "claim", "kind", "text", "condition", "cases")
_RESULT_COLUMNS = ("tried", "premise", "hits", "models", "rate", "low", "high", "exact", "result", "finished")
_COLUMNS = _CLAIM_COLUMNS + _RESULT_COLUMNS

logger = logging.getLogger("pipeline")


def _iter_records(experiment: Experiment) -> Iterator[dict[str, Any]]:
    """Yield a record for each claim in each setting that meets its condition. `values` omits keys without effect."""
    stop_reasons = experiment.stop_reasons
    for claim in experiment.claims:
        for index, finding in enumerate(compute_findings_by_setting(experiment, claim)):
            if not finding.tried and not claim.is_applicable(experiment.record.settings[index].values):
                continue
            claim_cells = experiment.name, index, claim.name, claim.kind, claim.text, claim.condition, claim.cases
            hits = finding.hits if claim.kind == "measure" else int(finding.hits)
            counts = finding.tried, finding.premise, hits, finding.models
            estimate = (None if math.isnan(value) else value for value in (finding.rate, finding.low, finding.high))
            is_exact = finding.exact and finding.premise > 0
            is_finished = index not in experiment.missing_counts
            cells = *claim_cells, *counts, *estimate, is_exact, finding.result, is_finished
            values = {key: value for key, value in experiment.settings[index].items() if value is not None}
            stop_cells = {"stopped_by": stop_reasons[index]} if stop_reasons[index] else {}
            yield dict(zip(_COLUMNS, cells)) | stop_cells | {"values": values}


def _print_csv(records: list[dict[str, Any]], output: TextIO) -> None:
    keys = list(dict.fromkeys(key for record in records for key in record["values"]))
    columns = [*_COLUMNS, *["stopped_by"] * any("stopped_by" in record for record in records)]
    headers = [*columns, *(f"values.{key}" if key in columns else key for key in keys)]
    rows = ((*map(record.get, columns), *map(record["values"].get, keys)) for record in records)
    print_rows(headers, rows, "csv", output)


def print_claims(results: Results, output_format: str, output: TextIO) -> None:
    """Print the claims as CSV, JSON or LaTeX. For CSV and JSON, caveats are logged so that `output` is only data."""
    for message in results.describe_unrecorded_experiments():
        logger.warning("note: %s", message)
    if output_format == "latex":
        print(*iter_latex_lines(results), sep="\n", file=output)
        return
    for name, experiment in results.items():
        for message in (*experiment.list_caveats(), *sentences.describe_excluded_models(experiment)):
            logger.warning("note: %s: %s", name, message)
    records = [record for experiment in results.values() for record in _iter_records(experiment)]
    if output_format == "csv":
        _print_csv(records, output)
    else:
        print("[" + ",\n ".join(json.dumps(record, ensure_ascii=False) for record in records) + "]", file=output)
