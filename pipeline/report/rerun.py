"""The files and commands that reproduce a result directory from its report alone."""

import json
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pprint import pformat
from typing import Any

from pipeline.errors import InputError
from pipeline.io.models.packed import unpack_file
from pipeline.report.reconstruction import ConfigReconstructor, ConfigTable
from pipeline.results.examples import get_builtin_study
from pipeline.results.experiment import Experiment, Results
from pipeline.utils.text import format_number_ranges

_SCRIPT_WIDTH = 100
_LIST_WIDTH = 75


@dataclass
class RerunInstructions:
    """The content of the report's section "Rerun".

    `configs` and `inputs` map file names to texts. `studies` maps each experiment to the value of its key `study`.
    """

    directory: str
    configs: dict[str, str] = field(default_factory=dict)
    inputs: dict[str, str] = field(default_factory=dict)
    commands: list[str] = field(default_factory=list)
    studies: dict[str, str] = field(default_factory=dict)
    caveats: list[str] = field(default_factory=list)


def _format_toml_key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _format_toml_value(name)


def _format_toml_value(value: Any) -> str:
    """Format a scalar as JSON, which is also valid TOML, and a dict as an inline table. Wrap a long list."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {_format_toml_value(item)}" for key, item in value.items()) + "}"
    if not isinstance(value, list):
        return json.dumps(value, ensure_ascii=False)
    rows: list[list[str]] = [[]]
    for item in map(_format_toml_value, value):
        if rows[-1] and len(", ".join([*rows[-1], item])) > _LIST_WIDTH:
            rows.append([])
        rows[-1].append(item)
    lines = [", ".join(row) for row in rows]
    return f"[{lines[0]}]" if len(lines) == 1 else "[\n" + "".join(f"  {line},\n" for line in lines) + "]"


def _format_toml_table(name: str, table: ConfigTable, ignored_keys: set[str]) -> str:
    lines = [f"[experiments.{_format_toml_key(name)}]"]
    for key, value in table.items():
        if key != "conjectures":
            comment = "  # no effect here, except on the random numbers" if key in ignored_keys else ""
            lines.append(f"{_format_toml_key(key)} = {_format_toml_value(value)}{comment}")
    if "conjectures" in table:
        lines += ["", f"[experiments.{_format_toml_key(name)}.conjectures]"]
        lines += [f"{_format_toml_key(key)} = {_format_toml_value(text)}" for key, text in table["conjectures"].items()]
    return "\n".join(lines)


def _format_script(tables: dict[str, ConfigTable], directory: str) -> str:
    config = pformat({"experiments": tables}, width=_SCRIPT_WIDTH, sort_dicts=False, compact=True)
    return (
        f'import pipeline\n\nCONFIG = {config}\n\nif __name__ == "__main__":\n    pipeline.run(CONFIG, {directory!r})\n'
    )


def _read_model_files(experiment: Experiment, file_keys: tuple[str, str]) -> dict[str, str | None]:
    """Map the name of each model or graph file to its text, or to None if the directory has no copy."""
    shards = {shard.setting.number: shard for shard in experiment.iter_shards()}
    texts: dict[str, str | None] = {}
    for index, setting in enumerate(experiment.record.settings):
        if name := next(filter(None, map(setting.values.get, file_keys)), None):
            text = setting.graph_text
            if text is None and index in shards:  # a model file is stored as the one model of its setting
                with suppress(InputError):  # the shard is corrupt
                    definition = shards[index].read_table("models", ["definition"])["definition"][0].as_py()
                    text = definition and unpack_file(definition)
            texts[name] = texts.get(name) or text
    return texts


def _locate_user_study(experiment: Experiment, runs: list[dict[str, Any]]) -> tuple[str, str, bool]:
    """Return the file or module of a user-defined study, its name, and whether that file is stored."""
    tables = [run["config"]["experiments"].get(experiment.name, {}) for run in runs]
    reference = next((table["study"] for table in reversed(tables) if "study" in table), experiment.study)
    location, _, name = (part.strip() for part in reference.rpartition(":"))
    sources = {path: text for path, text in experiment.record.fingerprint.items() if path.endswith(".py")}
    if not location:  # the config had a Python object
        paths = [path for path, text in sources.items() if re.search(rf"(?m)^(def )?{re.escape(name)}\b", text)]
        return (paths[0], name, True) if paths else (f"{experiment.study}.py", name, False)
    if not location.endswith(".py"):
        return location, name, True
    file_name = re.split(r"[/\\]", location)[-1]
    return file_name, name, file_name in sources


def _add_experiment(recipe: RerunInstructions, experiment: Experiment, runs: list[dict[str, Any]]) -> list[ConfigTable]:
    """Add the input files and caveats of `experiment` to `recipe`, and return its config tables."""
    name = experiment.name
    reconstructor = ConfigReconstructor(experiment)
    file_keys = reconstructor.parameters.FILE_KEY, "graph"
    model_files = _read_model_files(experiment, file_keys)
    files = {path: text for path, text in (model_files | experiment.record.fingerprint).items() if text is not None}
    study_definition = files.pop("definition") if experiment.record.fingerprint else ""
    has_name_conflict = any(recipe.inputs.get(path, text) != text for path, text in files.items())
    prefix = f"{name}-files/" if has_name_conflict else ""
    recipe.inputs |= {prefix + path: text for path, text in files.items()}
    recipe.studies[name] = experiment.study
    if experiment.record.fingerprint:
        location, function, is_stored = _locate_user_study(experiment, runs)
        if has_name_conflict and not location.endswith(".py"):
            location = location.replace(".", "/") + ".py"
        recipe.studies[name] = f"{prefix}{location}:{function}"
        if not is_stored:
            recipe.inputs[prefix + location] = study_definition
            recipe.caveats.append(f"The study of {name} was in no file, so {location} lacks the imports that it needs.")
    for path, text in model_files.items():
        if text is None:
            recipe.caveats.append(f"The result directory has no copy of {path}, which a rerun needs.")
    recipe.caveats += _iter_caveats(experiment, reconstructor)

    tables = [{"study": recipe.studies[name]} | table for table in reconstructor.build_tables()]
    for table in tables:
        for key in _find_ignored_keys(experiment) if get_builtin_study(experiment) else ():
            if table.get(key) == reconstructor.parameters.model_fields[key].default:
                table.pop(key, None)
        for key in table.keys() & set(file_keys):
            value = table[key]
            table[key] = [path and prefix + path for path in value] if isinstance(value, list) else prefix + value
    return tables


def _iter_caveats(experiment: Experiment, reconstructor: ConfigReconstructor) -> Iterator[str]:
    name, study = experiment.name, get_builtin_study(experiment)
    if not experiment.finished:
        yield f"{name} is unfinished. A rerun finishes it, so its results will be based on more models than these."
    if settings := reconstructor.find_irreproducible_settings():
        yield (
            f"An interrupted run left gaps in the models of {format_number_ranges('setting', settings)} of {name}. "
            "A rerun fills the gaps, so these results and the pooled ones will differ."
        )
    if study and study.version != experiment.record.fixed_values["version"]:
        yield f"{name} was made by an earlier version of its study, so the current package may give other results."


def _find_ignored_keys(experiment: Experiment) -> set[str]:
    """Return the keys that have no effect in any setting."""
    return set.intersection(*(set(setting.ignored_keys) for setting in experiment.record.settings))


def build_rerun_instructions(results: Results) -> RerunInstructions:
    """Return the configs, input files and commands that reproduce `results`."""
    directory = results.store.url.rstrip("/").rpartition("/")[2] or "results"
    recipe = RerunInstructions(f"./{directory}" if directory.startswith("-") else directory)
    runs = results.runs
    tables_by_experiment = {name: _add_experiment(recipe, experiment, runs) for name, experiment in results.items()}
    run_count = max(map(len, tables_by_experiment.values()))
    for index in range(run_count):
        config = {name: tables[index] for name, tables in tables_by_experiment.items() if index < len(tables)}
        stem = "rerun" if run_count == 1 else f"rerun-{index + 1}"
        values = (value for table in config.values() for value in table.values())
        if any(isinstance(value, list) and None in value for value in values):  # TOML has no null
            recipe.configs[f"{stem}.py"] = _format_script(config, recipe.directory)
            recipe.commands.append(f"python {stem}.py")
        else:
            parts = (
                _format_toml_table(name, table, _find_ignored_keys(results[name])) for name, table in config.items()
            )
            recipe.configs[f"{stem}.toml"] = "\n\n".join(parts) + "\n"
            recipe.commands.append(shlex.join(["pipeline", "run", f"{stem}.toml", "--out", recipe.directory]))
    return recipe
