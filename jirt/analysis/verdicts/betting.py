"""A confidence sequence for a mean difference, by betting (Waudby-Smith and Ramdas, 2024).

Differences lie from -1 to 1 and come in independent clusters. If their mean over items is `m`, a
cluster's sum less `m` times its size has mean 0, whatever the sizes. The capital of a bet on that
quantity is then a martingale, and by Ville's inequality it ever reaches `1 / error` with a chance
of at most `error`. The interval holds each `m` against which the capital is less.
"""

import numpy as np
from scipy.optimize import brentq

_BETS, _GREATEST_BET = 8, 0.95  # as a share of the capital, lost on the worst possible cluster
_LEAST_BET = 6.0  # over the root of the number of clusters; a smaller one could not win in time
_SIDES = np.array([1.0, -1.0])
_EDGE = 1 - 1e-9


class ConfidenceSequence:
    """The capital is split evenly over constant bets, and over the two sides.

    At most `clusters` will come, of at most `largest` items. `excludes` tests the `watched` means.
    """

    def __init__(
        self, clusters: int, largest: float, error: float, watched: tuple[float, ...] = ()
    ) -> None:
        least = min(_LEAST_BET / np.sqrt(max(clusters, 1)), _GREATEST_BET / 2)
        self._bets = np.geomspace(least, _GREATEST_BET, _BETS) / largest
        self._goal = np.log(2 * _BETS / error)
        self._watched = np.array(watched)[:, None]
        self._logs = np.zeros((len(watched), 2, _BETS))
        self._clusters = np.zeros((0, 2))  # their sums and sizes

    def __len__(self) -> int:
        return len(self._clusters)

    def _growth(self, sums: np.ndarray, sizes: np.ndarray, mean: np.ndarray) -> np.ndarray:
        """Of the log capital, on a new last axis of bets that the truth is above `mean`."""
        return np.log1p(((sums - mean * sizes) / (1 + mean))[..., None] * self._bets)

    def add(self, total: float, size: int) -> None:
        """Take the next cluster's sum of differences. A shallow copy is left as it was."""
        self._clusters = np.concatenate([self._clusters, [(total, size)]])
        self._logs = self._logs + self._growth(
            _SIDES * total, np.array(size), _SIDES * self._watched
        )

    def excludes(self) -> np.ndarray:
        """By watched mean: whether the interval lies above it, and whether below."""
        return np.logaddexp.reduce(self._logs, -1) > self._goal

    def interval(self) -> tuple[float, float]:
        if not len(self):
            return -1.0, 1.0
        distinct, counts = np.unique(self._clusters, axis=0, return_counts=True)
        sums, sizes = distinct.T

        def lower(sums: np.ndarray) -> float:
            def excess(mean: float) -> float:
                logs = counts @ self._growth(sums, sizes, np.array(mean))
                return np.logaddexp.reduce(logs) - self._goal

            return brentq(excess, -_EDGE, 1) if excess(-_EDGE) > 0 else -1.0

        return lower(sums), -lower(-sums)
