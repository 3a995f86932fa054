"""The probabilities of some variables of a network, with or without evidence."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import islice
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np

from pipeline.errors import InputError
from pipeline.graphs.elimination import Evidence
from pipeline.numerics.jit import Array
from pipeline.numerics.rationals import make_printable
from pipeline.numerics.tiny_float import round_to_float
from pipeline.probability.batch import Networks, get_max_cells, make_cell_limit_error
from pipeline.probability.elimination_kernels import WIDE, NetworkArrays, compute_marginal
from pipeline.probability.posterior_kernels import normalize_table
from pipeline.probability.wide_kernels import LEVEL_BITS, ONE_LEVEL, ZERO_LEVEL
from pipeline.utils import notebook
from pipeline.variables.frame import Frame, Point

if TYPE_CHECKING:
    import pandas

_MAX_DISPLAYED_POINTS = 32


@dataclass(frozen=True, eq=False)
class Marginal:
    """The joint probability table of some variables.

    Index it with a point: a state, a tuple of states, or a mapping from variables to states.
    `dict(marginal)` maps each point to its probability.

    Attributes
    ----------
    frame : Frame
        The variables and their states.
    values : numpy.ndarray
        The probabilities, with an axis for each variable of `frame`.
    """

    frame: Frame
    values: Array

    def __getitem__(self, point: object) -> Any:
        return self.values.item(self.frame.encode_point(point))

    def __contains__(self, point: object) -> bool:
        try:
            return self.frame.encode_point(point) >= 0
        except InputError:
            return False

    def __iter__(self) -> Iterator[Point]:
        return self.frame.iter_points()

    def __len__(self) -> int:
        return self.values.size

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.values, dtype, copy=copy)

    def keys(self) -> Iterator[Point]:
        """Iterate over the points. The last variable changes fastest."""
        return self.frame.iter_points()

    def items(self) -> Iterator[tuple[Point, Any]]:
        """Iterate over (point, probability) pairs."""
        return zip(self.frame.iter_points(), map(self.values.item, range(len(self))))

    def to_pandas(self) -> "pandas.DataFrame":
        """Convert the distribution to a data frame.

        Returns
        -------
        pandas.DataFrame
            A row for each joint state, which is the index, and the column `probability`.
        """
        import pandas

        columns = {"probability": np.asarray(self).ravel()}
        index = pandas.MultiIndex.from_product(self.frame.states, names=self.frame.names)
        return pandas.DataFrame(columns, index if len(self.frame) > 1 else index.get_level_values(0))

    def __eq__(self, other: object) -> bool:
        same_frame = isinstance(other, Marginal) and [*self.frame.items()] == [*other.frame.items()]
        return same_frame and np.array_equal(self.values, other.values)  # type: ignore[attr-defined]

    def __repr__(self) -> str:
        lines = [
            f"  ({', '.join(point)})  {round_to_float(probability):.6g}"
            for point, probability in islice(self.items(), _MAX_DISPLAYED_POINTS)
        ]
        return "\n".join([f"p({', '.join(self.frame)})", *lines, *["  …"] * (len(self) > _MAX_DISPLAYED_POINTS)])

    def _repr_html_(self) -> str:
        rows = ([*point, f"{round_to_float(probability):.6g}"] for point, probability in self.items())
        return notebook.render_table([*self.frame, "probability"], rows)


def convert_to_wide(network: Networks) -> NetworkArrays:
    """Return the arrays of a batch of one network, with the entries as wide floats."""
    floats = network.numbers[:, 0]
    numbers = np.column_stack([floats, np.where(floats > 0, 0.0, ZERO_LEVEL)])
    for entry in np.flatnonzero((floats < ONE_LEVEL) & (network.weights != 0)).tolist():
        node = int(np.searchsorted(network.table_starts, entry, side="right")) - 1
        row_start = entry - (entry - network.table_starts[node]) % network.sizes[node]
        weight, total = (
            int(network.weights[entry]),
            int(network.weights[row_start : row_start + network.sizes[node]].sum()),
        )
        level = ((total // weight).bit_length() - 1) // LEVEL_BITS
        numbers[entry] = (weight << LEVEL_BITS * level) / total, level
    return network.arrays._replace(numbers=numbers)


def compute_float_posterior(wide: NetworkArrays, kept: Sequence[int], evidence: Evidence) -> Array | None:
    """Return p(kept | evidence) as a flat array, or None if the evidence is impossible, which is decided exactly.

    A probability that would underflow is a `TinyFloat`.
    """
    variables, states = np.array([*kept, *evidence], np.int32), np.array([*evidence.values()], np.int32)
    max_cells = get_max_cells()
    table, required_cells = compute_marginal(wide, 0, variables, states, WIDE, max_cells)
    if required_cells > max_cells:
        raise make_cell_limit_error(required_cells)
    floats, has_underflow = normalize_table(table)
    if has_underflow:
        return np.array([_convert_from_wide(*pair) for pair in table.tolist()], object)
    return floats if len(floats) else None


def _convert_from_wide(mantissa: float, level: float) -> float | Fraction:
    return round_to_float(Fraction(mantissa) / Fraction(2) ** (LEVEL_BITS * int(level))) if mantissa else 0.0


def compute_exact_posterior(network: Networks, kept: Sequence[int], evidence: Evidence) -> Array | None:
    """Like `compute_float_posterior`, in fractions."""
    weights = network.get_exact_model(0).compute_marginal(kept, evidence).ravel()
    total = weights.sum()
    return np.array([make_printable(Fraction(weight, total)) for weight in weights], object) if total else None


def check_joint_size(network: Networks) -> None:
    """Raise `TooLarge` if the joint table would exceed the memory limit."""
    if (cell_count := prod(network.sizes.tolist())) > get_max_cells():
        raise make_cell_limit_error(cell_count)
