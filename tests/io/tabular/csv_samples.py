"""A small table, and helpers that write it as CSV and decode what was read."""

HEADER = ("smokes", "cough")
ROWS = [("yes", "None"), ("no", "01"), ("yes", None), (None, "true"), ("no", "None")] * 4


def make_csv(separator=",", line_end="\n", missing="", cell="{}", header=HEADER, rows=ROWS, row_label=None):
    """Format a table. `cell` is a template for each cell, and `row_label` maps a line's index to a first cell."""
    lines = [[cell.format(missing if value is None else value) for value in row] for row in [header, *rows]]
    if row_label:
        lines = [[row_label(index), *line] for index, line in enumerate(lines)]
    return "".join(separator.join(line) + line_end for line in lines)


def decode_rows(data):
    """Return the rows as tuples of states, with None for a missing value."""
    columns = [
        [None if code < 0 else states[code] for code in codes] for codes, states in zip(data.codes, data.frame.states)
    ]
    return list(zip(*columns))


def decode_table(data):
    return data.frame.names, decode_rows(data)
