"""Each cell's log-likelihood, averaged over the uncertainty of its logit."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jirt.inference.plan import Plan
from jirt.inference.tiling.tiles import Tiles, cross
from jirt.models.blocking import fuses_loops
from jirt.models.gaussians import Gaussian, outer


class Expectations(NamedTuple):
    """Derivatives of each cell's expected log-likelihood in its logit's mean m and variance v."""

    residual: Array  # d/dm
    weight: Array  # -d2/dm2, which is also -2 d/dv
    skew: Array  # d2/dm dv
    bend: Array  # d2/dv2


def flat(matrices: Array) -> Array:
    return matrices.reshape(*matrices.shape[:-2], matrices.shape[-2] * matrices.shape[-1])


def logit_moments(tile: Tiles, rows: Gaussian, columns: Gaussian) -> tuple[Array, Array]:
    """The mean and SD of each cell's logit."""
    variance = cross(
        tile,
        jnp.concatenate([flat(rows.cov), flat(outer(rows.mean))], axis=1),
        jnp.concatenate([flat(columns.second_moment()), flat(columns.cov)], axis=1),
    )
    return cross(tile, rows.mean, columns.mean), jnp.sqrt(jnp.maximum(variance, 1e-5))


def hermite_points(count: int) -> tuple[Array, Array]:
    nodes, masses = np.polynomial.hermite_e.hermegauss(count)
    return jnp.asarray(nodes), jnp.asarray(masses / masses.sum())


def expect(plan: Plan, tile: Tiles, rows: Gaussian, columns: Gaussian) -> Expectations:
    """Gauss-Hermite quadrature. Stein's lemma gives the higher derivatives from the first two."""
    family = plan.model.likelihood
    mean, sd = logit_moments(tile, rows, columns)

    def add(sums: list[Array], point: tuple[Array, Array]) -> tuple[list[Array], None]:
        node, mass = point
        residual, weight = family.derivatives(family.decode(tile), mean + node * sd)
        terms = residual, weight, node * weight, (node**2 - 1) * weight
        return [total + mass * term for total, term in zip(sums, terms, strict=True)], None

    zeros = [jnp.zeros_like(mean)] * 4
    sums, _ = lax.scan(add, zeros, hermite_points(plan.nodes), unroll=fuses_loops())
    return Expectations(sums[0], sums[1], -sums[2] / (2 * sd), -sums[3] / (4 * sd**2))
