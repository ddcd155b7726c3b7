"""Fisher information about ability, at the items' posterior means or averaged over their draws."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import numpy as np

from jirt.analysis.scoring.bank import Bank
from jirt.arrays import trees
from jirt.arrays.backend import using
from jirt.arrays.threads import in_threads
from jirt.models.item_curves import ItemCurves
from jirt.posterior.observations import on_cells

KINDS = ("expected", "point")

_MOST_SUBJECTS = 64

_information = on_cells(ItemCurves.information)


def information_at(bank: Bank, kind: str, subjects: Iterable[np.ndarray]) -> np.ndarray:
    """Subjects by items. Each subject is its traits, or a draw of them for each of the bank's."""
    curves = bank.curves
    if kind == "point":
        means = {
            k: x if x.shape[2] == 1 else x.mean(2, keepdims=True) for k, x in curves.values.items()
        }
        curves = replace(curves, values=means)
        subjects = (np.atleast_2d(x).mean(0) for x in subjects)
    curves = trees.map(np.ascontiguousarray, curves)
    with using(bank.backend):
        each = partial(_information, curves)
        found = in_threads(lambda x: each(np.atleast_2d(x), bank.direction), list(subjects))
        return np.array(list(found), float)


def mean_information(bank: Bank, kind: str) -> np.ndarray:
    """Each item's, over the fitted subjects; or over many of them, at even steps of rank."""
    count = min(len(bank.calibrated), _MOST_SUBJECTS)
    ranks = ((np.arange(count) + 0.5) * len(bank.calibrated) / count).astype(int)
    chosen = np.argsort(bank.calibrated)[ranks]
    return information_at(bank, kind, bank.trait_draws[:, chosen].swapaxes(0, 1)).mean(0)
