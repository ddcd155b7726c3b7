"""A hash of each item's question, to notice an id that has come to mean another."""

import hashlib
import zlib

import numpy as np

_BITS = 56  # of the question; those above tell the source, and 0 is an unknown question


def digest_of(*question: object) -> int:
    """The same in every process, since saved fits keep it. It is never 0."""
    return int.from_bytes(hashlib.sha256(ascii(question).encode()).digest()[: _BITS // 8]) or 1


def from_source(source: str, digests: list[int]) -> np.ndarray:
    """Each tool records a question in its own way, so only hashes from one can be compared."""
    mark = zlib.crc32(source.encode()) % 127 << _BITS
    return np.array([x and mark | x % 2**_BITS for x in digests], np.int64)


def differ(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    comparable = (ours != 0) & (theirs != 0) & (ours >> _BITS == theirs >> _BITS)
    return comparable & (ours != theirs)


def are_from(source: str, digests: np.ndarray) -> np.ndarray:
    return (digests != 0) & (digests >> _BITS == from_source(source, [1])[0] >> _BITS)
