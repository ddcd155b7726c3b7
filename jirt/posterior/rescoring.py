"""Score subjects on items that are held: new ones on the old items, and old ones on the new."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from jirt.arrays import Float
from jirt.data.cells import Cells
from jirt.data.parts import Parts
from jirt.data.responses import Responses, parts_of
from jirt.data.sparse import SparseCells, from_entries
from jirt.models.rescaling import BY_TRAIT, abilities_of, general_weights
from jirt.posterior.observations import thinned
from jirt.posterior.record import Record
from jirt.posterior.residuals import score_residuals
from jirt.posterior.score_observations import ScorePredictor, traits_of

_BLOCK_CELLS, _DRAWS = 2**21, 64
_MOST_STEPS, _SETTLED, _LONGEST_STEP = 10, 0.1, 1.0  # SDs of the subjects


class Scorer(NamedTuple):
    """A fit's items, and its population of subjects."""

    predictor: ScorePredictor  # at the means
    slopes: Float[np.ndarray, "3 metric item dim"]  # mean, variance, covariance with the intercept
    precision: Float[np.ndarray, "trait trait"]

    @classmethod
    def of(cls, record: Record) -> Self:
        draws = record.pooled()
        at = thinned(len(draws["ability"]), min(len(draws["ability"]), _DRAWS))
        few = {name: x[at] for name, x in draws.items()}
        intercept = few["intercept"].reshape(len(at), record.data.shape[1], -1, 1)
        slope = few.get("discrimination", np.ones_like(intercept)).reshape(intercept.shape)
        if "loading" in few:
            slope = np.concatenate([slope, few["loading"][:, :, None]], -1)
        between = (slope * (intercept - intercept.mean(0)[None])).mean(0)
        predictor = ScorePredictor.rough(record, 1, 1)
        slopes = np.array([slope.mean(0), slope.var(0), between]).swapaxes(1, 2)
        slopes[0, ..., 0] = predictor.curves.values["discrimination"][..., 0]
        if "loading" in few:
            slopes[0, ..., 1:] = predictor.curves.values["loading"][:, :, 0]
        traits = traits_of(few)
        cov = np.atleast_2d(np.cov(traits.reshape(-1, traits.shape[2]).T))
        # Few subjects leave some directions unexplored.
        cov += np.diag(np.diag(cov) / traits.shape[1] + 1e-9)
        return cls(predictor, slopes, np.linalg.inv(cov))

    @property
    def traits(self) -> Float[np.ndarray, "subject trait"]:
        return self.predictor.traits[..., 0]

    def derivatives(self, cells: Cells, traits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For subjects with these cells and traits: the gradient, and the information."""
        count, size = traits.shape
        gradient, information = np.zeros(count * size), np.zeros(count * size * size)
        if cells.count:
            own = replace(self.predictor, traits=traits[..., None].astype(self.traits.dtype))
            found = score_residuals(own, cells, np.arange(count))
            layer = found.trait if self.slopes.shape[1] > 1 else 0
            slope, variance, between = self.slopes[:, layer, found.item].swapaxes(1, 2)
            for dim, rate in enumerate(slope):
                place = found.subject * size + found.trait + dim
                # An uncertain slope draws a subject in, as it does in the fit.
                doubt = variance[dim] * traits.ravel()[place] + between[dim]
                terms = found.gradient * rate - found.information * doubt
                gradient += np.bincount(place, terms, len(gradient))
                for other, second in enumerate(slope):
                    terms = found.information * (rate * second + (dim == other) * variance[dim])
                    pair = place * size + found.trait + other
                    information += np.bincount(pair, terms, len(information))
        return gradient.reshape(count, size), information.reshape(count, size, size)

    def modes(self, cells: Cells, start: np.ndarray, pull: np.ndarray) -> tuple[np.ndarray, ...]:
        """By Fisher scoring; and the variances. At `start` the log prior's gradient is `-pull`."""
        sd, rows = np.diag(np.linalg.inv(self.precision))[None] ** 0.5, np.arange(cells.shape[0])
        (move, variance), moving = np.zeros((2, *start.shape)), np.arange(len(start))
        for _ in range(_MOST_STEPS):
            gradient, information = self.derivatives(
                cells.take(rows, moving), (start + move)[moving]
            )
            gradient -= pull[moving] + move[moving] @ self.precision
            cov = np.linalg.inv(information + self.precision[None])
            step = (cov @ gradient[..., None])[..., 0]
            length, variance[moving] = np.abs(step / sd).max(1), np.einsum("saa->sa", cov)
            move[moving] += step / np.maximum(length / _LONGEST_STEP, 1)[:, None]
            if not len(moving := moving[length > _SETTLED]):
                break
        return start + move, variance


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
    old, whole, scorer, found = parts_of(before.data), parts_of(after.data), Scorer.of(after), []
    rows, height = _rows(old, whole), whole.cells.shape[0]
    for block in _blocks(subjects, whole.cells):
        answers, now = old.cells.take(np.arange(len(rows)), block), scorer.traits[at[block]]
        if old.metrics:  # Each metric has more rows now.
            row, column, totals, trials = answers.entries()
            flat = rows[row] * len(block) + column
            answers = from_entries(flat, totals, trials, (height, len(block)))
        # At the fit, the prior balances the gradient of all the answers.
        pull = scorer.derivatives(whole.cells.take(np.arange(height), at[block]), now)[0]
        found.append(now - scorer.modes(answers, now, pull)[0])
    own = np.concatenate(found)
    if any(x in draws for x in BY_TRAIT):
        own = np.c_[own, own @ general_weights(draws)]
    moves[subjects] = own.reshape(-1, *shape)
    return moves


def newcomers(before: Record, whole: Parts) -> tuple[np.ndarray, np.ndarray]:
    """The traits of the subjects that `whole` adds, on the earlier items; and their variances."""
    scorer, rows = Scorer.of(before), _rows(parts_of(before.data), whole)
    known, size = scorer.traits.shape
    found = [np.zeros((2, 0, size))]
    for block in _blocks(np.arange(known, len(whole.subjects)), whole.cells):
        start = np.tile(scorer.traits.mean(0), (len(block), 1))
        found.append(np.array(scorer.modes(whole.cells.take(rows, block), start, 0 * start)))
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
