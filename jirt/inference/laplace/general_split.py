"""Move draws along the directions that no data can see.

The total abilities have a correlation matrix C. Many splits of it into general ability and offsets
fit alike, and a sampler crosses them slowly. A split is the loadings ``l = 1 / sqrt(1 + D**2)``,
for which ``C - l l'`` must be positive definite; so ``l = L u``, with ``C = L L'`` and u in the
unit ball. Metropolis steps on u, under the prior alone, leave the posterior as it is.
"""

from typing import Any

import numpy as np

from jirt.arrays import Array, Float, jit, loops, random, xp
from jirt.arrays.random import Key
from jirt.models.gaussians import apply
from jirt.models.spec import Spec

_STEPS = 400
_SHORTEST_STEP = 0.05


@jit
def _walk(spec: Spec, root: Array, start: Float[Array, "draw trait"], noise: tuple) -> Array:
    """The `noise` is each step's moves, and the logarithms of its uniforms."""
    prior: Any = spec.hyperpriors()["offset_scale"]
    traits, power = spec.predictor.traits, spec.subjects.residual.concentration - 1  # type: ignore[attr-defined]

    def log_density(u: Array) -> Array:
        loading, room = apply(root, u), 1 - (u**2).sum(1)
        allowed = (room > 0) & ((loading > 0) & (loading < 1)).all(1)
        rest = 1 - loading**2
        # LKJ's determinant, and the Jacobians from the loadings to D and from C to R.
        jacobian = 2 * xp.log(loading) + (traits / 2 + power) * xp.log(rest)
        terms = prior.log_density_at(xp.sqrt(rest) / loading) - jacobian
        return xp.where(allowed, terms.sum(1) + power * xp.log(room), -np.inf)

    def step(state: tuple[Array, Array], own: tuple[Array, Array]) -> tuple[tuple, None]:
        density = log_density(proposal := state[0] + own[0])
        taken = own[1] < density - state[1]
        return (
            xp.where(taken[:, None], proposal, state[0]),
            xp.where(taken, density, state[1]),
        ), None

    return loops.scan(step, (start, log_density(start)), noise)[0][0]


def _noise(key: Key, draws: int, traits: int) -> tuple[np.ndarray, np.ndarray]:
    """Moves of many lengths."""
    lengths, uniforms = random.uniform(random.fold_in(key, 0), (2, _STEPS, draws))
    moves = random.normal(random.fold_in(key, 1), (_STEPS, draws, traits)) / traits**0.5
    return moves * _SHORTEST_STEP ** lengths[..., None], np.log1p(-uniforms)


def redraw(spec: Spec, hyper: dict[str, np.ndarray], key: Key) -> dict[str, np.ndarray]:
    """Redraw ``offset_scale`` and ``offset_correlation`` in named draws, the draw first."""

    def outer(x: np.ndarray) -> np.ndarray:
        return x[:, None] * x[..., None]

    scale, eye = hyper["offset_scale"].astype(float), np.eye(spec.predictor.traits)
    loading = 1 / np.sqrt(1 + scale**2)
    between = (1 - 1e-5) * hyper["offset_correlation"].astype(float) + 1e-5 * eye
    totals = outer(loading) * (1 + outer(scale) * between)
    root = np.linalg.cholesky(totals)
    start = np.linalg.solve(root, loading[..., None])[..., 0]
    end = np.asarray(_walk(spec, root, start, _noise(key, *start.shape)), float)
    stayed = np.abs(end - start).max(1, keepdims=True) < 1e-6  # and so needs no rounding
    loading = (root @ np.where(stayed, start, end)[..., None])[..., 0]
    rest = np.sqrt(1 - loading**2)
    moved = {
        "offset_scale": rest / loading,
        "offset_correlation": (totals - outer(loading)) / outer(rest),
    }
    return hyper | {name: x.astype(hyper[name].dtype) for name, x in moved.items()}
