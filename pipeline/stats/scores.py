"""The results of statistical tests."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from sys import float_info
from typing import TYPE_CHECKING, Any, NamedTuple

from pipeline.numerics.jit import Array
from pipeline.utils.text import pluralize
from pipeline.variables.batch import StatementBatch
from pipeline.variables.statement import Statement

if TYPE_CHECKING:
    import pandas

_STATISTIC_LABELS = {"calibrated": "calibrated χ²", "g2": "G²", "chi2": "χ²"}


class Score(NamedTuple):
    """The result of testing one statement.

    Attributes
    ----------
    statement : Statement
    rows : int
        The number of cases that have a value for every variable of the statement.
    statistic : float
    df : int or float
        The degrees of freedom: an integer for "g2" and "chi2", and a real number for "calibrated".
    p : float
    """

    statement: Statement
    rows: int
    statistic: float
    df: float
    p: float

    def as_dict(self) -> dict[str, Any]:
        """Return the record that `pipeline test --json` prints."""
        return self.statement.as_dict() | {"rows": self.rows, "statistic": self.statistic, "df": self.df, "p": self.p}

    def format_line(self, test: str, case_count: int) -> str:
        """Format the result as one line.

        Parameters
        ----------
        test : {"calibrated", "g2", "chi2"}
        case_count : int
            The number of cases in the data, including those with missing values.

        Returns
        -------
        str
        """
        df_text = f"{self.df:,.2f}" if test == "calibrated" else f"{self.df:,}"
        p_text = f"p = {self.p:.3g}" if self.p >= 1e-300 else "p under 1e-300"
        excluded_text = f" ({case_count - self.rows:,} more lack a value)" if self.rows < case_count else ""
        return (
            f"{self.statement}: {_STATISTIC_LABELS[test]} = {self.statistic:,.3f}, df = {df_text}, {p_text}, "
            f"on {pluralize(self.rows, 'row')}{excluded_text}"
        )


@dataclass(frozen=True, eq=False, repr=False)
class Scores:
    """The results of testing many statements. Indexing and iteration give a `Score` for each statement.

    Attributes
    ----------
    rows, statistic, df, p : arrays of shape (statements,)
        The fields of `Score`.
    test : str
        The name of the test.
    """

    _names: Sequence[str]
    _statements: StatementBatch
    test: str
    rows: Array
    statistic: Array
    df: Array
    p: Array

    def __len__(self) -> int:
        return len(self.p)

    def __getitem__(self, index: int) -> Score:
        statement = self._statements.get_statement(range(len(self))[index], self._names)
        df = convert_df(self.df[index], self.test)
        return Score(statement, int(self.rows[index]), float(self.statistic[index]), df, float(self.p[index]))

    def __iter__(self) -> Iterator[Score]:
        return map(self.__getitem__, range(len(self)))

    def to_pandas(self) -> "pandas.DataFrame":
        """Return a data frame with one row for each statement and one column for each field of `Score`."""
        import pandas

        return pandas.DataFrame([(str(score.statement), *score[1:]) for score in self], columns=Score._fields)

    def __repr__(self) -> str:
        return f"Scores of {len(self):,} statements; see .p, or .to_pandas()"


def convert_df(df: float, test: str) -> float:
    """Convert degrees of freedom to the type that a `Score` has.

    Parameters
    ----------
    df : float
        The nominal number can be infinite after an overflow.
    test : {"calibrated", "g2", "chi2"}

    Returns
    -------
    int or float
        A float for "calibrated", and otherwise an int.
    """
    return float(df) if test == "calibrated" else int(min(df, float_info.max))
