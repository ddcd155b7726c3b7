"""The coordinates that a sampler moves in. They change how well it mixes, never what it samples.

Each subject and item is whitened by its block of the Laplace factor, remade from its factor and the
current prior. That is the centred form for a unit with many answers and the non-centred form for
one with few, so the hyperparameters mix either way.

What ties all the units together is the origin and unit of ability, along which the likelihood is
flat and the posterior curves. So the units are sampled in a gauge that an added density pins down,
and the map from there to the model's own scale is sampled with the hyperparameters. The pinned
statistics move one for one with that map, so the added density integrates out to a constant.

Arrays are by any coordinates, then chain, then unit: with the unit last, their loops run along it.
"""

from typing import Any, NamedTuple

import numpy as np

from jirt.arrays import Array, Float, xp
from jirt.arrays.functions import at, dot
from jirt.inference.plan import Plan
from jirt.inference.sampling.effect_basis import EffectBasis
from jirt.inference.sampling.table_density import DenseTable
from jirt.inference.variational.unit_update import Factors
from jirt.models import skew
from jirt.models.base import FEWEST_SUBJECTS_TO_SCALE
from jirt.models.gaussians import diagonal, inverse_root, product
from jirt.models.populations import Prior, Units
from jirt.models.predictors import ITEMS, SUBJECTS
from jirt.models.spec import constrain, log_hyperprior


class Point(NamedTuple):
    subjects: Float[Array, "coordinate chain subject"]
    items: Float[Array, "coordinate chain item"]
    shared: Float[Array, "chain shared"]  # the hyperparameters, and in a position the gauge
    effects: Float[Array, "chain column"] | None = None


class Grid(NamedTuple):
    """Where abilities are integrated out, the table has one subject for each pattern of answers."""

    nodes: Array
    counts: Array  # of each pattern
    of_subject: Array


class Whitening(NamedTuple):
    """The arrays behind the coordinates."""

    table: DenseTable
    units: tuple[Units, Units]
    factors: tuple[Factors, Factors]
    hyper: Array  # at the centre
    root: Float[Array, "shared shared"]
    weights: Array  # of each unit in the pinned statistics
    pin: tuple[Array, Array]  # their means and variances
    baseline: Array  # each subject's log-likelihood at the centre
    grid: Grid | None
    dense: Float[Array, "position last"] | None = None  # how a position's last entries move it
    basis: EffectBasis | None = None

    def _sizes(self) -> list[int]:
        """Of the subjects, the items and the effects, which in a position precede the shared."""
        return [*(x.shift.size for x in self.factors), len(self.basis.root) if self.basis else 0]

    def size(self) -> int:
        return sum(self._sizes()) + len(self.root)

    def point(self, position: Float[Array, "chain position"]) -> Point:
        if self.dense is not None:
            last = self.size() - self.dense.shape[1]
            position = at(position)[:, last:].set(0) + dot(position[:, last:], self.dense.T)
        *sides, effects, shared = xp.split(position, np.cumsum(self._sizes()), 1)
        subjects, items = (
            x.reshape(len(x), *own.shift.shape[::2]).swapaxes(0, 1)
            for x, own in zip(sides, self.factors, strict=True)
        )
        return Point(subjects, items, shared, self.basis and effects)

    def by_position(self, gradient: Point) -> Float[Array, "chain position"]:
        """From a gradient in the `point`."""
        chains = len(gradient.shared)
        sides = (x.swapaxes(0, 1).reshape(chains, x.size // chains) for x in gradient[:2])
        effects = [gradient.effects] if self.basis else []
        found = xp.concatenate([*sides, *effects, gradient.shared], 1)
        if self.dense is None:
            return found
        return at(found)[:, self.size() - self.dense.shape[1] :].set(dot(found, self.dense))


class GroupPriors(NamedTuple):
    coefficients: Float[Array, "chain group covariate coordinate"]
    precision: Float[Array, "chain group coordinate coordinate"]
    log_scale: Float[Array, "chain group"]

    @classmethod
    def of(cls, prior: Prior) -> "GroupPriors":
        root = inverse_root(prior.cov)
        return cls(prior.coefficients, product(root.mT, root), -xp.log(diagonal(root)).sum(-1))


class Shared(NamedTuple):
    """What the hyperparameters and the gauge set."""

    subjects: GroupPriors
    items: GroupPriors
    parameter: Any
    skewness: Any
    log_prior: Array
    log_scales: Any


def hyper_and_gauge(whitening: Whitening, shared: Array) -> tuple[Array, Array]:
    moves, count = dot(shared, whitening.root.T), len(whitening.hyper)
    return whitening.hyper.reshape(*[1] * (shared.ndim - 1), count) + moves[..., :count], moves[
        ..., count:
    ]


def shared_terms(whitening: Whitening, shared: Array) -> Shared:
    """For one chain; in NumPy, for any number."""
    spec, (hyper, gauge) = whitening.table.spec, hyper_and_gauge(whitening, shared)
    sites = constrain(hyperpriors := spec.hyperpriors(), hyper)
    *sides, parameter, log_scales = spec.priors(sites, gauge)
    subjects, items = map(GroupPriors.of, sides)
    log_prior = log_hyperprior(hyperpriors, hyper).sum(-1)
    return Shared(subjects, items, parameter, sites.get(skew.SKEW_SITE), log_prior, log_scales)


def pinned_side(plan: Plan) -> int:
    return ITEMS if plan.by_subject and plan.predictor.traits == 1 else SUBJECTS


def statistics(
    plan: Plan, weights: Float[Array, "#coordinate 1 unit"], units: Array
) -> tuple[Float[Array, "statistic chain"], Float[Array, "statistic coordinate chain unit"]]:
    """Where a side lies in the gauge: a shift for each trait, then perhaps each log unit.

    Also their derivatives in the units.
    """
    predictor = plan.predictor
    if not predictor.is_affine:
        return xp.zeros((0, units.shape[1])), xp.zeros((0, *units.shape))
    if pinned_side(plan) == ITEMS:
        intercept, weights = units[predictor.first_intercept], weights[0]
        slope = units[0] if predictor.slopes else xp.ones_like(intercept)
        square = (weights * slope**2).sum(1, keepdims=True)
        shift = (weights * slope * intercept).sum(1, keepdims=True) / square
        if not predictor.slopes:
            return shift.T, (weights * slope)[None, None]
        rates = xp.array([[intercept - 2 * shift * slope, slope], [slope, 0 * slope]])
        rates = at(xp.zeros((2, *units.shape)))[:, :2].set(rates * (weights / square)[None, None])
        return xp.stack([shift, xp.log(square) / 2])[..., 0], rates
    mean, own = (weights * units).sum(2), np.eye(len(units))[..., None, None]
    rates = own * xp.broadcast_to(weights, units.shape)[None]
    # The spread of a few subjects may be near 0, which its logarithm would make a funnel.
    if not predictor.slopes or predictor.dims > 1 or units.shape[2] < FEWEST_SUBJECTS_TO_SCALE:
        return mean, rates
    weighted = weights * (units - mean[..., None])
    variance = (weighted * (units - mean[..., None])).sum(2)
    by_group = np.repeat(np.eye(predictor.groups), predictor.reads, 1) / predictor.reads
    spread_rates = by_group[..., None, None] * (weighted / variance[..., None])[None]
    return xp.concatenate([mean, dot(by_group, xp.log(variance)) / 2]), xp.concatenate(
        [rates, spread_rates]
    )
