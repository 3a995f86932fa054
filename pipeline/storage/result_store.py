"""Access to a result directory on a disk or on S3. Every file is written atomically."""

import io
import os
import random
import re
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import IO, Any, NamedTuple

import fsspec
from xxhash import xxh3_64

from pipeline.errors import InputError

STAGING_DIRECTORY = "_staging"
_SUPPORTED_SCHEMES = ("file://", "s3://", "memory://")  # these can create a complete file in one step
_SCHEME = re.compile(r"[a-z][a-z0-9+.-]+(://|::)|s3:/", re.I)  # `Path` turns "s3://" into "s3:/"
_STAGING_FILE = re.compile(r"pipeline-[0-9a-f]{32}\.(draft|probe|claim-[0-9a-f]{16})")
_HADOOP_MARKER_SUFFIX = "_$folder$"
_WRITEBACK_BYTES = 2**21
_READ_BLOCK_BYTES = 2**23
_STALE_SECONDS = 24 * 3600
_LOCK_TIMEOUT_SECONDS = 10


class FileInfo(NamedTuple):
    size: int
    stamp: str  # a modification time or an ETag, which changes whenever the file is written


class ResultStore:
    """A result directory. Its methods take relative paths with forward slashes."""

    def __init__(self, url: str | os.PathLike[str]) -> None:
        text = os.fspath(url)
        match = _SCHEME.match(text)
        scheme, location = (match[0].lower(), text[match.end() :]) if match else ("file://", text)
        self.display_name = re.sub(r"://[^/]*@", "://", text)  # a password must not appear in a log or a report
        self.is_local = scheme == "file://"
        if scheme not in _SUPPORTED_SCHEMES:
            raise InputError(
                f"{self.display_name}: the URL scheme {scheme} is not supported; use a directory path or s3://BUCKET/PATH"
            )
        if not self.is_local and (not location.partition("/")[0] or self.display_name != text):
            raise InputError(f"{self.display_name}: write {scheme}BUCKET/PATH; credentials come from the environment")
        self.url = os.path.abspath(os.path.expanduser(location)) if self.is_local else scheme + location.rstrip("/")

    def __reduce__(self) -> tuple[Any, ...]:
        return ResultStore, (self.url,)

    @cached_property
    def _filesystem_and_root(self) -> tuple[Any, str]:
        if self.is_local:
            return fsspec.filesystem("file"), self.url
        try:
            return fsspec.url_to_fs(self.url, use_listings_cache=False)
        except ImportError:
            raise InputError(f"{self.display_name}: S3 needs s3fs; install the package with its extra [s3]") from None
        except ValueError as error:
            raise InputError(f"{self.display_name}: {error}") from None

    @property
    def filesystem(self) -> Any:
        """The fsspec file system."""
        return self._filesystem_and_root[0]

    def resolve_path(self, relative_path: str) -> str:
        """Return the full path, as `filesystem` expects it."""
        return f"{self._filesystem_and_root[1]}/{relative_path}"

    @contextmanager
    def convert_errors(self) -> Iterator[None]:
        """Convert storage errors to InputError. Remote storage libraries raise other exceptions than OSError."""
        try:
            yield
        except Exception as error:
            is_remote_error = not self.is_local and not type(error).__module__.startswith("pipeline")
            if isinstance(error, OSError) or is_remote_error:
                raise InputError(f"{self.display_name}: cannot be used as a result directory ({error})") from None
            raise

    def read(self, relative_path: str) -> bytes:
        return self.filesystem.cat_file(self.resolve_path(relative_path))

    def read_all(self, relative_paths: list[str]) -> list[bytes | None]:
        """Read several files, concurrently on remote storage. A file that does not exist gives None."""
        paths = [self.resolve_path(relative_path) for relative_path in relative_paths]
        contents: list[bytes | None] = [None] * len(paths)
        if self.is_local:
            for index, path in enumerate(paths):
                with suppress(FileNotFoundError), open(path, "rb", buffering=0) as file:
                    contents[index] = file.read()
        elif paths:
            for index, result in enumerate(self.filesystem.cat_ranges(paths, None, None, on_error="return")):
                if not isinstance(result, Exception):
                    contents[index] = result
                elif not isinstance(result, FileNotFoundError):
                    raise result
        return contents

    def compute_digest(self, relative_path: str) -> str:
        """Compute a file's XXH3 digest, one block at a time."""
        digest = xxh3_64()
        with self.filesystem.open(self.resolve_path(relative_path), "rb", cache_type="none") as file:
            while block := file.read(_READ_BLOCK_BYTES):
                digest.update(block)
        return digest.hexdigest()

    def list_directory(self, relative_path: str) -> dict[str, FileInfo]:
        """Map each name in a directory to its size and stamp. A directory that does not exist is empty."""
        directory = self.resolve_path(relative_path)
        entries = {}
        with suppress(FileNotFoundError):
            if self.is_local:
                for entry in os.scandir(directory):
                    with suppress(FileNotFoundError):
                        stat = entry.stat()
                        entries[entry.name] = FileInfo(stat.st_size, str(stat.st_mtime_ns))
            else:
                for details in self.filesystem.ls(directory, detail=True):
                    if not _is_directory_marker(details["name"], directory):
                        entries[details["name"].rstrip("/").rpartition("/")[2]] = _to_file_info(details)
        return entries

    @contextmanager
    def open_temporary_file(self) -> Iterator["AtomicFileWriter"]:
        """Open a temporary file, which is discarded unless it is published."""
        staging_path = self.resolve_path(_make_staging_path("draft"))
        if not self.is_local:  # an interrupted streaming upload can publish a truncated file
            yield AtomicFileWriter(self, io.BytesIO(), staging_path)
            return
        os.makedirs(self.resolve_path(STAGING_DIRECTORY), exist_ok=True)
        try:
            with open(staging_path, "wb") as file:
                yield AtomicFileWriter(self, file, staging_path)
        finally:
            with suppress(FileNotFoundError):
                os.remove(staging_path)

    def publish(self, relative_path: str, data: bytes, exclusive: bool = False) -> None:
        """Write a file atomically. If `exclusive`, raise FileExistsError instead of replacing one."""
        with self.open_temporary_file() as writer:
            writer.write(data)
            writer.publish(relative_path, exclusive)

    def check_writable(self) -> None:
        """Raise an exception unless this process can write to the directory."""
        path = _make_staging_path("probe")
        self.publish(path, b"")
        self.remove([path])

    def move(self, source: str, target: str) -> None:
        """Move a file. Raise FileNotFoundError if `source` is missing, and FileExistsError if `target` exists."""
        source_path, target_path = self.resolve_path(source), self.resolve_path(target)
        if self.filesystem.exists(target_path):
            raise FileExistsError(target_path)
        if self.is_local:
            os.makedirs(os.path.dirname(target_path), exist_ok=True)
            os.rename(source_path, target_path)
        else:  # fsspec's `mv` would treat the path as a glob pattern
            self.filesystem.cp_file(source_path, target_path)
            self.remove([source])

    def remove(self, relative_paths: list[str]) -> None:
        for relative_path in relative_paths:
            with suppress(FileNotFoundError):
                self.filesystem.rm_file(self.resolve_path(relative_path))

    def remove_stale_staging_files(self) -> None:
        """Remove old temporary files that killed workers left behind."""
        if self.is_local:
            cutoff_nanoseconds = (time.time() - _STALE_SECONDS) * 1e9
            stale = [
                name
                for name, info in self.list_directory(STAGING_DIRECTORY).items()
                if int(info.stamp) < cutoff_nanoseconds
            ]
            self.remove([f"{STAGING_DIRECTORY}/{name}" for name in stale if _STAGING_FILE.fullmatch(name)])


def _make_staging_path(suffix: str) -> str:
    return f"{STAGING_DIRECTORY}/pipeline-{uuid.uuid4().hex}.{suffix}"


def _is_directory_marker(path: str, directory: str) -> bool:
    """Return whether an object is the empty placeholder that S3 consoles and Hadoop create for a directory."""
    return path.rstrip("/") == directory.rstrip("/") or path.endswith(_HADOOP_MARKER_SUFFIX)


def _to_file_info(details: dict[str, Any]) -> FileInfo:
    stamps = (details[key] for key in ("ETag", "etag", "mtime", "created") if key in details)
    return FileInfo(details["size"], str(next(stamps, "")))


class AtomicFileWriter:
    """A writable temporary file that computes the digest of its content, and is published atomically."""

    closed = False  # pyarrow requires this attribute of a file

    def __init__(self, store: ResultStore, file: IO[bytes], staging_path: str) -> None:
        self.staging_path = staging_path
        self.digest = xxh3_64()
        self._store = store
        self._file = file
        self._unflushed_bytes = 0

    def write(self, data: bytes) -> None:
        self.digest.update(data)
        self._unflushed_bytes += self._file.write(data)
        if self._unflushed_bytes >= _WRITEBACK_BYTES and self._store.is_local and sys.platform == "linux":
            # This starts the writeback, which then overlaps with computation and shortens the wait in `fsync`.
            os.posix_fadvise(self._file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            self._unflushed_bytes = 0

    def publish(self, relative_path: str, exclusive: bool = False) -> FileInfo:
        """Move the file to its final path. If `exclusive`, raise FileExistsError instead of replacing a file."""
        target = self._store.resolve_path(relative_path)
        if isinstance(self._file, io.BytesIO):
            self._store.filesystem.pipe_file(target, self._file.getvalue(), mode="create" if exclusive else "overwrite")
            return _to_file_info(self._store.filesystem.info(target))
        self._file.flush()
        os.fsync(self._file.fileno())
        self._file.close()  # Windows cannot rename an open file
        stat = os.stat(self.staging_path)
        os.makedirs(os.path.dirname(target), exist_ok=True)
        if exclusive:
            self._create_exclusively(relative_path)
        else:
            os.replace(self.staging_path, target)
        return FileInfo(stat.st_size, str(stat.st_mtime_ns))

    def _create_exclusively(self, relative_path: str) -> None:
        target = self._store.resolve_path(relative_path)
        try:
            os.link(self.staging_path, target)
        except FileExistsError:
            raise
        except OSError:  # FAT has no hard links, and AFS has none across directories
            with _lock_path(self._store, relative_path):
                if os.path.lexists(target):
                    raise FileExistsError(target) from None
                os.replace(self.staging_path, target)


@contextmanager
def _lock_path(store: ResultStore, relative_path: str) -> Iterator[None]:
    """Exclude other writers from a path: create a lock file, and back off while another one exists.

    A lock is held for one rename. One that outlasts the timeout was left by a killed process, and is ignored.
    """
    suffix = f"claim-{xxh3_64(relative_path.encode()).hexdigest()}"
    first_seen: dict[str, float] = {}
    while True:
        lock_path = _make_staging_path(suffix)
        open(store.resolve_path(lock_path), "xb").close()
        try:
            locks = {
                f"{STAGING_DIRECTORY}/{name}"
                for name in store.list_directory(STAGING_DIRECTORY)
                if name.endswith(suffix)
            }
            now = time.monotonic()
            if all(now - first_seen.setdefault(other, now) > _LOCK_TIMEOUT_SECONDS for other in locks - {lock_path}):
                yield
                return
        finally:
            store.remove([lock_path])
        time.sleep(random.uniform(0, 0.05))
