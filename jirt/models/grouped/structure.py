"""The priors of a grouped model, given how many traits, groups of items and layers it has.

A subject is its abilities, one a trait. An item is ``(discrimination, intercepts...)``, with an
intercept for each layer of its cells; or ``(discrimination, intercept, log gaps...)`` if graded.

===========  ==========  ===========  =====================
Model        Groups      Layers       Traits a group reads
===========  ==========  ===========  =====================
CM           1           1            1
MM           1           metrics      metrics
MB           benchmarks  1            1
Graded       1           splits       1
===========  ==========  ===========  =====================
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from jirt.likelihoods.binomial import REPEAT_SITE
from jirt.likelihoods.ordinal import gap_signs
from jirt.models.gaussians import Gaussian, outer
from jirt.models.priors import level_hyperpriors, scaled_beta
from jirt.models.user_priors import UserPriors

if TYPE_CHECKING:
    from numpyro.distributions import Distribution

STATIC = {"static": True}  # marks a field that JIT compiles in
SUBJECT_SITES = ("ability_scale", "offset_scale", "offset_correlation")

# Correlations are drawn this far towards 0, so that a metric given twice is not singular.
_RIDGE = 2e-3
_METRIC_RIDGE = 0.01  # for residuals and intercepts, whose evidence would overwhelm float32


class Populations(NamedTuple):
    subjects: Gaussian
    items: Gaussian  # by group
    noise: Float[Array, "group layer layer"]


def with_ridge(correlation: Any) -> Any:
    """The correlation between metrics that the likelihood sees, given its site."""
    diagonal = np.broadcast_to(np.eye(correlation.shape[-1], dtype=np.float32), correlation.shape)
    return (1 - _METRIC_RIDGE) * correlation + _METRIC_RIDGE * diagonal


def offset_covariance(hyper: Mapping[str, Array]) -> Array:
    scale = hyper["offset_scale"]
    return outer(scale) * hyper["offset_correlation"] + _RIDGE * jnp.diag(1 + scale**2)


def general_loadings(hyper: Mapping[str, Array]) -> Array:
    """How far each trait rises with general ability."""
    return hyper["ability_scale"] / jnp.sqrt((1 + _RIDGE) * (1 + hyper["offset_scale"] ** 2))


def subject_covariance(hyper: Mapping[str, Array]) -> Float[Array, "trait trait"]:
    if "offset_scale" not in hyper:
        return hyper["ability_scale"].reshape(1, 1) ** 2
    return outer(general_loadings(hyper)) * (1 + offset_covariance(hyper))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Structure:
    slope_bounds: Float[Array, " group"]
    noisy: tuple[bool, ...] = field(metadata=STATIC)  # by group: whether its scores are continuous
    layers: int = field(metadata=STATIC)
    middle: int | None = field(
        metadata=STATIC
    )  # the split whose threshold is the intercept, if graded
    correlated: bool = field(metadata=STATIC)  # whether there is a repeat correlation
    concentration: float = field(metadata=STATIC)
    given: UserPriors = field(metadata=STATIC)

    @property
    def groups(self) -> int:
        return len(self.noisy)

    @property
    def reads(self) -> int:
        return self.layers if self.middle is None else 1

    @property
    def traits(self) -> int:
        return self.groups * self.reads

    @property
    def gaps(self) -> int:
        return self.layers - self.reads

    def hyperpriors(self) -> dict[str, "Distribution"]:
        """By site, those of the subjects first."""
        from numpyro import distributions as dist

        def shaped(site: str, usual: "Distribution", count: int, plain: bool) -> None:
            prior = self.given.get(site, usual)
            priors[site] = prior.expand(() if plain else (count,))

        priors: dict[str, Distribution] = {}
        single, one_group = self.traits == 1, self.groups == 1
        shaped("ability_scale", dist.LogNormal(0.0, 1.0), self.traits, single)
        if not single:
            # General ability's share of a trait's variance, 1 / (1 + scale**2), is uniform.
            scale = dist.TransformedDistribution(
                dist.Logistic(0.0, 0.5), dist.transforms.ExpTransform()
            )
            shaped("offset_scale", scale, self.traits, False)
            priors["offset_correlation"] = dist.LKJ(self.traits, self.concentration)
        bounds = self.slope_bounds[0] if one_group else self.slope_bounds
        # A rubric often has a handful of items, too few to show that they are alike and pool them.
        shape = (2.0, 5.0) if self.middle is None else (6.0, 9.0)
        shaped("discrimination_scale", scaled_beta(*shape, 0.0, bounds), self.groups, one_group)
        for site in ("intercept_mean", "intercept_scale"):
            shaped(site, level_hyperpriors()[site], self.traits, single)
        if self.reads == 1:
            shaped("item_correlation", scaled_beta(2.0, 2.0, -1.0, 1.0), self.groups, one_group)
        else:
            priors["intercept_correlation"] = priors["residual_correlation"] = dist.LKJ(self.reads)
        if any(self.noisy):
            shaped("noise", dist.LogNormal(0.3, 1.0), sum(self.noisy) * self.reads, single)
        if self.gaps:
            shaped("gap_median", dist.LogNormal(0.3, 1.0), self.gaps, False)
            shaped("gap_scale", dist.InverseGamma(10.0, 6.0), 1, True)
        if self.correlated:
            shaped(REPEAT_SITE, dist.Uniform(0.0, 1.0), 1, True)
        return priors

    def populations(self, hyper: Mapping[str, Array]) -> Populations:
        subjects = Gaussian(jnp.zeros(self.traits), subject_covariance(hyper))
        slope = hyper["discrimination_scale"].reshape(-1, 1)
        mean, scale = (hyper[f"intercept_{x}"].reshape(self.groups, -1) for x in ("mean", "scale"))
        means, scales = [jnp.ones_like(slope), mean], [slope, scale]
        if self.gaps:
            means.append(jnp.log(hyper["gap_median"])[None])
            scales.append(jnp.full((1, self.gaps), hyper["gap_scale"]))
        correlation = jnp.tile(jnp.eye(1 + self.layers), (self.groups, 1, 1))
        noise = jnp.tile(jnp.eye(self.layers), (self.groups, 1, 1))
        if self.reads > 1:
            between = with_ridge(hyper["intercept_correlation"])
            correlation = correlation.at[0, 1:, 1:].set(between)
            noise = (outer(hyper["noise"]) * with_ridge(hyper["residual_correlation"]))[None]
        else:
            between = hyper["item_correlation"].reshape(-1, 1)
            correlation = correlation.at[:, [0, 1], [1, 0]].set(between)
            if any(self.noisy):
                noise = noise.at[np.flatnonzero(self.noisy), 0, 0].set(hyper["noise"] ** 2)
        items = Gaussian(jnp.hstack(means), outer(jnp.hstack(scales)) * correlation)
        return Populations(subjects, items, noise)

    def linear(self, items: Array) -> Array:
        """Each item's discrimination and its layers' intercepts, with the coordinates last."""
        if not self.gaps:
            return items
        assert self.middle is not None
        signs = gap_signs(self.layers, self.middle)
        offsets = jnp.matmul(jnp.exp(items[..., 2:]), signs.T, precision="highest")
        return jnp.concatenate([items[..., :1], items[..., 1:2] + offsets], axis=-1)

    def maps_back(self, gauge: Array) -> tuple[Array, Array]:
        """Maps of a subject with a 1 appended, and of each group's items, out of a new gauge.

        The `gauge` is a shift of each trait, and then the log of a stretch for each group. In it
        the abilities are ``stretch * (ability + shift)``, and no logit has changed.
        """
        shift, stretch = gauge[: self.traits], jnp.exp(gauge[self.traits :])
        subjects = jnp.diag(jnp.append(jnp.repeat(1 / stretch, self.reads), 1))
        column = jnp.hstack([jnp.ones((self.groups, 1)), shift.reshape(self.groups, -1)])
        items = jnp.tile(jnp.eye(1 + self.layers), (self.groups, 1, 1))
        items = items.at[:, : 1 + self.reads, 0].set(stretch[:, None] * column)
        return subjects.at[:-1, -1].set(-shift), items

    def seen_from(self, populations: Populations, gauge: Array) -> Populations:
        """The populations of a new gauge, as they look from the present one."""
        subjects, items = self.maps_back(gauge)
        traits = Gaussian(subjects[:-1, -1], populations.subjects.mapped(subjects[:-1, :-1]).cov)
        return Populations(traits, populations.items.mapped(items), populations.noise)
