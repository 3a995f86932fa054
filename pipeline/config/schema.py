"""The validated form of a config."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from pipeline.config.model_files import ModelFile
from pipeline.config.study_loading import PackedStudy
from pipeline.evaluation.setting import Setting
from pipeline.evaluation.study import Study
from pipeline.utils.limits import DEFAULT_MEGABYTES, MAX_MEGABYTES
from pipeline.variables.keys import Whole, Word


def _convert_names_to_dict(conjectures: Any) -> Any:
    is_name_list = isinstance(conjectures, list) and all(isinstance(name, str) for name in conjectures)
    return {name: name for name in conjectures} if is_name_list else conjectures


class ExperimentOptions(BaseModel):
    """The keys that every experiment has."""

    model_config = ConfigDict(extra="forbid")

    study: Any = Field(
        description="a built-in study (default: the experiment's name), or `FILE.py:NAME` for a user-defined one"
    )
    models: Whole = Field(
        1000, ge=1, le=10**15, description="number of models for each setting; with `until`, the maximum"
    )
    until: Any = Field(
        None, description="a [stopping rule](running.md#stopping-rules), which each setting applies by itself"
    )
    keep: Annotated[Literal["all", "disagreements", "none", "counts"], Word] = Field(
        "all",
        description="which statement rows to store: `all`, `disagreements` or `none`; `counts` also omits the model "
        "rows, except for examples. The counts always include everything",
    )
    seed: Whole = Field(0, description="random seed (default: the config's top-level `seed`)")
    paired: list[list[str]] = Field([], description="groups of axes that vary together instead of being crossed")
    limit: Whole = Field(
        DEFAULT_MEGABYTES,
        ge=1,
        le=MAX_MEGABYTES,
        description="memory limit in megabytes for one step on one model; a model that exceeds it is `too_large`",
    )
    shard_size: Whole | None = Field(
        None, ge=1, description="number of models in each new shard (default: about one second of work)"
    )
    conjectures: Annotated[dict[str, str], BeforeValidator(_convert_names_to_dict)] = Field(
        {}, description="formulas to test on the stored models: a table of named formulas, or a list of standard names"
    )


def list_experiment_keys(study: Study) -> list[str]:
    """Return every key that an experiment with this study accepts."""
    return [*study.keys.model_fields, *study.parameters.model_fields, *ExperimentOptions.model_fields]


@dataclass(frozen=True)
class ExperimentConfig:
    """One experiment of a config."""

    options: ExperimentOptions
    packed_study: PackedStudy
    axes: list[list[str]]  # each axis is a group of keys that vary together
    settings: list[Setting]  # numbered in the config's order; a directory that is extended may number them differently
    files: list[ModelFile]
    explicit_keys: frozenset[str]  # the keys that the config sets

    @property
    def study(self) -> Study:
        return self.packed_study.study


@dataclass(frozen=True)
class Config:
    name: str
    document: dict[str, Any]  # the config with its overrides applied, and without the table `cluster`
    experiments: dict[str, ExperimentConfig]
    cluster: dict[str, Any]
