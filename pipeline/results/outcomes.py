"""The outcomes of a formula on the models of an experiment."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from pipeline.certificates.rendering import describe_proof_restriction
from pipeline.conjectures.formula import Formula
from pipeline.conjectures.instances import count_instances, flatten_letters, format_letters
from pipeline.results.generalization import decide_at_low_effort, format_decide_command
from pipeline.utils import notebook
from pipeline.utils.limits import format_magnitude
from pipeline.utils.text import join_with_and, pluralize

if TYPE_CHECKING:
    import pandas

_MAX_SAFE_VARIABLES = 6  # up to this many, the instances of any formula fit the memory limit
_COLUMNS = [
    "relation",
    "models",
    "premise",
    "refuted",
    "address",
    "letters",
    "semigraphoid",
    "undecided",
    "undefined",
    "result",
    "general",
    "general_command",
]


def _format_general_result(formula: Formula, result: str) -> str:
    if result == "refuted":
        return "false in general"
    return f"proved for all {scope}" if (scope := describe_proof_restriction(formula)) else "proved in general"


@dataclass(frozen=True)
class Outcome:
    """The outcome of a formula for one relation.

    Attributes
    ----------
    relation : str or None
        The relation. It is None if the formula names its relations.
    models : int
        The number of models on which the formula was decided.
    premise : int
        The number of those that satisfy the premise for some values of the letters.
    refuted : int
        The number of those that make the formula false.
    address : str or None
        The address of a smallest refuting model.
    letters : dict or None
        The variables of each letter in a false instance on that model.
    semigraphoid : bool or None
        Whether the formula follows from the semigraphoid axioms, for any number of variables. It is None if the
        search for a derivation reaches its step limit.
    undecided : int
        The number of models whose result depends on a verdict that is too large or holds only up to rounding.
    undefined : int
        The number of models without a joint.
    """

    relation: str | None
    models: int
    premise: int
    refuted: int
    address: str | None
    letters: dict[str, list[str]] | None
    semigraphoid: bool | None
    undecided: int
    undefined: int
    _formula: Formula = field(repr=False)
    _unsupported_rule: str | None = field(repr=False)  # a rule of the experiment that `decide` does not cover

    @property
    def result(self) -> str:
        """Either "refuted", "stands", or "untested" if no model satisfies the premise."""
        if self.refuted:
            return "refuted"
        return "stands" if self.premise else "untested"

    @property
    def general(self) -> str | None:
        """The result for all finite models: "proved", "refuted", or "open" if a short search finds neither.

        It is None if the formula is about separation under a rule that `decide_formula` does not cover.
        """
        if self.refuted:
            return "refuted"
        if self.semigraphoid:
            return "proved"
        return None if self._unsupported_rule else decide_at_low_effort(self._formula, self.relation)

    @property
    def general_command(self) -> str | None:
        """The shell command that shows the proof or the counterexample, or None if `decide` does not apply."""
        return None if self._unsupported_rule else format_decide_command(self._formula, self.relation)

    @property
    def _searched_result(self) -> str | None:
        """`general`, or None if the experiment or the axioms already determine it."""
        return None if self.refuted or self.semigraphoid else self.general

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as `refute --json` prints them."""
        return {
            "relation": self.relation,
            "models": self.models,
            "premise": self.premise,
            "refuted": self.refuted,
            "address": self.address,
            "letters": self.letters,
            "semigraphoid": self.semigraphoid,
            "undecided": self.undecided,
            "undefined": self.undefined,
            "result": self.result,
            "general": self.general,
            "general_command": self.general_command,
        }

    def __str__(self) -> str:
        models = pluralize(self.models, "model")
        if self.refuted:
            text = f"refuted by {self.refuted:,} of {models} ({self.premise:,} met the premise); "
            text += f"a smallest is {self.address}, with {format_letters(self.letters or {})}"
        elif self.premise:
            text = f"stands; {self.premise:,} of {models} met the premise"
        elif self.models:
            text = f"untested; none of {models} met the premise"
        else:
            text = "untested; no model could be evaluated"
        if self.undecided:
            text += f"; {pluralize(self.undecided, 'model')} left undecided (too large, or true only up to rounding)"
        if self._searched_result == "refuted":
            text += "; no counterexample among these models, but false in general"
        elif self._searched_result == "proved":
            text += f"; {_format_general_result(self._formula, 'proved')}"
        return f"{self.relation}: {text}" if self.relation else text


@dataclass(frozen=True)
class Outcomes(Mapping[str | None, Outcome]):
    """A mapping from each relation to the `Outcome` of a formula. If the formula names its relations, the key is None.

    Attributes
    ----------
    formula : Formula
        The parsed formula. `str(formula)` is its text.
    """

    formula: Formula
    _max_variable_count: int
    _by_relation: Mapping[str | None, Outcome]

    def __iter__(self) -> Iterator[str | None]:
        return iter(self._by_relation)

    def __len__(self) -> int:
        return len(self._by_relation)

    def __getitem__(self, relation: str | None) -> Outcome:
        return self._by_relation[relation]

    @property
    def first_refuted(self) -> Outcome | None:
        """The first outcome that has a counterexample, or None."""
        return next((outcome for outcome in self.values() if outcome.refuted), None)

    def to_pandas(self) -> "pandas.DataFrame":
        """Convert the outcomes to a data frame.

        Returns
        -------
        pandas.DataFrame
            A row for each relation, with the fields of `Outcome.to_dict` as columns. The column `letters` is text.
        """
        import pandas

        return pandas.DataFrame([flatten_letters(outcome.to_dict()) for outcome in self.values()], columns=_COLUMNS)

    def format_general_results(self) -> list[str]:
        """Return clauses such as "is false in general for independent", for what only the prover found."""
        clauses = []
        for result in "refuted", "proved":
            predicate = _format_general_result(self.formula, result)
            if relations := [outcome.relation or "" for outcome in self.values() if outcome._searched_result == result]:
                clauses.append(
                    f"is {predicate} for {join_with_and(relations)}" if all(relations) else f"is {predicate}"
                )
        return clauses

    def _iter_general_notes(self) -> Iterator[str]:
        searched = {name: outcome._searched_result for name, outcome in self.items() if outcome._searched_result}
        command = format_decide_command(self.formula, next(iter(searched)) if len(searched) == 1 else None)
        if "open" in searched.values():
            relations = [name for name, result in searched.items() if name and result == "open"]
            scope = f" for {join_with_and(relations)}" if relations else ""
            yield f"A short search found neither a general proof nor a counterexample{scope}."
        if set(searched.values()) == {"open"}:
            yield f"`{command}` searches longer."
        elif searched:
            yield f"`{command}` shows why it holds or fails in general."
        for outcome in self.values():
            if outcome.general is None:
                yield (
                    "Whether it holds for separation in general was not examined, because `pipeline decide` "
                    f"does not cover this formula under the rule {outcome._unsupported_rule!r}."
                )

    def format_notes(self) -> list[str]:
        """Return the sentences that apply to all relations."""
        notes = []
        first = next(iter(self.values()))
        available_count = self._max_variable_count
        required_count, letter_count = self.formula.min_variable_count, len(self.formula.letters)
        is_proved = all(outcome.general == "proved" for outcome in self.values())
        if available_count < required_count:
            notes.append(f"The formula needs {required_count} variables, and no model has more than {available_count}.")
        elif available_count < letter_count and not self.first_refuted and not is_proved:
            notes.append(
                f"A counterexample may need {letter_count} variables, one for each letter, "
                f"and no model has more than {available_count}."
            )
        if first.semigraphoid:
            notes.append(
                "It follows from the semigraphoid axioms for any number of variables, so it needs no experiment."
            )
        elif first.semigraphoid is None:
            notes.append("The formula is too large to decide whether it follows from the semigraphoid axioms.")
        notes += self._iter_general_notes()
        if any(outcome.undecided for outcome in self.values()) and available_count > _MAX_SAFE_VARIABLES:
            instance_count = min(count_instances(self.formula, available_count), 10**300)
            notes.append(
                f"On {available_count:,} variables the formula has {format_magnitude(instance_count)} instances. "
                "Fewer set letters, or a higher --limit, may decide more models."
            )
        if first.undefined:
            notes.append(f"Left out as undefined: {pluralize(first.undefined, 'model')}.")
        return notes

    def format_lines(self) -> list[str]:
        """Return a line for each relation, followed by the notes."""
        return [*map(str, self.values()), *self.format_notes()]

    def __repr__(self) -> str:
        return "\n  ".join([str(self.formula), *self.format_lines()])

    def _repr_html_(self) -> str:
        return notebook.stack_vertically(str(self.formula), *self.format_lines())


class ConjectureOutcomes(dict[str, Outcomes]):
    """A dict from the name of each conjecture to its `Outcomes`."""

    def to_pandas(self) -> "pandas.DataFrame":
        """Convert the outcomes to a data frame.

        Returns
        -------
        pandas.DataFrame
            A row for each conjecture and relation, with the column `conjecture` and those of `Outcomes.to_pandas`.
        """
        import pandas

        rows = [
            {"conjecture": name, **flatten_letters(outcome.to_dict())}
            for name, outcomes in self.items()
            for outcome in outcomes.values()
        ]
        return pandas.DataFrame(rows, columns=["conjecture", *_COLUMNS])
