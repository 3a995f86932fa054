"""The user's options take precedence over the site's, which take precedence over our defaults."""

import dask
import pytest

from pipeline.cluster.connect import parse_cluster_config
from pipeline.cluster.job_queue import build_job_options
from pipeline.errors import InputError

SITE_OPTIONS = {
    "cores": 8,
    "memory": "7GB",
    "python": "/site/python",
    "worker-extra-args": ["--lifetime", "1h"],
    "scheduler-options": {"port": 8786},
    "shared-temp-directory": "/site/shared",
}


@pytest.fixture
def site_config():
    with dask.config.set({f"jobqueue.slurm.{key}": value for key, value in SITE_OPTIONS.items()}):
        yield


@pytest.mark.parametrize(("table", "expected"), [({"jobs": 2}, 8), ({"cores": 2}, 2), ({}, 1)])
def test_site_cores_apply_to_a_queue_unless_the_user_sets_them(table, expected, site_config):
    assert parse_cluster_config(table).cores == expected


def test_site_options_override_defaults(site_config):
    options = build_job_options("slurm", 8, {})
    assert options["memory"] == "7GB"
    assert options["python"] == "/site/python"
    assert options["shared_temp_directory"] == "/site/shared"
    assert options["worker_extra_args"][-2:] == ["--lifetime", "1h"]
    assert options["scheduler_options"]["port"] == 8786


def test_user_options_override_site_options(site_config):
    assert build_job_options("slurm", 8, {"memory": "1GB"})["memory"] == "1GB"


def test_default_memory_is_two_gigabytes_per_core():
    assert build_job_options("slurm", 8, {})["memory"] == "16GB"


def test_dask_jobqueue_has_the_attributes_that_the_supervisor_uses(tmp_path):
    jobqueue = pytest.importorskip("dask_jobqueue")
    user_options = {"scheduler_options": {"host": "127.0.0.1"}, "log_directory": str(tmp_path)}
    with jobqueue.SLURMCluster(**build_job_options("slurm", 2, user_options)) as cluster:
        job = cluster.new_spec["cls"](cluster.scheduler.address, name="job7", **cluster.new_spec["options"])
        assert cluster.scheduler.contact_address is None
    assert job.job_id is None
    assert "--name job7 " in job.job_script()
    assert "--nworkers 2" in job.job_script()


def test_worker_arguments_as_one_string_are_rejected():
    with pytest.raises(InputError, match=r"must be a list, such as \['--lifetime', '1h'\]"):
        build_job_options("slurm", 1, {"worker_extra_args": "--lifetime 1h"})
