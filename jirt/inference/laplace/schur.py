"""A Gaussian posterior around the variational centre, without ever forming the full Hessian.

The Hessian is block diagonal in rows (D), block diagonal in columns (A) and dense between them
(B). Rows are eliminated tile by tile, which leaves the precision ``S = A - B' D^-1 B`` of the
columns and hyperparameters. Those are drawn first, and then each row given them. Thin rows'
variances are eliminated along with their means: the linear-response correction, without which
intervals are too narrow.
"""

from typing import NamedTuple

import numpy as np

from jirt.arrays import Array, Float, as_float, jit, kernel, linalg, random, xp
from jirt.arrays.backend import float_type
from jirt.arrays.functions import at, dot
from jirt.arrays.random import Key
from jirt.inference.laplace.draws import Centre, Draws, Sample, mirrored, noise_by_unit
from jirt.inference.laplace.hessian_blocks import (
    Blocks,
    PriorTerms,
    moments,
    prior_blocks,
    tile_blocks,
    variance_rates,
)
from jirt.inference.plan import Plan
from jirt.inference.tiling.tiles import Tiles, scan_tiles
from jirt.models.gaussians import Gaussian, cholesky, inverse, inverse_root, product
from jirt.models.populations import Units
from jirt.models.spec import parameter_of

_STRIPS, _THINNEST_STRIP = 4, 384


class Expansion(NamedTuple):
    """The point about which the objective is expanded. Pairs are (subjects, items)."""

    gaussians: tuple[Gaussian, ...]
    units: tuple[Units, Units]
    priors: list[PriorTerms]
    parameter: Array | None

    def blocks(self, plan: Plan, tile: Tiles, rows: Gaussian, units: Units) -> Blocks:
        columns, prior = plan.orient(self.gaussians)[1], plan.orient(self.priors)[0]
        parameter = parameter_of(self.parameter, units.group[0])
        return tile_blocks(plan, tile, rows, columns, prior, units, parameter)


@kernel(static="plan")
def reduce(
    plan: Plan, tiles: Tiles, point: Expansion, hyper_block: Array
) -> Float[Array, "kept kept+1"]:
    """Eliminate the rows. Return S, and last the gradient that goes with it."""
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

    def visit(tile: Tiles, share: tuple, _: Array) -> tuple[tuple[list[Array], Array], None]:
        blocks = point.blocks(plan, tile, *share)
        root = as_float(inverse_root(blocks.own) * share[1].real[:, None, None])
        whitened = product(root, blocks.between).reshape(-1, kept + 1)
        strips = [dot(whitened[:, x : x + height].T, whitened[:, x:]) for x in starts]
        return (strips, blocks.columns), None

    empty = [xp.zeros((min(height, kept + 1 - x), kept + 1 - x)) for x in starts]
    zeros = empty, xp.zeros((free, free + 1, count))
    (strips, likelihood), _ = scan_tiles(visit, tiles, (rows, row_units), zeros)
    upper = xp.vstack([xp.pad(x, [(0, 0), (kept + 1 - x.shape[1], 0)]) for x in strips])
    explained = xp.where(xp.tri(kept + 1, dtype=bool), upper.T, upper)

    own = likelihood[:, :-1] + column_prior.precision[..., None]
    own = (own[:, None] * xp.eye(count)[None, :, None]).reshape(count * free, -1)
    coupling = column_prior.coupling(means, column_units).swapaxes(0, 1)
    coupling = at(coupling)[..., -1].add(likelihood[:, -1]).reshape(count * free, -1)
    return xp.block([[own, coupling], [coupling[:, :-1].T, hyper_block]]) - explained[:-1]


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
    stiffness = xp.abs(xp.diag(precision)).mean() + 1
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


@kernel(static=("plan", "draws"))
def _draw_rows(
    plan: Plan,
    tiles: Tiles,
    point: Expansion,
    offsets: Float[Array, "kept half+1"],
    standard: Float[Array, "row coordinate half"],
    draws: int,
) -> Array:
    """Draw every row given the kept parameters."""
    # The last row takes up the gradient.
    drivers = as_float(at(xp.pad(offsets, [(0, 1), (0, 0)]))[-1, -1].set(1))

    def visit(tile: Tiles, share: tuple[Gaussian, Units, Array], _: Array) -> tuple[None, Array]:
        row, units, noise = share
        blocks, size = point.blocks(plan, tile, row, units), row.mean.shape[1]
        root = inverse_root(blocks.own)
        local_cov = product(root.mT, root)
        gain = product(as_float(-local_cov), blocks.between)
        response = dot(gain.reshape(-1, len(drivers)), drivers).reshape(*gain.shape[:2], -1)
        swing, step = response[..., :-1], response[..., -1:]
        noise = product(as_float(cholesky(local_cov[:, :size, :size])), noise)
        # Odd terms change their sign in a mirrored draw, and even ones keep it.
        odd, even = swing[:, :size] + noise, as_float(row.mean[..., None]) + step[:, :size]
        if plan.thin:  # A thin row's spread responds to the kept parameters, as its mean does.
            rates = as_float(product(variance_rates(plan, row), inverse(row.cov)[:, None]) / 2)
            widening = product(rates, noise[:, None])
            odd = odd + (widening * step[:, size:, None]).sum(1)
            even = even + (widening * swing[:, size:, None]).sum(1)
        return None, xp.concatenate([even + odd, even - odd], -1)[..., :draws]

    by_row = plan.orient(point.gaussians)[0], plan.orient(point.units)[0], standard
    return scan_tiles(visit, tiles, by_row, None)[1]


def sample(centre: Centre, key: Key, draws: int) -> Sample | None:
    """Draw around the centre; None where the Hessian is not positive definite."""
    _, plan, table, (spec, tiles, units), state = centre
    priors, hyper_block = prior_blocks(spec, state.step, moments(state.units, units, state.priors))
    point = Expansion(state.units, units, priors, state.priors.parameter)
    (row_side, column_side), hyper = plan.sides, np.asarray(state.step.hyper)
    columns = table.host_real()[column_side]
    real = np.append(np.tile(columns, plan.sizes[1]), np.ones(len(hyper), bool))
    pinned = len(columns) if plan.predictor.slopes or not plan.by_subject else 0
    kept_key, row_key = random.split(key)
    standard = noise_by_unit(kept_key, range(real.sum()), 1, draws)[real.cumsum() - 1, 0]
    offsets, step = draw_kept(reduce(plan, tiles, point, hyper_block), real, standard, pinned)
    if not np.isfinite(step):
        return None
    noise = noise_by_unit(row_key, table.numbers(row_side), plan.sizes[0], draws)
    of_rows = _draw_rows(plan, tiles, point, offsets, table.put(row_side, noise), draws)
    offsets, ends = np.asarray(offsets, float_type()), len(real) - len(hyper)
    moves = offsets[:ends].reshape(plan.sizes[1], len(columns), -1).swapaxes(0, 1)[columns]
    means = table.get(column_side, state.units[column_side].mean).astype(offsets.dtype)
    sides = plan.orient((table.get(row_side, of_rows), around(means, moves, draws)))
    found = Draws(*sides, around(hyper, offsets[ends:], draws))
    is_finite = np.isfinite(table.placement.total([part.sum() for part in found])).all()
    return Sample(found, "variational", float(step)) if is_finite else None
