"""Expectations for a model whose log-odds are no inner product: one with asymptotes or links.

Each cell is averaged over a fixed set of points in its row's and its column's coordinates
together. Arrays run (node, column, row), so that the longest axis is last.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from jirt.inference.plan import Plan
from jirt.inference.tiling.tiles import Tiles, dot
from jirt.likelihoods.binomial import Counts
from jirt.models.curves import with_asymptotes
from jirt.models.gaussians import Gaussian, cholesky
from jirt.models.hierarchical import ITEMS, SUBJECTS


@cache
def standard_nodes(count: int, size: int) -> Float[np.ndarray, "node coordinate"]:
    """Equally weighted mirror pairs with the mean and covariance of a standard normal.

    Of many such sets, this is the one whose characteristic function is nearest the normal's.
    """
    rng = np.random.default_rng(0)
    frequencies = rng.normal(0, 2 / np.sqrt(size), (size, 400))
    target = np.exp(-(frequencies**2).sum(0) / 2)
    halves = rng.normal(size=(8, count // 2, size))
    for _ in range(150):
        left, _, right = np.linalg.svd(halves, full_matrices=False)
        nodes = left @ right * np.sqrt(count // 2)
        phase = nodes @ frequencies
        error = np.cos(phase).mean(1, keepdims=True) - target
        halves = nodes + 0.01 * (np.sin(phase) * error) @ frequencies.T
    best = nodes[(error**2).sum((1, 2)).argmin()]
    return np.concatenate([best, -best])


class Nodes(NamedTuple):
    point: list[Array]  # the row's free coordinates and then the column's
    masses: Float[Array, "node 1 row"]
    standard: Float[np.ndarray, "node free"]  # the row's coordinates, in its own SDs


def place(plan: Plan, tile: Tiles, rows: Gaussian, columns: Gaussian, prior: Gaussian) -> Nodes:
    """Spread nodes over each row's and column's Gaussian.

    Where the plan integrates the rows, the masses are those of each row's exact posterior under
    the `prior` on its free coordinates. Each row then sees one mirror pair of the columns' nodes.
    """
    row, column = map(Gaussian.restrict, (rows, columns), plan.orient(plan.model._free))
    if not plan.integrates:
        standard = np.split(standard_nodes(plan.nodes, sum(plan.sizes)), plan.sizes[:1], axis=1)
        of_rows, of_columns = (
            side.mean.T[:, None] + dot(part, cholesky(side.cov).transpose(1, 2, 0))
            for side, part in zip((row, column), standard, strict=True)
        )
        point = [*of_rows[:, :, None, :], *of_columns[:, :, :, None]]
        return Nodes(point, jnp.full((plan.nodes, 1, 1), 1 / plan.nodes), standard[0])

    nodes, masses = (np.repeat(x, 2) for x in np.polynomial.hermite_e.hermegauss(plan.nodes // 2))
    trait = row.mean.T + nodes[:, None] * jnp.sqrt(row.cov[None, :, 0, 0])
    order = np.tile(np.arange(len(row.mean)) % 16, (len(column.mean), 1))
    turns = standard_nodes(16, plan.sizes[1])[np.random.default_rng(0).permuted(order, axis=1)]
    offsets = dot(cholesky(column.cov), turns.mT).swapaxes(0, 1)[:, None]
    signs = np.resize([1.0, -1.0], (1, plan.nodes, 1, 1))
    point = [trait[:, None], *(column.mean.T[:, None, :, None] + signs * offsets)]
    density = plan.model.likelihood.log_density(cells_of(plan, tile), log_odds(plan, point)).sum(1)
    density -= (trait - prior.mean[0]) ** 2 / (2 * prior.cov[0, 0])
    density += (np.log(masses) + nodes**2 / 2)[:, None]
    posterior = jax.nn.softmax(density.reshape(plan.nodes // 2, 2, -1), axis=0) / 2
    return Nodes(point, posterior.reshape(plan.nodes, 1, -1), nodes[:, None])


def log_odds(plan: Plan, coordinates: list[Array]) -> Array:
    model, size = plan.model, plan.sizes[0]
    subjects, items = plan.orient((coordinates[:size], coordinates[size:]))
    values = model._decode(SUBJECTS, subjects) | model._decode(ITEMS, items)
    logit = values["ability"] * values.get("discrimination", 1.0) + values["intercept"]
    return with_asymptotes(logit, values)


def rate(function: Callable[[list[Array]], Array], axis: int) -> Callable[[list[Array]], Array]:
    """The derivative of an elementwise function in one of its coordinates."""

    def derivative(point: list[Array]) -> Array:
        def along(x: Array) -> Array:
            return function([*point[:axis], x, *point[axis + 1 :]])

        return jax.jvp(along, (point[axis],), (jnp.ones_like(point[axis]),))[1]

    return derivative


def cells_of(plan: Plan, tile: Tiles) -> Counts:
    return plan.model.likelihood.decode(tuple(array.T[None] for array in tile))


class Linearised(NamedTuple):
    """At each node, the likelihood's derivatives in the log-odds, and theirs in each coordinate.

    The first two carry the node's mass.
    """

    residual: Array
    weight: Array
    rates: list[Array]

    def scores(self) -> Float[Array, "coordinate column row"]:
        return jnp.stack([(self.residual * x).sum(0) for x in self.rates])

    def information(self) -> Float[Array, "coordinate coordinate column row"]:
        """Fisher's, which unlike the Hessian is never negative."""
        lower = [
            [(self.weight * x * y).sum(0) for y in self.rates[: i + 1]]
            for i, x in enumerate(self.rates)
        ]
        every = range(len(lower))
        return jnp.array([[lower[max(i, j)][min(i, j)] for j in every] for i in every])


def marginal_information(
    linearised: Linearised, odds: Array, masses: Array
) -> Float[Array, "column free free"]:
    """Fisher's information when each row is only known to be among its nodes."""
    weight = linearised.weight.sum(0) + 1e-12
    rates = jnp.stack([(linearised.weight * x).sum(0) / weight for x in linearised.rates], axis=1)
    blur = (masses * (odds - (masses * odds).sum(0, keepdims=True)) ** 2).sum(0)
    return dot(rates * (weight / (1 + weight * blur))[:, None], rates.mT)


def linearise(
    plan: Plan, tile: Tiles, coordinates: list[Array], masses: Array | float = 1.0
) -> Linearised:
    def odds(point: list[Array]) -> Array:
        return log_odds(plan, point)

    residual, weight = plan.model.likelihood.derivatives(cells_of(plan, tile), odds(coordinates))
    return Linearised(
        masses * residual,
        masses * weight,
        [rate(odds, k)(coordinates) for k in range(len(coordinates))],
    )
