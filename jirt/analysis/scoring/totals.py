"""A subject's mean merit over the whole bank, from some of its answers.

The model's prediction is refined by a ridge regression of the residuals, on ability and on what
else makes the fitted subjects alike. Where the items were drawn with known probabilities, their
cross-fitted residuals then correct it, and give an interval that does not rest on the model.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from jirt.analysis.scoring.bank import Bank, ItemPredictions
from jirt.analysis.scoring.locating import Belief

_WIDER_PRIOR, _LEVEL_SD = 1.5, 0.3
_TRUSTED = (
    0.97  # the share of the fitted subjects, from the weakest, among which the model is tried
)
_CHANCE_CORRECTION = 4.0  # a squared correction up to this many variances is taken for noise
_SLIP_SD, _SLIP_SD_BEYOND = 0.04, 0.2  # in units of an answer's typical SD


class Regression(NamedTuple):
    features: np.ndarray
    variance: np.ndarray
    cov: np.ndarray  # of the coefficients
    predicted: np.ndarray
    left_out: np.ndarray  # each answer's residual under a fit to the others
    novelty: float  # the chance that the subject is stronger than those the model was tried on
    clusters: Callable[[np.ndarray], float]  # what they add to the variance of a weighted sum


def novelty_of(bank: Bank, belief: Belief) -> float:
    return float(belief.above(np.quantile(bank.calibrated, _TRUSTED)))


def features_of(
    bank: Bank, predictions: ItemPredictions, novelty: float, items: Any = slice(None)
) -> np.ndarray:
    """How the items' merits may stray together from their means, for standard normal causes."""
    mean, _, rise, gradient = (x[items] for x in predictions)
    slip = (_SLIP_SD + _SLIP_SD_BEYOND * novelty) * np.sqrt(
        predictions.variance.mean() + bank.floor
    )
    return np.column_stack(
        [
            gradient @ np.linalg.cholesky(bank.cov) * _WIDER_PRIOR,
            rise[:, None] * bank.peers[1][items],
            rise * _LEVEL_SD,
            np.full(len(rise), slip),
            slip * (2 * mean - 1),
        ]
    )


def regress(
    bank: Bank, belief: Belief, predictions: ItemPredictions, items: np.ndarray, merits: np.ndarray
) -> Regression:
    variance, novelty = predictions.variance + bank.floor, novelty_of(bank, belief)
    features = features_of(bank, predictions, novelty)
    # Back to the prior's centre along the tangent, so that no answer counts twice.
    start = predictions.mean - predictions.gradient @ (belief.weights @ belief.nodes - bank.centre)
    own, scaled = features[items], features[items] / variance[items, None]
    cov = np.linalg.inv(np.eye(own.shape[1]) + own.T @ scaled)
    predicted = start + features @ (cov @ (scaled.T @ (merits - start[items])))
    leverage = ((own @ cov) * scaled).sum(1)
    left_out = (merits - predicted[items]) / (1 - leverage)

    def clusters(weights: np.ndarray) -> float:
        return bank.cluster_variance(weights * predictions.rise)

    return Regression(features, variance, cov, predicted, left_out, novelty, clusters)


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
    variance, reach = fitted.variance[items], rest @ fitted.features
    excess = max((fitted.left_out**2).sum() + 10 * variance.mean(), 1e-30) / (
        variance.sum() + 10 * variance.mean()
    )
    spread = max(excess, 1) * (fitted.variance[rest].sum() + reach @ fitted.cov @ reach)
    by_model, errors = fitted.features[items] @ (fitted.cov @ reach) / variance, rest.astype(float)
    errors[items] = -by_model
    spread += fitted.clusters(errors)
    best = centre = fitted.predicted[rest].sum()
    if stands_for is not None and (stands_for * inside).any():
        by_design = stands_for * inside
        correction = (by_design - by_model) @ fitted.left_out
        chance = _CHANCE_CORRECTION * (by_design - by_model) ** 2 @ variance
        centre = best + correction
        best += correction * max(fitted.novelty, 1 - chance / (correction**2 + 1e-30))
        sampling = (by_design * (1 + by_design)) @ (fitted.left_out**2 + variance) / 2
        spread = max(spread, sampling)
    best, centre, spread = best / unknown, centre / unknown, spread / unknown**2
    tails = np.array([1 - prob, 1 + prob]) / 2
    ends = centre + special.ndtri(tails) * np.sqrt(spread)
    if bounded:  # Jeffreys's interval, for as many answers as would give this variance.
        best, centre = np.clip([best, centre], 0, 1)
        held = np.clip(centre, spread**0.5 / 2, 1 - spread**0.5 / 2)
        count = max(held * (1 - held) / spread - 1, 0)
        ends = special.betaincinv(count * centre + 0.5, count * (1 - centre) + 0.5, tails)
    found = (
        known + unknown * np.array([best, min(ends[0], best), max(ends[1], best)])
    ) / members.sum()
    return float(found[0]), float(found[1]), float(found[2])
