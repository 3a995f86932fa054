"""Shards and their metadata.

A shard holds the rows of a range of models of one setting. It is complete when its metadata and all its Parquet files
exist. The string keys in this module are the result format, and must never change.
"""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from pipeline.errors import InputError
from pipeline.storage.checksum import CHECKSUM_KEY, Record, compute_checksum, has_valid_checksum
from pipeline.storage.result_store import AtomicFileWriter, ResultStore

if TYPE_CHECKING:
    import pyarrow

METADATA_DIRECTORY = "_receipts"
FAILURES_DIRECTORY = "_failures"
_SHARD_NAME = re.compile(r"(\d{5,9})-(\d{10,19})-(\d{10,19})(?:-([0-9a-f]{16})-(\d{1,9}))?")


class Shard(NamedTuple):
    """The parts of a shard's name. Names of format 1 have no `identity` and no `limit`."""

    experiment: str
    setting: int
    start: int
    stop: int
    identity: str = ""  # a digest of everything that determines the rows
    limit: int = 0  # in megabytes

    @classmethod
    def parse_name(cls, experiment: str, name: str) -> "Shard | None":
        """Return the shard with this name, or None if it is not a shard's name."""
        if not (match := _SHARD_NAME.fullmatch(name)):
            return None
        setting, start, stop, identity, limit = match.groups()
        return cls(experiment, int(setting), int(start), int(stop), identity or "", int(limit or 0))

    @property
    def name(self) -> str:
        suffix = f"-{self.identity}-{self.limit}" if self.identity else ""
        return f"{self.setting:05d}-{self.start:010d}-{self.stop:010d}{suffix}"

    @property
    def numbers(self) -> range:
        return range(self.start, self.stop)

    @property
    def address(self) -> str:
        last = f" to {self.stop - 1}" if self.stop - self.start > 1 else ""
        return f"{self.experiment}/{self.setting}/{self.start}{last}"

    def get_file_path(self, table: str) -> str:
        """Return the path of the shard's Parquet file for a table, relative to the result directory."""
        return f"{self.experiment}/{table}/{self.name}.parquet"


@dataclass(frozen=True, slots=True)
class ShardMetadata:
    """The metadata of a complete shard, in the same form for every result format."""

    shard: Shard
    aggregates_json: str  # kept as text to save memory
    digests: Mapping[str, Sequence[str]]  # valid digests by table; several if the shard was written more than once
    limit: int  # the memory limit in megabytes under which it was computed
    seconds: float  # the time that computing it took
    needs_migration: bool  # whether its files have the columns of an earlier format

    @property
    def aggregate_records(self) -> Record:
        """The aggregate records: "final", and "limited" for the models that were too large."""
        return json.loads(self.aggregates_json)

    @property
    def has_too_large_models(self) -> bool:
        """Whether any model was too large."""
        return (
            '"limited"' in self.aggregates_json and "limited" in self.aggregate_records
        )  # the first test avoids parsing

    @property
    def too_large_count(self) -> int:
        """The number of models that were too large."""
        return self.aggregate_records["limited"]["models"]["too_large"] if self.has_too_large_models else 0

    @property
    def recompute_count(self) -> int:
        """The number of models that are evaluated again if this shard is replaced."""
        return len(self.shard.numbers) if self.needs_migration else self.too_large_count


def dump_compact_json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def encode_bundle(records: Sequence[Record]) -> bytes:
    """Serialize records as a JSON list with one record per line, so that a corrupt line loses only one record."""
    return ("[\n" + ",\n".join(map(dump_compact_json, records)) + "\n]").encode()


def decode_bundle(data: bytes) -> list[Record]:
    """Return the shard records in a JSON list that can still be parsed."""
    records = []
    for line in data.splitlines():
        with suppress(ValueError, TypeError, KeyError):
            line_records = json.loads(b"[" + line.strip(b"[],") + b"]")
            records += [record for record in line_records if isinstance(record["shard"], str)]
    return records


def _get_checksum_content(record: Record) -> bytes:
    """Return the part of shard metadata that its checksum protects. File stamps change on copying, and are omitted."""
    files = [f"{table} {size} {digest}" for table, (size, _, digest) in record["files"].items()]
    return " ".join([record["shard"], *files, record["tally"]]).encode()


def is_valid_metadata(record: Record) -> bool:
    try:
        return has_valid_checksum(record, _get_checksum_content(record))
    except (KeyError, TypeError, ValueError, AttributeError):
        return False


def publish_shard(
    store: ResultStore,
    shard: Shard,
    files: Mapping[str, AtomicFileWriter],
    aggregates: Record,
    seconds: float,
    index_directory: str | None = None,
) -> ShardMetadata:
    """Publish a shard's files, and then its metadata. A part of a job array also lists it in `index_directory`.

    Publishing a shard twice is harmless: the rows are equal, and each attempt writes a separate metadata file.
    """
    file_records = {}
    for table, file in files.items():
        info = file.publish(shard.get_file_path(table))
        file_records[table] = [info.size, info.stamp, file.digest.hexdigest()]
    record: Record = {
        "shard": shard.name,
        "files": file_records,
        "seconds": round(seconds, 4),
        "tally": dump_compact_json(aggregates),
    }
    record[CHECKSUM_KEY] = compute_checksum(_get_checksum_content(record))
    name = f"{shard.name}-{record[CHECKSUM_KEY]}.json"
    if index_directory:  # before the metadata, so that no complete shard is missing from the index
        store.publish(f"{shard.experiment}/{index_directory}/{name}", b"")
    store.publish(f"{shard.experiment}/{METADATA_DIRECTORY}/{name}", dump_compact_json([record]).encode())
    digests = {table: [file.digest.hexdigest()] for table, file in files.items()}
    return ShardMetadata(shard, record["tally"], digests, shard.limit, seconds, needs_migration=False)


def record_failure(store: ResultStore, shard: Shard, cause: str) -> None:
    failure = {"shard": shard.name, "address": shard.address, "cause": cause}
    with suppress(OSError):  # the cause may be a full disk
        store.publish(
            f"{shard.experiment}/{FAILURES_DIRECTORY}/{shard.name}.json", dump_compact_json([failure]).encode()
        )


def make_corrupt_file_error(store: ResultStore, shard: Shard, table: str) -> InputError:
    """Return the error for a shard file that is corrupt or missing."""
    return InputError(
        f"{store.display_name}/{shard.get_file_path(table)} is corrupt or missing; `pipeline verify` "
        "lists all such files, "
        "and `pipeline run --verify` recomputes their models"
    )


def read_rows(
    store: ResultStore, metadata: ShardMetadata, table: str, columns: list[str] | None = None
) -> "pyarrow.Table":
    """Read a shard's rows of one table, after verifying the file's digest. Columns that it lacks are omitted."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        data = store.read(metadata.shard.get_file_path(table))
    except FileNotFoundError:
        data = b""
    if compute_checksum(data) not in metadata.digests[table]:
        raise make_corrupt_file_error(store, metadata.shard, table)
    file = pq.ParquetFile(pa.BufferReader(data))
    return file.read(columns and [name for name in columns if name in file.schema_arrow.names], use_threads=False)
