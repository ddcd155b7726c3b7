"""Underdamped Langevin dynamics, for a default fit that no Gaussian serves.

Each step is one of the BAOAB integrator (Leimkuhler and Matthews, 2013), whose positions are exact
for a Gaussian. Only a diverging transition is rejected, so the step need not shrink as items are
added, and the momentum carries on through the slow directions. That takes a tenth of NUTS's work.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jirt.inference.tiling.tiles import choose

_STEP, _FRICTION = 0.35, 0.15  # in SDs of the whitened coordinates; and its inverse


class State(NamedTuple):
    z: Array
    momentum: Array
    energy: Array  # the potential
    gradient: Array
    rng_key: Array
    step_size: Array
    longest: Array  # step
    diverging: Array


def refreshed(momentum: Array, noise: Array, kept: Any) -> Array:
    """The Ornstein-Uhlenbeck part of a step, which keeps this share of the momentum."""
    return kept * momentum + (1 - kept**2) ** 0.5 * noise


def start(potential: Callable[[Array], Array], position: Array, key: Array, share: Any) -> State:
    """With this `share` of the usual step."""
    found = jax.value_and_grad(potential)(position)
    size = jnp.asarray(share * _STEP, float)
    return State(
        position, jnp.zeros_like(position), found[0], found[1], key, size, size, jnp.array(False)
    )


def transition(potential: Callable[[Array], Array], steps: int, state: State) -> State:
    """After a divergence it turns back, with a shorter step, which then slowly grows again."""
    keys = jax.random.split(state.rng_key, steps + 1)
    size = state.step_size

    def step(now: State, key: Array) -> tuple[State, Array]:
        before = now.momentum - size / 2 * now.gradient
        after = refreshed(before, jax.random.normal(key, before.shape), jnp.exp(-_FRICTION * size))
        position = now.z + size / 2 * (before + after)
        energy, gradient = jax.value_and_grad(potential)(position)
        momentum = after - size / 2 * gradient
        kinetic = (before**2 - now.momentum**2 + momentum**2 - after**2).sum() / 2
        moved = now._replace(z=position, momentum=momentum, energy=energy, gradient=gradient)
        return moved, energy - now.energy + kinetic

    end, errors = lax.scan(step, state, keys[1:])
    # The error of a sound trajectory grows with the root of the dimension.
    diverging = ~(jnp.abs(errors.cumsum()).max() < 10 + len(state.z) ** 0.5 / 4)
    end = choose(diverging, state._replace(momentum=-state.momentum)[:4], end[:4])
    size = jnp.where(diverging, 0.8 * size, jnp.minimum(1.002 * size, state.longest))
    return State(*end, keys[0], size, state.longest, diverging)  # type: ignore[call-arg]
