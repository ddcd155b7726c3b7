"""The few directions in which subjects and items are uncertain together, by subspace iteration.

Where groups share few answers, one group's abilities and its items' difficulties can shift as one,
which no unit's own curvature shows. With the Gauss-Newton Hessian's blocks D for the rows, A for
the columns and B between, those directions are the top singular vectors of ``D^-1/2 B A^-1/2``.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from jirt.inference.plan import Plan
from jirt.inference.tiling.table import Table
from jirt.inference.tiling.tiles import Tiles, column_sums, cross, row_sums, scan_tiles
from jirt.models.gaussians import Gaussian, product

DIRECTIONS = 32

_FEWEST_ROUNDS, _MOST_ROUNDS, _SETTLED = 3, 30, 0.03
_SURELY_FOUND = 0.7  # if even the last direction is tied this tightly, more lie beyond it


class Links(NamedTuple):
    """What each unit moves by for one SD along each direction."""

    rows: Float[Array, "row free direction"]
    columns: Float[Array, "column free direction"]
    complete: bool


@partial(jax.jit, static_argnames="plan")
def _respond(
    plan: Plan, tiles: Tiles, units: tuple[Gaussian, Gaussian], row_cov: Array, moves: Array
) -> tuple[Array, Array]:
    """For moves of the columns: ``B' D^-1 B`` times them, and the rows' response ``D^-1 B``."""
    (rows, columns), family = plan.orient(units), plan.model.likelihood
    row_free, column_free = plan.orient(plan.model._free)
    count, size, directions = moves.shape
    carried = (columns.mean[:, row_free, None, None] * moves[:, None]).reshape(count, -1)

    def visit(tile: Tiles, share: tuple[Array, Array], _: Array) -> tuple[Array, Array]:
        mean, cov = share
        weight = family.derivatives(family.decode(tile), cross(tile, mean, columns.mean))[1]
        pull = row_sums(tile, weight, carried).reshape(len(mean), -1, size, directions)
        lever = mean[:, None, column_free, None]
        response = product(cov, (pull * lever).sum(2))
        return column_sums(
            tile, weight, (response[:, :, None] * lever).reshape(len(mean), -1)
        ), response

    back, response = scan_tiles(visit, tiles, (rows.mean, row_cov), jnp.zeros(carried.shape[::-1]))
    back = back.T.reshape(count, -1, size, directions)
    return (back * columns.mean[:, row_free, None, None]).sum(1), response


def find(
    plan: Plan,
    table: Table,
    tiles: Tiles,
    units: tuple[Gaussian, Gaussian],
    roots: tuple[Array, Array],
) -> Links:
    """`roots` are the rows' and the columns' factors R, for which R R' is each one's covariance."""
    row_cov, root = product(roots[0], roots[0].mT), np.asarray(roots[1], float)
    shape = (*root.shape[:2], min(DIRECTIONS, root.shape[0] * root.shape[1]))
    image, last = np.random.default_rng(0).normal(size=shape).reshape(-1, shape[2]), 0.0
    for number in range(1, _MOST_ROUNDS + 1):
        basis = np.linalg.qr(image)[0]
        moves = root @ basis.reshape(shape)
        back, response = _respond(plan, tiles, units, row_cov, table.placement.copied(moves))
        image = (root.mT @ np.asarray(back, float)).reshape(basis.shape)
        ties, turn = np.linalg.eigh(basis.T @ image)
        ties = ties.clip(1e-6, 1 - 1e-5)
        variance = 1 / (1 - ties)
        # The tightest are the origin and the unit of ability, which standardising removes.
        change = np.abs(np.log(variance / last + 1e-30)[:-2]).max(initial=0) if number > 1 else 1
        if number >= _FEWEST_ROUNDS and change < _SETTLED:
            break
        last = variance
    mixing = turn * np.sqrt(ties * variance)[None]
    return Links(
        -product(response, table.placement.copied(mixing / np.sqrt(ties)[None])),
        table.placement.copied(moves @ mixing),
        bool(ties[0] < _SURELY_FOUND and change < _SETTLED),
    )
