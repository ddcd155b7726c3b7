"""The centre of the marginal posterior, and its curvature there."""

from collections import deque
from typing import NamedTuple

import numpy as np
from scipy import linalg

from jirt.inference.lbfgs import direction
from jirt.inference.pairwise import item, passes
from jirt.inference.pairwise.item import Guess
from jirt.inference.pairwise.marginal import SCALARS, SCALE, Marginal
from jirt.models.pairwise.hyperpriors import SITES
from jirt.support.errors import DataError

History = deque[tuple[np.ndarray, np.ndarray]]

TOLERANCE = 0.1  # posterior SDs; the last round moves no coordinate twice as far

_FIRST_UPDATES, _UPDATES, _STEPS, _HALVINGS, _MEMORY = 3, 2, 10, 6, 20
_REACH = 1.5  # of one round, in prior SDs or in units of ability: the nodes serve no further
_FAR = 3.0  # posterior SDs
_GAMMA, _MEDIAN = SITES.index("gamma"), SITES.index("prompt_discrimination_median")


class Centre(NamedTuple):
    position: np.ndarray
    cov: np.ndarray
    guesses: list[Guess]
    postures: list[passes.Posture]
    surveyed: np.ndarray  # the position that the postures are for
    distance: float  # that the last round would have moved, in SDs
    concave: bool
    cut_short: bool


def _inverse(matrix: np.ndarray) -> tuple[np.ndarray, bool]:
    """Invert, with any negative curvature turned round; and say whether there was none."""
    if not np.isfinite(matrix).all():
        raise DataError("the curvature overflowed; enable float64 with JAX_ENABLE_X64=1.")
    try:
        return linalg.cho_solve(linalg.cho_factor(matrix), np.eye(len(matrix))), True
    except linalg.LinAlgError:
        values, vectors = linalg.eigh(matrix)
        return vectors / np.where(values < 0, 1 - values, values + 1e-3) @ vectors.T, False


def _update(
    marginal: Marginal, position: np.ndarray, guesses: list[Guess], times: int
) -> list[Guess]:
    for _ in range(times if marginal.chart.model._has_items else min(times, 1)):
        guesses = marginal.better_guesses(position, guesses)
    return guesses


def _set_unit(
    marginal: Marginal, position: np.ndarray, guesses: list[Guess]
) -> tuple[np.ndarray, list[Guess]]:
    """Stretch the abilities against the slopes as the priors ask. Steps crawl along that ridge."""
    learnt, prefixes = marginal.chart.learnt, [x.kind.prefix for x in marginal.blocks]
    anchor, (line, slopes) = "" if "" in prefixes else "prompt_", marginal.line(position)
    if anchor not in prefixes or "ability_scale" not in learnt or (anchor and None in prefixes):
        return position, guesses
    point = marginal.point(line)
    logs = [
        np.asarray(item.means(block, guess, point))[np.asarray(block.items) >= 0, 0]
        for block, guess in zip(marginal.blocks, guesses, strict=True)
        if block.kind.prefix == anchor
    ]
    along = np.zeros(SCALARS)
    along[SCALE] = 1 / slopes[SCALE]
    if slopes[_MEDIAN] or None in prefixes:
        follower = _MEDIAN if slopes[_MEDIAN] else _GAMMA
        along[follower] = -1 / slopes[follower]
    own, spread = (
        np.concatenate(logs),
        np.exp(2 * line[SITES.index(f"{anchor}discrimination_scale")]),
    )
    stretch = (own.sum() / spread - along @ position[:SCALARS]) / (
        len(own) / spread + along @ along
    )
    moved = np.append(position[:SCALARS] + stretch * along, position[SCALARS:] * np.exp(stretch))
    return moved, [
        x._replace(shift=np.asarray(x.shift) - stretch * np.asarray(x.precision)[..., 0])
        for x in guesses
    ]


def _climb(
    marginal: Marginal, start: np.ndarray, guesses: list[Guess], cov: np.ndarray, history: History
) -> np.ndarray:
    """A few quasi-Newton steps, with the guesses held."""
    position, (value, gradient), sd = start, marginal.survey(start, guesses), np.sqrt(np.diag(cov))
    for _ in range(_STEPS):
        step = direction(-gradient, history, lambda x: cov @ x)
        if np.abs(step / sd).max() < TOLERANCE / 4:
            return position + step
        step /= max(1, np.abs(step).max() / (_REACH / 2))
        for _ in range(_HALVINGS):
            trial = marginal.survey(position + step, guesses)
            # Near the top a gain is lost in rounding, and the gradients tell it better.
            slight = abs(step @ gradient) + abs(step @ trial[1]) < 0.5
            if trial[0] > value or (slight and step @ (gradient + trial[1]) > 0):
                break
            step /= 2
        else:
            return position
        if step @ (gradient - trial[1]) > 0:
            history.append((step, gradient - trial[1]))
        position, (value, gradient) = position + step, trial
        if np.abs(position - start).max() > _REACH:
            break
    return position


def solve(marginal: Marginal, ability: np.ndarray, max_sweeps: int) -> Centre:
    """Alternate between improving the guesses and climbing, from the given abilities."""
    position = np.append(np.zeros(SCALARS), ability)
    guesses = [passes.blank_guess(block) for block in marginal.blocks]
    guesses, distance = _update(marginal, position, guesses, _FIRST_UPDATES), np.inf
    share, last, due = 1.0, np.zeros(marginal.size), 0
    # The curvature takes a pass for each seat of an item with votes, and is then kept for longer.
    price = max(x.seats.shape[1] * (x.pairs is not None) for x in marginal.blocks)
    while True:
        if distance > _FAR and share == 1:
            position, guesses = _set_unit(marginal, position, guesses)
        guesses = _update(marginal, position, guesses, _UPDATES + (distance > _FAR))
        if fresh := marginal.passes >= min(due, max_sweeps) or share * distance < TOLERANCE:
            matrix, postures = marginal.curvature(position, guesses)
            (cov, concave), due = _inverse(matrix), marginal.passes + price
            history: History = deque(maxlen=_MEMORY)
        start, step = position, _climb(marginal, position, guesses, cov, history) - position
        stride = step / np.sqrt(np.diag(cov))
        # The guesses lag behind, and on a curved ridge whole rounds can swing to and fro.
        if stride @ last < 0 and np.abs(stride).max() > distance / 2:
            share /= 2
        position, last, distance = start + share * step, stride, float(np.abs(stride).max())
        if fresh and (share * distance < 2 * TOLERANCE or marginal.passes >= max_sweeps):
            if not marginal.chart.model._has_items:
                cov = _inverse(marginal.with_free_variances(position, matrix))[0]
            return Centre(
                position,
                cov,
                guesses,
                postures,
                start,
                distance,
                concave,
                marginal.passes >= max_sweeps,
            )
