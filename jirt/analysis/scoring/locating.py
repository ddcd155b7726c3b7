"""Where one new subject stands: the posterior of its traits, given its answers."""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import special

from jirt.analysis.scoring.bank import Bank
from jirt.arrays import Array, jit, to_host, xp
from jirt.arrays.backend import using
from jirt.arrays.derivatives import expand
from jirt.models.item_curves import Encoded, ItemCurves
from jirt.posterior.observations import on_cells

_CHUNK, _GRID, _NODES = 128, 32, 256
_TAIL = 8.0  # degrees of freedom: a new subject is often unlike those before it
_REACH, _NEGLIGIBLE = 14.0, 11.0  # prior SDs; and units of log density
_MOST_STEPS = 40


class Answers(NamedTuple):
    """One subject's, in the bank's order."""

    items: np.ndarray
    scores: np.ndarray  # by metric and item, with NaN for a metric that is missing
    trials: np.ndarray

    def take(self, which: np.ndarray) -> "Answers":
        return Answers(self.items[which], self.scores[:, which], self.trials[:, which])


class Belief(NamedTuple):
    """Weighted nodes; and ability as a mixture of normals, one at each."""

    nodes: np.ndarray
    weights: np.ndarray
    abilities: np.ndarray
    kernel_sd: float

    @property
    def ability(self) -> float:
        return float(self.weights @ self.abilities)

    @property
    def sd(self) -> float:
        return float(
            np.sqrt(self.weights @ (self.abilities - self.ability) ** 2 + self.kernel_sd**2)
        )

    def above(self, levels: np.ndarray | float) -> np.ndarray:
        return (
            special.ndtr(np.subtract.outer(self.abilities, levels).T / self.kernel_sd)
            @ self.weights
        )

    def quantiles(self, shares: np.ndarray) -> np.ndarray:
        levels = self.ability + self.sd * np.linspace(-6, 6, 193)
        return np.interp(shares, 1 - self.above(levels), levels)

    def draws(self, count: int) -> np.ndarray:
        """Evenly spaced in probability, and moved to the exact mean."""
        order = np.argsort(self.abilities)
        at = np.searchsorted(self.weights[order].cumsum(), (np.arange(count) + 0.5) / count)
        picked = self.nodes[order[np.minimum(at, len(order) - 1)]]
        return picked + (self.weights @ self.nodes - picked.mean(0))


_at_nodes = on_cells(ItemCurves.marginal_log_likelihood)


@jit
def _expansion(curves: ItemCurves, answers: Encoded, traits: Array) -> Array:
    """The value, and then rows of the gradient and the Hessian."""
    found = expand(lambda x: (curves.marginal_log_likelihood(answers, x), None), traits)
    return xp.vstack([xp.full_like(found.gradient, found.value), found.gradient, found.hessian])


class _Density:
    """In coordinates where the prior is a standard Student's t."""

    def __init__(self, bank: Bank, answers: Answers) -> None:
        self.centre, self.root, self.chunks = bank.centre, np.linalg.cholesky(bank.cov), []
        encoded = bank.encoding.encode(*answers)
        # Continuous scores are dear to evaluate, and their likelihood is smooth.
        self.thinning = 4 if any(bank.encoding.latent) else 1
        draws = slice(None, None, self.thinning)
        for start in range(0, len(answers.items), _CHUNK):
            chunk = slice(start, start + _CHUNK)
            own = [tuple(x[:, chunk] for x in y) for y in encoded]
            self.chunks.append((bank.curves.take(answers.items[chunk], draws), own))

    def traits(self, white: np.ndarray) -> np.ndarray:
        return self.centre + white @ self.root.T

    def _prior(self, white: np.ndarray) -> np.ndarray:
        return -(_TAIL + len(self.centre)) / 2 * np.log1p((white**2).sum(-1) / _TAIL)

    def __call__(self, white: np.ndarray) -> np.ndarray:
        parts = [_at_nodes(*x, self.traits(white)) for x in self.chunks]
        return np.sum(to_host(parts), 0, float) + self._prior(white)

    def expansion(self, white: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """The value, the gradient and a positive curvature."""
        parts = [_expansion(*x, self.traits(white)) for x in self.chunks]
        rows = np.sum(to_host(parts), 0, float) + np.zeros((len(white) + 2, len(white)))
        values, vectors = np.linalg.eigh(-self.root.T @ rows[2:] @ self.root)
        prior_weight = (_TAIL + len(white)) / (_TAIL + max(white @ white, len(white)))
        curvature = vectors * (np.maximum(values, 0) + prior_weight) @ vectors.T
        gradient = rows[1] @ self.root - white * (_TAIL + len(white)) / (_TAIL + white @ white)
        return float(rows[0, 0] + self._prior(white)), gradient, curvature


def _on_grid(density: _Density) -> tuple[np.ndarray, np.ndarray]:
    """Narrow an even grid until the posterior fills it."""
    grid = np.linspace(-_REACH, _REACH, _GRID)
    for _ in range(_MOST_STEPS):
        logs = density(grid[:, None])
        first, last = np.flatnonzero(logs > logs.max() - _NEGLIGIBLE)[[0, -1]]
        if last - first > _GRID // 2:
            break
        step = grid[1] - grid[0]
        grid = np.linspace(grid[first] - step, grid[last] + step, _GRID)
    return grid[:, None], logs


@cache
def _noise(dims: int, count: int) -> np.ndarray:
    """Mirrored normal points with the exact covariance."""
    half = np.random.default_rng(0).normal(size=(max(count // 2, 4 * dims), dims))
    half = half @ np.linalg.inv(np.linalg.cholesky(half.T @ half / len(half))).T
    return np.vstack([half, -half])


def _around_mode(density: _Density) -> tuple[np.ndarray, np.ndarray]:
    """Newton's method, and then importance weights on draws from a wider Gaussian."""
    white = np.zeros(len(density.centre))
    value, gradient, curvature = density.expansion(white)
    share = 1.0
    for _ in range(_MOST_STEPS):
        step = np.linalg.solve(curvature, gradient)
        if share * step @ gradient < 1e-3:
            break
        step *= share / max(1, np.abs(step).max() / 2)
        trial = density.expansion(white + step)
        if trial[0] > value:
            white, (value, gradient, curvature), share = white + step, trial, 1.0
        else:
            share /= 2
    noise = _noise(len(white), _NODES // density.thinning)
    widening = 1 + 0.4 / np.sqrt(len(white))
    nodes = white + widening * noise @ np.linalg.inv(np.linalg.cholesky(curvature))
    return nodes, density(nodes) + (noise**2).sum(1) / 2


def locate_subject(bank: Bank, answers: Answers) -> Belief:
    density = _Density(bank, answers)
    with using(bank.backend):
        white, logs = (_on_grid if len(bank.centre) == 1 else _around_mode)(density)
    nodes, weights = density.traits(white), special.softmax(logs)
    abilities = bank.level + (nodes - bank.centre) @ bank.weights
    mean = weights @ abilities
    variance = weights @ (abilities - mean) ** 2
    # The items share an error: that of the fitted subjects' origin and unit.
    shared = (1 + ((mean - bank.level) / bank.spread) ** 2) * bank.abilities.var(0).mean()
    from_data = max(1 - variance / (bank.weights @ bank.cov @ bank.weights), 0)
    clusters = (bank.design_effect(weights @ nodes, answers.items) - 1) * from_data * variance
    # A fifth of the variance goes to smooth the nodes.
    kernel_sd = np.sqrt(variance / 5 + bank.leftover + shared / len(bank.calibrated) + clusters)
    return Belief(nodes, weights, mean + (abilities - mean) * np.sqrt(4 / 5), float(kernel_sd))
