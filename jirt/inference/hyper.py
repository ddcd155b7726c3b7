"""Learn the hierarchical priors, with every subject and item integrated out.

The compiled functions here do not depend on the shape of the data, so each compiles once.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.flatten_util import ravel_pytree
from jaxtyping import Float

from jirt.inference.tiles import dot
from jirt.models.base import Model
from jirt.models.gaussians import Gaussian, gauge_maps

# The hyperparameters on the real line, in the order of `Model._hyperpriors`.
Hyper = Float[Array, " hyper"]


class Priors(NamedTuple):
    subjects: Gaussian
    items: Gaussian
    log_density: Array  # of the hyperparameters, on the real line


class Expansion(NamedTuple):
    """`Priors` and its derivatives, along the hyperparameters and then the origin and log unit.

    The directions are the leading axes of `first` and `second`.
    """

    value: Priors
    first: Priors
    second: Priors


class Evidence(NamedTuple):
    """The gradient and Fisher information of one side's evidence, in its prior's mean and cov."""

    mean_gradient: Float[Array, " free"]
    cov_gradient: Float[Array, "free free"]
    mean_information: Float[Array, "free free"]
    cov_information: Float[Array, "free free free free"]


def constrain(model: Model, hyper: Hyper) -> tuple[dict[str, Array], Array]:
    """Return the hyperparameters by site, and their log prior density on the real line."""
    from numpyro.distributions import biject_to

    values, log_density = {}, jnp.zeros(())
    for free, (site, prior) in zip(hyper, model._hyperpriors().items(), strict=True):
        transform = biject_to(prior.support)
        value = values[site] = transform(free)
        log_density += prior.log_prob(value) + transform.log_abs_det_jacobian(free, value)
    return values, log_density


@partial(jax.jit, static_argnames="model")
def constrain_draws(model: Model, hyper: Float[Array, "chain draw hyper"]) -> dict[str, Array]:
    return jax.vmap(jax.vmap(lambda draw: constrain(model, draw)[0]))(hyper)


@partial(jax.jit, static_argnames="model")
def expand(model: Model, hyper: Hyper) -> Expansion:
    def priors(position: Array) -> Priors:
        values, log_density = constrain(model, position[:-2])
        shift, stretch = position[-2], jnp.exp(position[-1] * model._free_slopes)
        back = gauge_maps(-shift * stretch, 1 / stretch)
        subjects, items = map(Gaussian.mapped, model._populations(values), back)
        return Priors(subjects, items, log_density)

    here = jnp.concatenate([hyper, jnp.zeros(2)])
    value, unflatten = ravel_pytree(priors(here))

    def twice(position: Array) -> tuple[Array, Array]:
        first = jax.jacfwd(lambda x: ravel_pytree(priors(x))[0])(position)
        return first, first

    second, first = jax.jacfwd(twice, has_aux=True)(here)
    return Expansion(
        unflatten(value), jax.vmap(unflatten)(first.T), jax.vmap(jax.vmap(unflatten))(second.T)
    )


class Step(NamedTuple):
    """Where a scoring step leads, and what the next one needs to know of it."""

    hyper: Hyper
    maps: tuple[Array, Array]  # take subjects and items to the new origin and unit
    share: Array  # of the full step
    full: Array
    length: Array  # of the full step, in posterior SDs


def no_step(hyper: Hyper) -> Step:
    same = jnp.eye(2)
    return Step(hyper, (same, same), jnp.ones(()), jnp.zeros(len(hyper) + 2), jnp.zeros(()))


def pace(share: Array, overlap: Array, last_square: Array) -> Array:
    """Halve the share of a step that is taken when it turns back on the last; else let it grow."""
    swung = overlap < -0.5 * last_square
    return jnp.where(swung, jnp.maximum(share / 2, 0.05), jnp.minimum(share * 1.1, 1))


@partial(jax.jit, static_argnames="model")
def improve(
    model: Model, last: Step, expansion: Expansion, evidence: tuple[Evidence, Evidence]
) -> Step:
    """Take one scoring step on the hyperparameters and on the origin and unit of ability.

    Plain EM needs thousands of sweeps when each item has few answers. Here the units follow the
    prior within the step, and the origin and unit move with them (parameter expansion).
    """
    _, first, second = expansion
    directions = len(first.log_density)

    def features(priors: Priors) -> Array:
        sides = map(Gaussian.restrict, priors[:2], model._free)
        parts = [*(part for side in sides for part in side), priors.log_density]
        return jnp.concatenate([x.reshape(*priors.log_density.shape, -1) for x in parts], axis=-1)

    gradient = jnp.concatenate([*(x.ravel() for side in evidence for x in side[:2]), jnp.ones(1)])
    blocks = [x.reshape(len(x) ** (x.ndim // 2), -1) for side in evidence for x in side[2:]]
    information = jax.scipy.linalg.block_diag(*blocks, jnp.zeros((1, 1)))
    fisher = dot(dot(features(first), information), features(first).T)
    # The bend of the priors and of their bounds is counted as if it always added curvature.
    bend = jnp.abs(jnp.diag(dot(features(second), gradient)))
    curvature = fisher + jnp.eye(directions) * (bend + 1e-5 * jnp.diag(fisher) + 1e-3)[None]
    ascent = dot(features(first), gradient)
    full = jnp.linalg.solve(curvature, ascent)

    previous = dot(curvature, last.full)
    share = pace(last.share, dot(full, previous), dot(last.full, previous))
    step = share * full / jnp.maximum(1, jnp.abs(full).max() / 0.5)
    maps = gauge_maps(step[-2], jnp.exp(step[-1]))
    return Step(last.hyper + step[:-2], maps, share, full, jnp.sqrt(jnp.abs(dot(full, ascent))))
