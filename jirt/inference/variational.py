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
from jirt.inference.hyper import (
    Evidence,
    Expansion,
    Hyper,
    Priors,
    Step,
    expand,
    improve,
    no_step,
    pace,
)
from jirt.inference.plan import Plan, is_plain
from jirt.inference.sites import Sites
from jirt.inference.tiling.table import Table
from jirt.inference.tiling.tiles import Tiles, scan_tiles
from jirt.models.gaussians import Gaussian, apply, inverse
from jirt.models.hierarchical import Hierarchical

TOLERANCE = 0.01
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

    def fetched(self, table: Table) -> "Centre":
        """On the host, without the padding."""
        units, sites = (tuple(map(table.get, range(2), x)) for x in self[:2])
        return Centre(units, sites, *jax.device_get(self[2:]))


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


class State(NamedTuple):
    """Between two sweeps."""

    units: tuple[Gaussian, Gaussian]
    sides: tuple[Side, Side]
    step: Step
    expansion: Expansion
    repeat: repeats.Repeat

    def centre(self) -> Centre:
        sites, step = (self.sides[0].sites, self.sides[1].sites), self.step
        return Centre(self.units, sites, step.hyper, self.expansion, step.information, self.repeat)


def first_sides(model: Hierarchical, seed: tuple[np.ndarray, np.ndarray]) -> list[Side]:
    """Sites that hold each unit at the seed, on the host. Padding has none, and never gains any."""
    sides = []
    for means, prior, free in zip(seed, _first_priors(model), model._free, strict=True):
        mean, cov = prior.restrict(free)
        shift = _START_PRECISION * means + np.linalg.solve(cov, (means - mean).T).T
        precision = np.tile(_START_PRECISION * np.eye(len(mean)), (len(means), 1, 1))
        sides.append(Side(Sites(shift, precision), np.ones(len(means)), np.tile(0 * means, 2)))  # type: ignore[arg-type]
    return sides


def _first_priors(model: Hierarchical) -> list[Gaussian]:
    return jax.device_get(expand(model, no_step(model).hyper).value[:2])


def begin(plan: Plan, sides: Any, step: Step, repeat: repeats.Repeat) -> State:
    expansion = expand(plan.model, step.hyper)
    units, sides = _settle(plan, sides, step.maps, expansion.value)
    return State(units, sides, step, expansion, repeat)


def advance(plan: Plan, tiles: Tiles, state: State) -> State:
    """One sweep, and one step on the hyperparameters."""
    units, sides, step, expansion, repeat = state
    if len(repeat.mean):
        repeat = repeats.improve(plan, tiles, units, expansion.value, repeat)
    sides, evidence = _sweep(plan, tiles, units, sides, expansion.value, repeat.mean)
    return begin(plan, sides, improve(plan.model, step, expansion, evidence), repeat)


class _Summary(NamedTuple):
    """Flat arrays for the subjects, the items, the hyperparameters and the repeat correlation."""

    mean: list[Any]
    sd: list[Any]


def _summary(plan: Plan, state: State) -> _Summary:
    """It serves NumPy too."""
    units, _, step, _, repeat = state
    sides = list(map(Gaussian.restrict, units, plan.model._free))
    variances = [side.cov.diagonal(0, 1, 2).ravel() for side in sides]
    variances += [1 / step.information.diagonal()[: len(step.hyper)], repeat.sd**2]
    means = [side.mean.ravel() for side in sides] + [step.hyper, repeat.mean]
    return _Summary(means, [x**0.5 for x in variances])


@partial(jax.jit, static_argnames="plan")
def distance(plan: Plan, real: tuple[Array, Array], before: State, after: State) -> Array:
    """How far one sweep moved things, in SDs."""
    old, new = _summary(plan, before), _summary(plan, after)
    moves = [jnp.abs(b - a) / sd for a, b, sd in zip(old.mean, *new, strict=True)]
    for side, mask in enumerate(real):
        either = jnp.maximum(moves[side], jnp.abs(jnp.log(new.sd[side] / old.sd[side])))
        moves[side] = either.reshape(len(mask), -1) * mask[:, None]
    return jnp.stack([x.max(initial=0) for x in (*moves[:3], moves[3] / 5)]).max()


def _beyond_gauge(old: np.ndarray, new: np.ndarray, sd: np.ndarray, size: int) -> float:
    """The root mean square move that no linear map explains.

    Factors of nearly equal size go on turning to no effect, and some unit is always on the move.
    """
    old, move, sd = (x.reshape(-1, size).astype(float) for x in (old, new - old, sd))
    if len(old) > size + 1 and np.isfinite(move).all():
        design = np.c_[old, np.ones(len(old))]
        move = move - design @ np.linalg.lstsq(design.T @ design, design.T @ move)[0]
    return float(np.sqrt(np.mean((move / sd) ** 2)))


def _distance_among_factors(plan: Plan, *states: State) -> float:
    before, after = (_summary(plan, x) for x in jax.device_get(states))
    sides = map(_beyond_gauge, before.mean, *after, plan.orient(plan.sizes))
    # A dimension that is dying away shows only in its scale.
    return float(np.max([*sides, *np.abs(after.mean[2] - before.mean[2])]))


def _leap(plan: Plan, state: State, extrapolate: Aitken) -> State:
    now = _summary(plan, jax.device_get(state))
    ahead = extrapolate(np.concatenate(now.mean, dtype=float), 1 / np.concatenate(now.sd))
    if ahead is None:
        return state
    *means, hyper, _ = np.split(ahead, np.cumsum([len(x) for x in now.mean[:-1]]))
    step = state.step._replace(hyper=jax.device_put(hyper))
    expansion = expand(plan.model, step.hyper)
    units, sides = _move(plan, state.sides, means, expansion.value)
    return State(units, sides, step, expansion, state.repeat)


class Search(NamedTuple):
    centre: Centre  # with the table's padding
    sweeps: int
    settled: bool


def solve(plan: Plan, table: Table, seed: tuple[np.ndarray, np.ndarray], max_sweeps: int) -> Search:
    """Sweep from the `seed` coordinates until nothing moves by a hundredth of its SD.

    The loop is driven from Python, and reads one number between sweeps, so that the steps on the
    hyperparameters need not be compiled again for each shape of data.
    """
    model = plan.model
    sides = tuple(table.put(k, side) for k, side in enumerate(first_sides(model, seed)))
    shared = jax.device_get((no_step(model), repeats.start(model._correlates(table.cells))))
    state = begin(plan, sides, *table.placement.copied(shared))
    # With one dimension and no asymptotes, the gauge is the only slow direction.
    extrapolate = None if is_plain(model) else Aitken()
    sweeps, left = 0, np.inf
    while left > TOLERANCE and sweeps < max_sweeps:
        before, state, sweeps = state, advance(plan, table.tiles, state), sweeps + 1
        if model._dims > 1:
            left = _distance_among_factors(plan, before, state)
        else:
            left = float(distance(plan, table.real, before, state))
        if extrapolate is not None and left > TOLERANCE:
            state = _leap(plan, state, extrapolate)
    return Search(state.centre(), sweeps, left <= TOLERANCE)
