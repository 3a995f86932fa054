"""Expanding the axes of an experiment into validated settings."""

import logging
from collections.abc import Iterator, Mapping
from itertools import islice, product
from math import prod
from os import PathLike
from pathlib import Path
from typing import Any

from pipeline.config.model_files import ModelFile, find_file_key, read_model_file
from pipeline.config.schema import ExperimentOptions
from pipeline.errors import InputError, TooLarge, error_context
from pipeline.evaluation.setting import Setting, build_parameters
from pipeline.evaluation.study import Study
from pipeline.utils.limits import format_magnitude, limit
from pipeline.variables.keys import validate_keys

MAX_SETTINGS = 100_000
_MAX_WARNINGS = 5


def find_axes(values: Mapping[str, Any], paired: list[list[str]], location: str) -> list[list[str]]:
    """Return the axes in the order of the config. An axis is a group of list-valued keys that vary together."""
    lengths = {key: len(value) for key, value in values.items() if isinstance(value, list | range)}
    for key, length in lengths.items():
        if not length:
            raise InputError(f"{location}.{key} is an empty list; give at least one value")
    groups = {key: [key] for key in lengths}
    for group in paired:
        for key in group:
            if groups.get(key) != [key]:
                raise InputError(f"{location}.paired names {key!r}, which is not a list or is already paired")
            if lengths[key] != lengths[group[0]]:
                raise InputError(
                    f"{location}: {group[0]} and {key} are paired, but their lists differ in length "
                    f"({lengths[group[0]]} and {lengths[key]})"
                )
            groups[key] = group
    axes = [list(group) for group in dict.fromkeys(map(tuple, groups.values()))]
    if (setting_count := prod(lengths[axis[0]] for axis in axes)) > MAX_SETTINGS:
        raise TooLarge(
            f"{location} has {format_magnitude(setting_count)} settings, and the limit is "
            f"{MAX_SETTINGS:,}; shorten or pair its "
            "axes, or split it into several experiments"
        )
    return axes


def expand_grid(
    study: Study,
    options: ExperimentOptions,
    values: Mapping[str, Any],
    axes: list[list[str]],
    directory: Path,
    location: str,
) -> tuple[list[Setting], list[ModelFile]]:
    """Return the distinct settings of a grid, and the files that they name relative to `directory`."""
    files: dict[tuple[str, str | None], ModelFile] = {}
    settings: dict[object, Setting] = {}
    never_used = dict.fromkeys(values, "")  # the keys that no setting has used so far, each with the reason
    for point in _iter_grid_points(values, axes):
        generator_values, study_values, unused = _validate_point(study, point, location)
        never_used = {key: unused[key] for key in never_used if key in unused}
        text = None
        if file_key := find_file_key(study, generator_values):
            name = generator_values[file_key]
            rule = generator_values.get("rule") if "rule" in point else None
            if (name, rule) not in files:
                path = directory / Path(name.strip().replace("\\", "/")).expanduser()
                with error_context(f"{location}.{file_key}"), limit(options.limit):
                    files[name, rule] = read_model_file(study, file_key, path, rule)
            generator_values |= files[name, rule].values
            text = files[name, rule].text
        setting = Setting(
            len(settings), generator_values, study_values, options.seed, options.keep, options.limit, text
        )
        settings.setdefault((*setting.values.values(), setting.file_digest), setting)
    for key, reason in never_used.items():
        raise InputError(f"{location}.{key} has no effect, since {reason}; remove it")
    if files and len({tuple(setting.values.values()) for setting in settings.values()}) < len(settings):
        raise InputError(f"{location}: two different model files have the same name; rename one")
    _log_generator_warnings(study, list(settings.values()), location)
    return list(settings.values()), list(files.values())


def _iter_grid_points(values: Mapping[str, Any], axes: list[list[str]]) -> Iterator[dict[str, Any]]:
    """Yield each combination of values, with the last axis changing fastest."""
    for indices in product(*(range(len(values[axis[0]])) for axis in axes)):
        yield {**values, **{key: values[key][index] for axis, index in zip(axes, indices) for key in axis}}


def _validate_point(
    study: Study, point: Mapping[str, Any], location: str
) -> tuple[dict[str, Any], dict[str, Any], dict[str, str]]:
    """Return the generator's values, the study's values, and the reason for each key that does not apply."""
    values = {key: str(value) if isinstance(value, PathLike) else value for key, value in point.items()}
    study_values = {key: values.pop(key) for key in study.keys.model_fields if key in values}
    unused = study.parameters.find_inapplicable_keys(values)
    used_values = {key: value for key, value in values.items() if key not in unused}
    generator_values = validate_keys(study.parameters, used_values, location).model_dump() | dict.fromkeys(unused)
    return generator_values, validate_keys(study.keys, study_values, location).model_dump(mode="json"), unused


def _log_generator_warnings(study: Study, settings: list[Setting], location: str) -> None:
    messages = dict.fromkeys(
        message
        for setting in settings
        for message in build_parameters(study.parameters, setting.generator_values).list_warnings()
    )
    for message in islice(messages, _MAX_WARNINGS):
        logging.getLogger("pipeline").warning("note: %s: %s", location, message)
