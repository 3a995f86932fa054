import os
import signal
import threading

import pytest

import pipeline
from pipeline.errors import PipelineError
from pipeline.results.query import execute_query
from pipeline.storage.result_store import ResultStore
from tests.s3 import bucket as bucket


def fetch_rows(url, sql):
    with execute_query(pipeline.open_results(url), sql) as (_, rows):
        return list(rows)


@pytest.fixture(scope="module")
def root(run, tmp_path_factory):
    root = tmp_path_factory.mktemp("query")
    for name, models in {"small": 3, "large": 5}.items():
        run({"experiments": {"e": {"study": "bayes-ball", "nodes": 3, "models": models}}}, root / name)
    return root


def copy_directory(source, url):
    for path in source.rglob("*"):
        if path.is_file():
            ResultStore(url).publish(path.relative_to(source).as_posix(), path.read_bytes())


def check_glob_characters(source, target):
    copy_directory(source / "large", f"{target}/run1")
    for name in ("run[1]", "run?", "run*"):
        copy_directory(source / "small", f"{target}/{name}")
        assert fetch_rows(f"{target}/{name}", "SELECT count(*), max(model) FROM e.models") == [(3, 2)]


@pytest.mark.parametrize("scheme", ["", "memory:/"])
def test_directory_name_is_not_a_glob_pattern(scheme, root, tmp_path):
    check_glob_characters(root, f"{scheme}{tmp_path}")


@pytest.mark.cluster
def test_s3_directory_name_is_not_a_glob_pattern(root, bucket):
    check_glob_characters(root, "s3://results")


def test_only_referenced_tables_are_verified(root, tmp_path):
    copy_directory(root / "small", tmp_path)
    file = next(tmp_path.glob("e/statements/*"))
    data = bytearray(file.read_bytes())
    data[40] ^= 1
    file.write_bytes(data)
    assert fetch_rows(tmp_path, "SELECT count(*) FROM e.models") == [(3,)]
    for sql in ("FROM e.statements", "USE e; FROM statements"):
        with pytest.raises(PipelineError, match="corrupt"):
            fetch_rows(tmp_path, sql)


def test_query_on_an_experiment_without_rows_names_the_cause(root, tmp_path):
    copy_directory(root / "small", tmp_path)
    for path in tmp_path.glob("e/*/*"):
        path.unlink()
    with pytest.raises(PipelineError, match="'e' has no rows yet") as error:
        fetch_rows(tmp_path, "FROM e.models")
    assert "The tables are" not in str(error.value)


def test_query_on_an_empty_table_returns_no_rows(run, tmp_path):
    run({"experiments": {"e": {"study": "bayes-ball", "nodes": 1, "models": 2}}}, tmp_path)
    assert fetch_rows(tmp_path, "FROM e.statements") == []


def test_ctrl_c_in_a_query_raises_keyboard_interrupt(root):
    timer = threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT])
    results = pipeline.open_results(root / "small")
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            with execute_query(results, "SELECT sum(hash(range)) FROM range(100_000_000_000)"):
                pass
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, previous_handler)
