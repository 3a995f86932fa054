"""Deduplication of the rows of an array, with Arrow's hash table."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def find_distinct_rows(rows: NDArray[Any], sort: bool = False) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Group the rows of a two-dimensional array that have the same bytes.

    Parameters
    ----------
    rows : array of shape (rows, columns)
    sort : bool
        Number the groups in the lexicographic order of their rows, instead of by first occurrence.

    Returns
    -------
    first_rows : array of shape (groups,)
        The index of the first row of each group.
    group_of_row : array of shape (rows,)
        The group of each row.

    Examples
    --------
    >>> rows = np.array([[5, 1], [2, 7], [5, 1]])
    >>> [indices.tolist() for indices in find_distinct_rows(rows)]
    [[0, 1], [0, 1, 0]]
    >>> [indices.tolist() for indices in find_distinct_rows(rows, sort=True)]
    [[1, 0], [1, 0, 1]]
    """
    import pyarrow as pa

    row_count, row_bytes = len(rows), rows.shape[1] * rows.itemsize
    if not rows.size:
        return np.zeros(min(row_count, 1), np.intp), np.zeros(row_count, np.intp)
    row_type = pa.int64() if row_bytes == 8 else pa.binary(row_bytes)  # integers hash faster than strings
    buffer = pa.py_buffer(np.ascontiguousarray(rows))
    encoded = pa.Array.from_buffers(row_type, row_count, [None, buffer]).dictionary_encode()
    indices = encoded.indices.buffers()[1]  # read directly, because to_numpy would import pandas
    group_of_row = np.frombuffer(indices, np.int32, row_count).astype(np.intp)
    first_rows = np.full(len(encoded.dictionary), row_count)
    np.minimum.at(first_rows, group_of_row, np.arange(row_count))
    if not sort:
        return first_rows, group_of_row
    order = np.lexsort(rows[first_rows].T[::-1])
    return first_rows[order], np.argsort(order)[group_of_row]
