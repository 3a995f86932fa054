"""The index in which one part of a job array lists the shards that it has stored.

A part that is run again reads only its own index, so its start-up does not depend on what the other parts have stored.
An entry is an empty file with the name of a shard's metadata file.
"""

import os
import re
from contextlib import suppress

from pipeline.storage.result_store import ResultStore
from pipeline.storage.shards import METADATA_DIRECTORY, Shard, decode_bundle, is_valid_metadata

_PARTS_DIRECTORY = "_parts"


def get_index_directory(run_number: int, part_number: int) -> str:
    """Return the path of a part's index, relative to the directory of an experiment."""
    return f"{_PARTS_DIRECTORY}/{run_number}-{part_number}"


def list_indexed_shards(store: ResultStore, experiment: str, index_directory: str) -> list[Shard]:
    """Return the shards in an index whose metadata is valid, and whose files exist with the recorded sizes."""
    shards = []
    with store.convert_errors():
        names = store.list_directory(f"{experiment}/{index_directory}")
        for data in store.read_all([f"{experiment}/{METADATA_DIRECTORY}/{name}" for name in names]):
            for record in filter(is_valid_metadata, decode_bundle(data or b"")):
                shard = Shard.parse_name(experiment, record["shard"])
                if shard and all(
                    _has_size(store, shard.get_file_path(table), size) for table, (size, *_) in record["files"].items()
                ):
                    shards.append(shard)
    return shards


def _has_size(store: ResultStore, path: str, size: int) -> bool:
    try:
        return bool(store.filesystem.size(store.resolve_path(path)) == size)
    except FileNotFoundError:
        return False


def remove_part_indexes(store: ResultStore, experiment: str, run_number: int) -> None:
    """Remove the indexes of the job arrays before run `run_number`, which no part reads again."""
    root = f"{experiment}/{_PARTS_DIRECTORY}"
    for name in store.list_directory(root):
        if (match := re.fullmatch(r"(\d+)-\d+", name)) and int(match[1]) < run_number:
            directory = f"{root}/{name}"
            store.remove([f"{directory}/{entry}" for entry in store.list_directory(directory)])
            if store.is_local:
                with suppress(OSError):  # a part is still writing
                    os.rmdir(store.resolve_path(directory))
