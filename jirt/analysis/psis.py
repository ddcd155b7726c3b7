"""Pareto-smoothed importance sampling, for many observations at once.

It follows ArviZ's implementation of Vehtari et al., "Pareto smoothed importance sampling",
which takes one observation at a time.
"""

import math

import numpy as np
from scipy import special

from jirt.posterior.observations import log_mean_exp


def k_threshold(draws: int) -> float:
    """The Pareto k above which this many draws give no reliable estimate."""
    return float(min(1 - 1 / np.log10(draws), 0.7))


def leave_one_out(log_likelihood: np.ndarray, judged: np.ndarray | None = None) -> np.ndarray:
    """The LOO log density, the in-sample one and Pareto k (rows), from observations by draws.

    The first is ``log(sum(w p) / sum(w))``, where w is the smoothed reciprocal of the likelihood,
    and p is the likelihood, or the exponential of `judged`.
    """
    draws = log_likelihood.shape[1]
    length = int(np.ceil(min(draws / 5, 3 * np.sqrt(draws))))
    ordered = np.sort(log_likelihood, axis=1)
    worst = ordered[:, :1]
    # Weights are 1 / likelihood, scaled so that the largest is 1. The tail rises towards it.
    body = np.exp(worst - ordered[:, length:]).sum(1, float)
    top = np.exp(worst.astype(float) - ordered[:, length::-1])
    cutoff, tail = top[:, :1], top[:, 1:]

    excess = tail - cutoff
    fitted = (_quartile(excess)[:, 0] > 1e-30) & (length > 4)
    # With no tail to fit, weights are harmless if they are nearly level, and hopeless if not.
    k = np.where(cutoff[:, 0] > 0.5, 0, np.inf)
    shape, scale = _fit_pareto(excess[fitted])
    k[fitted] = shape[:, 0]
    depth = -np.log1p(-(np.arange(length) + 0.5) / length)[None]
    tail[fitted] = np.minimum(cutoff[fitted] + scale * depth * special.exprel(shape * depth), 1)

    if judged is not None:
        judged = np.take_along_axis(judged, np.argsort(log_likelihood, axis=1), 1)
        weights = np.hstack([np.log(tail[:, ::-1] + 1e-300), worst - ordered[:, length:]])
        held_out = log_mean_exp(weights + judged) - log_mean_exp(weights)
        return np.stack([held_out, log_mean_exp(judged), k])
    # In the body, weight times likelihood is the worst likelihood itself.
    with np.errstate(divide="ignore"):
        ratios = np.log(tail) + ordered[:, length - 1 :: -1] - worst
    weighted = np.logaddexp(np.log(draws - length), log_mean_exp(ratios) + np.log(length))
    held_out = worst[:, 0] + weighted - np.log(body + tail.sum(1))
    return np.stack([held_out, log_mean_exp(ordered), k])


def _quartile(rising: np.ndarray) -> np.ndarray:
    return rising[:, int(rising.shape[1] / 4 + 0.5) - 1, None]


def _fit_pareto(excess: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Zhang and Stephens's estimates of shape and scale, as columns, from rising rows."""
    length = excess.shape[1]
    points = 30 + int(np.sqrt(length))
    steps = 1 - np.sqrt(points / (np.arange(points) + 0.5))
    rates = steps[None] / (3 * _quartile(excess)) + 1 / excess[:, -1:]
    # Logarithms would take most of the time, so one serves eight factors, which cannot overflow.
    shapes = np.zeros_like(rates)
    for group in np.split(excess.T, range(8, length, 8)):
        shapes += np.log(math.prod(1 - rates * column[:, None] for column in group)) / length
    inverse_scales = np.divide(-rates, shapes, out=np.full_like(rates, 1e-300), where=shapes != 0)
    weights = special.softmax(length * (np.log(inverse_scales) - shapes - 1), axis=1)
    rate = (weights * rates).sum(1, keepdims=True)
    shape = np.log1p(-rate * excess).mean(1, keepdims=True)
    return (length * shape + 10 * 0.5) / (length + 10), -shape / rate  # with a weak prior at 0.5
