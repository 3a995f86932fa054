"""The arguments of `check` and `check_all`, and the result of `check_all`, which all models and graphs share."""

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

from pipeline.errors import InputError
from pipeline.variables.batch import StatementBatch
from pipeline.variables.statement import Statement, join_names

if TYPE_CHECKING:
    import pandas

V = TypeVar("V")
StatementSelection = str | Iterable[Statement | str]
_VARIABLE_COLUMNS = "x", "y", "z"


class VerdictIterator(Iterator[V]):
    """The result of `check_all`: an iterator that computes its verdicts when they are first needed."""

    def __init__(self, verdicts: Iterator[V]) -> None:
        self._verdicts = verdicts

    def __next__(self) -> V:
        return next(self._verdicts)

    def to_pandas(self) -> "pandas.DataFrame":
        """Consume the remaining verdicts, and convert them to a data frame.

        Returns
        -------
        pandas.DataFrame
            A row for each statement, with the fields of `as_dict` as columns. The columns x, y and z hold names
            separated by commas. An indeterminate verdict is a missing value.
        """
        import pandas

        table = pandas.DataFrame([verdict.as_dict() for verdict in self])  # type: ignore[attr-defined]
        for name in table:
            if name in _VARIABLE_COLUMNS:
                table[name] = table[name].map(join_names)
            elif name != "gap":
                table[name] = table[name].astype("boolean")
        return table


def make_statement(statement: Any, y: Any, given: Any) -> Statement:
    """Return the statement of `check("a _|_ b | c")`, or of `check("a", "b", given="c")`."""
    if y is not None:
        return Statement(statement, y, () if given is None else given)
    if given is not None:
        raise InputError("given needs x and y as separate arguments, as in check('A', 'B', given='C')")
    return Statement.parse(statement)


def check_selection(
    statements: Any, check_one: Callable[[Statement], V], check_batch: Callable[[Any], Iterator[V]]
) -> VerdictIterator[V]:
    """Pass a kind of statements or a batch to `check_batch`, and each statement of a list to `check_one`."""
    if isinstance(statements, str | StatementBatch):
        return VerdictIterator(check_batch(statements))
    if isinstance(statements, Statement) or not isinstance(statements, Iterable):
        raise InputError(
            f"statements must be 'elementary', 'sets' or a list of statements, got {type(statements).__name__}"
        )
    return VerdictIterator(map(check_one, list(map(Statement.parse, statements))))
