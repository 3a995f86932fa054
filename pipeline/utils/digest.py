"""A digest of the package's source code, as this process loaded it."""

import hashlib
import os
import sys
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from pipeline.errors import RunFailed

# Derived from the top-level package, so that this module works at any depth in it.
PACKAGE_NAME = __name__.partition(".")[0]
PACKAGE_DIRECTORY = Path(sys.modules[PACKAGE_NAME].__path__[0])


class _FileStatus(NamedTuple):
    path: str
    size: int
    modification_time: int
    change_time: int


def _compute_current_digest() -> str:
    statuses = []
    for directory, _, names in os.walk(PACKAGE_DIRECTORY):
        for path in (os.path.join(directory, name) for name in names if name.endswith(".py")):
            status = os.stat(path)
            statuses.append(_FileStatus(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    return _hash_files(tuple(sorted(statuses)))


@lru_cache(maxsize=1)
def _hash_files(statuses: tuple[_FileStatus, ...]) -> str:
    """Hash the contents of the files. They are read again only when a status changes."""
    contents = b"".join(Path(status.path).read_bytes() for status in statuses)
    return hashlib.sha256(contents).hexdigest()[:16]


LOADED_DIGEST = _compute_current_digest()  # the package imports this module before any other


def get_code_digest() -> str:
    """Return the digest of the loaded code, or raise `RunFailed` if a source file has changed since.

    Modules load on first use, so after a change this process may run a mix of old and new code.
    """
    if _compute_current_digest() != LOADED_DIGEST:
        raise RunFailed("the package's files have changed since this process loaded them; restart it")
    return LOADED_DIGEST
