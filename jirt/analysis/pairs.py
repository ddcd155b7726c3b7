"""Which subjects can be told apart, from draws of their abilities."""

from functools import cached_property

import numpy as np

from jirt.posterior.intervals import interval
from jirt.support.progress import stage

ADJUSTMENTS = ("bonferroni", "holm", "fdr")

_BLOCK = 256  # subjects compared with one other at a time


class Pairs:
    """Comparisons among subjects. Nothing of size subjects by subjects is made until asked for."""

    def __init__(self, ability: np.ndarray, prob: float, adjust: str | None) -> None:
        """`ability` is subjects by draws."""
        self.ability, self.prob, self.adjust = np.ascontiguousarray(ability), prob, adjust

    def among(self, subjects: slice) -> "Pairs":
        """Some of the subjects, held to the same adjustment as all."""
        part = Pairs(self.ability[subjects], self.prob, self.adjust)
        if self.adjust is not None:
            part._threshold = self._threshold
        return part

    def _compare(self, subject: int, others: slice) -> tuple[np.ndarray, np.ndarray]:
        """P(subject above each other), and whether the two are distinguishable."""
        own, rest = self.ability[subject], self.ability[others]
        draws = len(own)
        above, below = ((own > rest).sum(1, np.int32), (own < rest).sum(1, np.int32))
        # Counting draws settles whether the interval excludes 0, unless an end is interpolated
        # between draws on either side of it.
        contrary, edge = draws - np.maximum(above, below), int((draws - 1) * (1 - self.prob) / 2)
        apart = contrary <= edge
        if (close := contrary == edge + 1).any():
            lower, upper = interval((own.astype(float) - rest[close]).T, self.prob)
            apart[close] = (lower > 0) | (upper < 0)
        if self.adjust is not None:
            apart &= self._p_values(subject, others) <= self._threshold
        return (draws + above - below) / (2 * draws), apart

    def _p_values(self, subject: int, others: slice) -> np.ndarray:
        """Two-sided Gaussian tail areas: the draws do not reach as far as an adjustment does."""
        from scipy.special import ndtr

        gaps = self.ability[subject] - self.ability[others]
        z = np.abs(gaps.mean(1)) / np.maximum(gaps.std(1, ddof=1), 1e-30)
        return 2 * ndtr(-z.astype(float))

    @cached_property
    def _threshold(self) -> float:
        """The largest tail area that passes the adjustment."""
        subjects, level = len(self.ability), 1 - self.prob
        pairs = subjects * (subjects - 1) // 2
        if self.adjust == "bonferroni":
            return level / pairs
        areas = np.sort(np.concatenate([self._p_values(i, slice(i)) for i in range(1, subjects)]))
        order = np.arange(pairs)
        if self.adjust == "holm":
            passing = np.logical_and.accumulate(areas <= level / (pairs - order))
        else:
            passing = areas <= level * (order + 1) / pairs
        return float(areas[passing].max(initial=-1.0))

    @cached_property
    def tables(self) -> tuple[np.ndarray, np.ndarray]:
        """P(row above column), and whether the two are distinguishable."""
        subjects = len(self.ability)
        superiority = np.full((subjects, subjects), 0.5)
        apart = np.zeros((subjects, subjects), bool)
        starts = range(0, subjects, _BLOCK)
        with stage("Comparing every pair", len(starts)) as advance:
            for start in starts:
                for row in range(start + 1, subjects):
                    block = slice(start, min(start + _BLOCK, row))
                    superiority[row, block], apart[row, block] = self._compare(row, block)
                    superiority[block, row] = 1 - superiority[row, block]
                advance()
        return superiority, apart | apart.T

    def tiers(self) -> np.ndarray:
        """Going down, a new tier starts at the first subject distinguishable from the leader."""
        leads = np.zeros(len(self.ability), int)
        leader, start = 0, 1
        while start < len(leads):
            apart = self._compare(leader, slice(start, start + _BLOCK))[1]
            if apart.any():
                leader = start + int(apart.argmax())
                leads[leader], start = 1, leader + 1
            else:
                start += _BLOCK
        return 1 + leads.cumsum()
