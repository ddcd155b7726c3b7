"""Coordinate ascent on the variational bound, for every model of scores.

The joint mode is the wrong centre when either side has few scores. Here every gradient and
curvature is an expectation over the uncertainty of its logit, which integrates the thin side out.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from jirt.arrays import Array, jit, kernel, loops, xp
from jirt.arrays.functions import dot
from jirt.inference.plan import Plan
from jirt.inference.status import Status
from jirt.inference.tiling.tiles import Tiles, scan_tiles
from jirt.inference.variational import effects
from jirt.inference.variational.acceleration import Aitken
from jirt.inference.variational.cell_expectations import columns_of, joined, tile_derivatives
from jirt.inference.variational.effects import Effects
from jirt.inference.variational.hyper_update import HyperGradients, Step, improve, no_step
from jirt.inference.variational.unit_update import Evidence, Factors, Side, update
from jirt.models.covariates import Columns
from jirt.models.gaussians import Gaussian, GradientAndCurvature, diagonal, inverse
from jirt.models.populations import Units
from jirt.models.predictors import ITEMS
from jirt.models.spec import Priors, Spec, parameter_of, priors_at

TOLERANCE = 0.01  # SDs
_START_PRECISION = 25.0
_STRAYS, _STRAY_REACH = 0.001, 10  # This share of coordinates may move so many times as far.


class Problem(NamedTuple):
    """The arrays that a search reads. Pairs are (subjects, items), and have the table's padding."""

    spec: Spec
    tiles: Tiles
    units: tuple[Units, Units]
    columns: tuple[Columns | None, ...] = (None, None)  # of an analyst's covariates


class Options(NamedTuple):
    max_sweeps: Any
    tolerance: Any = TOLERANCE
    held_sweeps: Any = 0  # before the priors start to learn, where the seed is rough


class VariationalState(NamedTuple):
    """Each unit is its factor times its prior."""

    units: tuple[Gaussian, ...]
    sides: tuple[Side, ...]
    step: Step
    priors: Priors
    sweeps: Array
    distance: Array  # how far the last sweep moved things, in SDs
    aitken: Aitken | None
    effects: tuple[Effects | None, ...] = (None, None)

    def status(self, tolerance: float = TOLERANCE) -> Status:
        distance = float(self.distance)
        return Status.of(distance <= tolerance, int(self.sweeps), not np.isnan(distance))


def own_derivatives(
    plan: Plan, side: int, found: GradientAndCurvature, gaussians: Gaussian, units: Units
) -> GradientAndCurvature:
    """In a side's own coordinates, once they are summed over all its cells."""
    return (
        plan.predictor.item_derivatives(found, gaussians, units.counts) if side == ITEMS else found
    )


def column_zeros(plan: Plan, columns: int, parameter: Array | None) -> tuple:
    """By group: for the columns' derivatives, and for the likelihood's own parameter's."""
    groups, size = plan.predictor.groups, 1 if parameter is None else parameter[0].size
    shared = xp.zeros((groups, size)), xp.zeros((groups, size, size))
    return GradientAndCurvature.zeros(groups, columns, plan.sizes[1]), shared


@kernel(static="plan")
def _update_units(
    plan: Plan, tiles: Tiles, units: tuple, gaussians: tuple, sides: tuple, priors: Priors
) -> tuple[tuple[Side, Side], HyperGradients]:
    """Update rows and then columns, in one visit to each tile."""
    rows, columns = plan.orient(gaussians)
    (row_units, column_units), (row_side, column_side) = plan.orient(units), plan.orient(sides)
    row_prior, column_prior = plan.orient(priors[:2])

    def visit(tile: Tiles, share: tuple[Gaussian, Side, Units], _: Array) -> tuple[Any, Side]:
        row, side, own = share
        prior, group = row_prior.of(own), own.group[0]
        column, parameter = columns_of(plan, columns, group), parameter_of(priors.parameter, group)
        found = tile_derivatives(plan, tile, row, column, prior, parameter)
        derivatives = own_derivatives(plan, plan.sides[0], found.rows, row, own)
        side = update(side, row, prior, own.real, derivatives)
        return (found.columns(side.factors.times(prior)), found.parameter), side

    zeros = column_zeros(plan, len(columns.mean), priors.parameter)
    (by_group, (gradient, information)), row_side = scan_tiles(
        visit, tiles, (rows, row_side, row_units), zeros, row_units.group
    )
    derivatives = own_derivatives(plan, plan.sides[1], joined(by_group), columns, column_units)
    prior = column_prior.of(column_units)
    sides = plan.orient(
        (row_side, update(column_side, columns, prior, column_units.real, derivatives))
    )
    evidence = list(map(Factors.evidence, (x.factors for x in sides), priors, units))
    # An observed information, of a single parameter, may be negative.
    information = xp.abs(information) if gradient.shape[1] == 1 else information
    return sides, [*evidence, [] if priors.parameter is None else [Evidence(gradient, information)]]


def _position(state: VariationalState) -> tuple[list[Array], list[Array]]:
    """The means and the SDs of the subjects, the items and the hyperparameters."""
    step, variances = state.step, [diagonal(side.cov) for side in state.units]
    variances.append(1 / xp.diag(step.information)[: len(step.hyper)])
    return [*(side.mean for side in state.units), step.hyper], [x**0.5 for x in variances]


def _beyond_rotation(old: Array, move: Array, sd: Array, real: Array) -> Array:
    """The root mean square move that no affine map explains.

    Factors of nearly equal size go on turning to no effect, and some unit is always on the move.
    """
    design = xp.column_stack([old, real]) * real[:, None]
    gram = dot(design.T, design)
    gram = gram + xp.diag(1e-5 * xp.diag(gram) + 1e-12)
    move = move - dot(design, dot(inverse(gram[None])[0], dot(design.T, move)))
    return xp.sqrt(dot(real, ((move / sd) ** 2).mean(1)) / real.sum())


def _distance(
    plan: Plan, units: tuple, before: VariationalState, after: VariationalState, tolerance: Array
) -> Array:
    (old, old_sd), (new, sd) = _position(before), _position(after)
    # A dimension that is dying away shows only in its scale.
    found = [(xp.abs(new[2] - old[2]) / (1 if plan.predictor.dims > 1 else sd[2])).max(initial=0)]
    for side, own in enumerate(units):
        move = new[side] - old[side]
        if plan.predictor.dims > 1:
            found.append(_beyond_rotation(old[side], move, sd[side], own.real))
            continue
        move = xp.maximum(xp.abs(move) / sd[side], xp.abs(xp.log(sd[side] / old_sd[side])))
        move = move * own.real[:, None]
        are_few = (move > tolerance).sum() <= _STRAYS * own.real.sum() * move.shape[1]
        found.append(move.max() / xp.where(are_few, _STRAY_REACH, 1))
    return xp.stack(found).max()


@jit(static="plan")
def _regauge(
    plan: Plan,
    units: tuple,
    before: VariationalState,
    sides: tuple,
    step: Step,
    priors: Priors,
    options: Options,
) -> tuple[VariationalState, Any]:
    """Carry the factors to the step's gauge, under its priors. Also return any extrapolation."""
    sides = tuple(
        side._replace(factors=side.factors.remapped(back, own))
        for side, back, own in zip(sides, step.maps, units, strict=True)
    )
    gaussians = tuple(sides[k].factors.times(priors[k].of(units[k])) for k in range(2))
    state = before._replace(
        units=gaussians, sides=sides, step=step, priors=priors, sweeps=before.sweeps + 1
    )
    distance = _distance(plan, units, before, state, options.tolerance)
    is_held = state.sweeps <= options.held_sweeps
    state = state._replace(distance=xp.where(is_held, xp.inf, distance))
    if state.aitken is None:
        return state, None
    means, sds = _position(state)
    sds[:2] = (
        xp.where(own.real[:, None] > 0, x, xp.inf) for own, x in zip(units, sds, strict=False)
    )
    aitken, ahead = state.aitken.extrapolate(means, sds, ~is_held & (distance > options.tolerance))
    return state._replace(aitken=aitken), ahead


@jit
def _moved(units: tuple, sides: tuple, means: list[Array], priors: Priors) -> tuple[tuple, tuple]:
    """Put the units at new means, under new priors."""
    gaussians, moved = [], []
    for own, side, mean, population in zip(units, sides, means, priors, strict=False):
        prior = population.of(own)
        mean = xp.where(own.real[:, None] > 0, mean, prior.mean)
        moved.append(side._replace(factors=Factors.at(mean, side.factors.precision, prior)))
        gaussians.append(moved[-1].factors.times(prior))
    return tuple(gaussians), tuple(moved)


@jit(static="extrapolates")
def _first_state(
    units: tuple, seed: tuple, step: Step, priors: Priors, extrapolates: bool
) -> VariationalState:
    sides = []
    for own, mean in zip(units, seed, strict=True):
        precision = _START_PRECISION * own.real[:, None, None] * xp.eye(mean.shape[1])[None]
        sides.append(Side(Factors(mean, precision), xp.ones(len(mean)), xp.tile(0 * mean, 2)))
    gaussians, moved = _moved(units, tuple(sides), list(seed), priors)
    aitken = Aitken.start([*seed, step.hyper]) if extrapolates else None
    return VariationalState(
        gaussians, moved, step, priors, xp.zeros((), int), xp.array(np.inf, float), aitken
    )


def begin(plan: Plan, problem: Problem, seed: tuple[Array, Array]) -> VariationalState:
    """With each unit held at its `seed` coordinates."""
    step, regresses = no_step(problem.spec), any(x.covariates.shape[1] > 1 for x in problem.units)
    # In a plain model without a regression, the gauge is the only slow direction.
    extrapolates, priors = (
        regresses or not plan.predictor.is_plain,
        priors_at(problem.spec, step.hyper),
    )
    state = _first_state(problem.units, seed, step, priors, extrapolates)
    return state._replace(effects=tuple(map(effects.zero, problem.columns, priors)))


def sweep(
    plan: Plan, problem: Problem, options: Options, state: VariationalState
) -> VariationalState:
    """Update every unit, and take one step on the hyperparameters.

    It is several compiled programs, so that those of the hyperparameters serve any shape of data.
    """
    spec, tiles, units, columns = problem
    units = effects.applied(units, state.effects)
    sides, gradients = _update_units(plan, tiles, units, state.units, state.sides, state.priors)
    if any(columns):
        factors = [side.factors for side in sides]
        found, gradients = effects.update(
            columns, state.effects, factors, units, state.priors, gradients
        )
        state, units = state._replace(effects=found), effects.applied(units, found)
    step = improve(spec, state.step, gradients, state.sweeps >= options.held_sweeps)
    state, ahead = _regauge(plan, units, state, sides, step, priors_at(spec, step.hyper), options)
    if ahead is None:
        return state
    priors = priors_at(spec, ahead[2])
    gaussians, sides = _moved(units, state.sides, ahead[:2], priors)
    return state._replace(
        units=gaussians, sides=sides, step=step._replace(hyper=ahead[2]), priors=priors
    )


def solve(
    plan: Plan, problem: Problem, seed: tuple, options: Options, loop: Callable = loops.python_loop
) -> VariationalState:
    """Sweep until nothing moves by the tolerance. A batch passes `loops.while_loop`."""

    def unfinished(state: VariationalState) -> Array:
        return (state.distance > options.tolerance) & (state.sweeps < options.max_sweeps)

    return loop(unfinished, partial(sweep, plan, problem, options), begin(plan, problem, seed))
