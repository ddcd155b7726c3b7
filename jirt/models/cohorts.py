"""Covariates that say who took which items, so that cohorts need not be equally able.

Where strong subjects took hard items and weak ones easy items, pooled priors on both sides fight
the few shared items, and can invert the ranking. So both sides' prior means are regressed on the
leading axes of a correspondence analysis of the observed cells (Greenacre, 1984). Random holes
have no such axes.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from jirt.data.cells import Cells
from jirt.data.sparse import SparseCells

Total = Callable[[Any], np.ndarray]  # sums an array over the processes, each with its own items

# For two cohorts, an axis's inertia is the share of a subject's items that the other lacks.
_LEAST_INERTIA = 0.15
_ABOVE_CHANCE = 1.5
_SPARE_AXES, _FEWEST_ROUNDS, _MOST_ROUNDS = 4, 3, 25
_BLOCK_CELLS = 2**18
MOST_AXES = 16
COHORT_SD = 2.0  # of the prior on a covariate's effect
UNPLACED = (
    "Cohorts of subjects took different items, and this method can misplace one against another; "
    "the default `fit` allows for that."
)


def _masks(cells: Cells) -> Iterator[tuple[slice, Any]]:
    """Which cells are observed, a block of items at a time."""
    if isinstance(cells, SparseCells):
        from scipy.sparse import csr_array

        ones, ends = np.ones(cells.count, np.float32), np.r_[0, cells.answers[0].cumsum()]
        yield slice(None), csr_array((ones, cells.subject, ends), cells.shape)
        return
    height = max(_BLOCK_CELLS // cells.shape[1], 1)
    for start in range(0, cells.shape[0], height):
        rows = slice(start, start + height)
        yield rows, (cells.arrays[-1][rows] != 0).astype(np.float32)


def _subject_axes(cells: Cells, most: int, total: Total) -> np.ndarray:
    """The top eigenvectors of ``R^-1/2 M' C^-1 M R^-1/2`` but the trivial one, over ``R^1/2``.

    M is the mask, and C and R count the scores of each item and of each subject.
    """
    takers, taken = cells.answers[0], total(cells.answers[1])
    items, inverse_takers = total([np.count_nonzero(takers), (1 / takers[takers > 0]).sum()])
    present = taken[taken > 0]
    # The first term bounds the inertia of all the axes together.
    if items / present.min() - 1 < _LEAST_INERTIA:
        return np.zeros((len(taken), 0))
    holes = 1 - present.sum() / items / len(present)
    chance = holes * (np.sqrt(inverse_takers / items) + np.sqrt((1 / present).mean())) ** 2
    least = max(_LEAST_INERTIA, _ABOVE_CHANCE * chance)
    scale = np.where(taken > 0, np.maximum(taken, 1) ** -0.5, 0)[:, None]
    trivial = np.sqrt(taken / taken.sum())[:, None]
    image = np.random.default_rng(0).normal(size=(len(taken), most + _SPARE_AXES))
    last: Any = 0.0
    for number in range(1, _MOST_ROUNDS + 1):
        basis = np.linalg.qr(np.hstack([trivial, image]))[0][:, 1:]
        moves, image = (scale * basis).astype(np.float32), np.zeros(basis.shape)
        for rows, mask in _masks(cells):
            means = mask @ moves / np.maximum(takers[rows, None], 1).astype(np.float32)
            image += mask.T @ means
        image = scale * total(image)
        inertia, turn = (x[..., ::-1][..., :most] for x in np.linalg.eigh(basis.T @ image))
        rise = np.abs(inertia - last).max()
        if number >= _FEWEST_ROUNDS and (rise < 1e-4 or inertia[0] + 2 * rise < least):
            break
        last = inertia
    return scale * (basis @ turn[:, inertia > least])


def _whitened(columns: np.ndarray, present: np.ndarray, total: Total) -> np.ndarray:
    """Uncorrelated, with mean 0 and SD 1, among the units that have scores; 0 for the others."""
    count = total(present.sum())
    centred = (columns - total(columns[present].sum(0))[None] / count) * present[:, None]
    cov = total(centred.T @ centred) / count
    root = np.linalg.cholesky(cov + 1e-9 * np.trace(cov) * np.eye(len(cov)))
    return np.linalg.solve(root, centred.T).T


def cohort_covariates(cells: Cells, most: int, total: Total) -> tuple[np.ndarray, np.ndarray]:
    """Up to `most` columns for the subjects, and as many for the items."""
    axes = _subject_axes(cells, most, total)
    if not axes.shape[1]:
        return axes, np.zeros((cells.shape[0], 0))
    subjects = _whitened(axes, total(cells.answers[1]) > 0, np.asarray)
    sums = np.concatenate([mask @ subjects.astype(np.float32) for _, mask in _masks(cells)])
    takers = cells.answers[0]
    return subjects, _whitened(sums / np.maximum(takers, 1)[:, None], takers > 0, total)
