"""A response matrix as the solvers see it: tiled, padded to a shared shape, and on its devices."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from jirt.arrays import backend, trees
from jirt.arrays.backend import NUMPY, in_jax, jax, to_device
from jirt.data.cells import Cells
from jirt.data.sparse import SparseCells
from jirt.inference.tiling import tiles
from jirt.inference.tiling.placement import Placement
from jirt.models.blocking import rounded_up
from jirt.models.hierarchical import stored
from jirt.models.predictors import ITEMS, SUBJECTS

_LARGEST_BUCKETED = 2**22  # cells; beyond that a sweep costs more than compiling it
_SHORTEST, _TILES_A_GROUP = 16, 6
_FEWEST_CELLS = 2**15  # in a tile of NumPy's, whose every call takes its time


def bucket(size: int) -> int:
    """A length that many tables share, so that few shapes are compiled."""
    return int(rounded_up(max(size, _SHORTEST)))


@dataclass(frozen=True, eq=False)
class Table:
    """Pairs are (subjects, items). Among several processes, `cells` has this one's items.

    The kernels also see further subjects and items, without scores, which they mask. A tile holds
    items of one group.
    """

    cells: Cells
    placement: Placement = field(default_factory=Placement)
    by_subject: bool = False  # the rows are subjects
    depth: int = 1  # numbers that a kernel holds for each cell
    least_room: tuple[int, int] = (0, 0)
    arrays: tuple[np.ndarray, ...] | None = None  # `Encoded.arrays`; by default the cells' own
    group: np.ndarray | None = None  # of each item

    @cached_property
    def _counts(self) -> np.ndarray:
        """Each process's items and observed cells."""
        return self.placement.from_each([self.cells.shape[0], self.cells.count]).astype(int)

    @property
    def shape(self) -> tuple[int, int]:
        """Over all the processes, as is the next."""
        return self.cells.shape[1], int(self._counts[:, 0].sum())

    @property
    def count(self) -> int:
        """The number of observed cells."""
        return int(self._counts[:, 1].sum())

    @cached_property
    def subject_scores(self) -> np.ndarray:
        sums = self.placement.from_each([self.cells.subject_totals(), self.cells.answers[1]]).sum(0)
        with np.errstate(invalid="ignore"):
            return sums[0] / sums[1]

    def of_all_items(self, values: np.ndarray) -> np.ndarray:
        """A number for each of this process's items, joined to those of the others."""
        if not self.placement.shared:
            return values
        sizes = self._counts[:, 0]
        each = self.placement.from_each(np.pad(values, (0, sizes.max() - len(values))))
        return np.concatenate([x[:size] for x, size in zip(each, sizes, strict=True)])

    @property
    def is_listed(self) -> bool:
        return isinstance(self.cells, SparseCells)

    @property
    def _row_side(self) -> int:
        return SUBJECTS if self.by_subject else ITEMS

    @property
    def bucketed(self) -> tuple[int, int]:
        """The shape that this process's part shares with tables of nearly its size."""
        sizes = self.shape[SUBJECTS], int(self._counts[:, 0].max())
        if backend.current() == NUMPY or sizes[0] * sizes[1] > _LARGEST_BUCKETED:
            return sizes
        return max(bucket(sizes[0]), self.least_room[0]), max(bucket(sizes[1]), self.least_room[1])

    @cached_property
    def _group_sizes(self) -> np.ndarray:
        """Of this process's rows."""
        if self.group is None or self.by_subject:
            return np.array([self.cells.shape[int(self.by_subject)]])
        return np.bincount(self.group)

    def _places(self, height: int) -> np.ndarray:
        """Where each row stands, in tiles of that height."""
        sizes = self._group_sizes
        if self.group is None or len(sizes) == 1:
            return np.arange(sizes[0])
        filling = np.r_[0, (-sizes % height).cumsum()[:-1]]
        return np.argsort(np.argsort(self.group, kind="stable")) + filling[self.group]

    @cached_property
    def layout(self) -> tuple[int, int, int]:
        """This process's number of tiles, their height and their width."""
        rows, width = self.bucketed if self.by_subject else self.bucketed[::-1]
        work = self.count / self.shape[self._row_side] if self.is_listed else width
        shards, groups = self.placement.shards, len(self._group_sizes)
        count, height = tiles.tiling(rows, work * self.depth, shards)
        if groups > 1:  # Each group's last tile is part empty, so there are several for each.
            least = min(_FEWEST_CELLS // width, rows // groups) if backend.current() == NUMPY else 1
            height = min(height, max(-(-rows // (_TILES_A_GROUP * groups)), least))
            needed = self.placement.from_each((-(-self._group_sizes // height)).sum()).max()
            return -(-int(needed) // shards) * shards, height, width
        # Every list is as long as the longest, so a few crowded rows call for fewer tiles.
        while self.is_listed and count > shards:
            if count * len(self._counts) * self._longest_list(height) < 2 * self.count:
                break
            count = max(count // (2 * shards), 1) * shards
            height = -(-rows // count)
        return count, height, width

    def _longest_list(self, height: int) -> int:
        lengths = np.bincount(
            self._places(height) // height, self.cells.answers[int(self.by_subject)]
        )
        longest = max(int(self.placement.from_each(lengths.max()).max()), 1)
        return (
            longest
            if backend.current() == NUMPY or self.count > _LARGEST_BUCKETED
            else bucket(longest)
        )

    @cached_property
    def places(self) -> tuple[np.ndarray, np.ndarray]:
        """Where this process's subjects and items stand among the padding."""
        rows = self._places(self.layout[1])
        columns = np.arange(self.cells.shape[1 - int(self.by_subject)])
        return (rows, columns) if self.by_subject else (columns, rows)

    @property
    def room(self) -> tuple[int, int]:
        """How many subjects and items the kernels see of this process."""
        count, height, width = self.layout
        return (count * height, width) if self.by_subject else (width, count * height)

    def host_tiles(self) -> Any:
        cells, arrays = self.cells, self.arrays or stored(self.cells).arrays
        (count, height, width), places = self.layout, self.places[self._row_side]
        if not isinstance(cells, SparseCells):
            turned = (x.mT if self.by_subject else x for x in arrays)
            return tuple(tiles.cut(x, places, count, height, width) for x in turned)
        row, column = (
            (cells.subject, cells.item) if self.by_subject else (cells.item, cells.subject)
        )
        length = self._longest_list(height)
        return tiles.listed(arrays, places[row], column, count, (height, width), length)

    @cached_property
    def tiles(self) -> Any:
        return (self.placement.spread if in_jax() else to_device)(self.host_tiles())

    def pad(self, side: int, tree: Any) -> Any:
        """Add rows of zeros to host arrays that have one for each subject, or for each item."""

        def longer(array: np.ndarray) -> np.ndarray:
            if len(array) == self.room[side] and (side == SUBJECTS or len(self._group_sizes) == 1):
                return array
            padded = np.zeros((self.room[side], *array.shape[1:]), array.dtype)
            padded[self.places[side]] = array
            return padded

        return trees.map(longer, tree)

    def place(self, side: int, padded: Any) -> Any:
        return (self.placement.spread if side == self._row_side else self.placement.copied)(padded)

    def put(self, side: int, tree: Any) -> Any:
        """Pad them, and put them on the devices."""
        return self.place(side, self.pad(side, tree))

    def get(self, side: int, tree: Any) -> Any:
        """The reverse of `put`."""
        fetch = self.placement.own if side == self._row_side else np.asarray
        is_run = side == SUBJECTS or len(self._group_sizes) == 1  # which then needs no copy
        places = slice(len(self.places[side])) if is_run else self.places[side]
        return trees.map(lambda x: fetch(x)[places], tree)

    def host_real(self) -> tuple[Any, Any]:
        subjects, items = (self.pad(k, np.ones(len(x), bool)) for k, x in enumerate(self.places))
        return subjects, items

    @cached_property
    def real(self) -> tuple[Any, Any]:
        """Which of the subjects and of the items are no padding."""
        subjects, items = map(self.place, (SUBJECTS, ITEMS), self.host_real())
        return subjects, items

    def numbers(self, side: int) -> range:
        """The positions of this process's units among those of all, which their noise follows."""
        is_split = side == ITEMS and self.placement.shared
        first = int(self._counts[: jax().process_index(), 0].sum()) if is_split else 0
        return range(first, first + len(self.places[side]))
