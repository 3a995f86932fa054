"""Enumerating combinations in colexicographic order."""

from pipeline.numerics.jit import Array, kernel


@kernel
def fill_successive_combinations(combinations: Array) -> None:
    """Fill each row of `combinations` after the first with the successor of the previous row.

    `combinations` is (rows, count) int64, and each row is increasing. The successor increments the first entry that can
    be incremented, and resets the entries before it to 0, 1, ….
    """
    count = combinations.shape[1]
    for row in range(1, len(combinations)):
        incremented = 0
        while (
            incremented + 1 < count and combinations[row - 1, incremented] + 1 == combinations[row - 1, incremented + 1]
        ):
            incremented += 1
        for i in range(count):
            combinations[row, i] = i if i < incremented else combinations[row - 1, i]
        combinations[row, incremented] += 1
