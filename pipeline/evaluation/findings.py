"""The input and the output of a study's `examine` function."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple

from pipeline.evaluation.setting import Setting
from pipeline.generators.statements import choose_statements
from pipeline.model_types.interface import Batch, ModelBatch, ModelType
from pipeline.model_types.verdicts import Verdicts
from pipeline.numerics.jit import Array
from pipeline.utils.introspection import hide_attributes
from pipeline.variables.batch import StatementBatch


@hide_attributes("kind", "models", "setting")
@dataclass(frozen=True)
class Sample(Generic[Batch]):
    """A batch of models from one setting, as a study's `examine` function receives it.

    Iterating gives each model as a `Network` or a `GeneratingSequence`. For sequences, that requires
    `Study(..., fractions=True)`.

    Attributes
    ----------
    keys : Keys
        The values of the study's keys.
    numbers : range
        The number of each model within its setting.
    """

    kind: ModelType
    setting: Setting
    keys: Any
    numbers: range
    models: ModelBatch[Batch]

    @property
    def batch(self) -> Batch:
        """The models as flat arrays: `Networks` or `Sequences`."""
        return self.models.batch

    @property
    def names(self) -> tuple[str, ...]:
        """The variable names, which are the same for all models."""
        return self.models.names

    @property
    def sizes(self) -> Array:
        """The number of table entries or focal sets that define each model, with shape (models,)."""
        return self.models.sizes

    @property
    def key(self) -> int:
        """The seed of the setting's random streams."""
        return self.setting.stream_seed

    def __len__(self) -> int:
        return len(self.numbers)

    def __iter__(self) -> Iterator[Any]:
        return self.models.iter_models()

    def verdicts(self, statements: StatementBatch | str | int | None = None) -> Verdicts:
        """Check statements on every model, under every relation.

        Parameters
        ----------
        statements : StatementBatch, "elementary", "sets" or int, optional
            The statements to check, or how many to sample for each model. The default is the value of the key
            `statements`, or "elementary" if the study has no such key.

        Returns
        -------
        Verdicts
        """
        if statements is None:
            statements = getattr(self.keys, "statements", "elementary")
        if not isinstance(statements, StatementBatch):
            dags = self.batch.dags  # type: ignore[attr-defined]
            statements = choose_statements(statements, dags, self.key, self.numbers.start)
        return self.kind.check(self.batch, statements)


class Cases(NamedTuple):
    """The counts that each model contributes to one claim. `theorem`, `rate` and `mean` build them.

    Attributes
    ----------
    tried : array of shape (models,)
        The number of cases that were evaluated.
    premise : array of shape (models,)
        The number of those whose premise holds.
    hits : array of shape (models,)
        Among those: the number of violations of a theorem, the number of events of a question, or the sum of the
        values of a measure.
    get_hit_mask : callable
        Returns a boolean array of shape (models, cases) that is true at the hits.
    """

    tried: Array
    premise: Array
    hits: Array
    get_hit_mask: Callable[[], Array]


@dataclass(frozen=True)
class Findings:
    """The result of a study's `examine` function.

    Parameters
    ----------
    cases : mapping from claim names to Cases
        A claim that is absent has no cases in this sample.
    columns : mapping from column names to arrays of shape (models,), optional
        A column that is absent is null.
    verdicts : Verdicts, optional
        Required if the study's keys derive from `StatementKeys`, and not allowed otherwise.
    defined : boolean array of shape (models,), optional
        False for a model on which the study's operators are undefined. A model whose verdicts are undefined is
        excluded in any case.
    """

    cases: Mapping[str, Cases]
    columns: Mapping[str, Array] = field(default_factory=dict)
    verdicts: Verdicts | None = None
    defined: Array | None = None
