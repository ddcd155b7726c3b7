"""Walk a response matrix in blocks of rows, each small enough to stay in cache."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jirt.data.cells import Cells
from jirt.models.blocking import tile_cells

# The stored arrays of `Cells`, each shaped (tile, row, column) and padded with missing rows.
Tiles = tuple[Array, ...]

# An accelerator would otherwise round the factors to about three digits.
dot = partial(jnp.matmul, precision=lax.Precision.HIGHEST)


def make_tiles(cells: Cells, *, by_subject: bool = False, depth: int = 1) -> Tiles:
    """Put the cells on the device, with an item in each row or, `by_subject`, a subject.

    A kernel that holds `depth` numbers for each cell gets smaller tiles.
    """
    arrays = [array.T if by_subject else array for array in cells.arrays]
    rows, columns = arrays[0].shape
    # A narrow row still needs room for its draws, and a wide one company in a matrix product.
    count = -(-rows // max(tile_cells() // max(columns * depth, 256), 16))
    height = -(-rows // count)
    padding = ((0, count * height - rows), (0, 0))
    return tuple(
        jax.device_put(
            (np.pad(array, padding) if padding[0][1] else array).reshape(count, height, -1)
        )
        for array in arrays
    )


def scan_tiles(
    visit: Callable[[Tiles, Any, Array], tuple[Any, Any]], tiles: Tiles, by_row: Any, zeros: Any
) -> tuple[Any, Any]:
    """Call ``visit(tile, its share of by_row, which rows are real)`` on every tile.

    `visit` returns terms to add to `zeros`, and results by row. Both come back whole.
    """
    count, height, _ = tiles[0].shape
    rows = len(jax.tree.leaves(by_row)[0])

    def split(array: Array) -> Array:
        padding = [(0, count * height - rows)] + [(0, 0)] * (array.ndim - 1)
        return jnp.pad(array, padding, mode="edge").reshape(count, height, *array.shape[1:])

    def step(sums: Any, share: tuple[Tiles, Any, Array]) -> tuple[Any, Any]:
        terms, results = visit(*share)
        return jax.tree.map(jnp.add, sums, terms), results

    real = jnp.arange(count * height).reshape(count, height) < rows
    sums, results = lax.scan(step, zeros, (tiles, jax.tree.map(split, by_row), real))
    return sums, jax.tree.map(lambda x: x.reshape(count * height, *x.shape[2:])[:rows], results)


def choose(condition: Array, if_true: Any, if_false: Any) -> Any:
    """Pick one of two trees of arrays."""
    return jax.tree.map(partial(jnp.where, condition), if_true, if_false)
