"""Whether predicted chances come true as often as they say."""

import numpy as np


def bin_totals(share: np.ndarray, trials: np.ndarray, bins: int, *more: np.ndarray) -> np.ndarray:
    """The sums of the trials and of `more` (rows), in equal-width bins of `share` (columns).

    The arrays have one entry a cell. Cells without trials count for nothing.
    """
    seen = trials > 0
    place = np.clip((share[seen].astype(float) * bins).astype(np.intp), 0, bins - 1)
    return np.array([np.bincount(place, x[seen], bins) for x in (trials, *more)])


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
    tried, expected, observed = bin_totals(
        predicted, trials, bins, trials * predicted.astype(float), successes
    )
    return float(np.abs(observed - expected).sum() / tried.sum()) if tried.any() else np.nan
