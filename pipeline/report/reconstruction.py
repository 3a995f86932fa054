"""Reconstruct the config tables that reproduce a stored experiment when they are run in order.

The tables are derived from the stored shards, because the original runs may have been interrupted or repeated. The
first table lists every setting in index order. Each later table extends some settings to more models or a higher limit,
which works because a run may omit settings.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import product
from math import prod
from typing import Any, NamedTuple

from pipeline.results.examples import get_builtin_study
from pipeline.results.reader import ExperimentReader
from pipeline.storage.ranges import merge_ranges
from pipeline.storage.shards import Shard
from pipeline.storage.stops import StoredRule

ConfigTable = dict[str, Any]
_MAX_POINTS_PER_SETTING = 20  # a grid has more points than settings if some keys are inactive


class _Stage(NamedTuple):
    """The values of `models` and `limit` in one run."""

    model_count: int
    limit: int


def _find_stages(experiment: ExperimentReader, shards: list[Shard], max_limit: int) -> list[_Stage]:
    """Return the stages of one setting, with increasing model counts.

    A limit matters only for a shard that has a model too large for it. Other shards are the same under any higher one.
    """
    complete = experiment.shard_status.done
    is_limited = [shard in complete and complete[shard].has_too_large_models for shard in shards]
    if not any(is_limited):
        return [_Stage(max((shard.stop for shard in shards), default=1), max_limit)]
    limits = [complete[shard].limit if shard in complete else experiment.record.limit for shard in shards]
    for index in reversed(range(len(shards) - 1)):
        limits[index] = max(limits[index : index + 2])
    stop_by_limit: dict[int, int] = {}
    for shard, limit, limit_matters in zip(shards, limits, is_limited):
        stop_by_limit[limit if limit_matters or not stop_by_limit else min(stop_by_limit)] = shard.stop
    return [_Stage(stop, limit) for limit, stop in stop_by_limit.items()]


class ConfigReconstructor:
    """Derives config tables from one stored experiment."""

    def __init__(self, experiment: ExperimentReader) -> None:
        self.experiment = experiment
        self.record = experiment.record
        study = get_builtin_study(experiment)
        self.parameters = study.parameters if study else experiment.model_type.parameters
        self.axes = [keys for keys, _, _ in experiment.compute_grid()]
        self.all_settings = range(len(self.record.settings))
        self.shards_by_setting: list[list[Shard]] = [[] for _ in self.all_settings]
        for shard in sorted([*experiment.shard_status.done, *experiment.shard_status.missing]):
            self.shards_by_setting[shard.setting].append(shard)
        file_keys = self._find_keys_set_by_files()
        self.config_values = [
            self._drop_inactive({key: value for key, value in setting.values.items() if key not in file_keys})
            for setting in self.record.settings
        ]

    @cached_property
    def common_rule(self) -> StoredRule | None:
        """The stopping rule, if one run with it reproduces all settings. Otherwise fixed model counts do."""
        first, *others = (setting.rule for setting in self.record.settings)
        is_limited = self.experiment.status_counts["too_large"]
        return first if all(rule == first for rule in others) and not is_limited else None

    def _find_keys_set_by_files(self) -> set[str]:
        """Return the keys, such as `rule`, whose values differ between model files although no axis lists them."""
        listed_keys = {key for axis in self.axes for key in axis} | set(self.record.study_keys)
        rows = [setting.values for setting in self.record.settings if setting.file_digest and not setting.graph_text]
        return {key for row in rows for key in row if key not in listed_keys and row[key] != rows[0][key]}

    def _drop_inactive(self, values: ConfigTable) -> ConfigTable:
        present = {key: value for key, value in values.items() if value is not None}
        inactive = self.parameters.find_inapplicable_keys(present)
        return {key: value for key, value in present.items() if key not in inactive}

    def _count_enumerated(self, setting: int) -> int | None:
        """Return the number of models if the setting enumerates them and so ignores `models`, otherwise None."""
        count: int | None = self.record.load_setting(setting).get_parameters(self.experiment.model_type).count()
        return count

    def find_irreproducible_settings(self) -> list[int]:
        """Return the settings that no config can reproduce, because they have no models or a gap in their indices."""
        settings = []
        for setting, shards in enumerate(self.shards_by_setting):
            ranges = merge_ranges((shard.start, shard.stop) for shard in shards)
            if not ranges or ranges != [(0, self._count_enumerated(setting) or ranges[-1][1])]:
                settings.append(setting)
        return settings

    def _build_columns(self, settings: Sequence[int]) -> dict[str, list[Any]]:
        """Map each key to its value in each of `settings`. Where a key is inactive, any of its values is used."""
        rows = [self.config_values[setting] for setting in settings]
        inactive_keys = [self.parameters.find_inapplicable_keys(row) for row in rows]
        columns = {}
        for key in dict.fromkeys(key for row in rows for key in row):
            fill_value = next(row[key] for row in rows if key in row)
            columns[key] = [fill_value if key in keys else row.get(key) for row, keys in zip(rows, inactive_keys)]
        return columns

    def _build_grid(self, settings: Sequence[int], keep_order: bool) -> ConfigTable | None:
        """Return a table whose grid on the experiment's axes is exactly `settings`, or None if there is none."""
        columns = self._build_columns(settings)
        axes = [keys for axis in self.axes if (keys := [key for key in axis if key in columns])]
        constants = {key: column[0] for key, column in columns.items() if not any(key in axis for axis in axes)}
        coordinates = {tuple(axis): list(zip(*(columns[key] for key in axis))) for axis in axes}
        levels = {axis: list(dict.fromkeys(values)) for axis, values in coordinates.items()}
        if prod(map(len, levels.values())) > _MAX_POINTS_PER_SETTING * len(settings):
            return None
        expected = [frozenset(self.config_values[setting].items()) for setting in settings]
        # An axis varies more slowly if its second level first occurs later.
        slowest_first = sorted(levels, key=lambda axis: -coordinates[axis].index(levels[axis][:2][-1]))
        for order in (list(levels), slowest_first):
            keys = [key for axis in order for key in axis]
            points = (constants | dict(zip(keys, sum(point, ()))) for point in product(*(levels[a] for a in order)))
            actual = list(dict.fromkeys(frozenset(self._drop_inactive(point).items()) for point in points))
            if actual == expected or (not keep_order and set(actual) == set(expected)):
                lists = {key: list(values) for axis in order for key, values in zip(axis, zip(*levels[axis]))}
                paired = [list(axis) for axis in order if len(axis) > 1]
                return lists | ({"paired": paired} if paired else {}) | constants
        return None

    def _build_paired_list(self, settings: Sequence[int]) -> ConfigTable:
        """Return a table that lists `settings` one by one, by pairing all keys that vary."""
        columns = self._build_columns(settings)
        lists = {key: column for key, column in columns.items() if len(set(column)) > 1}
        constants = {key: column[0] for key, column in columns.items() if key not in lists}
        return lists | {"paired": [list(lists)]} | constants

    def _iter_runs(self) -> Iterator[tuple[_Stage, Sequence[int]]]:
        """Yield the stage and the settings of each run."""
        max_limit = max([self.record.limit, *(shard.limit for shard in self.experiment.shard_status.done)])
        if self.common_rule:
            yield _Stage(self.common_rule.max_count, max_limit), self.all_settings
            return
        stages = [_find_stages(self.experiment, shards, max_limit) for shards in self.shards_by_setting]
        sampled = [setting for setting in self.all_settings if not self._count_enumerated(setting)]
        min_model_count = min((stages[setting][0].model_count for setting in sampled), default=1)
        settings_by_stage: dict[_Stage, list[int]] = {}
        for setting, setting_stages in enumerate(stages):
            is_enumerated = self._count_enumerated(setting)
            for stage in [_Stage(min_model_count, setting_stages[0].limit)] if is_enumerated else setting_stages:
                settings_by_stage.setdefault(stage, []).append(setting)
        first = _Stage(min_model_count, min(stage.limit for stage in settings_by_stage))
        yield first, self.all_settings
        yield from sorted((stage, settings) for stage, settings in settings_by_stage.items() if stage != first)

    def _build_table(self, stage: _Stage, values: ConfigTable) -> ConfigTable:
        models = {} if all(map(self._count_enumerated, self.all_settings)) else {"models": stage.model_count}
        fixed = self.record.fixed_values
        until = {"until": self.common_rule.until} if self.common_rule else {}
        return models | until | values | {"seed": fixed["seed"], "keep": fixed["keep"], "limit": stage.limit}

    def build_tables(self) -> list[ConfigTable]:
        """Return a table for each run. The tables lack the key `study`, and name files without their directory."""
        runs = list(self._iter_runs())
        tables: list[ConfigTable] = []
        grid = None
        for stage, settings in runs:
            grid = self._build_grid(settings, keep_order=not tables)
            tables.append(self._build_table(stage, grid or self._build_paired_list(settings)))
        # The last run determines the axes of the figures, and the limit for evaluating the conjectures.
        conjectures = self.record.conjectures
        if grid is None or (conjectures and tables[-1]["limit"] != self.record.limit):
            grid = self._build_grid(self.all_settings, keep_order=False)
            grid = grid or self._build_grid([0], keep_order=False)
            first_stage, _ = runs[0]
            limit = self.record.limit if conjectures else first_stage.limit
            tables.append(self._build_table(_Stage(first_stage.model_count, limit), grid or {}))
        if conjectures:
            for table in tables if self.common_rule else tables[-1:]:  # a rule may name a conjecture
                table["conjectures"] = conjectures
        return tables
