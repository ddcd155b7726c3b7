"""A family as a NumPyro distribution. Apart from the families, so that NumPyro loads late."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array
from numpyro.distributions import Distribution, constraints

from jirt.likelihoods.binomial import Binomial, Counts


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _log_density(family: Binomial, cells: Counts, logit: Array) -> Array:
    return family.log_density(cells, logit)


@_log_density.defjvp
def _tangent(family: Binomial, primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    """The family's own derivative keeps one array for the backward pass; autodiff keeps several."""
    return family.log_density(*primals), family.derivatives(*primals)[0] * tangents[1]


def log_density(family: Binomial, cells: Counts, logit: Array) -> Array:
    """The family's log density, in the form that is quickest to differentiate."""
    if cells.correlation is None:
        return _log_density(family, cells, logit)
    return family.log_density(cells, logit)


class Scores(Distribution):
    """The successes in every cell. A cell without trials has probability 1."""

    pytree_data_fields = ("logit", "trials", "correlation")
    pytree_aux_fields = ("family", "repeated")
    support = constraints.nonnegative_integer

    def __init__(
        self,
        family: Binomial,
        logit: Array,
        trials: Array,
        repeated: bool,
        correlation: Array | None,
    ) -> None:
        self.family, self.logit, self.trials = family, logit, trials
        self.repeated, self.correlation = repeated, correlation
        super().__init__(batch_shape=logit.shape)

    def log_prob(self, value: Array) -> Array:
        cells = Counts(jnp.asarray(value, float), self.trials, self.correlation)
        density = log_density(self.family, cells, self.logit)
        return density + self.family.log_constant(cells) if self.repeated else density

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        shape = (*sample_shape, *self.batch_shape)
        trials, logit = (jnp.broadcast_to(x, shape) for x in (self.trials, self.logit))
        return self.family.sample(key, trials, logit, self.correlation)

    @property
    def mean(self) -> Array:
        return self.trials * self.family.mean(self.logit)
