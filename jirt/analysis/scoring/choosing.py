"""An adaptive test's choice of its next item, and the chance that each item had of being asked."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from jirt.analysis.scoring.assessment import Assessment
from jirt.analysis.scoring.bank import ROUGH_DRAWS, Bank
from jirt.analysis.scoring.residuals import ResidualPrior
from jirt.support.sequences import golden_sequence

_DRAWN_SHARE = (0.25, 0.7)  # of the items, for a usual subject and for a novel one
_FEWEST_FOR_NOVELTY = 8  # answers; before that, a run of passes calls for a harder item
_MOST_CANDIDATES, _PEERS = 4096, 48
_CERTAIN = 1e9  # the pressure on an item that was not left to chance


class _Outlook(NamedTuple):
    prior: ResidualPrior
    drawn_share: float
    weights: np.ndarray  # to draw by


def spread_order(bank: Bank) -> np.ndarray:
    """Even steps along this order spread the items over the benchmarks and the difficulties."""
    levels = bank.level + np.array([-1, 0, 1, 2]) * bank.spread
    middle = np.mean([bank.predictions(bank.traits_at(x)).mean for x in levels], 0)
    return np.lexsort([-middle, bank.groups[0]])


class Chooser:
    """`pick` proposes an item, and `note` counts it as asked. A resumed test only notes.

    `pressure` is each item's chances of being drawn, summed over the turns.
    """

    def __init__(self, order: np.ndarray, costs: np.ndarray, phase: float) -> None:
        self._order, self._costs, self._phase = order, costs, phase
        self._outlook = lru_cache(1)(self._outlook_for)
        self._asked: list[int] = []
        self._due = 0.0  # how many of those should have been drawn
        self.pressure = np.zeros(len(order))

    def _outlook_for(self, found: Assessment) -> _Outlook:
        prior = found.prior(ROUGH_DRAWS, _PEERS, len(found.answers.items) < _FEWEST_FOR_NOVELTY)
        share = float(np.interp(prior.novelty, (0, 1), _DRAWN_SHARE))
        return _Outlook(prior, share, np.sqrt(prior.noise / self._costs))

    def _takes_best(self, outlook: _Outlook) -> bool:
        return bool(self._drawn().sum() >= self._due + outlook.drawn_share)

    def _drawn(self) -> np.ndarray:
        """Which of the asked items came by chance."""
        return self.pressure[self._asked] < _CERTAIN

    def pick(self, found: Assessment, allowed: np.ndarray, used: np.ndarray) -> int:
        """One of the `allowed` items, given the scores so far and the items asked or recorded."""
        if self._takes_best(outlook := self._outlook(found)):
            return self._most_telling(outlook, allowed, np.flatnonzero(used))
        steps = (outlook.weights * allowed)[self._order].cumsum()
        share = golden_sequence(self._drawn().sum(), self._phase)
        return int(self._order[np.searchsorted(steps, share * steps[-1], "right")])

    def note(self, place: int, found: Assessment, eligible: np.ndarray) -> None:
        """Count an item that `pick` gave for these scores."""
        if self._takes_best(outlook := self._outlook(found)):
            self.pressure[place] = _CERTAIN
            self._asked.append(place)
        else:
            self.note_drawn(place, outlook.weights * eligible)
        self._due += outlook.drawn_share

    def note_drawn(self, place: int, weights: np.ndarray) -> None:
        """Count an item that was drawn in proportion to these weights."""
        self.pressure += weights / weights.sum()
        self._asked.append(place)

    def _most_telling(self, outlook: _Outlook, allowed: np.ndarray, taken: np.ndarray) -> int:
        """The item that would most narrow the model's estimate of the score, for its cost."""
        candidates = self._order[allowed[self._order]]
        candidates = candidates[:: -(-len(candidates) // _MOST_CANDIDATES)]
        known, features = outlook.prior.features(taken), outlook.prior.features(candidates)
        variance = outlook.prior.noise
        cov = np.linalg.inv(np.eye(known.shape[1]) + known.T @ (known / variance[taken, None]))
        reach, spread = features.mean(0) * (len(variance) - len(taken)), features @ cov
        gain = (spread @ reach + variance[candidates]) ** 2
        gain /= variance[candidates] + (spread * features).sum(1)
        return int(candidates[np.argmax(gain / self._costs[candidates])])

    def chances(self) -> np.ndarray:
        """Each asked item's chance of being asked, as if those had been fixed; NaN for the rest."""
        chances, scale = np.full(len(self.pressure), np.nan), 1.0
        if drawn := self._drawn().sum():
            pressure = self.pressure[self.pressure < _CERTAIN]
            for _ in range(20):  # No item is asked twice, so the rest are asked more.
                scale *= drawn / -np.expm1(-scale * pressure).sum()
            chances[self._asked] = -np.expm1(-scale * self.pressure[self._asked])
        return chances
