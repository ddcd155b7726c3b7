"""The effects of an analyst's covariates, by generalised least squares on the units' factors.

With the units integrated out, the effects have precision ``X' W X + 1 / scale**2``. They are then
integrated out too, as in restricted maximum likelihood, so that the hyperparameters see no
overfitting however many columns X has.
"""

from collections.abc import Sequence
from typing import NamedTuple

from jirt.arrays import Array, Float, as_float, jit, linalg, xp
from jirt.arrays.functions import at, dot, one_hot
from jirt.inference.variational.hyper_update import HyperGradients
from jirt.inference.variational.unit_update import Evidence, Factors
from jirt.models.covariates import Columns
from jirt.models.gaussians import apply, flat, product
from jirt.models.populations import Prior, Units
from jirt.models.spec import Priors

# With more columns, X' W X is too dear for every sweep. The units' mean weight then stands in for
# W in the effects' covariance, and a few steps with the true W find their mean.
_MOST_EXACT, _STEPS = 128, 2
JITTER = 1e-5  # for sums in float32


class Effects(NamedTuple):
    mean: Float[Array, " column"]
    fitted: Float[Array, " unit"]
    # What their uncertainty adds to the expected sum of squares of the units' residuals.
    spread: Float[Array, "group coordinate coordinate"]


class Weights(NamedTuple):
    """Of each unit's log marginal likelihood, along the way that the fitted value moves it."""

    gradient: Float[Array, " unit"]
    weight: Float[Array, " unit"]  # minus the second derivative
    pull: Float[Array, "unit coordinate"]  # minus the mixed one, with its prior mean
    curvature: Float[Array, "unit coordinate coordinate"]  # minus that in the prior mean

    @classmethod
    def of(cls, factors: Factors, prior: Prior, units: Units) -> "Weights":
        gradient, curvature = factors.marginal(prior.of(units))
        direction = units.own(prior.coefficients[:, -1])
        pull = apply(curvature, direction)
        return cls((gradient * direction).sum(1), (pull * direction).sum(1), pull, curvature)


def zero(columns: Columns | None, prior: Prior) -> Effects | None:
    if columns is None:
        return None
    count, width = columns.values.shape
    return Effects(xp.zeros(width), xp.zeros(count), 0 * prior.cov)


def applied(units: tuple, effects: Sequence[Effects | None]) -> tuple:
    """Both sides' units, with any fitted values."""
    return tuple(
        x.with_fitted(own.fitted) if own else x for x, own in zip(units, effects, strict=True)
    )


def weighted_gram(values: Array, weight: Array) -> Array:
    scaled = values * as_float(xp.sqrt(xp.maximum(weight, 0)))[:, None]
    return dot(scaled.T, scaled)


def _solve(
    columns: Columns, last: Effects, weights: Weights, penalty: Array
) -> tuple[Array, Array, Array]:
    """The effects' mean, the fitted values, and the effects' covariance."""
    values, (gradient, weight, *_), (mean, fitted, _) = columns.values, weights, last
    is_exact = values.shape[1] <= _MOST_EXACT
    gram = weighted_gram(values, weight) if is_exact else as_float(weight.sum()) * columns.gram
    cov = linalg.inv_positive(gram + xp.diag(as_float(penalty + JITTER * xp.diag(gram))))
    for _ in range(1 if is_exact else _STEPS):
        ascent = dot(as_float(gradient), values) - penalty * mean
        step = dot(cov, as_float(ascent))
        move = dot(values, as_float(step))
        share = dot(ascent, step) / (dot(weight, move**2) + dot(penalty, step**2) + 1e-30)
        mean, fitted = mean + share * step, fitted + share * move
        gradient = gradient - share * weight * move
    return mean, fitted, cov


def _profiled(
    values: Array, units: Units, weights: Weights, cov: Array, penalty: Array, groups: int
) -> Array:
    """What the prior's coefficients lose of their information, as the effects follow them."""
    mixed = flat(units.covariates[:, :, None] * weights.pull[:, None])
    if groups > 1:
        mixed = flat(one_hot(units.group, groups)[:, :, None] * mixed[:, None])
    between = dot(as_float(mixed).T, values).T
    response = dot(cov, between)
    # In this form what is left is positive, even if `cov` is rough.
    moves, shared = dot(values, as_float(response)), dot(response.T, between)
    return (
        shared
        + shared.T
        - weighted_gram(moves, weights.weight)
        - dot(response.T * penalty[None], response)
    )


def _update_side(
    columns: Columns, last: Effects, factors: Factors, units: Units, prior: Prior, logs: Array
) -> tuple[Effects, list[Evidence], Evidence]:
    """Also the evidence about the side's prior, and that about the `logs` of the scales."""
    weights, penalty = Weights.of(factors, prior, units), xp.exp(-2 * logs[columns.scale_of])
    mean, fitted, cov = _solve(columns, last, weights, penalty)
    units, groups = units.with_fitted(fitted), len(prior.cov)
    by_mean, by_cov = factors.evidence(prior, units)

    # The share of each effect that the data resolve; their sum is the degrees of freedom.
    root = as_float(xp.sqrt(penalty))
    resolved = xp.eye(len(mean), dtype=root.dtype) - cov * xp.outer(root, root)
    variance = xp.trace(resolved) / weights.weight.sum()  # of a typical fitted value
    pulls = variance * units.gram(weights.pull, weights.pull, groups)
    drag = variance * units.gram(units.covariates[:, :1], weights.pull, groups)[:, 0]
    gradient = at(by_mean.gradient)[:, -drag.shape[1] :].add(-drag).reshape(1, -1)
    information = linalg.block_diag(*by_mean.information)
    information = information - _profiled(columns.values, units, weights, cov, penalty, groups)
    of_prior = [
        Evidence(gradient, information[None]),
        by_cov._replace(gradient=by_cov.gradient + flat(pulls) / 2),
    ]

    member = one_hot(columns.scale_of, len(logs))
    of_scales = Evidence(
        dot(penalty * mean**2 - xp.diag(resolved), member)[None],
        2 * dot(member.T, dot(resolved**2, member))[None],
    )
    return Effects(mean, fitted, product(product(prior.cov, pulls), prior.cov)), of_prior, of_scales


@jit
def update(
    columns: tuple, last: tuple, factors: list, units: tuple, priors: Priors, pooled: HyperGradients
) -> tuple[tuple, HyperGradients]:
    """Solve each side that has `columns`, and put its evidence in place of the `pooled` one."""
    found, gradients, of_scales = list(last), list(pooled), []
    for side, own in enumerate(columns):
        if own:
            given = last[side], factors[side], units[side], priors[side], priors.log_scales[0]
            found[side], gradients[side], evidence = _update_side(own, *given)
            of_scales.append(evidence)
    return tuple(found), [*gradients, [Evidence(*map(sum, zip(*of_scales, strict=True)))]]
