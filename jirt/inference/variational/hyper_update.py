"""Fisher scoring on the hyperparameters, with every subject and item integrated out.

Plain EM needs thousands of sweeps when each item has few answers. Here the units follow the prior
within the step, and the origin and unit of ability move with them (parameter expansion: Liu, Rubin
and Wu, 1998). It reads no cells, so a single fit on a CPU runs it on the host.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from jirt.arrays import Array, Float, jit, linalg, loops, trees, xp
from jirt.arrays.derivatives import expand, jacobian, two_derivatives
from jirt.arrays.functions import at, dot
from jirt.inference.variational.unit_update import Evidence, damped
from jirt.models.predictors import SUBJECTS, Affine
from jirt.models.spec import Spec, constrain, hyper_start, log_hyperprior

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


@jit
def no_step(spec: Spec) -> Step:
    hyper = xp.concatenate(hyper_start(spec))
    size, same = len(hyper) + spec.predictor.gauge_size, spec.predictor.gauge_maps(xp.zeros(0))
    return Step(hyper, same, xp.ones(()), xp.zeros(size), xp.eye(size))


def _derivatives(
    spec: Spec, part: int, position: Array, evidence: list[Evidence]
) -> tuple[list[Array], Array | None]:
    """Of the arrays that a part sets: their Jacobians, and their Hessians times their gradients.

    The `position` is its own hyperparameters, and then any gauge.
    """
    priors, count = spec.hyperpriors_by_part()[part], spec.sizes()[part]

    def features(x: Array) -> tuple[Array, list[Array]]:
        lead = x.shape[:-1]
        found = trees.leaves(spec.part(part, constrain(priors, x[..., :count]), x[..., count:]))
        found = [
            y.reshape(*lead, -1, own.gradient.shape[1])
            for y, own in zip(found, evidence, strict=True)
        ]
        pairs = list(zip(found, (own.gradient for own in evidence), strict=True))
        total = sum((y * gradient).sum((-2, -1)) for y, gradient in pairs)
        return total, [xp.broadcast_to(y, (*lead, *gradient.shape)) for y, gradient in pairs]

    if part == SUBJECTS:  # whose Hessian plays no part
        return jacobian(features, position)[1][1], None
    found = expand(features, position)
    return found.rates, found.hessian


def hyperprior_derivatives(spec: Spec, hyper: Array) -> tuple[Array, Array]:
    """The hyperpriors are independent on the real line. Any later entries have none."""
    first, second = two_derivatives(partial(log_hyperprior, spec.hyperpriors()), hyper)
    flat = xp.zeros(len(hyper) - len(first))
    return xp.append(first, flat), xp.maximum(xp.append(-second, flat), _LEAST_CURVATURE)


def _scoring(spec: Spec, hyper: Array, gradients: HyperGradients) -> tuple[Array, Array]:
    """The gradient and the information in the hyperparameters and the gauge, by the chain rule."""
    size = len(hyper)
    here = xp.concatenate([hyper, xp.zeros(spec.predictor.gauge_size)])
    ends = np.cumsum([0, *spec.sizes()])
    ascent, curvature = hyperprior_derivatives(spec, here)
    information = xp.diag(curvature)
    later = np.arange(ends[1], len(here))
    nonlinear = xp.zeros_like(information)
    for number, evidence in enumerate(gradients):
        own = np.r_[ends[number] : ends[number + 1], size : len(here) if number < 2 else size]
        if not len(own):
            continue
        rates, hessian = _derivatives(spec, number, here[own], evidence)
        block = np.ix_(own, own)
        if number:
            nonlinear = at(nonlinear)[block].add(hessian)
        for rate, (gradient, fisher) in zip(rates, evidence, strict=True):
            weighted, rate = dot(fisher, rate).reshape(-1, len(own)), rate.reshape(-1, len(own))
            ascent = at(ascent)[own].add(dot(gradient.ravel(), rate))
            information = at(information)[block].add(dot(rate.T, weighted))
    if len(later):
        # Near a bound the gradient stays large, so the coordinates' own curvature counts.
        sizes, axes = linalg.eigh(nonlinear[np.ix_(later, later)])
        information = at(information)[ends[1] :, ends[1] :].add(
            dot(axes * xp.abs(sizes)[None], axes.T)
        )
    return ascent, information + xp.diag(1e-6 * xp.diag(information))


def _trusted_step(information: Array, ascent: Array) -> Array:
    """Stiffen a long step until it is short (Levenberg), which slows only the weak directions."""

    def stiffen(state: tuple[Array, Array]) -> tuple[Array, Array]:
        stiff = information + state[0] * xp.eye(len(ascent))
        return 4 * state[0] + 1, linalg.solve(stiff, ascent)

    first = xp.zeros(()), xp.ones_like(ascent)
    return loops.while_loop(lambda x: xp.abs(x[1]).max(initial=0) > _LONGEST_STEP, stiffen, first)[
        1
    ]


@jit
def improve(spec: Spec, last: Step, gradients: HyperGradients, learns: Array) -> Step:
    """Take one step; or unless it `learns`, only find the information."""
    ascent, information = _scoring(spec, last.hyper, gradients)
    full = xp.where(learns, _trusted_step(information, ascent), 0) if len(ascent) else ascent
    previous = dot(information, last.full)
    share = damped(last.share, dot(full, previous), dot(last.full, previous))
    along_hyper, along_gauge = xp.split(share * full, [len(last.hyper)])
    maps = spec.predictor.gauge_maps(along_gauge)
    return Step(last.hyper + along_hyper, maps, share, full, information)
