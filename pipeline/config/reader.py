"""Reading a config, and applying overrides from the command line."""

import re
import tomllib
from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from pipeline.config.grid import expand_grid, find_axes
from pipeline.config.schema import Config, ExperimentConfig, ExperimentOptions, list_experiment_keys
from pipeline.config.stopping_rule import parse_stopping_rule
from pipeline.config.study_loading import PackedStudy, load_study
from pipeline.conjectures.standard import read_formula
from pipeline.errors import InputError, error_context, format_suggestion
from pipeline.evaluation.study import Study
from pipeline.io.text import read_text
from pipeline.results.findings import get_summary_names
from pipeline.studies import STUDIES
from pipeline.variables.frame import normalize_name
from pipeline.variables.keys import normalize_word, validate_keys

_RESERVED_SQL_SCHEMAS = ("temp", "system", "information_schema", "pg_catalog")


def read_toml(path: str | PathLike[str]) -> dict[str, Any]:
    # Text pasted from a web page can contain Unicode spaces, which TOML rejects. Replace those outside strings.
    text = re.sub(r"""("[^"\n]*"|'[^'\n]*')|[^\S\n]""", lambda match: match[1] or " ", read_text(path))
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        match = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(match[1]) - 1].strip()[:80] if match else ""
        hint = f" in `{line}`; text needs straight quotes, and a number is written like 0.5 or 10_000" if line else ""
        raise InputError(f"{path}: not valid TOML: {error}{hint}") from None


def read_config(
    source: str | PathLike[str] | Mapping[str, Any],
    overrides: Iterable[str] = (),
    cluster: Mapping[str, Any] | None = None,
) -> Config:
    """Read and validate a config from a path or a dict, including its model files and studies.

    `overrides` are `KEY=VALUE` strings. `cluster` replaces the config's table of that name.
    """
    if isinstance(source, Mapping):
        path, document = Path("config"), _convert_to_builtins(source)
    else:
        path, document = Path(source), read_toml(source)
    with error_context(str(path)):
        _check_keys(document, ["seed", "experiments", "cluster"], "the config")
        tables = document.get("experiments")
        if not isinstance(tables, dict) or not tables or not all(isinstance(table, dict) for table in tables.values()):
            raise InputError(
                "there is no experiment; add a table such as [experiments.first], as `pipeline init` shows"
            )
        if cluster is not None:
            document["cluster"] = _convert_to_builtins(cluster)
        loader = _StudyLoader(path.parent)
        for override in overrides:
            _apply_override(document, override, loader)
        cluster_table = document.pop("cluster", {})
        if not isinstance(cluster_table, dict):
            raise InputError(f"'cluster' must be a table, not {cluster_table!r}")
        experiments: dict[str, ExperimentConfig] = {}
        for raw_name, table in tables.items():
            name = normalize_name(raw_name)
            _check_experiment_name(name, experiments)
            experiments[name] = _read_experiment(name, {"seed": document.get("seed", 0), **table}, loader)
    return Config(path.stem, document, experiments, cluster_table)


def _convert_to_builtins(value: Any) -> Any:
    """Copy a config that was given in Python, converting tuples and NumPy values to lists and numbers."""
    if isinstance(value, Mapping):
        return {key: _convert_to_builtins(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_convert_to_builtins(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value


class _StudyLoader:
    """Loads each study of a config only once, because loading executes the user's file."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._cache: dict[str | int, PackedStudy] = {}

    def load(self, experiment_name: str, table: Mapping[str, Any]) -> PackedStudy:
        location = f"experiments.{experiment_name}"
        if "study" not in table and normalize_word(experiment_name) not in STUDIES:
            raise InputError(f"{location}: the key 'study' is missing{format_suggestion(experiment_name, STUDIES)}")
        study = table.get("study", experiment_name)
        key = study if isinstance(study, str) else id(study)
        if key not in self._cache:
            with error_context(location):
                self._cache[key] = load_study(study, self.directory)
        return self._cache[key]


def _check_keys(keys: Iterable[str], valid_keys: list[str], location: str) -> None:
    for key in keys:
        if key not in valid_keys:
            raise InputError(f"{location} has no key {key!r}{format_suggestion(str(key), valid_keys)}")


def _check_experiment_name(name: str, previous_names: Iterable[str]) -> None:
    """Check that a name can be used for a directory and for an SQL schema."""
    is_identifier = re.fullmatch(r"[^\W_].{0,59}", name) and f"x{name}".replace("-", "_").isidentifier()
    if not is_identifier or name.lower() in _RESERVED_SQL_SCHEMAS:
        raise InputError(
            f"{name!r} cannot name an experiment; use up to 60 letters, digits, '-' and '_', starting with a letter "
            f"or digit, and none of {', '.join(_RESERVED_SQL_SCHEMAS)}"
        )
    if name.casefold() in map(str.casefold, previous_names):
        raise InputError(f"two experiments are named {name!r} if case is ignored; rename one")


def _parse_override_value(text: str) -> Any:
    """Parse a TOML value, or else a string or a list of strings whose quotes the shell has removed."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except ValueError:
        if text.startswith("[") and text.endswith("]"):
            return [item.strip(" '\"") for item in text[1:-1].split(",")]
        return text


def _apply_override(document: dict[str, Any], override: str, loader: _StudyLoader) -> None:
    """Apply `seed=1`, `sparse.models=10` or `cluster.jobs=4`; `models=10` applies to each experiment with that key."""
    dotted_key, separator, text = (part.strip() for part in override.partition("="))
    if not separator:
        raise InputError(f"--set needs KEY=VALUE, not {override!r}")
    *parents, key = dotted_key.removeprefix("experiments.").split(".")
    experiments = document["experiments"]
    if dotted_key == "seed":
        tables = [document, *(table for table in experiments.values() if "seed" in table)]
    elif dotted_key.startswith("cluster.") and isinstance(document.get("cluster", {}), dict):
        parent_table = document
        for parent in parents:
            child = parent_table.setdefault(parent, {})
            parent_table = child if isinstance(child, dict) else {}
        tables = [parent_table]
    elif parents[-1:] == ["until"] and "until" not in experiments:
        names = [".".join(parents[:-1])] if parents[:-1] else list(experiments)
        _check_keys(names, list(experiments), "--set: the table 'experiments'")
        tables = [until for name in names if isinstance(until := experiments[name].get("until"), dict)]
        if not tables:
            raise InputError(f"--set {dotted_key}: there is no table until to change; set the whole table instead")
    elif parents:
        name = ".".join(parents)
        _check_keys([name], list(experiments), "--set: the table 'experiments'")
        tables = [experiments[name]]
    else:
        accepted = {name: list_experiment_keys(loader.load(name, table).study) for name, table in experiments.items()}
        _check_keys([key], [valid_key for keys in accepted.values() for valid_key in keys], "--set: each experiment")
        tables = [table for name, table in experiments.items() if key in accepted[name]]
    for table in tables:
        table[key] = _parse_override_value(text)


def _read_options(table: Mapping[str, Any], study: Study, location: str) -> ExperimentOptions:
    values = {key: value for key, value in table.items() if key in ExperimentOptions.model_fields} | {
        "study": study.name
    }
    paired = values.get("paired")
    if isinstance(paired, list) and all(isinstance(key, str) for key in paired):  # a single group
        values["paired"] = [paired] if paired else []
    options = validate_keys(ExperimentOptions, values, location)
    relations = [relation.name for relation in study.kind.relations]
    for name, text in options.conjectures.items():
        with error_context(f"{location}.conjectures.{name}"):
            for relation in read_formula(text).relations:
                if relation not in relations:
                    hint = format_suggestion(relation, relations)
                    raise InputError(f"{study.kind.name} have no relation {relation!r}{hint}")
    return options


def _read_experiment(name: str, table: dict[str, Any], loader: _StudyLoader) -> ExperimentConfig:
    location = f"experiments.{name}"
    packed = loader.load(name, table)
    study = packed.study
    for key in study.keys.model_fields:
        if (
            key in ExperimentOptions.model_fields
            or key in study.parameters.model_fields
            or key in get_summary_names(study.claims)
        ):
            raise InputError(
                f"{location}: the study's parameter {key!r} has the name of a built-in key or count; rename it"
            )
    _check_keys(table, list_experiment_keys(study), location)
    options = _read_options(table, study, location)
    values = {key: value for key, value in table.items() if key not in ExperimentOptions.model_fields}
    axes = find_axes(values, options.paired, location)
    settings, files = expand_grid(study, options, values, axes, loader.directory, location)
    if options.until is not None:
        options.until = parse_stopping_rule(options.until, study, options.conjectures, settings, f"{location}.until")
    return ExperimentConfig(options, packed, axes, settings, files, frozenset(table))
