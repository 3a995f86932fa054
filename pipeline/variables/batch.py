"""Batches of statements, stored as the arrays of variable indices that the kernels read."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import accumulate, chain, combinations, pairwise
from math import comb
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.errors import InputError, format_suggestion
from pipeline.utils.introspection import hide_attributes
from pipeline.utils.limits import check_memory_limit, format_magnitude
from pipeline.variables.statement import Statement

_BYTES_PER_STATEMENT = 200
_KINDS = ("elementary", "sets")


@hide_attributes("list_masked_statements", "order")
@dataclass(frozen=True, eq=False)
class StatementBatch:
    """A batch of statements, in which each statement is one *row*.

    Attributes
    ----------
    members
        The variable indices of x, y and z of all statements, concatenated.
    bounds
        Offsets into `members`. The sets x, y and z of row r are delimited by `bounds[3r : 3r + 4]`.
    count
        The number of statements for each model.
    shared
        Whether all models have the same statements. Otherwise model m has the `count` rows from `m * count` on.
    exhaustive
        Whether the statements need every marginal of the model.
    """

    members: NDArray[np.int32]  # (variables of all statements together,)
    bounds: NDArray[np.int64]  # (3 · statements + 1,)
    count: int
    shared: bool = True
    exhaustive: bool = False

    @classmethod
    def from_statements(cls, statements: Sequence[Statement], index: Mapping[str, int]) -> "StatementBatch":
        """Encode statements that all models share.

        Parameters
        ----------
        statements : sequence of Statement
        index : mapping of str to int
            The index of each variable, by its name.

        Returns
        -------
        StatementBatch
        """
        members = [member for statement in statements for member in statement.get_member_indices(index)]
        sizes = (len(part) for statement in statements for part in (statement.x, statement.y, statement.z))
        bounds = accumulate(sizes, initial=0)
        return cls(np.array(members, np.int32), np.array(list(bounds), np.int64), len(statements))

    @classmethod
    def from_masks(cls, masks: NDArray[np.int64], variable_count: int) -> "StatementBatch":
        """Create an exhaustive batch from bit masks.

        Parameters
        ----------
        masks : (statements, 3) int64
            The variables of x, y and z.
        variable_count : int
            The number of variables of the models.

        Returns
        -------
        StatementBatch
        """
        bits = np.unpackbits(masks.reshape(-1, 1).view(np.uint8), axis=1, count=variable_count, bitorder="little")
        members = np.broadcast_to(np.arange(variable_count, dtype=np.int32), bits.shape)[bits.view(bool)]
        bounds = np.append(0, np.cumsum(np.bitwise_count(masks), dtype=np.int64))
        return cls(members, bounds, len(masks), exhaustive=True)

    @cached_property
    def masks(self) -> NDArray[np.int64]:
        """Bit masks of shape (models or 1, count, 3), for fewer than 63 variables."""
        cumulative_bits = np.append(0, np.cumsum(np.int64(1) << self.members))
        return np.diff(cumulative_bits[self.bounds]).reshape(-1 if self.count else 1, self.count, 3)

    @cached_property
    def order(self) -> NDArray[np.uint32]:
        """The rows grouped by their set of variables, largest sets first, so that they can share marginals."""
        union = np.bitwise_or.reduce(self.masks[0], axis=1)
        return np.lexsort((union, -np.bitwise_count(union).astype(int))).astype(np.uint32)

    @cached_property
    def is_elementary(self) -> bool:
        """Whether each x and each y is one variable."""
        return bool((np.diff(self.bounds).reshape(-1, 3)[:, :2] == 1).all())

    def swap_sides(self) -> "StatementBatch":
        """Return an exhaustive batch of the same statements with x and y swapped."""
        return StatementBatch.from_masks(self.masks[0][:, (1, 0, 2)].copy(), int(self.members.max(initial=0)) + 1)

    def get_row_index(self, model: Any, position: Any) -> Any:
        """Return the row of a model's statement.

        Parameters
        ----------
        model : int or array of int
            The index of the model in the batch.
        position : int or array of int
            The index of the statement among the model's statements.

        Returns
        -------
        int or array of int
        """
        return position if self.shared else model * self.count + position

    def get_set_indices(self, row: int) -> list[list[int]]:
        """Return the variable indices of one statement.

        Parameters
        ----------
        row : int

        Returns
        -------
        list of three lists of int
            The indices of x, y and z.
        """
        offsets = self.bounds[3 * row : 3 * row + 4]
        return [self.members[start:stop].tolist() for start, stop in pairwise(offsets)]

    def list_masked_statements(self, mask: NDArray[np.bool_]) -> list[tuple[int, int, list[list[int]]]]:
        """Return (model, position, [x, y, z]) for each true entry of `mask`, which has shape (models, statements).

        A model's statements on the same variables are adjacent in the result, so that they can share a marginal.
        """
        entries = [
            (model, position, self.get_set_indices(self.get_row_index(model, position)))
            for model, position in np.argwhere(mask).tolist()
        ]
        return sorted(entries, key=lambda entry: (entry[0], sorted(chain(*entry[2]))))

    def get_statement(self, row: int, names: Sequence[str]) -> Statement:
        """Return one row as a statement on named variables.

        Parameters
        ----------
        row : int
        names : sequence of str
            The name of each variable.

        Returns
        -------
        Statement
        """
        return Statement(*([names[index] for index in part] for part in self.get_set_indices(row)))


def count_statements(kind: str, variable_count: int) -> int:
    """Return the number of statements of this kind, without enumerating them."""
    if kind == "elementary":
        return comb(variable_count, 2) * 2**variable_count // 4
    return (4**variable_count - 2 * 3**variable_count + 2**variable_count) // 2


def enumerate_statements(kind: str, variable_count: int) -> StatementBatch:
    """Enumerate all statements of a kind.

    The kind "elementary" has each pair of variables given each subset of the others, and "sets" has all triples of
    disjoint sets. Of the two symmetric forms of a statement, the one with the lowest variable index in x is listed.

    >>> statements = enumerate_statements("elementary", 3)
    >>> [str(statements.get_statement(row, "abc")) for row in range(3)]
    ['a _|_ b', 'a _|_ b | c', 'a _|_ c']
    """
    if kind not in _KINDS:
        raise InputError(f"there is no list of statements {kind!r}{format_suggestion(str(kind), _KINDS)}")
    count = count_statements(kind, variable_count)
    description = (
        f"all {format_magnitude(count)} {kind.replace('sets', 'set')} statements on {variable_count:,} variables"
    )
    check_memory_limit(count * _BYTES_PER_STATEMENT, description, "name or sample the statements")
    return (
        _enumerate_elementary_statements(variable_count)
        if kind == "elementary"
        else _enumerate_set_statements(variable_count)
    )


def _enumerate_subsets(bits: Iterable[int]) -> NDArray[np.int64]:
    """Return the bit masks of all subsets of these bit positions."""
    subsets = np.zeros(1, np.int64)
    for bit in bits:
        subsets = np.append(subsets, subsets | 1 << bit)
    return subsets


@lru_cache(maxsize=4)
def _enumerate_elementary_statements(variable_count: int) -> StatementBatch:
    masks = np.empty((comb(variable_count, 2), 2**variable_count // 4, 3), np.int64)
    for rows, (x, y) in zip(masks, combinations(range(variable_count), 2)):
        rows[:, :2] = 1 << x, 1 << y
        rows[:, 2] = _enumerate_subsets(z for z in range(variable_count) if z not in (x, y))
    return StatementBatch.from_masks(masks.reshape(-1, 3), variable_count)


@lru_cache(maxsize=4)
def _enumerate_set_statements(variable_count: int) -> StatementBatch:
    masks = np.zeros((1, 3), np.int64)
    for variable in range(variable_count):  # each variable is in at most one of x, y and z
        masks = np.concatenate([masks, *(masks | role << variable for role in np.eye(3, dtype=np.int64))])
    x, y, z = masks.T
    masks = masks[np.lexsort((z, y, x, np.bitwise_count(x | y)))]
    x, y, _ = masks.T
    lowest_of_x, lowest_of_y = x & -x, y & -y
    return StatementBatch.from_masks(masks[(lowest_of_x != 0) & (lowest_of_x < lowest_of_y)], variable_count)


def find_statements(statements: StatementBatch, x: Any, y: Any, z: Any) -> NDArray[np.int64]:
    """Return the rows of the statements with these bit masks, in a batch of the kind "sets". x and y may be swapped."""

    def pack_masks(x: Any, y: Any, z: Any) -> Any:
        return np.minimum(x, y) << 40 | np.maximum(x, y) << 20 | z

    keys = pack_masks(*statements.masks[0].T)
    order = np.argsort(keys)
    return order[np.searchsorted(keys[order], pack_masks(x, y, z))]
