def is_uniform(counts, cell_count):
    """Return whether all cells occur, and Pearson's statistic is within five standard deviations of its mean."""
    expected = sum(counts.values()) / cell_count
    statistic = sum((count - expected) ** 2 / expected for count in counts.values())
    return len(counts) == cell_count and statistic < cell_count + 5 * (2 * cell_count) ** 0.5
