"""The blocks of the Hessian of minus the variational objective, each with its gradient.

The parameters are the rows' means, thin rows' variances, the columns' means and the
hyperparameters. The tests compare every block with autodiff.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from jirt.inference import cubature
from jirt.inference.expectation import expect, flat
from jirt.inference.hyper import Expansion, gauge_size
from jirt.inference.plan import Plan
from jirt.inference.tiling.tiles import Tiles, dot
from jirt.models.gaussians import Gaussian, apply, cholesky, inverse, outer, product
from jirt.models.hierarchical import Hierarchical


class PriorTerms(NamedTuple):
    """One side's prior on its free coordinates, with its derivatives in the hyperparameters."""

    mean: Float[Array, " free"]
    precision: Float[Array, "free free"]
    mean_rates: Float[Array, "hyper free"]
    precision_rates: Float[Array, "hyper free free"]

    def coupling(self, means: Float[Array, "unit free"]) -> Float[Array, "unit free hyper+1"]:
        """The energy's gradient in a unit's mean: its rate in each hyperparameter, then itself."""
        offset = means - self.mean[None]
        rates = jnp.concatenate([self.precision_rates, self.precision[None]])
        drift = jnp.pad(apply(self.precision, self.mean_rates), [(0, 1), (0, 0)])
        return (apply(rates[None], offset[:, None]) - drift[None]).mT


class Moments(NamedTuple):
    """All that the hyperparameters see of one side: sums about the prior's mean."""

    size: Array
    total: Float[Array, " free"]
    scatter: Float[Array, "free free"]


@partial(jax.jit, static_argnames="model")
def moments(
    model: Hierarchical, units: tuple[Gaussian, Gaussian], real: tuple, expansion: Expansion
) -> list[Moments]:
    sides = []
    for own, mask, prior, free in zip(units, real, expansion.value[:2], model._free, strict=True):
        offset = (own.mean - prior.mean[None])[:, free] * mask[:, None]
        scatter = (outer(offset) + own.cov[:, free, free] * mask[:, None, None]).sum(0)
        sides.append(Moments(mask.sum(dtype=float), offset.sum(0), scatter))
    return sides


@partial(jax.jit, static_argnames="model")
def prior_blocks(
    model: Hierarchical, sums: list[Moments], expansion: Expansion
) -> tuple[tuple[PriorTerms, ...], Float[Array, "hyper hyper+1"]]:
    """Each side's prior terms, and the Hessian in the hyperparameters with last the gradient."""
    value, first, second = expansion
    directions = len(first.log_density)
    size = directions - gauge_size(model)
    first = jax.tree.map(lambda x: x[:size], first)
    second = jax.tree.map(
        lambda x: x.reshape(directions, directions, *x.shape[1:])[:size, :size], second
    )
    hessian, gradient = -second.log_density, -first.log_density
    terms = []
    for side, (free, (count, total, scatter)) in enumerate(zip(model._free, sums, strict=True)):
        mean, cov = value[:2][side].restrict(free)
        mean_rates, cov_rates = first[:2][side].restrict(free)
        mean_bends, cov_bends = second[:2][side].restrict(free)
        precision = inverse(cov)
        precision_rates = -product(product(precision, cov_rates), precision)
        terms.append(PriorTerms(mean, precision, mean_rates, precision_rates))

        by_mean = -apply(precision, total)
        by_cov = (count * precision - product(product(precision, scatter), precision)).ravel() / 2
        mixed = -dot(apply(precision_rates, total), mean_rates.T)
        spread = product(precision_rates, count / 2 * jnp.eye(len(mean)) - dot(scatter, precision))
        gradient += dot(mean_rates, by_mean) + dot(flat(cov_rates), by_cov)
        hessian += (
            count * dot(apply(precision, mean_rates), mean_rates.T)
            + mixed
            + mixed.T
            + dot(flat(spread), flat(cov_rates).T)
            + dot(mean_bends, by_mean)
            + dot(flat(cov_bends), by_cov)
        )
    return tuple(terms), jnp.concatenate([hessian, gradient[:, None]], axis=1)


def _symmetric_basis(plan: Plan) -> Float[np.ndarray, "direction free free"]:
    size = plan.sizes[0]
    first, second = np.tril_indices(size if plan.thin else 0)
    basis = np.zeros((len(first), size, size))
    basis[np.arange(len(first)), first, second] = basis[np.arange(len(first)), second, first] = 1
    return basis / np.sqrt(basis.sum((1, 2), keepdims=True))


def variance_rates(plan: Plan, rows: Gaussian) -> Float[Array, "row direction free free"]:
    """The directions in which a thin row's covariance L L' varies: L E L' for orthonormal E."""
    root = cholesky(rows.restrict(plan.orient(plan.model._free)[0]).cov)[:, None]
    return product(product(root, jnp.asarray(_symmetric_basis(plan))[None]), root.mT)


class Blocks(NamedTuple):
    """One tile's share of the Hessian. Its "kept" axis is columns, hyperparameters, gradient."""

    own: Float[Array, "row local local"]
    between: Float[Array, "row local kept"]
    columns: Float[Array, "free free+1 column"]  # the likelihood's Hessian and last its gradient


def tile_blocks(
    plan: Plan, tile: Tiles, rows: Gaussian, columns: Gaussian, prior: PriorTerms, exact: Array
) -> Blocks:
    """Without `exact`, the terms that can make the Hessian indefinite are left out."""
    cov_rates, free = variance_rates(plan, rows), plan.orient(plan.model._free)[0]
    if plan.model._bilinear:
        (own, between, of_columns), gradient = _bilinear_blocks(plan, tile, rows, columns, exact)
    else:
        (own, between, of_columns), gradient = _curved_blocks(
            plan, tile, rows, columns, prior, exact
        )
    own += jax.scipy.linalg.block_diag(prior.precision, jnp.eye(cov_rates.shape[1]) / 2)[None]

    # A row's variance is at its optimum already, so only its mean has a gradient.
    by_mean = prior.coupling(rows.mean[:, free]).at[..., -1].add(gradient)
    by_cov = jnp.pad(
        dot(flat(cov_rates), flat(prior.precision_rates).T) / 2, [(0, 0)] * 2 + [(0, 1)]
    )
    by_hyper = jnp.concatenate([by_mean, by_cov], axis=1)
    return Blocks(own, jnp.concatenate([between, by_hyper], axis=-1), of_columns)


def _curved_blocks(
    plan: Plan, tile: Tiles, rows: Gaussian, columns: Gaussian, prior: PriorTerms, exact: Array
) -> tuple[Blocks, Array]:
    """The likelihood's blocks and the rows' gradient: Fisher's within a side, observed between."""
    size, basis = plan.sizes[0], _symmetric_basis(plan)
    row = rows.restrict(plan.orient(plan.model._free)[0])
    if plan.integrates:  # Nodes off the ridge of the columns' likelihood would make it look stiff.
        columns = columns._replace(cov=1e-6 * columns.cov)
    nodes = cubature.place(
        plan, tile, rows, columns, Gaussian(prior.mean, inverse(prior.precision))
    )
    linearised = cubature.linearise(plan, tile, nodes.point, nodes.masses)
    of_rows, of_columns = (
        linearised._replace(rates=x) for x in (linearised.rates[:size], linearised.rates[size:])
    )
    if plan.integrates:
        own = inverse(row.cov) - prior.precision[None]
        gradient = -apply(prior.precision, row.mean - prior.mean[None])
        between = _score_covariances(nodes, of_columns, jnp.sqrt(row.cov[:, 0, 0]), exact)
    else:
        own, gradient = of_rows.information().sum(2).T, -of_rows.scores().sum(1).T
        between = _mixed_derivatives(plan, nodes, linearised, cholesky(row.cov), exact)
    summed = jnp.concatenate([of_columns.information(), -of_columns.scores()[:, None]], axis=1)
    own = jnp.pad(own, [(0, 0)] + [(0, len(basis))] * 2)
    return Blocks(own, flat(between), summed.sum(-1)), gradient


_einsum = partial(jnp.einsum, precision="highest")


def _score_covariances(
    nodes: cubature.Nodes, of_columns: cubature.Linearised, sd: Array, exact: Array
) -> Float[Array, "row direction free column"]:
    """Louis's identity: how the columns' scores vary with an integrated row, to second degree."""
    masses, polynomials = nodes.masses[:, 0], [jnp.ones((len(nodes.standard), len(sd)))]
    for _ in range(2):
        higher = polynomials[-1] * nodes.standard
        for lower in polynomials:
            higher -= lower * (masses * higher * lower).sum(0, keepdims=True)
        polynomials.append(higher / jnp.sqrt((masses * higher**2).sum(0, keepdims=True) + 1e-12))
    directions = jnp.stack([polynomials[1] / sd[None], exact * polynomials[2] / np.sqrt(2)])
    scores = jnp.stack([of_columns.residual * x for x in of_columns.rates])
    return -_einsum("dmr,bmcr->rdbc", directions, scores)


def _mixed_derivatives(
    plan: Plan, nodes: cubature.Nodes, linearised: cubature.Linearised, root: Array, exact: Array
) -> Float[Array, "row direction free column"]:
    """Along a direction E of a row's variance, its node e moves by L E e / 2."""
    size, (residual, weight, rates) = plan.sizes[0], linearised

    def mixed(row: int, column: int) -> Array:
        bend = cubature.rate(cubature.rate(partial(cubature.log_odds, plan), row), column)
        return weight * rates[row] * rates[column] - exact * residual * bend(nodes.point)

    at_nodes = jnp.array([[mixed(i, j) for j in range(size, len(rates))] for i in range(size)])
    powers = np.c_[np.ones(plan.nodes), nodes.standard]
    moments = _einsum("mp,abmcr->rpabc", powers, at_nodes)
    by_variance = _einsum("raq,dqp,rpabc->rdbc", root, _symmetric_basis(plan), moments[:, 1:])
    return jnp.concatenate([moments[:, 0], exact * by_variance / 2], axis=1)


def _bilinear_blocks(
    plan: Plan, tile: Tiles, rows: Gaussian, columns: Gaussian, exact: Array
) -> tuple[Blocks, Array]:
    """The likelihood's blocks and the rows' gradient, via each logit's mean m and variance v."""
    row_free, column_free = plan.orient(plan.model._free)
    residual, weight, skew, bend = expect(plan, tile, rows, columns)
    skew, bend = exact * skew, exact * bend
    size, axes = plan.sizes[0], rows.mean.shape[1]

    # Each local direction changes a row's mean and its second moment, apart from m squared.
    cov_rates = variance_rates(plan, rows)
    extra = cov_rates.shape[1]
    around = (row_free.start, axes - row_free.stop)
    all_cov_rates = jnp.pad(cov_rates, [(0, 0), (size, 0), around, around])
    mean_rates = np.pad(np.eye(axes)[row_free], [(0, extra), (0, 0)])
    outer_rates = 2 * rows.mean[:, None, None, :] * mean_rates[None, :, :, None]

    # Arrays of (row, direction, column).
    row_m = dot(mean_rates, columns.mean.T)[None]
    row_v = dot(
        jnp.concatenate([flat(all_cov_rates), flat(outer_rates)], axis=-1),
        jnp.concatenate([flat(columns.second_moment()), flat(columns.cov)], axis=-1).T,
    )
    column_m = rows.mean[:, column_free, None]
    column_v = 2 * dot(rows.cov[:, column_free], columns.mean.T)
    residual, weight, skew, bend = (x[:, None] for x in (residual, weight, skew, bend))

    def curved(m: Array, v: Array, other_m: Array, other_v: Array) -> Array:
        by_m, by_v = weight * m - skew * v, -skew * m - bend * v
        return by_m[:, :, None] * other_m[:, None] + by_v[:, :, None] * other_v[:, None]

    # Arrays of (row, direction, direction, column).
    blur = jnp.pad(columns.cov[:, row_free, row_free], [(0, 0)] + [(0, extra)] * 2)
    own = (curved(row_m, row_v, row_m, row_v) + weight[:, None] * blur.T[None]).sum(-1)
    between = curved(row_m, row_v, column_m, column_v) + exact * (
        weight[:, None] * dot(all_cov_rates[:, :, column_free], columns.mean.T)
        - residual[:, None] * mean_rates[None, :, column_free, None]
    )
    column_blur = rows.cov[:, column_free, column_free, None]
    column_own = curved(column_m, column_v, column_m, column_v) + weight[:, None] * column_blur
    column_gradient = weight * column_v / 2 - residual * column_m
    of_columns = jnp.concatenate([column_own, column_gradient[:, :, None]], axis=2).sum(0)
    gradient = (weight * row_v / 2 - residual * row_m)[:, :size].sum(-1)
    return Blocks(own, flat(between), of_columns), gradient
