"""Each subject and item as its prior times a Gaussian factor that stands in for its likelihood.

The update is a damped natural-gradient step on that factor (Khan and Lin, 2017).
"""

from typing import NamedTuple

from jirt.arrays import Array, Float, xp
from jirt.models.gaussians import (
    Gaussian,
    GradientAndCurvature,
    apply,
    diagonal,
    flat,
    inverse,
    outer,
    product,
)
from jirt.models.populations import Prior, UnitPrior, Units
from jirt.models.predictors import Affine

_LONGEST_STEP = 1.5


class Evidence(NamedTuple):
    """By group, the gradient and Fisher's information of a log marginal likelihood."""

    gradient: Float[Array, "group feature"]
    information: Float[Array, "group feature feature"]


class Factors(NamedTuple):
    """For a unit's coordinates x, ``exp(shift . x - x . precision . x / 2)``."""

    shift: Float[Array, "unit coordinate"]
    precision: Float[Array, "unit coordinate coordinate"]

    @classmethod
    def at(cls, mean: Array, precision: Array, prior: UnitPrior) -> "Factors":
        """Those that put the units at `mean`."""
        return cls(apply(precision, mean) + apply(prior.precision, mean - prior.mean), precision)

    def times(self, prior: UnitPrior) -> Gaussian:
        cov = inverse(self.precision + prior.precision)
        return Gaussian(apply(cov, self.shift + apply(prior.precision, prior.mean)), cov)

    def remapped(self, back: Affine, units: Units) -> "Factors":
        """In new coordinates, given the map `back` to the old ones."""
        linear, offset = map(units.own, back)
        return Factors(
            apply(linear.mT, self.shift - apply(self.precision, offset)),
            product(product(linear.mT, self.precision), linear),
        )

    def marginal(self, prior: UnitPrior) -> GradientAndCurvature:
        """Of the logarithm of each one's integral under its prior, in that prior's mean."""
        # This form inverts no factor: that of a unit without data is singular.
        shrink = product(prior.precision, inverse(self.precision + prior.precision))
        gradient = apply(shrink, self.shift - apply(self.precision, prior.mean))
        return GradientAndCurvature(gradient, product(shrink, self.precision))

    def evidence(self, prior: Prior, units: Units) -> list[Evidence]:
        """Of their integrals under the prior, in its coefficients and in its covariance.

        With ``W = (cov + precision^-1)^-1`` and g the gradient in a unit's prior mean, that in
        the covariance is ``(g g' - W) / 2``, and the informations are W and ``W (x) W / 2``.
        """
        found, (groups, covariates, size) = self.marginal(prior.of(units)), prior.coefficients.shape
        gradient, weight = found.gradient, flat(found.curvature)

        def kronecker(left: Array, side: int) -> Array:
            sums = units.gram(left, weight, groups).reshape(groups, side, side, size, size)
            return sums.swapaxes(2, 3).reshape(groups, side * size, -1)

        by_mean = flat(units.gram(units.covariates, gradient, groups))
        by_cov = units.gram(units.covariates[:, :1], flat(outer(gradient)) - weight, groups)[:, 0]
        return [
            Evidence(by_mean, kronecker(flat(outer(units.covariates)), covariates)),
            Evidence(by_cov / 2, kronecker(weight, size) / 2),
        ]


class Side(NamedTuple):
    factors: Factors
    share: Array  # of its step that each unit takes
    move: Array  # each unit's last full step, in its own SDs


def damped(share: Array, overlap: Array, last_square: Array) -> Array:
    """Halve the share of a step that is taken when it turns back on the last; else let it grow."""
    swung = overlap < -0.5 * last_square
    return xp.where(swung, xp.maximum(share / 2, 0.05), xp.minimum(share * 1.1, 1))


def update(
    side: Side, unit: Gaussian, prior: UnitPrior, real: Array, derivatives: GradientAndCurvature
) -> Side:
    """Move each unit towards its Newton point. Padding has no factor, and gains none."""
    gradient = derivatives.gradient * real[:, None]
    curvature = derivatives.curvature * real[:, None, None]
    cov = inverse(curvature + prior.precision)
    step = apply(cov, gradient - apply(prior.precision, unit.mean - prior.mean))
    old, new = diagonal(unit.cov), diagonal(cov)
    move = xp.concatenate([step / xp.sqrt(new), xp.log(new / old) / 2], axis=1)
    # An item that everyone passes swings between a wide and a narrow Gaussian unless it is slowed.
    share = damped(side.share, (move * side.move).sum(1), (side.move**2).sum(1))
    precision = side.factors.precision + share[:, None, None] * (curvature - side.factors.precision)
    mean = unit.mean + step * (share / xp.maximum(1, xp.abs(step).max(1) / _LONGEST_STEP))[:, None]
    return Side(Factors.at(mean, precision, prior), share, move)
