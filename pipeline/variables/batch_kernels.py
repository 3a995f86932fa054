"""Access to the arrays of a `StatementBatch` from compiled code."""

from pipeline.numerics.jit import Array, kernel


@kernel
def get_statement_members(members: Array, bounds: Array, row: int) -> tuple[Array, int, int]:
    """Return one statement's variable indices (x, then y, then z), and the offsets at which x and y end."""
    start = bounds[3 * row]
    return members[start : bounds[3 * row + 3]], bounds[3 * row + 1] - start, bounds[3 * row + 2] - start
