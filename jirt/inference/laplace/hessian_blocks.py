"""The blocks of the Hessian of minus the variational objective, each with its gradient.

The parameters are the rows' means, thin rows' variances, the columns' means and the
hyperparameters. The tests compare every block with autodiff.
"""

from typing import Any, NamedTuple

import numpy as np

from jirt.arrays import Array, Float, as_float, jit, linalg, xp
from jirt.arrays.derivatives import expand
from jirt.arrays.functions import at, dot, tensordot
from jirt.inference.plan import Plan
from jirt.inference.tiling.tiles import Tiles
from jirt.inference.variational.cell_expectations import expect, vectors
from jirt.inference.variational.hyper_update import Step
from jirt.models.gaussians import Gaussian, cholesky, diagonal, flat, inverse, product
from jirt.models.populations import Units
from jirt.models.spec import Priors, Spec, constrain, log_hyperprior


class PriorTerms(NamedTuple):
    """One side's prior, with its derivatives in the hyperparameters."""

    coefficients: Float[Array, "covariate free"]
    precision: Float[Array, "free free"]
    coefficient_rates: Float[Array, "covariate free hyper"]
    precision_rates: Float[Array, "free free hyper"]

    def coupling(self, means: Array, units: Units) -> Float[Array, "unit free hyper+1"]:
        """The energy's gradient in a unit's mean: its rate in each hyperparameter, then itself."""
        offset = means - dot(units.covariates, self.coefficients)
        drift = tensordot(units.covariates, self.coefficient_rates, 1)
        rates = tensordot(offset, self.precision_rates, 1)
        gradient = dot(offset, self.precision)[..., None]
        return xp.concatenate([rates - product(self.precision, drift), gradient], axis=-1)


@jit
def moments(
    gaussians: tuple, units: tuple, priors: Priors, effects: tuple = (None, None)
) -> list[Array]:
    """All that the hyperparameters see of each side.

    That is the expected sum of squares and products of the covariates and the residuals.
    """
    sums = []
    for (mean, cov), own, prior, fit in zip(gaussians, units, priors, effects, strict=False):
        both = xp.hstack([own.covariates, (mean - prior.of(own).mean) * own.real[:, None]])
        first, spread = own.covariates.shape[1], dot(own.real, flat(cov)).reshape(cov.shape[1:])
        spread = spread if fit is None else spread + fit.spread[0]
        sums.append(at(dot(both.T, both))[first:, first:].add(spread))
    return sums


@jit
def prior_blocks(
    spec: Spec, step: Step, sums: list[Array]
) -> tuple[list[PriorTerms], Float[Array, "hyper hyper+1"]]:
    """Each side's prior terms, and the Hessian in the hyperparameters with last the gradient.

    The likelihood's own parameter and the effects' scales are taken as independent.
    """
    of_subjects, of_items, *_ = spec.hyperpriors_by_part()
    hyperpriors, size = of_subjects | of_items, len(step.hyper)

    here = [spec.part(side, constrain(hyperpriors, step.hyper)) for side in range(2)]

    def energy(hyper: Array) -> tuple[Array, list[tuple[Array, Array]]]:
        values, total, found = (
            constrain(hyperpriors, hyper),
            -log_hyperprior(hyperpriors, hyper).sum(-1),
            [],
        )
        for side, own in enumerate(sums):
            coefficients, cov = (x[..., 0, :, :] for x in spec.part(side, values))
            same = xp.broadcast_to(np.eye(cov.shape[-1]), cov.shape)
            residual = xp.concatenate([here[side].coefficients[0] - coefficients, same], -2)
            found.append((coefficients, inverse(cov)))
            total = total + (found[-1][1] * dot(dot(residual.mT, own), residual)).sum((-2, -1)) / 2
            total = total + own[0, 0] * xp.log(diagonal(cholesky(cov))).sum(-1)
        return total, found

    _, gradient, hessian, values, rates = expand(energy, step.hyper)
    own = slice(sum(spec.sizes()[:2]), size)
    hessian = at(hessian)[own, own].set(step.information[own, own])
    terms = [PriorTerms(*x, *y) for x, y in zip(values, rates, strict=True)]
    return terms, xp.column_stack([hessian, gradient])


def _symmetric_basis(plan: Plan) -> Float[np.ndarray, "direction free free"]:
    size = plan.sizes[0]
    first, second = np.tril_indices(size if plan.thin else 0)
    basis = np.zeros((len(first), size, size))
    basis[np.arange(len(first)), first, second] = basis[np.arange(len(first)), second, first] = 1
    return basis / np.sqrt(basis.sum((1, 2), keepdims=True))


def variance_rates(plan: Plan, rows: Gaussian) -> Float[Array, "row direction free free"]:
    """The directions in which a thin row's covariance L L' varies: L E L' for orthonormal E."""
    root = cholesky(rows.cov)[:, None]
    return product(product(root, xp.asarray(_symmetric_basis(plan))[None]), root.mT)


class Blocks(NamedTuple):
    """One tile's share of the Hessian. Its "kept" axis is columns, hyperparameters, gradient."""

    own: Float[Array, "row local local"]
    between: Float[Array, "row local kept"]
    columns: Float[Array, "free free+1 column"]  # the likelihood's Hessian and last its gradient


def tile_blocks(
    plan: Plan,
    tile: Tiles,
    rows: Gaussian,
    columns: Gaussian,
    prior: PriorTerms,
    units: Units,
    parameter: Any,
) -> Blocks:
    cov_rates = variance_rates(plan, rows)
    (own, between, of_columns), gradient = _likelihood_blocks(plan, tile, rows, columns, parameter)
    own = own + linalg.block_diag(prior.precision, xp.eye(cov_rates.shape[1]) / 2)[None]

    # A row's variance is at its optimum already, so only its mean has a gradient.
    by_mean = at(prior.coupling(rows.mean, units))[..., -1].add(gradient)
    by_cov = tensordot(cov_rates, prior.precision_rates) / 2
    by_cov = xp.concatenate([by_cov, xp.zeros((*by_cov.shape[:2], 1))], axis=-1)
    by_hyper = xp.concatenate([by_mean, by_cov], axis=1)
    return Blocks(own, xp.concatenate([between, as_float(by_hyper)], axis=-1), of_columns)


def _likelihood_blocks(
    plan: Plan, tile: Tiles, rows: Gaussian, columns: Gaussian, parameter: Any
) -> tuple[Blocks, Array]:
    """The likelihood's blocks and the rows' gradient, via each logit's mean m and variance v."""
    cov_rates = as_float(variance_rates(plan, rows))
    row, column = vectors(plan, plan.sides[0], rows), vectors(plan, plan.sides[1], columns)
    cells = expect(plan, tile, row, column, parameter, higher=True)
    residual, weight, third, fourth = (x[0, :, None] for x in (*cells[:2], *cells[4:]))
    # From here on the units are their vectors, of which these entries are free.
    rows, columns = (Gaussian(x.mean[0], x.cov[0]) for x in (row, column))
    row_free, column_free = plan.orient((slice(0, 1), slice(1 - plan.predictor.first_intercept, 2)))
    size, axes = plan.sizes[0], rows.mean.shape[1]

    # Each local direction changes a row's mean and its second moment, apart from m squared.
    extra = cov_rates.shape[1]
    around = (row_free.start, axes - row_free.stop)
    all_cov_rates = xp.pad(cov_rates, [(0, 0), (size, 0), around, around])
    mean_rates = np.pad(np.eye(axes, dtype=np.float32)[row_free], [(0, extra), (0, 0)])
    outer_rates = 2 * rows.mean[:, None, None, :] * mean_rates[None, :, :, None]

    # Arrays of (row, direction, column).
    row_m = dot(mean_rates, columns.mean.T)[None]
    row_v = tensordot(
        xp.concatenate([flat(all_cov_rates), flat(outer_rates)], axis=-1),
        xp.concatenate([flat(column.outer()[0]), flat(columns.cov)], axis=-1).T,
        1,
    )
    column_m = rows.mean[:, column_free, None]
    column_v = tensordot(2 * rows.cov[:, column_free], columns.mean.T, 1)

    def second_order(m: Array, v: Array) -> tuple[Array, Array]:
        """Minus the Hessian in m and v, times these moves of them."""
        return weight * m - third * v, -(third * m + fourth * v)

    def with_columns(by_m: Array, by_v: Array) -> Array:
        return by_m[:, :, None] * column_m[:, None] + by_v[:, :, None] * column_v[:, None]

    by_m, by_v = second_order(row_m, row_v)
    column_cov = xp.pad(columns.cov[:, row_free, row_free], [(0, 0)] + [(0, extra)] * 2)
    own = dot(by_m, row_m[0].T) + dot(by_v, row_v.mT) + tensordot(weight[:, 0], column_cov, 1)

    # Arrays of (row, direction, direction, column).
    by_cov = tensordot(all_cov_rates[:, :, column_free], columns.mean.T, 1)
    between = with_columns(by_m, by_v) + weight[:, None] * by_cov
    if (shared := mean_rates[:, column_free]).any():
        direction, coordinate = (x[0] for x in np.nonzero(shared))
        between = at(between)[:, direction, coordinate].add(-residual[:, 0])
    column_own = with_columns(*second_order(column_m, column_v)).sum(0)
    column_own = column_own + tensordot(rows.cov[:, column_free, column_free].T, weight[:, 0], 1)
    column_gradient = (weight * column_v / 2 - residual * column_m).sum(0)
    of_columns = xp.concatenate([column_own, column_gradient[:, None]], axis=1)
    gradient = (weight * row_v[:, :size] / 2 - residual * row_m[:, :size]).sum(-1)
    return Blocks(own, flat(between), of_columns), gradient
