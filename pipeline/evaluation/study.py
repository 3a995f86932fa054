"""The definition of a study and of its keys."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from pipeline.errors import InputError, format_suggestion
from pipeline.evaluation.claims import Claim
from pipeline.evaluation.findings import Findings, Sample
from pipeline.generators.parameters import GeneratorParameters
from pipeline.model_types.interface import Column, ModelType
from pipeline.model_types.registry import MODEL_TYPES
from pipeline.variables.keys import normalize_word, parse_number_value


class Keys(BaseModel):
    """The pydantic base class for a study's keys. They control what is computed on a model, and never change it."""

    model_config = ConfigDict(extra="forbid", frozen=True)


def _parse_statement_choice(value: Any) -> Any:
    if normalize_word(value) in ("elementary", "sets"):
        return normalize_word(value)
    with suppress(ValueError, TypeError):
        if 1 <= (count := parse_number_value(value)) <= 10**7 and count == int(count):
            return int(count)
    raise ValueError(f"expected 'elementary', 'sets' or a number to sample from 1 to 10,000,000, not {value!r}")


StatementChoice = Annotated[
    str | int,
    BeforeValidator(_parse_statement_choice),
    Field(description="`elementary`, `sets` (all disjoint triples) or a number to sample for each model"),
]


class StatementKeys(Keys):
    """The base class for the keys of a study that returns verdicts. Its results include the table `statements`."""

    statements: StatementChoice = "elementary"


@dataclass(frozen=True, eq=False)
class Study:
    """A study that examines many models at once, as arrays.

    Parameters
    ----------
    name : str
    models : {"networks", "sequences"}
    examine : callable
        Maps a `Sample` to its `Findings`. The findings on a model must not depend on the other models in the sample.
    claims : sequence of Claim
    about : str, optional
        A description for the report.
    keys : subclass of Keys, optional
        The keys that a config can set for this study.
    generator : subclass of NetworkParameters or BeliefParameters, optional
        The generator's keys, with other defaults or fewer choices.
    columns : sequence of Column, optional
        Additional columns of the table `models`.
    describes : bool
        Whether that table also gets the standard columns that describe a network or a sequence.
    version : int
        Increase it whenever the same setting would give different rows.
    accept : callable, optional
        Validates a model that was read from a file, and raises `InputError` if the study does not apply to it.
    fractions : bool
        Whether the models are always generated with exact fractions.
    rng : bool
        Whether the study draws random numbers, so that even an enumeration of all models gives only an estimate.
    repeats : bool
        Whether a model file is examined `models` times, with different random numbers each time.
    """

    name: str
    models: Literal["networks", "sequences"]
    examine: Callable[[Sample[Any]], Findings]
    claims: Sequence[Claim]
    about: str = ""
    keys: type[Keys] = Keys
    generator: type[GeneratorParameters] | None = None
    columns: Sequence[Column] = ()
    describes: bool = False
    version: int = 1
    accept: Callable[[Any], None] = lambda model: None
    fractions: bool = False
    rng: bool = False
    repeats: bool = False

    def __post_init__(self) -> None:
        if self.models not in MODEL_TYPES:
            hint = format_suggestion(str(self.models), MODEL_TYPES)
            raise InputError(f"the study {self.name!r} has the unknown value models={self.models!r}{hint}")

    @property
    def kind(self) -> ModelType:
        """The model type that `models` names."""
        return MODEL_TYPES[self.models]

    @property
    def parameters(self) -> type[GeneratorParameters]:
        """The class that validates the generator's keys."""
        return self.generator or self.kind.parameters

    @cached_property
    def has_statements(self) -> bool:
        """Whether the study returns verdicts on statements."""
        return issubclass(self.keys, StatementKeys)
