"""Pairs of items on which the same subjects do better, or worse, than their ability foretells."""

import numpy as np
from scipy.special import log_ndtr

from jirt.analysis.auditing.cell_expectations import CellExpectations
from jirt.posterior.observations import thinned

_LEAST_CORRELATION = 0.8
_BLOCK, _FEWEST_SUBJECTS, _MOST_SUBJECTS = 256, 15, 1000


def twins(expectations: CellExpectations, level: float) -> np.ndarray:
    """For each item an earlier one that it repeats, or -1. `level` bounds the chance of any error.

    Twins are about equally hard, so an item is compared only with its neighbours in difficulty.
    """
    subjects, count = expectations.observed.shape
    twin, best = np.full(count, -1), np.zeros(count)
    if subjects < _FEWEST_SUBJECTS:
        return twin
    rows, order = (
        thinned(subjects, min(subjects, _MOST_SUBJECTS)),
        expectations.link.mean(0).argsort(),
    )
    error, seen = expectations.error[rows], expectations.seen[rows].astype(np.float32)
    if not expectations.counted:
        error = expectations.residual[rows]
    needed = np.log(count * min(count / 2, 2 * _BLOCK) / level)
    for start in range(0, count, _BLOCK):
        own, near = order[start : start + _BLOCK], order[start : start + 2 * _BLOCK]
        product = error[:, own].T @ error[:, near]
        squares = (error[:, own].T ** 2 @ seen[:, near]) * (seen[:, own].T @ error[:, near] ** 2)
        correlation = product / np.sqrt(squares + 1e-20)
        a, b = np.nonzero(np.triu(correlation >= _LEAST_CORRELATION, 1))
        pairs, found = np.sort([own[a], near[b]], 0), correlation[a, b]
        if expectations.counted:  # Bennett's inequality, which holds however rare the answers are
            variance = expectations.variance[rows] * seen
            mean_square = (variance[:, own].T @ variance[:, near])[a, b] + 1e-20
            total = product[a, b] + mean_square
            evidence = total * np.log(total / mean_square) - product[a, b]
        else:
            shared = np.maximum((seen[:, own].T @ seen[:, near])[a, b] - 5, 0)
            evidence = -log_ndtr(-np.arctanh(np.minimum(found, 0.999)) * np.sqrt(shared))
        for k in np.flatnonzero(evidence > needed):
            if found[k] > best[pairs[1, k]]:
                twin[pairs[1, k]], best[pairs[1, k]] = pairs[0, k], found[k]
    return twin
