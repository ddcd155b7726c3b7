"""The centre of the posterior: a Gaussian for each subject and item, under learned priors.

The joint mode is the wrong centre when either side has few answers. Here every score and
curvature is an expectation over the uncertainty of its logit, which integrates the thin side out.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jirt.inference import repeats
from jirt.inference.acceleration import Aitken
from jirt.inference.expectation import flat
from jirt.inference.forces import Force, forces
from jirt.inference.hyper import Evidence, Expansion, Hyper, Priors, expand, improve, no_step, pace
from jirt.inference.plan import Plan
from jirt.inference.sites import Sites
from jirt.inference.tiles import Tiles, scan_tiles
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
    information: Array  # about the hyperparameters and the gauge
    repeat: repeats.Repeat


class Side(NamedTuple):
    sites: Sites
    share: Array  # of its step that each unit takes
    move: Array  # each unit's last full step, in its own SDs


def update(side: Side, unit: Gaussian, prior: Gaussian, free: slice, force: Force) -> Side:
    """Move each unit towards its Newton point, given its likelihood's gradient and curvature."""
    prior_mean, prior_cov = prior.restrict(free)
    prior_precision, (mean, cov) = inverse(prior_cov)[None], unit.restrict(free)
    pull, curvature = force
    new_cov = inverse(curvature + prior_precision)
    step = apply(new_cov, pull - apply(prior_precision, mean - prior_mean[None]))

    old, new = (flat(x)[:, :: x.shape[1] + 1] for x in (cov, new_cov))
    move = jnp.concatenate([step * lax.rsqrt(new), jnp.log(new / old) / 2], axis=1)
    # An item that everyone passes swings between a wide and a narrow Gaussian unless it is slowed.
    share = pace(side.share, (move * side.move).sum(1), (side.move**2).sum(1))

    precision = side.sites.precision + share[:, None, None] * (curvature - side.sites.precision)
    mean += step * (share / jnp.maximum(1, jnp.abs(step).max(1) / _LONGEST_STEP))[:, None]
    return Side(Sites.at(mean, precision, prior.restrict(free)), share, move)


@partial(jax.jit, static_argnames="plan")
def _settle(
    plan: Plan, sides: tuple[Side, ...], maps: tuple[Array, Array], priors: Priors
) -> tuple[Any, Any]:
    """Carry the sites to a new gauge, and combine them with new priors. Return units and sides."""
    free = plan.model._free
    sites = list(map(Sites.remap, [side.sites for side in sides], (maps[1].T, maps[0].T), free))
    units = tuple(map(Sites.combine, sites, priors[:2], free))
    return units, tuple(side._replace(sites=new) for side, new in zip(sides, sites, strict=True))


@partial(jax.jit, static_argnames="plan")
def _move(
    plan: Plan, sides: tuple[Side, ...], means: list[Array], priors: Priors
) -> tuple[Any, Any]:
    """Put the units at new means, under new priors. Return units and sides."""
    units, moved = [], []
    for side, mean, prior, free in zip(sides, means, priors[:2], plan.model._free, strict=True):
        sites = Sites.at(
            mean.reshape(side.sites.shift.shape), side.sites.precision, prior.restrict(free)
        )
        units.append(sites.combine(prior, free))
        moved.append(side._replace(sites=sites))
    return tuple(units), tuple(moved)


@partial(jax.jit, static_argnames="plan")
def _sweep(
    plan: Plan,
    tiles: Tiles,
    units: tuple[Gaussian, Gaussian],
    sides: tuple[Side, Side],
    priors: Priors,
    repeat: Array,
) -> tuple[tuple[Side, Side], tuple[Evidence, Evidence]]:
    """Update rows and then columns, in one visit to each tile."""
    rows, columns = plan.orient(units)
    row_side, column_side = plan.orient(sides)
    row_prior, column_prior = plan.orient(priors[:2])
    row_free, column_free = plan.orient(plan.model._free)

    def visit(tile: Tiles, share: tuple[Gaussian, Side], _: Array) -> tuple[Force, Side]:
        row, side = share
        on_rows, on_columns = forces(plan, tile, row, columns, row_prior.restrict(row_free))
        side = update(side, row, row_prior, row_free, on_rows)
        return on_columns(side.sites.combine(row_prior, row_free)), side

    zeros = Force.none(len(columns.mean), plan.sizes[1])
    tiles = repeats.attach(plan.model, tiles, repeat)
    force, row_side = scan_tiles(visit, tiles, (rows, row_side), zeros)
    column_side = update(column_side, columns, column_prior, column_free, force)

    sides = plan.orient((row_side, column_side))
    subjects, items = map(Sites.evidence, [s.sites for s in sides], priors[:2], plan.model._free)
    return sides, (subjects, items)


def _start(means: np.ndarray, prior: Gaussian, free: slice) -> Side:
    mean, cov = Gaussian(*jax.device_get(prior)).restrict(free)
    shift = _START_PRECISION * means + np.linalg.solve(cov, (means - mean).T).T
    precision = np.tile(_START_PRECISION * np.eye(len(mean)), (len(means), 1, 1))
    side = Side(Sites(shift, precision), np.ones(len(means)), np.tile(0 * means, 2))  # type: ignore[arg-type]
    return jax.device_put(side)


class _Summary(NamedTuple):
    """Flat arrays for the subjects, the items, the hyperparameters and the repeat correlation."""

    mean: list[np.ndarray]
    sd: list[np.ndarray]


def _summary(plan: Plan, *state: Any) -> _Summary:
    units, step, repeat = jax.device_get(state)
    sides = list(map(Gaussian.restrict, units, plan.model._free))
    variances = [np.einsum("uaa->ua", side.cov).ravel() for side in sides]
    variances += [1 / np.diag(step.information)[: len(step.hyper)], repeat.sd**2]
    means = [side.mean.ravel() for side in sides] + [step.hyper, repeat.mean]
    return _Summary([np.asarray(x, float) for x in means], [np.sqrt(x) for x in variances])


def _beyond_gauge(old: np.ndarray, new: np.ndarray, sd: np.ndarray, size: int) -> float:
    """The root mean square move that no linear map explains.

    Factors of nearly equal size go on turning to no effect, and some unit is always on the move.
    """
    old, move, sd = (x.reshape(-1, size) for x in (old, new - old, sd))
    if len(old) > size + 1 and np.isfinite(move).all():
        design = np.c_[old, np.ones(len(old))]
        move = move - design @ np.linalg.lstsq(design.T @ design, design.T @ move)[0]
    return float(np.sqrt(np.mean((move / sd) ** 2)))


def _distance(plan: Plan, before: _Summary, after: _Summary) -> float:
    """How far one sweep moved things, in SDs."""
    moves = [np.abs(new - old) / sd for old, new, sd in zip(before.mean, *after, strict=True)]
    if plan.model._dims > 1:
        sides = map(_beyond_gauge, before.mean, *after, plan.orient(plan.sizes))
        # A dimension that is dying away shows only in its scale.
        return float(np.max([*sides, *np.abs(after.mean[2] - before.mean[2])]))
    widening = [
        np.abs(np.log(new / old)) for old, new in zip(before.sd[:2], after.sd, strict=False)
    ]
    return float(np.concatenate([*moves[:3], *widening, moves[3] / 5]).max())


class Search(NamedTuple):
    centre: Centre
    sweeps: int
    settled: bool


def solve(
    plan: Plan, tiles: Tiles, seed: tuple[np.ndarray, np.ndarray], correlated: bool, max_sweeps: int
) -> Search:
    """Sweep from the `seed` coordinates until nothing moves by a hundredth of its SD.

    The loop is driven from Python, and reads a few numbers between sweeps, so that the steps on
    the hyperparameters need not be compiled again for each shape of data.
    """
    model = plan.model
    step, repeat = no_step(model), repeats.start(correlated)
    expansion = expand(model, step.hyper)
    sides = tuple(map(_start, seed, expansion.value[:2], model._free))
    units, sides = _settle(plan, sides, step.maps, expansion.value)
    # With one dimension and no asymptotes, the gauge is the only slow direction.
    extrapolate = None if model._bilinear and model._dims == 1 else Aitken()
    sweeps, left = 0, np.inf
    while left > _TOLERANCE and sweeps < max_sweeps:
        before = _summary(plan, units, step, repeat)
        if correlated:
            repeat = repeats.improve(plan, tiles, units, expansion.value, repeat)
        sides, evidence = _sweep(plan, tiles, units, sides, expansion.value, repeat.mean)
        step = improve(model, step, expansion, evidence)
        expansion = expand(model, step.hyper)
        units, sides = _settle(plan, sides, step.maps, expansion.value)
        after = _summary(plan, units, step, repeat)
        sweeps, left = sweeps + 1, _distance(plan, before, after)
        if extrapolate is None or not left > _TOLERANCE:
            continue
        ahead = extrapolate(np.concatenate(after.mean), 1 / np.concatenate(after.sd))
        if ahead is not None:
            *means, hyper, _ = np.split(ahead, np.cumsum([len(x) for x in after.mean[:-1]]))
            step = step._replace(hyper=jax.device_put(hyper))
            expansion = expand(model, step.hyper)
            units, sides = _move(plan, sides, means, expansion.value)
    sites = sides[0].sites, sides[1].sites
    centre = Centre(units, sites, step.hyper, expansion, step.information, repeat)
    return Search(centre, sweeps, left <= _TOLERANCE)
