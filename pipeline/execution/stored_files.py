"""Recognising a network file or graph file whose text has changed since a run, but whose model has not.

A stored setting is identified by the digest of its file's text. A run therefore continues with the stored text if the
config's file has the same model, for example after a comment was added or a table was reformatted.
"""

from collections.abc import Iterator
from dataclasses import replace

from pipeline.config.model_files import ModelFile
from pipeline.config.schema import Config, ExperimentConfig
from pipeline.errors import InputError
from pipeline.evaluation.setting import hash_text
from pipeline.io.models.files import parse_model, serialize_model
from pipeline.io.models.packed import unpack_file
from pipeline.storage.inventory import Inventory
from pipeline.storage.manifest import read_manifest
from pipeline.storage.records import StoredExperiment
from pipeline.storage.result_store import ResultStore
from pipeline.storage.shards import read_rows


def reuse_stored_files(config: Config, store: ResultStore) -> Config:
    """Return `config` with the stored text in place of each file that describes the same model."""
    names = [name for name, experiment in config.experiments.items() if experiment.files]
    if not names:
        return config
    stored_experiments = read_manifest(store).experiments
    updated = {
        name: _replace_texts(config.experiments[name], stored_experiments[name], store, name)
        for name in names
        if name in stored_experiments
    }
    return replace(config, experiments=config.experiments | updated)


def _replace_texts(
    experiment: ExperimentConfig, stored: StoredExperiment, store: ResultStore, name: str
) -> ExperimentConfig:
    stored_digests = {setting.file_digest for setting in stored.settings}
    replacements: dict[str | None, str] = {}  # the stored text, by the text in the config
    for file in experiment.files:
        if file.digest not in stored_digests:
            for text in _iter_stored_texts(file, stored, store, name):
                if _has_same_model(file, text):
                    replacements[file.text] = text
    if not replacements:
        return experiment
    return replace(
        experiment,
        files=[replace(file, text=replacements.get(file.text, file.text)) for file in experiment.files],
        settings=[
            replace(setting, file_text=replacements.get(setting.file_text, setting.file_text))
            for setting in experiment.settings
        ],
    )


def _iter_stored_texts(file: ModelFile, stored: StoredExperiment, store: ResultStore, name: str) -> Iterator[str]:
    """Yield the stored texts of the settings that name `file`. The original text of a sequence is not stored."""
    settings = {
        number: setting
        for number, setting in enumerate(stored.settings)
        if file.values.items() <= setting.values.items()
    }
    if "graph" in file.values:
        yield from {setting.graph_text for setting in settings.values() if setting.graph_text}
        return
    metadata_by_digest = {
        settings[shard.setting].file_digest: metadata
        for shard, metadata in Inventory(store, name, "touched").compute_status(stored).done.items()
        if shard.setting in settings
    }
    for digest, metadata in metadata_by_digest.items():
        with store.convert_errors():
            definitions = read_rows(store, metadata, "models", ["definition"])["definition"]
        text = unpack_file(definitions[0].as_py() or b"")
        if hash_text(text) == digest:
            yield text


def _has_same_model(file: ModelFile, stored_text: str) -> bool:
    """Compare everything that affects results, including the order of variables, states and parents."""
    try:
        old, new = parse_model(stored_text), parse_model(file.text)
    except InputError:  # an earlier version accepted the stored text
        return False
    if "graph" not in file.values:
        return serialize_model(old) == serialize_model(new)
    old_graph, new_graph = (
        (model.graph.nodes, model.graph.batch.starts.tolist(), model.graph.batch.parents.tolist())
        for model in (old, new)
    )
    return old_graph == new_graph
