"""The interface of a model type. Studies, runs and reports use it, and name no particular type."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Literal, NamedTuple, TypeVar

from pipeline.generators.parameters import GeneratorParameters
from pipeline.graphs.dag import Dag
from pipeline.io.models.packed import RaggedBytes
from pipeline.model_types.verdicts import Verdicts
from pipeline.numerics.jit import Array
from pipeline.variables.batch import StatementBatch
from pipeline.variables.statement import Statement

Batch = TypeVar("Batch")


class Column(NamedTuple):
    """A column of a result table.

    Parameters
    ----------
    name : str
    type : {"bool", "int32", "int64", "float64", "text", "binary"}
    meaning : str
        The description that the manual and the report show.
    """

    name: str
    type: Literal["bool", "int32", "int64", "float64", "text", "binary"]
    meaning: str


class Relation(NamedTuple):
    """A verdict that each statement has, such as `separated` or `independent`.

    `denial` is the label for a statement of which it is false. `algebraic` is false if the graph alone decides it.
    Only the `compared` relations appear in the agreement table.
    """

    name: str
    meaning: str
    denial: str
    algebraic: bool = True
    compared: bool = True


@dataclass(frozen=True)
class ModelBatch(Generic[Batch]):
    """A batch of models on the same variables."""

    batch: Batch
    names: tuple[str, ...]
    sizes: Array  # (models,) the count of numbers that define each model
    definitions: Sequence[RaggedBytes]  # byte chunks; concatenated for each model, they encode it exactly
    iter_models: Callable[[], Iterator[Any]]  # yields named models; sequences must have their fractions


@dataclass(frozen=True)
class ModelType:
    """The functions that generate, store, check, display and shrink one type of model.

    `draw` takes the generator's parameters, the key of the random streams, the model indices, a graph or None,
    and whether to keep fractions. `wrap_model` takes one model and that flag, and returns a batch of one.
    `about` and `terms` introduce the models and their notation to the reader of a report.
    """

    name: str
    about: str
    terms: Mapping[str, str]
    model: type
    parameters: type[GeneratorParameters]
    draw: Callable[[Any, int, range, Dag | None, bool], ModelBatch[Any]]
    wrap_model: Callable[[Any, bool], ModelBatch[Any]]
    can_batch: Callable[[Any], bool]  # whether models with these parameters can share a batch

    columns: tuple[Column, ...]  # the columns that describe a model
    describe: Callable[[Any, StatementBatch | None], dict[str, Array]]  # computes `columns` for a checked batch

    relations: tuple[Relation, ...]
    details: tuple[Column, ...]  # further columns of a statement
    check: Callable[[Any, StatementBatch], Verdicts]
    find_disagreements: Callable[[Mapping[str, Array]], Array]
    confirm_verdict: Callable[[Any, Any], bool]  # whether fractions alone give the same verdict

    measure_size: Callable[[Any], tuple[int, ...]]
    iter_candidates: Callable[[Any, Sequence[Statement]], Iterable[Any]]  # candidates that keep these statements
    get_invariants: Callable[[Any], set[str]]  # the properties that shrinking must preserve

    list_tables: Callable[[Any], Iterable["ModelTable"]]


class ModelTable(NamedTuple):
    """A part of a model as a table of text. The first `label_column_count` columns have names, the others numbers."""

    headers: list[str]
    rows: list[list[str]]
    label_column_count: int
