"""Gaussian stand-ins for what the data say of each subject or item, apart from its prior."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from jirt.inference.hyper import Evidence
from jirt.inference.tiling.tiles import dot
from jirt.models.gaussians import Gaussian, apply, enlarged, inverse, outer, product


class Sites(NamedTuple):
    """For a unit's free coordinates x, the factor ``exp(shift.x - x.precision.x / 2)``."""

    shift: Float[Array, "unit free"]
    precision: Float[Array, "unit free free"]

    @classmethod
    def at(cls, mean: Array, precision: Array, prior: Gaussian) -> "Sites":
        """The sites that put the units at `mean`, under a prior on their free coordinates."""
        tension = apply(inverse(prior.cov), mean - prior.mean[None])
        return cls(apply(precision, mean) + tension, precision)

    def combine(self, prior: Gaussian, free: slice) -> Gaussian:
        """Multiply each site by the prior, which also supplies the constant coordinates."""
        mean, cov = prior.restrict(free)
        precision = inverse(cov)
        unit_cov = inverse(self.precision + precision[None])
        unit_mean = apply(unit_cov, self.shift + apply(precision, mean)[None])
        around = (free.start, len(prior.mean) - free.stop)
        return Gaussian(
            jnp.pad(unit_mean, [(0, 0), around], constant_values=1),
            jnp.pad(unit_cov, [(0, 0), around, around]),
        )

    def remap(self, back: Float[Array, "axis axis"], free: slice) -> "Sites":
        """Rewrite the sites in new coordinates, given the map `back` to the old ones."""
        back = enlarged(back, max(free.stop, len(back)))
        linear = back[free, free]
        constants = np.ones(len(back))
        constants[free] = 0
        offset = apply(back[free], jnp.asarray(constants))
        return Sites(
            apply(linear.T, self.shift - apply(self.precision, offset)),
            product(product(linear.T, self.precision), linear),
        )

    def evidence(self, prior: Gaussian, free: slice) -> Evidence:
        """How the sites' integral under the prior changes with the prior."""
        mean, cov = prior.restrict(free)
        count, size = self.shift.shape
        # This form inverts no site: that of a unit without data is singular.
        precision = inverse(cov)
        shrink = product(precision, inverse(self.precision + precision[None]))
        pull = apply(shrink, self.shift - apply(self.precision, mean))
        weight = product(shrink, self.precision)
        flat = weight.reshape(count, -1)
        squares = dot(flat.T, flat).reshape((size,) * 4).transpose(0, 2, 1, 3)
        return Evidence(pull.sum(0), (outer(pull) - weight).sum(0) / 2, weight.sum(0), squares / 2)
