"""Draw items with given probabilities, so that weighted sums over them match the bank's.

This is the cube method of Deville and Tillé, with many of its steps taken at once.
"""

import numpy as np

_SETTLED = 1e-9


def capped(weights: np.ndarray, total: float, costs: np.ndarray | None = None) -> np.ndarray:
    """Probabilities in proportion to the weights, none above 1, whose costs sum to `total`."""
    costs = np.ones(len(weights)) if costs is None else costs
    chances, free = np.ones(len(weights)), np.ones(len(weights), bool)
    while free.any():
        chances[free] = weights[free] * (total - costs[~free].sum()) / (weights @ (costs * free))
        if chances.max() <= 1:
            break
        free &= chances < 1
        chances[~free] = 1
    return chances


def _fly(
    chances: np.ndarray, open_: np.ndarray, kept: np.ndarray, rng: np.random.Generator
) -> None:
    """Walk at random, keeping each column's sum, until no more units are open than columns."""
    width = kept.shape[1] + 1
    while len(open_ := rng.permutation(open_[_is_open(chances[open_])])) >= width:
        groups = open_[: len(open_) // width * width].reshape(-1, width)
        direction, now = np.linalg.qr(kept[groups], "complete")[0][..., -1], chances[groups]
        size = np.maximum(np.abs(direction), 1e-300)
        up, down = ((np.where(direction * x > 0, 1 - now, now) / size).min(1) for x in (1, -1))
        step = np.where(rng.random(len(groups)) * (up + down) < down, up, -down)
        chances[groups] = now + direction * step[:, None]


def _is_open(chances: np.ndarray) -> np.ndarray:
    return (chances > _SETTLED) & (chances < 1 - _SETTLED)


def draw(
    chances: np.ndarray, strata: np.ndarray, columns: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return the positions drawn. Each stratum gets its expected number, rounded either way.

    The `columns` come in order of importance: the last are the first to be given up.
    """
    state, everyone, ones = chances.copy(), np.arange(len(chances)), np.ones((len(chances), 1))
    weighted = columns / np.maximum(chances, 1e-300)[:, None]
    members = [everyone[strata == x] for x in np.unique(strata)]
    for own in members:
        _fly(state, own, np.hstack([ones, weighted]), rng)
    if len(left := everyone[_is_open(state)]):
        labels = strata[left, None] == np.unique(strata[left])
        rest, kept = state[left], np.hstack([labels, weighted[left]])
        for width in range(kept.shape[1], labels.shape[1], -1):
            _fly(rest, np.arange(len(left)), kept[:, :width], rng)
        state[left] = rest
    for own in [*members, everyone]:
        _fly(state, own, ones, rng)
    return everyone[rng.random(len(state)) < np.where(_is_open(state), state, state.round())]
