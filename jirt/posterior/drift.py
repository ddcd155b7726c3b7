"""Items that the new answers find easier or harder than the earlier fit did.

For each item, the new answers' likelihood is taken on a grid of shifts of its intercept, and
smoothed by the earlier fit's error. A mixture over all the items, in which most have not moved,
then gives each the chance that it has (empirical Bayes). Nothing rests on a normal approximation
of the answers, so three new subjects will do.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from jirt.data.responses import Responses, parts_of
from jirt.models.rescaling import BY_TRAIT
from jirt.models.variables import DIMS
from jirt.posterior.observations import Draws, add_by, thinned
from jirt.posterior.record import Record
from jirt.posterior.score_observations import ScoreObservations, ScorePredictor, traits_of

COLUMNS = ("new_answers", "expected", "observed", "shift", "shift_sd", "p_drift")

# In logits. The shifts of a drifted item, and the SD of those that do not count.
_GRID, _STEP = np.linspace(-8, 8, 65), 0.125
_SHIFTS, _NEGLIGIBLE = np.array([0, -4, -3, -2, -1.5, -1, 1, 1.5, 2, 3, 4]), 0.25
_COMMON, _COMMON_SD = np.arange(-8, 9) * _STEP, 0.3  # the shift that all the items share
_LEVELS = np.geomspace(_NEGLIGIBLE, 4, 30)  # to which the items' errors are rounded
_LOGISTIC_SD = np.pi / np.sqrt(3)
_STEADY_WORTH, _MOST_DRIFTED, _ROUNDS, _DRAWS = 10, 0.3, 100, 200


def drift(before: Record, after: Record, fresh: Responses) -> pd.DataFrame:
    """By item of `before` that the `fresh` answers are on. The two fits must be on one scale."""
    places = after.data.items.get_indexer(before.data.items)
    has_scores = ~before.data.items.isin(before.diagnostics["empty_items"])
    ids = fresh.items[parts_of(fresh).answered[0] & fresh.items.isin(before.data.items[has_scores])]
    if ids.empty:
        return pd.DataFrame(dict.fromkeys(COLUMNS, np.zeros(0)), ids)
    old, means = before.pooled(), _means(after.pooled())
    # The subjects as they are now, on the items as they were.
    for name, x in old.items():
        if DIMS.get(name, ("",))[0] == "item":
            means[name][0, places] = x.mean(0, float)
    plain = after._replace(values={name: x[None] for name, x in means.items()})
    seen = ScoreObservations.of(plain, fresh.select(items=ids))
    tested, item = np.unique(seen.item, return_inverse=True)
    trait = seen.predictor.encoding.trait[:, tested]

    # Continuous scores move in units that are as large, beside their noise, as a logit is.
    noise = means.get("noise", np.zeros(seen.predictor.encoding.trait.max() + 1)).reshape(-1)
    unit = np.where(noise > 0, noise / _LOGISTIC_SD, 1)[seen.predictor.encoding.trait]
    shifted = ScorePredictor.of(plain, _on_grid(means, unit))
    likelihood = np.zeros((len(tested), len(_GRID)))
    for place, values in replace(seen, predictor=shifted).log_likelihood():
        add_by(likelihood, item[place], values)

    mean, variance, rise, _ = seen.predictor.moments(seen.item, seen.subject)
    weight = (seen.trials * rise**2 / (variance + 1e-9)).sum(0) + 1e-12
    earlier = before.data.items.get_indexer(after.data.items[tested])
    traits = traits_of(means)[0][seen.subject]
    sums = np.column_stack([np.bincount(item, weight * x) for x in traits.T])
    typical = sums / np.bincount(item, weight)[:, None]
    error = _error(old, earlier, typical, trait, unit[:, tested])

    found = np.empty((3, len(tested)))
    for number in np.unique(trait[0]):  # Each benchmark has abilities, and so errors, of its own.
        own = trait[0] == number
        found[:, own] = _judged(likelihood[own], error[own])
    trials = np.bincount(item, seen.trials.sum(0))
    merits = [np.bincount(item, x.sum(0)) / trials for x in (seen.trials * mean, seen.totals)]
    encoding = seen.predictor.encoding
    if len(trait) == 1:
        merits = [encoding.recorded(tested, x[None])[0] for x in merits]
    columns = np.bincount(item), *merits, *found
    return pd.DataFrame(dict(zip(COLUMNS, columns, strict=True)), after.data.items[tested])


def _means(draws: Draws) -> Draws:
    return {name: x.mean(0, float)[None].astype(x.dtype) for name, x in draws.items()}


def _on_grid(means: Draws, unit: np.ndarray) -> Draws:
    """A draw for each shift. A positive one makes the items harder."""
    grid = {name: x.repeat(len(_GRID), 0) for name, x in means.items()}
    shift = _GRID[:, None, None] * unit.T[None]
    grid["intercept"] -= shift.reshape(grid["intercept"].shape)
    if "threshold" in grid:
        grid["threshold"] -= shift
    return grid


def _error(
    old: Draws, items: np.ndarray, typical: np.ndarray, trait: np.ndarray, unit: np.ndarray
) -> np.ndarray:
    """The earlier fit's SD of each item's logit, for a subject typical of those that tell of it."""
    at = thinned(len(old["ability"]), min(len(old["ability"]), _DRAWS))

    def drawn(name: str) -> np.ndarray:
        return old[name][at][:, items].reshape(len(at), len(items), -1)

    level = (
        typical[np.arange(len(items))[:, None], trait.T] if set(BY_TRAIT) & set(old) else typical
    )
    level = level.astype(np.float32)[None]
    slope = drawn("discrimination") if "discrimination" in old else 1
    logit = drawn("intercept") + slope * level[..., : len(trait)]
    if "loading" in old:
        logit += (drawn("loading") * level[..., 1:]).sum(2, keepdims=True)
    return (logit / unit.T[None].astype(np.float32)).mean(2).std(0, float)


def _judged(likelihood: np.ndarray, error: np.ndarray) -> np.ndarray:
    """Each item's shift if it has one, the SD of that, and the chance that it has."""
    likelihood = np.exp(likelihood - likelihood.max(1, keepdims=True))
    reach = round((_SHIFTS.max() + _COMMON.max()) / _STEP)
    shifts = np.arange(-reach, reach + 1) * _STEP
    level = np.abs(np.log(np.hypot(error, _NEGLIGIBLE)[:, None] / _LEVELS[None])).argmin(1)
    smoothed = np.empty((len(error), len(shifts)))
    for number in np.unique(level):
        kernel = -(((_GRID[:, None] - shifts[None]) / _LEVELS[number]) ** 2) / 2
        kernel = np.exp(kernel - logsumexp(kernel, 0, keepdims=True))
        smoothed[level == number] = likelihood[level == number] @ kernel + 1e-300

    def about(common: float) -> np.ndarray:
        return smoothed[:, reach + np.round((common + _SHIFTS) / _STEP).astype(int)]

    # Drifted items bias the abilities, which makes every other item seem to move the other way.
    shares = np.r_[0.9, np.full(len(_SHIFTS) - 1, 0.1 / (len(_SHIFTS) - 1))]
    fits = [np.log(about(x) @ shares).sum() - (x / _COMMON_SD) ** 2 / 2 for x in _COMMON]
    by_shift = about(common := _COMMON[np.argmax(fits)])
    for _ in range(_ROUNDS):
        counts = shares * ((1 / (by_shift @ shares)) @ by_shift)
        drifted = min(counts[1:].sum() / (counts.sum() + _STEADY_WORTH), _MOST_DRIFTED)
        shares = np.r_[1 - drifted, drifted * counts[1:] / (counts[1:].sum() + 1e-300)]
    chance = by_shift[:, 1:] @ shares[1:] / (by_shift @ shares)

    own = smoothed * np.exp(-(((shifts - common) / _SHIFTS.std()) ** 2) / 2)[None]
    own /= own.sum(1, keepdims=True)
    mean = own @ shifts
    return np.array([mean - common, np.sqrt(np.maximum(own @ shifts**2 - mean**2, 0)), chance])
