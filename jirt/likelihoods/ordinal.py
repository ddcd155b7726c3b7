"""Ordered categories: ``P(above split p) = sigmoid(logit[p])``.

Arrays have the layer first, one for each split. A category's probability is a difference of two
sigmoids, which factors into passing the split below it, failing the one above, and a term in the
gap between them that no ability touches. So each layer is a binary item with missing cells.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from jirt.arrays import Array, random, xp
from jirt.arrays.functions import at, sigmoid
from jirt.arrays.random import Key
from jirt.likelihoods.base import Likelihood
from jirt.likelihoods.binomial import Binomial, Counts


def encode(category: np.ndarray, count: int) -> np.ndarray:
    """From categories 0 to ``count - 1``, or -1 for missing: +1 passed, -1 failed, 0 neither."""
    return np.array(
        [(category == x + 1).astype(np.int8) - (category == x) for x in range(count - 1)]
    )


def middle_split(category: np.ndarray, count: int) -> int:
    """The split that divides the scores most evenly."""
    below = np.bincount(category[category >= 0], minlength=count).cumsum()
    return int(np.abs(below[:-1] - below[-1] / 2).argmin())


def gap_signs(layers: int, middle: int) -> np.ndarray:
    """The matrix that takes the gaps to each threshold less the middle one."""
    falling = -np.tri(layers, layers - 1, -1)
    return falling - falling[middle]


@dataclass(frozen=True)
class Ordinal(Likelihood):
    """Its moments and draws have one layer."""

    levels: tuple[float, ...] = ()  # each category's score, worst first; by default its number

    runs_in_numpy = True

    def decode(self, arrays: tuple[Array, ...], parameter: Array | None = None) -> Counts:
        return Binomial().decode(arrays)

    @staticmethod
    def between(cells: Counts) -> Array:
        """Whether a cell's category lies in each gap."""
        return cells.successes[:-1]

    @staticmethod
    def log_gap_term(gap: Array) -> Array:
        return xp.log(-xp.expm1(-xp.maximum(gap, 1e-6)))

    @staticmethod
    def gap_derivatives(gap: Array) -> tuple[Array, Array]:
        """The first two of `log_gap_term`, in the gap's logarithm."""
        gap = xp.clip(gap, 1e-6, 60)
        first = gap / xp.expm1(gap)
        return first, first * (1 - gap - first)

    def log_density(self, cells: Counts, logit: Array) -> Array:
        """To be summed over the first axis."""
        gaps = self.between(cells) * self.log_gap_term(logit[:-1] - logit[1:])
        return at(Binomial().log_density(cells, logit))[:-1].add(gaps)

    def derivatives(self, cells: Counts, logit: Array) -> tuple[Array, Array]:
        """Those of `log_density` apart from the gaps' term."""
        return Binomial().derivatives(cells, logit)

    def averages(self, arrays: tuple[Array, ...], *rest: Any) -> list[Array]:
        return Binomial().averages(arrays, *rest)

    def gradients(
        self, arrays: tuple[Array, ...], parameter: Array | None, logit: Array
    ) -> tuple[Array, None]:
        cells, gap = self.decode(arrays), xp.maximum(logit[:-1] - logit[1:], 1e-6)
        by_gap = self.between(cells) / xp.expm1(gap)
        return at(at(self.derivatives(cells, logit)[0])[:-1].add(by_gap))[1:].add(-by_gap), None

    def _levels(self, logit: Array) -> np.ndarray:
        return np.array(self.levels or range(len(logit) + 1), logit.dtype)

    def mean(self, logit: Array, power: int = 1) -> Array:
        levels = self._levels(logit) ** power
        steps = np.diff(levels).reshape(-1, *[1] * (logit.ndim - 1))
        return levels[0] + (steps * sigmoid(logit)).sum(0, keepdims=True)

    def variance(self, cells: Counts, logit: Array) -> Array:
        return xp.maximum(self.mean(logit, 2) - self.mean(logit) ** 2, 0)

    def sample(self, key: Key, trials: Any, logit: Array, parameter: Any = None) -> Array:
        passed = random.logistic(key, (1, *logit.shape[1:])) < logit
        return xp.asarray(self._levels(logit))[passed.sum(0, keepdims=True)]

    def information(self, logit: Array, slope: Array, parameter: Any = None) -> Array:
        """``slope**2 * sum of P(k) * (P(below k) - P(above k))**2`` (Samejima, 1969)."""
        above = xp.concatenate([xp.ones_like(logit[:1]), sigmoid(logit), xp.zeros_like(logit[:1])])
        squares = (above[:-1] - above[1:]) * (1 - above[:-1] - above[1:]) ** 2
        return slope[0] ** 2 * squares.sum(0)
