"""The posterior of a model with several dimensions: one Gaussian block for each subject and item.

Most of the dependence between subjects and items is the freedom to shift, stretch and rotate the
traits, which standardising removes from every draw. What remains acts as the residual term of the
Hessian, whose square on average cancels the other side's variance in a unit's curvature. So each
block here is the variational one with the other side taken at its mean, which is wider.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jirt.inference.expectation import expect, flat
from jirt.inference.laplace import Draws, Sample, mirrored_noise
from jirt.inference.plan import Plan
from jirt.inference.tiles import Tiles, dot, scan_tiles
from jirt.inference.variational import Centre
from jirt.models.gaussians import Gaussian, inverse, inverse_root, outer
from jirt.support.errors import DataError


@partial(jax.jit, static_argnames=("plan", "draws"))
def _draw(plan: Plan, tiles: Tiles, centre: Centre, key: Array, draws: int) -> tuple[Array, ...]:
    rows, columns = plan.orient(centre.units)

    def visit(tile: Tiles, row: Gaussian, _: Array) -> tuple[Array, Array]:
        weight = expect(plan, tile, row, columns).weight
        return dot(weight.T, flat(outer(row.mean))), dot(weight, flat(outer(columns.mean)))

    of_columns, of_rows = scan_tiles(visit, tiles, rows, flat(jnp.zeros_like(columns.cov)))
    keys, drawn = jax.random.split(key, 3), []
    for side, curvature in enumerate(plan.orient((of_rows, of_columns))):
        units, free = centre.units[side], plan.model._free[side]
        prior = inverse(centre.expansion.value[:2][side].restrict(free).cov)
        spread = inverse_root(curvature.reshape(units.cov.shape)[:, free, free] + prior[None])
        mean = units.mean[:, free]
        drawn.append(
            mean[..., None] + dot(spread.mT, mirrored_noise(keys[side], mean.shape, draws))
        )

    hypers = len(centre.hyper)
    root = jnp.linalg.cholesky(jnp.linalg.inv(centre.information)[:hypers, :hypers])
    return *drawn, centre.hyper[:, None] + dot(root, mirrored_noise(keys[2], (hypers,), draws))


def sample(plan: Plan, tiles: Tiles, centre: Centre, key: Array, draws: int) -> Sample:
    drawn = Draws(*map(np.asarray, _draw(plan, tiles, centre, key, draws)))
    if not all(np.isfinite(part.sum()) for part in drawn):
        raise DataError(
            "a subject's or an item's curvature is not positive definite; use fewer `dims`, or "
            "enable float64 with JAX_ENABLE_X64=1."
        )
    return Sample(drawn, 0.0, "blockwise")
