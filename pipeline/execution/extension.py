"""Merging an experiment of a config with the stored experiment of the same name, or rejecting it as incompatible."""

import json
from collections.abc import Collection
from dataclasses import replace
from typing import Any

from pipeline.config.schema import ExperimentConfig, ExperimentOptions
from pipeline.errors import InputError
from pipeline.evaluation.setting import Setting, build_parameters
from pipeline.evaluation.tables import list_stored_tables
from pipeline.storage.inventory import Inventory, ShardStatus
from pipeline.storage.ranges import merge_ranges
from pipeline.storage.records import CURRENT_FORMAT, StoredExperiment, StoredSetting, serialize_claim
from pipeline.storage.result_store import ResultStore
from pipeline.storage.stops import StoredRule


def extend_experiment(
    previous: StoredExperiment | None, experiment: ExperimentConfig, inventory: Inventory, migrate: bool
) -> tuple[StoredExperiment, list[int]]:
    """Return the experiment's entry for the new run record, and the number in it of each of the config's settings."""
    current = _describe_experiment(experiment)
    stored = current
    stopped_numbers: set[int] = set()
    if previous is not None:
        status = inventory.compute_status(previous)
        stored = _choose_base(previous, current, experiment, inventory, status)
        stopped_numbers = {number for number, stop in status.stops.items() if stop.reason == "rule"}
    numbers = _add_settings(stored, experiment, stopped_numbers)
    axis_keys = {key for axis in experiment.axes for key in axis}
    stored.axes = experiment.axes + [axis for axis in stored.axes if not axis_keys & set(axis)]
    stored.conjectures = experiment.options.conjectures
    if stored.fixed_values != current.fixed_values or any(setting.obsolete_reason for setting in stored.settings):
        stored = _handle_earlier_version(stored, current, inventory, numbers, migrate)
    return stored, numbers


def make_conflict_error(store: ResultStore, name: str, differences: list[str]) -> InputError:
    return InputError(
        f"{store.display_name} holds other results named {name!r}: {'; '.join(differences)}\n"
        "Choose another --out or rename the experiment. To extend the stored results instead, keep the study "
        "unchanged and keep the stored values in the config's lists"
    )


def _describe_experiment(experiment: ExperimentConfig) -> StoredExperiment:
    """Return the entry for a new experiment, still without settings."""
    study, options = experiment.study, experiment.options
    return StoredExperiment(
        fixed_values={"study": study.name, "version": study.version, "seed": options.seed, "keep": options.keep},
        model_type_name=study.kind.name,
        study_keys=list(study.keys.model_fields),
        claim_records=[serialize_claim(claim) for claim in study.claims],
        tables=list_stored_tables(study, options.keep),
        has_statements=study.has_statements,
        limit=options.limit,
        about=study.about,
        fingerprint=experiment.packed_study.fingerprint,
    )


def _choose_base(
    previous: StoredExperiment,
    current: StoredExperiment,
    experiment: ExperimentConfig,
    inventory: Inventory,
    status: ShardStatus,
) -> StoredExperiment:
    """Return the entry to which the config's settings are added. An entry without stored rows can be replaced."""
    differences = _find_differences(previous, current, experiment)
    has_rows = (
        status.done
        or status.corrupt
        or status.without_metadata
        or any(setting.stored_ranges for setting in previous.settings)
    )
    if differences and has_rows:
        raise make_conflict_error(inventory.store, inventory.name, differences)
    if not has_rows and (differences or previous.fixed_values != current.fixed_values):
        return current
    return replace(previous, limit=current.limit, settings=_record_stored_ranges(previous, status, experiment.options))


def _record_stored_ranges(
    stored: StoredExperiment, status: ShardStatus, options: ExperimentOptions
) -> list[StoredSetting]:
    """Return the settings with no requested models, and with their stored ranges, so that a later loss is detected.

    If `options` resumes the undecided stopping rule of a setting, its shards are not recorded, because they may lie
    beyond its stop. Under any other rule they are recorded, so that an earlier stop cannot delete them.
    """
    new_rule = _describe_rule(options, options.models)
    resumed_numbers = {
        number
        for number, setting in enumerate(stored.settings)
        if number not in status.stops and _resumes_rule(setting.rule, new_rule)
    }
    ranges = [list(setting.stored_ranges) for setting in stored.settings]
    for shard in (*status.done, *status.corrupt, *status.without_metadata):
        if shard.setting not in resumed_numbers:
            ranges[shard.setting].append((shard.start, shard.stop))
    return [
        replace(
            setting,
            requested_count=0,
            stored_ranges=merge_ranges(setting_ranges),
            obsolete_reason=setting.obsolete_reason if setting_ranges else None,
        )
        for setting, setting_ranges in zip(stored.settings, ranges)
    ]


def _resumes_rule(old: StoredRule | None, new: StoredRule | None) -> bool:
    """Return whether `new` has the target of `old`, and at least its maximum number of models."""
    if old is None or new is None:
        return False
    return (old.until, old.formula) == (new.until, new.formula) and new.max_count >= old.max_count


def _add_settings(
    stored: StoredExperiment, experiment: ExperimentConfig, stopped_numbers: Collection[int]
) -> list[int]:
    """Append the config's new settings to `stored`, and set the requested counts. Return each setting's number.

    `stopped_numbers` are the settings that have met their stored stopping rule.
    """
    study = experiment.study
    variable_counts: dict[str | None, int] = {file.digest: file.variable_count for file in experiment.files}
    numbers_by_key = {_make_setting_key(setting): number for number, setting in enumerate(stored.settings)}
    numbers = []
    for setting in experiment.settings:
        parameters = build_parameters(study.parameters, setting.generator_values)
        number = numbers_by_key.setdefault(_make_setting_key(setting), len(stored.settings))
        if number == len(stored.settings):
            study_is_random = study.rng or isinstance(setting.study_values.get("statements"), int)
            stored.settings.append(
                StoredSetting(
                    setting.values,
                    setting.file_digest,
                    graph_text=None if setting.is_model_file else setting.file_text,
                    variable_count=variable_counts.get(setting.file_digest)
                    or setting.generator_values[parameters.VARIABLE_COUNT_KEY],
                    ignored_keys=list(parameters.find_ignored_keys()),
                    random_parts=sorted(parameters.get_random_parts()) + (["draws"] if study_is_random else []),
                )
            )
        is_single_model = setting.is_model_file and not study.repeats
        entry = stored.settings[number]
        entry.requested_count = 1 if is_single_model else parameters.count() or experiment.options.models
        # While the stored rule still determines the sample size, the intervals must allow for that rule.
        is_sized_by_rule = number in stopped_numbers and entry.requested_count < entry.min_count
        if experiment.options.until or not is_sized_by_rule:
            entry.rule = _describe_rule(experiment.options, entry.requested_count)
        numbers.append(number)
    return numbers


def _describe_rule(options: ExperimentOptions, max_count: int) -> StoredRule | None:
    if not options.until:
        return None
    return StoredRule(options.until, options.conjectures.get(options.until.get("conjecture")), max_count, options.limit)


def _make_setting_key(setting: Setting | StoredSetting, omitted_keys: Collection[str] = ()) -> str:
    """Return a string that is equal for equal settings."""
    values = {key: value for key, value in setting.values.items() if value is not None and key not in omitted_keys}
    return json.dumps([values, setting.file_digest], sort_keys=True)


def _handle_earlier_version(
    stored: StoredExperiment, current: StoredExperiment, inventory: Inventory, numbers: list[int], migrate: bool
) -> StoredExperiment:
    """Handle an experiment of an earlier study version. It is unchanged unless it gets more rows or `migrate` is set.

    In those cases format 1 is migrated, and any other experiment is rejected.
    """
    status = inventory.compute_status(stored)
    requested = set(numbers)
    for gap in status.missing:
        if gap.setting in requested and (reason := stored.settings[gap.setting].obsolete_reason):
            raise InputError(
                f"{inventory.store.display_name}: the setting {gap.experiment}/{gap.setting} cannot get "
                "more models, and "
                f"lost ones cannot be recomputed, since {reason}. Restore lost files from a backup, request no more "
                "models than it has, remove the setting from the config, or choose another --out"
            )
    has_higher_limit = any(
        metadata.has_too_large_models and current.limit > metadata.limit for metadata in status.done.values()
    )
    has_missing_models = bool(status.undecided) or any(
        not stored.settings[gap.setting].obsolete_reason for gap in status.missing
    )
    if stored.fixed_values == current.fixed_values or not (has_missing_models or has_higher_limit or migrate):
        return stored
    if stored.format == CURRENT_FORMAT:
        raise make_conflict_error(
            inventory.store, inventory.name, _describe_changes(stored.fixed_values, current.fixed_values)
        )
    return replace(
        current, conjectures=stored.conjectures, axes=stored.axes, settings=stored.settings, format_1=stored.format_1
    )


def _describe_changes(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    return [f"{key} is {old.get(key)!r} there and {new[key]!r} here" for key in new if old.get(key) != new[key]]


def _find_differences(stored: StoredExperiment, current: StoredExperiment, experiment: ExperimentConfig) -> list[str]:
    """Return the reasons why the config describes another experiment than the stored one."""
    if changes := _describe_changes(
        stored.fixed_values, current.fixed_values | {"version": stored.fixed_values["version"]}
    ):
        return changes
    if diff := experiment.packed_study.diff_source(stored.fingerprint):
        return [f"the study's source has changed:\n{diff}"]
    if (
        stored.fingerprint and stored.claim_records != current.claim_records
    ):  # fingerprints of release 0.2.0 are compared without them
        return ["the study's claims have changed"]
    return _find_changed_defaults(stored, experiment) or _find_replaced_settings(stored, experiment.settings)


def _find_changed_defaults(stored: StoredExperiment, experiment: ExperimentConfig) -> list[str]:
    """Detect a config that omits a key whose default has changed since the results were stored.

    A study declares such a key with `json_schema_extra={"former_default": VALUE}`.
    """
    differences = []
    for key, field in experiment.study.keys.model_fields.items():
        extra = field.json_schema_extra
        if isinstance(extra, dict) and "former_default" in extra and key not in experiment.explicit_keys:
            former = extra["former_default"]
            stored_values = [setting.values.get(key) for setting in stored.settings]
            if former in stored_values and field.default not in stored_values:
                differences.append(
                    f"{key} is {former!r} there, and its default is now {field.default!r}; "
                    f"set {key} = {json.dumps(former)} to extend the stored results"
                )
    return differences


def _find_replaced_settings(stored: StoredExperiment, settings: list[Setting]) -> list[str]:
    """A run may add generator values or omit stored ones. If it does both, describe the first replacement."""
    old = {_make_setting_key(setting, stored.study_keys): setting for setting in stored.settings}
    new = {_make_setting_key(setting, stored.study_keys): setting for setting in settings}
    omitted = next((setting for key, setting in old.items() if key not in new), None)
    added = next((setting for key, setting in new.items() if key not in old), None)
    if omitted is None or added is None:
        return []
    return _describe_changes(_get_values_with_digest(omitted), _get_values_with_digest(added))


def _get_values_with_digest(setting: Setting | StoredSetting) -> dict[str, Any]:
    return setting.values | {"the file's digest": setting.file_digest and setting.file_digest[:12]}
