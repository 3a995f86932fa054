"""Simulated incomplete data: complete rows are split among sources, and some of their values are masked."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pipeline.io.tabular.dataset import MISSING
from pipeline.numerics.jit import Array
from pipeline.stats.sampling import sort_topologically
from pipeline.utils.limits import check_memory_limit
from pipeline.variables.frame import Frame


class MaskedRows(NamedTuple):
    """The rows of one source before and after masking, each as (variables, rows) state indices."""

    frame: Frame
    complete: Array
    masked: Array


def partition_variables(parents: list[list[int]], source_count: int, overlap: str | int) -> list[list[int]]:
    """Divide the variables of a network among data sources.

    The variables are split, in topological order, into one block of equal size for each source.

    Parameters
    ----------
    parents : list of list of int
        The parents of each variable.
    source_count : int
    overlap : "parents" or int
        What precedes the block in a source: the parents of the block, or this many variables before the block.

    Returns
    -------
    list of list of int
        The variables of each source.

    Examples
    --------
    >>> diamond = [[], [0], [0], [1, 2]]
    >>> partition_variables(diamond, 2, "parents"), partition_variables(diamond, 2, 1)
    ([[0, 1], [0, 1, 2, 3]], [[0, 1], [1, 2, 3]])
    """
    order = sort_topologically(parents)
    scopes, start = [], 0
    for block in np.array_split(order, min(source_count, len(order))):
        if isinstance(overlap, str):
            block_parents = {parent for node in block for parent in parents[node]}
            shared = [node for node in order[:start] if node in block_parents]
        else:
            shared = order[max(start - overlap, 0) : start]
        scopes.append(shared + block.tolist())
        start += len(block)
    return scopes


def split_rows(codes: Array, scopes: Sequence[list[int]]) -> list[Array]:
    """Distribute rows round-robin among data sources.

    Parameters
    ----------
    codes : (variables, rows) int
    scopes : sequence of list of int
        The variables that each source keeps.

    Returns
    -------
    list of array
        The rows of each source, with the variables of its scope.
    """
    return [codes[scope, index :: len(scopes)] for index, scope in enumerate(scopes)]


def mask_values(codes: Array, sizes: Sequence[int], fraction: float, bias: float, rng: np.random.Generator) -> Array:
    """Replace a fraction of the values of each variable by MISSING.

    Parameters
    ----------
    codes : (variables, rows) int
        The state index of each value.
    sizes : sequence of int
        The number of states of each variable.
    fraction : float
        The fraction to mask. The number of masked values is rounded up or down at random.
    bias : float
        Values are sampled without replacement, with weights that rise linearly from 1 for the first state to
        `bias` for the last.
    rng : numpy.random.Generator

    Returns
    -------
    (variables, rows) int
        A copy of `codes`.
    """
    masked, row_count = codes.copy(), codes.shape[1]
    check_memory_limit(32 * row_count, f"masking values in {row_count:,} rows")
    for values, size in zip(masked, sizes):
        # The smallest exponential keys are a weighted sample without replacement.
        keys = rng.exponential(size=row_count) / np.linspace(1, bias, size)[values]
        if mask_count := min(int(fraction * row_count + rng.random()), row_count):
            values[np.argpartition(keys, mask_count - 1)[:mask_count]] = MISSING
    return masked
