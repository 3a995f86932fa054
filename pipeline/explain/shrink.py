"""Shrinking a model while it remains an example of the same claim."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pipeline.errors import InputError, Undefined
from pipeline.evaluation.claims import Witness
from pipeline.model_types.registry import get_model_type
from pipeline.variables.statement import Statement

# Returns a witness in a smaller model, or None. It also gets the last witness's statements, restricted to that model.
WitnessFinder = Callable[[Any, tuple[Statement, ...]], Witness | None]


@dataclass
class StepBudget:
    """The number of candidates that shrinking may still try. Unlike a timeout, it gives one result on any machine."""

    steps: float = math.inf

    @property
    def is_exhausted(self) -> bool:
        return self.steps < 0

    def consume_step(self) -> bool:
        """Use one step, and return whether the budget allowed it."""
        self.steps -= 1
        return not self.is_exhausted


def _list_verdicts(model: Any, statements: Iterable[Statement]) -> list[list[bool | None]]:
    relations = get_model_type(model).relations
    return [[getattr(verdict, relation.name) for relation in relations] for verdict in map(model.check, statements)]


def make_verdict_finder(model: Any, statements: tuple[Statement, ...]) -> WitnessFinder:
    """Return a finder that accepts a smaller model if it has the same verdicts on `statements` as `model`."""
    expected = _list_verdicts(model, statements)
    return lambda smaller, remaining: Witness(remaining) if _list_verdicts(smaller, remaining) == expected else None


def _restrict_statements(statements: tuple[Statement, ...], names: Iterable[str]) -> tuple[Statement, ...]:
    """Restrict `statements` to the variables `names`. Return an empty tuple if one would lose its x or y."""
    kept = set(names)
    with suppress(InputError):
        return tuple(Statement(*([v for v in part if v in kept] for part in (s.x, s.y, s.z))) for s in statements)
    return ()


def _list_variables(witness: Witness) -> list[str]:
    return list(dict.fromkeys(name for s in witness.statements for name in s.x + s.y + s.z))


def shrink_model(
    model: Any, witness: Witness, find_witness: WitnessFinder, budget: StepBudget | None = None
) -> tuple[Any, Witness]:
    """Greedily remove variables from the statements, or shrink the model, while `find_witness` still succeeds.

    The model keeps its invariants, such as its rule and its family. The result is a local minimum, unless
    `budget` is exhausted first.
    """
    model_type, consume_step = get_model_type(model), (budget or StepBudget()).consume_step
    invariants = model_type.get_invariants(model)

    def iter_attempts() -> Iterator[tuple[Any, Witness | None]]:
        names, size = _list_variables(witness), model_type.measure_size(model)
        for dropped in names:
            if (remaining := _restrict_statements(witness.statements, set(names) - {dropped})) and consume_step():
                with suppress(InputError, Undefined):
                    new_witness = find_witness(model, remaining)
                    yield model, new_witness if new_witness and len(_list_variables(new_witness)) < len(names) else None
        for smaller in model_type.iter_candidates(model, witness.statements):
            if not consume_step():
                return
            with suppress(InputError, Undefined):
                if model_type.measure_size(smaller) < size:
                    new_witness = find_witness(smaller, _restrict_statements(witness.statements, smaller.frame))
                    yield (
                        smaller,
                        new_witness if new_witness and model_type.get_invariants(smaller) >= invariants else None,
                    )

    while step := next(((smaller, new_witness) for smaller, new_witness in iter_attempts() if new_witness), None):
        model, witness = step
    return model, witness
