"""Categorical data as integer codes, with named variables and states."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from pipeline.numerics.jit import Array
from pipeline.utils.text import pluralize
from pipeline.variables.frame import Frame

if TYPE_CHECKING:
    import pandas

MISSING = -1


def select_code_dtype(state_count: int) -> Any:
    """Return the smallest integer type that holds the indices of `state_count` states, and MISSING."""
    if state_count < 2**7:
        return np.int8
    return np.int16 if state_count < 2**15 else np.int32


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """The rows of one file or table, as `read_data` returns them. `len(data)` is the number of rows.

    Attributes
    ----------
    frame : Frame
        The variables and their states.
    codes : ndarray of shape (variables, rows)
        The index of each cell's state in `frame`, or -1 for a missing value.
    source : str
        The name of the file or table, for messages.
    counts : ndarray of shape (rows,), or None
        The number of cases for which each row stands, as int64. None means that each row is one case.
    """

    frame: Frame
    codes: Array
    source: str = "the data"
    counts: Array | None = None

    def __len__(self) -> int:
        return self.codes.shape[1]

    @property
    def case_count(self) -> int:
        """The number of cases: the sum of `counts`, or the number of rows."""
        return len(self) if self.counts is None else int(self.counts.sum())

    @cached_property
    def missing(self) -> dict[str, int]:
        """The number of cases in which each variable is missing."""
        masks = (codes == MISSING for codes in self.codes)
        totals = (np.count_nonzero(mask) if self.counts is None else self.counts[mask].sum() for mask in masks)
        return dict(zip(self.frame, map(int, totals)))

    def to_pandas(self) -> "pandas.DataFrame":
        """Convert the rows to a pandas data frame.

        Returns
        -------
        pandas.DataFrame
            A categorical column for each variable. If there are counts, they are in a last column `count`, whose name
            gets a trailing underscore if a variable has it.
        """
        import pandas

        columns = dict(zip(self.frame, map(pandas.Categorical.from_codes, self.codes, self.frame.states)))
        if self.counts is not None:
            count_name = "count"
            while count_name in columns:
                count_name += "_"
            columns[count_name] = self.counts
        return pandas.DataFrame(columns, copy=False)

    def __repr__(self) -> str:
        size = pluralize(len(self), "row")
        if self.counts is not None:
            size += f" for {pluralize(self.case_count, 'case')}"
        missing_cells = pluralize(sum(self.missing.values()), "missing cell")
        return f"Data from {self.source}: {size}, {missing_cells}, {self.frame!r}"
