"""The summary of an experiment as an xarray Dataset."""

from typing import Any

import numpy as np
import xarray as xr

from pipeline.evaluation.aggregates import STATUSES
from pipeline.numerics.jit import Array
from pipeline.results.conjectures import build_conjecture_variables
from pipeline.results.findings import estimate_by_setting
from pipeline.results.reader import ExperimentReader
from pipeline.utils.limits import check_memory_limit, format_magnitude


def _build_coordinate(values: list[Any]) -> Array:
    if all(isinstance(value, int | float | None) for value in values):
        return np.array([np.nan if value is None else value for value in values])
    return np.array([str(value) for value in values])


def build_summary(experiment: ExperimentReader) -> xr.Dataset:
    """Return the dataset that `Experiment.summary` documents."""
    coordinates: dict[str, Any] = {}
    dimensions, grid_indices, shape = [], [], []
    for keys, levels, level_indices in experiment.compute_grid():
        first_key_is_unique = len({level[0] for level in levels}) == len(levels)
        dimension = keys[0] if first_key_is_unique else "_".join(keys)
        for position, key in enumerate(keys):
            coordinates[key] = dimension, _build_coordinate([level[position] for level in levels])
        dimensions.append(dimension)
        grid_indices.append(level_indices)
        shape.append(len(levels))
    point_count = np.prod(shape, dtype=float)
    byte_count = point_count * 48 * (len(experiment.claims) + 2)
    check_memory_limit(byte_count, f"a summary of {format_magnitude(point_count)} grid points", "pair the axes")

    def to_grid(setting_values: Any, fill_value: float | str = 0, **attributes: str) -> tuple[Any, ...]:
        values = np.asarray(setting_values)
        grid = np.full(shape, fill_value, values.dtype)
        grid[tuple(grid_indices)] = values if grid_indices else values[0]
        return dimensions, grid, attributes

    aggregates = experiment.aggregates
    variables = {
        "setting": to_grid(np.arange(len(aggregates)), -1),
        "wanted": to_grid([setting.requested_count for setting in experiment.record.settings]),
        "models": to_grid([aggregate.models.total() for aggregate in aggregates]),
    }
    if any(experiment.stop_reasons):
        variables["stopped_by"] = to_grid(experiment.stop_reasons, "")
    for status in STATUSES:
        variables[status] = to_grid([aggregate.models[status] for aggregate in aggregates])
    for name in ("checked", "unchecked", "rounded"):
        variables[name] = to_grid([aggregate.statements[name] for aggregate in aggregates])
    for claim in experiment.claims:
        sums, estimate = estimate_by_setting(experiment, claim)
        variables[f"{claim.name}_tried"] = to_grid(sums.tried.astype(np.int64))
        variables[f"{claim.name}_premise"] = to_grid(sums.premise.astype(np.int64))
        variables[f"{claim.name}_hits"] = to_grid(sums.hits if claim.kind == "measure" else sums.hits.astype(np.int64))
        for suffix, values in ("rate", estimate.rate), ("low", estimate.low), ("high", estimate.high):
            variables[f"{claim.name}_{suffix}"] = to_grid(values, np.nan, long_name=claim.text, kind=claim.kind)
    for name, (values, attributes) in build_conjecture_variables(experiment).items():
        variables[name] = to_grid(values, 0, **attributes)
    metadata = {
        **experiment.record.fixed_values,
        "limit": experiment.record.limit,
        "finished": int(experiment.finished),
    }
    return xr.Dataset(variables, coordinates, metadata)
