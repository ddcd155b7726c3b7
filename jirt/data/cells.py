"""Compact storage of a response matrix."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

import numpy as np

from jirt.data.scores import is_signed


def not_counts(totals: np.ndarray, trials: np.ndarray) -> np.ndarray:
    """Where a sum of scores cannot be a number of successes."""
    return (totals < 0) | (totals > trials) | (totals != totals.round())


def _count_down(mask: np.ndarray) -> np.ndarray:
    """Count each column, in blocks whose counts fit a byte: widening every cell is much slower."""
    blocks = np.split(mask.view(np.uint8), range(255, len(mask), 255))
    return np.array([block.sum(0, np.uint8) for block in blocks], np.int64).sum(axis=0)


def _smallest_unsigned(counts: np.ndarray) -> np.ndarray:
    return counts.astype(np.min_scalar_type(int(counts.max(initial=0))))


@dataclass(frozen=True, eq=False)
class Cells:
    """Read-only arrays of items by subjects, in the smallest of three layouts.

    binary
        `values` is int8: +1 right, -1 wrong, 0 missing. `repeats` is None.
    counts
        `values` holds successes and `repeats` trials, both unsigned; 0 trials is missing.
    continuous
        As counts, but `values` holds each cell's sum of scores as float64.
    """

    values: np.ndarray
    repeats: np.ndarray | None = None

    def __post_init__(self) -> None:
        for array in self.arrays:
            array.setflags(write=False)

    @classmethod
    def from_scores(cls, scores: np.ndarray) -> Self:
        """Store one score a cell, with NaN for missing."""
        seen, right = scores == scores, scores == 1
        binary = np.count_nonzero(seen) == np.count_nonzero(right | (scores == 0))
        if binary or is_signed(scores):
            return cls(np.ascontiguousarray(2 * right.view(np.int8) - seen.view(np.int8)))
        return cls.from_totals(np.where(seen, scores, 0), seen)

    @classmethod
    def from_totals(cls, totals: np.ndarray, trials: np.ndarray) -> Self:
        """Store each cell's sum of scores and its number of trials."""
        totals, trials = np.ascontiguousarray(totals), np.ascontiguousarray(trials)
        if not_counts(totals, trials).any():
            return cls(totals.astype(np.float64), _smallest_unsigned(trials))
        if trials.max(initial=0) <= 1:
            return cls(2 * totals.astype(np.int8) - trials.astype(np.int8))
        return cls(_smallest_unsigned(totals), _smallest_unsigned(trials))

    @classmethod
    def from_rows(
        cls, cells: np.ndarray, totals: np.ndarray, trials: np.ndarray, shape: tuple[int, int]
    ) -> Self:
        """Add up rows, each of which names its cell by a flat position."""
        if trials.dtype == bool:
            right = totals == 1
            signs = np.zeros(shape[0] * shape[1], np.int8)
            signs[cells] = 2 * right.view(np.int8) - trials.view(np.int8)
            if np.count_nonzero(signs) == np.count_nonzero(trials):  # No cell repeats.
                if np.count_nonzero(right) == np.count_nonzero(totals != 0):
                    return cls(signs.reshape(shape))
                values = np.zeros(signs.size)
                values[cells] = totals
                return cls(values.reshape(shape), (signs != 0).view(np.uint8).reshape(shape))
        sums = (np.bincount(cells, x, shape[0] * shape[1]).reshape(shape) for x in (totals, trials))
        return cls.from_totals(*sums)

    @property
    def kind(self) -> Literal["binary", "counts", "continuous"]:
        if self.repeats is None:
            return "binary"
        return "continuous" if self.values.dtype.kind == "f" else "counts"

    @property
    def arrays(self) -> tuple[np.ndarray, ...]:
        return (self.values,) if self.repeats is None else (self.values, self.repeats)

    @property
    def observed(self) -> np.ndarray:
        return self.arrays[-1] != 0

    @property
    def totals(self) -> np.ndarray:
        return (self.values > 0).view(np.uint8) if self.repeats is None else self.values

    @property
    def trials(self) -> np.ndarray:
        return self.observed.view(np.uint8) if self.repeats is None else self.repeats

    def scores(self) -> np.ndarray:
        """Each cell's mean score, NaN where it is missing."""
        with np.errstate(invalid="ignore"):
            return self.totals / self.trials

    def subject_scores(self) -> np.ndarray:
        """Each subject's mean score over its observed cells, NaN where there are none."""
        binary = self.repeats is None
        total = _count_down(self.values > 0) if binary else np.nansum(self.scores(), axis=0)
        with np.errstate(invalid="ignore"):
            return total / _count_down(self.observed)

    @cached_property
    def varied_items(self) -> np.ndarray:
        """Which items have answers that differ, and so can tell subjects apart."""
        if self.repeats is None:
            varied = (self.values.max(axis=1) > 0) & (self.values.min(axis=1) < 0)
        else:
            scores = self.scores()
            varied = np.fmax.reduce(scores, axis=1) > np.fmin.reduce(scores, axis=1)
        varied.setflags(write=False)
        return varied

    def take(self, items: np.ndarray, subjects: np.ndarray) -> Self:
        block = np.ix_(items, subjects)
        if self.repeats is None:
            return type(self)(self.values[block])
        return self.from_totals(self.values[block], self.repeats[block])
