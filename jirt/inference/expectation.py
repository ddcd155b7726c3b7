"""Each cell's log-likelihood, averaged over the uncertainty of its logit."""

from typing import NamedTuple, TypeVar

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jirt.data.cells import Cells
from jirt.inference.tiles import Tiles, dot
from jirt.models.base import Model
from jirt.models.gaussians import Gaussian, outer

T = TypeVar("T")

_THIN_BELOW = 300  # answers a row


class Plan(NamedTuple):
    """The static choices for one data set.

    Rows are the side with more parameters, which the posterior eliminates; columns are the other.
    """

    model: Model
    by_subject: bool  # rows are subjects
    thin: bool  # rows have so few answers that their variances shape the posterior

    def orient(self, pair: tuple[T, ...]) -> tuple[T, T]:
        """Turn (subjects, items) into (rows, columns), or back."""
        return (pair[0], pair[1]) if self.by_subject else (pair[1], pair[0])


def parameter_counts(model: Model, cells: Cells) -> tuple[int, int]:
    """How many parameters the subjects have, and how many the items."""
    items, subjects = cells.values.shape
    widths = [free.stop - free.start for free in model._free]
    return subjects * widths[0], items * widths[1]


def make_plan(model: Model, cells: Cells) -> Plan:
    of_subjects, of_items = parameter_counts(model, cells)
    by_subject = of_subjects > of_items
    answers = np.count_nonzero(cells.arrays[-1]) / cells.values.shape[by_subject]
    return Plan(model, by_subject, bool(answers < _THIN_BELOW))


class Expectations(NamedTuple):
    """Derivatives of each cell's expected log-likelihood in its logit's mean m and variance v."""

    residual: Array  # d/dm
    weight: Array  # -d2/dm2, which is also -2 d/dv
    skew: Array  # d2/dm dv
    bend: Array  # d2/dv2


def flat(matrices: Array) -> Array:
    return matrices.reshape(*matrices.shape[:-2], matrices.shape[-2] * matrices.shape[-1])


def expect(plan: Plan, tile: Tiles, rows: Gaussian, columns: Gaussian) -> Expectations:
    """Gauss-Hermite quadrature. Stein's lemma gives the higher derivatives from the first two."""
    family = plan.model._family
    mean = dot(rows.mean, columns.mean.T)
    variance = dot(
        jnp.concatenate([flat(rows.cov), flat(outer(rows.mean))], axis=1),
        jnp.concatenate([flat(columns.second_moment()), flat(columns.cov)], axis=1).T,
    )
    sd = jnp.sqrt(jnp.maximum(variance, 1e-5))

    def add(sums: list[Array], point: tuple[Array, Array]) -> tuple[list[Array], None]:
        node, mass = point
        residual, weight = family.derivatives(family.decode(tile), mean + node * sd)
        terms = residual, weight, node * weight, (node**2 - 1) * weight
        return [total + mass * term for total, term in zip(sums, terms, strict=True)], None

    nodes, masses = np.polynomial.hermite_e.hermegauss(21 if plan.thin else 5)
    points = jnp.asarray(nodes), jnp.asarray(masses / masses.sum())
    sums, _ = lax.scan(add, [jnp.zeros_like(mean)] * 4, points)
    return Expectations(sums[0], sums[1], -sums[2] / (2 * sd), -sums[3] / (4 * sd**2))
