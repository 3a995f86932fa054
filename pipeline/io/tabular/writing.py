"""Write data files that are read back as the same rows."""

import gzip
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.errors import InputError
from pipeline.io.tabular.labels import escape_label, find_labels_to_escape
from pipeline.io.tabular.layout import SEPARATORS
from pipeline.numerics.jit import Array
from pipeline.variables.frame import Frame

_UNSUPPORTED_SUFFIXES = (".xlsx", ".xls", ".ods", ".json", ".arrow", ".feather", ".zip", ".bif", ".xml")
_NEEDS_QUOTES = re.compile(f'[{SEPARATORS}" ]')


def write_rows(frame: Frame, batches: Iterable[Array], path: Path) -> None:
    """Write batches of codes, each (variables, rows) with no missing value, in the format of the path's suffix."""
    name = path.name.lower()
    if name.endswith(_UNSUPPORTED_SUFFIXES):
        raise InputError(
            f"{path}: rows cannot be written as {path.suffix}; use .csv, .tsv, .csv.gz, .tsv.gz or .parquet"
        )
    if name.endswith((".parquet", ".pq")):
        _write_parquet(frame, batches, path)
        return
    open_file: Any = gzip.open if name.endswith(".gz") else open
    separator = "\t" if name.removesuffix(".gz").endswith(".tsv") else ","
    with open_file(path, "wb") as file:
        write_csv(frame, batches, file, separator)


def write_csv(frame: Frame, batches: Iterable[Array], file: BinaryIO, separator: str = ",") -> None:
    """Write a header and batches of codes, each (variables, rows) with no missing value, as delimited text."""
    # A name that is also a state of its variable would make the header look like a row.
    names = [
        _format_cell(name, name in states or bool(find_labels_to_escape([name]))) for name, states in frame.items()
    ]
    file.write((separator.join(names) + "\n").encode())
    terminators = [separator] * (len(frame) - 1) + ["\n"]
    state_cells = [
        pa.array([cell + terminator for cell in _format_states(states)])
        for states, terminator in zip(frame.states, terminators)
    ]
    for codes in batches:
        lines = pc.binary_join_element_wise(*map(pc.take, state_cells, codes), "")
        _, offsets, content = lines.buffers()
        byte_count = np.frombuffer(offsets, np.int32)[len(lines)]
        file.write(content[:byte_count])


def _format_states(states: Sequence[str]) -> list[str]:
    escaped_states = set(find_labels_to_escape(states))
    return [_format_cell(state, state in escaped_states) for state in states]


def _format_cell(label: str, needs_escape: bool) -> str:
    text = escape_label(label) if needs_escape else label
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def _write_parquet(frame: Frame, batches: Iterable[Array], path: Path) -> None:
    """Write dictionary columns, whose values the reader takes as declared states."""
    from pyarrow.parquet import ParquetWriter

    schema = pa.schema([(name, pa.dictionary(pa.int32(), pa.string())) for name in frame])
    with ParquetWriter(path, schema, compression="zstd", write_page_checksum=True) as writer:
        for codes in batches:
            columns = map(pa.DictionaryArray.from_arrays, codes.astype(np.int32), frame.states)
            writer.write_batch(pa.record_batch(list(columns), schema))
