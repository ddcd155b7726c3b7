"""The NumPyro distributions of jirt's own. They are in a file apart, so that NumPyro loads late."""

import jax
import jax.numpy as jnp
from jax import Array
from numpyro.distributions import Distribution, constraints

from jirt.likelihoods.base import Likelihood
from jirt.models import skew
from jirt.models.joint_density import log_density


class ScoreDistribution(Distribution):
    """The total score in every cell. A cell without trials has probability 1."""

    pytree_data_fields = ("logit", "trials", "parameter")
    pytree_aux_fields = ("likelihood",)
    support = constraints.real

    def __init__(
        self, likelihood: Likelihood, logit: Array, trials: Array, parameter: Array | None
    ) -> None:
        self.likelihood, self.logit = likelihood, logit
        self.trials, self.parameter = trials, parameter
        super().__init__(batch_shape=logit.shape)

    def log_prob(self, value: Array) -> Array:
        cells = self.likelihood.decode((jnp.asarray(value), self.trials), self.parameter)
        return log_density(self.likelihood, cells, self.logit) + self.likelihood.log_constant(cells)

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        shape = (*sample_shape, *self.batch_shape)
        trials, logit = (jnp.broadcast_to(x, shape) for x in (self.trials, self.logit))
        return self.likelihood.sample(key, trials, logit, self.parameter)

    @property
    def mean(self) -> Array:
        return self.trials * self.likelihood.mean(self.logit)


class Skewed(Distribution):
    """That of `jirt.models.skew`, with this mean and SD."""

    pytree_data_fields = ("loc", "scale", "skew")
    support = constraints.real

    def __init__(self, loc: Array, scale: Array, skew: Array) -> None:
        self.loc, self.scale, self.skew = loc, scale, skew
        super().__init__(batch_shape=loc.shape)

    def log_prob(self, value: Array) -> Array:
        return skew.log_density((value - self.loc) / self.scale, self.skew) - jnp.log(self.scale)

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        noise = jax.random.normal(key, (*sample_shape, *self.batch_shape))
        return self.loc + self.scale * skew.from_normal(noise, self.skew)
