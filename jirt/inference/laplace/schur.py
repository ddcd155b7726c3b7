"""A Gaussian posterior around the variational centre, without ever forming the full Hessian.

The Hessian is block diagonal in rows (D), block diagonal in columns (A) and dense between them
(B). Rows are eliminated tile by tile, which leaves the precision ``S = A - B' D^-1 B`` of the
columns and hyperparameters. Those are drawn first, and then each row given them. Thin rows'
variances are eliminated along with their means: the linear-response correction, without which
intervals are too narrow.
"""

from typing import Any, NamedTuple

import numpy as np

from jirt.arrays import Array, Float, as_float, jit, kernel, linalg, loops, random, trees, xp
from jirt.arrays.backend import float_type, in_jax
from jirt.arrays.functions import at, dot, tensordot
from jirt.arrays.random import Key
from jirt.inference.laplace.draws import Centre, Draws, Sample, mirrored, noise_by_unit
from jirt.inference.laplace.hessian_blocks import (
    PriorTerms,
    moments,
    prior_blocks,
    tile_blocks,
    variance_rates,
)
from jirt.inference.plan import Plan
from jirt.inference.tiling.tiles import Tiles, scan_tiles
from jirt.models.blocking import tile_cells
from jirt.models.gaussians import Gaussian, apply, cholesky, inverse, inverse_root, product
from jirt.models.populations import Units
from jirt.models.spec import parameter_of

_STRIPS, _THINNEST_STRIP = 4, 384
_MOST_HELD = 7 * 10**7  # numbers of the eliminated rows, which are otherwise worked out twice


class Eliminated(NamedTuple):
    root: Float[Array, "row local local"]  # W, where W' W is the inverse of a row's block of D
    whitened: Float[Array, "row local kept+1"]  # W times its blocks of B, and its gradient


class Expansion(NamedTuple):
    """The point about which the objective is expanded. Pairs are (subjects, items)."""

    gaussians: tuple[Gaussian, ...]
    units: tuple[Units, Units]
    priors: list[PriorTerms]
    parameter: Array | None

    def eliminated(
        self, plan: Plan, tile: Tiles, rows: Gaussian, units: Units
    ) -> tuple[Eliminated, Array]:
        """Also the tile's share of the columns' own blocks."""
        columns, prior = plan.orient(self.gaussians)[1], plan.orient(self.priors)[0]
        parameter = parameter_of(self.parameter, units.group[0])
        blocks = tile_blocks(plan, tile, rows, columns, prior, units, parameter)
        root = inverse_root(blocks.own)
        return Eliminated(
            root, product(as_float(root * units.real[:, None, None]), blocks.between)
        ), blocks.columns


@kernel(static=("plan", "holds"))
def reduce(
    plan: Plan, tiles: Tiles, point: Expansion, hyper_block: Array, holds: bool = False
) -> tuple[Float[Array, "kept kept+1"], Eliminated | None]:
    """Return S, with last the gradient that goes with it; and if it `holds` them, the rows."""
    (rows, (means, _)), (row_units, column_units) = (
        plan.orient(point.gaussians),
        plan.orient(point.units),
    )
    column_prior = plan.orient(point.priors)[1]
    count, free = means.shape
    kept = count * free + len(hyper_block)
    # The sum is symmetric, so a large one is taken in strips that start on the diagonal.
    height = max(-(-(kept + 1) // _STRIPS), _THINNEST_STRIP)
    starts = range(0, kept + 1, height)

    def visit(tile: Tiles, share: tuple, _: Array) -> tuple[tuple[list[Array], Array], Any]:
        eliminated, of_columns = point.eliminated(plan, tile, *share)
        whitened = eliminated.whitened.reshape(-1, kept + 1)
        strips = [dot(whitened[:, x : x + height].T, whitened[:, x:]) for x in starts]
        return (strips, of_columns), eliminated if holds else None

    empty = [xp.zeros((min(height, kept + 1 - x), kept + 1 - x)) for x in starts]
    zeros = empty, xp.zeros((free, free + 1, count))
    (strips, likelihood), held = scan_tiles(visit, tiles, (rows, row_units), zeros)
    upper = xp.vstack([xp.pad(x, [(0, 0), (kept + 1 - x.shape[1], 0)]) for x in strips])
    explained = xp.where(xp.tri(kept + 1, dtype=bool), upper.T, upper)

    own = likelihood[:, :-1] + column_prior.precision[..., None]
    own = (own[:, None] * xp.eye(count)[None, :, None]).reshape(count * free, -1)
    coupling = column_prior.coupling(means, column_units).swapaxes(0, 1)
    coupling = at(coupling)[..., -1].add(likelihood[:, -1]).reshape(count * free, -1)
    return xp.block([[own, coupling], [coupling[:, :-1].T, hyper_block]]) - explained[:-1], held


@jit(static="pinned")
def draw_kept(reduced: Array, real: Array, standard: Array, pinned: int) -> tuple[Array, Array]:
    """From `standard` noise: half of the kept parameters' offsets, and last a Newton step.

    The mean of the first `pinned` parameters is held. It sets the origin of ability (or its unit,
    where columns are items), which standardising removes but a linearised draw would not.
    Those that are not `real` are padding. Also return the Newton step's greatest length in SDs.
    """
    reduced, real = xp.asarray(reduced), xp.asarray(real)
    position = xp.arange(len(reduced))
    direction = (real & (position < pinned)) / xp.sqrt(xp.maximum(real[:pinned].sum(), 1))

    def project(matrix: Array) -> Array:
        return real[:, None] * (matrix - xp.outer(direction, dot(direction, matrix)))

    reduced = project(reduced)
    precision, gradient = project(reduced[:, :-1].T), reduced[:, -1:]
    stiffness = xp.abs(xp.diag(precision)).sum() / real.sum() + 1
    root = linalg.cholesky(
        precision + stiffness * xp.outer(direction, direction) + xp.diag(1.0 - real)
    )
    whitened = xp.concatenate([standard, -linalg.solve_triangular(root, gradient, True)], 1)
    solved = project(linalg.solve_triangular(root.T, whitened, False))
    noise, step = solved[:, :-1], solved[:, -1:]
    length = xp.abs(step[:, 0]) / xp.sqrt((noise**2).mean(1) + 1e-12)
    return solved, length.max()


def around(centre: Array, offsets: Array, draws: int) -> Array:
    """All the draws, from half of their offsets and last the step."""
    return centre[..., None] + offsets[..., -1:] + mirrored(offsets[..., :-1], draws)


def _given_kept(
    plan: Plan,
    rows: Gaussian,
    eliminated: Eliminated,
    offsets: Float[Array, "kept half+1"],
    standard: Float[Array, "row coordinate half"],
    draws: int,
) -> Array:
    """Draw these rows given the kept parameters."""
    # The last entry takes up the gradient.
    drivers, newton = as_float(offsets[:, :-1]), as_float(xp.append(offsets[:, -1], 1))
    (root, whitened), size, half = eliminated, rows.mean.shape[1], standard.shape[2]
    step = -apply(root.mT, tensordot(whitened, newton, 1))
    spread = cholesky(product(root.mT, root)[:, :size, :size])
    # A thin row's spread responds to the kept parameters, as its mean does.
    widening = product(variance_rates(plan, rows), product(inverse(rows.cov), spread)[:, None]) / 2
    spread = spread + (widening * step[:, size:, None, None]).sum(1)
    maps = xp.concatenate([spread[:, None], widening], 1).reshape(len(step), -1, size)

    def drawn(mean: Array, back: Array, maps: Array, whitened: Array, noise: Array) -> Array:
        swing = tensordot(product(back, whitened[..., :-1]), drivers, 1)
        terms = product(maps, noise).reshape(len(mean), -1, size, half)
        # Odd terms change their sign in a mirrored draw, and even ones keep it.
        odd, even = swing[:, :size] + terms[:, 0], mean[..., None]
        for k in range(1, terms.shape[1]):
            even = even + terms[:, k] * swing[:, size + k - 1, None]
        return xp.concatenate([even + odd, even - odd], -1)[..., :draws]

    small = map(as_float, (rows.mean + step[:, :size], -root.mT, maps))
    return loops.in_blocks(
        drawn, max(tile_cells() // (2 * size * draws), 64), *small, whitened, standard
    )


@kernel(static=("plan", "draws"))
def _draw_by_tile(
    plan: Plan, tiles: Tiles, point: Expansion, offsets: Array, standard: Array, draws: int
) -> Array:
    """The same for a table too large for its eliminated rows to be held."""

    def visit(tile: Tiles, share: tuple[Gaussian, Units, Array], _: Array) -> tuple[None, Array]:
        eliminated = point.eliminated(plan, tile, *share[:2])[0]
        return None, _given_kept(plan, share[0], eliminated, offsets, share[2], draws)

    by_row = plan.orient(point.gaussians)[0], plan.orient(point.units)[0], standard
    return scan_tiles(visit, tiles, by_row, None)[1]


def sample(centre: Centre, key: Key, draws: int) -> Sample | None:
    """Draw around the centre; None where the Hessian is not positive definite."""
    _, plan, table, (spec, tiles, units, _), state = centre
    sums = moments(state.units, units, state.priors, state.effects)
    priors, hyper_block = prior_blocks(spec, state.step, sums)
    point = Expansion(state.units, units, priors, state.priors.parameter)
    (row_side, column_side), hyper = plan.sides, np.asarray(state.step.hyper)
    columns = table.host_real()[column_side]
    real = np.append(np.tile(columns, plan.sizes[1]), np.ones(len(hyper), bool))
    pinned = len(columns) if plan.predictor.slopes or not plan.by_subject else 0
    kept_key, row_key = random.split(key)
    standard = noise_by_unit(kept_key, range(real.sum()), 1, draws)[real.cumsum() - 1, 0]
    local = plan.sizes[0] * (3 + plan.sizes[0]) // 2 if plan.thin else plan.sizes[0]
    holds = table.room[row_side] * local * len(real) <= _MOST_HELD and not in_jax()
    reduced, held = reduce(plan, tiles, point, hyper_block, holds)
    offsets, step = draw_kept(reduced, real, standard, pinned)
    if not np.isfinite(step):
        return None
    noise = noise_by_unit(row_key, table.numbers(row_side), plan.sizes[0], draws)
    if held is None:
        placed = table.put(row_side, noise)
        of_rows = table.get(row_side, _draw_by_tile(plan, tiles, point, offsets, placed, draws))
    else:
        rows, held = table.get(row_side, (state.units[row_side], held))
        of_rows = _given_kept(plan, rows, held, offsets, noise, draws)
    offsets, ends = np.asarray(offsets, float_type()), len(real) - len(hyper)
    moves = offsets[:ends].reshape(plan.sizes[1], len(columns), -1).swapaxes(0, 1)[columns]
    means = table.get(column_side, state.units[column_side].mean).astype(offsets.dtype)
    sides = plan.orient((of_rows, around(means, moves, draws)))
    found = Draws(*sides, around(hyper, offsets[ends:], draws))
    is_finite = np.isfinite(table.placement.total([x.sum() for x in trees.leaves(found)])).all()
    return Sample(found, "variational", float(step)) if is_finite else None
