"""Learn the hierarchical priors, with every subject and item integrated out.

The compiled functions here do not depend on the shape of the data, so each compiles once.
"""

from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree
from jaxtyping import Float

from jirt.inference.tiling.tiles import dot
from jirt.models.gaussians import Gaussian, gauge_maps
from jirt.models.hierarchical import Hierarchical
from jirt.models.priors import STARTS

if TYPE_CHECKING:
    from numpyro.distributions import Distribution

# The hyperparameters on the real line, in the order of `Hierarchical._hyperpriors`.
Hyper = Float[Array, " hyper"]


class Priors(NamedTuple):
    subjects: Gaussian
    items: Gaussian
    log_density: Array  # of the hyperparameters, on the real line


class Expansion(NamedTuple):
    """`Priors` and its derivatives, along the hyperparameters and then the gauge.

    The gauge is the origin and unit of the traits. The directions are the leading axis. `second`
    has every pair of them in turn; with several dimensions, only each direction with itself.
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


def constrain_site(prior: "Distribution", free: Array) -> tuple[Array, Array]:
    """A site's value, and its log prior density on the real line."""
    from numpyro.distributions import biject_to

    transform = biject_to(prior.support)
    value = transform(free)
    with jax.numpy_rank_promotion("allow"):  # NumPyro's densities rely on it.
        return value, jnp.sum(prior.log_prob(value) + transform.log_abs_det_jacobian(free, value))


def constrain(model: Hierarchical, hyper: Hyper) -> tuple[dict[str, Array], Array]:
    """Return the hyperparameters by site, and their log prior density on the real line."""
    values, log_density, taken = {}, jnp.zeros(()), 0
    for site, prior in model._hyperpriors().items():
        size = int(np.prod(prior.batch_shape))
        free = hyper[taken : taken + size].reshape(prior.batch_shape)
        values[site], term = constrain_site(prior, free)
        log_density, taken = log_density + term, taken + size
    return values, log_density


@partial(jax.jit, static_argnames="model")
def start(model: Hierarchical) -> Hyper:
    from numpyro.distributions import biject_to

    parts = [jnp.zeros(0)]
    for site, prior in model._hyperpriors().items():
        value = model._given.link(site)(0.0) if site in model._given else STARTS.get(site)
        free = 0.0 if value is None else biject_to(prior.support).inv(value)
        parts.append(jnp.full(prior.batch_shape or 1, free))
    return jnp.concatenate(parts)


def gauge_size(model: Hierarchical) -> int:
    """The gauge is a shift of the traits, then the logarithm of a linear map of them."""
    return model._affine * (model._dims + model._free_slopes * model._dims**2)


def maps_at(model: Hierarchical, gauge: Array) -> tuple[Array, Array]:
    """The maps of subjects and of items to a new gauge, whose missing entries are 0."""
    dims = model._dims
    # Padding an empty array makes JAX 0.12.2 miscompile any `lgamma` beside it.
    size = dims + dims**2
    gauge = jnp.pad(gauge, (0, size - len(gauge))) if len(gauge) else jnp.zeros(size)
    log = gauge[dims:].reshape(dims, dims)
    linear = jnp.exp(log) if dims == 1 else jnp.eye(dims) + log + dot(log, log) / 2
    return gauge_maps(gauge[:dims], linear)


def priors_at(model: Hierarchical, hyper: Hyper, gauge: Array) -> Priors:
    """The priors of a new gauge, as they look from the present one."""
    values, log_density = constrain(model, hyper)
    maps, (subjects, items) = maps_at(model, gauge), model._populations(values)
    return Priors(subjects.mapped(maps[1].T), items.mapped(maps[0].T), log_density)


@partial(jax.jit, static_argnames="model")
def expand(model: Hierarchical, hyper: Hyper) -> Expansion:
    here = jnp.concatenate([hyper, jnp.zeros(gauge_size(model))])
    value, unflatten = ravel_pytree(priors_at(model, hyper, here[len(hyper) :]))

    def priors(position: Array) -> Array:
        return ravel_pytree(priors_at(model, *jnp.split(position, [len(hyper)])))[0]

    def twice(one: Array, other: Array) -> tuple[Array, Array]:
        return jax.jvp(lambda x: jax.jvp(priors, (x,), (one,))[1], (here,), (other,))

    axes = np.eye(len(here))
    ones, others = np.indices(axes.shape).reshape(2, -1)
    if model._dims > 1:
        ones = others = np.arange(len(here))
    first, second = jax.vmap(twice)(jnp.asarray(axes[ones]), jnp.asarray(axes[others]))
    return Expansion(unflatten(value), *map(jax.vmap(unflatten), (first[ones == others], second)))


class Step(NamedTuple):
    """Where a scoring step leads, and what the next one needs to know of it."""

    hyper: Hyper
    maps: tuple[Array, Array]  # take subjects and items to the new origin and unit
    share: Array  # of the full step
    full: Array
    length: Array  # of the full step, in posterior SDs
    information: Array  # about the hyperparameters and the gauge


def no_step(model: Hierarchical) -> Step:
    hyper, same = np.asarray(start(model)), np.eye(model._dims + 1)
    size = len(hyper) + gauge_size(model)
    return jax.device_put(
        Step(hyper, (same, same), np.ones(()), np.zeros(size), np.zeros(()), np.eye(size))  # type: ignore[arg-type]
    )


def pace(share: Array, overlap: Array, last_square: Array) -> Array:
    """Halve the share of a step that is taken when it turns back on the last; else let it grow."""
    swung = overlap < -0.5 * last_square
    return jnp.where(swung, jnp.maximum(share / 2, 0.05), jnp.minimum(share * 1.1, 1))


@partial(jax.jit, static_argnames="model")
def improve(
    model: Hierarchical, last: Step, expansion: Expansion, evidence: tuple[Evidence, Evidence]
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
        return jnp.concatenate(
            [x.reshape(len(x), int(np.prod(x.shape[1:]))) for x in parts], axis=-1
        )

    gradient = jnp.concatenate([*(x.ravel() for side in evidence for x in side[:2]), jnp.ones(1)])
    blocks = [x.reshape(len(x) ** (x.ndim // 2), -1) for side in evidence for x in side[2:]]
    information = jax.scipy.linalg.block_diag(*blocks, jnp.zeros((1, 1)))
    fisher = dot(dot(features(first), information), features(first).T)
    # The bend of the priors and of their bounds is counted as if it always added curvature.
    bend = jnp.abs(dot(features(second), gradient))[:: 1 if model._dims > 1 else directions + 1]
    curvature = fisher + jnp.eye(directions) * (bend + 1e-5 * jnp.diag(fisher) + 1e-3)[None]
    ascent = dot(features(first), gradient)
    full = jnp.linalg.solve(curvature, ascent)

    previous = dot(curvature, last.full)
    share = pace(last.share, dot(full, previous), dot(last.full, previous))
    step = share * full / jnp.maximum(1, jnp.abs(full).max(initial=0) / 0.5)
    along_hyper, along_gauge = jnp.split(step, [len(last.hyper)])
    length = jnp.sqrt(jnp.abs(dot(full, ascent)))
    return Step(
        last.hyper + along_hyper, maps_at(model, along_gauge), share, full, length, curvature
    )
