"""Learn how far the repeated trials of a cell agree.

The correlation rests on every cell at once and is nearly orthogonal to the logits, so it takes
Newton steps of its own, and its Laplace draws are independent of the rest.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jirt.inference import cubature
from jirt.inference.expectation import hermite_points, logit_moments
from jirt.inference.hyper import Priors, constrain_site
from jirt.inference.plan import Plan
from jirt.inference.tiling.tiles import Tiles, scan_tiles, with_scalar
from jirt.models.base import Model
from jirt.models.gaussians import Gaussian


class Repeat(NamedTuple):
    """The correlation on the real line, as arrays of one number; or of none, without repeats."""

    mean: Array
    sd: Array


def start(correlated: bool) -> Repeat:
    return Repeat(np.zeros(int(correlated)), np.ones(int(correlated)))  # type: ignore[arg-type]


def constrain(model: Model, free: Array) -> tuple[Array | None, Array]:
    """The correlation, and its log prior density on the real line."""
    return constrain_site(model._repeat_prior(), free[0]) if len(free) else (None, jnp.zeros(()))


def attach(model: Model, tiles: Tiles, free: Array) -> Tiles:
    """Give each tile the correlation, which the family then decodes along with the cells."""
    correlation = constrain(model, free)[0]
    return tiles if correlation is None else with_scalar(tiles, correlation)


def _expected(plan: Plan, tile: Tiles, rows: Gaussian, columns: Gaussian, prior: Gaussian) -> Array:
    """The expected log-likelihood of a tile."""
    family = plan.model.likelihood
    if not plan.model._bilinear:
        point, masses, _ = cubature.place(plan, lax.stop_gradient(tile), rows, columns, prior)
        logit = cubature.log_odds(plan, point)
        return (masses * family.log_density(cubature.cells_of(plan, tile), logit)).sum()
    mean, sd = logit_moments(tile, rows, columns)

    def at(point: tuple[Array, Array]) -> Array:
        return point[1] * family.log_density(family.decode(tile), mean + point[0] * sd).sum()

    return lax.map(at, hermite_points(min(plan.nodes, 9))).sum()


@partial(jax.jit, static_argnames="plan")
def improve(
    plan: Plan, tiles: Tiles, units: tuple[Gaussian, Gaussian], priors: Priors, last: Repeat
) -> Repeat:
    """Take one Newton step."""
    rows, columns = plan.orient(units)
    row_prior = plan.orient(priors[:2])[0].restrict(plan.orient(plan.model._free)[0])

    def log_posterior(free: Array) -> Array:
        def visit(tile: Tiles, row: Gaussian, _: Array) -> tuple[Array, None]:
            return _expected(plan, tile, row, columns, row_prior), None

        prior = constrain(plan.model, free)[1]
        return scan_tiles(visit, attach(plan.model, tiles, free), rows, prior)[0]

    def slope(free: Array) -> Array:
        return jax.jvp(log_posterior, (free,), (jnp.ones(1),))[1]

    first, second = jax.jvp(slope, (last.mean,), (jnp.ones(1),))
    curvature = jnp.maximum(jnp.abs(second), 0.25)
    return Repeat(last.mean + jnp.clip(first / curvature, -1, 1), lax.rsqrt(curvature)[None])
