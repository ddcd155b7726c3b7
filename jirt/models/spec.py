"""A model of scores as the engines see it: a likelihood, a predictor and two populations."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from jirt.likelihoods.base import Likelihood
from jirt.models.gaussians import dot
from jirt.models.populations import STATIC, Hyperpriors, Population, Prior
from jirt.models.predictors import Predictor

if TYPE_CHECKING:
    from numpyro.distributions import Distribution

# The hyperparameters that an analyst's prior on each subject or item takes the place of.
_GOVERNS = {
    "ability": ("ability_scale",),
    "discrimination": ("discrimination_scale", "item_correlation"),
    "intercept": ("intercept_mean", "intercept_scale", "item_correlation"),
    "guessing": ("guessing_median", "guessing_scale"),
    "ceiling": ("slip_median", "slip_scale"),
}
# With these values, a coordinate whose hyperparameters are gone is standard normal.
_STANDARD = {
    site: {"scale": 1.0, "median": 0.5}.get(site.rpartition("_")[2], 0.0)
    for sites in _GOVERNS.values()
    for site in sites
}
# Where a search starts on the real line, if not at 0.
_STARTS = {
    "discrimination_scale": -1.0,
    "gap_scale": -1.0,
    "guessing_median": -2.2,
    "guessing_scale": -0.9,
    "slip_median": -3.2,
    "slip_scale": -0.9,
    "loading_scale": -0.7,
}


class Priors(NamedTuple):
    """What the hyperparameters set."""

    subjects: Prior
    items: Prior
    parameter: Any  # the likelihood's own, by group


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Spec:
    """Its structure is static under JIT, and its numbers are traced.

    The hyperparameters are one vector on the real line, in three parts: the subjects', the items'
    and the likelihood's.
    """

    likelihood: Likelihood = field(metadata=STATIC)
    predictor: Predictor = field(metadata=STATIC)
    subjects: Population
    items: Population

    def hyperpriors_by_part(self) -> list[Hyperpriors]:
        given = self.predictor.given
        replaced = {site for unit in given for site in _GOVERNS.get(unit, ())}
        return [
            {
                site: given[site].expand(usual.batch_shape) if site in given else usual
                for site, usual in part.hyperpriors().items()
                if site not in replaced
            }
            for part in (self.subjects, self.items, self.likelihood)
        ]

    def hyperpriors(self) -> Hyperpriors:
        return {site: x for part in self.hyperpriors_by_part() for site, x in part.items()}

    def part(self, number: int, hyper: Mapping[str, Any], gauge: Array | None = None) -> Any:
        """One entry of `priors`, which reads only that part's sites."""
        if number == 2:
            return self.likelihood.parameter(hyper)
        prior = (self.subjects, self.items)[number].prior(_STANDARD | dict(hyper))
        return prior if gauge is None else prior.mapped(self.predictor.gauge_maps(gauge)[number])

    def priors(self, hyper: Mapping[str, Any], gauge: Array | None = None) -> Priors:
        """With a `gauge`: the priors of that new gauge, as they look from the present one."""
        return Priors(*(self.part(number, hyper, gauge) for number in range(3)))


def free_size(prior: "Distribution") -> int:
    """How many coordinates a site has. Only a correlation matrix has an event shape."""
    side = prior.event_shape[0] if prior.event_shape else 0
    return side * (side - 1) // 2 or int(np.prod(prior.batch_shape))


def constrain(priors: Hyperpriors, free: Array) -> tuple[dict[str, Any], Array]:
    """The sites at a point on the real line, and their log prior density there."""
    from numpyro.distributions import LKJCholesky, biject_to

    values, log_density, taken = {}, jnp.zeros(()), 0
    for site, prior in priors.items():
        own, taken = free[taken : taken + free_size(prior)], taken + free_size(prior)
        if is_matrix := bool(prior.event_shape):  # By its factor, which is never found again.
            prior = LKJCholesky(prior.dimension, prior.concentration, validate_args=False)
        else:
            own = own.reshape(prior.batch_shape)
        transform = biject_to(prior.support)
        with jax.numpy_rank_promotion("allow"):  # NumPyro relies on it.
            value = transform(own)
            log_density += (
                prior.log_prob(value) + transform.log_abs_det_jacobian(own, value)
            ).sum()
        values[site] = dot(value, value.T) if is_matrix else value
    return values, log_density


@jax.jit
def hyper_start(spec: Spec) -> list[Array]:
    """Where a search starts, part by part."""
    from numpyro.distributions import biject_to

    def start(site: str, prior: "Distribution") -> Array:
        free = _STARTS.get(site, 0.0)
        if site in spec.predictor.given:
            free = biject_to(prior.support).inv(spec.predictor.given.link(site)(0.0))
        return jnp.full(free_size(prior), free, float)

    return [
        jnp.concatenate([jnp.zeros(0), *(start(*x) for x in part.items())])
        for part in spec.hyperpriors_by_part()
    ]


@jax.jit
def priors_at(spec: Spec, hyper: Float[Array, " hyper"]) -> Priors:
    return spec.priors(constrain(spec.hyperpriors(), hyper)[0])


@jax.jit
def named_hyper(spec: Spec, draws: Float[Array, "draw hyper"]) -> dict[str, Array]:
    return jax.vmap(lambda hyper: constrain(spec.hyperpriors(), hyper)[0])(draws)
