"""A Gaussian posterior around the variational centre, without ever forming the full Hessian.

The Hessian is block diagonal in rows (D), block diagonal in columns (A) and dense between them
(B). Rows are eliminated tile by tile, which leaves the precision ``S = A - B' D^-1 B`` of the
columns and hyperparameters. Those are drawn first, and then each row given them. Thin rows'
variances are eliminated along with their means: the linear-response correction, without which
intervals are too narrow.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import solve_triangular
from jax.typing import ArrayLike
from jaxtyping import Float

from jirt.inference.laplace.draws import Centre, Draws, Sample, noise_by_unit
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
from jirt.models.gaussians import Gaussian, cholesky, dot, inverse, inverse_root, product
from jirt.models.joint_density import parameter_of
from jirt.models.populations import Units
from jirt.models.predictors import ITEMS, SUBJECTS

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


@partial(jax.jit, static_argnames="plan")
def reduce(
    plan: Plan, tiles: Tiles, at: Expansion, hyper_block: Array
) -> Float[Array, "kept kept+1"]:
    """Eliminate the rows. Return S, and last the gradient that goes with it."""
    (rows, (means, _)), (row_units, column_units) = plan.orient(at.gaussians), plan.orient(at.units)
    column_prior = plan.orient(at.priors)[1]
    count, free = means.shape
    kept = count * free + len(hyper_block)
    # The sum is symmetric, so a large one is taken in strips that start on the diagonal.
    height = max(-(-(kept + 1) // _STRIPS), _THINNEST_STRIP)
    starts = range(0, kept + 1, height)

    def visit(tile: Tiles, share: tuple, _: Array) -> tuple[tuple[list[Array], Array], None]:
        blocks = at.blocks(plan, tile, *share)
        root = inverse_root(blocks.own) * share[1].real[:, None, None]
        whitened = product(root, blocks.between).reshape(-1, kept + 1)
        strips = [dot(whitened[:, x : x + height].T, whitened[:, x:]) for x in starts]
        return (strips, blocks.columns), None

    empty = [jnp.zeros((min(height, kept + 1 - x), kept + 1 - x)) for x in starts]
    zeros = empty, jnp.zeros((free, free + 1, count))
    (strips, likelihood), _ = scan_tiles(visit, tiles, (rows, row_units), zeros)
    upper = jnp.vstack([jnp.pad(x, [(0, 0), (kept + 1 - x.shape[1], 0)]) for x in strips])
    explained = jnp.where(jnp.tri(kept + 1, dtype=bool), upper.T, upper)

    own = likelihood[:, :-1] + column_prior.precision[..., None]
    own = (own[:, None] * jnp.eye(count)[None, :, None]).reshape(count * free, -1)
    coupling = column_prior.coupling(means, column_units).swapaxes(0, 1)
    coupling = coupling.at[..., -1].add(likelihood[:, -1]).reshape(count * free, -1)
    return jnp.block([[own, coupling], [coupling[:, :-1].T, hyper_block]]) - explained[:-1]


@partial(jax.jit, static_argnames=("pinned", "draws"))
def draw_kept(
    reduced: ArrayLike,
    real: ArrayLike,
    key: Array,
    pinned: int,
    draws: int,
) -> tuple[Array, Array]:
    """Draw the kept parameters' offsets from the centre, one Newton step included.

    The mean of the first `pinned` parameters is held. It sets the origin of ability (or its unit,
    where columns are items), which standardising removes but a linearised draw would not.
    Those that are not `real` are padding. Also return the Newton step's greatest length in SDs.
    """
    reduced, real = jnp.asarray(reduced), jnp.asarray(real)
    position = jnp.arange(len(reduced))
    direction = (real & (position < pinned)) / jnp.sqrt(jnp.maximum(real[:pinned].sum(), 1))

    def project(matrix: Array) -> Array:
        return real[:, None] * (matrix - jnp.outer(direction, dot(direction, matrix)))

    reduced = project(reduced)
    precision, gradient = project(reduced[:, :-1].T), reduced[:, -1:]
    stiffness = jnp.abs(jnp.diag(precision)).mean() + 1
    root = jnp.linalg.cholesky(
        precision + stiffness * jnp.outer(direction, direction) + jnp.diag(1.0 - real)
    )
    standard = noise_by_unit(key, real.cumsum(), 1, draws)[:, 0]
    whitened = jnp.concatenate([standard, -solve_triangular(root, gradient, lower=True)], 1)
    solved = project(solve_triangular(root, whitened, lower=True, trans="T"))
    noise, step = solved[:, :-1], solved[:, -1:]
    length = jnp.abs(step[:, 0]) / jnp.sqrt((noise**2).mean(1) + 1e-12)
    return noise + step, length.max()


@partial(jax.jit, static_argnames="plan")
def _draw_units(
    plan: Plan,
    tiles: Tiles,
    numbers: Array,
    at: Expansion,
    offsets: Float[Array, "kept draw"],
    key: Array,
) -> tuple[Array, Array]:
    """Draw every row given the kept parameters. Return subjects and items."""
    rows, (means, _) = plan.orient(at.gaussians)
    draws = offsets.shape[1]
    # Draws are mirrored about one point, so half of them and that point give the rest.
    half = (draws + 1) // 2
    middle = (offsets[:, :1] + offsets[:, half : half + 1]) / 2
    drivers = jnp.concatenate([offsets[:, :half] - middle, middle], 1)
    drivers = jnp.pad(drivers, [(0, 1), (0, 0)]).at[-1, -1].set(1)  # This takes up the gradient.

    def visit(tile: Tiles, share: tuple[Gaussian, Units, Array], _: Array) -> tuple[None, Array]:
        row, units, own = share
        blocks = at.blocks(plan, tile, row, units)
        root = inverse_root(blocks.own)
        local_cov = product(root.mT, root)
        response = -dot(product(local_cov, blocks.between), drivers)
        swing = response[..., :-1]
        response = response[..., -1:] + jnp.concatenate([swing, -swing], -1)[..., :draws]
        mean, cov = row
        size = mean.shape[1]
        noise = noise_by_unit(key, own, size, draws)
        noise = product(cholesky(local_cov[:, :size, :size]), noise)
        # A thin row's spread responds to the kept parameters, as its mean does.
        widening = product(variance_rates(plan, row), inverse(cov)[:, None]) / 2
        noise += (product(widening, noise[:, None]) * response[:, size:, None]).sum(1)
        return None, mean[..., None] + response[:, :size] + noise

    _, row_draws = scan_tiles(visit, tiles, (rows, plan.orient(at.units)[0], numbers), None)
    column_offsets = offsets[: means.size].reshape(*means.T.shape, draws).swapaxes(0, 1)
    return plan.orient((row_draws, means[..., None] + column_offsets))


def sample(centre: Centre, key: Array, draws: int) -> Sample | None:
    """Draw around the centre; None where the Hessian is not positive definite."""
    _, plan, table, (spec, tiles, units), state = centre
    priors, hyper_block = prior_blocks(spec, state.step, moments(state.units, units, state.priors))
    at = Expansion(state.units, units, priors, state.priors.parameter)
    columns, hyper = plan.orient(table.host_real())[1], np.asarray(state.step.hyper)
    real = np.append(np.tile(columns, plan.sizes[1]), np.ones(len(hyper), bool))
    pinned = len(columns) if plan.predictor.slopes or not plan.by_subject else 0
    kept_key, row_key = jax.random.split(key)
    offsets, step = draw_kept(reduce(plan, tiles, at, hyper_block), real, kept_key, pinned, draws)
    if not np.isfinite(step):
        return None
    drawn = _draw_units(plan, tiles, table.numbers(plan.sides[0]), at, offsets, row_key)
    hyper = hyper[:, None] + np.asarray(offsets)[len(offsets) - len(hyper) :]
    found = Draws(table.get(SUBJECTS, drawn[0]), table.get(ITEMS, drawn[1]), hyper)
    is_finite = np.isfinite(table.placement.total([part.sum() for part in found])).all()
    return Sample(found, "variational", float(step)) if is_finite else None
