"""Planning a run: comparing a config with a result directory to find the work that remains."""

import json
import platform
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cache, cached_property
from importlib.metadata import version
from typing import Any

from pipeline import __version__
from pipeline.cluster.parallel import WorkerOptions, parallel_map
from pipeline.config.schema import Config
from pipeline.config.study_loading import PackedStudy
from pipeline.errors import InputError, RunFailed, TooLarge
from pipeline.evaluation.setting import Setting
from pipeline.evaluation.study import Study
from pipeline.execution.extension import extend_experiment, make_conflict_error
from pipeline.execution.recomputation import (
    MIN_MODELS,
    CallFunction,
    Difference,
    call_locally,
    find_first_difference,
    read_sample,
)
from pipeline.execution.stopping import RuleMonitor, RuleTarget, ShardRuleCounts
from pipeline.execution.stored_files import reuse_stored_files
from pipeline.execution.worker import ShardTask
from pipeline.results.reader import StoredShard
from pipeline.storage.checksum import Record
from pipeline.storage.cleanup import check_directory_unused, remove_stale_files
from pipeline.storage.inventory import Inventory, ShardStatus, VerificationLevel
from pipeline.storage.manifest import Manifest, has_run_record, read_manifest, read_runs, try_append_run_record
from pipeline.storage.part_index import remove_part_indexes
from pipeline.storage.records import CURRENT_FORMAT, StoredExperiment
from pipeline.storage.result_store import ResultStore
from pipeline.storage.shards import Shard, ShardMetadata
from pipeline.storage.stops import record_stop
from pipeline.utils.digest import get_code_digest
from pipeline.utils.limits import format_magnitude

MAX_SHARD_MODELS = 250_000  # in one shard, unless `shard_size` is larger
_MAX_SHARDS = 2_000_000
_RECORDED_LIBRARIES = ("numpy", "numba", "llvmlite", "pyarrow", "distributed", "pydantic", "fsspec")


@dataclass(eq=False)
class SettingPlan:
    """The remaining work for one setting of one experiment."""

    experiment: str
    stored: StoredExperiment
    study: PackedStudy
    setting: Setting
    shard_size: int | None
    gaps: list[range] = field(default_factory=list)  # the missing models
    outdated: list[ShardMetadata] = field(
        default_factory=list
    )  # shards to migrate, or to recompute with a higher limit
    monitor: RuleMonitor | None = None  # if the setting's stopping rule is to be evaluated

    @property
    def remaining_count(self) -> int:
        """The number of models that are missing or in an outdated shard."""
        return sum(map(len, self.gaps)) + sum(len(metadata.shard.numbers) for metadata in self.outdated)

    @property
    def can_generate(self) -> bool:
        """Whether the setting's models can be obtained without reading stored rows."""
        return self.stored.can_regenerate(self.setting.number) or self.setting.is_model_file

    @cached_property
    def _identity(self) -> str:
        return self.stored.compute_identity(self.setting.number)

    @cached_property
    def _inputs(self) -> Record:
        return self.stored.describe_inputs(self.setting.number)

    def make_task(self, numbers: range, min_limit: int = 0) -> ShardTask:
        """Return the task that computes these models."""
        limit = max(min_limit, self.stored.limit)
        shard = Shard(self.experiment, self.setting.number, numbers.start, numbers.stop, self._identity, limit)
        return ShardTask(self.study, replace(self.setting, limit=limit), shard, self._inputs)

    def iter_replacement_tasks(self) -> Iterator[ShardTask]:
        """Yield a task for each outdated shard."""
        for metadata in self.outdated:
            task = self.make_task(metadata.shard.numbers, metadata.limit)
            yield replace(task, replaces=metadata, regenerates=self.can_generate)


@dataclass
class Plan:
    """A config together with the state of its result directory. The dicts are keyed by experiment name."""

    config: Config
    store: ResultStore
    manifest: Manifest  # the record of this run
    setting_numbers: dict[str, list[int]] = field(default_factory=dict)  # the stored numbers of the config's settings
    statuses: dict[str, ShardStatus] = field(default_factory=dict)

    def create_setting_plans(self, name: str) -> dict[int, SettingPlan]:
        """Return a plan without any work for each setting, by number: first the config's, then other stored ones."""
        experiment = self.config.experiments[name]
        stored = self.manifest.experiments[name]
        file_texts = {
            number: setting.file_text for number, setting in zip(self.setting_numbers[name], experiment.settings)
        }
        plans = {}
        for number in dict.fromkeys([*file_texts, *range(len(stored.settings))]):
            setting = stored.load_setting(number, file_texts.get(number))
            plans[number] = SettingPlan(name, stored, experiment.packed_study, setting, experiment.options.shard_size)
        return plans

    def list_setting_plans(self, name: str) -> list[SettingPlan]:
        """Return a plan for each setting. In a setting that the config omits, only lost shards are redone."""
        experiment = self.config.experiments[name]
        stored = self.manifest.experiments[name]
        plans = self.create_setting_plans(name)
        requested = set(self.setting_numbers[name])
        if stored.format != CURRENT_FORMAT or stored.fixed_values["version"] != experiment.study.version:
            return list(plans.values())  # `extend_experiment` found that this earlier version needs no more rows
        for gap in self.statuses[name].missing:
            if plans[gap.setting].can_generate:
                plans[gap.setting].gaps.append(gap.numbers)
        for shard, metadata in self.statuses[name].done.items():
            has_higher_limit = shard.setting in requested and metadata.limit < stored.limit
            if metadata.needs_migration or (has_higher_limit and metadata.has_too_large_models):
                plans[shard.setting].outdated.append(metadata)
        for number in self.statuses[name].undecided:
            if plans[number].outdated:  # recompute these shards first, because the rule needs their new counts
                plans[number].gaps = []
            else:
                plans[number].monitor = RuleMonitor(stored, number)
        return list(plans.values())

    def list_unfinished_settings(self) -> list[SettingPlan]:
        """Return the plans of all settings that have remaining work."""
        return [
            plan
            for name in self.config.experiments
            for plan in self.list_setting_plans(name)
            if plan.remaining_count or plan.monitor
        ]

    def add_stored_rule_counts(self, setting_plans: list[SettingPlan], workers: WorkerOptions) -> None:
        """Read the stored shards of each setting that has a monitor, and add their rule counts to that monitor."""
        monitored = {
            (plan.experiment, plan.setting.number): (plan, plan.monitor) for plan in setting_plans if plan.monitor
        }
        calls = []
        for name, status in self.statuses.items():
            for shard, metadata in status.done.items():
                if (key := (name, shard.setting)) in monitored:
                    plan, monitor = monitored[key]
                    model_type_name = plan.stored.model_type_name
                    stored_shard = StoredShard(self.store, metadata, model_type_name, plan.setting, plan.can_generate)
                    calls.append((key, monitor.target, stored_shard))
        rule_counts: dict[tuple[str, int], list[ShardRuleCounts]] = {key: [] for key in monitored}
        parallel_map(
            _collect_keyed_rule_counts, calls, workers, lambda result: rule_counts[result[0]].append(result[1])
        )
        for key, (_, monitor) in monitored.items():
            monitor.add_rule_counts(*rule_counts[key])

    def record_stop(self, setting_plan: SettingPlan) -> None:
        """Store the stop that the setting's monitor has found. From then on, no reader counts the shards beyond it."""
        monitor = setting_plan.monitor
        if monitor and monitor.stop:
            record_stop(self.store, setting_plan.experiment, monitor.key, monitor.stop)

    def check_run_record(self) -> None:
        """Raise RunFailed if this run's record no longer exists."""
        if not has_run_record(self.store, self.manifest.number, self.manifest.run["id"]):
            raise RunFailed(f"{self.store.display_name} was cleared or overwritten during this run")

    def clean_directory(self, has_active_writers: bool = False) -> None:
        """Scan the directory again and remove stale files. Another run may have extended the manifest meanwhile."""
        inventories = {name: Inventory(self.store, name, "touched") for name in self.config.experiments}
        latest_experiments = read_manifest(self.store).experiments
        self.check_run_record()
        for name, inventory in inventories.items():
            planned = self.manifest.experiments[name]
            latest = latest_experiments.get(name)
            if latest is None or not _has_same_settings(planned, latest, self.setting_numbers[name]):
                raise RunFailed(f"another run has put other results named {name!r} in {self.store.display_name}")
            self.statuses[name] = inventory.compute_status(latest)
            remove_stale_files(inventory, latest, self.statuses[name], has_active_writers)
            if latest.settings != planned.settings:
                self.statuses[name] = inventory.compute_status(planned)


def _collect_keyed_rule_counts(
    key: tuple[str, int], target: RuleTarget, shard: StoredShard
) -> tuple[tuple[str, int], ShardRuleCounts]:
    return key, target.collect_rule_counts(shard)


def _has_same_settings(planned: StoredExperiment, latest: StoredExperiment, numbers: list[int]) -> bool:
    return all(
        number < len(latest.settings) and latest.describe_inputs(number) == planned.describe_inputs(number)
        for number in numbers
    )


def format_current_time() -> str:
    """Return the current UTC time in ISO format."""
    return datetime.now(UTC).isoformat(timespec="seconds")


def make_plan(
    config: Config,
    store: ResultStore,
    verification: VerificationLevel = "touched",
    migrate: bool = False,
    call_on_worker: CallFunction = call_locally,
) -> Plan:
    """Extend the directory's manifest with the config, or raise InputError if they are incompatible.

    Write the new run record and remove stale files. `call_on_worker` runs the recomputation of stored models that
    precedes adding rows to them.
    """
    while True:  # repeated if a concurrent run takes the next record number
        inventories = {name: Inventory(store, name, verification) for name in config.experiments}
        plan = draft_plan(config, store, inventories, migrate, call_on_worker)
        if try_append_run_record(store, plan.manifest):
            break
    with store.convert_errors():
        for name, inventory in inventories.items():
            remove_stale_files(inventory, plan.manifest.experiments[name], plan.statuses[name])
            remove_part_indexes(store, name, plan.manifest.number)
    return plan


def draft_plan(
    config: Config,
    store: ResultStore,
    inventories: dict[str, Inventory] | None = None,
    migrate: bool = False,
    call_on_worker: CallFunction = call_locally,
    min_sample_count: int = MIN_MODELS,
) -> Plan:
    """Return the plan that `make_plan` would record, and write nothing.

    At least `min_sample_count` stored models are recomputed, however slow they are.
    """
    config = reuse_stored_files(config, store)
    inventories = inventories or {name: Inventory(store, name, "touched") for name in config.experiments}
    previous = read_manifest(store)
    plan = Plan(config, store, Manifest(previous.number + 1, describe_run(config), previous.experiments))
    for inventory in inventories.values():
        _add_experiment(plan, inventory, migrate)
    _check_stored_samples(plan, call_on_worker, min_sample_count)
    return plan


def _add_experiment(plan: Plan, inventory: Inventory, migrate: bool) -> None:
    name = inventory.name
    experiment = plan.config.experiments[name]
    stored_experiments = plan.manifest.experiments
    if name not in stored_experiments:
        if name.casefold() in map(str.casefold, stored_experiments):
            raise InputError(
                f"{plan.store.display_name} already has an experiment named {name!r} if case is ignored; "
                "rename this one"
            )
        check_directory_unused(plan.store, name)
    stored, plan.setting_numbers[name] = extend_experiment(stored_experiments.get(name), experiment, inventory, migrate)
    _check_shard_count(name, stored, experiment.options.shard_size or MAX_SHARD_MODELS)
    stored_experiments[name] = stored
    plan.statuses[name] = inventory.compute_status(stored)


def _check_shard_count(name: str, stored: StoredExperiment, shard_size: int) -> None:
    fixed_counts = [setting.requested_count for setting in stored.settings if not setting.rule]
    shard_count = sum(-(-model_count // shard_size) for model_count in fixed_counts)
    if shard_count > _MAX_SHARDS:
        raise TooLarge(
            f"experiments.{name} would have {format_magnitude(shard_count)} shards, and the limit is {_MAX_SHARDS:,}; "
            f"lower models or raise shard_size (now {shard_size:,})"
        )


def _check_stored_samples(plan: Plan, call_on_worker: CallFunction, min_models: int) -> None:
    """Raise InputError if an experiment is about to get more rows, and its stored rows are not reproduced."""
    has_same_code = cache(lambda: _is_written_by_current_code(plan.store))
    for name, experiment in plan.config.experiments.items():
        stored, status = plan.manifest.experiments[name], plan.statuses[name]
        may_get_rows = status.missing or any(metadata.limit < stored.limit for metadata in status.done.values())
        if not status.done or not (may_get_rows or status.needs_migration):
            continue
        if not stored.fingerprint and has_same_code():  # a built-in study depends on nothing else
            continue
        if not any(setting_plan.remaining_count for setting_plan in plan.list_setting_plans(name)):
            continue
        samples = read_sample(plan.store, stored, status, experiment, min_models)
        if samples and (difference := call_on_worker(find_first_difference, (name, experiment.packed_study, samples))):
            raise _make_recomputation_error(plan.store, name, difference, is_built_in=not stored.fingerprint)


def _make_recomputation_error(store: ResultStore, name: str, difference: Difference, is_built_in: bool) -> InputError:
    cause = "The study or something that it reads has changed, or the study is not deterministic."
    if difference.is_inexact_file and is_built_in:
        return InputError(
            f"{store.display_name} holds results named {name!r} from another version: {difference.description}\n"
            "The model file has inexact numbers, and their error bounds differ between versions, so the stored "
            "verdicts may be wrong. Choose another --out or rename the experiment to compute them again"
        )
    if difference.is_inexact_file:
        cause += " If you have upgraded, the error bounds of the model file's inexact numbers may have changed instead."
    return make_conflict_error(store, name, [f"{difference.description}\n{cause}"])


def _is_written_by_current_code(store: ResultStore) -> bool:
    return all(run["code"] == get_code_digest() and run["versions"] == _get_versions() for run in read_runs(store))


@cache
def _get_versions() -> dict[str, str]:
    versions = {"independence-pipeline": __version__, "python": platform.python_version()}
    return versions | {name: version(name) for name in _RECORDED_LIBRARIES}


def describe_run(config: Config) -> Record:
    """Return the provenance that a run record stores. The ID must be first, where `has_run_record` looks for it."""
    return {
        "id": uuid.uuid4().hex,
        "started": format_current_time(),
        "config": json.loads(json.dumps(config.document, default=_convert_to_json)),
        "inputs": {file.name: file.digest for experiment in config.experiments.values() for file in experiment.files},
        "code": get_code_digest(),
        "versions": _get_versions(),
    }


def _convert_to_json(value: Any) -> Any:
    """Convert the values that only a config given in Python can contain: ranges, studies and paths."""
    if isinstance(value, range):
        return list(value)
    if isinstance(value, Study):
        return value.name
    return getattr(value, "__name__", None) or str(value)
