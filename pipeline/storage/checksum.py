"""Checksums of stored JSON records: run records, shard metadata and cached conjecture outcomes."""

import json
from collections.abc import Mapping
from typing import Any

from xxhash import xxh3_64_hexdigest

Record = dict[str, Any]
CHECKSUM_KEY = "seal"  # fixed by the result format
_CHECKSUM_PREFIX = f', "{CHECKSUM_KEY}"'.encode()


def compute_checksum(content: bytes) -> str:
    return xxh3_64_hexdigest(content)


def has_valid_checksum(record: Mapping[str, Any], content: bytes) -> bool:
    """Return whether the checksum in `record` is that of `content`, the bytes that it protects."""
    return record.get(CHECKSUM_KEY) == compute_checksum(content)


def encode_record(record: Mapping[str, Any]) -> bytes:
    """Serialize a non-empty record as JSON whose last entry is a checksum of all preceding bytes.

    >>> decode_record(encode_record({"count": 3}))["count"]
    3
    """
    content = json.dumps(record).encode().removesuffix(b"}")
    return content + _CHECKSUM_PREFIX + f': "{compute_checksum(content)}"}}'.encode()


def decode_record(data: bytes, require_checksum: bool = True) -> Record:
    """Parse the output of `encode_record`. Raise ValueError if the data is corrupt."""
    record = json.loads(data)
    if not isinstance(record, dict):
        raise ValueError("the record is not a JSON object")
    must_verify = require_checksum or CHECKSUM_KEY in record
    if must_verify and not has_valid_checksum(record, data.rpartition(_CHECKSUM_PREFIX)[0]):
        raise ValueError("the checksum is missing or does not match")
    return record
