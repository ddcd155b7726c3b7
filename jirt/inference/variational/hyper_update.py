"""Fisher scoring on the hyperparameters, with every subject and item integrated out.

Plain EM needs thousands of sweeps when each item has few answers. Here the units follow the prior
within the step, and the origin and unit of ability move with them (parameter expansion: Liu, Rubin
and Wu, 1998). Nothing here depends on the shape of the data, so it compiles once for a model.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float

from jirt.inference.variational.unit_update import Evidence, damped
from jirt.models.gaussians import dot
from jirt.models.predictors import Affine
from jirt.models.spec import Spec, constrain, free_size, hyper_start

_LONGEST_STEP = 0.5
_LEAST_CURVATURE = 0.25  # of a hyperprior, whose tails may be straight

HyperGradients = list[list[Evidence]]  # by part of the spec, in each array that the part sets


class Step(NamedTuple):
    """Where a scoring step leads, and what the next one needs to know of it."""

    hyper: Float[Array, " hyper"]
    maps: tuple[Affine, Affine]  # take subjects and items back from the new gauge
    share: Array  # of the full step
    full: Array
    information: Array  # about the hyperparameters and the gauge


@jax.jit
def no_step(spec: Spec) -> Step:
    hyper = jnp.concatenate(hyper_start(spec))
    size, same = len(hyper) + spec.predictor.gauge_size, spec.predictor.gauge_maps(jnp.zeros(0))
    return Step(hyper, same, jnp.ones(()), jnp.zeros(size), jnp.eye(size))


def _derivatives(
    spec: Spec, part: int, position: Array, evidence: list[Evidence]
) -> tuple[list[Array], Array]:
    """Of the arrays that a part sets: their Jacobians, and their Hessians times their gradients.

    The `position` is its own hyperparameters, and then any gauge.
    """
    priors = spec.hyperpriors_by_part()[part]
    count = sum(map(free_size, priors.values()))

    def features(x: Array) -> list[Array]:
        found = jax.tree.leaves(spec.part(part, constrain(priors, x[:count])[0], x[count:]))
        return [
            jnp.broadcast_to(x.reshape(len(x), -1), own.gradient.shape)
            for x, own in zip(found, evidence, strict=True)
        ]

    def with_gradient(x: Array) -> tuple[list[Array], Array]:
        values, pull_back = jax.vjp(features, x)
        return values, pull_back([own.gradient for own in evidence])[0]

    return jax.jacfwd(with_gradient)(position)


def hyperprior_derivatives(spec: Spec, hyper: Array) -> tuple[Array, Array]:
    """The hyperpriors are independent on the real line, so one product gives their curvature."""
    slope = jax.grad(lambda x: constrain(spec.hyperpriors(), x)[1])
    first, second = jax.jvp(slope, (hyper,), (jnp.ones_like(hyper),))
    return first, jnp.maximum(-second, _LEAST_CURVATURE)


def _scoring(spec: Spec, hyper: Array, gradients: HyperGradients) -> tuple[Array, Array]:
    """The gradient and the information in the hyperparameters and the gauge, by the chain rule."""
    size, parts = len(hyper), spec.hyperpriors_by_part()
    here = jnp.concatenate([hyper, jnp.zeros(spec.predictor.gauge_size)])
    ends = np.cumsum([0, *(sum(map(free_size, part.values())) for part in parts)])
    ascent, curvature = hyperprior_derivatives(spec, here)
    information = jnp.diag(curvature)
    later = np.arange(ends[1], len(here))
    nonlinear = jnp.zeros_like(information)
    for number, evidence in enumerate(gradients):
        own = np.r_[ends[number] : ends[number + 1], size : len(here) if number < 2 else size]
        if not len(own):
            continue
        rates, hessian = _derivatives(spec, number, here[own], evidence)
        block = np.ix_(own, own)
        if number:
            nonlinear = nonlinear.at[block].add(hessian)
        for rate, (gradient, fisher) in zip(rates, evidence, strict=True):
            weighted, rate = dot(fisher, rate).reshape(-1, len(own)), rate.reshape(-1, len(own))
            ascent = ascent.at[own].add(dot(gradient.ravel(), rate))
            information = information.at[block].add(dot(rate.T, weighted))
    if len(later):
        # Near a bound the gradient stays large, so the coordinates' own curvature counts.
        sizes, axes = jnp.linalg.eigh(nonlinear[np.ix_(later, later)])
        information = information.at[ends[1] :, ends[1] :].add(
            dot(axes * jnp.abs(sizes)[None], axes.T)
        )
    return ascent, information + jnp.diag(1e-6 * jnp.diag(information))


def _trusted_step(information: Array, ascent: Array) -> Array:
    """Stiffen a long step until it is short (Levenberg), which slows only the weak directions."""

    def stiffen(state: tuple[Array, Array]) -> tuple[Array, Array]:
        stiff = information + state[0] * jnp.eye(len(ascent))
        return 4 * state[0] + 1, jnp.linalg.solve(stiff, ascent)

    first = jnp.zeros(()), jnp.ones_like(ascent)
    return lax.while_loop(lambda x: jnp.abs(x[1]).max(initial=0) > _LONGEST_STEP, stiffen, first)[1]


@jax.jit
def improve(spec: Spec, last: Step, gradients: HyperGradients, learns: Array) -> Step:
    """Take one step; or unless it `learns`, only find the information."""
    ascent, information = _scoring(spec, last.hyper, gradients)
    full = jnp.where(learns, _trusted_step(information, ascent), 0) if len(ascent) else ascent
    previous = dot(information, last.full)
    share = damped(last.share, dot(full, previous), dot(last.full, previous))
    along_hyper, along_gauge = jnp.split(share * full, [len(last.hyper)])
    maps = spec.predictor.gauge_maps(along_gauge)
    return Step(last.hyper + along_hyper, maps, share, full, information)
