"""Read-only analysis of a result directory: summaries, intervals, tables, examples and conjectures."""
