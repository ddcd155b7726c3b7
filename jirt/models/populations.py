"""The hierarchical priors of subjects and of items.

Unit u of group g has coordinates ``Normal(covariates[u] @ coefficients[g], cov[g])``. Its first
covariate is 1. A population gives the priors of its hyperparameters, and those two from them.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import logit
from jaxtyping import Float

from jirt.likelihoods.censored_normal import shrunk
from jirt.models.gaussians import apply, inverse, outer, product
from jirt.models.predictors import Affine
from jirt.models.skew import SKEW_SITE

if TYPE_CHECKING:
    from numpyro.distributions import Distribution

Hyper = Mapping[str, Any]
Hyperpriors = dict[str, "Distribution"]
STATIC = {"static": True}  # marks a field that JIT compiles in
_JITTER = 2e-3  # on the offsets' variances, so that a metric given twice is not singular


class Units(NamedTuple):
    """What is known of each subject, or of each item, apart from its scores. Padding is zeros."""

    group: Any
    covariates: Float[Any, "unit covariate"]
    counts: Any = None  # for `Predictor.item_derivatives`

    @property
    def real(self) -> Any:
        return self.covariates[:, 0]

    def own(self, by_group: Any) -> Any:
        """Each unit's row; or the only row, which broadcasts."""
        if len(by_group) == 1:
            return by_group
        # Within `shard_map`, JAX cannot index an array that came from outside it.
        return by_group.take(self.group, axis=0, mode="clip")

    def gram(self, left: Array, right: Array, groups: int) -> Array:
        """Each group's sum of the outer products of its units' vectors."""
        if groups == 1:
            return jnp.matmul(left.T, right, precision="highest")[None]
        return jax.ops.segment_sum(left[:, :, None] * right[:, None], self.group, groups)


class UnitPrior(NamedTuple):
    mean: Float[Array, "unit coordinate"]
    precision: Float[Array, "#unit coordinate coordinate"]


class Prior(NamedTuple):
    coefficients: Float[Any, "group covariate coordinate"]
    cov: Float[Any, "group coordinate coordinate"]

    @classmethod
    def independent(cls, mean: Any, scale: Any) -> "Prior":
        """One group, with independent coordinates."""
        mean, scale = jnp.broadcast_arrays(jnp.atleast_1d(mean), jnp.atleast_1d(scale))
        return cls(mean[None, None], jnp.diag(scale**2)[None])

    def of(self, units: Units) -> UnitPrior:
        mean = apply(units.own(self.coefficients).mT, units.covariates)
        return UnitPrior(mean, units.own(inverse(self.cov)))

    def mapped(self, by: Affine) -> "Prior":
        coefficients = product(self.coefficients, by.linear.mT).at[:, 0].add(by.offset)
        return Prior(coefficients, product(product(by.linear, self.cov), by.linear.mT))


class Population:
    is_skewed = False

    def hyperpriors(self) -> Hyperpriors:
        raise NotImplementedError

    def prior(self, hyper: Hyper) -> Prior:
        raise NotImplementedError

    @property
    def residual(self) -> "Population":
        """The population about any regression."""
        return self


def _each(prior: "Distribution", count: int) -> "Distribution":
    return prior if count == 1 else prior.expand([count])


def scaled_beta(first: float, second: float, low: float, high: Any) -> "Distribution":
    from numpyro import distributions as dist

    stretch = dist.transforms.AffineTransform(low, high - low, dist.constraints.unit_interval)
    return dist.TransformedDistribution(dist.Beta(first, second), stretch)


@jax.tree_util.register_static
@dataclass(frozen=True)
class Abilities(Population):
    """Ability with a learnt scale, and standard normal factors."""

    dims: int = 1
    in_logits: bool = True  # or else in the units of standardised scores
    is_skewed: bool = False  # `prior` then gives only the moments

    def hyperpriors(self) -> Hyperpriors:
        from numpyro import distributions as dist

        # No mass near 0: two subjects are never pooled into one for lack of a third.
        scale = dist.InverseGamma(2.0, 3.0) if self.in_logits else dist.LogNormal(0.0, 1.0)
        skew = {SKEW_SITE: scaled_beta(2.0, 2.0, -0.9, 0.9)} if self.is_skewed else {}
        return {"ability_scale": scale} | skew

    def prior(self, hyper: Hyper) -> Prior:
        return Prior.independent(0.0, jnp.array([hyper["ability_scale"], *[1.0] * (self.dims - 1)]))


@jax.tree_util.register_static
@dataclass(frozen=True)
class GeneralPlusOffsets(Population):
    """Each trait is ``loading * (general ability + offset)``, with correlated offsets."""

    traits: int
    concentration: float

    def hyperpriors(self) -> Hyperpriors:
        from numpyro import distributions as dist

        # General ability's share of a trait's variance, 1 / (1 + scale**2), is uniform.
        scale = dist.TransformedDistribution(
            dist.Logistic(0.0, 0.5), dist.transforms.ExpTransform()
        )
        return {
            "ability_scale": _each(dist.LogNormal(0.0, 1.0), self.traits),
            "offset_scale": _each(scale, self.traits),
            "offset_correlation": dist.LKJ(self.traits, self.concentration),
        }

    @staticmethod
    def loadings(hyper: Hyper) -> Array:
        return hyper["ability_scale"] / jnp.sqrt((1 + _JITTER) * (1 + hyper["offset_scale"] ** 2))

    @staticmethod
    def offset_covariance(hyper: Hyper) -> Array:
        scale = hyper["offset_scale"]
        return outer(scale) * hyper["offset_correlation"] + _JITTER * jnp.diag(1 + scale**2)

    def prior(self, hyper: Hyper) -> Prior:
        cov = outer(self.loadings(hyper)) * (1 + self.offset_covariance(hyper))
        return Prior(jnp.zeros((1, 1, self.traits)), cov[None])

    def general(self, hyper: Hyper, mean: Array, traits: Array) -> tuple[Array, Array]:
        """The mean and SD of general ability, given the traits and their prior `mean`.

        Its own prior mean is their generalised least-squares average, and so is not shrunk.
        """
        weights = inverse(self.offset_covariance(hyper)[None])[0].sum(1)
        precision, weights = weights.sum(), weights / self.loadings(hyper)
        found = apply(mean, weights) / precision + apply(traits - mean, weights) / (1 + precision)
        return found, jax.lax.rsqrt(1 + precision)


def _intercept_hyperpriors(count: int) -> Hyperpriors:
    from numpyro import distributions as dist

    return {
        # Heavy tails: for subjects that nearly always agree, items lie far out.
        "intercept_mean": _each(dist.StudentT(3.0, 0.0, 2.5), count),
        "intercept_scale": _each(dist.LogNormal(0.5, 0.75), count),
    }


@jax.tree_util.register_static
@dataclass(frozen=True)
class Intercepts(Population):
    def hyperpriors(self) -> Hyperpriors:
        return _intercept_hyperpriors(1)

    def prior(self, hyper: Hyper) -> Prior:
        return Prior.independent(hyper["intercept_mean"], hyper["intercept_scale"])


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class SlopesAndIntercepts(Population):
    """By group. A slope is correlated with a lone intercept; several, only with each other."""

    slope_bounds: Float[Any, " group"]  # on the slopes' SD
    intercepts: int = field(default=1, metadata=STATIC)
    slope_mean: float = field(default=1.0, metadata=STATIC)  # It fixes the unit of ability.
    beta: tuple[float, float] = field(default=(2.0, 5.0), metadata=STATIC)  # of SD over bound

    def hyperpriors(self) -> Hyperpriors:
        from numpyro.distributions import LKJ

        groups = len(self.slope_bounds)
        bounds = self.slope_bounds[0] if groups == 1 else self.slope_bounds
        priors = {"discrimination_scale": _each(scaled_beta(*self.beta, 0.0, bounds), groups)}
        priors |= _intercept_hyperpriors(groups * self.intercepts)
        if self.intercepts > 1:
            return priors | {"intercept_correlation": LKJ(self.intercepts)}
        return priors | {"item_correlation": _each(scaled_beta(2.0, 2.0, -1.0, 1.0), groups)}

    def prior(self, hyper: Hyper) -> Prior:
        def by_group(site: str) -> Array:
            return jnp.reshape(hyper[site], (len(self.slope_bounds), -1))

        slope = by_group("discrimination_scale")
        mean = jnp.hstack([jnp.full_like(slope, self.slope_mean), by_group("intercept_mean")])
        if self.intercepts > 1:
            between = shrunk(hyper["intercept_correlation"])
            correlation = jax.scipy.linalg.block_diag(1.0, between)[None]
        else:
            same = np.eye(2)[None]
            correlation = same + (1 - same) * by_group("item_correlation")[..., None]
        scale = jnp.hstack([slope, by_group("intercept_scale")])
        return Prior(mean[:, None], outer(scale) * correlation)


@jax.tree_util.register_static
@dataclass(frozen=True)
class Loadings(Population):
    count: int

    def hyperpriors(self) -> Hyperpriors:
        from numpyro.distributions import HalfNormal

        return {"loading_scale": HalfNormal(1.0).expand([self.count])}

    def prior(self, hyper: Hyper) -> Prior:
        return Prior.independent(0.0, hyper["loading_scale"])


@jax.tree_util.register_static
@dataclass(frozen=True)
class Asymptotes(Population):
    """Chances that are normal on the logit scale."""

    name: str
    beta: tuple[float, float]  # the prior of their median
    sign: int = 1

    def hyperpriors(self) -> Hyperpriors:
        from numpyro import distributions as dist

        median, scale = dist.Beta(*self.beta), dist.LogNormal(-1.0, 0.6)
        return {f"{self.name}_median": median, f"{self.name}_scale": scale}

    def prior(self, hyper: Hyper) -> Prior:
        median, scale = hyper[f"{self.name}_median"], hyper[f"{self.name}_scale"]
        return Prior.independent(self.sign * logit(median), scale)


@jax.tree_util.register_static
@dataclass(frozen=True)
class LogGaps(Population):
    count: int

    def hyperpriors(self) -> Hyperpriors:
        from numpyro import distributions as dist

        median = dist.LogNormal(0.3, 1.0).expand([self.count])
        return {"gap_median": median, "gap_scale": dist.InverseGamma(10.0, 6.0)}

    def prior(self, hyper: Hyper) -> Prior:
        return Prior.independent(jnp.log(hyper["gap_median"]), hyper["gap_scale"])


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Independent(Population):
    """The coordinates of each part in turn, in one group."""

    parts: tuple[Population, ...]

    def hyperpriors(self) -> Hyperpriors:
        return {site: x for part in self.parts for site, x in part.hyperpriors().items()}

    def prior(self, hyper: Hyper) -> Prior:
        coefficients, covs = zip(*(part.prior(hyper) for part in self.parts), strict=True)
        cov = jax.scipy.linalg.block_diag(*(x[0] for x in covs))
        return Prior(jnp.concatenate(coefficients, axis=-1), cov[None])


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Regression(Population):
    """The means of a run of coordinates are linear in further covariates, which have SD 1.

    Where the run has several coordinates or groups, each has its own deviation from one effect.
    """

    base: Population
    name: str = field(metadata=STATIC)
    shape: tuple[int, int, int] = field(metadata=STATIC)  # groups, covariates and coordinates
    first: int = field(metadata=STATIC)  # coordinate
    deviation: float = field(metadata=STATIC)  # its prior SD

    @property
    def residual(self) -> Population:
        return self.base

    def hyperpriors(self) -> Hyperpriors:
        from numpyro.distributions import Normal

        priors = {f"{self.name}_effect": Normal(0.0, 2.0).expand([self.shape[1]])}
        if self.shape[0] * self.shape[2] > 1:
            priors[f"{self.name}_effect_deviation"] = Normal(0.0, self.deviation).expand(self.shape)
        return self.base.hyperpriors() | priors

    def prior(self, hyper: Hyper) -> Prior:
        coefficients, cov = self.base.prior(hyper)
        effects = hyper[f"{self.name}_effect"][None, :, None]
        effects = effects + hyper.get(f"{self.name}_effect_deviation", 0.0)
        around = self.first, coefficients.shape[2] - self.first - self.shape[2]
        effects = jnp.pad(effects, [(0, 0), (0, 0), around])
        return Prior(jnp.concatenate([coefficients, effects], axis=1), cov)
