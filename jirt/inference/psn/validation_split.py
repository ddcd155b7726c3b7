"""Cells kept out of training, to stop it early and to check its predictions."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from jax import Array

from jirt.data.cells import Cells
from jirt.models.curves import linear_predictor, with_asymptotes

_FEWEST, _MOST = 50, 100_000  # cells: fewer say only noise, and more add only time


class ValidationCells(NamedTuple):
    """One entry a cell."""

    items: np.ndarray
    subjects: np.ndarray
    successes: Any
    trials: Any

    def log_odds(self, values: Mapping[str, Array]) -> Array:
        names = ("discrimination", "intercept", "guessing", "ceiling")
        item = {name: values[name][self.items] for name in names}
        logit = linear_predictor(item | {"ability": values["ability"][self.subjects]})
        return with_asymptotes(logit, item)


def split_cells(
    cells: Cells, share: float, rng: np.random.Generator
) -> tuple[Cells, ValidationCells | None]:
    """Split off a share of the observed cells, or none where that would be too few."""
    observed = cells.observed
    answered = int(np.count_nonzero(observed))
    count = min(int(share * answered), _MOST)
    if count < _FEWEST:
        return cells, None
    # Ample candidates, since a list of all the observed cells would be eight times the matrix.
    ample = min(2 * count * observed.size // answered, observed.size)
    candidates = rng.choice(observed.size, ample, replace=False)
    chosen = np.sort(candidates[observed.ravel()[candidates]][:count])
    items, subjects = np.unravel_index(chosen, observed.shape)
    rest = [array.copy() for array in cells.arrays]
    for array in rest:
        array[items, subjects] = 0
    successes, trials = (x[items, subjects].astype(float) for x in (cells.totals, cells.trials))
    return Cells(*rest), ValidationCells(items, subjects, successes, trials)
