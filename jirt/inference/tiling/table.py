"""A response matrix as the solvers see it: tiled, padded to a shared shape, and on its devices."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import jax
import numpy as np

from jirt.data.cells import Cells
from jirt.data.sparse import SparseCells
from jirt.inference.tiling import tiles
from jirt.inference.tiling.placement import Placement
from jirt.models.hierarchical import ITEMS, SUBJECTS

_LARGEST_BUCKETED = 2**22  # cells; beyond that a sweep costs more than compiling it


def bucket(size: int) -> int:
    """Round up by at most an eighth, so that a table that has grown a little compiles nothing."""
    step = max(2 ** (int(size).bit_length() - 4), 8)
    return -(-size // step) * step


@dataclass(frozen=True, eq=False)
class Table:
    """Pairs are (subjects, items). Among several processes, `cells` has this one's items.

    A `padded` table has further subjects and items, without answers, which the kernels mask.
    """

    cells: Cells
    placement: Placement = field(default_factory=Placement)
    by_subject: bool = False  # the rows are subjects
    depth: int = 1  # numbers that a kernel holds for each cell
    padded: bool = False
    least_room: tuple[int, int] = (0, 0)

    def turned(self, by_subject: bool) -> "Table":
        return self if by_subject == self.by_subject else replace(self, by_subject=by_subject)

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
        return self.padded and isinstance(self.cells, SparseCells)

    @property
    def _row_side(self) -> int:
        return SUBJECTS if self.by_subject else ITEMS

    @property
    def bucketed(self) -> tuple[int, int]:
        """The shape that this process's part shares with tables of nearly its size."""
        sizes = self.shape[SUBJECTS], int(self._counts[:, 0].max())
        if not self.padded or sizes[0] * sizes[1] > _LARGEST_BUCKETED:
            return sizes
        return max(bucket(sizes[0]), self.least_room[0]), max(bucket(sizes[1]), self.least_room[1])

    @cached_property
    def _layout(self) -> tuple[int, int, int]:
        """This process's number of tiles, their height and their width."""
        rows, width = self.bucketed if self.by_subject else self.bucketed[::-1]
        work = self.count / self.shape[self._row_side] if self.is_listed else width * self.depth
        count, height = tiles.tiling(rows, work, self.placement.shards)
        # Every list is as long as the longest, so a few crowded rows call for fewer tiles.
        while self.is_listed and count > self.placement.shards:
            if count * len(self._counts) * self._longest_list(height) < 2 * self.count:
                break
            count = max(count // (2 * self.placement.shards), 1) * self.placement.shards
            height = -(-rows // count)
        return count, height, width

    def _longest_list(self, height: int) -> int:
        answers = self.cells.answers[int(self.by_subject)]
        longest = np.add.reduceat(answers, range(0, len(answers), height)).max()
        return bucket(int(self.placement.from_each(longest).max()))

    @property
    def room(self) -> tuple[int, int]:
        """How many subjects and items the kernels see of this process."""
        count, height, width = self._layout
        if not self.padded:
            return self.cells.shape[::-1]
        return (count * height, width) if self.by_subject else (width, count * height)

    def host_tiles(self) -> Any:
        if isinstance(self.cells, SparseCells) and self.padded:
            length = self._longest_list(self._layout[1])
            return tiles.listed(self.cells, self.by_subject, *self._layout, length)
        return tiles.cut(self.cells, self.by_subject, *self._layout)

    @cached_property
    def tiles(self) -> Any:
        return self.placement.spread(self.host_tiles())

    def pad(self, side: int, tree: Any, fill: float = 0) -> Any:
        """Lengthen host arrays that have a row for each subject, or for each item."""

        def longer(array: np.ndarray) -> np.ndarray:
            widths = [(0, self.room[side] - len(array))] + [(0, 0)] * (array.ndim - 1)
            return np.pad(array, widths, constant_values=fill)

        return jax.tree.map(longer, tree)

    def put(self, side: int, tree: Any, fill: float = 0) -> Any:
        """Pad them, and put them on the devices."""
        spread = self.padded and side == self._row_side
        return (self.placement.spread if spread else self.placement.copied)(
            self.pad(side, tree, fill)
        )

    def get(self, side: int, tree: Any) -> Any:
        """The reverse of `put`."""
        fetch = self.placement.own if side == self._row_side else np.asarray
        return jax.tree.map(lambda x: fetch(x)[: self.cells.shape[1 - side]], tree)

    def host_real(self) -> tuple[Any, Any]:
        sizes = self.cells.shape[::-1]
        return tuple(np.arange(x) < y for x, y in zip(self.room, sizes, strict=True))  # type: ignore[return-value]

    @cached_property
    def real(self) -> tuple[Any, Any]:
        """Which of the subjects and of the items are no padding."""
        return self.put(SUBJECTS, self.host_real()[0]), self.put(ITEMS, self.host_real()[1])

    def numbers(self, side: int) -> Any:
        """Each unit's position over all the processes, which its random draws depend on."""
        first = self._counts[: jax.process_index(), 0].sum() if self.placement.shared else 0
        return self.put(side, np.arange(self.cells.shape[1 - side]) + (side == ITEMS) * first)
