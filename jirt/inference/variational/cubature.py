"""Expectations for a model whose log-odds are no inner product: one with asymptotes or links.

Each cell is averaged over a fixed set of points in its row's and its column's coordinates
together. Arrays are by node and then `cellwise`. The curvature is Fisher's, which unlike the
Hessian is never negative.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from jirt.arrays import Array, Float, as_float, xp
from jirt.arrays.functions import dot, softmax
from jirt.inference.plan import Plan
from jirt.inference.tiling.cellwise import COLUMNS, ROWS, from_tile, spread, summed
from jirt.inference.tiling.tiles import Tiles
from jirt.models.curves import asymptote_rates, linear_predictor, with_asymptotes
from jirt.models.gaussians import Gaussian, GradientAndCurvature, cholesky
from jirt.models.populations import UnitPrior
from jirt.models.predictors import ITEMS, SUBJECTS

_TURNS = 16  # nodes of a column, which the integrated rows take in turn


class TileDerivatives(NamedTuple):
    rows: GradientAndCurvature
    columns: Callable[[Gaussian], GradientAndCurvature]  # to first order, once the rows have moved
    parameter: tuple[Array, Array]  # the gradient and the information
    log_likelihood: Callable[[], Array]  # of each row, at the means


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


def named(plan: Plan, point: list[Array]) -> dict[str, Array]:
    """The sites at a point, which is the row's coordinates and then the column's."""
    subjects, items = plan.orient((point[: plan.sizes[0]], point[plan.sizes[0] :]))
    return plan.predictor.decode(SUBJECTS, subjects) | plan.predictor.decode(ITEMS, items)


def log_odds(plan: Plan, point: list[Array]) -> Array:
    values = named(plan, point)
    return with_asymptotes(linear_predictor(values), values)


def chained(
    plan: Plan, point: list[Array], values: dict[str, Array], rate: Array, by_site: dict[str, Array]
) -> list[Array]:
    """A function's derivatives in the point, from its `rate` in the logit and in any asymptotes."""
    by_site = by_site | {"intercept": rate, "discrimination": rate * values["ability"]}
    by_site["ability"] = rate * values["discrimination"] if "discrimination" in values else rate
    sides = point[: plan.sizes[0]], point[plan.sizes[0] :]
    rows, columns = (
        plan.predictor.pull_back(side, own, values, by_site)
        for side, own in zip(plan.sides, sides, strict=True)
    )
    return rows + columns


def at_means(tile: Tiles, rows: Gaussian, columns: Gaussian) -> list[Array]:
    return [
        *spread(tile, ROWS, as_float(rows.mean).T[:, None]),
        *spread(tile, COLUMNS, as_float(columns.mean).T[:, None]),
    ]


def _arrays(tile: Tiles) -> tuple[Array, ...]:
    return tuple(from_tile(tile, x)[None] for x in tile)


def _row_log_likelihood(plan: Plan, tile: Tiles, point: list[Array], parameter: Any) -> Array:
    cells = plan.likelihood.decode(_arrays(tile), parameter)
    return summed(tile, ROWS, plan.likelihood.log_density(cells, log_odds(plan, point)))


def gaussian_nodes(plan: Plan, tile: Tiles, rows: Gaussian, columns: Gaussian) -> list[Array]:
    """Equally weighted points over each row's and column's Gaussian."""
    if plan.nodes == 1:
        return at_means(tile, rows, columns)
    standard = np.split(standard_nodes(plan.nodes, sum(plan.sizes)), plan.sizes[:1], axis=1)
    point = []
    for axis, (side, own) in enumerate(zip((rows, columns), standard, strict=True)):
        offsets = dot(own, cholesky(side.cov).transpose(1, 2, 0))
        point += [*spread(tile, axis, as_float(side.mean.T[:, None] + offsets))]
    return point


def _integrated_nodes(
    plan: Plan, tile: Tiles, rows: Gaussian, columns: Gaussian, prior: UnitPrior, parameter: Any
) -> tuple[list[Array], Float[Array, "node row"], Float[Array, "node row"]]:
    """Adaptive Gauss-Hermite quadrature: the points, each row's nodes and their posterior weights.

    Each cell sees one mirror pair of its column's nodes.
    """
    nodes, weights = (np.repeat(x, 2) for x in np.polynomial.hermite_e.hermegauss(plan.nodes // 2))
    trait = rows.mean.T + nodes[:, None] * xp.sqrt(rows.cov[None, :, 0, 0])
    row, column = (spread(tile, k, xp.arange(len(x.mean))) for k, x in enumerate((rows, columns)))
    turn = ((2 * column + 1) * row + (row // _TURNS + 5) * column) % _TURNS
    standard = xp.asarray(standard_nodes(_TURNS, plan.sizes[1])).T[:, turn]
    roots = spread(tile, COLUMNS, cholesky(columns.cov).transpose(1, 2, 0))
    offsets = (
        np.resize([1.0, -1.0], (1, plan.nodes, 1, 1)) * (roots * standard[None]).sum(1)[:, None]
    )
    items = spread(tile, COLUMNS, columns.mean.T[:, None]) + offsets
    point = [spread(tile, ROWS, as_float(trait)), *as_float(items)]
    density = _row_log_likelihood(plan, tile, point, parameter)
    density = density - (trait - prior.mean.T) ** 2 * prior.precision[None, :, 0, 0] / 2
    density += (np.log(weights) + nodes**2 / 2)[:, None]
    posterior = softmax(density.reshape(plan.nodes // 2, 2, -1), axis=0) / 2
    return point, trait, posterior.reshape(plan.nodes, -1)


class Linearised(NamedTuple):
    """At each node: the derivatives in the log-odds, times its weight; and theirs in the point."""

    odds: Array
    gradient: Array
    curvature: Array
    rates: list[Array]
    shared: list[Array]  # the two in any parameter of the likelihood

    def scores(self) -> Float[Array, "coordinate *cell"]:
        return xp.stack([(self.gradient * x).sum(0) for x in self.rates])

    def information(self) -> Float[Array, "coordinate coordinate *cell"]:
        weighted = (self.curvature * x for x in self.rates)
        lower = [[(x * y).sum(0) for y in self.rates[: i + 1]] for i, x in enumerate(weighted)]
        every = range(len(lower))
        return xp.array([[lower[max(i, j)][min(i, j)] for j in every] for i in every])


def linearise(
    plan: Plan, tile: Tiles, point: list[Array], weights: Any, parameter: Any
) -> Linearised:
    logit = linear_predictor(values := named(plan, point))
    odds = with_asymptotes(logit, values)
    found = plan.likelihood.all_derivatives(_arrays(tile), parameter, odds, 0.0)
    gradient, curvature, *shared = (weights * x for x in found)
    rates = chained(plan, point, values, *asymptote_rates(logit, values))
    return Linearised(odds, gradient, curvature, rates, shared)


def tile_derivatives(
    plan: Plan, tile: Tiles, rows: Gaussian, columns: Gaussian, prior: Any, parameter: Any
) -> TileDerivatives:
    size, weights = plan.sizes[0], 1 / plan.nodes
    if plan.integrates:
        point, trait, posterior = _integrated_nodes(plan, tile, rows, columns, prior, parameter)
        weights = spread(tile, ROWS, as_float(posterior))
    else:
        point = gaussian_nodes(plan, tile, rows, columns)
    found = linearise(plan, tile, point, weights, parameter)
    scores = found.scores()

    def total(axis: int, gradient: Array, curvature: Array) -> GradientAndCurvature:
        return GradientAndCurvature(summed(tile, axis, gradient).T, summed(tile, axis, curvature).T)

    def of_columns(moved: Gaussian) -> GradientAndCurvature:
        if plan.integrates:
            return total(COLUMNS, scores[size:], _marginal_information(found, weights))
        step = spread(tile, ROWS, as_float(moved.mean - rows.mean).T)
        cross_term = (information[size:, :size] * step[None]).sum(1)
        return total(COLUMNS, scores[size:] - cross_term, information[size:, size:])

    if plan.integrates:
        of_rows = _matching_moments(rows.mean[:, 0], trait, posterior, prior)
    else:
        information = found.information()
        of_rows = total(ROWS, scores[:size], information[:size, :size])
    first, second = found.shared or [xp.zeros(())] * 2
    return TileDerivatives(
        of_rows,
        of_columns,
        (first.sum()[None], second.sum()[None, None]),
        lambda: _row_log_likelihood(plan, tile, at_means(tile, rows, columns), parameter)[0],
    )


def _marginal_information(found: Linearised, weights: Array) -> Array:
    """Fisher's about the columns, when each row is only known to be among its nodes."""
    curvature = found.curvature.sum(0) + 1e-12
    rates = xp.stack([(found.curvature * x).sum(0) / curvature for x in found.rates[1:]])
    mean = (weights * found.odds).sum(0, keepdims=True)
    variance = (weights * (found.odds - mean) ** 2).sum(0)
    return rates[:, None] * rates[None] * (curvature / (1 + curvature * variance))[None, None]


def _matching_moments(
    now: Array, nodes: Array, weights: Array, prior: UnitPrior
) -> GradientAndCurvature:
    """The derivatives that take each row to the mean and variance of its weighted nodes."""
    mean, known = (weights * nodes).sum(0), prior.precision[:, 0, 0]
    # A row far from its nodes has all its weight on one of them, and must not shrink to a point.
    variance = xp.maximum((weights * (nodes - mean[None]) ** 2).sum(0), nodes.var(0) / 100)
    precision = xp.maximum(1 / variance, known)
    gradient = precision * (mean - now) + (now - prior.mean[:, 0]) * known
    return GradientAndCurvature(gradient[:, None], (precision - known)[:, None, None])
