"""A query with evidence, and a model's answer for each joint state of the query variables."""

import json
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import islice
from math import prod
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from pipeline.errors import InputError, Undefined
from pipeline.numerics.rationals import format_fraction, make_printable
from pipeline.numerics.tiny_float import TinyFloat, round_to_float
from pipeline.utils import notebook
from pipeline.utils.introspection import hide_attributes
from pipeline.variables.frame import Frame, Point, get_variable_indices, normalize_name
from pipeline.variables.statement import join_names, quote_name

if TYPE_CHECKING:
    import pandas

_MAX_PRINTED_ROWS = 64
_MAX_PRINTED_OBSERVATIONS = 12
Number = float | Fraction
Observation = str | tuple[str, ...]  # one state, or a set of several states
_UNOBSERVED_MARKER = "?"
_STATE_SEPARATOR = "|"


@dataclass(frozen=True)
class Query:
    """The query variables and the evidence of one call of `ask`.

    Attributes
    ----------
    frame
        The query variables.
    given
        The observed state, or the tuple of possible states, of each evidence variable, by name.
    unobserved_indices
        The indices, in the model's frame, of the query variables that are not observed in a single state.
    evidence
        The single states of `given`, as variable and state indices in the model's frame.
    set_evidence
        The sets of states of `given`, as variable and state indices.
        A set of all states is no evidence, and is left out.

    Examples
    --------
    >>> question = Query.from_arguments(Frame({"a": 2, "b": ["no", "yes"]}), "a", {"b": "yes"})
    >>> print(question, question.unobserved_indices, question.evidence)
    a | b = yes [0] {1: 1}
    """

    frame: Frame
    given: dict[str, Observation]
    unobserved_indices: list[int]
    evidence: dict[int, int]
    set_evidence: dict[int, tuple[int, ...]] = field(default_factory=dict)

    @classmethod
    def from_arguments(cls, model_frame: Frame, variables: object, given: Mapping[Any, Any] | None = None) -> "Query":
        """Validate the arguments of `ask` against a model's frame."""
        frame = model_frame.select_variables(variables)
        if not frame.names:
            raise InputError("variables is empty; ask about at least one variable")
        if given is not None and not hasattr(given, "items"):
            raise InputError(f"given must map variables to their states, like {{'smoke': 'yes'}}, got {given!r}")
        values = {} if given is None else {normalize_name(name): value for name, value in given.items()}
        observations: dict[str, Observation] = {}
        evidence, set_evidence = {}, {}
        for index, (name, value) in zip(get_variable_indices(model_frame.index, values), values.items()):
            states, indices = model_frame.states[index], _parse_observed_states(model_frame, index, value)
            if len(indices) == 1:
                observations[name], evidence[index] = states[indices[0]], indices[0]
            elif 0 < len(indices) < len(states):
                observations[name], set_evidence[index] = tuple(states[state] for state in indices), indices
        unobserved_indices = [
            index for index in map(model_frame.index.__getitem__, frame.names) if index not in evidence
        ]
        return cls(frame, observations, unobserved_indices, evidence, set_evidence)

    def format_evidence(self) -> str:
        """Format the evidence as `a = yes, b = no`, truncated if it is long."""
        observations = islice(self.given.items(), _MAX_PRINTED_OBSERVATIONS)
        text = ", ".join(f"{quote_name(name)} = {_format_observation(value)}" for name, value in observations)
        omitted_count = len(self.given) - _MAX_PRINTED_OBSERVATIONS
        return f"{text} and {omitted_count:,} more" if omitted_count > 0 else text

    def make_impossible_error(self, measure: str = "probability") -> Undefined:
        """Return the error for evidence whose probability, or other `measure`, is 0."""
        return Undefined(f"the evidence {self.format_evidence()} is impossible: its {measure} is exactly 0")

    def __str__(self) -> str:
        return join_names(self.frame.names) + (f" | {self.format_evidence()}" if self.given else "")


def _parse_observed_states(frame: Frame, index: int, value: Any) -> tuple[int, ...]:
    """Return the indices of the states that `value` names, or none if it marks the variable as unobserved."""
    states = frame.states[index]
    if not isinstance(value, str) and _is_missing_value(value):
        return ()
    state = normalize_name(value)
    if state in states:  # a state may be named "?", or by a tuple
        return (states.index(state),)
    if state == _UNOBSERVED_MARKER:
        return ()
    if isinstance(value, str) or not isinstance(value, Iterable):
        return (frame.get_state_index(index, state),)
    if not (indices := {frame.get_state_index(index, normalize_name(item)) for item in value}):
        raise InputError(f"the evidence for {frame.names[index]!r} is an empty set; use None if it is unobserved")
    return tuple(sorted(indices))


def _is_missing_value(value: object) -> bool:
    """Test for None, NaN and the missing value of pandas, which can occur only if pandas is loaded."""
    if isinstance(value, float | np.floating):
        return bool(np.isnan(value))
    return value is None or value is getattr(sys.modules.get("pandas"), "NA", None)


def _format_observation(observation: Observation) -> str:
    return observation if isinstance(observation, str) else _STATE_SEPARATOR.join(observation)


def parse_evidence(texts: Iterable[str], frame: Frame) -> dict[str, Observation]:
    """Parse evidence from texts such as `c=yes` or `c=yes,d=no`. Names and states may contain `=` and commas.

    `c=low|high` is a set of states, unless the variable has a state with that name.

    >>> parse_evidence(["age=<=30", "a = 0, b=1"], Frame({"a": 2, "b": 2, "age": ["<=30", ">30"]}))
    {'age': '<=30', 'a': '0', 'b': '1'}
    """
    given: dict[str, str] = {}
    for text in texts:
        name, state = _parse_observation(text, frame)
        items = text.split(",")
        is_list = state not in frame.get(name, ()) and all("=" in item for item in items)
        for item in items if is_list else [text]:
            name, state = _parse_observation(item, frame)
            if given.setdefault(name, state) != state:
                raise InputError(f"{name!r} is given twice, as {given[name]!r} and as {state!r}")
    return {
        name: state
        if state in frame.get(name, ()) or _STATE_SEPARATOR not in state
        else tuple(state.split(_STATE_SEPARATOR))
        for name, state in given.items()
    }


def _parse_observation(text: str, frame: Frame) -> tuple[str, str]:
    """Split `name=state`. Of several `=`, prefer one that gives a known variable, and then a known state."""
    splits = [
        (normalize_name(text[:index]), normalize_name(text[index + 1 :]))
        for index, symbol in enumerate(text)
        if symbol == "="
    ]
    if not splits:
        raise InputError(f"the evidence {text!r} names no state; write it like smoke=yes")
    return max(splits, key=lambda split: (split[0] in frame, split[1] in frame.get(split[0], ())))


class Answer(SimpleNamespace):
    """The answer for one joint state of the query variables.

    Attributes
    ----------
    state : dict
        The state of each query variable.
    probability : float or Fraction
        For a network.
    belief, plausibility, pignistic, lower, upper : float or Fraction
        For a belief model.
    """

    state: dict[str, str]

    def as_dict(self) -> dict[str, Any]:
        """Return the attributes as a dictionary."""
        return dict(vars(self))

    def as_json(self) -> str:
        """Return one line of JSON. A fraction is a string, and a number too small for a float keeps its exponent."""
        fields = (f'"{name}": {_format_json(value)}' for name, value in vars(self).items())
        return "{" + ", ".join(fields) + "}"


@hide_attributes("format_rows", "format_table", "question", "frame", "given")
class Answers:
    """The result of `ask`: one `Answer` for each joint state of the query variables.

    Iterate over it, with the last variable changing fastest, or index it by a state.

    Parameters
    ----------
    question
        The query variables and the evidence.
    columns
        For each measure, one float or fraction for each joint state of the unobserved query variables.
    legend
        A line that says how each measure is conditioned.
    exact
        Whether the answers hold fractions. Otherwise they hold floats, or `TinyFloat` where a float would underflow.

    Examples
    --------
    >>> question = Query.from_arguments(Frame({"rain": ["no", "yes"], "lawn": ["dry", "wet"]}), "rain", {"lawn": "wet"})
    >>> answers = Answers(question, {"probability": [0.25, 0.75]}, "probability: by Bayes' rule")
    >>> answers
    rain | lawn = wet
    rain  probability
    no    0.25
    yes   0.75
    probability: by Bayes' rule
    >>> answers["yes"], answers[{"rain": "no"}].probability
    (Answer(state={'rain': 'yes'}, probability=0.75), 0.25)
    """

    def __init__(
        self, question: Query, columns: Mapping[str, Sequence[Number] | NDArray[Any]], legend: str, exact: bool = False
    ) -> None:
        self.question = question
        self.frame = question.frame
        self.given = question.given
        self.legend = legend
        self.exact = exact
        self.columns = {name: self._expand_column(np.asarray(column)) for name, column in columns.items()}

    def _expand_column(self, column: NDArray[Any]) -> NDArray[Any]:
        """Extend a column to all joint states, with 0 for those that contradict the evidence."""
        if len(self.question.unobserved_indices) == len(self.frame):
            return column.ravel()
        expanded = np.full(self.frame.sizes, Fraction() if column.dtype == object else 0.0)
        evidence_index = [
            states.index(state) if isinstance(state := self.given.get(name), str) else slice(None)
            for name, states in self.frame.items()
        ]
        view = expanded[(*evidence_index, ...)]
        view[...] = column.reshape(view.shape)
        return expanded.ravel()

    def _convert_numbers(self, column: NDArray[Any]) -> list[Number]:
        if column.dtype == float and not self.exact:
            return column.tolist()
        return [
            make_printable(Fraction(number)) if self.exact else round_to_float(number) for number in column.tolist()
        ]

    def _iter_answers(self, points: Iterable[Point], rows: slice) -> Iterator[Answer]:
        names = self.frame.names
        columns = [self._convert_numbers(column[rows]) for column in self.columns.values()]
        for point, *numbers in zip(points, *columns):
            answer = Answer(state=dict(zip(names, point)))
            answer.__dict__.update(zip(self.columns, numbers))
            yield answer

    def __len__(self) -> int:
        return prod(self.frame.sizes)

    def __iter__(self) -> Iterator[Answer]:
        return self._iter_answers(self.frame.iter_points(), slice(None))

    def __getitem__(self, state: object) -> Answer:
        """Return the answer for a joint state: a tuple, a dictionary, or one state if there is one query variable."""
        index = self.frame.encode_point(state)
        return next(self._iter_answers([self.frame.decode_point(index)], slice(index, index + 1)))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Answers) and self.given == other.given and list(self) == list(other)

    def to_pandas(self) -> "pandas.DataFrame":
        """Convert the answers to a data frame.

        Returns
        -------
        pandas.DataFrame
            A row for each joint state, which is the index, and a column for each measure.
        """
        import pandas

        index = pandas.MultiIndex.from_product(self.frame.states, names=self.frame.names)
        columns = {name: self._convert_numbers(column) for name, column in self.columns.items()}
        return pandas.DataFrame(columns, index if len(self.frame) > 1 else index.get_level_values(0))

    def format_rows(self, max_rows: int | None = None) -> list[list[str]]:
        """Return the cells of the table as text: the header, and at most `max_rows` rows."""
        body = [
            [*answer.state.values(), *(_format_number(getattr(answer, name)) for name in self.columns)]
            for answer in self._iter_answers(self.frame.iter_points(), slice(max_rows))
        ]
        return [[*self.frame.names, *self.columns], *body]

    def format_table(self, max_rows: int | None = None) -> str:
        """Format the query, a table of at most `max_rows` rows, and the legend."""
        rows = self.format_rows(max_rows)
        widths = [max(map(len, column)) for column in zip(*rows)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        if omitted_count := len(self) - (len(rows) - 1):
            lines.append(f"… and {omitted_count:,} more states")
        return "\n".join([str(self.question), *lines, self.legend])

    def __repr__(self) -> str:
        return self.format_table(_MAX_PRINTED_ROWS)

    def _repr_html_(self) -> str:
        header, *rows = self.format_rows(notebook.MAX_ROWS + 1)
        return notebook.stack_vertically(notebook.render_table(header, rows, self.question), self.legend)


def _format_number(number: Number) -> str:
    return f"{number:.6g}" if isinstance(number, float | TinyFloat) else format_fraction(number)


def _format_json(value: object) -> str:
    if isinstance(value, TinyFloat):
        return repr(value)
    return json.dumps(format_fraction(value) if isinstance(value, Fraction) else value, ensure_ascii=False)
