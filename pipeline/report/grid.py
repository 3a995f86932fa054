"""The parameter grid of an experiment as reports show it. A key has a value only where it has an effect."""

import json
from dataclasses import dataclass
from typing import Any

from pipeline.results.reader import ExperimentReader
from pipeline.utils.text import join_with_and

NO_EFFECT = "n/a"


def format_value(value: Any) -> str:
    """Format the value of a config key.

    >>> print(*map(format_value, [10_000, 10**12, 0.0, True, "sets", None]))
    10000 1e12 0 true sets n/a
    """
    if isinstance(value, bool):
        return json.dumps(value)
    if isinstance(value, int) and value >= 10**6 and str(value).rstrip("0") == "1":
        return f"1e{len(str(value)) - 1}"
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return NO_EFFECT if value is None else str(value)


def format_values(values: dict[str, Any], keys: list[str]) -> list[str]:
    """Format a setting's values of the given keys, as table cells."""
    return [format_value(values.get(key)) for key in keys]


@dataclass(frozen=True)
class Axis:
    """One or more keys that vary together.

    `levels` are their distinct tuples of values. `level_indices` gives the index of each setting's level.
    """

    keys: list[str]
    levels: list[tuple[Any, ...]]
    level_indices: list[int]

    @property
    def name(self) -> str:
        return " with ".join(filter(None, [self.keys[0], join_with_and(self.keys[1:])]))

    @property
    def is_numeric(self) -> bool:
        return len(self.keys) == 1 and all(type(value) in (int, float) for (value,) in self.levels)

    def format_label(self, level_index: int) -> str:
        """Format the values of a level, such as `4`."""
        return ", ".join(map(format_value, self.levels[level_index]))

    def format_equation(self, level_index: int) -> str:
        """Format the keys and values of a level, such as `nodes = 4`."""
        pairs = zip(self.keys, self.levels[level_index])
        equations = [f"{key} = {format_value(value)}" for key, value in pairs if value is not None]
        return ", ".join(equations) or f"{self.name}: {NO_EFFECT}"

    def has_effect(self, level_index: int) -> bool:
        """Return whether any key of the axis has an effect at a level."""
        return any(value is not None for value in self.levels[level_index])


@dataclass(frozen=True)
class Grid:
    """The keys of an experiment, classified by how they vary over its settings.

    `varying_keys` have several values. `fixed_values` apply to every setting. `conditional_values` are constant too,
    but have an effect only in some settings.
    """

    axes: list[Axis]
    varying_keys: list[str]
    fixed_values: dict[str, Any]
    conditional_values: dict[str, Any]

    @classmethod
    def from_experiment(cls, experiment: ExperimentReader) -> "Grid":
        settings = experiment.settings
        axes = [_build_axis(settings, keys, indices) for keys, _, indices in experiment.compute_grid()]
        axes = [axis for axis in axes if len(axis.levels) > 1]
        varying_keys = [key for axis in axes for key in axis.keys]
        fixed_values: dict[str, Any] = {}
        conditional_values: dict[str, Any] = {}
        for key in dict.fromkeys(key for setting in settings for key in setting if key not in varying_keys):
            distinct_values = dict.fromkeys(setting.get(key) for setting in settings)
            effective_values = [value for value in distinct_values if value is not None]
            if len(effective_values) > 1:
                varying_keys.append(key)  # An axis determines it, as a model file determines `rule`.
            elif effective_values and None in distinct_values:
                conditional_values[key] = effective_values[0]
            elif effective_values:
                fixed_values[key] = effective_values[0]
        return cls(axes, varying_keys, fixed_values, conditional_values)


def _build_axis(settings: list[dict[str, Any]], keys: list[str], config_indices: list[int]) -> Axis:
    """Order numeric levels by value and other levels as in the config. The level without an effect is last."""
    setting_levels = [tuple(map(setting.get, keys)) for setting in settings]

    def get_sort_key(setting_index: int) -> tuple[bool, int]:
        return all(value is None for value in setting_levels[setting_index]), config_indices[setting_index]

    levels = list(dict.fromkeys(setting_levels[index] for index in sorted(range(len(settings)), key=get_sort_key)))
    if len(keys) == 1 and all(type(value) in (int, float, type(None)) for (value,) in levels):
        levels.sort(key=lambda level: (level[0] is None, level[0] or 0))
    index_by_level = {level: index for index, level in enumerate(levels)}
    return Axis(keys, levels, [index_by_level[level] for level in setting_levels])
