"""Read and write text files, which may be compressed."""

import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from fileinput import hook_compressed
from os import PathLike, fspath

from pipeline.errors import InputError, error_context
from pipeline.utils.limits import check_memory_limit

_PARSER_MEMORY_FACTOR = 10  # The bytes of memory that a parser needs for each byte of a file.
_CHUNK_BYTES = 2**20


@contextmanager
def translate_read_errors() -> Iterator[None]:
    """Convert the errors of opening, reading or decompressing a file to InputError."""
    try:
        yield
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"cannot be read ({getattr(error, 'strerror', None) or error})") from None


def read_bytes(path: str | PathLike[str]) -> bytes:
    """Return the content of a file, decompressed if its name ends in `.gz` or `.bz2`."""
    data = bytearray()
    with error_context(str(path)), translate_read_errors(), hook_compressed(fspath(path), "rb") as file:
        while chunk := file.read(_CHUNK_BYTES):  # The decompressed size is not known in advance.
            data += chunk
            check_memory_limit(_PARSER_MEMORY_FACTOR * len(data), "reading the file")
    return bytes(data)


def decode_text(data: bytes, encoding: str = "UTF-8") -> str:
    """Decode bytes, remove a byte-order mark, and normalise the line endings."""
    try:
        return io.TextIOWrapper(io.BytesIO(data), encoding).read().removeprefix("\ufeff")
    except UnicodeError as error:
        line_number = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise InputError(f"line {line_number}: this is not {encoding} text; save the file as UTF-8") from None
    except LookupError:
        raise InputError(f"line 1: the encoding {encoding!r} is unknown; save the file as UTF-8") from None


def read_text(path: str | PathLike[str]) -> str:
    """Return the text of a UTF-8 file."""
    data = read_bytes(path)
    with error_context(str(path)):
        return decode_text(data)


def write_text(path: str | PathLike[str], text: str) -> None:
    """Write a UTF-8 file, compressed if its name ends in `.gz` or `.bz2`."""
    with hook_compressed(fspath(path), "wb") as file:
        file.write(text.encode())
