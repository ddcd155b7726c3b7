"""Add the uncertainty of the covariates' effects to draws that took them as known.

Given the units' factors, the effects are Gaussian. Each draw of them moves the hyperparameters
that set the prior means, and then every unit, as far as it leans on its prior.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from jirt.arrays import Float, jit, linalg, loops, random, to_host
from jirt.arrays.backend import NUMPY, float_type, using
from jirt.arrays.random import Key
from jirt.arrays.threads import in_threads
from jirt.inference.laplace.draws import Centre, Draws, mirrored
from jirt.inference.laplace.low_rank import coefficient_rates
from jirt.inference.variational.effects import JITTER, Weights, weighted_gram
from jirt.models.covariates import Columns
from jirt.models.design import Design
from jirt.models.spec import Priors, Spec, priors_at

# Each draw of the scales needs a factorisation, so with many columns several draws share one.
_WORK, _FEWEST_SCALES = 2e8, 4
_BLOCK = 1024  # units


class Likelihood(NamedTuple):
    """Of one side's effects, with the units and the prior means integrated out."""

    shift: Float[np.ndarray, " column"]
    precision: Float[np.ndarray, "column column"]
    of_hyper: Float[np.ndarray, "hyper column"]  # how they follow the effects
    rates: Float[np.ndarray, "unit coordinate hyper"]  # of each unit's prior mean
    moves_means: np.ndarray  # which hyperparameters those are
    direction: Float[np.ndarray, "#unit coordinate"]  # in which a fitted value moves it
    lean: Float[np.ndarray, "unit coordinate coordinate"]  # of each unit on its prior mean


def likelihood(centre: Centre, side: int, columns: Columns) -> Likelihood:
    design, _, table, _, state = centre
    all_rates, curvature = to_host(coefficient_rates(design.spec, state.step.hyper))
    moves_means, units = all_rates[side].any((0, 1, 2)), design.units[side]
    rates = np.einsum(
        "ux,uxah->uah", units.covariates, units.own(all_rates[side][..., moves_means].astype(float))
    )
    factors, prior = table.get(side, state.sides[side].factors), to_host(state.priors[side])
    with using(NUMPY):
        weights = Weights.of(factors, prior, units)
        gram = weighted_gram(columns.values, weights.weight).astype(float)
    mixed = np.c_[weights.gradient, np.einsum("ua,uah->uh", weights.pull, rates)]
    products = (mixed.T.astype(columns.values.dtype) @ columns.values).astype(float)
    own = np.tensordot(rates, weights.curvature @ rates, ((0, 1), (0, 1)))
    of_hyper = -np.linalg.solve(own + np.diag(curvature[moves_means]), products[1:])
    precision = gram + products[1:].T @ of_hyper + np.diag(JITTER * np.diag(gram))
    shift = products[0] + precision @ np.asarray(state.effects[side].mean)  # type: ignore[union-attr]
    lean = np.eye(rates.shape[1])[None] - units.own(prior.cov) @ weights.curvature
    direction = units.own(prior.coefficients[:, -1])
    return Likelihood(shift, precision, of_hyper, rates, moves_means, direction, lean)


@jit
def _priors(spec: Spec, hyper: Float[np.ndarray, "draw hyper"]) -> Priors:
    return loops.batched(partial(priors_at, spec), hyper)


def _draw(found: Likelihood, logs: Float[np.ndarray, "draw column"], key: Key) -> np.ndarray:
    (draws, size), half = logs.shape, (len(logs) + 1) // 2
    noise = mirrored(random.generator(key).standard_normal((size, half)), draws)
    count = int(np.clip(_WORK / size**3, _FEWEST_SCALES, half))
    runs = np.array_split(np.arange(half), count)
    runs += [half + x[x < draws - half] for x in runs]
    effects = np.empty((size, draws))

    def fill(run: np.ndarray) -> None:
        root = np.linalg.cholesky(found.precision + np.diag(np.exp(-2 * logs[run[0]])))
        whitened = linalg.solve_triangular(root, found.shift[:, None], True) + noise[:, run]
        effects[:, run] = linalg.solve_triangular(root.T, whitened, False)

    with using(NUMPY):
        list(in_threads(fill, [x for x in runs if len(x)]))
    return effects


def _move(units: np.ndarray, found: Likelihood, columns: Columns, moves: np.ndarray) -> None:
    """In place, for these `moves` of the effects."""
    of_hyper, moves = (x.astype(float_type()) for x in (found.of_hyper @ moves, moves))
    along = found.lean @ found.direction[..., None]
    along, rates = (x.astype(moves.dtype) for x in (along, found.lean @ found.rates))

    def fill(start: int) -> None:
        own = slice(start, start + _BLOCK)
        units[own] += along[own] * (columns.values[own] @ moves)[:, None]
        units[own] += np.tensordot(rates[own], of_hyper, 1)

    list(in_threads(fill, range(0, len(units), _BLOCK)))


def with_effects(centre: Centre, draws: Draws, key: Key) -> Draws:
    if not any(centre.design.covariates):
        return draws
    *sides, hyper = (np.require(x, requirements="W") for x in draws[:3])
    logs, effects = np.asarray(_priors(centre.design.spec, hyper.T).log_scales[:, 0], float), []
    for side, own in enumerate(centre.design.covariates):
        if own:
            found = likelihood(centre, side, own.columns)
            effects.append(_draw(found, logs[:, own.columns.scale_of], random.fold_in(key, side)))
            moves = effects[-1] - np.asarray(centre.state.effects[side].mean)[:, None]  # type: ignore[union-attr]
            _move(sides[side], found, own.columns, moves)
            hyper[found.moves_means] += found.of_hyper @ moves
    return Draws(sides[0], sides[1], hyper, np.concatenate(effects))


def in_unknown_cohorts(design: Design, draws: Draws, key: Key) -> Draws:
    """Widen the units without scores, as far as their covariates leave their cohort open."""
    sides, rng = list(draws[:2]), random.generator(key)
    for side, (own, units) in enumerate(zip(design.covariates, design.units, strict=True)):
        if own is None or own.answered.all() or not own.of_cohorts.size:
            continue
        coefficients = np.asarray(_priors(design.spec, draws.hyper.T)[side].coefficients)
        residuals = own.beyond(units.covariates[:, 1:-1])[own.answered]
        sides[side] = np.array(sides[side])
        for unit in np.flatnonzero(~own.answered):
            drawn = rng.choice(residuals, (len(coefficients) + 1) // 2)
            drawn = mirrored(drawn.T, len(coefficients))
            sides[side][unit] += np.einsum(
                "xd,dxa->ad", drawn, coefficients[:, units.group[unit], 1:-1]
            )
    return Draws(sides[0], sides[1], *draws[2:])
