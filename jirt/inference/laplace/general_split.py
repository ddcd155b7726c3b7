"""Move draws along the directions that no data can see.

The total abilities have a correlation matrix C. Many splits of it into general ability and offsets
fit alike, and a sampler crosses them slowly. A split is the loadings ``l = 1 / sqrt(1 + D**2)``,
for which ``C - l l'`` must be positive definite; so ``l = L u``, with ``C = L L'`` and u in the
unit ball. Metropolis steps on u, under the prior alone, leave the posterior as it is.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float

from jirt.models.gaussians import apply
from jirt.models.spec import Spec

_STEPS = 400
_SHORTEST_STEP = 0.05


@jax.jit
def _walk(
    spec: Spec, root: Array, start: Float[Array, "draw trait"], key: Array
) -> Float[Array, "draw trait"]:
    prior, traits = spec.hyperpriors()["offset_scale"], spec.predictor.traits
    power = spec.subjects.residual.concentration - 1  # type: ignore[attr-defined]

    def log_density(u: Array) -> Array:
        loading, room = apply(root, u), 1 - (u**2).sum(1)
        allowed = (room > 0) & (loading > 0).all(1) & (loading < 1).all(1)
        loading = jnp.where(allowed[:, None], loading, 0.5)
        rest = 1 - loading**2
        with jax.numpy_rank_promotion("allow"):  # NumPyro's densities rely on it.
            scale = jnp.sqrt(rest) / loading
            terms = jnp.where(prior.support(scale), prior.log_prob(scale), -jnp.inf)
        # LKJ's determinant, and the Jacobians from the loadings to D and from C to R.
        terms -= 2 * jnp.log(loading) + (traits / 2 + power) * jnp.log(rest)
        return jnp.where(allowed, terms.sum(1) + power * jnp.log(room), -jnp.inf)

    def step(state: tuple[Array, Array], key: Array) -> tuple[tuple[Array, Array], None]:
        keys = jax.random.split(key, 2)
        length, uniform = jax.random.uniform(keys[0], (2, len(start)))
        move = jax.random.normal(keys[1], start.shape) / np.sqrt(traits)
        proposal = state[0] + move * (_SHORTEST_STEP**length)[:, None]
        density = log_density(proposal)
        taken = jnp.log(uniform) < density - state[1]
        return (
            jnp.where(taken[:, None], proposal, state[0]),
            jnp.where(taken, density, state[1]),
        ), None

    return lax.scan(step, (start, log_density(start)), jax.random.split(key, _STEPS))[0][0]


def redraw(spec: Spec, hyper: dict[str, np.ndarray], key: Array) -> dict[str, np.ndarray]:
    """Redraw ``offset_scale`` and ``offset_correlation`` in named draws, the draw first."""

    def outer(x: np.ndarray) -> np.ndarray:
        return x[:, None] * x[..., None]

    scale, eye = hyper["offset_scale"].astype(float), np.eye(spec.predictor.traits)
    loading = 1 / np.sqrt(1 + scale**2)
    between = (1 - 1e-5) * hyper["offset_correlation"].astype(float) + 1e-5 * eye
    totals = outer(loading) * (1 + outer(scale) * between)
    root = np.linalg.cholesky(totals)
    start = np.linalg.solve(root, loading[..., None])[..., 0]
    end = np.asarray(_walk(spec, root, start, key), float)
    stayed = np.abs(end - start).max(1, keepdims=True) < 1e-6  # and so needs no rounding
    loading = (root @ np.where(stayed, start, end)[..., None])[..., 0]
    rest = np.sqrt(1 - loading**2)
    moved = {
        "offset_scale": rest / loading,
        "offset_correlation": (totals - outer(loading)) / outer(rest),
    }
    return hyper | {name: x.astype(hyper[name].dtype) for name, x in moved.items()}
