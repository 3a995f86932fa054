"""Keeping only valid files in the table directories, so that any Parquet reader can use them directly."""

import uuid
from contextlib import suppress
from pathlib import PurePosixPath

from pipeline.errors import InputError
from pipeline.storage.inventory import TABLES, Inventory, ShardStatus
from pipeline.storage.records import StoredExperiment
from pipeline.storage.result_store import ResultStore
from pipeline.storage.shards import FAILURES_DIRECTORY, METADATA_DIRECTORY, Shard, encode_bundle

REPORT_FILE = "report.html"
_QUARANTINE_DIRECTORY = "_aside"
_REPORT_SIGNATURES = (b'<meta name="generator" content="independence-pipeline', b": conditional independence</title>")
_MAX_METADATA_FILES = 200


def remove_stale_files(
    inventory: Inventory, stored: StoredExperiment, status: ShardStatus, has_active_writers: bool = False
) -> None:
    """Delete unused files that can be recomputed, and move all other unused files to `_aside/`.

    `stored` must have been read after the inventory was taken. Otherwise a concurrent run's new files look foreign.
    """
    store = inventory.store
    _bundle_metadata(inventory, status)  # first, so that an interruption leaves no metadata without its files
    for path in status.foreign_files:
        _move_to_quarantine(store, path)
    incomplete_settings = {gap.setting for gap in status.missing}
    for path in status.unused_files:
        shard = Shard.parse_name(inventory.name, PurePosixPath(path).stem)
        assert shard
        if has_active_writers and shard not in inventory.records:
            continue  # its metadata may be about to be written
        if shard.setting in incomplete_settings and not stored.can_regenerate(shard.setting):
            _move_to_quarantine(store, path)
        else:
            store.remove([path])
    failure_files = inventory.failure_files.items()
    store.remove([path for path, failures in failure_files if failures and failures[0] not in status.failures])


def _bundle_metadata(inventory: Inventory, status: ShardStatus) -> None:
    """Replace the metadata files by a single file, if there are many or if some records are out of date."""
    shards = {*status.done, *status.corrupt}
    is_outdated = inventory.has_updated_stamps or inventory.records.keys() - shards
    if is_outdated or len(inventory.metadata_files) > _MAX_METADATA_FILES:
        records = [record for shard in sorted(shards) for record in inventory.records[shard]]
        inventory.store.publish(
            f"{inventory.name}/{METADATA_DIRECTORY}/bundle-{uuid.uuid4().hex}.json", encode_bundle(records)
        )
        inventory.store.remove([path for path, old_records in inventory.metadata_files.items() if old_records])


def _move_to_quarantine(store: ResultStore, path: str) -> None:
    with suppress(FileNotFoundError):  # another run has moved it
        try:
            store.move(path, f"{_QUARANTINE_DIRECTORY}/{path}")
        except FileExistsError:
            store.move(path, f"{_QUARANTINE_DIRECTORY}/{uuid.uuid4().hex[:8]}/{path}")


def check_directory_unused(store: ResultStore, name: str) -> None:
    """Raise InputError if the directory of a new experiment contains files that no run wrote."""

    def list_visible_names(directory: str) -> set[str]:
        return {entry for entry in store.list_directory(directory) if not entry.startswith(".")}

    with store.convert_errors():
        entries = list_visible_names(name)
        if entries & {METADATA_DIRECTORY, FAILURES_DIRECTORY}:
            return
        unknown_paths = sorted(entries - set(TABLES))
        for table in sorted(entries & set(TABLES)):
            for file in sorted(list_visible_names(f"{name}/{table}")):
                if not (file[:5].isdigit() and file.endswith(".parquet")):
                    unknown_paths.append(f"{table}/{file}")
    if unknown_paths:
        raise InputError(
            f"{store.display_name}/{name} holds other files, such as {unknown_paths[0]!r}; "
            "rename the experiment or choose another --out"
        )


def is_report(page: bytes) -> bool:
    """Return whether this package wrote the HTML page."""
    return any(signature in page[:4000] for signature in _REPORT_SIGNATURES)


def check_report_replaceable(store: ResultStore) -> None:
    """Raise InputError if writing the report would overwrite a file that this package did not write."""
    with store.convert_errors(), suppress(FileNotFoundError):
        if (page := store.read(REPORT_FILE)) and not is_report(page):
            raise InputError(
                f"{store.display_name}/{REPORT_FILE} is someone else's file and would be overwritten; "
                "move it, choose another "
                "--out, or use --no-report and then `pipeline report --to FILE`"
            )
