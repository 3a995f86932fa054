"""Run tasks with Dask: on local processes, on an existing scheduler, or in a job queue."""
