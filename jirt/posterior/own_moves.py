"""How far subjects moved by their own new answers, and not because the items did."""

from dataclasses import replace

import numpy as np

from jirt.data.cells import Cells
from jirt.data.responses import Responses, parts_of
from jirt.data.sparse import SparseCells, from_entries
from jirt.models.rescaling import BY_TRAIT, abilities_of
from jirt.posterior.record import Record
from jirt.posterior.residuals import score_residuals
from jirt.posterior.score_observations import ScorePredictor, traits_of

_BLOCK_CELLS, _DRAWS = 2**21, 8
_MOST_STEPS, _SETTLED, _LONGEST_STEP = 8, 0.15, 1.0  # SDs of the subjects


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
    cov = np.atleast_2d(np.cov(traits[:: -(-len(traits) // 64)].reshape(-1, traits.shape[2]).T))
    cov += np.diag(np.diag(cov)) / traits.shape[1] + 1e-9 * np.eye(len(cov))
    size = count if isinstance(cells, SparseCells) else len(subjects) * cells.shape[0]
    blocks = np.array_split(subjects, min(size // _BLOCK_CELLS + 1, len(subjects)))
    found = np.concatenate([_of_block(before, after, predictor, cov, x, at[x]) for x in blocks])
    if any(x in draws for x in BY_TRAIT):
        weights = np.linalg.lstsq(traits.reshape(-1, len(cov)), draws["ability"].ravel())[0]
        found = np.c_[found, found @ weights]
    moves[subjects] = found.reshape(-1, *shape)
    return moves


def _of_block(
    before: Record,
    after: Record,
    predictor: ScorePredictor,
    cov: np.ndarray,
    subjects: np.ndarray,
    at: np.ndarray,
) -> np.ndarray:
    """Fisher scoring back from the fit, where the prior balances the gradient of all the answers."""
    old, whole = parts_of(before.data), parts_of(after.data).cells
    pull = _derivatives(predictor, whole.take(np.arange(whole.shape[0]), at), at)[0]
    precision, sd = np.linalg.inv(cov)[None], np.diag(cov)[None] ** 0.5
    back, moving = np.zeros_like(pull), np.arange(len(at))
    for _ in range(_MOST_STEPS):
        cells = old.cells.take(np.arange(old.cells.shape[0]), subjects[moving])
        if old.metrics:  # Each metric has more rows now.
            row, column, totals, trials = cells.entries()
            row = row + row // len(old.items) * np.int64(after.data.shape[1] - len(old.items))
            shape = whole.shape[0], len(moving)
            cells = from_entries(row * len(moving) + column, totals, trials, shape)
        traits = predictor.traits.copy()
        traits[at] += back[..., None]
        gradient, information = _derivatives(replace(predictor, traits=traits), cells, at[moving])
        gradient -= pull[moving] + back[moving] @ precision[0]
        step = np.linalg.solve(information + precision, gradient[..., None])[..., 0]
        length = np.abs(step / sd).max(1)
        back[moving] += step / np.maximum(length / _LONGEST_STEP, 1)[:, None]
        if not len(moving := moving[length > _SETTLED]):
            break
    return -back


def _derivatives(
    predictor: ScorePredictor, cells: Cells, subjects: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each subject's gradient in its traits, and its information."""
    count, size = predictor.traits.shape[:2]
    gradient, information = np.zeros(count * size), np.zeros((count, size, size))
    if cells.count:
        found, values = score_residuals(predictor, cells, subjects), predictor.curves.values
        # For each trait that a cell reads: which it is, and the item's slope on it.
        reads = [(found.trait, found.slope)]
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
