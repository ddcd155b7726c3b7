"""The probabilities with which `select` draws items, and the sums that the draw keeps."""

from collections.abc import Callable

import numpy as np

from jirt.analysis.scoring.bank import Bank
from jirt.analysis.scoring.locating import Belief
from jirt.analysis.scoring.residuals import ResidualPrior

_TYPICAL, _STRONGER = 8, (0.5, 1.5)  # levels among the fitted subjects; SDs above the strongest
_STRONGER_SHARE, _WEAKEST_SHARE = 0.08, 0.04
_DESIGN_SHARE = 0.3  # the weight of the design's variance, which keeps every item possible
_PEERS, _STEPS, _ROWS, _MOST_COLUMNS = 40, 25, 2048, 24


class Balancer:
    """Minimises the variance of the score, averaged over subjects of several abilities."""

    def __init__(self, bank: Bank) -> None:
        fitted, none = bank.calibrated, np.zeros(0, int)
        levels = [
            *np.quantile(fitted, (np.arange(_TYPICAL) + 0.5) / _TYPICAL),
            fitted.min(),
            *(fitted.max() + bank.spread * np.array(_STRONGER)),
        ]
        shares = [(1 - _STRONGER_SHARE - _WEAKEST_SHARE) / _TYPICAL] * _TYPICAL + [_WEAKEST_SHARE]
        self._shares = np.array(shares + [_STRONGER_SHARE / len(_STRONGER)] * len(_STRONGER))
        self._priors = []
        for level in levels:
            traits = bank.traits_at(level)
            belief = Belief(traits[None], np.ones(1), np.array([level]), 0.15 * bank.spread)
            prior = ResidualPrior(bank, belief, bank.predictions(traits), none, none, _PEERS)
            self._priors.append((prior.features().astype(np.float32), prior.noise))

    def _leverages(self, chances: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
        """By level: the weight that each answer would have in the total, and a Cholesky factor."""
        rows, left, weights, factors = _sample(chances), (1 - chances).astype(np.float32), [], []
        for features, noise in self._priors:
            own = features[rows[0]] * np.sqrt(rows[1] / noise[rows[0]])[:, None]
            precision = np.eye(own.shape[1]) + own.T @ own
            reach = np.linalg.solve(precision, left @ features).astype(np.float32)
            weights.append(1 + features @ reach / noise)
            factors.append(np.linalg.cholesky(precision))
        return np.array(weights), factors

    def plan(
        self, scaled: Callable[[np.ndarray], np.ndarray], costs: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Weights to draw by, which `scaled` turns into probabilities; and the columns to keep.

        This is the multiplicative algorithm of optimal design, from Neyman's allocation.
        """
        noise = np.array([x[1] for x in self._priors]) * self._shares[:, None]
        chances = scaled(np.sqrt(noise.sum(0) / costs))
        for _ in range(_STEPS):
            gain = noise * ((self._leverages(chances)[0] * chances) ** 2 + _DESIGN_SHARE)
            chances = scaled(values := np.sqrt(gain.sum(0) / costs))
        return values, self._columns(chances)

    def _columns(self, chances: np.ndarray) -> np.ndarray:
        """The directions in which a draw's chance imbalance would cost most."""
        (rows, counts), (weights, factors) = _sample(chances), self._leverages(chances)
        parts = [
            (features, np.sqrt(share) * weight[:, None], np.linalg.inv(factor).T)
            for (features, _), share, weight, factor in zip(
                self._priors, self._shares, weights, factors, strict=True
            )
        ]
        sampled = np.hstack([x[rows] @ root * weight[rows] for x, weight, root in parts])
        variance = counts * (1 - chances[rows]) + 1e-12
        sampled = (sampled - np.average(sampled, 0, variance)) * np.sqrt(variance)[:, None]
        vectors = np.linalg.eigh(sampled.T @ sampled)[1][:, ::-1][:, :_MOST_COLUMNS]
        by_level = zip(parts, np.split(vectors, len(parts)), strict=True)
        return chances[:, None] * sum(x @ (root @ v) * weight for (x, weight, root), v in by_level)


def _sample(chances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Some items and their weights, whose sums are near those weighted by the chances."""
    step = chances.sum() / _ROWS
    at = np.searchsorted(chances.cumsum(), (np.arange(_ROWS) + 0.5) * step)
    rows, counts = np.unique(at, return_counts=True)
    return rows, counts * step
