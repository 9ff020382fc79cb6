"""Encodes and decodes the store's binary columns."""

import hashlib
import json
import struct
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic_core import from_json, to_json

# Shorter JSON gains too little from compression to pay for its time.
_COMPRESS_FROM_BYTES = 200
# Strings that nearly every result repeats are replaced with bytes that JSON never contains. Stored rows
# depend on this table, so entries may be added but never changed.
_SHORTHAND = (
    (b'"kernels":[{"name":', b"\x01"),
    (b',"spill_bytes":', b"\x02"),
    (b',"shared_bytes":', b"\x03"),
    (b',"binary_hash":', b"\x04"),
)
_CANONICAL = json.JSONEncoder(separators=(",", ":"), sort_keys=True, check_circular=False)


def pack_samples(samples_ns: Sequence[float]) -> bytes:
    return struct.pack(f"<{len(samples_ns)}d", *samples_ns)


def unpack_samples(packed: bytes) -> list[float]:
    return list(struct.unpack(f"<{len(packed) // 8}d", packed))


def stack_samples(packed: Sequence[bytes]) -> NDArray[np.float64]:
    """Unpacks the samples of results that have equally many into a matrix, with a row for each result."""
    return np.frombuffer(b"".join(packed), "<f8").astype(np.float64).reshape(len(packed), -1)


def pack_ids(ids: Sequence[int]) -> bytes:
    return struct.pack(f"<{len(ids)}i", *ids)


def unpack_ids(packed: bytes) -> list[int]:
    return list(struct.unpack(f"<{len(packed) // 4}i", packed))


def pack_fields(fields: dict[str, Any]) -> bytes:
    """Encodes a JSON object, compressed if it is long. zlib's output never starts with a brace, so the first
    byte tells the two forms apart.
    """
    plain = to_json(fields)
    for words, short in _SHORTHAND:
        plain = plain.replace(words, short)
    return plain if len(plain) < _COMPRESS_FROM_BYTES else zlib.compress(plain)


def unpack_fields(packed: bytes) -> dict[str, Any]:
    return unpack_all_fields([packed])[0]


def unpack_all_fields(packed: Sequence[bytes]) -> list[dict[str, Any]]:
    """Parses the objects as one list, which is faster than one by one."""
    plain = b"[%b]" % b",".join([each if each.startswith(b"{") else zlib.decompress(each) for each in packed])
    for words, short in _SHORTHAND:
        plain = plain.replace(short, words)
    fields: list[dict[str, Any]] = from_json(plain)
    return fields


def pack_code(listing: str) -> bytes:
    return zlib.compress(listing.encode())


def unpack_code(packed: bytes) -> str:
    return zlib.decompress(packed).decode()


def code_digest(listing: str) -> str:
    return hashlib.sha256(listing.encode()).hexdigest()[:32]


def code_digests(detail: dict[str, Any]) -> list[str]:
    """Returns the digests of the listings and the sources that a result's stored fields refer to."""
    return [
        digest
        for kernel in detail.get("kernels", ())
        for digest in (*kernel.get("code", {}).values(), kernel.get("source"))
        if digest
    ]


def content_digest(content: object) -> bytes:
    """Hashes JSON content, regardless of the order of its keys."""
    return hashlib.sha256(_CANONICAL.encode(content).encode()).digest()
