"""Read the counts, tables and models of one experiment, which may be unfinished."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from pipeline.errors import InputError, error_context, format_suggestion
from pipeline.evaluation.aggregates import STATUSES, Aggregate
from pipeline.evaluation.batching import ModelSource
from pipeline.evaluation.setting import Setting
from pipeline.io.models.packed import unpack_model
from pipeline.model_types.registry import MODEL_TYPES
from pipeline.storage.inventory import Inventory, ShardStatus, VerificationLevel
from pipeline.storage.manifest import RUNS_DIRECTORY
from pipeline.storage.records import StoredExperiment
from pipeline.storage.result_store import ResultStore
from pipeline.storage.shards import ShardMetadata, make_corrupt_file_error, read_rows

if TYPE_CHECKING:
    import pyarrow
    import pyarrow.dataset


@dataclass(frozen=True)
class StoredShard:
    """What a worker needs to read a shard or to reconstruct its models."""

    store: ResultStore
    metadata: ShardMetadata
    model_type_name: str
    setting: Setting
    regenerates: bool  # whether the generator reproduces the models

    @property
    def has_all_rows(self) -> bool:
        """Whether the table `models` has a row for each model, and not only for the examples."""
        return not (self.regenerates and self.setting.keeps_only_examples)

    def read_table(self, table: str, columns: list[str] | None = None) -> "pyarrow.Table":
        """Read those of `columns` that the table has. Raise InputError if the file is corrupt."""
        try:
            return read_rows(self.store, self.metadata, table, columns)
        except InputError:
            if self.store.list_directory(RUNS_DIRECTORY):
                raise
        raise InputError(
            f"{self.store.display_name} was deleted, or a worker does not see it; "
            "use a directory that all machines share, or an s3:// URL"
        )

    def open_model_source(self) -> ModelSource:
        """Return the generator if it reproduces the models, and otherwise their stored definitions."""
        model_type = MODEL_TYPES[self.model_type_name]
        if self.regenerates:
            return ModelSource(model_type, self.setting)
        definitions = self.read_table("models", ["definition"])["definition"].to_pylist()
        return ModelSource(model_type, self.setting, definitions, self.metadata.shard.start)


class ExperimentReader:
    """Lazy, read-only access to the files of one experiment."""

    def __init__(
        self, store: ResultStore, name: str, record: StoredExperiment, verification: VerificationLevel = "size"
    ) -> None:
        self.store = store
        self.name = name
        self.record = record
        self.study: str = record.fixed_values["study"]
        self.model_type = MODEL_TYPES[record.model_type_name]
        self.claims = record.load_claims()
        self.settings = [setting.effective_values for setting in record.settings]
        self._verification = verification
        self._verified_tables: set[str] = set()

    @cached_property
    def shard_status(self) -> ShardStatus:
        """Which shards are complete, missing or corrupt."""
        return Inventory(self.store, self.name, self._verification).compute_status(self.record)

    @property
    def finished(self) -> bool:
        """Whether all models are stored that the latest run requested or that were stored before it."""
        return not (self.shard_status.missing or self.shard_status.undecided)

    @property
    def stop_reasons(self) -> list[str]:
        """Why each setting stopped: "rule", "models" (it reached the maximum first), "unfinished", or "" (no rule)."""
        stops = self.shard_status.stops
        return [
            stops[index].reason if index in stops else "unfinished" if setting.rule else ""
            for index, setting in enumerate(self.record.settings)
        ]

    def has_all_rows(self, setting: int) -> bool:
        """Return whether each model of a setting has a stored row. With `keep = "counts"`, only the examples do."""
        return self.record.has_all_rows(setting)

    @cached_property
    def tables(self) -> dict[str, str]:
        """Map the name of each readable table to its directory. An incomplete `models` is named `examples`."""
        if all(map(self.has_all_rows, range(len(self.settings)))):
            return {table: table for table in self.record.tables}
        return {"examples": "models"}

    def explain_missing_rows(self) -> str:
        """Return why an experiment with the table `examples` has no table `models`."""
        return (
            f'{self.name} was run with keep = "counts", so it has no complete table of models. The table "examples" '
            'has the models that the counts cite. For all rows, run it with keep = "none" in another directory'
        )

    @cached_property
    def missing_counts(self) -> Counter[int]:
        """The number of missing models of each unfinished setting."""
        missing_counts = Counter[int]()
        for shard in self.shard_status.missing:
            missing_counts[shard.setting] += len(shard.numbers)
        return missing_counts

    @cached_property
    def aggregates(self) -> list[Aggregate]:
        """The aggregate of each setting."""
        by_setting: list[list[ShardMetadata]] = [[] for _ in self.settings]
        for shard, metadata in self.shard_status.done.items():
            by_setting[shard.setting].append(metadata)
        return [
            Aggregate.from_records(record for metadata in shards for record in metadata.aggregate_records.values())
            for shards in by_setting
        ]

    @cached_property
    def total(self) -> Aggregate:
        """The aggregate of all settings."""
        return Aggregate.from_records(aggregate.to_record() for aggregate in self.aggregates)

    @property
    def status_counts(self) -> dict[str, int]:
        """The number of models with each status."""
        return {status: self.total.models[status] for status in STATUSES}

    def compute_grid(self) -> list[tuple[list[str], list[tuple[Any, ...]], list[int]]]:
        """Return for each axis its keys, its distinct levels, and the level index of each setting."""
        settings = [setting.values for setting in self.record.settings]
        axes = list(self.record.axes)
        axis_keys = [key for axis in axes for key in axis]
        # A key that changed between runs becomes an axis, unless the other axes determine its value.
        for key in dict.fromkeys(key for values in settings for key in values):
            points = [tuple(map(values.get, axis_keys)) for values in settings]
            extended_points = {(point, values.get(key)) for point, values in zip(points, settings)}
            if len(extended_points) > len(set(points)):
                axes.append([key])
                axis_keys.append(key)
        grid = []
        for axis in axes:
            points = [tuple(map(values.get, axis)) for values in settings]
            levels: list[tuple[Any, ...]] = list(dict.fromkeys(points))
            if all(isinstance(level[0], int | float) for level in levels):
                levels.sort(key=lambda level: level[0])
            level_indices = {level: index for index, level in enumerate(levels)}
            grid.append((axis, levels, [level_indices[point] for point in points]))
        return grid

    def iter_shards(self) -> Iterator[StoredShard]:
        """Yield the complete shards in address order."""
        settings = {
            index: self.record.load_setting(index) for index in {shard.setting for shard in self.shard_status.done}
        }
        for shard, metadata in self.shard_status.done.items():
            regenerates = self.record.can_regenerate(shard.setting)
            yield StoredShard(self.store, metadata, self.record.model_type_name, settings[shard.setting], regenerates)

    def validate_shards(self, consequence: str) -> None:
        """Raise InputError if a shard is corrupt. `consequence` says what would go wrong without that shard."""
        if self.shard_status.corrupt:
            raise InputError(
                f"{self.store.display_name}: a file of the models {self.shard_status.corrupt[0].address} "
                "is corrupt or missing, "
                f"so {consequence}; `pipeline run` recomputes those models"
            )

    def _get_table_directory(self, table: str) -> str:
        if table == "models" and table not in self.tables:
            raise InputError(self.explain_missing_rows())
        if table not in self.tables:
            hint = "; it stores no statement rows" if table == "statements" else format_suggestion(table, self.tables)
            raise InputError(f"{self.name} has no table {table!r}{hint}")
        return self.tables[table]

    def _list_shard_metadata(self) -> list[ShardMetadata]:
        self.validate_shards("the tables would lack rows")
        if not self.shard_status.done:
            raise InputError(f"{self.name} has no finished shard yet; `pipeline run` computes them")
        # Readers take the schema from the first file, so during a migration that must have the current format.
        return sorted(self.shard_status.done.values(), key=lambda metadata: metadata.needs_migration)

    def list_files(self, table: str) -> list[str]:
        """Return the paths of a table's files. The first call reads each file to verify its checksum."""
        table = self._get_table_directory(table)
        shards = self._list_shard_metadata()
        if table not in self._verified_tables:
            for metadata in shards:
                with self.store.convert_errors():
                    if self.store.compute_digest(metadata.shard.get_file_path(table)) not in metadata.digests[table]:
                        raise make_corrupt_file_error(self.store, metadata.shard, table)
            self._verified_tables.add(table)
        return [self.store.resolve_path(metadata.shard.get_file_path(table)) for metadata in shards]

    def dataset(self, table: str = "statements") -> "pyarrow.dataset.Dataset":
        """Open a table as a lazy pyarrow dataset, after verifying the checksums of its files.

        Parameters
        ----------
        table : {"statements", "models", "examples"}
            The table to open. With `keep = "counts"`, the only one is `examples`.

        Returns
        -------
        pyarrow.dataset.Dataset
        """
        import pyarrow.dataset

        return pyarrow.dataset.dataset(
            self.list_files(table), filesystem=None if self.store.is_local else self.store.filesystem
        )

    def dataframe(self, table: str = "statements", columns: list[str] | None = None) -> Any:
        """Open a table as a lazy Dask DataFrame. Each shard is a partition, and is verified when it is read.

        Parameters
        ----------
        table : {"statements", "models", "examples"}
            The table to open. With `keep = "counts"`, the only one is `examples`.
        columns : list of str, optional
            The columns to read. By default all are read.

        Returns
        -------
        dask.dataframe.DataFrame
        """
        import dask.dataframe

        directory = self._get_table_directory(table)
        shards = self._list_shard_metadata()
        schema = read_rows(self.store, shards[0], directory).schema
        for name in columns or ():
            if name not in schema.names:
                raise InputError(f"{self.name}.{table} has no column {name!r}{format_suggestion(name, schema.names)}")
        reader = _PartitionReader(self.store, directory, schema)
        meta = reader.to_pandas(schema.empty_table(), columns)
        return dask.dataframe.from_map(reader, shards, columns=columns, meta=meta, enforce_metadata=False)

    def model(self, setting: int, index: int) -> Any:
        """Load one model exactly.

        A model that has no stored definition, because it was too large, the study failed on it or `keep` is
        "counts", is regenerated.

        Parameters
        ----------
        setting : int
            The index of the setting.
        index : int
            The index of the model in that setting.

        Returns
        -------
        Network or GeneratingSequence
        """
        address = f"{self.name}/{setting}/{index}"
        if not 0 <= setting < len(self.settings):
            raise InputError(f"there is no model {address}: the settings go from 0 to {len(self.settings) - 1}")
        shard = next(
            (shard for shard in self.shard_status.done if shard.setting == setting and index in shard.numbers), None
        )
        if shard is None:
            has_failed = any(failure["address"] == address for failure in self.shard_status.failures)
            if has_failed and self.record.can_regenerate(setting):
                return self._regenerate_model(setting, index)
            raise InputError(f"there is no model {address}: {self._explain_missing_model(setting, index)}")
        if not self.has_all_rows(setting):
            return self._regenerate_model(setting, index)
        with self.store.convert_errors():
            definitions = read_rows(self.store, self.shard_status.done[shard], "models", ["definition"])["definition"]
        definition = definitions[index - shard.start].as_py()
        if definition is not None:
            graph = self.record.load_setting(setting).graph
            return unpack_model(definition, graph.nodes if graph else None)
        if not self.record.can_regenerate(setting):
            raise InputError(f"the model {address} was too large to generate; run again with a higher limit")
        with error_context(f"the model {address} was too large to generate in its run"):
            return self._regenerate_model(setting, index)

    def _explain_missing_model(self, setting: int, index: int) -> str:
        stops = [
            shard.stop for shard in (*self.shard_status.done, *self.shard_status.missing) if shard.setting == setting
        ]
        if stops and not 0 <= index < max(stops):
            return f"the models of setting {setting} go from 0 to {max(stops) - 1}"
        return "its shard is not finished"

    def _regenerate_model(self, setting: int, index: int) -> Any:
        return next(
            self.record.load_setting(setting)
            .generate_models(self.model_type, range(index, index + 1), True)
            .iter_models()
        )


@dataclass(frozen=True)
class _PartitionReader:
    """Reads one shard as a partition of a Dask DataFrame."""

    store: ResultStore
    table: str
    schema: Any

    def __call__(self, metadata: ShardMetadata, columns: list[str] | None = None) -> Any:
        return self.to_pandas(read_rows(self.store, metadata, self.table, columns), columns)

    def to_pandas(self, rows: "pyarrow.Table", columns: list[str] | None) -> Any:
        """Convert `rows` to dtypes that are the same in every shard, whatever its nulls and dictionaries."""
        import pandas as pd
        import pyarrow as pa

        arrays = {}
        for name in self.schema.names if columns is None else columns:
            data_type = self.schema.field(name).type
            if pa.types.is_dictionary(data_type):
                data_type = data_type.value_type
            arrays[name] = rows[name].cast(data_type) if name in rows.column_names else pa.nulls(len(rows), data_type)
        return pa.table(arrays).to_pandas(types_mapper=pd.ArrowDtype)
