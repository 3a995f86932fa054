"""Atomic file operations of a result directory."""

import errno
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
from xxhash import xxh3_64

from pipeline.errors import InputError
from pipeline.storage import result_store as store_module
from pipeline.storage.cleanup import check_directory_unused
from pipeline.storage.result_store import STAGING_DIRECTORY, ResultStore
from tests.s3 import bucket  # noqa: F401


@pytest.mark.parametrize(
    "url",
    [
        "sftp://me:secret@127.0.0.1/run",
        "ftp://127.0.0.1/run",
        "simplecache::s3://bucket/run",
        "simplecache::run",
        "gs://bucket/run",
        "s3://me:secret@bucket/run",
        "s3://",
        Path("s3://bucket/run"),
    ],
)
def test_unsupported_url_is_rejected_without_leaking_its_password(url):
    with pytest.raises(InputError, match="s3://BUCKET/PATH") as caught:
        ResultStore(url)
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize("scheme", ["", "file://", "memory:/"])
def test_move_and_digest_do_not_treat_paths_as_patterns(scheme, tmp_path, monkeypatch):
    monkeypatch.setattr(store_module, "_READ_BLOCK_BYTES", 4)
    store = ResultStore(f"{scheme}{tmp_path}/run[1]")
    store.publish("a/[b]", b"several blocks")
    store.publish("a/b", b"other")
    store.move("a/[b]", "aside/a/[b]")
    assert store.compute_digest("aside/a/[b]") == xxh3_64(b"several blocks").hexdigest()
    assert list(store.list_directory("a")) == ["b"]
    with pytest.raises(FileExistsError):
        store.move("a/b", "aside/a/[b]")
    with pytest.raises(FileNotFoundError):
        store.move("a/[b]", "elsewhere")


def patch_link_to_fail(monkeypatch, error_code):
    def raise_error(source, target):
        raise OSError(error_code, os.strerror(error_code))

    monkeypatch.setattr(os, "link", raise_error)


@pytest.mark.parametrize("error_code", [None, errno.EXDEV, errno.EPERM, errno.ENOSYS])
def test_exclusive_publish_has_one_winner_with_or_without_hard_links(error_code, tmp_path, monkeypatch):
    if error_code:
        patch_link_to_fail(monkeypatch, error_code)
    store, barrier = ResultStore(tmp_path), threading.Barrier(6)

    def write_record(writer):
        barrier.wait()
        store.publish("runs/1", bytes([writer]) * 1000, exclusive=True)
        return writer

    with ThreadPoolExecutor(6) as threads:
        futures = [threads.submit(write_record, writer) for writer in range(6)]
    (winner,) = [future.result() for future in futures if not isinstance(future.exception(), FileExistsError)]
    assert store.read("runs/1") == bytes([winner]) * 1000
    assert not store.list_directory(STAGING_DIRECTORY)


def test_stale_lock_is_ignored_after_timeout(tmp_path, monkeypatch):
    patch_link_to_fail(monkeypatch, errno.EXDEV)
    monkeypatch.setattr(store_module, "_LOCK_TIMEOUT_SECONDS", 0.1)
    (tmp_path / STAGING_DIRECTORY).mkdir()
    store = ResultStore(tmp_path)
    with store_module._lock_path(store, "record"):
        store.publish("record", b"content", exclusive=True)
    assert store.read("record") == b"content"


@pytest.mark.parametrize("exclusive", [False, True])
def test_publish_closes_the_file_before_renaming_it(exclusive, tmp_path, monkeypatch):
    def replace_as_on_windows(source, target, replace=os.replace):
        assert source not in {file.path for file in psutil.Process().open_files()}
        replace(source, target)

    patch_link_to_fail(monkeypatch, errno.EPERM)
    monkeypatch.setattr(os, "replace", replace_as_on_windows)
    ResultStore(tmp_path).publish("file", b"content", exclusive)
    assert (tmp_path / "file").read_bytes() == b"content"


def test_only_stale_staging_files_of_this_package_are_removed(tmp_path):
    store = ResultStore(tmp_path)
    store.check_writable()
    with store.open_temporary_file() as abandoned, store.open_temporary_file() as fresh:
        user_files = [tmp_path / STAGING_DIRECTORY / name for name in ("notes.txt", "0" * 32, "pipeline-1.draft")]
        for path in [*user_files, Path(abandoned.staging_path)]:
            path.touch()
            os.utime(path, (0, 0))
        store.remove_stale_staging_files()
        assert set((tmp_path / STAGING_DIRECTORY).iterdir()) == {*user_files, Path(fresh.staging_path)}


@pytest.mark.cluster
def test_s3_directory_markers_are_not_files(bucket):  # noqa: F811
    store = ResultStore("s3://results/run")
    for key in ("run/", "run/e/", "run/e/models/", "run/e/statements_$folder$", "run/empty/"):
        bucket.call_s3("put_object", Bucket="results", Key=key, Body=b"")
    assert list(store.list_directory("e")) == ["models"]
    assert store.list_directory("e/models") == {}
    assert store.list_directory("empty") == {}
    check_directory_unused(store, "e")
    store.publish("e/models/notes.txt", b"")
    with pytest.raises(InputError, match=r"holds other files, such as 'models/notes\.txt'"):
        check_directory_unused(store, "e")


def test_hidden_files_do_not_make_a_directory_used(tmp_path):
    store = ResultStore(tmp_path)
    store.publish("e/.DS_Store", b"")
    check_directory_unused(store, "e")
    store.publish("e/notes.txt", b"")
    with pytest.raises(InputError, match=r"such as 'notes\.txt'"):
        check_directory_unused(store, "e")
