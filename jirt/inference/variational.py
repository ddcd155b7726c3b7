"""The centre of the posterior: a Gaussian for each subject and item, under learned priors.

The joint mode is the wrong centre when either side has few answers. Here every score and
curvature is an expectation over the uncertainty of its logit, which integrates the thin side out.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jirt.inference.expectation import Plan, expect, flat
from jirt.inference.hyper import Evidence, Expansion, Hyper, Priors, expand, improve, no_step, pace
from jirt.inference.sites import Sites
from jirt.inference.tiles import Tiles, dot, scan_tiles
from jirt.models.gaussians import Gaussian, apply, inverse

_TOLERANCE = 0.01
_LONGEST_STEP = 1.5
_START_PRECISION = 25.0


class Centre(NamedTuple):
    """Pairs are (subjects, items). Each unit is its site times its prior."""

    units: tuple[Gaussian, Gaussian]
    sites: tuple[Sites, Sites]
    hyper: Hyper
    expansion: Expansion


class _Side(NamedTuple):
    sites: Sites
    share: Array  # of its step that each unit takes
    move: Array  # each unit's last full step, in its own SDs


def _update(
    side: _Side, unit: Gaussian, prior: Gaussian, free: slice, pull: Array, curvature: Array
) -> _Side:
    """Move each unit towards its Newton point, given its likelihood's gradient and curvature."""
    prior_mean, prior_cov = prior.restrict(free)
    prior_precision, (mean, cov) = inverse(prior_cov)[None], unit.restrict(free)
    pull, curvature = pull[:, free], curvature[:, free, free]
    new_cov = inverse(curvature + prior_precision)
    step = apply(new_cov, pull - apply(prior_precision, mean - prior_mean[None]))

    old, new = (flat(x)[:, :: x.shape[1] + 1] for x in (cov, new_cov))
    move = jnp.concatenate([step * lax.rsqrt(new), jnp.log(new / old) / 2], axis=1)
    # An item that everyone passes swings between a wide and a narrow Gaussian unless it is slowed.
    share = pace(side.share, (move * side.move).sum(1), (side.move**2).sum(1))

    precision = side.sites.precision + share[:, None, None] * (curvature - side.sites.precision)
    mean += step * (share / jnp.maximum(1, jnp.abs(step).max(1) / _LONGEST_STEP))[:, None]
    shift = apply(precision, mean) + apply(prior_precision, mean - prior_mean[None])
    return _Side(Sites(shift, precision), share, move)


@partial(jax.jit, static_argnames="plan")
def _settle(
    plan: Plan, sites: tuple[Sites, Sites], maps: tuple[Array, Array], priors: Priors
) -> tuple[tuple[Gaussian, Gaussian], tuple[Sites, Sites]]:
    """Carry the sites to a new origin and unit, and combine them with new priors."""
    free = plan.model._free
    sites = sites[0].remap(maps[1].T, free[0]), sites[1].remap(maps[0].T, free[1])
    subjects, items = map(Sites.combine, sites, priors[:2], free)
    return (subjects, items), sites


@partial(jax.jit, static_argnames="plan")
def _sweep(
    plan: Plan,
    tiles: Tiles,
    units: tuple[Gaussian, Gaussian],
    sides: tuple[_Side, _Side],
    priors: Priors,
) -> tuple[tuple[_Side, _Side], tuple[Evidence, Evidence], Array]:
    """Update rows and then columns, in one visit to each tile. Also return the longest move."""
    rows, columns = plan.orient(units)
    row_side, column_side = plan.orient(sides)
    row_prior, column_prior = plan.orient(priors[:2])
    row_free, column_free = plan.orient(plan.model._free)
    count, axes = columns.mean.shape
    column_moments = jnp.concatenate([flat(columns.second_moment()), flat(columns.cov)], axis=1)

    def visit(tile: Tiles, share: tuple[Gaussian, _Side], _: Array) -> tuple[tuple, _Side]:
        row, side = share
        residual, weight, *_rest = expect(plan, tile, row, columns)
        curvature, blur = dot(weight, column_moments).reshape(-1, 2, axes, axes).swapaxes(0, 1)
        pull = dot(residual, columns.mean) - apply(blur, row.mean)
        side = _update(side, row, row_prior, row_free, pull, curvature)

        # The columns see the new rows, with the residual corrected to first order for their step.
        moved = side.sites.combine(row_prior, row_free)
        drag = moved.cov + moved.mean[:, :, None] * (moved.mean - row.mean)[:, None, :]
        moments = jnp.concatenate([flat(moved.second_moment()), flat(drag)], axis=1)
        return (dot(moved.mean.T, residual), dot(moments.T, weight)), side

    zeros = jnp.zeros((axes, count)), jnp.zeros((2 * axes**2, count))
    (pull, weighted), row_side = scan_tiles(visit, tiles, (rows, row_side), zeros)
    curvature, drag = weighted.T.reshape(count, 2, axes, axes).swapaxes(0, 1)
    pull = pull.T - apply(drag, columns.mean)
    column_side = _update(column_side, columns, column_prior, column_free, pull, curvature)

    sides = plan.orient((row_side, column_side))
    subjects, items = map(Sites.evidence, [s.sites for s in sides], priors[:2], plan.model._free)
    longest = jnp.abs(jnp.concatenate([side.move.ravel() for side in sides])).max()
    return sides, (subjects, items), longest


def _start(means: np.ndarray, prior: Gaussian, free: slice) -> _Side:
    mean, cov = Gaussian(*jax.device_get(prior)).restrict(free)
    means = means[:, free]
    shift = _START_PRECISION * means + np.linalg.solve(cov, (means - mean).T).T
    precision = np.tile(_START_PRECISION * np.eye(len(mean)), (len(means), 1, 1))
    side = _Side(Sites(shift, precision), np.ones(len(means)), np.tile(0 * means, 2))  # type: ignore[arg-type]
    return jax.device_put(side)


def _tamed(subjects: np.ndarray, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Put a seed on the model's scale, and rein in what an unpenalised one lets run away."""
    ability, slope, intercept = subjects[:, 0], items[:, 0], items[:, 1]
    stretch = np.clip(np.abs(np.median(slope)), 0.05, 2 / max(ability.std(), 1e-3))
    ability = np.clip((ability - ability.mean()) * stretch, -6, 6)
    slope = np.clip(slope / max(np.abs(np.median(slope)), 0.05), -2, 3)
    return (
        np.stack([ability, np.ones_like(ability)], axis=1),
        np.stack([slope, np.clip(intercept, -6, 6)], axis=1),
    )


class Search(NamedTuple):
    centre: Centre
    sweeps: int


def solve(plan: Plan, tiles: Tiles, seed: tuple[ArrayLike, ArrayLike], max_sweeps: int) -> Search:
    """Sweep until nothing moves by a hundredth of its SD.

    The loop is driven from Python, and reads one number between sweeps, so that the steps on the
    hyperparameters need not be compiled again for each shape of data.
    """
    model = plan.model
    step = no_step(jnp.zeros(len(model._hyperpriors())))
    expansion = expand(model, step.hyper)
    sides = tuple(map(_start, _tamed(*map(np.asarray, seed)), expansion.value[:2], model._free))
    sweeps, left = 0, np.inf
    while True:
        units, sites = _settle(plan, tuple(s.sites for s in sides), step.maps, expansion.value)
        if not left > _TOLERANCE or sweeps == max_sweeps:
            return Search(Centre(units, sites, step.hyper, expansion), sweeps)
        sides = tuple(side._replace(sites=new) for side, new in zip(sides, sites, strict=True))
        sides, evidence, longest = _sweep(plan, tiles, units, sides, expansion.value)
        step = improve(model, step, expansion, evidence)
        expansion = expand(model, step.hyper)
        sweeps, left = sweeps + 1, float(np.max(jax.device_get([longest, step.length])))
