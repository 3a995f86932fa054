"""The report's tables of counts: models per setting, agreement between relations, and independence structures."""

import shlex
from collections.abc import Iterator
from itertools import islice, product
from typing import NamedTuple

from pipeline.cluster.parallel import WorkerOptions
from pipeline.conjectures.classes import MAX_CLASSIFIED_VARIABLES
from pipeline.errors import InputError
from pipeline.evaluation.aggregates import STATUSES, format_agreement_key
from pipeline.evaluation.signatures import MAX_STRUCTURE_VARIABLES
from pipeline.report.grid import Grid, format_value, format_values
from pipeline.results.experiment import Experiment
from pipeline.results.structures import Census, take_census
from pipeline.utils.text import format_percent, pluralize

MAX_SETTING_ROWS = 2_000
_MAX_CENSUS_MODELS = 1_000_000
_MAX_TYPE_ROWS = 10


class TextTable(NamedTuple):
    """A table of formatted cells. The first `label_column_count` columns hold text, and the others numbers."""

    headers: list[str]
    rows: list[list[str]]
    caption: str = ""
    label_column_count: int = 0


class StructureSummary(NamedTuple):
    """The report's section on independence structures. `command` lists them in full."""

    command: str
    tables: list[TextTable]
    notes: list[str]


def truncate_setting_rows(headers: list[str], rows: Iterator[list[str]], row_count: int) -> TextTable:
    """Return a table of at most MAX_SETTING_ROWS rows, with a caption if `row_count` is higher."""
    caption = ""
    if row_count > MAX_SETTING_ROWS:
        caption = (
            f"The first {MAX_SETTING_ROWS:,} of {row_count:,} settings; "
            "`pipeline status DIR --format csv` gives them all."
        )
    return TextTable(headers, list(islice(rows, MAX_SETTING_ROWS)), caption)


def build_settings_table(experiment: Experiment, grid: Grid) -> TextTable:
    """Tabulate the values and model counts of each setting. Optional columns that are all zero are omitted."""
    aggregates = experiment.aggregates
    optional_columns = {
        status.replace("_", " "): [aggregate.models[status] for aggregate in aggregates] for status in STATUSES[1:]
    }
    optional_columns["remaining"] = [experiment.missing_counts[index] for index in range(len(experiment.settings))]
    optional_columns["statements"] = [aggregate.statements["checked"] for aggregate in aggregates]
    columns = {"models": [aggregate.models.total() for aggregate in aggregates]}
    columns |= {name: counts for name, counts in optional_columns.items() if any(counts)}
    rows = (
        [str(index), *format_values(values, grid.varying_keys), *(f"{counts[index]:,}" for counts in columns.values())]
        for index, values in enumerate(experiment.settings)
    )
    return truncate_setting_rows(["setting", *grid.varying_keys, *columns], rows, len(experiment.settings))


def _group_settings_by_condition(experiment: Experiment, grid: Grid) -> dict[str, list[int]]:
    """Group the settings that have statements by their values of the keys on which a theorem is conditioned."""
    conditions = [claim.when for claim in experiment.claims if claim.kind == "theorem"]
    keys = [key for key in grid.varying_keys if any(key in condition for condition in conditions)]
    groups: dict[str, list[int]] = {}
    for index, values in enumerate(experiment.settings):
        if experiment.aggregates[index].agreement.total():
            label = ", ".join(f"{key} = {format_value(values.get(key))}" for key in keys)
            groups.setdefault(label, []).append(index)
    return groups


def iter_agreement_tables(experiment: Experiment, grid: Grid) -> Iterator[TextTable]:
    """Cross-tabulate statements by their verdicts. Settings to which different theorems apply are not pooled."""
    separation, *relations = [relation for relation in experiment.model_type.relations if relation.compared]
    for label, setting_indices in _group_settings_by_condition(experiment, grid).items():
        counters = [experiment.aggregates[index].agreement for index in setting_indices]
        total = sum(counter.total() for counter in counters)
        rows = []
        for verdicts in product((True, False), repeat=len(relations)):
            true_names = [relation.name for relation, holds in zip(relations, verdicts) if holds]
            row_label = ", ".join(
                relation.name.replace("_", "-") if holds else relation.denial
                for relation, holds in zip(relations, verdicts)
            )
            cell_keys = format_agreement_key([separation.name, *true_names]), format_agreement_key(true_names)
            counts = (sum(counter[key] for counter in counters) for key in cell_keys)
            rows.append([row_label, *(f"{count:,} ({format_percent(count / total)})" for count in counts)])
        condition = f" with {label}" if label else ""
        pooling = f", pooled over {len(setting_indices):,} settings" if len(setting_indices) > 1 else ""
        caption = f"{pluralize(total, 'statement')}{condition}{pooling}."
        yield TextTable(["", separation.name, separation.denial], rows, caption, label_column_count=1)


def _explain_variable_numbers(experiment: Experiment, address: str) -> str:
    """Say how a structure is written, with the variables of the model at `address` as the example."""
    setting, index = map(int, address.split("/")[1:])
    first, second, third, *_ = experiment.model(setting, index).frame.names
    return f"Numbers are the model's variables in order: 1 means {first}, and 1⊥2|3 means {first} ⊥ {second} | {third}."


def _iter_census_tables(experiment: Experiment, census: Census, pooling: str) -> Iterator[TextTable]:
    """Yield the counts by class for each number of variables, and then the non-probabilistic types."""
    for structures in census.tables:
        types, _, type_indices = structures.types
        rows = [["all", f"{len(structures):,}", f"{len(types):,}", f"{structures.model_counts.sum():,}"]]
        for class_name, type_mask in structures.classes.items():
            if type_mask is not None:
                structure_mask = type_mask[type_indices]
                counts = structure_mask.sum(), type_mask.sum(), structures.model_counts[structure_mask].sum()
                rows.append([class_name, *(f"{count:,}" for count in counts)])
        caption = f"Under “{census.relation}” on {pluralize(structures.variable_count, 'variable')}{pooling}."
        yield TextTable(["class", "structures", "types", "models"], rows, caption, label_column_count=1)

    all_records = (dict(zip(census.get_headers(True), row)) for row in census.iter_rows(True))
    if records := [record for record in all_records if record["probabilistic"] is False]:
        rows = [[record["structure"], record["address"], f"{record['models']:,}"] for record in records]
        subject = f"The {_MAX_TYPE_ROWS} commonest of {len(rows):,} types" if rows[_MAX_TYPE_ROWS:] else "The types"
        caption = f"{subject} under “{census.relation}” that no probability distribution has. "
        caption += _explain_variable_numbers(experiment, records[0]["address"])
        headers = ["structure", "a smallest model", "models"]
        yield TextTable(headers, rows[:_MAX_TYPE_ROWS], caption, label_column_count=2)


def summarize_structures(experiment: Experiment, directory: str) -> StructureSummary | None:
    """Count the structures of each compared relation if that is quick. Return None if the rows store no structures."""
    variable_counts = [setting.variable_count or 0 for setting in experiment.record.settings]
    has_structures = all(1 < count <= MAX_STRUCTURE_VARIABLES for count in variable_counts)
    if not experiment.total.statements["checked"] or not has_structures:
        return None
    command = shlex.join(["pipeline", "structures", directory, experiment.name, "--up-to-renaming"])
    summary = StructureSummary(command, tables=[], notes=[])
    if max(variable_counts) > MAX_CLASSIFIED_VARIABLES or experiment.total.models.total() > _MAX_CENSUS_MODELS:
        maximum = f"{_MAX_CENSUS_MODELS:,} models on up to {MAX_CLASSIFIED_VARIABLES} variables"
        summary.notes.append(f"A report counts structures only in experiments of up to {maximum}.")
        return summary

    pooling = ", pooled over all settings" if len(variable_counts) > 1 else ""
    names = [relation.name for relation in experiment.model_type.relations if relation.compared and relation.algebraic]
    try:
        for name in names:
            census = take_census(experiment, name, WorkerOptions(1))
            summary.tables.extend(_iter_census_tables(experiment, census, pooling))
            if excluded_count := census.undefined + census.undecided:
                excluded = pluralize(excluded_count, "undefined or undecided model")
                summary.notes.append(f"“{census.relation}” leaves out {excluded}.")
    except InputError as error:
        summary.notes.append(f"The structures were not counted: {error}.")
    return summary
