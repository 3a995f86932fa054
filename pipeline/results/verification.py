"""Describe the problems in the files of an experiment."""

from collections.abc import Iterator

from pipeline.results.reader import ExperimentReader
from pipeline.storage.ranges import merge_ranges, subtract_ranges


def iter_file_problems(experiment: ExperimentReader) -> Iterator[str]:
    """Yield a message for each corrupt or lost shard, and each file that would mislead a direct reader of a table."""
    status = experiment.shard_status
    yield from (f"corrupt or deleted: {shard.address}" for shard in status.corrupt)
    for missing in status.missing:
        missing_ranges = [(missing.start, missing.stop)]
        corrupt_ranges = [(shard.start, shard.stop) for shard in status.corrupt if shard.setting == missing.setting]
        never_stored = subtract_ranges(
            missing_ranges, merge_ranges(experiment.record.settings[missing.setting].stored_ranges)
        )
        for start, stop in subtract_ranges(missing_ranges, merge_ranges([*corrupt_ranges, *never_stored])):
            yield f"lost with its metadata: {missing._replace(start=start, stop=stop).address}"
    yield from (f"written by something else, and not counted: {path}" for path in status.foreign_files)
    corrupt_names = tuple(f"{shard.name}.parquet" for shard in status.corrupt)
    for path in status.unused_files:
        if not path.endswith(corrupt_names):
            yield f"without metadata or overlapping another file, and not counted: {path}"
