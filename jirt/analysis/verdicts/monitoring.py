"""A paired comparison that is judged after each cluster, in a random order fixed beforehand.

Part of the error rate goes to a confidence sequence, which may stop the comparison at any time.
The rest goes to the ordinary test of `versus`, made once, if the planned items are all run.
"""

from collections.abc import Collection
from copy import copy
from typing import NamedTuple

import numpy as np
import pandas as pd

from jirt.analysis.verdicts.betting import ConfidenceSequence
from jirt.analysis.verdicts.means import paired
from jirt.analysis.verdicts.pairing import BETTER, EQUIVALENT, UNDECIDED, WORSE, verdict_of
from jirt.data.sampling import Sampling

_EARLY_SHARE = 0.4  # of the error rate
_LOOK_GROWTH = 1.01  # The width takes long to find, so it is looked at as the clusters grow so.
_ANYTHING = (-np.inf, np.inf)


class Schedule(NamedTuple):
    """The items to ask, in order and cluster by cluster."""

    items: np.ndarray
    sampling: Sampling  # of all the items, planned or not
    largest: int  # the most items that a cluster could have had

    @classmethod
    def random(
        cls, ids: pd.Index, sampling: Sampling, allowed: np.ndarray, seed: int
    ) -> "Schedule":
        """The order depends on the ids and their clusters, and not on how they are listed."""
        by_id, rng = np.argsort(ids), np.random.default_rng([seed, 1])
        cluster = pd.factorize(sampling.cluster[by_id])[0]
        order = by_id[np.lexsort([rng.random(len(ids)), rng.permutation(len(ids))[cluster]])]
        largest = np.bincount(sampling.cluster[allowed]).max(initial=1)
        return cls(order[allowed[order]], sampling, int(largest))

    @property
    def ends(self) -> np.ndarray:
        """How many items there are up to the end of each cluster."""
        return 1 + np.flatnonzero(np.diff(self.sampling.cluster[self.items], append=-1))

    def within(self, budget: float | None, costs: np.ndarray) -> "Schedule":
        """The first whole clusters that the budget buys; if none, a part of the first."""
        count = (costs[self.items].cumsum() <= (budget or np.inf) + 1e-9).sum()
        if count == len(self.items):
            return self
        whole = self.ends[self.ends <= count]
        # Each benchmark's share of the items is now left to chance, so they are not strata.
        pooled = Sampling(self.sampling.cluster, np.zeros_like(self.sampling.stratum))
        return Schedule(self.items[: whole[-1] if len(whole) else count], pooled, self.largest)

    def among(self, members: np.ndarray) -> "Schedule":
        items = self.items[members[self.items]]
        largest = min(np.bincount(self.sampling.cluster[members]).max(), self.largest)
        return Schedule(items, self.sampling, int(largest))


class Monitor:
    """Takes the candidate's gains, as shares of the scale, in any order; judges them as scheduled.

    So the verdict does not depend on which items finish first. After a verdict, nothing changes.
    Gains without bounds allow no early verdict, so the last test has the whole error rate.
    """

    def __init__(
        self,
        schedule: Schedule,
        margin: float,
        prob: float,
        precision: float | None = None,
        is_bounded: bool = True,
    ) -> None:
        self.schedule, self.verdict, self.is_precise = schedule, UNDECIDED, False
        self._margin, self._precision, self._ends = margin, precision, schedule.ends
        early = _EARLY_SHARE * (1 - prob)
        self._sequence = ConfidenceSequence(
            len(self._ends), schedule.largest, early, (-margin, 0, margin)
        )
        self._final_prob, self._bound = (prob + early, 1.0) if is_bounded else (prob, np.inf)
        self._final: tuple[float, float] | None = None
        self._gains: dict[int, float] = {}
        self._received = self._clusters = self._offered = 0
        self._next_look = 1.0

    def upcoming(self, unused: np.ndarray) -> int | None:
        """The first scheduled item that is still unused."""
        items = self.schedule.items
        while self._offered < len(items) and not unused[items[self._offered]]:
            self._offered += 1
        return int(items[self._offered]) if self._offered < len(items) else None

    def add(self, item: int, gain: float) -> None:
        """NaN skips the item."""
        self._gains[item] = min(max(gain, -self._bound), self._bound)  # It may be rounded.
        items = self.schedule.items
        while (
            self.verdict == UNDECIDED
            and self._received < len(items)
            and items[self._received] in self._gains
        ):
            self._received += 1
            if self._received == len(items):
                self._finish()
            elif self._received == self._ends[self._clusters] and self._bound < np.inf:
                self._look()

    def skipping(self, items: Collection[int]) -> "Monitor":
        """How it would stand if these items had no score."""
        if not items:
            return self
        other = copy(self)
        other._gains, other._sequence = dict(self._gains), copy(self._sequence)
        for item in items:
            other.add(item, np.nan)
        return other

    def _scored(self, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        gains = np.array([self._gains[x] for x in items.tolist()])
        return items[~np.isnan(gains)], gains[~np.isnan(gains)]

    def _look(self) -> None:
        start = self._ends[self._clusters - 1] if self._clusters else 0
        self._clusters += 1
        if not len(gains := self._scored(self.schedule.items[start : self._received])[1]):
            return
        self._sequence.add(gains.sum(), len(gains))
        above, below = self._sequence.excludes().T
        if above[0] and below[2]:
            self.verdict = EQUIVALENT
        elif above[1] or below[1]:
            self.verdict = BETTER if above[1] else WORSE
        elif self._precision and not self.is_precise and len(self._sequence) >= self._next_look:
            self._next_look = len(self._sequence) * _LOOK_GROWTH
            self.is_precise = bool(np.ptp(self.interval()) <= 2 * self._precision)

    def _finish(self) -> None:
        items, gains = self._scored(self.schedule.items)
        if len(np.unique(self.schedule.sampling.cluster[items])) > 1:
            gap = paired(gains, self.schedule.sampling.take(items), max(np.abs(gains).max(), 1))
            lower, upper = np.clip(
                gap.interval(self._final_prob), -self._bound, self._bound
            ).tolist()
            self._final, self.verdict = (lower, upper), verdict_of(lower, upper, self._margin)

    def interval(self) -> tuple[float, float]:
        """Of the mean gain on items like these."""
        return self._final or (self._sequence.interval() if self._bound < np.inf else _ANYTHING)

    def within_group(self, members: np.ndarray, prob: float) -> "Monitor":
        """The same comparison on some of the items, with the scores that have come."""
        group = Monitor(self.schedule.among(members), self._margin, prob)
        for item, gain in self._gains.items():
            group.add(item, gain)
        return group
