"""Walk a response matrix in blocks of rows, each small enough to stay in cache.

A tile is a block of the matrix, or a list of the block's observed cells. `cross`, `row_sums` and
`column_sums` serve both, so a kernel that keeps to them is written once.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from jirt.arrays import Array, as_float, backend, loops, trees, xp
from jirt.arrays.backend import NUMPY, in_jax, jax, to_device
from jirt.arrays.functions import at, dot, log_sums, segment_sum
from jirt.arrays.threads import in_threads
from jirt.data.cells import Cells
from jirt.inference.tiling.placement import ROWS
from jirt.models.blocking import tile_cells
from jirt.models.gaussians import product

# A likelihood's arrays, each by tile, any layer, row and column, and padded with missing rows.
Tiles = tuple[Array, ...]

_FACTORS = 8
_ALIGNMENT = 64  # bytes: a CPU device can then use the array as it is


@trees.node
class Listed(tuple):
    """Tiles whose arrays are shaped (tile, entry), and padded with missing entries."""

    places: tuple[Any, Any]  # each entry's row within its tile, and its column
    extent: tuple[int, int]  # a tile's numbers of rows and of columns

    def __new__(
        cls, arrays: Iterable, places: tuple[Any, Any], extent: tuple[int, int]
    ) -> "Listed":
        tiles = super().__new__(cls, arrays)
        tiles.places, tiles.extent = places, extent
        return tiles

    def tree_flatten(self) -> tuple[Any, Any]:
        return (tuple(self), self.places), self.extent

    @classmethod
    def tree_unflatten(cls, extent: tuple[int, int], children: Any) -> "Listed":
        return cls(children[0], children[1], extent)


def extent(tiles: Tiles) -> tuple[int, int]:
    """One tile's numbers of rows and of columns."""
    return tiles.extent if isinstance(tiles, Listed) else tiles[0].shape[-2:]


def cross(tile: Tiles, rows: Array, columns: Array) -> Array:
    """For each cell, the inner product of its row's vector and its column's."""
    rows, columns = as_float(rows), as_float(columns)
    if isinstance(tile, Listed):
        return (rows.T[:, tile.places[0]] * columns.T[:, tile.places[1]]).sum(0)
    # Two terms fuse into whatever follows, where a matrix product would not.
    return (product if rows.shape[1] == 2 and in_jax() else dot)(rows, columns.T)


def row_sums(tile: Tiles, cells: Array, columns: Array | None = None) -> Array:
    """For each row, the sum of its cells' values; or of those times their columns' vectors."""
    if not isinstance(tile, Listed):
        return dot(cells, as_float(xp.ones(cells.shape[1]) if columns is None else columns))
    terms = cells if columns is None else (cells[None] * as_float(columns).T[:, tile.places[1]]).T
    return segment_sum(terms, tile.places[0], tile.extent[0], is_sorted=True)


def row_log_sums(tile: Tiles, cells: Array) -> Array:
    """`row_sums` of the logarithms of values from 1 to 2. In a block, one serves many cells."""
    return row_sums(tile, xp.log(cells)) if isinstance(tile, Listed) else log_sums(cells, _FACTORS)


def column_sums(tile: Tiles, cells: Array, rows: Array) -> Array:
    """The same for each column, as the last axis, with the rows' vectors along the first."""
    if not isinstance(tile, Listed):
        return dot(as_float(rows).T, cells)
    terms = (cells[None] * as_float(rows).T[:, tile.places[0]]).T
    return segment_sum(terms, tile.places[1], tile.extent[1]).T


def tiling(rows: int, work: float, shards: int = 1) -> tuple[int, int]:
    """The number of tiles and their height, where a row has `work` numbers in a kernel."""
    # A narrow row still needs room for its draws, and a wide one company in a matrix product.
    tallest = max(int(tile_cells() // max(work, 256 if backend.current() != NUMPY else 16)), 16)
    shards = 2 if backend.current() == NUMPY and rows > tallest else shards  # for its threads
    count = -(-rows // (tallest * shards)) * shards
    return count, -(-rows // count)


def cut(array: np.ndarray, places: np.ndarray, count: int, height: int, width: int) -> np.ndarray:
    """An array by any layer, row and column as blocks on the host, with each row at its place."""
    shape = count, *array.shape[:-2], height, width
    size = int(np.prod(shape)) * array.itemsize
    buffer = np.zeros(size + _ALIGNMENT, np.uint8)
    tiles = buffer[-buffer.ctypes.data % _ALIGNMENT :][:size].view(array.dtype).reshape(shape)
    tiles[places // height, ..., places % height, : array.shape[-1]] = np.moveaxis(array, -2, 0)
    return tiles


def listed(
    arrays: Iterable[np.ndarray],
    row: np.ndarray,
    column: np.ndarray,
    count: int,
    extent: tuple[int, int],
    length: int,
) -> Listed:
    """Arrays of one row of entries, each at its `row` and `column`, as lists on the host."""
    order = np.argsort(row, kind="stable")
    tile, row = np.divmod(row[order].astype(np.int32), extent[0])
    slot = np.arange(len(row)) - np.searchsorted(tile, np.arange(count))[tile]

    def laid_out(values: np.ndarray, padding: int = 0) -> np.ndarray:
        table = np.full((count, *values.shape[:-1], length), padding, values.dtype)
        table[tile, ..., slot] = values.T
        return table

    places = laid_out(row, extent[0] - 1), laid_out(column[order].astype(np.int32))
    return Listed((laid_out(x[..., 0, order]) for x in arrays), places, extent)


def make_tiles(cells: Cells) -> Tiles:
    """Put the cells on the device as blocks, with an item in each row."""
    items, subjects = cells.shape
    layout = np.arange(items), *tiling(items, subjects), subjects
    return to_device(tuple(cut(x, *layout) for x in cells.arrays))


def scan_tiles(
    visit: Callable[[Tiles, Any, Array], tuple[Any, Any]],
    tiles: Tiles,
    by_row: Any,
    zeros: Any,
    group: Array | None = None,
) -> tuple[Any, Any]:
    """Call ``visit(tile, its share of by_row, which rows are real)`` on every tile.

    `visit` returns terms to add to `zeros`, and results by row. Both come back whole. Where the
    tiles are spread over devices, each scans its own, and only the sums pass between them.
    Given each row's `group`, which is the same throughout a tile, the sums are by group.
    """
    count, height = len(tiles[0]), extent(tiles)[0]
    rows = len(trees.leaves(by_row)[0])

    def split(array: Array) -> Array:
        if rows < count * height:
            padding = [(0, count * height - rows)] + [(0, 0)] * (array.ndim - 1)
            array = xp.pad(array, padding, mode="edge")
        return array.reshape(count, height, *array.shape[1:])

    def add(sums: Any, terms: Any, groups: Any) -> Any:
        if group is None:
            return trees.map(xp.add, sums, terms)
        return trees.map(lambda total, x: at(total)[groups[0]].add(x), sums, terms)

    def step(sums: Any, share: tuple[Tiles, Any, Array, Any]) -> tuple[Any, Any]:
        terms, results = visit(*share[:3])
        return add(sums, terms, share[3]), results

    def on_one_device(shares: tuple) -> tuple[Any, Any]:
        sums, results = loops.scan(step, trees.map(xp.zeros_like, zeros), shares)
        return trees.map(xp.add, zeros, jax().lax.psum(sums, ROWS)), results

    real = xp.arange(count * height).reshape(count, height) < rows
    shares = tiles, trees.map(split, by_row), real, trees.map(split, group)
    if not in_jax():
        sums, parts = zeros, []
        for k, (terms, own) in enumerate(in_threads(lambda x: visit(*x[:3]), loops.slices(shares))):
            sums = add(sums, terms, None if group is None else shares[3][k])
            parts.append(own)
        return sums, trees.map(lambda *x: (np.concatenate(x) if count > 1 else x[0])[:rows], *parts)
    if ROWS in (mesh := jax().typeof(tiles[0]).sharding.mesh).axis_names:
        spread, whole = jax().sharding.PartitionSpec(ROWS), jax().sharding.PartitionSpec()
        sums, results = jax().shard_map(
            on_one_device, mesh=mesh, in_specs=spread, out_specs=(whole, spread), check_vma=False
        )(shares)
    else:
        sums, results = loops.scan(step, zeros, shares)
    return sums, trees.map(lambda x: x.reshape(count * height, *x.shape[2:])[:rows], results)
