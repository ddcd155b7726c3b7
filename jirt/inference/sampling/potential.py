"""Minus the log density of `numpyro_model` in the coordinates of `whitening`, and its gradient.

A unit with noise z, factor F and prior ``Normal(m, P^-1)`` is at ``x = W' (W (shift + P m) + z)``,
where ``W' W = (F + P)^-1`` and W is lower triangular. Let g be the log density's gradient in x, and
``a = W g``, ``v = W' a``, ``d = x - m``. Then its gradients are::

    in z   a
    in m   P (d + v)
    in P   v (W' z - d)' - d d' / 2 - W' (tril(z a') + I / 2) W

where ``tril`` halves the diagonal (Murray, 2016). Only the last stretch, from m and P to the few
hyperparameters, is left to `jirt.arrays.derivatives`.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from jirt.arrays import Array, Float, as_float, loops, random, trees, xp
from jirt.arrays.backend import jax
from jirt.arrays.derivatives import jvp, vjp
from jirt.arrays.functions import at, dot, logsumexp, one_hot, short_sum, softmax
from jirt.arrays.random import Key
from jirt.inference.plan import Plan
from jirt.inference.sampling import ability_grid
from jirt.inference.sampling.table_density import DenseTable
from jirt.inference.sampling.whitening import (
    GroupPriors,
    Point,
    Shared,
    Whitening,
    hyper_and_gauge,
    pinned_side,
    shared_terms,
    statistics,
)
from jirt.inference.variational.unit_update import Factors
from jirt.likelihoods.binomial import Binomial, Counts
from jirt.models import skew
from jirt.models.gaussians import apply, inverse_root_by_last
from jirt.models.populations import Units
from jirt.models.predictors import ITEMS, SUBJECTS


def _times(matrix: Array, vector: Array) -> Array:
    return short_sum(matrix * vector[None], 1)


def _design(units: Units, groups: int) -> tuple[Array, Array]:
    """By unit: its covariates in its group's place, and that group as a row of 0 and 1."""
    if groups == 1:
        return units.covariates, units.covariates[:, :1]
    member = one_hot(units.group, groups)
    return (member[..., None] * units.covariates[:, None]).reshape(len(member), -1), member


def _direction(prior: GroupPriors, member: Array) -> Float[Array, "coordinate chain #unit"]:
    """In which a fitted value moves a unit's prior mean."""
    by_group = prior.coefficients[:, :, -1].transpose(2, 0, 1)
    return by_group if member.shape[1] == 1 else dot(by_group, member.T)


class _Side(NamedTuple):
    """The subjects or the items, in the pinned gauge."""

    units: Units
    prior: GroupPriors
    precision: Array
    root: Array
    noise: Array
    values: Array
    offset: Array  # from the prior mean
    change: Float[Array, "chain unit"] | None  # of any fitted values, from the centre's

    @classmethod
    def of(
        cls, factors: Factors, units: Units, prior: GroupPriors, noise: Array, fitted: Array | None
    ) -> "_Side":
        chains, groups, _, size = prior.coefficients.shape
        design, member = _design(units, groups)
        mean = dot(prior.coefficients.reshape(chains, -1, size).transpose(2, 0, 1), design.T)
        change = None if fitted is None else fitted - units.covariates[None, :, -1]
        if change is not None:
            mean = mean + _direction(prior, member) * change[None]
        precision = prior.precision.transpose(2, 3, 0, 1)
        precision = precision if groups == 1 else dot(precision, member.T)
        root = inverse_root_by_last(factors.precision + precision)
        white = _times(root, factors.shift + _times(precision, mean)) + noise
        values = _times(root.swapaxes(0, 1), white)
        return cls(units, prior, precision, root, noise, values, values - mean, change)

    def _skewed(self, skewness: Array, move: Any = 0.0) -> Array:
        return skew.log_density(
            self.offset[0] * xp.sqrt(self.precision[0, 0]) + move, skewness[:, None]
        )

    def log_prior(self, skewness: Array | None) -> Array:
        """By chain, in these coordinates."""
        terms = sum(xp.log(self.root[k, k]) for k in range(len(self.root)))
        if skewness is None:
            terms = terms - short_sum(self.offset * _times(self.precision, self.offset)) / 2
        else:
            terms = terms + self._skewed(skewness)
        counts = _design(self.units, self.prior.log_scale.shape[1])[1].sum(0)
        return xp.sum(terms, 1) - dot(self.prior.log_scale, counts)

    def gradients(
        self, outer: Array, skewness: Array | None
    ) -> tuple[Array, GroupPriors, Any, Any]:
        """In the noise, the prior, the skewness and the fitted values.

        `outer` is that of the other terms, in the values.
        """
        root, offset, back = self.root, self.offset, self.root.swapaxes(0, 1)
        if skewness is None:
            own, by_skewness = -_times(self.precision, offset), None
            by_precision = offset[:, None] * offset[None] / -2
        else:
            rate = jvp(partial(self._skewed, skewness), xp.zeros(()))[1]
            own = (rate * xp.sqrt(self.precision[0, 0]))[None]
            by_precision = (own * offset)[None] / (2 * self.precision)
            by_skewness = jvp(lambda x: self._skewed(x).sum(1), skewness)[1]
        by_noise = _times(root, outer + own)
        response, same = _times(back, by_noise), np.eye(len(root))[..., None, None]
        lower = np.tri(len(root))[..., None, None] - same / 2
        inner = lower * self.noise[:, None] * by_noise[None] + same / 2
        by_precision = by_precision + response[:, None] * (_times(back, self.noise) - offset)[None]
        by_mean = _times(self.precision, response) - own

        chains, groups, covariates, _ = self.prior.coefficients.shape
        design, member = _design(self.units, groups)
        by_precision = by_precision - _matrix_product(back, _matrix_product(inner, root))
        by_coefficients = dot(by_mean, design).transpose(1, 2, 0)
        by_coefficients, by_fitted = by_coefficients.reshape(chains, groups, covariates, -1), None
        if self.change is not None:
            by_direction = dot(by_mean * self.change[None], member).transpose(1, 2, 0)
            by_coefficients = at(by_coefficients)[:, :, -1].add(by_direction)
            by_fitted = short_sum(by_mean * _direction(self.prior, member))
        by_prior = GroupPriors(
            by_coefficients,
            dot(by_precision, member).transpose(2, 3, 0, 1),
            xp.broadcast_to(-member.sum(0)[None], (chains, groups)),
        )
        return by_noise, by_prior, by_skewness, by_fitted


def _matrix_product(left: Array, right: Array) -> Array:
    return sum(left[:, k, None] * right[None, k] for k in range(len(right)))


class _Nodes(NamedTuple):
    """The grid of abilities, which stands in for the subjects."""

    prior: GroupPriors
    standard: Array
    values: Array

    @classmethod
    def of(cls, prior: GroupPriors, standard: Array) -> "_Nodes":
        mean, precision = prior.coefficients[:, 0, 0], prior.precision[:, 0, 0]
        return cls(prior, standard, (mean + standard / xp.sqrt(precision))[None])

    def gradients(self, outer: Array) -> GroupPriors:
        by_mean, by_sd = (
            x.sum(2).reshape(-1, 1, 1, 1) for x in (outer, outer * self.standard[None])
        )
        return GroupPriors(
            by_mean, by_sd * self.prior.precision**-1.5 / -2, 0 * self.prior.log_scale
        )


def _effects(whitening: Whitening, point: Point, shared: Shared) -> Any:
    return whitening.basis and whitening.basis.at(point.effects, shared.log_scales)


def _sides(whitening: Whitening, point: Point, shared: Shared) -> tuple[Any, _Side]:
    basis = whitening.basis
    fitted = basis.fitted(_effects(whitening, point, shared)) if basis else [None, None]
    own = list(zip(whitening.factors, whitening.units, shared, point, fitted, strict=False))
    if whitening.grid is None:
        return _Side.of(*own[SUBJECTS]), _Side.of(*own[ITEMS])
    return _Nodes.of(shared.subjects, whitening.grid.nodes[None]), _Side.of(*own[ITEMS])


def _patterns(whitening: Whitening) -> Counts:
    return Binomial().decode(tuple(x[0, 0] for x in whitening.table.arrays))


def _on_grid(whitening: Whitening, shared: Shared, values: list[Array]) -> Array:
    table, count = whitening.table, values[SUBJECTS].shape[2]
    odds = table.spec.predictor.table(table.sites(values), table.group)[0]
    skewness = xp.zeros(1) if shared.skewness is None else shared.skewness
    return ability_grid.log_joint(
        _patterns(whitening), odds, ability_grid.log_masses(skewness, count)
    )


def _forward(whitening: Whitening, position: Array) -> tuple[Point, Shared, tuple[Any, _Side]]:
    point = whitening.point(position)
    shared = loops.batched(partial(shared_terms, whitening), point.shared)
    return point, shared, _sides(whitening, point, shared)


def potential(plan: Plan, whitening: Whitening, position: Float[Array, "chain position"]) -> Array:
    """Up to a constant."""
    point, shared, sides = _forward(whitening, position)
    values, (mean, variance) = [x.values for x in sides], whitening.pin
    deviation = statistics(plan, whitening.weights, values[pinned_side(plan)])[0] - mean
    density = shared.log_prior + sides[ITEMS].log_prior(None) - (deviation**2 / variance).sum(0) / 2
    if whitening.basis:
        density = density + whitening.basis.log_prior(_effects(whitening, point, shared))
    # The baseline keeps the sums small enough for float32 to see a step's change of energy.
    if whitening.grid is not None:
        found = logsumexp(_on_grid(whitening, shared, values), 1)
        return -density - dot(found - whitening.baseline, whitening.grid.counts)
    found = whitening.table.log_likelihood(values, shared.parameter)
    return (
        -density - sides[SUBJECTS].log_prior(shared.skewness) - (found - whitening.baseline).sum(1)
    )


def gradient(plan: Plan, whitening: Whitening, position: Float[Array, "chain position"]) -> Array:
    """Of `potential`."""
    point, table, grid = whitening.point(position), whitening.table, whitening.grid
    shared, pull_back = vjp(partial(shared_terms, whitening), point.shared)
    sides = _sides(whitening, point, shared)
    values, by_skewness = [x.values for x in sides], None
    if grid is not None:  # That of EM's expectation, in which each node is a subject.
        expected = (
            softmax(_on_grid(whitening, shared, values), 1) * as_float(grid.counts)[None, None]
        )
        arrays = tuple(dot(expected, x)[None] for x in _patterns(whitening)[:2])
        table = DenseTable(table.spec, arrays, table.group)
        if shared.skewness is not None:
            rates = jvp(partial(ability_grid.log_masses, count=len(grid.nodes)), shared.skewness)[1]
            by_skewness = (rates * expected.sum(2)).sum(1)
    outer, by_parameter = table.gradients(values, shared.parameter)
    side, (mean, variance) = pinned_side(plan), whitening.pin
    found, rates = statistics(plan, whitening.weights, values[side])
    outer[side] = outer[side] - short_sum(((found - mean) / variance)[:, None, :, None] * rates)
    by_fitted, by_effects, by_scales = [None, None], None, None
    if grid is None:
        by_subjects, of_subjects, by_skewness, by_fitted[SUBJECTS] = sides[SUBJECTS].gradients(
            outer[SUBJECTS], shared.skewness
        )
    else:
        by_subjects, of_subjects = point.subjects, sides[0].gradients(outer[SUBJECTS])
    by_items, of_items, _, by_fitted[ITEMS] = sides[ITEMS].gradients(outer[ITEMS], None)
    if whitening.basis:
        by_effects, by_scales = whitening.basis.gradients(
            _effects(whitening, point, shared), by_fitted, shared.log_scales.shape[2]
        )
    by_shared = pull_back(
        Shared(of_subjects, of_items, by_parameter, by_skewness, xp.ones(len(position)), by_scales)
    )
    return -whitening.by_position(Point(by_subjects, by_items, by_shared, by_effects))


def decode(plan: Plan, whitening: Whitening, position: Array, uniform: Array) -> Point:
    """By chain: the units on the model's own scale, and the hyperparameters.

    Subjects on a grid are drawn from it, with a `uniform` each.
    """
    point, shared, sides = _forward(whitening, position)
    values, (hyper, gauge) = [x.values for x in sides], hyper_and_gauge(whitening, point.shared)
    if whitening.grid is not None:
        joint = _on_grid(whitening, shared, values)[..., whitening.grid.of_subject]
        values[SUBJECTS] = _Nodes.of(shared.subjects, ability_grid.draw(joint, uniform)).values
    found = []
    for own, units, back in zip(
        values, whitening.units, plan.predictor.gauge_maps(gauge), strict=True
    ):
        linear, offset = (units.own(x.swapaxes(0, 1)).swapaxes(0, 1) for x in back.inverted())
        found.append(as_float(apply(linear, own.transpose(1, 2, 0)) + offset).mT)
    basis = whitening.basis
    effects = basis and dot(_effects(whitening, point, shared).effects, basis.axes.T)
    return Point(found[SUBJECTS], found[ITEMS], hyper, effects)


def for_nuts(plan: Plan, whitening: Whitening, position: Float[Array, " position"]) -> Array:
    """`potential` of one chain, which JAX differentiates by `gradient`."""
    value, slope = (
        x(plan, whitening, jax().lax.stop_gradient(position)[None])[0]
        for x in (potential, gradient)
    )
    return value + dot(slope, position - jax().lax.stop_gradient(position))


def decode_for_nuts(plan: Plan, whitening: Whitening, position: Array, key: Key) -> Point:
    uniform = random.uniform(key, (1, len(whitening.units[SUBJECTS].group)))
    return trees.map(lambda x: x[0], decode(plan, whitening, position[None], uniform))
