"""A subject's mean merit over the whole bank, from some of its answers.

The model's prediction is refined by a Bayesian regression of the residuals. Where the items were
drawn with known probabilities, their cross-fitted residuals then check it, and correct it.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from jirt.analysis.scoring.bank import Bank, ItemPredictions
from jirt.analysis.scoring.locating import Belief
from jirt.analysis.scoring.residuals import ResidualPrior

_PEERS = 128
_PRIOR_ANSWERS = 10  # that the noise is as the prior says
_LEAST_UNEXPLAINED = 0.8  # of the variance that the model gives the answers
_INFLATION = 1.35  # of the regression's variance, since its errors have heavy tails
_CHANCE_CORRECTION = 4.0  # a squared correction up to this many variances is taken for noise
_DESIGN_SHARE = 0.2  # of the design's variance, the least that the interval takes


class Regression(NamedTuple):
    features: np.ndarray
    noise: np.ndarray  # the variance of each answer, given the coefficients
    variance: np.ndarray  # and given only the traits
    cov: np.ndarray  # of the coefficients
    predicted: np.ndarray
    left_out: np.ndarray  # each answer's residual under a fit to the others
    left_out_variance: np.ndarray
    novelty: float
    clusters: Callable[[np.ndarray], float]  # what they add to the variance of a weighted sum


def regress(
    bank: Bank, belief: Belief, predictions: ItemPredictions, items: np.ndarray, merits: np.ndarray
) -> Regression:
    prior = ResidualPrior(bank, belief, predictions, items, merits, _PEERS)
    start, features, noise = prior.mean(), prior.features(), prior.noise
    own, scaled = features[items], features[items] / noise[items, None]
    cov = np.linalg.inv(np.eye(own.shape[1]) + own.T @ scaled)
    predicted = start + features @ (cov @ (scaled.T @ (merits - start[items])))
    kept = 1 - ((own @ cov) * scaled).sum(1)
    left_out = (merits - predicted[items]) / kept, noise[items] / kept

    def clusters(weights: np.ndarray) -> float:
        return bank.cluster_variance(weights * predictions.rise)

    variance = predictions.variance + bank.floor
    return Regression(features, noise, variance, cov, predicted, *left_out, prior.novelty, clusters)


def total(
    fitted: Regression,
    items: np.ndarray,
    merits: np.ndarray,
    stands_for: np.ndarray | None,
    members: np.ndarray,
    prob: float,
    bounded: bool,
) -> tuple[float, float, float]:
    """The mean merit over the `members` of the bank, and its interval.

    Under a design, each answer `stands_for` so many items that were not asked.
    """
    rest, inside = members.copy(), members[items]
    rest[items] = False
    known, unknown = merits[inside].sum(), rest.sum()
    if not unknown:
        return (float(known / members.sum()),) * 3
    expected, reach = fitted.left_out_variance, rest @ fitted.features
    prior = _PRIOR_ANSWERS * (expected.mean() if len(items) else 1)
    # A peer that answered alike may leave no residuals, and yet differ on items not asked.
    observed = max((fitted.left_out**2).sum(), _LEAST_UNEXPLAINED * fitted.variance[items].sum())
    excess = (observed + prior) / (expected.sum() + prior)
    spread = _INFLATION * excess * (fitted.noise[rest].sum() + reach @ fitted.cov @ reach)
    by_model = fitted.features[items] @ (fitted.cov @ reach) / fitted.noise[items]
    errors = rest.astype(float)
    errors[items] = -by_model
    spread += fitted.clusters(errors)
    best = fitted.predicted[rest].sum()
    if stands_for is not None and (stands_for * inside).any():
        by_design = stands_for * inside
        correction = (by_design - by_model) @ fitted.left_out
        chance = (by_design - by_model) ** 2 @ np.maximum(expected, fitted.left_out**2)
        # The model's squared bias: what the correction shows, or what a novel subject may have.
        bias = max(correction**2 - _CHANCE_CORRECTION * chance, fitted.novelty * spread)
        best += correction * bias / (bias + _CHANCE_CORRECTION * chance + 1e-30)
        spread = max(spread, _DESIGN_SHARE * (by_design * (1 + by_design)) @ fitted.left_out**2)
    best, spread = best / unknown, spread / unknown**2
    tails = np.array([1 - prob, 1 + prob]) / 2
    ends = best + special.ndtri(tails) * np.sqrt(spread)
    if bounded:  # Jeffreys's interval, for as many answers as would give this variance.
        best = np.clip(best, 0, 1)
        held = np.clip(best, spread**0.5 / 2, 1 - spread**0.5 / 2)
        count = max(held * (1 - held) / spread - 1, 0)
        ends = special.betaincinv(count * best + 0.5, count * (1 - best) + 0.5, tails)
        for end in (0, 1):  # Answers that are all at one end do not rule that end out.
            if inside.any() and np.allclose(merits[inside], end):
                ends[end] = end
    found = (
        known + unknown * np.array([best, min(ends[0], best), max(ends[1], best)])
    ) / members.sum()
    return float(found[0]), float(found[1]), float(found[2])
