import pytest
from distributed import Client, LocalCluster
from hypothesis import HealthCheck, settings
from typer.testing import CliRunner

import pipeline
from pipeline.cli import app
from tests.running import ROOT

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.register_profile("thorough", settings.get_profile("seeded"), derandomize=False, max_examples=1500)
settings.load_profile("seeded")

MIXED = {
    "seed": 3,
    "experiments": {
        "coarse": {"study": "bayes-ball", "models": 300, "nodes": [3, 4], "resolution": [4, 10], "shard_size": 128},
        "asia": {"study": "bayes-ball", "network": str(ROOT / "data" / "asia.bif")},
        "sampled": {
            "study": "bayes-ball",
            "models": 20,
            "nodes": 25,
            "max_parents": 2,
            "statements": 30,
            "resolution": 4,
            "keep": "none",
        },
        "criteria": {"models": 100, "variables": 5, "rule": ["composition", "dempster", "d-composition"]},
        "incoherence": {"models": 100, "focal_sets": [4, 6]},
    },
}
SINGLE_FOCAL_SET = {"study": "criteria", "variables": 4, "structure": "free", "assignments": "all", "focal_sets": 1}


@pytest.fixture(scope="session")
def client():
    listen = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **listen) as cluster,
        Client(cluster, set_as_default=False) as dask_client,
    ):
        yield dask_client


@pytest.fixture(scope="session")
def run(client):
    def run_config(config, out, **options):
        return pipeline.run(config, out, **{"client": client, "quiet": True, "report": False} | options)

    return run_config


@pytest.fixture(scope="session")
def mixed(run, tmp_path_factory):
    """A finished result directory, which no test changes."""
    directory = tmp_path_factory.mktemp("it's a [folder]")
    run(MIXED, directory, report=True)
    return directory


@pytest.fixture(scope="session")
def census(run, tmp_path_factory):
    """All assignments with one focal set on four binary variables, and all DAGs on four nodes."""
    experiments = {
        "sets": SINGLE_FOCAL_SET | {"keep": "none", "shard_size": 20_000},
        "dags": {"study": "bayes-ball", "nodes": 4, "graphs": "all", "keep": "none"},
        "coarse": {"study": "bayes-ball", "nodes": 4, "resolution": 2, "zeros": 0.3, "models": 5_000, "keep": "none"},
    }
    directory = tmp_path_factory.mktemp("census")
    run({"experiments": experiments}, directory)
    return pipeline.open_results(directory)


@pytest.fixture(scope="session")
def invoke():
    """A function that runs a command in this process."""

    def invoke_command(*arguments):
        return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)

    return invoke_command
