"""A skewed distribution with mean 0 and SD 1, whose Yeo-Johnson transform is normal.

The transform is ``sign(u) ((1 + |u|)^p - 1) / p``, with ``p = 1 - skew * sign(u)`` (Yeo and
Johnson, 2000). At a `skew` of 0 it is the identity, and below 0 the weak have the long tail.
"""

import numpy as np

from jirt.arrays import Array, xp
from jirt.likelihoods.base import hermite_points

SKEW_SITE = "ability_skew"


def _inverse(z: Array, skew: Array) -> Array:
    power = 1 - skew * xp.sign(z)
    return xp.sign(z) * xp.expm1(xp.log1p(power * xp.abs(z)) / power)


def _moments(skew: Array) -> tuple[Array, Array]:
    skew = xp.asarray(skew)
    nodes, weights = (x.reshape(-1, *[1] * skew.ndim) for x in hermite_points(32))
    values = _inverse(nodes, skew[None])
    mean = (weights * values).sum(0)
    return mean, xp.sqrt((weights * (values - mean[None]) ** 2).sum(0))


def from_normal(z: Array, skew: Array) -> Array:
    mean, sd = _moments(skew)
    return (_inverse(z, skew) - mean) / sd


def log_density(x: Array, skew: Array) -> Array:
    mean, sd = _moments(skew)
    u = mean + sd * x
    power, log = 1 - skew * xp.sign(u), xp.log1p(xp.abs(u))
    z = xp.expm1(power * log) / power
    return (power - 1) * log + xp.log(sd) - (z**2 + np.log(2 * np.pi)) / 2
