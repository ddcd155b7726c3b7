"""What the scores say of each item's slope, where the fit's prior held the slopes together."""

import numpy as np
from scipy.special import ndtri

from jirt.data.responses import parts_of
from jirt.posterior.intervals import summarise
from jirt.posterior.record import Record, answers_of
from jirt.posterior.residuals import all_residuals
from jirt.posterior.score_observations import ScorePredictor


def partially_pooled(own: np.ndarray, error: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Means and SDs of slopes with these standard errors, under a normal prior fitted to all."""
    centre, variance = own.mean(), own.var() + 1e-12
    for _ in range(50):
        weight = 1 / (variance + error**2)
        centre = weight @ own / weight.sum()
        excess = weight**2 @ ((own - centre) ** 2 - error**2) / (weight**2).sum()
        variance = max(excess, (centre / 2) ** 2, 1e-12)  # A narrower prior would forbid the sign.
    kept = variance / (variance + error**2)
    return centre + kept * (own - centre), error * kept**0.5


def free_slopes(record: Record) -> tuple[np.ndarray, np.ndarray]:
    """Each slope's mean and SD given the abilities, flat, by item and then by metric.

    This is one Fisher scoring step from the fit, on each item's slope and intercept.
    """
    answers = answers_of(record)
    assert answers is not None
    parts, draws = parts_of(answers.data), answers.pooled()
    expected = ScorePredictor.rough(answers, parts.cells.count)
    trait, ability = expected.encoding.trait.T.ravel(), expected.traits.mean(2, float)
    metrics, sums = len(expected.encoding.trait), np.zeros((5, len(trait)))
    for found in all_residuals(expected, parts.cells, "Freeing the slopes"):
        place = found.item * metrics + found.trait * (metrics > 1)
        x, h, g = ability[found.subject, found.trait], found.information, found.gradient
        sums += [np.bincount(place, term, len(trait)) for term in (h, h * x, h * x**2, g, g * x)]
    centre = sums[1] / (sums[0] + 1e-12)
    # An item with one score has no information on its slope.
    information = np.maximum(sums[2] - centre * sums[1], 0) + 1e-6
    held = draws["discrimination"].mean(0, float).ravel()
    step = (sums[4] - centre * sums[3]) / information
    mean, sd = np.empty((2, len(trait)))
    for number in np.unique(trait):
        at = trait == number
        # What all items share only undoes the shrinkage of the abilities.
        own = held[at] + step[at] - np.average(step[at], weights=information[at])
        mean[at], sd[at] = partially_pooled(own, information[at] ** -0.5)
    return mean, sd


def spanning_free_slopes(
    summary: dict[str, np.ndarray], record: Record, prob: float
) -> dict[str, np.ndarray]:
    """The summary of held slopes, with errors and intervals that allow for free ones."""
    mean, sd = free_slopes(record)
    reach = ndtri((1 + prob) / 2) * sd
    return summary | {
        "sd": np.maximum(summary["sd"], np.hypot(sd, mean - summary["mean"])),
        "lower": np.minimum(summary["lower"], mean - reach),
        "upper": np.maximum(summary["upper"], mean + reach),
    }


def spanning_free_difficulties(
    summary: dict[str, np.ndarray], record: Record, prob: float, intercepts: np.ndarray
) -> dict[str, np.ndarray]:
    """The same for difficulties, which divide these draws of the intercepts by the slopes."""
    mean, sd = free_slopes(record)
    noise = np.random.default_rng(0).standard_normal((len(intercepts), 1), np.float32)
    free = summarise(-intercepts.reshape(len(noise), -1) / (mean[None] + sd[None] * noise), prob)
    return summary | {
        "lower": np.minimum(summary["lower"], free["lower"]),
        "upper": np.maximum(summary["upper"], free["upper"]),
    }
