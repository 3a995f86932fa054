"""A failure of the kernel cache costs compile time and nothing else."""

import errno
import fcntl
import os
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
from collections import namedtuple
from pathlib import Path

import numba
import numpy as np
import pytest

from pipeline.numerics import jit, kernel_cache, kernel_sources
from pipeline.numerics.hash_kernels import GOLDEN_GAMMA, mix_bits
from pipeline.numerics.jit import kernel
from pipeline.utils import digest
from tests.running import ROOT

FIRST_SPLITMIX_OUTPUT = 0xE220A8397B1DCDAF


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("PIPELINE_CACHE", str(tmp_path / "kernels"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))
    return tmp_path / "kernels"


def is_compiled_again():
    """Return whether a new dispatcher misses the cache. Its result must be correct in both cases."""
    dispatcher = kernel(mix_bits)
    assert dispatcher(GOLDEN_GAMMA) == FIRST_SPLITMIX_OUTPUT
    return not dispatcher.stats.cache_hits


def assert_miss_then_hit():
    assert is_compiled_again()
    assert not is_compiled_again()


def make_failing_call(error_number):
    def raise_error(*arguments, **options):
        raise OSError(error_number, os.strerror(error_number))

    return raise_error


def test_numba_uses_the_cache(cache_directory):
    """This fails if numba changes its private Dispatcher._cache or CompileResult."""
    assert_miss_then_hit()


def test_cache_hit_parses_no_source(cache_directory, monkeypatch):
    is_compiled_again()
    monkeypatch.setattr(kernel_cache, "hash_syntax_tree", make_failing_call(errno.EIO))
    assert not is_compiled_again()


def test_cache_needs_no_lock(cache_directory, monkeypatch):
    for name in ("flock", "lockf"):
        monkeypatch.setattr(fcntl, name, make_failing_call(errno.ENOLCK))
    is_compiled_again()
    for path in list(cache_directory.iterdir()):
        path.rename(f"{path}.{'0' * 32}.tmp")  # as a killed writer leaves it
        Path(f"{path}.lock").touch()
    for name in ("lock", ".lock"):
        (cache_directory / name).touch()
    assert_miss_then_hit()


@pytest.mark.parametrize(
    "corrupt", [lambda data: b"", lambda data: data[:-1], lambda data: data[:99] + bytes([data[99] ^ 1]) + data[100:]]
)
def test_corrupt_file_is_replaced(corrupt, cache_directory):
    is_compiled_again()
    for path in cache_directory.iterdir():
        path.write_bytes(corrupt(path.read_bytes()))
    assert_miss_then_hit()


def test_exceeded_quota_leaves_no_file(cache_directory, tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        misses = [is_compiled_again(), is_compiled_again()]
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert misses == [True, True]
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_read_only_directory_is_read_and_temporary_directory_is_written(cache_directory, monkeypatch):
    is_compiled_again()
    write_payload = kernel_cache._write_payload
    raise_read_only = make_failing_call(errno.EROFS)

    def write_elsewhere(path, payload):
        if path.parent == cache_directory:
            raise_read_only()
        write_payload(path, payload)

    monkeypatch.setattr(os, "utime", raise_read_only)
    monkeypatch.setattr(kernel_cache, "_write_payload", write_elsewhere)
    assert not is_compiled_again()
    for path in list(cache_directory.iterdir()):
        path.unlink()
    assert_miss_then_hit()
    assert not list(cache_directory.iterdir())


def test_kernel_runs_without_any_cache_directory(cache_directory, monkeypatch):
    cache_directory.touch()
    monkeypatch.setattr(tempfile, "gettempdir", make_failing_call(errno.ENOENT))
    assert [is_compiled_again(), is_compiled_again()] == [True, True]


@pytest.mark.parametrize("mode", [0o770, 0o707])
def test_directory_that_others_can_write_is_not_read(cache_directory, mode):
    is_compiled_again()
    cache_directory.chmod(mode)
    assert is_compiled_again()


@pytest.mark.parametrize("mode", [0o660, 0o606])
def test_file_that_others_can_write_is_replaced(cache_directory, mode):
    is_compiled_again()
    for path in cache_directory.iterdir():
        path.chmod(mode)
    assert_miss_then_hit()


def test_directory_of_another_user_is_not_read(cache_directory, monkeypatch):
    is_compiled_again()
    monkeypatch.setattr(os, "getuid", lambda: cache_directory.stat().st_uid + 1)
    assert is_compiled_again()


def test_cache_works_with_a_group_writable_umask(cache_directory):
    previous_umask = os.umask(0o002)
    try:
        assert_miss_then_hit()
    finally:
        os.umask(previous_umask)


def test_eviction_deletes_only_the_least_recently_used_kernels(cache_directory, monkeypatch):
    is_compiled_again()
    used_paths = list(cache_directory.iterdir())
    content = used_paths[0].read_bytes()
    unused_path = cache_directory / f"pipeline.removed.kernel-{'0' * 24}"
    foreign_path = cache_directory / "thesis.tex"
    for timestamp, path in enumerate([foreign_path, *used_paths, unused_path]):
        path.write_bytes(content)
        os.utime(path, (timestamp, timestamp))
    monkeypatch.setattr(kernel_cache, "MAX_CACHE_BYTES", len(content))
    kernel_cache._evict_old_kernels.cache_clear()
    assert not is_compiled_again()
    kernel(mix_bits)(np.uint32(1))
    assert foreign_path.exists()
    assert not unused_path.exists()
    assert not is_compiled_again()


def test_key_includes_closure_values_and_field_names(cache_directory):
    def make_adder(increment):
        def add_to_first(pair):
            return pair.first + increment

        add_to_first.__module__ = mix_bits.__module__
        return kernel(add_to_first)

    forward = namedtuple("Pair", "first second")(1, 2)
    backward = namedtuple("Pair", "second first")(1, 2)
    assert str(numba.typeof(forward)) == str(numba.typeof(backward))
    assert [make_adder(10)(forward), make_adder(20)(forward), make_adder(10)(backward)] == [11, 21, 12]


@pytest.fixture
def package_directory(tmp_path, cache_directory):
    """A package with the cache and digest modules at other depths, and a kernel that inlines a distant constant."""
    directory = tmp_path / "pipeline"
    (directory / "a" / "b").mkdir(parents=True)
    new_names = {
        digest: "pipeline.a.b.digest",
        jit: "pipeline.jit",
        kernel_cache: "pipeline.kernel_cache",
        kernel_sources: "pipeline.kernel_sources",
    }
    for module, new_name in new_names.items():
        source = Path(module.__file__).read_text("utf-8")
        for imported_module, imported_name in new_names.items():
            source = source.replace(imported_module.__name__, imported_name)
        (tmp_path / f"{new_name.replace('.', '/')}.py").write_text(source, "utf-8")
    shutil.copy(ROOT / "pipeline" / "errors.py", directory)
    sources = {
        "__init__.py": "from pipeline.a.b import digest",
        "constant.py": "STEP = 1",
        "a/absolute.py": "import os, pipeline.constant\nSTEP = pipeline.constant.STEP",
        "a/b/steps.py": "from ... import jit\nfrom .. import (\n    absolute,\n)\n"
        "@jit.inline\ndef shift(x): return x + absolute.STEP",
        "a/b/outer.py": "from pipeline.jit import kernel\nfrom .steps import shift\n"
        "@kernel\ndef outer(x): return shift(x)\ndef call(x): return outer(x)",
    }
    for name, source in sources.items():
        (directory / name).write_text(source + "\n")
    return directory


def run_python(package_directory, code):
    command = [sys.executable, "-B", "-c", code]
    return subprocess.run(command, cwd=package_directory.parent, capture_output=True, text=True, timeout=300)


def test_moved_cache_follows_code_edits_and_ignores_docstrings(package_directory):
    forked_calls = (
        "import multiprocessing\nfrom pipeline.a.b.outer import call\n"
        "with multiprocessing.get_context('fork').Pool(2) as pool: print(*pool.map(call, [0, 1, 2, 3], 1))"
    )
    assert run_python(package_directory, forked_calls).stdout == "1 2 3 4\n"

    call = "from pipeline.a.b.outer import call; print(call(0))"
    (package_directory / "constant.py").write_text('"""A docstring."""\n\nSTEP = 1  # a comment\n')
    result = run_python(package_directory, call)
    assert (result.stdout, result.stderr) == ("1\n", "")

    # This process has the old constant in memory and hashes the new source. It must not store its kernel.
    edit = "import pipeline.a.b.steps; open('pipeline/constant.py', 'w').write('STEP = 7')"
    assert run_python(package_directory, f"{edit}; {call}").stdout == "1\n"
    result = run_python(package_directory, call)
    assert result.stdout == "7\n"
    assert result.stderr.count("Compiling kernels") == 1


def test_moved_digest_covers_the_whole_package(package_directory):
    code = f"from pipeline import digest; open('pipeline/constant.py', 'w'); digest.{digest.get_code_digest.__name__}()"
    assert "files have changed" in run_python(package_directory, code).stderr


def test_kernel_modules_import_with_jit_disabled():
    code = (
        "import importlib, pkgutil, pipeline\n"
        "for module in pkgutil.walk_packages(pipeline.__path__, 'pipeline.'):\n"
        "    if module.name.endswith('kernels'): importlib.import_module(module.name)"
    )
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, env=os.environ | {"NUMBA_DISABLE_JIT": "1"}, check=True)
