"""The hierarchical priors that the models share."""

from typing import TYPE_CHECKING

import jax.numpy as jnp
from jax import Array

from jirt.models.gaussians import Gaussian

if TYPE_CHECKING:
    from numpyro.distributions import Distribution


def level_hyperpriors() -> dict[str, "Distribution"]:
    """Priors, in logits, on how far subjects differ and on how hard items are."""
    from numpyro import distributions as dist

    return {
        # No mass near 0: two subjects are never pooled into one for lack of a third.
        "ability_scale": dist.InverseGamma(2.0, 3.0),
        # Heavy tails: for subjects that nearly always agree, items lie far out.
        "intercept_mean": dist.StudentT(3.0, 0.0, 2.5),
        "intercept_scale": dist.LogNormal(0.5, 0.75),
    }


def scaled_beta(first: float, second: float, low: float, high: float) -> "Distribution":
    from numpyro import distributions as dist

    stretch = dist.transforms.AffineTransform(low, high - low, dist.constraints.unit_interval)
    return dist.TransformedDistribution(dist.Beta(first, second), stretch)


def pair(
    means: tuple[Array | float, Array | float],
    scales: tuple[Array | float, Array | float],
    correlation: Array | float = 0.0,
) -> Gaussian:
    """A Gaussian on two coordinates. One whose scale is 0 is a constant."""
    first, second = scales
    between = correlation * first * second
    return Gaussian(jnp.array(means), jnp.array([[first**2, between], [between, second**2]]))


def describe_levels(subjects: Gaussian, items: Gaussian) -> dict[str, Array]:
    return {
        "ability_scale": jnp.sqrt(subjects.cov[..., 0, 0]),
        "intercept_mean": items.mean[..., 1],
        "intercept_scale": jnp.sqrt(items.cov[..., 1, 1]),
    }
