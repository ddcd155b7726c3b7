"""Score subjects on items that are held: new ones on the old items, and old ones on the new."""

from dataclasses import replace

import numpy as np

from jirt.data.cells import Cells
from jirt.data.parts import Parts
from jirt.data.responses import Responses, parts_of
from jirt.data.sparse import SparseCells, from_entries
from jirt.models.rescaling import BY_TRAIT, abilities_of, general_weights
from jirt.posterior.observations import thinned
from jirt.posterior.record import Record
from jirt.posterior.residuals import score_residuals
from jirt.posterior.score_observations import ScorePredictor, traits_of

_BLOCK_CELLS, _DRAWS = 2**21, 8
_MOST_STEPS, _SETTLED, _LONGEST_STEP = 10, 0.1, 1.0  # SDs of the subjects


def own_moves(before: Record, after: Record, at: np.ndarray, changed: np.ndarray) -> np.ndarray:
    """Each earlier subject's abilities, less what its old answers alone give on the items as now.

    `at` are their places in `after`, on whose scale the moves are, laid out as by `abilities_of`.
    They are NaN where votes are among the data, since those tie each subject to its rivals.
    """
    draws = after.pooled()
    shape = abilities_of({name: x[:1] for name, x in draws.items()}).shape[2:]
    moves, subjects = np.zeros((len(at), *shape)), np.flatnonzero(changed)
    if not isinstance(after.data, Responses) or not len(subjects):
        moves[changed] = np.nan
        return moves
    cells, traits = parts_of(after.data).cells, traits_of(draws)
    count = int(cells.answers[1][at[subjects]].sum())
    predictor = ScorePredictor.rough(after, 4 * count, _DRAWS)
    old, found = parts_of(before.data), []
    rows, precision = _rows(old, parts_of(after.data)), _precision(traits)
    for block in _blocks(subjects, cells):
        pull = _derivatives(predictor, cells.take(np.arange(cells.shape[0]), at[block]), at[block])[
            0
        ]
        answers = old.cells.take(np.arange(len(rows)), block)
        if old.metrics:  # Each metric has more rows now.
            row, column, totals, trials = answers.entries()
            flat = rows[row] * len(block) + column
            answers = from_entries(flat, totals, trials, (cells.shape[0], len(block)))
        # At the fit, the prior balances the gradient of all the answers.
        found.append(-_scored(predictor, answers, at[block], precision, pull)[0])
    own = np.concatenate(found)
    if any(x in draws for x in BY_TRAIT):
        own = np.c_[own, own @ general_weights(draws)]
    moves[subjects] = own.reshape(-1, *shape)
    return moves


def newcomers(before: Record, whole: Parts) -> tuple[np.ndarray, np.ndarray]:
    """The traits of the subjects that `whole` adds, on the earlier items; and their variances."""
    traits, rows = traits_of(before.pooled()), _rows(parts_of(before.data), whole)
    subjects, precision = np.arange(traits.shape[1], len(whole.subjects)), _precision(traits)
    predictor, found = ScorePredictor.rough(before, 1, 1), [np.zeros((2, 0, traits.shape[2]))]
    centre = predictor.traits.mean(0, keepdims=True)
    for block in _blocks(subjects, whole.cells):
        own, at = replace(predictor, traits=centre.repeat(len(block), 0)), np.arange(len(block))
        pull = np.zeros((len(block), traits.shape[2]))
        move, variance = _scored(own, whole.cells.take(rows, block), at, precision, pull)
        found.append(np.array([centre[..., 0] + move, variance]))
    mean, variance = np.concatenate(found, 1)
    return mean, variance


def _rows(old: Parts, whole: Parts) -> np.ndarray:
    """Where the earlier rows of cells stand now. The earlier items come first."""
    layers = np.arange(max(len(old.metrics), 1))[:, None]
    return (layers * len(whole.items) + np.arange(len(old.items))[None]).ravel()


def _blocks(subjects: np.ndarray, cells: Cells) -> list[np.ndarray]:
    each = cells.count / cells.shape[1] if isinstance(cells, SparseCells) else cells.shape[0]
    width = max(int(_BLOCK_CELLS // each), 1)
    return [subjects[x : x + width] for x in range(0, len(subjects), width)]


def _precision(traits: np.ndarray) -> np.ndarray:
    """Of the population. Few subjects leave some directions unexplored."""
    some = traits[thinned(len(traits), min(len(traits), 64))].reshape(-1, traits.shape[2])
    cov = np.atleast_2d(np.cov(some.T))
    return np.linalg.inv(cov + np.diag(np.diag(cov) / traits.shape[1] + 1e-9))


def _scored(
    predictor: ScorePredictor, cells: Cells, at: np.ndarray, precision: np.ndarray, pull: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The move of the subjects `at` to their modes, by Fisher scoring; and their variances.

    Where they start, the gradient of their log prior is `-pull`.
    """
    sd, rows = np.diag(np.linalg.inv(precision))[None] ** 0.5, np.arange(cells.shape[0])
    (move, variance), moving = np.zeros((2, *pull.shape)), np.arange(len(at))
    for _ in range(_MOST_STEPS):
        traits = predictor.traits.copy()
        traits[at] += move[..., None]
        own = replace(predictor, traits=traits), cells.take(rows, moving), at[moving]
        gradient, information = _derivatives(*own)
        cov = np.linalg.inv(information + precision[None])
        step = (cov @ (gradient - pull[moving] - move[moving] @ precision)[..., None])[..., 0]
        length, variance[moving] = np.abs(step / sd).max(1), np.einsum("saa->sa", cov)
        move[moving] += step / np.maximum(length / _LONGEST_STEP, 1)[:, None]
        if not len(moving := moving[length > _SETTLED]):
            break
    return move, variance


def _derivatives(
    predictor: ScorePredictor, cells: Cells, subjects: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each subject's gradient in its traits, and its information."""
    count, size = predictor.traits.shape[:2]
    gradient, information = np.zeros(count * size), np.zeros((count, size, size))
    if cells.count:
        found, values = score_residuals(predictor, cells, subjects), predictor.curves.values
        # For each trait that a cell reads: which it is, and the item's slope on it.
        reads: list[tuple] = [(found.trait, found.slope)]
        if "loading" in values:
            reads += [(k, x[found.item]) for k, x in enumerate(values["loading"][0].mean(1).T, 1)]
        for trait, slope in reads:
            place = found.subject * size + trait
            gradient += np.bincount(place, found.gradient * slope, count * size)
            for other, rate in reads:
                weights = found.information * slope * rate
                sums = np.bincount(place * size + other, weights, information.size)
                information += sums.reshape(information.shape)
    return gradient.reshape(count, size)[subjects], information[subjects]
