"""The disk cache of compiled kernels. A failure of the cache costs compile time and nothing else.

A cache file holds one compiled signature. Its name is a hash of everything that the machine code depends on, and it
is written by an atomic rename. So there is no index and no lock. A file with a wrong checksum is compiled again.

Each kernel is stored under two keys. The key from the text of its sources is fast to compute, and is tried first.
The key from their syntax trees stays valid after an edit of a comment or a docstring.
"""

import getpass
import hashlib
import os
import pickle
import re
import stat
import sys
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult

from pipeline.numerics.kernel_sources import collect_sources, hash_syntax_tree, hash_text
from pipeline.utils.digest import PACKAGE_NAME, get_code_digest

MAX_CACHE_BYTES = 256 * 2**20
_CACHE_FILE_PATTERN = re.compile(rf"{PACKAGE_NAME}\..+-[0-9a-f]{{24}}(\.[0-9a-f]{{32}}\.tmp)?")
_CHECKSUM_BYTES = 32


def _is_trusted(status: os.stat_result) -> bool:
    """Return whether only the current user can write a file or directory. Cache files are unpickled and executed."""
    if not hasattr(os, "getuid"):  # Windows has no such owner and mode
        return True
    return status.st_uid == os.getuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def _get_user_directory() -> Path:
    cache_home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("PIPELINE_CACHE") or Path(cache_home, "independence-pipeline"))


def _get_temporary_directory() -> Path:
    user = os.getuid() if hasattr(os, "getuid") else getpass.getuser()
    return Path(tempfile.gettempdir(), f"independence-pipeline-{user}")


def _iter_cache_directories() -> Iterator[Path]:
    """Yield the user's cache directory and then a temporary one, if they can be created and are trusted."""
    for get_directory in (_get_user_directory, _get_temporary_directory):
        try:
            directory = get_directory()
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            status = directory.stat()
        except OSError:
            continue
        if _is_trusted(status):
            yield directory


def _list_field_names(types: Any) -> list[Any]:
    """List the fields of named tuples. They determine which item is read, but numba's type names omit them."""
    return [(getattr(item, "fields", ()), _list_field_names(getattr(item, "types", ()))) for item in types]


def _read_payload(path: Path) -> bytes | None:
    """Return the pickled kernel in a cache file, or None if the file is missing, untrusted or corrupt."""
    try:
        with path.open("rb") as file:
            if not _is_trusted(os.fstat(file.fileno())):
                return None
            checksum = file.read(_CHECKSUM_BYTES)
            payload = file.read()
    except OSError:
        return None
    if hashlib.sha256(payload).digest() != checksum:
        return None
    with suppress(OSError):
        os.utime(path)  # eviction goes by the time of last use
    return payload


def _write_payload(path: Path, payload: bytes) -> None:
    temporary_path = path.with_name(f"{path.name}.{uuid.uuid4().hex}.tmp")
    try:
        temporary_path.touch(mode=0o600)  # the umask may allow group writes
        temporary_path.write_bytes(hashlib.sha256(payload).digest() + payload)
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


@cache
def _evict_old_kernels(directory: Path) -> None:
    """Delete the least recently used files above MAX_CACHE_BYTES. This runs once in a process that compiles."""
    with suppress(OSError):  # another process is deleting files too
        statuses = {path: path.stat() for path in directory.iterdir() if _CACHE_FILE_PATTERN.fullmatch(path.name)}
        total_bytes = 0
        for path in sorted(statuses, key=lambda path: statuses[path].st_mtime, reverse=True):
            total_bytes += statuses[path].st_size
            if total_bytes > MAX_CACHE_BYTES:
                path.unlink()


class KernelCache(NullCache):
    """Replaces numba's cache, which detects edits only in the file of the decorated function."""

    def __init__(self, function: Callable[..., Any], options: object) -> None:
        self.function = function
        self.options = options
        self.sources = collect_sources(function.__module__)  # empty outside the package, where nothing is cached

    def _build_file_name(self, signature: Any, codegen: Any, hash_source: Callable[[bytes], str]) -> str:
        function = self.function
        source_digests = {name: hash_source(source) for name, source in self.sources.items()}
        closure = serialize.dumps([cell.cell_contents for cell in function.__closure__ or ()])
        code = source_digests, function.__qualname__, closure
        arguments = str(signature), _list_field_names(getattr(signature, "args", signature))
        settings = self.options, numba.config.BOUNDSCHECK, int(numba.config.OPT), codegen.magic_tuple()
        versions = numba.__version__, llvmlite.__version__, np.__version__, sys.version
        digest = hashlib.sha256(repr((code, arguments, settings, versions)).encode()).hexdigest()
        return f"{function.__module__}.{function.__name__}-{digest[:24]}"

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        if not self.sources:
            return None
        target_context.refresh()
        codegen = target_context.codegen()
        text_name = self._build_file_name(sig, codegen, hash_text)
        for directory in _iter_cache_directories():
            with suppress(Exception):  # unpickling may raise anything
                payload = _read_payload(directory / text_name)
                if payload is None:
                    payload = _read_payload(directory / self._build_file_name(sig, codegen, hash_syntax_tree))
                    if payload is None:
                        continue
                    with suppress(OSError):
                        _write_payload(directory / text_name, payload)
                return CompileResult._rebuild(target_context, *pickle.loads(payload))
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        if not self.sources or cres.library.has_dynamic_globals:  # such addresses are valid in this process only
            return
        for directory in _iter_cache_directories():
            with suppress(Exception):
                get_code_digest()  # raises after an edit, when the loaded code may be older than the hashed sources
                _evict_old_kernels(directory)
                payload = serialize.dumps(cres._reduce())
                for hash_source in (hash_text, hash_syntax_tree):
                    _write_payload(directory / self._build_file_name(sig, cres.codegen, hash_source), payload)
                return
