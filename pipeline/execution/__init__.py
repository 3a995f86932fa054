"""Plans a run and executes it on Dask."""
