"""The Laplace posterior on PSN's last layers, with the hidden layers frozen.

The weights of 64 hidden units can move only 64 ids independently, and their uncertainty vanishes
as ids are added. So each id's effect on the outputs counts as one more weight of the last layer::

    outputs = expected + hidden @ weights + effect,    effect ~ Normal(0, spread)

where `expected` and `hidden` are the branch's with the id left blank. The effects are eliminated
unit by unit. Each branch's curvature is taken with the other at its mode.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.linalg import solve_triangular
from jaxtyping import Float

from jirt.data.responses import Responses, parts_of
from jirt.inference.psn.gauss_newton import gather
from jirt.inference.psn.network import (
    ANCHORED,
    CORRELATION_SPREAD,
    SPREADS,
    Outputs,
    Pass,
    learnt_spread,
    named,
)
from jirt.inference.psn.training import Rehearsal, Snapshot, Trained
from jirt.inference.psn.validation_split import Aside
from jirt.inference.tiling.tiles import Tiles, dot
from jirt.likelihoods.binomial import Binomial
from jirt.models.gaussians import apply, cholesky, inverse, product
from jirt.models.psn import PSN
from jirt.posterior.calibration import calibration_error
from jirt.support.errors import DataError
from jirt.support.progress import stage

_WEIGHT_SPREAD = 0.25  # of a last-layer weight about its trained value, in SDs of an id's effect
_MAX_SWEEPS = 60
_SETTLED, _UNSETTLED = 0.02, 0.25  # the root mean square step, in posterior SDs
_CHECK_DRAWS = 200
_OVERFLOW = (
    "the last layer's curvature could not be factored; lower `learning_rate`, or enable float64 "
    "with JAX_ENABLE_X64=1."
)


class Layer(NamedTuple):
    """A branch's random outputs: their prior mean, and how whitened weights move them."""

    expected: Float[Array, "unit output"]
    basis: Float[Array, "unit weight"]
    scales: Float[Array, "output weight"]

    def shared(self, weights: Array) -> Float[Array, "unit output"]:
        return dot(self.basis, (weights.reshape(self.scales.shape) * self.scales).T)


class Conditional(NamedTuple):
    """A Gaussian on a branch's weights, and on each unit's outputs given them."""

    mean: Float[Array, "unit output"]
    weight_root: Array  # times standard normals, it gives the weights less their mean
    gain: Float[Array, "unit output output"]  # how far the outputs follow the shared part
    cov: Float[Array, "unit output output"]


class _Mode(NamedTuple):
    outputs: Outputs
    layers: tuple[Layer, ...]
    sides: tuple[Conditional, ...]
    repeats_sd: Array | None
    step: float


def sample(
    model: PSN, data: Responses, trained: Trained, key: Array, draws: int
) -> tuple[dict[str, np.ndarray], dict[str, Any], list[str]]:
    """Return unstandardised draws by chain, draw and unit, with diagnostics and warnings."""
    key, check_key = jax.random.split(key)
    with stage("Drawing from the last-layer posterior"):
        checks = _check(model, trained.rehearsal, check_key)
        mode = _find_mode(model, trained.network, trained.tiles)
        drawn = jax.device_get(_draw(draws, mode, key))
    if not all(np.isfinite(x).all() for x in drawn.values()):
        raise DataError(_OVERFLOW)
    held = {name: x for name, x in trained.values.items() if name not in drawn}
    values = {name: x[None] for name, x in drawn.items()}
    values |= {name: np.broadcast_to(x, (1, draws, *x.shape)) for name, x in held.items()}
    checks |= {"epochs": len(trained.loss), "held": sorted(held)}

    doubts = narrowness(model, data, drawn["ability"])
    if mode.step > _UNSETTLED:
        doubts.append(
            f"The last layer was still {mode.step:.1f} SD from its mode, so the posterior may be "
            "off centre; lower `learning_rate`, or use model '4pl'."
        )
    return values, checks, doubts


def narrowness(model: PSN, data: Responses, ability: np.ndarray) -> list[str]:
    """Where the intervals mislead. benchmarks/psn.py measures the coverage behind each limit."""
    observed = parts_of(data).cells.observed
    ability = ability[:, observed.any(axis=0)]
    error = np.median(ability.std(axis=0)) / np.sqrt(ability.var(axis=1).mean())
    answers = np.count_nonzero(observed) / np.count_nonzero(observed.any(axis=1))
    doubts = []
    if error < 0.07 and ability.shape[1] > 2:
        doubts.append(
            "Ability intervals may be too narrow: they leave out doubt about the typical guessing "
            "and ceiling, which can bend the scale by 0.1 SD while keeping its order. For "
            "intervals on that scale, use model '4pl'."
        )
    if answers >= 100 and error > 0.3:
        doubts.append(
            "Item intervals may be too narrow: they take the abilities as known, and those are "
            "uncertain here. For item intervals, use model '4pl'."
        )
    elif answers >= 100 and model.posterior == "scoped":
        doubts.append(
            f"Difficulty intervals may be too narrow: with {answers:,.0f} scores an item, much of "
            "the doubt lies in the parameters that a scoped posterior holds fixed. Use "
            "PSN(posterior='joint')."
        )
    return doubts


def make_layer(side: int, passed: Pass, width: int) -> Layer:
    """The first `width` outputs are random."""
    hidden = np.asarray(passed.hidden, np.float64)
    basis = np.ones((len(passed.outputs), 1))
    if len(hidden) > 1:
        # Rotating leaves the prior as it was, and makes the curvature nearly diagonal.
        hidden = hidden - hidden.mean(0)
        rotated = hidden @ np.linalg.eigh(hidden.T @ hidden).eigenvectors
        basis = np.hstack([basis, _WEIGHT_SPREAD * rotated])
    scales = np.outer(SPREADS[side], np.ones(basis.shape[1]))
    # Only the intercepts' mean is free. The others fix the scale or, for the asymptotes, have a
    # mode at 0 and 1 wherever subjects are few.
    scales[side:, 0] = 0
    expected = np.asarray(passed.expected)[:, :width]
    return Layer(*jax.device_put((expected, basis, scales[:width])))


def condition(
    layer: Layer, spreads: Array, outputs: Array, pull: Array, information: Array
) -> tuple[Conditional, Array, Array]:
    """Update the prior by a likelihood that is quadratic about `outputs`.

    Also returned are the mean and the variance of each id's effect on the level.
    """
    width, size = layer.scales.shape
    prior = jnp.diag(spreads**-2)
    cov = inverse(information + prior[None])
    gain = product(cov, prior)
    target = pull + apply(information, outputs - layer.expected)

    marginal = product(gain.mT, information)
    blocks = [
        [
            dot(layer.basis.T, marginal[:, row, column, None] * layer.basis)
            for column in range(width)
        ]
        for row in range(width)
    ]
    scales, identity = layer.scales.ravel(), jnp.eye(width * size)
    precision = jnp.block(blocks) * jnp.outer(scales, scales) + identity
    root = solve_triangular(jnp.linalg.cholesky(precision), identity, lower=True).T
    weights = dot(root, dot(root.T, scales * dot(apply(gain.mT, target).T, layer.basis).ravel()))

    shared = layer.shared(weights)
    shift = apply(cov, target) + apply(gain, shared)
    shared_variance = jnp.square(dot(layer.basis * layer.scales[:1], root[:size])).sum(1)
    variance = cov[:, 0, 0] + (1 - gain[:, 0, 0]) ** 2 * shared_variance
    return Conditional(layer.expected + shift, root, gain, cov), (shift - shared)[:, 0], variance


@partial(jax.jit, static_argnames="side")
def _advance(
    side: int, layer: Layer, level_spread: Array, outputs: Array, pull: Array, information: Array
) -> tuple[Array, Array, Conditional, Array]:
    """Take a damped scoring step for one branch's outputs, and an EM step for its spread."""
    width = len(layer.scales)
    spreads = jnp.array([level_spread, *SPREADS[side][1:width]])
    gaussian, *effects = condition(layer, spreads, outputs[:, :width], pull[:, :width], information)
    mean = gaussian.mean
    step = mean - outputs[:, :width]
    if (anchored := ANCHORED[side]) < width:  # or the scale would creep, sweep after sweep
        step = step.at[:, anchored].add(-step[:, anchored].mean())
    size = jnp.sqrt((jnp.square(step) / jnp.diagonal(gaussian.cov, axis1=1, axis2=2)).mean())
    # Near an asymptote the Gauss-Newton curvature is too flat, and a full step overshoots.
    step *= 0.7 / jnp.maximum(jnp.abs(step).max(1, keepdims=True), 1)
    return outputs.at[:, :width].add(step), learnt_spread(side, *effects), gaussian, size


def _find_mode(model: PSN, network: Snapshot, tiles: Tiles) -> _Mode:
    """Early stopping leaves the last layer short of its mode, where a Laplace posterior belongs."""
    width = 4 if model.posterior == "joint" else 1
    layers = make_layer(0, network.passes[0], 1), make_layer(1, network.passes[1], width)
    point: list[Any] = list(network.outputs)
    spreads, repeats_sd = list(network.level_spreads), None
    for _ in range(_MAX_SWEEPS):
        sides, steps = [], []
        for side, layer in enumerate(layers):
            _, pull, information = gather(model.likelihood, width, tiles, Outputs(*point))
            point[side], spreads[side], gaussian, step = _advance(
                side, layer, spreads[side], point[side], pull[side], information[side]
            )
            sides.append(gaussian)
            steps.append(step)
        if network.repeats is not None:
            point[2], repeats_sd, step = _advance_repeats(point[2], pull[2], information[2])
            steps.append(step)
        largest = float(np.max(jax.device_get(steps)))
        if not np.isfinite(largest):
            raise DataError(_OVERFLOW)
        if largest < _SETTLED:
            break
    return _Mode(Outputs(*point), layers, tuple(sides), repeats_sd, largest)


@jax.jit
def _advance_repeats(logit: Array, pull: Array, information: Array) -> tuple[Array, Array, Array]:
    # Near a correlation of 0 the logit's own bend, which is minus the pull, is most of the curve.
    variance = 1 / (information + jnp.maximum(-pull, 0) + CORRELATION_SPREAD**-2)
    step = variance * (pull - logit / CORRELATION_SPREAD**2)
    return logit + 0.7 * jnp.clip(step, -1, 1), jnp.sqrt(variance), jnp.abs(step) / variance**0.5


def deviate(layer: Layer, gaussian: Conditional, root: Array, key: Array) -> Array:
    """One draw of a branch's random outputs, less their mean. `root` factors ``gaussian.cov``."""
    size = len(gaussian.weight_root)
    noise = jax.random.normal(key, (size + gaussian.mean.size,))
    shared = layer.shared(dot(gaussian.weight_root, noise[:size]))
    return apply(gaussian.gain, shared) + apply(root, noise[size:].reshape(shared.shape))


@partial(jax.jit, static_argnames="draws")
def _draw(draws: int, mode: _Mode, key: Array) -> dict[str, Array]:
    """Draws of the parameters that are random."""
    roots = [cholesky(gaussian.cov) for gaussian in mode.sides]

    def one(key: Array) -> dict[str, Array]:
        keys = jax.random.split(key, 3)
        subjects, items = map(deviate, mode.layers, mode.sides, roots, keys[:2])
        centre, width = mode.outputs, items.shape[1]
        repeats = centre.repeats
        if repeats is not None and mode.repeats_sd is not None:
            repeats += mode.repeats_sd * jax.random.normal(keys[2])
        drawn = Outputs(centre.subjects + subjects, centre.items.at[:, :width].add(items), repeats)
        held = ("discrimination", "guessing", "ceiling") if width == 1 else ()
        return {name: x for name, x in named(drawn).items() if name not in held}

    return lax.map(one, jax.random.split(key, draws))


def _check(model: PSN, rehearsal: Rehearsal | None, key: Array) -> dict[str, Any]:
    """Score the posterior that the training cells alone give on the cells set aside."""
    if rehearsal is None:
        return {"validation_cells": 0, "validation_log_loss": None, "calibration_error": None}
    mode, aside = _find_mode(model, rehearsal.network, rehearsal.tiles), rehearsal.aside
    drawn = _draw(_CHECK_DRAWS, mode, key)
    predicted, loss = jax.device_get(_predict(model.likelihood, aside, mode.outputs, drawn))
    return {
        "validation_cells": len(predicted),
        "validation_log_loss": float(loss),
        "calibration_error": float(calibration_error(predicted, aside.successes, aside.trials)),
    }


@partial(jax.jit, static_argnames="family")
def _predict(
    family: Binomial, aside: Aside, centre: Outputs, drawn: dict[str, Array]
) -> tuple[Array, Array]:
    """The posterior mean score of each cell, and the log loss of those means for one trial."""
    held = named(centre)
    mean = lax.map(lambda draw: family.mean(aside.log_odds(held | draw)), drawn).mean(0)
    cells = aside.counts()
    odds = jax.scipy.special.logit(jnp.clip(mean, 1e-6, 1 - 1e-6))
    return mean, -family.log_density(cells, odds).sum() / cells.trials.sum()
