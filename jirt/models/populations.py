"""The hierarchical priors of subjects and of items.

Unit u of group g has coordinates ``Normal(covariates[u] @ coefficients[g], cov[g])``. Its first
covariate is 1. A population gives the priors of its hyperparameters, and those two from them.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from jirt.arrays import Array, Float, linalg, trees, xp
from jirt.arrays.functions import at, dot, logit, segment_sum
from jirt.arrays.trees import STATIC
from jirt.likelihoods.censored_normal import shrunk
from jirt.likelihoods.hyperpriors import (
    LKJ,
    Beta,
    HalfNormal,
    Hyperpriors,
    InverseGamma,
    LogLogistic,
    LogNormal,
    Normal,
    StudentT,
)
from jirt.models.cohorts import COHORT_SD
from jirt.models.gaussians import apply, diagonal, diagonal_matrix, inverse, outer, product
from jirt.models.predictors import Affine
from jirt.models.skew import SKEW_SITE

Hyper = Mapping[str, Any]
_JITTER = 2e-3  # on the offsets' variances, so that a metric given twice is not singular


class Units(NamedTuple):
    """What is known of each subject, or of each item, apart from its scores. Padding is zeros."""

    group: Any
    covariates: Float[Any, "unit covariate"]
    counts: Any = None  # for `Predictor.item_derivatives`

    @property
    def real(self) -> Any:
        return self.covariates[:, 0]

    def with_fitted(self, fitted: Any) -> "Units":
        """With these values of the regression on an analyst's covariates."""
        return self._replace(covariates=xp.column_stack([self.covariates[:, :-1], fitted]))

    def own(self, by_group: Any) -> Any:
        """Each unit's row; or the only row, which broadcasts."""
        if len(by_group) == 1:
            return by_group
        # Within `shard_map`, JAX cannot index an array that came from outside it.
        return by_group.take(self.group, axis=0, mode="clip")

    def gram(self, left: Array, right: Array, groups: int) -> Array:
        """Each group's sum of the outer products of its units' vectors."""
        if groups == 1:
            return dot(left.T, right)[None]
        return segment_sum(left[:, :, None] * right[:, None], self.group, groups)


class UnitPrior(NamedTuple):
    mean: Float[Array, "unit coordinate"]
    precision: Float[Array, "#unit coordinate coordinate"]


class Prior(NamedTuple):
    coefficients: Float[Any, "group covariate coordinate"]
    cov: Float[Any, "group coordinate coordinate"]

    @classmethod
    def independent(cls, mean: Any, scale: Any) -> "Prior":
        """One group, with independent coordinates, which are the last axis."""
        mean, scale = xp.broadcast_arrays(mean, scale)
        return cls(mean[..., None, None, :], diagonal_matrix(scale**2)[..., None, :, :])

    def of(self, units: Units) -> UnitPrior:
        mean = apply(units.own(self.coefficients).mT, units.covariates)
        return UnitPrior(mean, units.own(inverse(self.cov)))

    def means(self, units: Units, fitted: Any = None) -> Array:
        """Of a lone group, with any leading axes; and with other `fitted` values, if given."""
        coefficients = self.coefficients[..., 0, :, :]
        found = dot(units.covariates, coefficients)
        if fitted is None:
            return found
        change = fitted - xp.broadcast_to(units.covariates[:, -1], fitted.shape)
        return found + change[..., None] * coefficients[..., -1:, :]

    def mapped(self, by: Affine) -> "Prior":
        coefficients = at(product(self.coefficients, by.linear.mT))[..., 0, :].add(by.offset)
        return Prior(coefficients, product(product(by.linear, self.cov), by.linear.mT))


def _last(scalar: Any) -> Array:
    return xp.asarray(scalar)[..., None]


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


@trees.node
@dataclass(frozen=True)
class Abilities(Population):
    """Ability with a learnt scale, and standard normal factors."""

    dims: int = field(default=1, metadata=STATIC)
    in_logits: bool = field(
        default=True, metadata=STATIC
    )  # or else in the units of standardised scores
    is_skewed: bool = field(default=False, metadata=STATIC)  # `prior` then gives only the moments

    def hyperpriors(self) -> Hyperpriors:
        # No mass near 0: two subjects are never pooled into one for lack of a third.
        scale = InverseGamma(2.0, 3.0) if self.in_logits else LogNormal(0.0, 1.0)
        skew = {SKEW_SITE: Beta(2.0, 2.0, -0.9, 0.9)} if self.is_skewed else {}
        return {"ability_scale": scale, **skew}

    def prior(self, hyper: Hyper) -> Prior:
        scale = _last(hyper["ability_scale"])
        ones = xp.ones((*scale.shape[:-1], self.dims - 1))
        return Prior.independent(0.0, xp.concatenate([scale, ones], -1))


@trees.node
@dataclass(frozen=True)
class GeneralPlusOffsets(Population):
    """Each trait is ``loading * (general ability + offset)``, with correlated offsets."""

    traits: int = field(metadata=STATIC)
    concentration: float = field(metadata=STATIC)

    def hyperpriors(self) -> Hyperpriors:
        # General ability's share of a trait's variance, 1 / (1 + scale**2), is uniform.
        return {
            "ability_scale": LogNormal(0.0, 1.0, shape=(self.traits,)),
            "offset_scale": LogLogistic(0.5, shape=(self.traits,)),
            "offset_correlation": LKJ(self.traits, self.concentration),
        }

    @staticmethod
    def loadings(hyper: Hyper) -> Array:
        return hyper["ability_scale"] / xp.sqrt((1 + _JITTER) * (1 + hyper["offset_scale"] ** 2))

    @staticmethod
    def offset_covariance(hyper: Hyper) -> Array:
        scale = hyper["offset_scale"]
        return outer(scale) * hyper["offset_correlation"] + _JITTER * diagonal_matrix(1 + scale**2)

    def prior(self, hyper: Hyper) -> Prior:
        cov = outer(self.loadings(hyper)) * (1 + self.offset_covariance(hyper))
        return Prior(xp.zeros((*cov.shape[:-2], 1, 1, self.traits)), cov[..., None, :, :])

    def pull_back(self, hyper: Hyper, gradient: Array) -> dict[str, Array]:
        """From a symmetric gradient in the covariance to those in the sites."""
        loadings, scale = self.loadings(hyper), hyper["offset_scale"]
        inner = outer(loadings) * gradient
        by_log = 2 * (inner * (1 + self.offset_covariance(hyper))).sum(-1)  # of the loadings
        by_scale = (
            apply(inner * hyper["offset_correlation"], scale) + _JITTER * diagonal(inner) * scale
        )
        return {
            "ability_scale": by_log / hyper["ability_scale"],
            "offset_scale": 2 * by_scale - by_log * scale / (1 + scale**2),
            "offset_correlation": inner * outer(scale),
        }

    def general(self, hyper: Hyper, mean: Array, traits: Array) -> tuple[Array, Array]:
        """The mean and SD of general ability, given the traits and their prior `mean`.

        Its own prior mean is their generalised least-squares average, and so is not shrunk.
        """
        weights = inverse(self.offset_covariance(hyper)[None])[0].sum(-1)
        precision, weights = weights.sum(-1, keepdims=True), weights / self.loadings(hyper)
        found = apply(mean, weights) / precision + apply(traits - mean, weights) / (1 + precision)
        return found, 1 / xp.sqrt(1 + precision)


def _intercept_hyperpriors(count: int) -> Hyperpriors:
    return {
        # Heavy tails: for subjects that nearly always agree, items lie far out.
        "intercept_mean": StudentT(3.0, 2.5).each(count),
        "intercept_scale": LogNormal(0.5, 0.75).each(count),
    }


@trees.node
@dataclass(frozen=True)
class Intercepts(Population):
    def hyperpriors(self) -> Hyperpriors:
        return _intercept_hyperpriors(1)

    def prior(self, hyper: Hyper) -> Prior:
        return Prior.independent(_last(hyper["intercept_mean"]), _last(hyper["intercept_scale"]))


@trees.node
@dataclass(frozen=True)
class SlopesAndIntercepts(Population):
    """By group. A slope is correlated with a lone intercept; several, only with each other."""

    slope_bounds: Float[Any, " group"]  # on the slopes' SD
    intercepts: int = field(default=1, metadata=STATIC)
    slope_mean: float = field(default=1.0, metadata=STATIC)  # It fixes the unit of ability.
    beta: tuple[float, float] = field(default=(2.0, 5.0), metadata=STATIC)  # of SD over bound

    def hyperpriors(self) -> Hyperpriors:
        groups = len(self.slope_bounds)
        bounds = self.slope_bounds[0] if groups == 1 else self.slope_bounds
        priors: Hyperpriors = {"discrimination_scale": Beta(*self.beta, 0.0, bounds).each(groups)}
        priors |= _intercept_hyperpriors(groups * self.intercepts)
        if self.intercepts > 1:
            return priors | {"intercept_correlation": LKJ(self.intercepts)}
        return priors | {"item_correlation": Beta(2.0, 2.0, -1.0, 1.0).each(groups)}

    def prior(self, hyper: Hyper) -> Prior:
        groups = len(self.slope_bounds)

        def by_group(site: str, count: int = 1) -> Array:
            value = xp.asarray(hyper[site])
            return value.reshape(*value.shape[: value.ndim - (groups * count > 1)], groups, count)

        slope = by_group("discrimination_scale")
        mean, scale = (by_group(f"intercept_{x}", self.intercepts) for x in ("mean", "scale"))
        mean = xp.concatenate([xp.full_like(slope, self.slope_mean), mean], -1)
        if self.intercepts > 1:
            between = shrunk(hyper["intercept_correlation"])[..., None, :, :]
            correlation = linalg.block_diag(xp.ones((1, 1)), between)
        else:
            between = by_group("item_correlation")[..., None]
            same = np.eye(2).reshape(*[1] * (between.ndim - 2), 2, 2)
            correlation = same + (1 - same) * between
        return Prior(mean[..., None, :], outer(xp.concatenate([slope, scale], -1)) * correlation)


@trees.node
@dataclass(frozen=True)
class Loadings(Population):
    count: int = field(metadata=STATIC)

    def hyperpriors(self) -> Hyperpriors:
        return {"loading_scale": HalfNormal(1.0, shape=(self.count,))}

    def prior(self, hyper: Hyper) -> Prior:
        return Prior.independent(0.0, hyper["loading_scale"])


@trees.node
@dataclass(frozen=True)
class Asymptotes(Population):
    """Chances that are normal on the logit scale."""

    name: str = field(metadata=STATIC)
    beta: tuple[float, float] = field(metadata=STATIC)  # the prior of their median
    sign: int = field(default=1, metadata=STATIC)

    def hyperpriors(self) -> Hyperpriors:
        median, scale = Beta(*self.beta), LogNormal(-1.0, 0.6)
        return {f"{self.name}_median": median, f"{self.name}_scale": scale}

    def prior(self, hyper: Hyper) -> Prior:
        median, scale = hyper[f"{self.name}_median"], hyper[f"{self.name}_scale"]
        return Prior.independent(self.sign * logit(_last(median)), _last(scale))


@trees.node
@dataclass(frozen=True)
class LogGaps(Population):
    count: int = field(metadata=STATIC)

    def hyperpriors(self) -> Hyperpriors:
        median = LogNormal(0.3, 1.0, shape=(self.count,))
        return {"gap_median": median, "gap_scale": InverseGamma(10.0, 6.0)}

    def prior(self, hyper: Hyper) -> Prior:
        return Prior.independent(xp.log(hyper["gap_median"]), _last(hyper["gap_scale"]))


@trees.node
@dataclass(frozen=True)
class Independent(Population):
    """The coordinates of each part in turn, in one group."""

    parts: tuple[Population, ...]

    def hyperpriors(self) -> Hyperpriors:
        return {site: x for part in self.parts for site, x in part.hyperpriors().items()}

    def prior(self, hyper: Hyper) -> Prior:
        coefficients, covs = zip(*(part.prior(hyper) for part in self.parts), strict=True)
        if len(covs) == 1:
            return Prior(coefficients[0], covs[0])
        return Prior(xp.concatenate(coefficients, axis=-1), linalg.block_diag(*covs))


@trees.node
@dataclass(frozen=True)
class Regression(Population):
    """The means of a run of coordinates are linear in further covariates, which have SD 1.

    Where the run has several coordinates or groups, each has its own deviation from one effect.
    A `held` effect is for the fitted values of `covariates.py`, which have their own size.
    """

    base: Population
    name: str = field(metadata=STATIC)
    shape: tuple[int, int, int] = field(metadata=STATIC)  # groups, covariates and coordinates
    first: int = field(metadata=STATIC)  # coordinate
    deviation: float = field(metadata=STATIC)  # its prior SD
    held: float | None = field(default=None, metadata=STATIC)

    @property
    def residual(self) -> Population:
        return self.base.residual

    def hyperpriors(self) -> Hyperpriors:
        priors: Hyperpriors = {}
        if self.held is None:
            priors[f"{self.name}_effect"] = Normal(0.0, COHORT_SD, shape=self.shape[1:2])
        if self.shape[0] * self.shape[2] > 1:
            priors[f"{self.name}_effect_deviation"] = Normal(0.0, self.deviation, shape=self.shape)
        return self.base.hyperpriors() | priors

    def prior(self, hyper: Hyper) -> Prior:
        coefficients, cov = self.base.prior(hyper)
        effects = hyper.get(f"{self.name}_effect_deviation", 0.0)
        if self.held is None:
            effects = effects + hyper[f"{self.name}_effect"][..., None, :, None]
        else:
            effects = effects + xp.zeros((*coefficients.shape[:-3], *self.shape))
            effects = self.held + effects - effects.mean((-3, -1), keepdims=True)
        effects = dot(effects, np.eye(self.shape[2], cov.shape[-1], self.first))
        return Prior(xp.concatenate([coefficients, effects], axis=-2), cov)
