"""The width of the slopes' prior, which keeps ability a general level.

With free slopes a model fits the largest rank-one pattern in the table. Among few or near-equal
subjects that may be a contrast, such as one family against another, and not who scores higher.
Both patterns show before any fit, so the prior is set once. docs/methods.md has the rule.
"""

import numpy as np

from jirt.data.cells import Cells
from jirt.models.cohorts import cohort_covariates

FREE = 2.0  # the greatest SD of the slopes, as a multiple of their mean

_SMALL_FIELD = 10  # subjects
_NARROWER = (0.25, 0.1, 0.03)  # Few, since each compiles anew.
_FEW_ITEMS, _MANY_ITEMS, _MANY_SUBJECTS = 10, 5000, 30
_MOST_SUBJECTS, _MOST_CELLS = 200, 2**18
_LEAST_SHARE = 0.05  # of the cells; among fewer, chance looks like a contrast


def sampled(cells: Cells, like: Cells | None = None) -> np.ndarray:
    """Scores as items by subjects: of a large table, an even sample of those that `like` has."""
    items, subjects = (np.flatnonzero(x) for x in (like or cells).answers)
    subjects = subjects[:: len(subjects) // _MOST_SUBJECTS + 1]
    items = items[:: len(items) * len(subjects) // _MOST_CELLS + 1]
    return cells.take(items, subjects).scores()


def slope_spread_for(scores: np.ndarray, cells: Cells) -> float | None:
    """The bound on the slopes' SD, or None where they can be free. `scores` are `sampled`."""
    items, subjects = map(np.count_nonzero, cells.answers)
    if items < _FEW_ITEMS:  # too few to pull the slopes apart
        return None
    if subjects <= _SMALL_FIELD:
        # A bias stays as items are added, while the sampling error shrinks.
        return _NARROWER[1 if items < _MANY_ITEMS else 2]
    level, contrast, noise = _patterns(scores := _linked(scores))
    least_level = contrast * (subjects + _MANY_SUBJECTS) / subjects
    if level >= least_level:
        return None
    # Where cohorts took different items, an item's mean hides the level of its takers.
    if _levels(scores).var() >= least_level and cohort_covariates(cells, 1, np.asarray)[0].size:
        return None
    # Slopes of SD s feed a contrast back into ability by s**2 times its ratio to a cell's noise.
    ratio = contrast * subjects / noise
    return next((x for x in _NARROWER if x**2 * ratio <= 0.5), _NARROWER[-1])


def _levels(scores: np.ndarray) -> np.ndarray:
    """The subjects', by least squares beside the items' own."""
    seen = np.isfinite(scores)
    shares, scores = seen / seen.sum(1, keepdims=True), np.where(seen, scores, 0)
    centred = seen * (scores - (shares * scores).sum(1, keepdims=True))
    normal = np.diag(seen.sum(0) + 1e-6) - shares.T @ seen  # The ridge gives them a mean of 0.
    return np.linalg.solve(normal, centred.sum(0))


def _linked(scores: np.ndarray) -> np.ndarray:
    """Without the items that compare no two subjects, and the subjects that are then left blank."""
    scores = scores[np.isfinite(scores).sum(1) > 1]
    return scores[:, np.isfinite(scores).any(0)]


def _patterns(scores: np.ndarray) -> tuple[float, float, float]:
    """The variance in a cell from the subjects' mean scores, their main contrast, and the rest.

    The contrast is the first principal component at right angles to the means, less what noise
    alone would give it: the upper edge of the Marchenko-Pastur law.
    """
    (items, subjects), seen = scores.shape, np.isfinite(scores)
    if subjects < 3 or seen.mean() < _LEAST_SHARE:
        return 0.0, 0.0, 0.0
    centred = np.where(seen, scores, 0)
    centred = seen * (centred - (centred.sum(1) / seen.sum(1))[:, None])
    means = centred.sum(0) / seen.sum(0)
    rest, size = seen * (centred - means[None]), float(means @ means)
    rest -= np.outer(rest @ means, means / max(size, 1e-300))
    cov = rest.T @ rest / items
    noise = np.trace(cov) / (subjects - 2)
    first = np.linalg.eigvalsh(cov)[-1] - noise * (1 + np.sqrt((subjects - 2) / items)) ** 2
    share = seen.mean()  # Holes thin a pattern by its square, and the noise by itself.
    return size / subjects, first / subjects / share**2, noise / share
