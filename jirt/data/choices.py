"""The option that each subject chose on each item."""

import json
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

NO_CHOICE = -1


@dataclass(frozen=True, eq=False)
class Choices:
    codes: np.ndarray  # items by subjects: a position among the labels, or NO_CHOICE
    labels: tuple[str, ...]

    def __post_init__(self) -> None:
        self.codes.setflags(write=False)

    @classmethod
    def of(cls, codes: np.ndarray, labels: Sequence[str]) -> Self | None:
        """Store the codes compactly; None where nothing was chosen."""
        if not (codes != NO_CHOICE).any():
            return None
        return cls(codes.astype(code_type(labels)), tuple(labels))

    def take(self, items: np.ndarray, subjects: np.ndarray) -> Self | None:
        return self.of(self.codes[np.ix_(items, subjects)], self.labels)

    def packed(self) -> bytes:
        """A line of JSON with the labels, then the codes as little-endian int32, all deflated."""
        labels = json.dumps(self.labels).encode()
        return zlib.compress(labels + b"\n" + self.codes.astype("<i4").tobytes(), 1)

    @classmethod
    def unpacked(cls, raw: bytes | None, subjects: int) -> Self | None:
        if raw is None:
            return None
        labels, _, codes = zlib.decompress(raw).partition(b"\n")
        return cls.of(np.frombuffer(codes, "<i4").reshape(-1, subjects), json.loads(labels))

    def spelled(self) -> np.ndarray:
        """Items by subjects: a label, or None."""
        return np.array([*self.labels, None], object)[self.codes]


def code_type(labels: Sequence[str]) -> np.dtype:
    return np.min_scalar_type(-len(labels) - 1)


def commonest(cells: np.ndarray, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The cells with a choice, and the one made most often over each one's trials.

    Of equally frequent choices, the earliest stands.
    """
    cells, codes = (x[codes != NO_CHOICE].astype(np.int64) for x in (cells, codes))
    pairs = cells * (codes.max(initial=0) + 1) + codes
    _, first, counts = np.unique(pairs, return_index=True, return_counts=True)
    ranked = first[np.lexsort((first, -counts))]
    distinct, best = np.unique(cells[ranked], return_index=True)
    return distinct, codes[ranked[best]]
