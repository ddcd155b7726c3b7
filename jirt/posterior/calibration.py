"""Whether predicted chances come true as often as they say."""

import numpy as np


def bin_totals(
    predicted: np.ndarray, successes: np.ndarray, trials: np.ndarray, bins: int
) -> np.ndarray:
    """The trials, expected successes and successes (rows) in equal-width bins (columns).

    The arguments are flat, one entry a cell. Cells without trials count for nothing.
    """
    seen = trials > 0
    chance, tried = predicted[seen].astype(float), trials[seen]
    place = np.clip((chance * bins).astype(np.intp), 0, bins - 1)
    return np.array([np.bincount(place, x, bins) for x in (tried, tried * chance, successes[seen])])


def calibration_error(
    predicted: np.ndarray, successes: np.ndarray, trials: np.ndarray, bins: int = 10
) -> float:
    """The expected calibration error: each bin's |observed - predicted|, weighted by its trials.

    It is NaN where there are no trials.

    Examples
    --------
    >>> calibration_error(np.array([0.25, 0.75]), np.array([1, 1]), np.array([4, 4]))
    0.25
    """
    tried, expected, observed = bin_totals(predicted, successes, trials, bins)
    return float(np.abs(observed - expected).sum() / tried.sum()) if tried.any() else np.nan
