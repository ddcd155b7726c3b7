"""Which subjects can be told apart: by ability, by expected score, or by both."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from jirt.analysis.expected_scores import ExpectedScores
from jirt.analysis.verdicts.means import Gap
from jirt.posterior.intervals import interval
from jirt.support.progress import stage

ADJUSTMENTS = ("bonferroni", "holm", "fdr")
CRITERIA = ("both", "ability", "score")

_BLOCK = 256  # subjects compared with one other at a time


class _Verdicts(NamedTuple):
    """On one subject against each of some others."""

    superiority: np.ndarray
    apart: np.ndarray
    p_value: np.ndarray | None  # two-sided, for an adjustment


class Pairs:
    """Comparisons among subjects. Nothing of size subjects by subjects is made until asked for."""

    def __init__(
        self,
        ability: np.ndarray,
        scores: ExpectedScores | None,
        by: str,
        prob: float,
        adjust: str | None,
    ) -> None:
        """`ability` is subjects by draws."""
        self.ability, self.scores = np.ascontiguousarray(ability), scores
        self.by, self.prob, self.adjust = by, prob, adjust

    def among(self, subjects: slice | np.ndarray, by: str | None = None) -> "Pairs":
        """Some of the subjects, held to the same adjustment as all."""
        scores = self.scores and self.scores.take(subjects)
        part = Pairs(self.ability[subjects], scores, by or self.by, self.prob, self.adjust)
        if self.adjust is not None:
            part._threshold = self._threshold
        return part

    @cached_property
    def scored(self) -> np.ndarray:
        assert self.scores is not None
        return self.scores.rows.answered > 0

    def score_gap(self, first: int, second: int) -> Gap:
        """The first's expected score less the second's, on the scores' own scale."""
        assert self.scores is not None
        (mean,), (sd,), df = self.scores.gap(first, slice(second, second + 1))
        span = float(np.diff(self.scores.scale.restore(np.arange(2.0)))[0])
        return Gap(mean * span, sd * abs(span), df)

    @cached_property
    def _extremes(self) -> tuple[np.ndarray, np.ndarray]:
        return self.ability.min(1), self.ability.max(1)

    def _by_ability(self, subject: int, others: slice) -> _Verdicts:
        own, rest = self.ability[subject], self.ability[others]
        draws = len(own)
        # In a large field, the draws of most pairs do not even overlap.
        least, most = self._extremes
        above, below = (
            draws * (least[subject] > most[others]),
            draws * (most[subject] < least[others]),
        )
        mixed = rest[overlap := above + below == 0]
        for counts, wins in ((above, own > mixed), (below, own < mixed)):
            counts[overlap] = np.bitwise_count(np.packbits(wins, 1)).sum(1)
        # Counting draws settles whether the interval excludes 0, unless an end is interpolated
        # between draws on either side of it.
        contrary, edge = draws - np.maximum(above, below), int((draws - 1) * (1 - self.prob) / 2)
        apart = contrary <= edge
        if (close := contrary == edge + 1).any():
            lower, upper = interval((own.astype(float) - rest[close]).T, self.prob)
            apart[close] = (lower > 0) | (upper < 0)
        p_value = None
        if self.adjust is not None:  # Gaussian, since the draws do not reach that far.
            gaps = own - rest
            z = np.abs(gaps.mean(1)) / np.maximum(gaps.std(1, ddof=1), 1e-30)
            p_value = 2 * ndtr(-z.astype(float))
        return _Verdicts((draws + above - below) / (2 * draws), apart, p_value)

    def _by_score(self, subject: int, others: slice) -> _Verdicts:
        assert self.scores is not None
        gap = self.scores.gap(subject, others)
        lower, upper = gap.interval(self.prob)
        above = gap.above if self.by == "score" else (1 + np.sign(gap.mean)) / 2
        return _Verdicts(above, (lower > 0) | (upper < 0), gap.p_value if self.adjust else None)

    def _unadjusted(self, subject: int, others: slice) -> _Verdicts:
        if self.by != "both":
            return (self._by_score if self.by == "score" else self._by_ability)(subject, others)
        ability, score = self._by_ability(subject, others), self._by_score(subject, others)
        alike = (ability.superiority > 0.5) == (score.superiority > 0.5)
        # A subject with votes alone has no score but the one that its ability implies.
        scored = self.scored[subject] & self.scored[others]
        apart, p_value = ability.apart & (~scored | (score.apart & alike)), ability.p_value
        if p_value is not None and score.p_value is not None:
            p_value = np.maximum(p_value, scored * np.where(alike, score.p_value, 1))
        return _Verdicts(ability.superiority, apart, p_value)

    def compare(self, subject: int, others: slice) -> tuple[np.ndarray, np.ndarray]:
        """P(subject above each other), and whether the two are distinguishable."""
        superiority, apart, p_value = self._unadjusted(subject, others)
        return superiority, apart if p_value is None else apart & (p_value <= self._threshold)

    @cached_property
    def _threshold(self) -> float:
        """The largest tail area that passes the adjustment."""
        subjects, level = len(self.ability), 1 - self.prob
        pairs = subjects * (subjects - 1) // 2
        if self.adjust == "bonferroni":
            return level / pairs
        each = [self._unadjusted(k, slice(k)).p_value for k in range(1, subjects)]
        areas, order = np.sort(np.hstack([x for x in each if x is not None])), np.arange(pairs)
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
                    superiority[row, block], apart[row, block] = self.compare(row, block)
                    superiority[block, row] = 1 - superiority[row, block]
                advance()
        return superiority, apart | apart.T

    def tiers(self) -> np.ndarray:
        """Going down, a new tier starts at the first subject distinguishable from the leader."""
        leads = np.zeros(len(self.ability), int)
        leader, start = 0, 1
        while start < len(leads):
            apart = self.compare(leader, slice(start, start + _BLOCK))[1]
            if apart.any():
                leader = start + int(apart.argmax())
                leads[leader], start = 1, leader + 1
            else:
                start += _BLOCK
        return 1 + leads.cumsum()
