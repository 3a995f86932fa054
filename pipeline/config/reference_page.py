"""The reference page on config keys, studies and columns, generated from their definitions."""

from collections.abc import Iterable, Sequence

from pydantic import BaseModel

from pipeline.config.schema import ExperimentOptions
from pipeline.evaluation.study import Study
from pipeline.evaluation.tables import (
    ADDRESS,
    DEFINITION,
    HOLDS,
    MODEL_COLUMNS,
    ROUNDED,
    SIGNATURE,
    list_verdict_columns,
)
from pipeline.model_types.interface import Column
from pipeline.model_types.registry import MODEL_TYPES
from pipeline.studies import STUDIES

_KEY_HEADERS = ("key", "default", "meaning")
_CLAIM_HEADERS = ("claim", "kind", "says", "counted over", "needs")
_COLUMN_NOTES = """\
The table `models` also has a column for each config key, which is null where the key has no effect. Each claim has
two columns. `NAME` counts its hits: the violations of a theorem, the events of a question, or the sum of a measure's
values. `NAME_of` counts the cases that met its premise.

A study with the key `statements` also writes the table `statements`. Its columns are `setting`, `model`, the texts
`x`, `y` and `z`, and the verdicts. Such a study adds these columns to `models`, the last two once for each relation:
"""


def render_reference_page() -> str:
    """Return the page as Markdown."""
    lines = ["# Studies", "", "`pipeline studies` prints this page.", "", "## Every experiment", ""]
    lines += _format_table(_KEY_HEADERS, _list_key_rows(ExperimentOptions))
    lines += _format_columns("models", (*ADDRESS, *MODEL_COLUMNS, DEFINITION))
    lines += [_COLUMN_NOTES, *_format_columns("models", (ROUNDED, SIGNATURE, HOLDS))]
    for model_type in MODEL_TYPES.values():
        lines += [f"## Every study of {model_type.name}", ""]
        lines += _format_table(_KEY_HEADERS, _list_key_rows(model_type.parameters))
        lines += _format_columns("models", model_type.columns)
        lines += _format_columns("statements", list_verdict_columns(model_type))
    for study in STUDIES.values():
        lines += _format_study(study)
    return "\n".join(lines)


def _format_study(study: Study) -> list[str]:
    lines = [f"## {study.name}", "", f"A study of {study.kind.name}. {study.about}", ""]
    common_rows = _list_key_rows(study.kind.parameters)
    key_rows = [row for row in _list_key_rows(study.parameters) if row not in common_rows] + _list_key_rows(study.keys)
    if key_rows:
        lines += _format_table(_KEY_HEADERS, key_rows)
    claim_rows = [
        (f"`{claim.name}`", claim.kind, claim.text, claim.cases, claim.condition or claim.needs)
        for claim in study.claims
    ]
    lines += _format_table(_CLAIM_HEADERS, claim_rows)
    if study.columns:
        lines += _format_columns("models", study.columns)
    return lines


def _list_key_rows(schema: type[BaseModel]) -> list[tuple[str, str, str]]:
    rows = []
    for name, field in schema.model_fields.items():
        has_default = not field.is_required() and field.default not in (None, [], {})
        rows.append((f"`{name}`", f"`{field.default}`" if has_default else "", field.description or ""))
    return rows


def _format_columns(table: str, columns: Iterable[Column]) -> list[str]:
    rows = [(f"`{column.name}`", column.type, column.meaning) for column in columns]
    return _format_table((f"column of `{table}`", "type", "meaning"), rows)


def _format_table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    """Return the lines of a Markdown table, followed by an empty line."""
    all_rows = (headers, ["---"] * len(headers), *rows)
    return ["| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in all_rows] + [""]
