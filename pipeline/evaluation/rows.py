"""Conversion of findings to Arrow record batches."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from pipeline.evaluation.aggregates import STATUSES
from pipeline.evaluation.arrow import (
    build_array,
    build_binary_array,
    build_constant_array,
    build_dictionary_array,
    build_string_array,
)
from pipeline.evaluation.setting import Setting
from pipeline.evaluation.study import Study
from pipeline.evaluation.tables import build_schemas, get_key_columns
from pipeline.model_types.interface import ModelBatch
from pipeline.model_types.verdicts import Verdicts
from pipeline.numerics.jit import Array
from pipeline.variables.batch import StatementBatch
from pipeline.variables.statement import quote_name


@lru_cache(maxsize=16)
def _list_model_fields(study: Study) -> list[tuple[str, pa.DataType]]:
    return [(field.name, field.type) for field in build_schemas(study)["models"]]


def build_model_rows(
    study: Study,
    setting: Setting,
    numbers: range,
    columns: Mapping[str, Array],
    models: ModelBatch[Any] | None,
    arrow_columns: Mapping[str, pa.Array] = {},
) -> pa.RecordBatch:
    """Build the rows of the table `models`.

    `columns` has (models,) arrays and must include "status". NaN becomes null, and so does a column that is in neither
    `columns` nor `arrow_columns`.
    """
    schema, values = build_schemas(study)["models"], setting.get_effective_values(study.kind)
    constants = {"setting": setting.number} | {
        column: values.get(key) for key, column in get_key_columns(study).items()
    }
    columns = {"model": np.arange(numbers.start, numbers.stop), **columns}
    arrow_columns = {"status": build_dictionary_array(columns["status"], build_string_array(STATUSES)), **arrow_columns}
    if models:
        arrow_columns["definition"] = build_binary_array(models.definitions)
    arrays = []
    for name, data_type in _list_model_fields(study):
        if name in arrow_columns:
            arrays.append(arrow_columns[name])
        elif (column := columns.get(name)) is not None:
            arrays.append(build_array(column, data_type, ~np.isnan(column) if column.dtype == float else None))
        else:
            arrays.append(build_constant_array(constants.get(name), data_type, len(numbers)))
    return pa.RecordBatch.from_arrays(arrays, schema=schema)


def _encode_statements(statements: StatementBatch, names: tuple[str, ...]) -> list[tuple[Array, pa.Array]]:
    """Dictionary-encode the texts of x, y and z. Return (code of each statement, dictionary) for each of the three."""
    from pyarrow.compute import binary_join

    members = build_string_array([quote_name(name) for name in names]).take(build_array(statements.members, pa.int32()))
    parts = binary_join(
        pa.ListArray.from_arrays(build_array(statements.bounds, pa.int32()), members), build_string_array([", "])[0]
    )
    encoded = [parts.take(build_array(np.arange(i, len(parts), 3), pa.int32())).dictionary_encode() for i in range(3)]
    return [(np.frombuffer(part.indices.buffers()[1], np.int32, len(part)), part.dictionary) for part in encoded]


@lru_cache(maxsize=6)
def _encode_shared_statements(
    statements: StatementBatch, names: tuple[str, ...], model_count: int
) -> list[tuple[Array, pa.Array]]:
    return [(np.tile(codes, model_count), labels) for codes, labels in _encode_statements(statements, names)]


def build_statement_rows(
    study: Study, setting: Setting, numbers: range, names: tuple[str, ...], verdicts: Verdicts, defined: Array
) -> pa.RecordBatch:
    """Build the rows of the table `statements` that `setting.keep` selects. A missing verdict and its gap are null."""
    statements, checked = verdicts.statements, verdicts.checked
    kept = None if defined.all() else np.broadcast_to(defined[:, None], verdicts.separated.shape)
    if setting.keep == "disagreements":
        kept = study.kind.find_disagreements(verdicts.holds) & defined[:, None] & (True if checked is None else checked)
    models = np.arange(numbers.start, numbers.stop)
    if kept is None:
        rows: Any = slice(None)
        models = models.repeat(statements.count)
    else:
        rows = np.flatnonzero(kept)
        models = models[rows // max(statements.count, 1)]

    def build_column(values: Array, data_type: pa.DataType, valid: Array | None) -> pa.Array:
        return build_array(values.ravel()[rows], data_type, None if valid is None else valid.ravel()[rows])

    parts = (
        _encode_shared_statements(statements, names, len(numbers))
        if statements.shared
        else _encode_statements(statements, names)
    )
    arrays = [build_constant_array(setting.number, pa.int32(), len(models)), build_array(models, pa.int64())]
    arrays += [build_dictionary_array(codes[rows], labels) for codes, labels in parts]
    arrays += [build_column(holds, pa.bool_(), verdicts.get_known_mask(name)) for name, holds in verdicts.holds.items()]
    if verdicts.gaps is not None:
        arrays.append(build_column(verdicts.gaps, pa.float64(), checked))
    if verdicts.rounded is None:
        arrays.append(build_constant_array(True, pa.bool_(), len(models)))
    else:
        arrays.append(build_column(~verdicts.rounded, pa.bool_(), None))
    return pa.RecordBatch.from_arrays(arrays, schema=build_schemas(study)["statements"])
