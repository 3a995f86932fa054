"""`ask` for each row of a table, with its observed values as evidence."""

import logging
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np

from pipeline.belief.box_network import MEASURES, build_box_network
from pipeline.belief.sequence import GeneratingSequence
from pipeline.errors import InputError, Undefined, format_suggestion
from pipeline.graphs.row_elimination import ConditionalTables
from pipeline.io.tabular.dataset import MISSING, Dataset
from pipeline.io.tabular.evidence import read_evidence
from pipeline.io.tabular.reading import ReadOptions
from pipeline.numerics.jit import Array
from pipeline.probability.network import Network
from pipeline.utils.limits import check_memory_limit
from pipeline.utils.text import pluralize
from pipeline.variables.frame import Frame, get_variable_indices

if TYPE_CHECKING:
    import pandas

_OPTION_NAMES = "missing", "header", "separator"
_MAX_ROW_WORK = 50_000  # a row that needs more multiplications is faster with a separate call of `ask`
_CELLS_PER_CHUNK = 2**21
_TIE_TOLERANCE = 1e-12  # the relative rounding error of an answer


def predict_rows(model: Network | GeneratingSequence, data: Any, target: object, **options: Any) -> "pandas.DataFrame":
    """Implement `Network.predict` and `GeneratingSequence.predict`."""
    import pandas

    if unknown_names := [name for name in options if name not in _OPTION_NAMES]:
        raise InputError(f"there is no option {unknown_names[0]!r}{format_suggestion(unknown_names[0], _OPTION_NAMES)}")
    target_frame = model.frame.select_variables(target)
    if not target_frame:
        raise InputError("target is empty; predict needs at least one variable")
    rows = read_evidence(data, model.frame, target_frame.names, ReadOptions(**options))
    columns = _compute_columns(model, rows, target_frame)

    scores = columns["probability" if isinstance(model, Network) else "pignistic"]
    is_impossible = np.isnan(scores[:, 0])
    if is_impossible.any():
        message = "note: %s: the model gives no answer for %s with impossible evidence; the first is data row %d"
        count_text = pluralize(int(is_impossible.sum()), "row")
        logging.getLogger("pipeline").warning(message, rows.source, count_text, is_impossible.argmax() + 1)
    is_best = scores >= scores.max(axis=1, keepdims=True) * (1 - _TIE_TOLERANCE)
    best_points = np.where(is_best.sum(axis=1) == 1, is_best.argmax(axis=1), MISSING)

    labels = [point[0] if len(point) == 1 else str(point) for point in target_frame.iter_points()]
    result: dict[str, Any] = {"prediction": pandas.Categorical.from_codes(best_points, pandas.Index(labels))}
    for measure, values in columns.items():
        result |= {f"{measure}_{label}": column for label, column in zip(labels, values.T)}
    return pandas.DataFrame(result, index=data.index if isinstance(data, pandas.DataFrame) else None)


def _compute_columns(model: Network | GeneratingSequence, rows: Dataset, target: Frame) -> dict[str, Array]:
    """Return each measure as (rows, points of `target`) floats, with NaN for impossible evidence."""
    kept, point_count = get_variable_indices(model.frame.index, target), prod(target.sizes)
    measures = ("probability",) if isinstance(model, Network) else MEASURES
    check_memory_limit(16 * len(measures) * len(rows) * point_count, f"the answers for {len(rows):,} rows")
    columns = {measure: np.full((len(rows), point_count), np.nan) for measure in measures}
    if isinstance(model, Network):
        tables, box_network = _build_tables(model), None
    else:
        tables, box_network = None, build_box_network(model.to_batch(*(m.batch for m in model.components)))

    chunk_size = max(_CELLS_PER_CHUNK // (sum(model.frame.sizes) + point_count), 1)
    for start in range(0, len(rows), chunk_size):
        chunk = slice(start, start + chunk_size)
        allowed = _build_allowed_state_mask(model.frame, rows.codes[:, chunk])
        if tables:
            marginals = tables.compute_marginals(kept, allowed, _MAX_ROW_WORK)
            columns["probability"][chunk] = marginals.divide_by_total(marginals)
        elif box_network:
            for measure, values in (box_network.compute_columns(kept, allowed, _MAX_ROW_WORK) or {}).items():
                columns[measure][chunk] = values

    upper_limits = columns["probability" if tables else "plausibility"]
    pending, is_impossible = np.flatnonzero(np.isnan(upper_limits[:, 0])), ~upper_limits.any(axis=1)
    for values in columns.values():
        values[is_impossible] = np.nan
    if len(pending):
        _ask_distinct_rows(model, rows, target, pending, columns)
    return columns


def _build_tables(network: Network) -> ConditionalTables:
    batch, index = network.batch, network.frame.index
    # An entry that underflowed stays positive, so that the kernel leaves the rows that use it to `ask`.
    entries = np.maximum(batch.numbers[:, 0], np.finfo(float).tiny * (batch.weights != 0))
    scopes = [get_variable_indices(index, [*table.parents, name]) for name, table in network.tables.items()]
    return ConditionalTables(batch.sizes, scopes, np.split(entries, batch.table_starts[1:-1]), range(len(scopes)))


def _build_allowed_state_mask(frame: Frame, codes: Array) -> Array:
    """Convert (variables, rows) codes to (rows, states of all variables) bool. A missing value allows all states."""
    states = np.concatenate([np.arange(size, dtype=codes.dtype) for size in frame.sizes])
    repeated = np.repeat(codes, frame.sizes, axis=0)
    return np.ascontiguousarray(((repeated == states[:, None]) | (repeated == MISSING)).T)


def _ask_distinct_rows(
    model: Network | GeneratingSequence, rows: Dataset, target: Frame, indices: Array, columns: dict[str, Array]
) -> None:
    """Fill the rows `indices` of `columns`, with one call of `ask` for each distinct evidence."""
    model.ask(target)  # raises Undefined if the joint is undefined, so that no row is reported as impossible
    distinct_rows, positions = np.unique(rows.codes[:, indices].T, axis=0, return_inverse=True)
    answers = np.full((len(columns), len(distinct_rows), prod(target.sizes)), np.nan)
    for position, codes in enumerate(distinct_rows.tolist()):
        given = {name: states[code] for (name, states), code in zip(model.frame.items(), codes) if code != MISSING}
        try:
            answers[:, position] = list(model.ask(target, given).columns.values())
        except Undefined:
            continue
    for values, distinct_values in zip(columns.values(), answers):
        values[indices] = distinct_values[positions.ravel()]
