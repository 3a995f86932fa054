"""Reading the model file or graph file that a setting names."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from pipeline.errors import InputError, error_context
from pipeline.evaluation.setting import hash_text
from pipeline.evaluation.study import Study
from pipeline.io.models.files import parse_model, read_model_text


@dataclass(frozen=True)
class ModelFile:
    name: str
    text: str
    variable_count: int
    values: dict[str, Any]  # the generator values that the file determines

    @property
    def digest(self) -> str:
        return hash_text(self.text)


def find_file_key(study: Study, generator_values: Mapping[str, Any]) -> str | None:
    """Return the key whose value names a file: "network", "sequence" or "graph"; or None."""
    return next((key for key in (study.parameters.FILE_KEY, "graph") if generator_values.get(key)), None)


def read_model_file(study: Study, key: str, path: Path, rule: str | None) -> ModelFile:
    """Read and validate the file for `key`. A sequence keeps its rule, unless the config or the study sets another."""
    text = read_model_text(path)
    values: dict[str, Any] = {key: path.name}
    with error_context(str(path)):
        model = parse_model(text, rule)
        if key == "graph":
            if not model.graph.directed or not model.graph.nodes:
                raise InputError("random tables need a directed graph with at least one node")
            values[study.parameters.VARIABLE_COUNT_KEY] = len(model.graph.nodes)
        elif not isinstance(model, study.kind.model):
            hint = "; for random tables on a graph, use the key 'graph'" if model is model.graph else ""
            raise InputError(f"the study {study.name!r} needs a {key} here{hint}")
        else:
            study.accept(model)
            if "rule" in study.parameters.model_fields:
                values["rule"] = _choose_rule(study, str(vars(model)["rule"]), path)
    return ModelFile(path.name, text, len(model.graph.nodes), values)


def _choose_rule(study: Study, file_rule: str, path: Path) -> str:
    """Return the file's rule if the study supports it, and otherwise the study's default rule."""
    try:
        study.parameters.model_validate({study.parameters.FILE_KEY: path.name, "rule": file_rule})
    except ValidationError:
        default_rule: str = study.parameters.model_fields["rule"].default
        message = "note: the study %r combines the components of %s by the rule %r, not by the file's rule %r"
        logging.getLogger("pipeline").warning(message, study.name, path.name, default_rule, file_rule)
        return default_rule
    return file_rule
