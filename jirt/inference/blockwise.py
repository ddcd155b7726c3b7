"""The posterior where no dense matrix will do: one Gaussian block for each subject and item.

It serves several dimensions; and, with `weak_links`, tables that are sparse or large on both sides.

Most of the dependence between subjects and items is the freedom to shift, stretch and rotate the
traits, which standardising removes from every draw. What remains acts as the residual term of the
Hessian, whose square on average cancels the other side's variance in a unit's curvature. So each
block here is the variational one with the other side taken at its mean, which is wider.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jirt.inference import repeats, weak_links
from jirt.inference.expectation import expect, flat
from jirt.inference.laplace import Draws, Sample, mirrored_noise, noise_by_unit
from jirt.inference.plan import Plan
from jirt.inference.tiling.table import Table
from jirt.inference.tiling.tiles import Tiles, column_sums, dot, row_sums, scan_tiles
from jirt.inference.variational import Centre
from jirt.models.blocking import tile_cells
from jirt.models.gaussians import Gaussian, inverse, inverse_root, outer
from jirt.support.errors import DataError


@partial(jax.jit, static_argnames="plan")
def _roots(plan: Plan, tiles: Tiles, centre: Centre) -> tuple[Array, ...]:
    """For the subjects and the items, a factor R of each one's covariance R R'."""
    rows, columns = plan.orient(centre.units)

    def visit(tile: Tiles, row: Gaussian, _: Array) -> tuple[Array, Array]:
        weight = expect(plan, tile, row, columns).weight
        of_rows = row_sums(tile, weight, flat(outer(columns.mean)))
        return column_sums(tile, weight, flat(outer(row.mean))).T, of_rows

    of_columns, of_rows = scan_tiles(visit, tiles, rows, flat(jnp.zeros_like(columns.cov)))
    roots = []
    for side, curvature in enumerate(plan.orient((of_rows, of_columns))):
        units, free = centre.units[side], plan.model._free[side]
        prior = inverse(centre.expansion.value[:2][side].restrict(free).cov)
        roots.append(
            inverse_root(curvature.reshape(units.cov.shape)[:, free, free] + prior[None]).mT
        )
    return tuple(roots)


@partial(jax.jit, static_argnames="draws")
def _draw_block(
    mean: Array, root: Array, links: Array, numbers: Array, keys: Array, draws: int
) -> Array:
    """Each unit's own noise has the first key; what they share has the second."""
    drawn = mean[..., None] + dot(root, noise_by_unit(keys[0], numbers, mean.shape[1], draws))
    return drawn + dot(links, mirrored_noise(keys[1], links.shape[2:], draws))


def _draw_side(parts: list[np.ndarray], keys: Array, draws: int) -> np.ndarray:
    """A block of units at a time, so that the draws are held only once."""
    count, size = parts[0].shape
    drawn = np.empty((count, size, draws), parts[0].dtype)
    height = min(count, max(4 * tile_cells() // (size * draws), 1))
    for start in range(0, count, height):
        rows = slice(min(start, count - height), start + height)  # One shape is compiled.
        drawn[rows] = _draw_block(*(x[rows] for x in parts), keys, draws)
    return drawn


def sample(plan: Plan, table: Table, centre: Centre, key: Array, draws: int) -> Sample:
    tiles = repeats.attach(plan.model, table.tiles, centre.repeat.mean)
    roots, keys = _roots(plan, tiles, centre), jax.random.split(key, 4)
    links, kind = [x[..., :0] for x in roots], "blockwise"
    if plan.model._dims == 1:
        found = weak_links.find(plan, table, tiles, centre.units, plan.orient(roots))
        links, kind = list(plan.orient(found[:2])), "linked" if found.complete else "loose"
    sides = []
    for side, free in enumerate(plan.model._free):
        mean, *rest = table.get(
            side, (centre.units[side].mean, roots[side], links[side], table.numbers(side))
        )
        sides.append(_draw_side([mean[:, free], *rest], keys[np.array([side, 3])], draws))
    hyper, information = jax.device_get((centre.hyper, centre.information))
    root = np.linalg.cholesky(np.linalg.inv(information.astype(float))[: len(hyper), : len(hyper)])
    noise = root.astype(hyper.dtype) @ np.asarray(mirrored_noise(keys[2], hyper.shape, draws))
    drawn = Draws(sides[0], sides[1], hyper[:, None] + noise)
    if not np.isfinite(table.placement.from_each([part.sum() for part in drawn])).all():
        raise DataError(
            "a subject's or an item's curvature is not positive definite; use fewer `dims`, or "
            "enable float64 with JAX_ENABLE_X64=1."
        )
    return Sample(drawn, 0.0, kind)  # type: ignore[arg-type]
