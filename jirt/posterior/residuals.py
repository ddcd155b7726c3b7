"""What was observed of each subject on each item, beside what the fit expected."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from jirt.data.cells import Cells
from jirt.data.comparisons import Comparisons
from jirt.data.sources import Sources
from jirt.likelihoods import comparisons
from jirt.models.pairwise.base import Arena
from jirt.models.pairwise.design import distinct
from jirt.posterior.preference import by_unit, in_chunks, logit_of, worth_of

Draws = Mapping[str, np.ndarray]  # with the draw first


class Outcomes(NamedTuple):
    """A row for each observed pair of a subject and an item, as positions; -1 is no item."""

    subject: np.ndarray
    item: np.ndarray
    count: np.ndarray  # type: ignore[assignment]
    observed: np.ndarray  # a mean over the count, as is the next
    expected: np.ndarray
    variance: np.ndarray  # of their difference

    @property
    def residual(self) -> np.ndarray:
        return (self.observed - self.expected) / np.sqrt(np.maximum(self.variance, 1e-12))


def of_answers(cells: Cells, chance: np.ndarray, correlation: float) -> Outcomes:
    """`chance` is items by subjects."""
    at = item, subject = np.nonzero(cells.observed)
    trials, expected = cells.trials[at].astype(int), chance[at]
    variance = expected * (1 - expected) * (1 + (trials - 1) * correlation) / trials
    return Outcomes(subject, item, trials, cells.totals[at] / trials, expected, variance)


def of_rewards(model: Arena, sources: Sources, draws: Draws, rewards: Comparisons) -> Outcomes:
    """A prompt's level is judged by the other subjects' rewards."""
    values = rewards._contents.evidence.values  # type: ignore[union-attr]
    row, column = np.nonzero(np.isfinite(values))
    subject = sources.subjects.get_indexer(rewards.subjects)[column]
    item = sources.items.get_indexer(rewards.items)[row]
    hyper, units = by_unit(model, sources, draws)
    rows = {"subject": subject} | ({"item": item} if model._has_items else {})
    worth = in_chunks(partial(_mean_worth, hyper, units), rows, units["ability"].shape[1])
    typical = {name: np.mean(x, dtype=float) for name, x in jax.device_get(hyper).items()}
    raw = values[row, column] - typical["reward_mean"] - worth
    pooling = np.asarray(comparisons.reward_pooling(typical, np.bincount(row)[row] - 1))  # type: ignore[arg-type]
    expected = values[row, column] - raw + pooling * (np.bincount(row, raw)[row] - raw)
    variance = typical["reward_noise"] ** 2 * (1 + pooling)
    return Outcomes(subject, item, np.ones(len(row), int), values[row, column], expected, variance)


@jax.jit
def _mean_worth(hyper: dict, units: dict, rows: dict) -> Array:
    return worth_of(hyper, units, rows["subject"], rows.get("item")).mean(1)


@jax.jit
def _moments(hyper: dict, units: dict, rows: dict) -> Array:
    """The mean of the first seat's share of a win and of its square, without any interaction."""
    seats, item = (rows["first"], rows["second"]), rows.get("item")
    first, second = (worth_of(hyper, units, x, item) for x in seats)
    fail = None
    if "both_bad_weight" in hyper:
        fail = comparisons.log_both_fail(*(logit_of(units, x, item) for x in seats))
    gap = comparisons.vote_gap(hyper, first - second)
    win, loss = (jnp.exp(comparisons.vote_log_density(hyper, x, gap, fail)) for x in np.eye(2, 4))  # type: ignore[arg-type]
    tie = 1 - win - loss
    return jnp.stack([(win + tie / 2).mean(1), (win + tie / 4).mean(1)], 1)


def of_votes(model: Arena, sources: Sources, draws: Draws, pairs: Comparisons) -> Outcomes:
    """Each vote counts for both its subjects, and a tie as half a win."""
    votes, subjects = pairs._votes_among(sources.subjects, sources.items), sources.shape[0]
    which, seats = distinct(votes, subjects, model._prompted(sources))
    rows = {name: x for name, x in zip(votes._fields, seats, strict=False) if x is not None}
    hyper, units = by_unit(model, sources, draws)
    mean, square = in_chunks(partial(_moments, hyper, units), rows, units["ability"].shape[1])[
        which
    ].T
    item = np.full(len(mean), -1) if votes.item is None else votes.item.astype(np.int64)
    cell, keys = pd.factorize(np.concatenate([item * subjects + x for x in votes[:2]]), sort=True)
    count = np.bincount(cell)
    observed, expected, variance = (
        np.bincount(cell, np.concatenate(x)) / count
        for x in ((votes.target, 1 - votes.target), (mean, 1 - mean), (square - mean**2,) * 2)
    )
    return Outcomes(keys % subjects, keys // subjects, count, observed, expected, variance / count)
