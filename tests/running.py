"""Helpers that run the CLI and read result directories."""

import subprocess
import sys
import time
from functools import partial
from io import BytesIO
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.config.reader import read_config
from pipeline.evaluation.setting import Setting
from pipeline.execution.worker import ShardTask, write_shard
from pipeline.storage.shards import Shard
from pipeline.studies import STUDIES
from tests.forking import run_forked

ROOT = Path(__file__).parents[1]
COMMAND = str(Path(sys.executable).with_name("pipeline"))


def run_command(*arguments, status=0, fresh=False, **options):
    """Run the CLI and assert its exit status. With `fresh`, or any option but `cwd`, it starts a new interpreter."""
    argv = [COMMAND, *map(str, arguments)]
    if fresh or set(options) - {"cwd"}:
        process = subprocess.run(argv, capture_output=True, text=True, timeout=600, **options)
    else:
        process = run_forked(argv, 600, **options)
    assert "Traceback" not in process.stderr, process.stderr
    assert process.returncode == status, process.stderr
    return process


run_fresh_command = partial(run_command, fresh=True)  # for settings that libraries read as they are imported


def start_command(*arguments, **options):
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True, "start_new_session": True}
    return subprocess.Popen([COMMAND, *map(str, arguments)], **pipes | options)


def wait_until(condition, timeout=120):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"the condition is still false after {timeout} s"
        time.sleep(0.02)
    return result


def normalize_table(table):
    """Decode the dictionary columns, whose codes depend on the shards, and sort by address."""
    fields = [(f.name, f.type.value_type if pa.types.is_dictionary(f.type) else f.type) for f in table.schema]
    return table.cast(pa.schema(fields)).sort_by([("setting", "ascending"), ("model", "ascending")])


def read_tables(directory, filesystem=None):
    """Read every table of a local result directory with plain pyarrow."""
    tables = sorted(path for path in Path(directory).glob("[!_]*/[!_]*") if path.is_dir())
    return {f"{path.parent.name}.{path.name}": normalize_table(pq.read_table(path)) for path in tables}


def compute_shard(study, models, keep="all", limit=1000, seed=0, **values):
    """Compute one shard in this process, and return its tables and its aggregate."""
    table = {"study": study, "keep": keep, "limit": limit, "seed": seed, **values}
    experiment = read_config({"experiments": {"e": table}}).experiments["e"]
    (point,), indices = experiment.settings, models if isinstance(models, range) else range(models)
    setting = Setting(0, point.generator_values, point.study_values, seed, keep, limit, point.file_text)
    job = ShardTask(experiment.packed_study, setting, Shard("e", 0, indices.start, indices.stop), {})
    files, aggregates, written = write_shard(job, BytesIO)
    assert not written.failure, written.failure
    return {
        name: normalize_table(pq.read_table(pa.BufferReader(data.getvalue()))) for name, data in files.items()
    }, aggregates.compute_total()


def get_claim_counts(study, aggregate):
    """Return (tried, premise, hits) by claim name."""
    sums = {claim.name: aggregate.get_claim(claim.name).sums for claim in STUDIES[study].claims}
    return {name: (claim_sums["tried"], claim_sums["premise"], claim_sums["hits"]) for name, claim_sums in sums.items()}
