"""The derivatives of one tile's expected log-likelihood, in its rows and then in its columns.

Where a logit is the inner product of independent Gaussian vectors x and y, its mean and variance
are matrix products. With the cell's expected gradient r and curvature w, Bonnet's and Price's
theorems (Opper and Archambeau, 2009) give::

    gradient in E x  = sum of r E[y] - w Cov[y] E[x]
    curvature        = sum of w E[y] E[y]'

The mean-field bound also has ``tr(Cov[x] Cov[y])`` in the logit's variance, and so ``Cov[y]`` in
the curvature. That is left out: to second order, the dependence of x and y that the bound ignores
gives it back (the Onsager term of Thouless, Anderson and Palmer, 1977). With it, slopes would seem
too alike wherever both sides have few answers.

With several layers, w and the covariances are by pair of layers. `cubature` serves other logits.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from jirt.arrays import Array, Float, as_float, loops, xp
from jirt.arrays.functions import dynamic_slice, einsum
from jirt.inference.plan import Plan
from jirt.inference.tiling.tiles import Tiles, column_sums, cross, row_sums
from jirt.inference.variational import cubature
from jirt.inference.variational.cubature import TileDerivatives
from jirt.likelihoods.base import CellDerivatives
from jirt.models.gaussians import Gaussian, GradientAndCurvature, apply, flat
from jirt.models.populations import UnitPrior
from jirt.models.predictors import ITEMS


class Vectors(NamedTuple):
    """One side's vectors. A pair is of two layers, whose means are `left` and `right`."""

    mean: Float[Array, "layer unit axis"]
    left: Float[Array, "pair unit axis"]
    right: Float[Array, "pair unit axis"]
    cov: Float[Array, "pair unit axis axis"]

    def outer(self) -> Array:
        return self.left[..., None] * self.right[..., None, :]

    def square(self, plan: Plan) -> Array:
        """What the other side's covariance is weighed by."""
        return self.outer() + self.cov if plan.mean_field else self.outer()


def _pairs(plan: Plan) -> tuple[np.ndarray, np.ndarray]:
    return plan.likelihood.pairs(plan.predictor.layers)


def vectors(plan: Plan, side: int, units: Gaussian) -> Vectors:
    mean, cov = plan.predictor.linearised(units) if side == ITEMS else units
    index, (first, second) = plan.predictor.vector_index(side), _pairs(plan)
    # With the unit last, NumPy's loops run along it.
    mean = as_float(xp.concatenate([mean.T, xp.ones((1, len(mean)))]))[index]
    left, right = index[first, :, None], index[second, None]
    cov = as_float(cov).transpose(1, 2, 0)[left, right] * ((left >= 0) & (right >= 0))[..., None]
    return Vectors(mean.mT, mean[first].mT, mean[second].mT, cov.transpose(0, 3, 1, 2))


def selection(plan: Plan, side: int) -> Float[np.ndarray, "layer axis coordinate"]:
    """The derivative of a side's vectors in its coordinates."""
    size = plan.orient(plan.sizes)[side]
    return np.eye(size + 1, size, dtype=np.float32)[plan.predictor.vector_index(side)]


def _each(function: Callable[..., Array], *arrays: Array) -> Array:
    """Map over layers or pairs. A lone one keeps the plain matrix product, which is quicker."""
    if len(arrays[0]) == 1:
        return function(*(x[0] for x in arrays))[None]
    return loops.vmap(function, *arrays)


def layered(plan: Plan, tile: Tiles) -> tuple[Array, ...]:
    return tuple(x if plan.predictor.layers > 1 else x[None] for x in tile)


def expect(
    plan: Plan, tile: Tiles, rows: Vectors, columns: Vectors, parameter: Any, higher: bool = False
) -> CellDerivatives:
    variance = _each(
        partial(cross, tile),
        xp.concatenate([flat(rows.cov), flat(rows.outer())], axis=-1),
        xp.concatenate([flat(columns.square(plan)), flat(columns.cov)], axis=-1),
    )
    mean = _each(partial(cross, tile), rows.mean, columns.mean)
    return plan.likelihood.expect(
        layered(plan, tile), parameter, mean, variance, plan.nodes, higher
    )


def _in_coordinates(
    plan: Plan, side: int, own: Vectors, gradient: Array, sums: Array
) -> GradientAndCurvature:
    """`sums` holds, by pair, the curvature and the matrix that acts on the unit's own mean."""
    rates, (first, second), axes = selection(plan, side), _pairs(plan), gradient.shape[-1]
    curvature, cross_term = xp.moveaxis(sums.reshape(len(first), -1, 2, axes, axes), 2, 0)
    if plan.predictor.layers == 1:  # The coordinates are then some of the vector's entries.
        own_axes = rates[0].argmax(0)
        gradient = gradient[0] - apply(cross_term[0], own.right[0])
        return GradientAndCurvature(
            gradient[:, own_axes], curvature[0][:, own_axes[:, None], own_axes[None]]
        )
    return GradientAndCurvature(
        einsum("lua,laf->uf", gradient, rates)
        - einsum("pua,paf->uf", apply(cross_term, own.right), rates[first]),
        einsum("puab,paf,pbg->ufg", curvature, rates[first], rates[second]),
    )


def tile_derivatives(
    plan: Plan,
    tile: Tiles,
    rows: Gaussian,
    columns: Gaussian,
    row_prior: UnitPrior | None,
    parameter: Any,
) -> TileDerivatives:
    """The items' are in their linearised coordinates. Only `Plan.integrates` reads the prior."""
    if not plan.predictor.is_bilinear:
        return cubature.tile_derivatives(plan, tile, rows, columns, row_prior, parameter)
    row, column = map(partial(vectors, plan), plan.sides, (rows, columns))
    cells = expect(plan, tile, row, column, parameter)

    def of_columns(moved: Gaussian) -> GradientAndCurvature:
        new = vectors(plan, plan.sides[0], moved)
        cross_term = new.cov + new.left[..., None] * (new.right - row.right)[..., None, :]
        moments = xp.concatenate([flat(new.square(plan)), flat(cross_term)], axis=-1)
        gradient = _each(partial(column_sums, tile), cells.gradient, new.mean).mT
        sums = _each(partial(column_sums, tile), cells.curvature, moments).mT
        return _in_coordinates(plan, plan.sides[1], column, gradient, sums)

    def log_likelihood() -> Array:
        logit = _each(partial(cross, tile), row.mean, column.mean)
        decoded = plan.likelihood.decode(layered(plan, tile), parameter)
        return row_sums(tile, plan.likelihood.log_density(decoded, logit).sum(0))

    moments = xp.concatenate([flat(column.square(plan)), flat(column.cov)], axis=-1)
    gradient = _each(partial(row_sums, tile), cells.gradient, column.mean)
    sums = _each(partial(row_sums, tile), cells.curvature, moments)
    of_rows = _in_coordinates(plan, plan.sides[0], row, gradient, sums)
    shared = cells.parameter_gradient, cells.parameter_information
    return TileDerivatives(of_rows, of_columns, shared, log_likelihood)


def read_by(plan: Plan, columns: Array, group: Array, *axes: int) -> Array:
    """The traits that a group's items read, along these axes of the subjects' array."""
    reads = plan.predictor.reads
    for axis in axes if plan.predictor.groups > 1 else ():
        columns = dynamic_slice(columns, group * reads, reads, axis)
    return columns


def columns_of(plan: Plan, columns: Gaussian, group: Array) -> Gaussian:
    return Gaussian(read_by(plan, columns.mean, group, 1), read_by(plan, columns.cov, group, 1, 2))


def joined(by_group: GradientAndCurvature) -> GradientAndCurvature:
    """Join the groups' derivatives in the subjects. No cell reads the traits of two groups."""
    groups, count, _ = by_group.gradient.shape
    gradient = by_group.gradient.swapaxes(0, 1).reshape(count, -1)
    apart = np.eye(groups)[None, :, None, :, None]
    curvature = by_group.curvature.swapaxes(0, 1)[:, :, :, None] * apart
    return GradientAndCurvature(gradient, curvature.reshape(*gradient.shape, -1))
