"""Features of a response table, for setting a real one against simulated ones."""

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.sparse.linalg import lsqr

from jirt.arrays import host

MEANINGS = {
    "mean_score": "the mean of all scores",
    "subject_spread": "how much the subjects' mean scores vary",
    "item_spread": "how much the items' mean scores vary",
    "unanimous_items": "the share of items that all pass or all fail",
    "item_total_mean": "how closely a typical item follows the total score",
    "item_total_spread": "how much items vary in that",
    "residual_dependence": "how much of the rest is a second skill, or family likeness",
    "repeat_agreement": "how often two attempts at one item agree",
    "ties": "the share of votes that are ties",
    "pair_spread": "how much the pairs' shares of wins vary",
    "cycles": "how much of that no ranking explains",
}

_FEWEST_FOR_DEPENDENCE = 5  # subjects: each item's own curve takes three degrees of freedom


@host.tuned()
def features(successes: np.ndarray, trials: np.ndarray) -> dict[str, float]:
    """Describe a table of subjects by items in which each has a score. NaN means undefined."""
    seen = trials > 0
    weight = seen.astype(float)
    scores = successes / np.maximum(trials, 1, dtype=float)
    takers, taken = weight.sum(0), weight.sum(1)
    item_scores = scores.sum(0) / takers
    centred = (scores - item_scores[None]) * weight
    unanimous = (item_scores == 0) | (item_scores == 1)
    # Centred scores keep a subject that took easy items from seeming strong.
    correlations = _item_total(centred, weight)
    return {
        "mean_score": scores.sum() / takers.sum(),
        "subject_spread": (scores.sum(1) / taken).std(),
        "item_spread": item_scores.std(),
        "unanimous_items": unanimous[takers > 1].mean() if takers.max() > 1 else np.nan,
        "item_total_mean": correlations.mean() if len(correlations) else np.nan,
        "item_total_spread": correlations.std() if len(correlations) else np.nan,
        "residual_dependence": _dependence(centred, weight),
        "repeat_agreement": _agreement(successes, trials),
    }


def vote_features(first: np.ndarray, second: np.ndarray, share: np.ndarray) -> dict[str, float]:
    """Describe votes by their seats and the first seat's share of the win.

    ``cycles`` is the share of the pairs' margins that is left by the least-squares ranking: the
    cyclic part of their Hodge decomposition (Jiang, Lim, Yao and Ye, 2011).
    """
    count, lead = max(first.max(), second.max()) + 1, share - 0.5
    seats = np.concatenate([first, second])
    votes = np.bincount(seats)
    wins = np.bincount(seats, np.concatenate([share, 1 - share]))[votes > 0] / votes[votes > 0]
    low, high = np.minimum(first, second).astype(np.int64), np.maximum(first, second)
    pair, keys = pd.factorize(low * count + high)
    root = np.sqrt(np.bincount(pair))
    margins = np.bincount(pair, np.where(first < second, lead, -lead)) / root
    rows = np.tile(np.arange(len(keys)), 2), np.concatenate(np.divmod(keys, count))
    left = lsqr(csr_array((np.concatenate([root, -root]), rows)), margins)[3] ** 2
    has_cycles = len(keys) >= len(wins) and margins.any()
    return {
        "mean_score": share.mean(),
        "subject_spread": wins.std(),
        "ties": np.mean(lead == 0),
        "pair_spread": np.sqrt(margins @ margins / len(share)),
        "cycles": left / (margins @ margins) if has_cycles else np.nan,
    }


def _level(centred: np.ndarray, weight: np.ndarray) -> np.ndarray:
    return centred.sum(1) / weight.sum(1)


def _item_total(centred: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """The correlation of each item's scores with its takers' levels, where both vary."""
    level = _level(centred, weight)
    variation = level**2 @ weight - (level @ weight) ** 2 / weight.sum(0)
    both = variation * np.einsum("si,si->i", centred, centred)
    return (level @ centred)[both > 1e-12] / np.sqrt(both[both > 1e-12])


def _dependence(centred: np.ndarray, weight: np.ndarray) -> float:
    """The first principal component's share of what a quadratic in level leaves of each item."""
    if len(centred) < _FEWEST_FOR_DEPENDENCE:
        return np.nan
    level = _level(centred, weight)
    basis = np.vander(level / (level.std() + 1e-12), 3)
    products = (basis[:, :, None] * basis[:, None]).reshape(-1, 9)
    normal = (weight.T @ products).reshape(-1, 3, 3) + 1e-6 * np.eye(3)[None]
    curves = np.linalg.solve(normal, (centred.T @ basis)[..., None])[..., 0]
    residual = centred - basis @ curves.T * weight
    residual /= max(centred.max(), -centred.min(), 1)
    total, residual = np.vdot(residual, residual), residual.astype(np.float32)
    if total < 1e-6:
        return np.nan
    # Power iteration. Where it is slow, the components tie and any of them will do.
    direction = np.random.default_rng(0).standard_normal(len(residual), np.float32)
    for _ in range(25):
        direction = residual @ (direction / np.linalg.norm(direction) @ residual)
    return float(np.linalg.norm(direction) / total)


def _agreement(successes: np.ndarray, trials: np.ndarray) -> float:
    """The share of pairs of trials within a cell that have the same outcome."""
    repeated = trials > 1
    if not repeated.any():
        return np.nan
    right, tried = successes[repeated].astype(float), trials[repeated].astype(float)
    return 1 - 2 * (right * (tried - right)).sum() / (tried * (tried - 1)).sum()
