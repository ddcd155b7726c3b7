"""Arrays with a number for each cell of a tile, after any leading axes.

A block's cells are two axes, the column and then the row, so that the longer is last. A list's are
also two: one of length 1, and the entry.
"""

from jirt.arrays import Array, xp
from jirt.arrays.functions import einsum, segment_sum
from jirt.inference.tiling.tiles import Listed, Tiles

ROWS, COLUMNS = 0, 1


def from_tile(tile: Tiles, array: Array) -> Array:
    """From the tile's own layout."""
    return array[..., None, :] if isinstance(tile, Listed) else array.mT


def spread(tile: Tiles, axis: int, values: Array) -> Array:
    """Give each cell its row's value, or its column's. The unit is the last axis of `values`."""
    if isinstance(tile, Listed):
        return values[..., None, tile.places[axis]]
    return values[..., None, :] if axis == ROWS else values[..., None]


def summed(tile: Tiles, axis: int, cells: Array) -> Array:
    """Sum each row's cells, or each column's. The unit becomes the last axis."""
    if not isinstance(tile, Listed):
        return cells.sum(axis - 2)
    by_entry = xp.moveaxis(cells[..., 0, :], -1, 0)
    return xp.moveaxis(segment_sum(by_entry, tile.places[axis], tile.extent[axis]), 0, -1)


def contracted(tile: Tiles, axis: int, left: Array, right: Array) -> Array:
    """For each row or column, the sum of ``left' right`` over its cells. The unit is first.

    Both have two leading axes, and the first is summed over. On a block it is one matrix product.
    """
    if isinstance(tile, Listed):
        return xp.moveaxis(summed(tile, axis, (left[:, :, None] * right[:, None]).sum(0)), -1, 0)
    return einsum(f"lacr,lbcr->{'rc'[axis]}ab", left, right)
