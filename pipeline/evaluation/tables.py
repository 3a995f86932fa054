"""The columns of a study's tables. Each table has one schema, whatever the setting."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import pyarrow as pa

from pipeline.errors import InputError
from pipeline.evaluation.arrow import TEXT
from pipeline.evaluation.signatures import MAX_STRUCTURE_VARIABLES
from pipeline.evaluation.study import Study
from pipeline.model_types.interface import Column, ModelType

ADDRESS = (
    Column("setting", "int32", "the setting's number"),
    Column("model", "int64", "the model's number within its setting"),
)
MODEL_COLUMNS = (
    Column(
        "status",
        "text",
        "`ok`; `undefined` if the rule has no result; `too_large` if the model or a statement exceeded `limit`",
    ),
    Column("checked", "int32", "statements that have all their verdicts"),
    Column("unchecked", "int32", "statements that were too large"),
    Column(
        "signature",
        "int64",
        "hash of all algebraic verdicts; in a study without statements, hash of the hits of its questions",
    ),
    Column("size", "int64", "table entries of a network, or focal sets of a sequence's components"),
)
DEFINITION = Column("definition", "binary", "the exact model, which `pipeline export` reads")
ROUNDED = Column("rounded", "int32", "statements with an identity that holds only up to rounding")
SIGNATURE = Column("signature_RELATION", "int64", "hash of the statements for which this relation holds")
HOLDS = Column(
    "holds_RELATION",
    "binary",
    f"its verdicts on all elementary statements as bits, for up to {MAX_STRUCTURE_VARIABLES} variables",
)
_EXACT = Column("exact", "bool", "false if an identity holds only up to rounding, so that its verdict is null")
_ARROW_TYPES = {"bool": pa.bool_(), "int32": pa.int32(), "int64": pa.int64(), "float64": pa.float64()}
_ARROW_TYPES |= {"text": TEXT, "binary": pa.binary()}
_TYPES_BY_JSON_TYPE = {"integer": "int64", "number": "float64", "boolean": "bool"}


def list_verdict_columns(kind: ModelType) -> list[Column]:
    """List the columns of the table `statements` that follow x, y and z."""
    return [*(Column(relation.name, "bool", relation.meaning) for relation in kind.relations), *kind.details, _EXACT]


def _iter_findings_columns(study: Study) -> Iterator[Column]:
    yield from MODEL_COLUMNS
    if study.has_statements:
        yield ROUNDED
        for column in (SIGNATURE, HOLDS):
            yield from (column._replace(name=column.name.replace("RELATION", r.name)) for r in study.kind.relations)
    yield from study.kind.columns if study.describes else ()
    yield from study.columns
    for claim in study.claims:
        yield Column(claim.name, "float64" if claim.kind == "measure" else "int32", claim.text)
        yield Column(f"{claim.name}_of", "int32", claim.cases)
    yield DEFINITION


@lru_cache(maxsize=16)
def get_key_columns(study: Study) -> dict[str, str]:
    """Map each key to its column name: the key itself, or `setting_KEY` if another column has that name."""
    taken = {column.name.casefold() for column in (*ADDRESS, *_iter_findings_columns(study))}
    keys = [*study.parameters.model_fields, *study.keys.model_fields]
    return {key: f"setting_{key}" if key.casefold() in taken else key for key in keys}


def _get_key_type(field: dict[str, Any]) -> Any:
    json_types = {choice.get("type") for choice in field.get("anyOf", [field])} - {"null"}
    if json_types == {"integer", "number"}:
        return "float64"
    return _TYPES_BY_JSON_TYPE.get(json_types.pop(), "text") if len(json_types) == 1 else "text"


@lru_cache(maxsize=16)
def build_schemas(study: Study) -> dict[str, pa.Schema]:
    """Build the schemas of the table `models`, with the keys and claim counts, and of the table `statements`."""
    fields = {key: field for model in (study.parameters, study.keys) for key, field in _get_json_fields(model).items()}
    keys = [Column(column, _get_key_type(fields[key]), "") for key, column in get_key_columns(study).items()]
    tables = {"models": [*ADDRESS, *keys, *_iter_findings_columns(study)]}
    names = [column.name.casefold() for column in tables["models"]]
    if duplicates := [column.name for column in tables["models"] if names.count(column.name.casefold()) > 1]:
        raise InputError(f"the table 'models' would have two columns named {duplicates[-1]!r}; choose another name")
    if study.has_statements:
        tables["statements"] = [
            *ADDRESS,
            *(Column(part, "text", "") for part in "xyz"),
            *list_verdict_columns(study.kind),
        ]
    required = {"models": ("setting", "model"), "statements": ("setting", "model", "x", "y", "z", "separated", "exact")}
    return {
        table: pa.schema(
            pa.field(c.name, _ARROW_TYPES[c.type], nullable=c.name not in required[table]) for c in columns
        )
        for table, columns in tables.items()
    }


def _get_json_fields(model: Any) -> dict[str, Any]:
    return model.model_json_schema(mode="serialization")["properties"]


def list_stored_tables(study: Study, keep: str) -> list[str]:
    """List the tables that are stored for this value of `keep`."""
    return [table for table in build_schemas(study) if table == "models" or keep in ("all", "disagreements")]
