"""Which subjects no other beats on both score and cost, and the chance of that."""

import numpy as np
from scipy.special import softmax

_FEWEST_FOR_TREND, _POINTS = 6, 60


def undominated(merit: np.ndarray, cost: np.ndarray) -> np.ndarray:
    """Along the first axis. Of two that cost the same, the better one wins."""
    order = np.lexsort([-merit, cost], axis=0)
    best = np.maximum.accumulate(np.take_along_axis(merit, order, 0))
    before = np.concatenate([np.full(best[:1].shape, -np.inf), best[:-1]])
    wins, found = best > before, np.empty(merit.shape, bool)
    np.put_along_axis(found, order, wins, 0)
    return found


def frontier_chances(merit: np.ndarray, cost: np.ndarray) -> np.ndarray:
    """From draws under a flat prior, as subjects by draws."""
    if len(merit) >= _FEWEST_FOR_TREND and cost.min() > 0:
        merit = _pooled(merit, np.log(cost))
    return undominated(merit, cost).mean(1)


def _pooled(merit: np.ndarray, logs: np.ndarray) -> np.ndarray:
    """The draws under a normal population about a line in log cost (Fay and Herriot, 1979).

    Without it they scatter more than the truth does, by twice their error's variance. Each subject
    would then be beaten too often where score follows cost closely.
    """
    rng, count = np.random.default_rng(1), merit.shape[1]
    level, errors = merit.mean(1), merit - merit.mean(1, keepdims=True)
    weight = 1 / (errors.var(1) + 1e-12)
    # What moves all alike moves none past another.
    errors, logs = errors - weight @ errors / weight.sum(), logs - logs.mean(0)
    variance, design = errors.var(1) + 1e-12, np.vander(logs.mean(1), 2)

    sds = np.geomspace(
        variance.min() ** 0.5 / 30, 3 * np.ptp(level) + variance.min() ** 0.5, _POINTS
    )
    weights = 1 / (sds[:, None] ** 2 + variance)
    cov = np.linalg.inv((design.T * weights[:, None]) @ design + 1e-6 * np.eye(2))
    line = np.einsum("gab,gb->ga", cov, (weights * level) @ design)
    misfit = (weights * (level - line @ design.T) ** 2 - np.log(weights)).sum(1)
    at = rng.choice(
        _POINTS, count, p=softmax((np.linalg.slogdet(cov)[1] - misfit) / 2 + np.log(sds))
    )

    noise = np.einsum("dab,db->da", np.linalg.cholesky(cov)[at], rng.standard_normal((count, 2)))
    rise, base = (line[at] + noise).T
    prior = base + rise * logs + sds[at] * rng.standard_normal(merit.shape)
    trust = sds[at] ** 2 * weights[at].T
    return trust * (level[:, None] + errors) + (1 - trust) * prior
