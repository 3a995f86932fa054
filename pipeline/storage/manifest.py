"""The run records of a result directory. The latest one is its manifest.

Each run adds a numbered record that repeats and extends the previous one. A record is created exclusively, so two
runs cannot both extend the same predecessor.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from pipeline.errors import InputError
from pipeline.storage import format_1
from pipeline.storage.checksum import CHECKSUM_KEY, Record, decode_record, encode_record
from pipeline.storage.records import CURRENT_FORMAT, EXTENDED_FORMAT, StoredExperiment
from pipeline.storage.result_store import ResultStore

RUNS_DIRECTORY = "_runs"
_EXPERIMENT_READERS = {
    1: format_1.convert_experiment,
    CURRENT_FORMAT: StoredExperiment.from_record,
    EXTENDED_FORMAT: StoredExperiment.from_record,
}
_RUN_ID_BYTES = 200  # the run's ID is within this many bytes of the start of its record


@dataclass
class Manifest:
    """One run record. `run` is the provenance: the run's ID, start time, config, code digest and versions."""

    number: int = 0
    run: Record = field(default_factory=dict)
    experiments: dict[str, StoredExperiment] = field(default_factory=dict)

    @property
    def format(self) -> int:
        """The lowest format in which this record can be written."""
        is_extended = any(experiment.needs_extended_format for experiment in self.experiments.values())
        return EXTENDED_FORMAT if is_extended else CURRENT_FORMAT

    def to_record(self) -> Record:
        experiments = {name: experiment.to_record() for name, experiment in self.experiments.items()}
        return {"format": self.format, "number": self.number, "run": self.run, "experiments": experiments}


def _get_record_path(number: int, end: bool = False) -> str:
    return f"{RUNS_DIRECTORY}/{number:06d}{'.end' if end else ''}.json"


def _list_run_numbers(store: ResultStore) -> list[int]:
    names = (name for name in store.list_directory(RUNS_DIRECTORY) if re.fullmatch(r"\d{6,}\.json", name))
    return sorted(int(name.removesuffix(".json")) for name in names)


def _decode_run_record(data: bytes) -> Record:
    """Parse a run record, or raise ValueError if it is corrupt. Format 1 has no checksum."""
    record = decode_record(data, require_checksum=False)
    if record["format"] in (CURRENT_FORMAT, EXTENDED_FORMAT) and CHECKSUM_KEY not in record:
        raise ValueError("the checksum is missing")
    return record


def read_manifest(store: ResultStore) -> Manifest:
    """Return the latest run record, or an empty manifest if there is none."""
    return next(iter_manifests(store), Manifest())


def iter_manifests(store: ResultStore) -> Iterator[Manifest]:
    """Yield the run records from the latest to the first."""
    with store.convert_errors():
        numbers = _list_run_numbers(store)
    for number in reversed(numbers):
        yield _read_run_record(store, number)


def _read_run_record(store: ResultStore, number: int) -> Manifest:
    path = _get_record_path(number)
    with store.convert_errors():
        data = store.read(path)
    try:
        record = _decode_run_record(data)
        if read_experiment := _EXPERIMENT_READERS.get(record["format"]):
            experiments = {name: read_experiment(entry) for name, entry in record["experiments"].items()}
            return Manifest(number, record["run"], experiments)
    except (ValueError, KeyError, TypeError):
        raise InputError(
            f"{store.display_name}/{path} is corrupt; restore it from a backup, or delete it and run its config again"
        ) from None
    raise InputError(f"{store.display_name} has format {record['format']}; upgrade the package to read it")


def try_append_run_record(store: ResultStore, manifest: Manifest) -> bool:
    """Write a run record. Return False if another run has already taken its number."""
    data = encode_record(manifest.to_record())
    with store.convert_errors():
        try:
            store.publish(_get_record_path(manifest.number), data, exclusive=True)
        except FileExistsError:
            if manifest.number not in _list_run_numbers(store):
                raise
            return False
    return True


def has_run_record(store: ResultStore, number: int, run_id: str) -> bool:
    """Return whether the record of this run still exists. It does not if the directory was cleared."""
    try:
        head = store.filesystem.cat_file(store.resolve_path(_get_record_path(number)), start=0, end=_RUN_ID_BYTES)
    except FileNotFoundError:
        return False
    return run_id.encode() in head


def record_run_end(store: ResultStore, manifest: Manifest, end: Record) -> None:
    """Store when and how a run ended, unless its record no longer exists."""
    if has_run_record(store, manifest.number, manifest.run["id"]):
        store.publish(_get_record_path(manifest.number, end=True), json.dumps(end).encode())


def read_runs(store: ResultStore) -> list[Record]:
    """Return the provenance of each run, with its end time and outcome if it recorded them."""
    paths = [_get_record_path(number, end) for number in _list_run_numbers(store) for end in (False, True)]
    contents = store.read_all(paths)
    runs = []
    for start_data, end_data in zip(contents[::2], contents[1::2]):
        with suppress(ValueError, KeyError, TypeError):  # the results do not depend on earlier records
            record = _decode_run_record(start_data or b"")
            runs.append({"number": record["number"], **record["run"]})
            runs[-1] |= json.loads(end_data or "{}")
    return runs
