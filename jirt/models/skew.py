"""A skewed distribution with mean 0 and SD 1, whose Yeo-Johnson transform is normal.

The transform is ``sign(u) ((1 + |u|)^p - 1) / p``, with ``p = 1 - skew * sign(u)`` (Yeo and
Johnson, 2000). At a `skew` of 0 it is the identity, and below 0 the weak have the long tail.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jirt.likelihoods.base import hermite_points

SKEW_SITE = "ability_skew"


def _inverse(z: Array, skew: Array) -> Array:
    power = 1 - skew * jnp.sign(z)
    return jnp.sign(z) * jnp.expm1(jnp.log1p(power * jnp.abs(z)) / power)


def _moments(skew: Array) -> tuple[Array, Array]:
    nodes, weights = hermite_points(32)
    values = _inverse(nodes, skew)
    mean = (weights * values).sum()
    return mean, jnp.sqrt((weights * (values - mean) ** 2).sum())


def from_normal(z: Array, skew: Array) -> Array:
    mean, sd = _moments(skew)
    return (_inverse(z, skew) - mean) / sd


def log_density(x: Array, skew: Array) -> Array:
    mean, sd = _moments(skew)
    u = mean + sd * x
    power, log = 1 - skew * jnp.sign(u), jnp.log1p(jnp.abs(u))
    z = jnp.expm1(power * log) / power
    return (power - 1) * log + jnp.log(sd) - (z**2 + np.log(2 * np.pi)) / 2
