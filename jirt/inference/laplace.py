"""A Gaussian posterior around the variational centre, without ever forming the full Hessian.

The Hessian is block diagonal in rows (D), block diagonal in columns (A) and dense between them
(B). Rows are eliminated tile by tile, which leaves the precision ``S = A - B' D^-1 B`` of the
columns and hyperparameters. Those are drawn first, and then each row given them. Thin rows'
variances are eliminated along with their means: the linear-response correction, without which
intervals are too narrow.
"""

from functools import partial
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import solve_triangular
from jax.typing import ArrayLike
from jaxtyping import Float

from jirt.inference import repeats
from jirt.inference.curvature import PriorTerms, moments, prior_blocks, tile_blocks, variance_rates
from jirt.inference.plan import Plan
from jirt.inference.tiling.table import Table
from jirt.inference.tiling.tiles import Tiles, dot, scan_tiles
from jirt.inference.variational import Centre
from jirt.models.gaussians import Gaussian, cholesky, inverse, inverse_root, product
from jirt.models.hierarchical import ITEMS, SUBJECTS
from jirt.support.errors import DataError

_STRIPS, _THINNEST_STRIP = 4, 384


class Draws(NamedTuple):
    """Draws of the free coordinates on the model's own scale, the draw last."""

    subjects: Float[np.ndarray, "subject free draw"]
    items: Float[np.ndarray, "item free draw"]
    hyper: Float[np.ndarray, "hyper draw"]


class Sample(NamedTuple):
    draws: Draws
    step: float  # how far the last Newton step moved the centre, in SDs
    curvature: Literal["variational", "quadrature", "blockwise", "linked", "loose", "gauss-newton"]


@partial(jax.jit, static_argnames="plan")
def reduce(
    plan: Plan,
    tiles: Tiles,
    real: tuple[Array, Array],
    units: tuple[Gaussian, Gaussian],
    priors: tuple[PriorTerms, ...],
    hyper_block: Array,
    exact: Array,
) -> Float[Array, "kept kept+1"]:
    """Eliminate the rows. Return S, and last the gradient that goes with it."""
    rows, columns = plan.orient(units)
    row_prior, column_prior = plan.orient(priors)
    column_free = plan.orient(plan.model._free)[1]
    means = columns.mean[:, column_free]
    count, free = means.shape
    kept = count * free + len(hyper_block)
    # The sum is symmetric, so a large one is taken in strips that start on the diagonal.
    height = max(-(-(kept + 1) // _STRIPS), _THINNEST_STRIP)
    starts = range(0, kept + 1, height)

    def visit(tile: Tiles, share: tuple, inside: Array) -> tuple[tuple[list[Array], Array], None]:
        row, own = share
        blocks = tile_blocks(plan, tile, row, columns, row_prior, exact)
        root = inverse_root(blocks.own) * (own & inside)[:, None, None]
        whitened = product(root, blocks.between).reshape(-1, kept + 1)
        strips = [dot(whitened[:, x : x + height].T, whitened[:, x:]) for x in starts]
        return (strips, blocks.columns), None

    empty = [jnp.zeros((min(height, kept + 1 - x), kept + 1 - x)) for x in starts]
    zeros = empty, jnp.zeros((free, free + 1, count))
    (strips, likelihood), _ = scan_tiles(visit, tiles, (rows, plan.orient(real)[0]), zeros)
    upper = jnp.vstack([jnp.pad(x, [(0, 0), (kept + 1 - x.shape[1], 0)]) for x in strips])
    explained = jnp.where(jnp.tri(kept + 1, dtype=bool), upper.T, upper)

    own = likelihood[:, :-1] + column_prior.precision[..., None]
    own = (own[:, None] * jnp.eye(count)[None, :, None]).reshape(count * free, -1)
    coupling = column_prior.coupling(means).swapaxes(0, 1).at[..., -1].add(likelihood[:, -1])
    coupling = coupling.reshape(count * free, -1)
    if not plan.model._bilinear:
        # Asymptotes are mostly their prior, so the columns' variances must follow its scales too.
        following = product(
            columns.cov[:, None, column_free, column_free], column_prior.precision_rates[None]
        )
        response = jnp.einsum("chab,cgba->hg", following, following, precision="highest") / 2
        hyper_block -= jnp.pad(response, [(0, 0), (0, 1)])
    return jnp.block([[own, coupling], [coupling[:, :-1].T, hyper_block]]) - explained[:-1]


def mirrored_noise(key: Array, shape: tuple[int, ...], draws: int) -> Array:
    """Standard normals in antithetic pairs, so that posterior means hardly depend on the seed."""
    half = jax.random.normal(key, (*shape, (draws + 1) // 2))
    return jnp.concatenate([half, -half], axis=-1)[..., :draws]


def noise_by_unit(
    key: Array, numbers: Array, size: int, draws: int
) -> Float[Array, "unit size draw"]:
    """`mirrored_noise` that depends on each unit's number alone, and so on no tiling."""
    return jax.vmap(lambda x: mirrored_noise(jax.random.fold_in(key, x), (size,), draws))(numbers)


@partial(jax.jit, static_argnames=("pinned", "hypers", "draws"))
def draw_kept(
    reduced: ArrayLike,
    real: ArrayLike,
    exact: ArrayLike,
    key: Array,
    pinned: int,
    hypers: int,
    draws: int,
) -> tuple[Array, Array]:
    """Draw the kept parameters' offsets from the centre, one Newton step included.

    The mean of the first `pinned` parameters is held. It sets the origin of ability (or its unit,
    where columns are items), which standardising removes but a linearised draw would not.
    Those that are not `real` are padding. Also return the Newton step's greatest length in SDs.
    """
    reduced, real, exact = jnp.asarray(reduced), jnp.asarray(real), jnp.asarray(exact)
    size = len(reduced)
    position = jnp.arange(size)
    direction = (real & (position < pinned)) / jnp.sqrt(jnp.maximum(real[:pinned].sum(), 1))
    moving = real & ((position < size - hypers) | (exact > 0))

    def project(matrix: Array) -> Array:
        return moving[:, None] * (matrix - jnp.outer(direction, dot(direction, matrix)))

    reduced = project(reduced)
    precision, gradient = project(reduced[:, :-1].T), reduced[:, -1:]
    stiffness = jnp.abs(jnp.diag(precision)).mean() + 1
    root = jnp.linalg.cholesky(
        precision + stiffness * jnp.outer(direction, direction) + jnp.diag(1.0 - moving)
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
    units: tuple[Gaussian, Gaussian],
    priors: tuple[PriorTerms, ...],
    offsets: Float[Array, "kept draw"],
    exact: Array,
    key: Array,
) -> tuple[Array, Array]:
    """Draw every row given the kept parameters. Return subjects and items."""
    rows, columns = plan.orient(units)
    row_free, column_free = plan.orient(plan.model._free)
    draws = offsets.shape[1]
    # Draws are mirrored about one point, so half of them and that point give the rest.
    half = (draws + 1) // 2
    middle = (offsets[:, :1] + offsets[:, half : half + 1]) / 2
    drivers = jnp.concatenate([offsets[:, :half] - middle, middle], 1)
    drivers = jnp.pad(drivers, [(0, 1), (0, 0)]).at[-1, -1].set(1)  # This takes up the gradient.

    def visit(tile: Tiles, share: tuple[Gaussian, Array], _: Array) -> tuple[None, Array]:
        row, own = share
        blocks = tile_blocks(plan, tile, row, columns, plan.orient(priors)[0], exact)
        root = inverse_root(blocks.own)
        local_cov = product(root.mT, root)
        response = -dot(product(local_cov, blocks.between), drivers)
        swing = response[..., :-1]
        response = response[..., -1:] + jnp.concatenate([swing, -swing], -1)[..., :draws]
        mean, cov = row.restrict(row_free)
        size = mean.shape[1]
        noise = noise_by_unit(key, own, size, draws)
        noise = product(cholesky(local_cov[:, :size, :size]), noise)
        # A thin row's spread responds to the kept parameters, as its mean does.
        widening = product(variance_rates(plan, row), inverse(cov)[:, None]) / 2
        noise += (product(widening, noise[:, None]) * response[:, size:, None]).sum(1)
        return None, mean[..., None] + response[:, :size] + noise

    _, row_draws = scan_tiles(visit, tiles, (rows, numbers), None)
    means = columns.mean[:, column_free]
    column_offsets = offsets[: means.size].reshape(*means.T.shape, draws).swapaxes(0, 1)
    return plan.orient((row_draws, means[..., None] + column_offsets))


def sample(plan: Plan, table: Table, centre: Centre, key: Array, draws: int) -> Sample:
    """Draw around the centre.

    Where the exact Hessian is not positive definite, the Gauss-Newton one stands in, with the
    hyperparameters held.
    """
    model, units = plan.model, centre.units
    priors, hyper_block = prior_blocks(
        model, moments(model, units, table.real, centre.expansion), centre.expansion
    )
    pinned = len(plan.orient(units)[1].mean) if model._free_slopes or not plan.by_subject else 0
    kept_key, row_key = jax.random.split(key)
    hypers, tiles = len(centre.hyper), repeats.attach(model, table.tiles, centre.repeat.mean)
    real = np.append(np.tile(plan.orient(table.host_real())[1], plan.sizes[1]), [True] * hypers)
    numbers = table.numbers(plan.orient((SUBJECTS, ITEMS))[0])
    for exact in (np.float32(1), np.float32(0)):
        reduced = reduce(plan, tiles, table.real, units, priors, hyper_block, exact)
        # With Fisher's curvature, the centre is not quite this gradient's 0.
        if not model._bilinear:
            reduced = reduced.at[:, -1].set(0)
        offsets, step = draw_kept(
            reduced, real.astype(bool), exact, kept_key, pinned, hypers, draws
        )
        if np.isfinite(step):
            drawn = _draw_units(plan, tiles, numbers, units, priors, offsets, exact, row_key)
            hyper = np.asarray(centre.hyper)[:, None] + np.asarray(offsets)[len(offsets) - hypers :]
            result = Draws(table.get(SUBJECTS, drawn[0]), table.get(ITEMS, drawn[1]), hyper)
            if np.isfinite(table.placement.from_each([part.sum() for part in result])).all():
                return Sample(result, float(step), "variational" if exact else "gauss-newton")
    raise DataError(
        "the posterior has no usable curvature: its Hessian is not positive definite, even in the "
        "Gauss-Newton form. Try model '1pl', or enable float64 with JAX_ENABLE_X64=1."
    )
