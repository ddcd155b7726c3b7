"""The coordinates that NUTS moves in. They change how well it mixes, never what it samples.

Each subject and item is whitened by its block of the Laplace factor, remade from its factor and the
current prior. That is the centred form for a unit with many answers and the non-centred form for
one with few, so the hyperparameters mix either way.

What ties all the units together is the origin and unit of ability, along which the likelihood is
flat and the posterior curves. So the units are sampled in a gauge that an added density pins down,
and the map from there to the model's own scale is sampled with the hyperparameters. The pinned
statistics move one for one with that map, so the added density integrates out to a constant.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float

from jirt.inference.laplace.draws import Centre
from jirt.inference.nuts import ability_grid
from jirt.inference.plan import Plan
from jirt.inference.variational.unit_update import Factors
from jirt.models import skew
from jirt.models.base import FEWEST_SUBJECTS_TO_SCALE
from jirt.models.gaussians import Gaussian, apply, cholesky, diagonal, dot
from jirt.models.joint_density import log_likelihood
from jirt.models.populations import Prior, Units
from jirt.models.predictors import ITEMS, SUBJECTS
from jirt.models.spec import Priors, Spec, constrain

_SECANTS, _LEAST_CURVATURE = 8, 0.02


class Point(NamedTuple):
    """The unit is last: a gradient through stacks of 2 x 2 matrices costs more than the cells'."""

    subjects: Float[Array, "coordinate subject"]
    items: Float[Array, "coordinate item"]
    shared: Float[Array, " shared"]  # the hyperparameters, and in a position the gauge


class Whitening(NamedTuple):
    """The arrays behind the coordinates."""

    spec: Spec
    arrays: tuple[Array, ...]  # `Design.dense`
    units: tuple[Units, Units]
    factors: tuple[Factors, Factors]  # with the unit last
    hyper: Array  # at the centre
    root: Float[Array, "shared shared"]
    weights: Array  # of each unit in the pinned statistics
    pin: tuple[Array, Array]  # their means and variances
    baseline: Array  # each subject's log-likelihood at the centre
    grid: Array  # as long as the grid of abilities, and so empty where they are sampled
    dense: Float[Array, "position last"] | None = None  # how a position's last entries move it

    def shapes(self) -> list[tuple[int, ...]]:
        return [*(side.shift.shape for side in self.factors), self.root.shape[:1]]

    def size(self) -> int:
        return sum(int(np.prod(shape)) for shape in self.shapes())

    def point(self, position: Float[Array, " position"]) -> Point:
        if self.dense is not None:
            last = len(position) - self.dense.shape[1]
            position = position.at[last:].set(0) + dot(self.dense, position[last:])
        ends = np.cumsum([np.prod(shape, dtype=int) for shape in self.shapes()])
        return Point(*map(jnp.reshape, jnp.split(position, ends[:-1]), self.shapes()))


def _pinned_side(plan: Plan) -> int:
    return ITEMS if plan.by_subject and plan.predictor.traits == 1 else SUBJECTS


def _statistics(plan: Plan, weights: Array, units: Array) -> Array:
    """Where a side lies in the gauge: a shift for each trait, then perhaps each log unit."""
    predictor = plan.predictor
    if not predictor.is_affine:
        return jnp.zeros(0)
    if _pinned_side(plan) == ITEMS:
        slope = units[0] if predictor.slopes else jnp.ones_like(units[0])
        square = dot(weights[0], slope**2)
        shift = dot(weights[0], slope * units[predictor.first_intercept]) / square
        return jnp.stack([shift, jnp.log(square) / 2][: predictor.gauge_size])
    mean = (weights * units).sum(1)
    # The spread of a few subjects may be near 0, which its logarithm would make a funnel.
    if not predictor.slopes or predictor.dims > 1 or units.shape[1] < FEWEST_SUBJECTS_TO_SCALE:
        return mean
    variance = (weights * (units - mean[:, None]) ** 2).sum(1)
    return jnp.append(mean, jnp.log(variance).reshape(predictor.groups, -1).mean(1) / 2)


def _log_likelihood(
    spec: Spec, arrays: tuple[Array, ...], group: Array, hyper: dict, sides: list[Array]
) -> Float[Array, " subject"]:
    sites = (
        hyper | spec.predictor.decode(SUBJECTS, sides[0]) | spec.predictor.decode(ITEMS, sides[1])
    )
    density = log_likelihood(spec, arrays, group, sites)
    return dot(density, jnp.ones(density.shape[1]))


@partial(jax.jit, static_argnames=("plan", "grid"))
def _at_centre(
    plan: Plan, data: tuple, gaussians: list[Gaussian], factors: list[Factors], step: Any, grid: int
) -> Whitening:
    (spec, arrays, units), side = data, _pinned_side(plan)
    means, cov = [x.mean.T for x in gaussians], gaussians[side].cov
    weights = 1 / diagonal(cov).T
    weights = weights[plan.predictor.first_intercept, None] if side == ITEMS else weights
    weights /= weights.sum(1, keepdims=True)
    # The pin is as wide as the statistics would be if the units were independent.
    statistics = partial(_statistics, plan, weights)
    rates = jax.jacrev(statistics)(means[side])
    variance = jnp.einsum("sau,uab,sbu->s", rates, cov, rates, precision="highest")
    size, hyper = len(step.hyper) + len(variance), constrain(spec.hyperpriors(), step.hyper)[0]
    subjects = Factors(*(x[: 0 if grid else None].T for x in factors[SUBJECTS]))
    return Whitening(
        spec,
        arrays,
        units,
        (subjects, Factors(*(x.T for x in factors[ITEMS]))),
        step.hyper,
        jnp.linalg.cholesky(jnp.linalg.inv(step.information[:size, :size])),
        weights,
        (statistics(means[side]), variance),
        _log_likelihood(spec, arrays, units[ITEMS].group, hyper, means),
        jnp.zeros(grid),
    )


def whiten(centre: Centre) -> Whitening:
    design, plan, table, _, state = centre
    gaussians = [table.get(side, x) for side, x in enumerate(state.units)]
    factors = [table.get(side, x.factors) for side, x in enumerate(state.sides)]
    data, grid = (design.spec, design.dense(), design.units), ability_grid.size(centre)
    whitening = _at_centre(plan, data, gaussians, factors, jax.device_get(state.step), grid)
    if not grid and not plan.predictor.learns_asymptotes:
        return whitening
    # What the factors leave tied: everything beside a grid, and else asymptotes' hyperparameters.
    last = whitening.size() if grid else len(whitening.root)
    noise = np.random.default_rng(0).normal(size=(_SECANTS, whitening.size() - last))
    noise = np.zeros((1, 0)) if grid else np.vstack([noise, -noise])
    between, own = np.split(np.asarray(_secants(plan, whitening, noise), float).T, [noise.shape[1]])
    sizes, axes = np.linalg.eigh((own + own.T) / 2 - between.T @ between)
    root = axes / np.sqrt(np.maximum(np.abs(sizes), _LEAST_CURVATURE)) @ axes.T
    return whitening._replace(dense=jnp.asarray(np.vstack([-between @ root, root])))


@partial(jax.jit, static_argnames="plan")
def _secants(plan: Plan, whitening: Whitening, first: Array) -> Float[Array, "last position"]:
    """The Hessian's last rows, by differences over half an SD; a mean over the `first` entries."""
    slope = jax.grad(partial(potential, plan, whitening))
    steps = jnp.eye(whitening.size() - first.shape[1]) / 4

    def mean_slope(step: Array) -> Array:
        return lax.map(lambda x: slope(jnp.concatenate([x, step])), first).mean(0)

    return 2 * jnp.subtract(*jnp.split(lax.map(mean_slope, jnp.concatenate([steps, -steps])), 2))


def _solve(precision: Array, shift: Array, noise: Array) -> tuple[Array, Array]:
    """``L^-T (L^-1 shift + noise)``, where ``L L'`` is each unit's precision; and log det L^-1."""
    scale = lax.rsqrt(precision[0, 0])
    first, log_volume = shift[0] * scale, jnp.log(scale).sum()
    if len(shift) == 1:
        return ((first + noise[0]) * scale)[None], log_volume
    below = precision[1:, 0] * scale[None]
    rest, more = _solve(
        precision[1:, 1:] - below[:, None] * below[None], shift[1:] - below * first[None], noise[1:]
    )
    own = (first + noise[0] - (below * rest).sum(0)) * scale
    return jnp.concatenate([own[None], rest]), log_volume + more


def _side(
    factors: Factors, prior: Prior, units: Units, noise: Array, skewness: Array | None
) -> tuple[Array, Array]:
    """The units in the pinned gauge, and the log of their prior density in these coordinates."""
    mean, precision = (x.T for x in prior.of(units))
    shift = factors.shift + (precision * mean[None]).sum(1)
    found, log_volume = _solve(factors.precision + precision, shift, noise)
    squares = (precision * (found - mean)[:, None] * (found - mean)[None]).sum()
    if skewness is not None:
        squares = -2 * skew.log_density((found - mean) * jnp.sqrt(precision[0]), skewness).sum()
    log_scale = units.own(jnp.log(diagonal(cholesky(prior.cov))).sum(1))
    return found, log_volume - squares / 2 - jnp.broadcast_to(log_scale, found.shape[1:]).sum()


class _State(NamedTuple):
    sides: list[Array]  # The subjects are missing where they are on the grid.
    hyper: Array
    sites: dict[str, Array]  # of the hyperparameters
    gauge: Array
    priors: Priors
    log_prior: Array


def _state(whitening: Whitening, position: Array) -> _State:
    spec, point = whitening.spec, whitening.point(position)
    moves, gauge = jnp.split(dot(whitening.root, point.shared), [len(whitening.hyper)])
    sites, log_prior = constrain(spec.hyperpriors(), whitening.hyper + moves)
    priors, sides = spec.priors(sites, gauge), list(point[:2])
    for side in (ITEMS,) if len(whitening.grid) else (SUBJECTS, ITEMS):
        own = whitening.factors[side], priors[side], whitening.units[side]
        sides[side], term = _side(
            *own, point[side], sites.get(skew.SKEW_SITE) if side == SUBJECTS else None
        )
        log_prior += term
    return _State(sides, whitening.hyper + moves, sites, gauge, priors, log_prior)


def _on_grid(whitening: Whitening, state: _State) -> Array:
    spec = whitening.spec
    cells = spec.likelihood.decode(tuple(x[0] for x in whitening.arrays))
    items = spec.predictor.decode(ITEMS, state.sides[ITEMS])
    prior = state.priors.subjects, state.sites.get(skew.SKEW_SITE, jnp.zeros(()))
    return ability_grid.log_joint(spec, cells, items, *prior, len(whitening.grid))


def potential(plan: Plan, whitening: Whitening, position: Array) -> Array:
    """Minus the log density of `numpyro_model` in these coordinates, up to a constant."""
    state = _state(whitening, position)
    deviation = (
        _statistics(plan, whitening.weights, state.sides[_pinned_side(plan)]) - whitening.pin[0]
    )
    if len(whitening.grid):
        found = jax.nn.logsumexp(_on_grid(whitening, state), axis=1)
    else:
        data = whitening.spec, whitening.arrays, whitening.units[ITEMS].group
        found = _log_likelihood(*data, state.sites, state.sides)
    # The baseline keeps the sum small enough for float32 to see a step's change of energy.
    gain = (found - whitening.baseline).sum()
    return (deviation**2 / whitening.pin[1]).sum() / 2 - state.log_prior - gain


def decode(plan: Plan, whitening: Whitening, position: Array, key: Array) -> Point:
    """The coordinates on the model's own scale, and the hyperparameters."""
    state = _state(whitening, position)
    sides = [x.T for x in state.sides]
    if len(whitening.grid):
        joint = _on_grid(whitening, state)
        sides[SUBJECTS] = ability_grid.draw(joint, state.priors.subjects, key)[:, None]
    for side, back in enumerate(plan.predictor.gauge_maps(state.gauge)):
        linear, offset = map(whitening.units[side].own, back.inverted())
        sides[side] = apply(linear, sides[side]) + offset
    return Point(sides[0].T, sides[1].T, state.hyper)
