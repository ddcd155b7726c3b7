"""The coordinates that NUTS moves in. They change how well it mixes, never what it samples.

Each subject and item is whitened by its block of the Laplace factor, remade from its site and the
current prior. That is the centred form for a unit with many answers and the non-centred form for
one with few, so the hyperparameters mix either way.

What ties all the units together is the origin and unit of ability, along which the likelihood is
flat and the posterior curves. So the units are sampled in a gauge that an added density pins down,
and the map from there to the model's own scale is sampled with the hyperparameters. The pinned
statistics move one for one with that map, so the added density integrates out to a constant.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float

from jirt.data.cells import Cells
from jirt.inference import ability_grid, repeats
from jirt.inference.hyper import Priors, maps_at, priors_at
from jirt.inference.plan import Plan
from jirt.inference.sites import Sites
from jirt.inference.tiling.tiles import dot
from jirt.inference.variational import Centre
from jirt.models.curves import log_odds
from jirt.models.gaussians import Gaussian, cholesky, enlarged, inverse
from jirt.models.hierarchical import ITEMS, SUBJECTS

# Small matrices and vectors as lists, each entry an array over the units. The gradient through
# stacked 2 x 2 matrices cost several times as much as the likelihood's.
Vector = list[Array]
Triangle = list[list[Array]]


class Point(NamedTuple):
    subjects: Float[Array, "free subject"]
    items: Float[Array, "free item"]
    shared: Float[Array, " shared"]  # the hyperparameters, the gauge, and the repeat correlation


class Frame(NamedTuple):
    """The arrays behind the coordinates."""

    cells: tuple[Array, ...]  # subjects by items
    sites: tuple[Sites, Sites]  # with the unit last
    hyper: Array
    shared: Array  # at the centre
    root: Float[Array, "shared shared"]
    weights: Array  # of each unit in the pinned statistics
    pin: Gaussian
    baseline: Array  # each subject's log-likelihood at the centre
    grid: Array  # as long as the grid of abilities, and so empty where they are sampled
    dense: Float[Array, "position position"] | None  # whitens what is left, where that is small

    def shapes(self) -> list[tuple[int, ...]]:
        subjects, items = (sites.shift.shape for sites in self.sites)
        return [subjects, items, self.shared.shape]

    def size(self) -> int:
        return sum(int(np.prod(shape)) for shape in self.shapes())

    def point(self, position: Float[Array, " position"]) -> Point:
        position = position if self.dense is None else dot(self.dense, position)
        ends = np.cumsum([np.prod(shape, dtype=int) for shape in self.shapes()])
        return Point(*map(jnp.reshape, jnp.split(position, ends[:-1]), self.shapes()))


def _pins_items(plan: Plan) -> bool:
    return plan.by_subject and plan.model._dims == 1


def _statistics(plan: Plan, weights: Array, subjects: Vector, items: Vector) -> Array:
    """Where the units lie in the gauge: a shift for each dimension, then perhaps a log stretch."""
    model = plan.model
    if not model._affine:
        return jnp.zeros(0)
    if _pins_items(plan):
        slope, intercept = items[:2] if model._free_slopes else (jnp.ones_like(weights), items[0])
        square = dot(weights, slope**2)
        found = [dot(weights, slope * intercept) / square, jnp.log(square) / 2]
    else:
        found = [dot(weights, trait) for trait in subjects]
        found.append(jnp.log(dot(weights, (subjects[0] - found[0]) ** 2)) / 2)
    # The spread of a few subjects may be near 0, which its logarithm would make a funnel.
    stretches = model._free_slopes and (
        _pins_items(plan) or (model._dims == 1 and model._rescales(len(weights)))
    )
    return jnp.stack(found[: model._dims + stretches])


def _log_likelihood(
    plan: Plan, cells: tuple[Array, ...], units: list[Vector], repeat: Array
) -> Array:
    """By subject."""
    from jirt.models.likelihood import log_density

    model = plan.model
    correlation = repeats.constrain(model, repeat)[0]
    counts = model.likelihood.decode(cells)._replace(correlation=correlation)
    values = model._decode(SUBJECTS, units[0]) | model._decode(ITEMS, units[1])
    density = log_density(model.likelihood, counts, log_odds(values))
    return dot(density, jnp.ones(density.shape[1]))


@partial(jax.jit, static_argnames=("plan", "grid"))
def _make_frame(plan: Plan, cells: tuple[Array, ...], centre: Centre, grid: int) -> Frame:
    units = list(map(Gaussian.restrict, centre.units, plan.model._free))
    means = [list(side.mean.T) for side in units]
    side = int(_pins_items(plan))
    weights = 1 / units[side].cov[:, side * plan.model._free_slopes, side * plan.model._free_slopes]
    weights /= weights.sum()

    # The pin is as wide as the statistics would be if the units were independent.
    statistics = partial(_statistics, plan, weights)
    rates = jnp.array(jax.jacrev(statistics, side)(*means))
    variance = jnp.einsum("asu,uab,bsu->s", rates, units[side].cov, rates, precision="highest")
    pin = Gaussian(statistics(*means), jnp.diag(variance))

    size = len(centre.hyper) + len(variance)
    root = jnp.linalg.cholesky(jnp.linalg.inv(centre.information[:size, :size]))
    return Frame(
        cells,
        (
            Sites(*(x[: 0 if grid else None].T for x in centre.sites[0])),
            Sites(*(x.T for x in centre.sites[1])),
        ),
        centre.hyper,
        jnp.concatenate([centre.hyper, jnp.zeros(len(variance)), centre.repeat.mean]),
        jax.scipy.linalg.block_diag(root, jnp.diag(centre.repeat.sd)),
        weights,
        pin,
        _log_likelihood(plan, cells, means, centre.repeat.mean),
        jnp.zeros(grid),
        None,
    )


def make_frame(plan: Plan, cells: Cells, centre: Centre) -> Frame:
    grid = ability_grid.size(plan, centre)
    frame = _make_frame(plan, tuple(jnp.asarray(x.T) for x in cells.arrays), centre, grid)
    if not grid:
        return frame
    curvature = np.asarray(_secants(plan, frame), float)
    sizes, axes = np.linalg.eigh((curvature + curvature.T) / 2)
    return frame._replace(
        dense=jnp.asarray(axes / np.sqrt(np.maximum(np.abs(sizes), 0.02)) @ axes.T)
    )


@partial(jax.jit, static_argnames="plan")
def _secants(plan: Plan, frame: Frame) -> Float[Array, "position position"]:
    """The Hessian at the centre, by differences over half an SD."""
    steps = jnp.eye(frame.size()) / 4
    slopes = lax.map(jax.grad(partial(potential, plan, frame)), jnp.concatenate([steps, -steps]))
    return 2 * jnp.subtract(*jnp.split(slopes, 2))


def _split(frame: Frame, shared: Array) -> list[Array]:
    whitened = frame.shared + dot(frame.root, shared)
    return jnp.split(whitened, np.cumsum([len(frame.hyper), len(frame.pin.mean)]))


def _factors(plan: Plan, frame: Frame, priors: Priors) -> Iterator[tuple[Triangle, Vector]]:
    """For each side, the Cholesky factor R of each unit's precision, and R' times its mean."""
    for sites, prior, free in zip(frame.sites, priors[:2], plan.model._free, strict=True):
        mean, cov = prior.restrict(free)
        precision = inverse(cov)
        shift = dot(precision, mean)
        root: Triangle = []
        origin: Vector = []
        for i in range(len(mean)):
            root.append([])
            for j in range(i + 1):
                entry = sites.precision[i, j] + precision[i, j]
                entry -= sum(root[i][k] * root[j][k] for k in range(j))
                root[i].append(jnp.sqrt(entry) if i == j else entry / root[j][j])
            known = sum(root[i][k] * origin[k] for k in range(i))
            origin.append((sites.shift[i] + shift[i] - known) / root[i][i])
        yield root, origin


def _units(plan: Plan, frame: Frame, priors: Priors, position: Point) -> tuple[list[Vector], Array]:
    """The units' coordinates in the pinned gauge, and the log determinant of the map to them."""
    sides, log_volume = [], jnp.zeros(())
    for (root, origin), side in zip(_factors(plan, frame, priors), position[:2], strict=True):
        rows: dict[int, Array] = {}
        for i in reversed(range(len(root))):
            known = sum(root[k][i] * row for k, row in rows.items())
            rows[i] = (side[i] + origin[i] - known) / root[i][i]
        log_volume -= sum(jnp.log(root[i][i]) for i in rows).sum()  # type: ignore[union-attr]
        sides.append([rows[i] for i in range(len(root))])
    return sides, log_volume


def _log_prior(prior: Gaussian, unit: Vector) -> Array:
    root, total = cholesky(prior.cov), jnp.zeros(())
    surprises: Vector = []
    for i, row in enumerate(unit):
        known = prior.mean[i] + sum(root[i, k] * z for k, z in enumerate(surprises))
        surprises.append((row - known) / root[i, i])
        total -= (surprises[i] ** 2 / 2 + jnp.log(root[i, i])).sum()
    return total


def _on_grid(plan: Plan, frame: Frame, priors: Priors, items: Vector) -> Array:
    model = plan.model
    cells, values = model.likelihood.decode(frame.cells), model._decode(ITEMS, items)
    return ability_grid.log_joint(model, cells, values, priors.subjects, len(frame.grid))


def potential(plan: Plan, frame: Frame, flat: Array) -> Array:
    """Minus the log density at a position, up to a constant."""
    model, position = plan.model, frame.point(flat)
    hyper, gauge, repeat = _split(frame, position.shared)
    priors = priors_at(model, hyper, gauge)
    units, total = _units(plan, frame, priors, position)
    total += priors.log_density + repeats.constrain(model, repeat)[1]
    for prior, free, unit in zip(priors[:2], model._free, units, strict=True):
        total += _log_prior(prior.restrict(free), unit)
    astray = _statistics(plan, frame.weights, *units) - frame.pin.mean
    total -= (astray**2 / jnp.diag(frame.pin.cov)).sum() / 2
    if len(frame.grid):
        likelihood = jax.nn.logsumexp(_on_grid(plan, frame, priors, units[1]), axis=1)
    else:
        likelihood = _log_likelihood(plan, frame.cells, units, repeat)
    # The baseline keeps the sum small enough for float32 to see a step's change of energy.
    return -total - (likelihood - frame.baseline).sum()


def decode(plan: Plan, frame: Frame, flat: Array, key: Array) -> Point:
    """The free coordinates on the model's own scale; then the hyperparameters and the repeat's."""
    model, position = plan.model, frame.point(flat)
    hyper, gauge, repeat = _split(frame, position.shared)
    priors = priors_at(model, hyper, gauge)
    units, _ = _units(plan, frame, priors, position)
    if len(frame.grid):
        units[0] = [
            ability_grid.draw(_on_grid(plan, frame, priors, units[1]), priors.subjects, key)
        ]
    sides = []
    for unit, matrix, free in zip(units, maps_at(model, gauge), model._free, strict=True):
        matrix = enlarged(matrix, max(len(matrix), free.stop))
        around = [(free.start, len(matrix) - free.stop), (0, 0)]
        sides.append(dot(matrix[free], jnp.pad(jnp.stack(unit), around, constant_values=1)))
    return Point(sides[0], sides[1], jnp.concatenate([hyper, repeat]))
