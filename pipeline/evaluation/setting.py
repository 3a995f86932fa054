"""A setting: one grid point of an experiment, which determines a sequence of models."""

import hashlib
import json
import logging
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any

from pipeline.generators.parameters import GeneratorParameters
from pipeline.graphs.dag import Dag
from pipeline.io.models.files import parse_model, serialize_model
from pipeline.io.models.packed import RaggedBytes, pack_file
from pipeline.model_types.interface import ModelBatch, ModelType
from pipeline.utils.limits import DEFAULT_MEGABYTES

# A context variable mutes one thread only, whereas `Logger.disabled` is shared by all threads.
_is_muted = ContextVar("is_muted", default=False)
logging.getLogger("pipeline").addFilter(lambda record: not _is_muted.get())


def build_parameters(parameter_type: type[GeneratorParameters], values: Mapping[str, Any]) -> GeneratorParameters:
    """Build generator parameters from values that were already validated. None stands for the default."""
    return parameter_type.model_construct(**{key: value for key, value in values.items() if value is not None})


@dataclass(frozen=True)
class Setting:
    """The validated values of one grid point. A key that does not apply has the value None."""

    number: int
    generator_values: Mapping[str, Any]  # the values that determine the models
    study_values: Mapping[str, Any] = field(
        default_factory=dict
    )  # the values of the study's keys, which change no model
    seed: int = 0
    keep: str = "all"
    limit: float = DEFAULT_MEGABYTES
    file_text: str | None = None  # the text of the model file or graph file

    @property
    def values(self) -> dict[str, Any]:
        return {**self.generator_values, **self.study_values}

    @property
    def file_digest(self) -> str | None:
        """The SHA-256 digest of the file's text."""
        return None if self.file_text is None else hash_text(self.file_text)

    @cached_property
    def stream_seed(self) -> int:
        """The seed of the setting's random streams. A graph file contributes its edges, and not its name."""
        values = {name: value for name, value in self.generator_values.items() if value is not None}
        if graph := self.graph:
            values["graph"] = [graph.batch.starts.tolist(), graph.batch.parents.tolist()]
        digest = hashlib.sha256(json.dumps([self.seed, values], sort_keys=True).encode()).digest()
        return int.from_bytes(digest[:8], "little") >> 1

    @property
    def graph(self) -> Dag | None:
        """The graph that gets random tables, if the setting names a graph file."""
        return (
            _parse_source(self.file_text, None).graph if self.file_text and self.generator_values.get("graph") else None
        )

    @property
    def is_model_file(self) -> bool:
        """Whether the setting names a model file, which is then its only model."""
        return self.file_text is not None and not self.generator_values.get("graph")

    @property
    def keeps_only_examples(self) -> bool:
        """Whether only the examples get rows. It is false for a model file, whose rows are its only stored copy."""
        return self.keep == "counts" and not self.is_model_file

    @property
    def is_inexact_file(self) -> bool:
        """Whether the setting names a model file whose numbers have rounding errors."""
        return self.is_model_file and not _parse_source(self.file_text, self.generator_values.get("rule")).exact

    def get_parameters(self, model_type: ModelType) -> Any:
        """Return the generator's parameters."""
        return build_parameters(model_type.parameters, self.generator_values)

    def get_effective_values(self, model_type: ModelType) -> dict[str, Any]:
        """Return all values, with None for each key that has no effect in this setting."""
        return {
            **self.generator_values,
            **dict.fromkeys(self.get_parameters(model_type).find_ignored_keys()),
            **self.study_values,
        }

    def generate_models(self, model_type: ModelType, numbers: range, exact: bool) -> ModelBatch[Any]:
        """Generate the models with these numbers, including their fractions if `exact`."""
        if self.file_text and self.is_model_file:
            rule = self.generator_values.get("rule")
            models = model_type.wrap_model(_parse_source(self.file_text, rule), exact)
            return replace(models, definitions=[_pack_source(self.file_text, rule)])
        return model_type.draw(self.get_parameters(model_type), self.stream_seed, numbers, self.graph, exact)


@lru_cache(maxsize=64)
def hash_text(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


@lru_cache(maxsize=1)
def _parse_source(source: str, rule: str | None) -> Any:
    token = _is_muted.set(True)  # the parser's warnings were logged when the config was read
    try:
        return parse_model(source, rule)
    finally:
        _is_muted.reset(token)


@lru_cache(maxsize=1)
def _pack_source(source: str, rule: str | None) -> RaggedBytes:
    """Pack the file's text for the column `definition`. A sequence is written again with the setting's rule."""
    return pack_file(serialize_model(_parse_source(source, rule)) if rule else source)
