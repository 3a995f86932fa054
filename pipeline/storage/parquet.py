"""Writing a shard's rows as Parquet."""

from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

_ROW_GROUP_ROWS = 2**19
_ROW_GROUP_BYTES = 2**24
_INCOMPRESSIBLE_PREFIXES = ("definition", "signature", "holds_")


def _choose_codec(column: str, is_models_table: bool) -> str:
    """Choose a column's compression.

    The counts in `models` are small, so speed matters more than size. On `gap`, Zstd takes 50% longer than Snappy and
    saves 10%. Delta encoding would suit the counts, but fastparquet rejects or misreads it.
    """
    if column.startswith(_INCOMPRESSIBLE_PREFIXES):
        return "none"
    return "snappy" if is_models_table or column == "gap" else "zstd"


class TableWriter:
    """Buffers record batches and writes them as row groups."""

    def __init__(self, schema: pa.Schema, file: Any) -> None:
        self._buffer: list[pa.RecordBatch] = []
        self._row_count = 0
        self._byte_count = 0
        codecs = {name: _choose_codec(name, "definition" in schema.names) for name in schema.names}
        self.writer = pq.ParquetWriter(
            file,
            schema,
            compression=codecs,
            compression_level={name: -1 for name, codec in codecs.items() if codec == "zstd"} or None,
            use_dictionary=[field.name for field in schema if pa.types.is_dictionary(field.type)],
            column_encoding={field.name: "PLAIN" for field in schema if field.type == pa.bool_()},
            write_statistics=["setting", "model"],
            write_batch_size=2**12,
            data_page_size=2**18,
            max_rows_per_page=2**17,
        )

    def add(self, rows: pa.RecordBatch) -> None:
        if len(rows):
            self._buffer.append(rows)
            self._row_count += len(rows)
            self._byte_count += rows.get_total_buffer_size()
        if self._row_count >= _ROW_GROUP_ROWS or self._byte_count >= _ROW_GROUP_BYTES:
            self._flush()

    def _flush(self) -> None:
        if self._buffer:
            self.writer.write_table(pa.Table.from_batches(self._buffer).unify_dictionaries())
        self._buffer = []
        self._row_count = self._byte_count = 0

    def finish(self, provenance: str) -> None:
        """Write the remaining rows and the footer, which contains `provenance`."""
        self._flush()
        self.writer.add_key_value_metadata({"independence-pipeline": provenance})
        self.writer.close()
