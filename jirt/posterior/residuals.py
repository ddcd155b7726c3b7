"""Each observed score's term in the quasi-likelihood's estimating equation (Wedderburn, 1974)."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jirt.data.cells import Cells
from jirt.data.sparse import SparseCells
from jirt.posterior.score_observations import ScorePredictor
from jirt.support.progress import tracked

_BLOCK_CELLS, _FEWEST_IN_BLOCK = 2**21, 16


class ScoreResiduals(NamedTuple):
    """Observed cells, under each metric. Subjects, items and traits are positions."""

    subject: np.ndarray
    item: np.ndarray
    trait: np.ndarray
    gradient: np.ndarray  # in the logit: (merit - mean) * (d mean) / variance
    information: np.ndarray  # about the logit: (d mean)**2 / variance
    slope: np.ndarray

    def take(self, which: np.ndarray) -> "ScoreResiduals":
        return ScoreResiduals(*(x[which] for x in self))


def score_residuals(
    predictor: ScorePredictor, cells: Cells, subjects: np.ndarray
) -> ScoreResiduals:
    """Of `cells`, which are those of these `subjects`."""
    (row, column, totals, trials), encoding = cells.entries(), predictor.encoding
    (layer, item), subject = np.divmod(row, len(encoding.ids)), subjects[column]
    mean, variance, rise = predictor.moments(item, subject)[:3, layer, np.arange(len(item))]
    trait, merit = encoding.trait[layer, item], totals / trials
    for number, scale in enumerate(encoding.ranges):
        merit[trait == number] = scale.upwards(merit[trait == number])
    gain = rise / np.maximum(variance, 1e-6 * variance.mean() + 1e-30)
    gain *= encoding.effective_trials(trait, trials)
    slope = predictor.curves.values["discrimination"].mean(2)[layer, item]
    return ScoreResiduals(subject, item, trait, gain * (merit - mean), gain * rise, slope)


def all_residuals(predictor: ScorePredictor, cells: Cells, title: str) -> Iterator[ScoreResiduals]:
    """Of every observed cell, a block of subjects at a time."""
    rows, subjects = map(np.arange, cells.shape)
    count = min(cells.count // _BLOCK_CELLS, len(subjects) // _FEWEST_IN_BLOCK)
    blocks = np.array_split(subjects, 1 if isinstance(cells, SparseCells) else count or 1)
    for block in tracked(title, blocks, len(blocks)):
        yield score_residuals(predictor, cells.take(rows, block), block)
