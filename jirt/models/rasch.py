"""The one-parameter logistic model."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from jax import Array

from jirt.models.base import Model
from jirt.models.gaussians import Gaussian
from jirt.models.priors import describe_levels, level_hyperpriors, pair

if TYPE_CHECKING:
    from numpyro.distributions import Distribution


@dataclass(frozen=True)
class Rasch(Model):
    """The 1PL, ``"1pl"``: ``logit = ability + intercept``. Abilities are in logits.

    Sites::

        ability_scale    ~ InverseGamma(2, 3)
        intercept_mean   ~ StudentT(3, 0, 2.5)
        intercept_scale  ~ LogNormal(0.5, 0.75)
        ability          ~ Normal(0, ability_scale)                 one a subject
        intercept        ~ Normal(intercept_mean, intercept_scale)  one an item
        score            ~ Binomial(trials, sigmoid(logit))         observed

    A posterior also holds ``difficulty``, which is ``-intercept``.
    """

    name = "1pl"
    _free_slopes = False

    def _hyperpriors(self) -> dict[str, "Distribution"]:
        return level_hyperpriors()

    def _populations(self, hyper: Mapping[str, Array]) -> tuple[Gaussian, Gaussian]:
        return (
            pair((0.0, 1.0), (hyper["ability_scale"], 0.0)),
            pair((1.0, hyper["intercept_mean"]), (0.0, hyper["intercept_scale"])),
        )

    def _describe(self, subjects: Gaussian, items: Gaussian) -> dict[str, Array]:
        return describe_levels(subjects, items)
