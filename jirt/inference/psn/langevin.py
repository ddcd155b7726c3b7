"""The joint posterior of PSN's last layers, by preconditioned Langevin dynamics.

An item's four parameters are far from Gaussian, and their means and SDs bend the scale of ability,
so all are sampled together. Each step is one of the BAOAB integrator (Leimkuhler and Matthews,
2013) on non-centred effects, interwoven with a Gibbs update of the centred model (Yu and Meng,
2011). No step is rejected: BAOAB's bias is small and does not grow with the dimension, so the
step need not shrink as items are added. The mass is the mean Gauss-Newton information.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jirt.arrays.functions import dot
from jirt.inference.psn.gauss_newton import sum_derivatives
from jirt.inference.psn.last_layer import Layer, make_layers
from jirt.inference.psn.network import PRIOR_DF, Outputs
from jirt.inference.psn.training import Network
from jirt.inference.sampling.langevin import refreshed
from jirt.inference.status import Status
from jirt.inference.tiling.tiles import Tiles
from jirt.likelihoods.binomial import Binomial
from jirt.models.gaussians import apply, inverse_root

_STEP, _FRICTION, _TOP_SPEED = 0.4, 0.25, 6.0  # in conditional SDs
_WINDOW, _THIN, _WARM_WINDOWS = 25, 2, 10  # a window has so many draws, each of so many steps
# An asymptote's information vanishes as it nears 0 or 1, and a long step from there would hit a
# wall. So its mass gains a share of the intercept's, and a mean or a log SD has a least mass.
_DAMPING, _LEAST_MASS = 0.1, 16.0
_RUNAWAY = 10.0  # times its prior's scale, for an SD of the items' effects
_MOST_DRIFT = 1.0  # posterior SDs, between the abilities in the chain's two halves


class Side(NamedTuple):
    """A layer's coordinates, or a velocity, a gradient or a mass for them."""

    shared: Any  # one row; for each output, the whitened weights and then the log SD
    effects: Any  # units by outputs, over their SD


def _noise(layer: Layer, side: Side, rng: np.random.Generator) -> tuple:
    """A window's, drawn on the host: for the velocity, the weights and the SDs."""
    shapes = ((_WINDOW, _THIN, *x.shape) for x in (*side, layer.weight_scales))
    *velocity, weights = (rng.standard_normal(x, np.float32) for x in shapes)
    return Side(*velocity), weights, rng.chisquare(len(side.effects) + PRIOR_DF, weights.shape[:-1])


def _split(layer: Layer, side: Side) -> tuple[Array, Array]:
    """The whitened weights, and the effects' SDs as a row."""
    shared = side.shared.reshape(len(layer.weight_scales), -1)
    return shared[:, :-1], jnp.exp(shared[None, :, -1])


def _outputs(layer: Layer, side: Side) -> Array:
    weights, scale = _split(layer, side)
    shared = dot(layer.basis, (weights * layer.weight_scales).T)
    return layer.expected + shared + scale * side.effects


def _log_density(side: Side, layer: Layer, gradient: Array) -> Array:
    """It has the posterior's gradient, given the likelihood's in the outputs."""
    weights, scale = _split(layer, side)
    of_scales = PRIOR_DF * (jnp.log(scale) + (layer.effect_scales[None] / scale) ** 2 / 2).sum()
    squares = jnp.square(weights).sum() + jnp.square(side.effects).sum()
    return (gradient * _outputs(layer, side)).sum() - squares / 2 - of_scales


def _gibbs(layer: Layer, side: Side, normal: Array, chi_square: Array) -> Side:
    """Draw the weights and then the SDs from their conjugate posteriors, with the outputs held."""
    scale, residuals = _split(layer, side)[1].T, _outputs(layer, side) - layer.expected
    ratio = layer.weight_scales / scale
    variance = 1 / (1 + ratio**2 * jnp.square(layer.basis).sum(0, keepdims=True))
    weights = variance * ratio / scale * dot(residuals.T, layer.basis)
    weights += jnp.sqrt(variance) * normal
    effects = residuals - dot(layer.basis, (weights * layer.weight_scales).T)
    squares = jnp.square(effects).sum(0) + PRIOR_DF * layer.effect_scales**2
    scale = jnp.sqrt(squares / chi_square)
    return Side(jnp.column_stack([weights, jnp.log(scale)]).reshape(1, -1), effects / scale[None])


@jax.jit
def _update_mass(layer: Layer, side: Side, information: Array, mass: Any, rate: float) -> tuple:
    """Move the mass towards the information here. Also return W, where W' W is its inverse."""
    scale = _split(layer, side)[1]
    information += _DAMPING * information[:, :1, :1] * np.diag(np.arange(scale.size) > 1)[None]
    by_weight = layer.basis[:, None] * layer.weight_scales[None]
    jacobian = jnp.concatenate([by_weight, (scale * side.effects)[..., None]], 2)
    shared = jnp.einsum("uak,uab,ubl->akbl", jacobian, information, jacobian, precision="highest")
    least = 1 + _LEAST_MASS * jnp.column_stack([layer.weight_scales**2, scale.T**0]).ravel()
    here = Side(
        (shared.reshape(len(least), -1) + jnp.diag(least))[None],
        information * scale[..., None] * scale[:, None] + jnp.eye(scale.size)[None],
    )
    mass = jax.tree.map(lambda old, new: old + rate * (new - old), mass, here)
    return mass, jax.tree.map(inverse_root, mass)


@partial(jax.jit, static_argnames="likelihood")
def _window(
    likelihood: Binomial, tiles: Tiles, layers: list, roots: list, state: tuple, noise: list, h: Any
) -> tuple[tuple, list[Array], Array]:
    """Take steps of size `h` from the state, which is the position and the whitened velocity.

    Also returned are the outputs drawn, and whether a learnt SD ran away.
    """
    each, kept = jax.tree.map, jnp.exp(-_FRICTION * h)

    def step(state: tuple, noise: list) -> tuple[tuple, None]:
        (position, velocity), (fresh, *gibbs_noise) = state, map(list, zip(*noise, strict=True))
        outputs = Outputs(*map(_outputs, layers, position))
        gradient = sum_derivatives(likelihood, 1, tiles, outputs).gradient
        # The Gibbs update comes between the two half kicks.
        before = list(map(jax.grad(_log_density), position, layers, gradient))
        position = list(map(_gibbs, layers, position, *gibbs_noise))
        after = list(map(jax.grad(_log_density), position, layers, gradient))
        kick = each(lambda w, a, b: h * apply(w, (a + b) / 2), roots, before, after)
        kicked = each(lambda v, k: (v + k).clip(-_TOP_SPEED, _TOP_SPEED), velocity, kick)
        velocity = each(partial(refreshed, kept=kept), kicked, fresh)
        drift = each(lambda w, a, b: h * apply(w.mT, (a + b) / 2), roots, kicked, velocity)
        return (each(jnp.add, position, drift), velocity), None

    def draw(state: tuple, noise: list) -> tuple[tuple, tuple]:
        state = lax.scan(step, state, noise)[0]
        scales = _split(layers[1], state[0][1])[1] / layers[1].effect_scales[None]
        return state, (list(map(_outputs, layers, state[0])), scales)

    state, (drawn, scales) = lax.scan(draw, state, noise)
    return state, drawn, ~(scales < _RUNAWAY).all()


def sample(
    likelihood: Binomial,
    network: Network,
    tiles: Tiles,
    rng: np.random.Generator,
    draws: int,
    length: int,
) -> tuple[Outputs, Status]:
    """Start from the trained network, and keep `draws` evenly from a chain of that `length`."""
    layers, position = make_layers(network), []
    for layer, outputs in zip(layers, network.outputs, strict=False):
        shared = np.column_stack([0 * layer.weight_scales, np.log(layer.effect_scales)])
        # Training leaves the effects shrunk, and their SDs would follow them.
        effects = (outputs - layer.expected) / layer.effect_scales[None]
        position.append(Side(shared.reshape(1, -1), effects + rng.normal(0, 0.5, effects.shape)))
    state = position, jax.tree.map(np.zeros_like, position)
    masses: Any = [Side(*(np.zeros((*x.shape, x.shape[1])) for x in side)) for side in position]
    layers, state, masses = jax.device_put((layers, state, masses))
    wanted, latest = np.arange(draws) * length // draws, network.outputs
    drawn: list[Any] = [np.empty((draws, *x.expected.shape), x.expected.dtype) for x in layers]
    for window in range(-_WARM_WINDOWS, -(-length // _WINDOW)):
        information = sum_derivatives(likelihood, 4, tiles, latest).information
        rate = 1.0 if window == -_WARM_WINDOWS else 1 / max(2, window + _WARM_WINDOWS // 2)
        update = partial(_update_mass, rate=rate)
        masses, roots = zip(*map(update, layers, state[0], information, masses), strict=True)
        noise = [_noise(*x, rng) for x in zip(layers, position, strict=True)]
        for size in _STEP / 2.0 ** np.arange(4):  # A window that diverges is taken again.
            result = _window(likelihood, tiles, layers, list(roots), state, noise, size)
            if not result[2]:
                break
        state, found = result[0], jax.device_get(result[1])
        latest, here = Outputs(*(x[-1] for x in found)), wanted // _WINDOW == window
        for kept, outputs in zip(drawn, found, strict=True):
            kept[here] = outputs[wanted[here] % _WINDOW]

    ability = drawn[0] - drawn[0].mean(1, keepdims=True)
    early, late = np.array_split(ability / (ability.std(1, keepdims=True) + 1e-6), 2)
    change = np.mean((early.mean(0) - late.mean(0)) ** 2 / (early.var(0) + late.var(0) + 1e-6) * 2)
    steps = (length + _WARM_WINDOWS * _WINDOW) * _THIN
    finite = all(np.isfinite(x).all() for x in drawn)
    return Outputs(*drawn), Status.of(change < _MOST_DRIFT**2 + 16 / draws, steps, finite)
