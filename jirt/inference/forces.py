"""What one tile of cells asks of its rows, and then of the columns."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from jirt.inference import cubature
from jirt.inference.expectation import expect, flat
from jirt.inference.plan import Plan
from jirt.inference.tiling.tiles import Tiles, column_sums, row_sums
from jirt.models.gaussians import Gaussian, apply


class Force(NamedTuple):
    """The expected log-likelihood's gradient and curvature in each unit's free coordinates."""

    pull: Float[Array, "unit free"]
    curvature: Float[Array, "unit free free"]

    @classmethod
    def none(cls, count: int, size: int) -> "Force":
        return cls(jnp.zeros((count, size)), jnp.zeros((count, size, size)))


# The force on the rows; and that on the columns, to first order, once the rows have moved.
Forces = tuple[Force, Callable[[Gaussian], Force]]


def forces(plan: Plan, tile: Tiles, rows: Gaussian, columns: Gaussian, prior: Gaussian) -> Forces:
    """The `prior` is that of a row's free coordinates."""
    if plan.model._bilinear:
        return _bilinear(plan, tile, rows, columns)
    return _curved(plan, tile, rows, columns, prior)


def _bilinear(plan: Plan, tile: Tiles, rows: Gaussian, columns: Gaussian) -> Forces:
    row_free, column_free = plan.orient(plan.model._free)
    axes = rows.mean.shape[1]
    residual, weight, *_ = expect(plan, tile, rows, columns)

    def gather(pull: Array, weighted: Array, means: Array, free: slice) -> Force:
        curvature, drag = weighted.reshape(-1, 2, axes, axes).swapaxes(0, 1)
        return Force((pull - apply(drag, means))[:, free], curvature[:, free, free])

    def on_columns(moved: Gaussian) -> Force:
        drag = moved.cov + moved.mean[:, :, None] * (moved.mean - rows.mean)[:, None, :]
        moments = jnp.concatenate([flat(moved.second_moment()), flat(drag)], axis=1)
        pull, weighted = (
            column_sums(tile, residual, moved.mean).T,
            column_sums(tile, weight, moments).T,
        )
        return gather(pull, weighted, columns.mean, column_free)

    moments = jnp.concatenate([flat(columns.second_moment()), flat(columns.cov)], axis=1)
    sums = row_sums(tile, residual, columns.mean), row_sums(tile, weight, moments)
    return gather(*sums, rows.mean, row_free), on_columns


def _curved(plan: Plan, tile: Tiles, rows: Gaussian, columns: Gaussian, prior: Gaussian) -> Forces:
    size, free = plan.sizes[0], plan.orient(plan.model._free)[0]
    point, masses, _ = cubature.place(plan, tile, rows, columns, prior)
    linearised = cubature.linearise(plan, tile, point, masses)
    if plan.integrates:
        of_columns = linearised._replace(rates=linearised.rates[1:])
        on_columns = Force(
            of_columns.scores().sum(-1).T,
            cubature.marginal_information(of_columns, cubature.log_odds(plan, point), masses),
        )
        return _matching(rows.mean[:, 0], point[0][:, 0], masses[:, 0], prior), lambda _: on_columns
    scores, information = linearised.scores(), linearised.information()

    def after(moved: Gaussian) -> Force:
        step = (moved.mean - rows.mean)[:, free].T
        drag = (information[size:, :size] * step[None, :, None]).sum(1)
        return Force((scores[size:] - drag).sum(-1).T, information[size:, size:].sum(-1).T)

    return Force(scores[:size].sum(1).T, information[:size, :size].sum(2).T), after


def _matching(now: Array, nodes: Array, masses: Array, prior: Gaussian) -> Force:
    """The force that takes each row to the mean and variance of its weighted nodes."""
    mean = (masses * nodes).sum(0)
    # A row far from its nodes has all its mass on one of them, and must not shrink to a point.
    variance = jnp.maximum((masses * (nodes - mean[None]) ** 2).sum(0), nodes.var(0) / 100)
    precision = jnp.maximum(1 / variance, 1 / prior.cov[0, 0])
    pull = precision * (mean - now) + (now - prior.mean[0]) / prior.cov[0, 0]
    return Force(pull[:, None], (precision - 1 / prior.cov[0, 0])[:, None, None])
