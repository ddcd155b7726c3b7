"""The two-parameter logistic model."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import jax.numpy as jnp
from jax import Array

from jirt.models.base import Model
from jirt.models.gaussians import Gaussian
from jirt.models.priors import describe_levels, level_hyperpriors, pair, scaled_beta
from jirt.support.errors import check_positive

if TYPE_CHECKING:
    from numpyro.distributions import Distribution


@dataclass(frozen=True, kw_only=True)
class TwoPL(Model):
    """The 2PL, ``"2pl"``: ``logit = discrimination * ability + intercept``.

    Sites::

        ability_scale         ~ InverseGamma(2, 3)
        discrimination_scale  ~ slope_spread * Beta(2, 5)
        intercept_mean        ~ StudentT(3, 0, 2.5)
        intercept_scale       ~ LogNormal(0.5, 0.75)
        item_correlation      ~ 2 * Beta(2, 2) - 1
        ability               ~ Normal(0, ability_scale)          one a subject
        discrimination        ~ Normal(1, discrimination_scale)   one an item
        intercept             ~ Normal(intercept_mean, intercept_scale), one an item,
                                with correlation item_correlation to its discrimination
        score                 ~ Binomial(trials, sigmoid(logit))  observed

    A slope may be negative, which is how a wrong key shows, but slopes average 1, so that ability
    cannot be mirrored. A posterior is on the standardised scale, where their mean is
    ``discrimination_mean``. It also holds ``difficulty``.

    Parameters
    ----------
    slope_spread
        The greatest SD of the slopes, as a multiple of their mean. By default 2; and where ability
        then follows a contrast between subjects and not their scores, the fit lowers it and warns.
        A number given here is never lowered.
    """

    slope_spread: float | None = None

    name = "2pl"
    _free_slopes = True

    def __post_init__(self) -> None:
        if self.slope_spread is not None:
            check_positive("slope_spread", self.slope_spread)
            object.__setattr__(self, "slope_spread", float(self.slope_spread))

    @property
    def _slope_bound(self) -> float:
        return self.slope_spread or 2.0

    def _stricter(self) -> tuple[Model, ...]:
        bounds = () if self.slope_spread else (0.5, 0.1, 0.02)
        return tuple(replace(self, slope_spread=bound) for bound in bounds)

    def _hyperpriors(self) -> dict[str, "Distribution"]:
        return level_hyperpriors() | {
            "discrimination_scale": scaled_beta(2.0, 5.0, 0.0, self._slope_bound),
            "item_correlation": scaled_beta(2.0, 2.0, -1.0, 1.0),
        }

    def _populations(self, hyper: Mapping[str, Array]) -> tuple[Gaussian, Gaussian]:
        scales = hyper["discrimination_scale"], hyper["intercept_scale"]
        return (
            pair((0.0, 1.0), (hyper["ability_scale"], 0.0)),
            pair((1.0, hyper["intercept_mean"]), scales, hyper["item_correlation"]),
        )

    def _describe(self, subjects: Gaussian, items: Gaussian) -> dict[str, Array]:
        levels = describe_levels(subjects, items)
        spread = jnp.sqrt(items.cov[..., 0, 0])
        return levels | {
            "discrimination_mean": items.mean[..., 0],
            "discrimination_scale": spread,
            "item_correlation": items.cov[..., 0, 1] / (spread * levels["intercept_scale"]),
        }
