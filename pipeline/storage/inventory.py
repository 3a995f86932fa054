"""Determining which files of an experiment are valid, and which models are missing."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from typing import Literal

from pipeline.storage import format_1
from pipeline.storage.checksum import Record
from pipeline.storage.ranges import Ranges, merge_ranges, select_disjoint_shards, subtract_ranges
from pipeline.storage.records import StoredExperiment
from pipeline.storage.result_store import ResultStore
from pipeline.storage.shards import (
    FAILURES_DIRECTORY,
    METADATA_DIRECTORY,
    Shard,
    ShardMetadata,
    decode_bundle,
    dump_compact_json,
    is_valid_metadata,
)
from pipeline.storage.stops import Stop, read_stops

# How files are verified: by size only; also by digest if the file was modified; or always by digest.
VerificationLevel = Literal["size", "touched", "all"]
TABLES = ("models", "statements")
_SIZE, _STAMP, _DIGEST = range(3)  # the fields of a file's entry in shard metadata


@dataclass
class ShardStatus:
    """The status of an experiment's shards. Results come only from `done`, whose shards are disjoint."""

    done: dict[Shard, ShardMetadata] = field(default_factory=dict)
    missing: list[Shard] = field(default_factory=list)  # model ranges that were requested or lost
    corrupt: list[Shard] = field(default_factory=list)  # shards with metadata, but a corrupt or deleted file
    without_metadata: list[Shard] = field(default_factory=list)  # shards with a file, but no metadata
    unused_files: list[str] = field(
        default_factory=list
    )  # paths of the experiment's shard files that are not in `done`
    foreign_files: list[str] = field(default_factory=list)  # paths of other files in the table directories
    failures: list[Record] = field(default_factory=list)
    stops: dict[int, Stop] = field(default_factory=dict)  # by setting; shards beyond a stop are in `unused_files`
    undecided: set[int] = field(default_factory=set)  # the requested settings that have a rule and no stop yet

    @property
    def needs_migration(self) -> bool:
        """Whether any complete shard is in an earlier format, and so lacks some columns and counts."""
        return any(metadata.needs_migration for metadata in self.done.values())


def _read_bundles(store: ResultStore, directory: str) -> dict[str, list[Record]]:
    """Map the path of each JSON file in a directory to its records."""
    while True:
        paths = [f"{directory}/{name}" for name in store.list_directory(directory) if name.endswith(".json")]
        contents = store.read_all(paths)
        if None not in contents:  # otherwise another run has just replaced the files by a bundle
            return {path: decode_bundle(data or b"") for path, data in zip(paths, contents)}


def _group_by_setting(shards: Iterable[Shard]) -> dict[int, list[Shard]]:
    groups = defaultdict(list)
    for shard in shards:
        groups[shard.setting].append(shard)
    return groups


def _merge_shard_ranges(shards: Iterable[Shard]) -> Ranges:
    return merge_ranges((shard.start, shard.stop) for shard in shards)


class Inventory:
    """A snapshot of the files in an experiment's directory, whichever run or config wrote them."""

    def __init__(self, store: ResultStore, name: str, verification: VerificationLevel) -> None:
        self.store = store
        self.name = name
        self._verification = verification
        with store.convert_errors():
            # Metadata is written after its files, so it must be listed before them.
            self.metadata_files = _read_bundles(store, f"{name}/{METADATA_DIRECTORY}")
            self.failure_files = _read_bundles(store, f"{name}/{FAILURES_DIRECTORY}")
            self._table_files = {table: store.list_directory(f"{name}/{table}") for table in TABLES}
            self._stops = read_stops(store, name)
        self.records: dict[Shard, list[Record]] = defaultdict(list)
        for records in self.metadata_files.values():
            for record in records:
                if is_valid_metadata(record) and (shard := Shard.parse_name(name, record["shard"])):
                    self.records[shard].append(record)
        self.has_updated_stamps = False
        self._computed_digests: dict[tuple[Shard, str], str] = {}

    def compute_status(self, stored: StoredExperiment) -> ShardStatus:
        """Classify the files against the experiment's entry in a run record."""
        compute_identity = cache(stored.compute_identity)

        def is_member(shard: Shard) -> bool:
            if shard.setting >= len(stored.settings):
                return False
            if shard.identity:
                return shard.identity == compute_identity(shard.setting)
            return format_1.has_shard(stored.settings[shard.setting], shard)

        def is_counted(shard: Shard) -> bool:
            stop = status.stops.get(shard.setting)
            return is_member(shard) and (stop is None or shard.stop <= stop.model_count)

        status = ShardStatus()
        self._find_stops(status, stored)
        status.without_metadata = sorted(filter(is_counted, self._find_shards_without_metadata()))
        recorded = _group_by_setting(filter(is_counted, self.records))
        unrecorded = _group_by_setting(status.without_metadata)
        for number in range(len(stored.settings)):
            self._classify_shards(status, stored, number, recorded[number], unrecorded[number])
        self._classify_unused_files(status, stored.tables, is_member)
        status.failures = self._find_unresolved_failures(status, is_member)
        return status

    def _find_stops(self, status: ShardStatus, stored: StoredExperiment) -> None:
        for number, setting in enumerate(stored.settings):
            if setting.rule:
                stops = self._stops.get(setting.rule.compute_key(stored.compute_identity(number)), [])
                if valid_stops := [stop for stop in stops if stop.model_count >= setting.min_count]:
                    status.stops[number] = min(valid_stops)
                elif setting.requested_count:
                    status.undecided.add(number)

    def _parse_file_name(self, name: str) -> Shard | None:
        return Shard.parse_name(self.name, name.removesuffix(".parquet"))

    def _find_shards_without_metadata(self) -> set[Shard]:
        recorded_names = {f"{shard.name}.parquet" for shard in self.records}
        names = {name for files in self._table_files.values() for name in files} - recorded_names
        return {shard for name in names if (shard := self._parse_file_name(name))}

    def _classify_shards(
        self, status: ShardStatus, stored: StoredExperiment, number: int, recorded: list[Shard], unrecorded: list[Shard]
    ) -> None:
        """Add one setting to `status`. A model is expected if it was requested, or if any file shows it existed."""
        valid = {shard: metadata for shard in recorded if (metadata := self._load_metadata(shard, stored))}
        selected = select_disjoint_shards(valid, priority=lambda shard: shard.limit)
        covered = _merge_shard_ranges(selected)
        corrupt = [
            shard for shard in recorded if shard not in valid and subtract_ranges([(shard.start, shard.stop)], covered)
        ]
        expected = merge_ranges([*stored.settings[number].expected_ranges, *_merge_shard_ranges(corrupt + unrecorded)])
        if stop := status.stops.get(number):
            expected = [(0, stop.model_count)]
        status.done.update((shard, valid[shard]) for shard in selected)
        status.corrupt += sorted(corrupt)
        status.missing += [Shard(self.name, number, start, stop) for start, stop in subtract_ranges(expected, covered)]

    def _classify_unused_files(
        self, status: ShardStatus, tables: list[str], is_member: Callable[[Shard], bool]
    ) -> None:
        used_names = {f"{shard.name}.parquet" for shard in status.done}
        for table, files in self._table_files.items():
            for name in sorted(files.keys() - used_names if table in tables else files):
                if not name.startswith("."):
                    shard = self._parse_file_name(name)
                    paths = status.unused_files if shard and is_member(shard) else status.foreign_files
                    paths.append(f"{self.name}/{table}/{name}")

    def _find_unresolved_failures(self, status: ShardStatus, is_member: Callable[[Shard], bool]) -> list[Record]:
        """Return the recorded failures that include a model that is still to be computed."""
        replaceable = [
            shard
            for shard, metadata in status.done.items()
            if metadata.needs_migration or metadata.has_too_large_models
        ]
        pending = _group_by_setting(status.missing + replaceable)
        unresolved = []
        for failures in self.failure_files.values():
            for failure in failures:
                shard = Shard.parse_name(self.name, failure["shard"])
                if shard and is_member(shard):
                    failed = [(shard.start, shard.stop)]
                    if subtract_ranges(failed, _merge_shard_ranges(pending[shard.setting])) != failed:
                        unresolved.append(failure)
        return sorted(unresolved, key=lambda failure: failure["shard"])

    def _load_metadata(self, shard: Shard, stored: StoredExperiment) -> ShardMetadata | None:
        """Return a shard's metadata, or None if one of its files is corrupt or missing."""
        digests = {table: self._find_valid_digests(shard, table) for table in stored.tables}
        if not all(digests.values()):
            return None
        record = self.records[shard][0]
        seconds = record.get("seconds", 0.0)
        if shard.identity:
            return ShardMetadata(shard, record["tally"], digests, shard.limit, seconds, needs_migration=False)
        layout = stored.format_1 or {}
        aggregates_json = dump_compact_json(format_1.parse_aggregates(record["tally"], layout))
        return ShardMetadata(shard, aggregates_json, digests, layout["limit"], seconds, needs_migration=True)

    def _find_valid_digests(self, shard: Shard, table: str) -> list[str]:
        """Return the recorded digests that the shard's file may have; none if it is corrupt or missing."""
        info = self._table_files[table].get(f"{shard.name}.parquet")
        if info is None:
            return []
        entries = [record["files"].get(table) for record in self.records[shard]]
        entries = [entry for entry in entries if entry and entry[_SIZE] == info.size]
        is_unmodified = any(entry[_STAMP] == info.stamp for entry in entries)
        if not entries or self._verification == "size" or (self._verification == "touched" and is_unmodified):
            return [entry[_DIGEST] for entry in entries]
        if (shard, table) not in self._computed_digests:
            with self.store.convert_errors(), suppress(FileNotFoundError):
                self._computed_digests[shard, table] = self.store.compute_digest(shard.get_file_path(table))
        entries = [entry for entry in entries if entry[_DIGEST] == self._computed_digests.get((shard, table))]
        for entry in entries:
            if entry[_STAMP] != info.stamp:
                entry[_STAMP] = info.stamp
                self.has_updated_stamps = True
        return [entry[_DIGEST] for entry in entries]
