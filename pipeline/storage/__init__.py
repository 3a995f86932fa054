"""Result directories: Parquet shards, their metadata and the manifest."""
