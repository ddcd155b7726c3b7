"""The probability that each item's key is wrong.

A sound item's curve rises with ability. Its parameters lie on a grid, whose weights are learnt from
all the items. A miskeyed item has a curve from that same population, for another answer.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, gammaln, log_expit

from jirt.analysis.auditing.cell_expectations import CellExpectations
from jirt.analysis.auditing.mixture import mixture, topics
from jirt.analysis.auditing.slopes import own_slopes
from jirt.data.choices import NO_CHOICE

_MOST_BINS, _MOST_VOICES = 24, 200  # More subjects than that are mostly each other's relatives.
_LUCK = (1.0, 0.5, 0.2)  # how often a wrong answer meets a wrong key
_RIVALS = 3
_CONCENTRATIONS = np.geomspace(0.02, 20, 25)


class Suspicion(NamedTuple):
    chance: np.ndarray
    sceptical: np.ndarray  # the same, where a topic's bad record counts for little
    rival: np.ndarray  # the code of the likeliest other option, or NO_CHOICE
    rival_share: np.ndarray  # of those who chose


class _Grid:
    """Curves at the abilities of a few bins of subjects."""

    def __init__(self, expectations: CellExpectations) -> None:
        level = expectations.standard_ability
        bins = min(len(level), _MOST_BINS)
        self.member = np.eye(bins, dtype=np.float32)[level.argsort().argsort() * bins // len(level)]
        centres = level @ self.member / self.member.sum(0)
        top = max(np.quantile(np.abs(expectations.trend), 0.98) * 1.25, 0.1)
        slope, intercept = np.meshgrid(
            top * np.linspace(0, 1, 10) ** 1.5, 1.5 * np.sinh(np.linspace(-2.4, 2.4, 25))
        )
        logit = np.outer(centres, slope.ravel()) + intercept.ravel()[None]
        self.ease = expit(logit).mean(0)
        self.right, self.wrong = (log_expit(x).astype(np.float32) for x in (logit, -logit))

    def counts(self, cells: np.ndarray) -> np.ndarray:
        return cells.T.astype(np.float32) @ self.member

    def log_likelihood(self, hits: np.ndarray, total: np.ndarray) -> np.ndarray:
        return hits @ self.right + (total - hits) @ self.wrong


def key_suspicion(expectations: CellExpectations, chosen: np.ndarray | None) -> Suspicion:
    """`chosen` is subjects by items: codes of options, or NO_CHOICE."""
    count = len(expectations.items)
    rivals, shares = np.full((1, count), NO_CHOICE), np.full((1, count), np.nan)
    if not expectations.counted:
        own, error = own_slopes(expectations)
        grid = np.linspace(0, np.quantile(np.abs(own), 0.98), 20)[None]
        ease = grid[0] / max(grid.max(), 1e-9)
        spread = np.hypot(error, grid[0, 1])[:, None]
        sound, *others = (-(((own[:, None] - x) / spread) ** 2) / 2 for x in (grid, -grid))
    else:
        sound, *others = _by_marks(expectations, curves := _Grid(expectations))
        ease = curves.ease
        if chosen is not None:
            rivals, shares, known, (first, *rest) = _by_choices(expectations, curves, chosen)
            sound = np.where(known[:, None], first, sound)
            others = [np.where(known[:, None], *x) for x in zip(rest, others, strict=True)]
    chance, sceptical, likeliest = mixture(sound, others, ease, topics(expectations.items))
    at = np.minimum(likeliest, len(rivals) - 1), np.arange(count)
    return Suspicion(chance, sceptical, rivals[at], shares[at])


def _discount(total: np.ndarray) -> np.ndarray:
    return np.minimum(1, _MOST_VOICES / np.maximum(total.sum(1, keepdims=True), 1))


def _by_marks(expectations: CellExpectations, grid: _Grid) -> Iterator[np.ndarray]:
    """Log likelihoods as items by grid: if sound, then for each degree of luck."""
    prior_weight = expectations.prior_weight
    hits, total = (
        grid.counts(prior_weight * np.nan_to_num(expectations.observed)),
        grid.counts(prior_weight),
    )
    hits, total = hits * _discount(total), total * _discount(total)
    yield grid.log_likelihood(hits, total)
    for luck in np.array(_LUCK, "f4"):
        marked = np.log(luck) + grid.wrong
        missed = np.log(np.exp(grid.right) + (1 - luck) * np.exp(grid.wrong))
        yield hits @ marked + (total - hits) @ missed - np.float32(np.log(len(_LUCK)))


def _by_choices(expectations: CellExpectations, grid: _Grid, chosen: np.ndarray) -> tuple:
    """The commonest wrong options, their shares, the items with choices, and log likelihoods.

    Those who miss the true answer spread over the rest by a Dirichlet-multinomial law.
    """
    right = expectations.observed > 0.5
    wrong = expectations.seen & ~right & (chosen != NO_CHOICE)
    known, count = wrong.any(0), len(expectations.items)
    subject, item = np.nonzero(wrong)
    tally = pd.DataFrame({"item": item, "code": chosen[subject, item]}).value_counts()
    item, code = (tally.index.get_level_values(k).to_numpy() for k in range(2))
    place = pd.Series(item).groupby(item).cumcount().to_numpy()
    options = max(int(place.max(initial=0)) + 1, 1)  # the wrong ones
    total = grid.counts(right | wrong)
    discount = _discount(total)
    size, keyed = tally.to_numpy() * discount[item, 0], right.sum(0) * discount[:, 0]
    misses = np.bincount(item, size, count)

    def spread(alpha: float) -> tuple[np.ndarray, np.ndarray]:
        cells = np.bincount(item, gammaln(alpha + size) - gammaln(alpha), count)
        return cells, cells - gammaln(options * alpha + misses) + gammaln(options * alpha)

    alpha = max(_CONCENTRATIONS, key=lambda x: spread(x)[1].sum())
    cells, if_sound = spread(alpha)
    found = [grid.log_likelihood(grid.counts(right) * discount, total * discount)]
    found[0] += if_sound[:, None]
    rivals, sizes = np.full((_RIVALS, count), NO_CHOICE), np.zeros((_RIVALS, count))
    near = place < _RIVALS
    rivals[place[near], item[near]], sizes[place[near], item[near]] = code[near], size[near]
    for rival, own in zip(rivals, sizes, strict=True):
        hits = grid.counts(wrong & (chosen == rival[None]))
        rest = cells - gammaln(alpha + own) + gammaln(alpha + keyed)
        rest += gammaln(options * alpha) - gammaln(options * alpha + misses - own + keyed)
        found.append(grid.log_likelihood(hits * discount, total * discount))
        found[-1] += np.where(rival == NO_CHOICE, -np.inf, rest - np.log(options))[:, None]
    return (
        rivals,
        np.where(known[None], sizes / (misses + keyed + 1e-30)[None], np.nan),
        known,
        found,
    )
