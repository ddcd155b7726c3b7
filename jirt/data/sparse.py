"""Storage of a large response matrix in which few cells are observed."""

from functools import cached_property
from typing import Any, Literal

import numpy as np

from jirt.data.cells import Cells, Entries
from jirt.support.limits import check_cells
from jirt.support.memory import check_memory

_FEWEST_CELLS, _GREATEST_SHARE = 2**22, 0.03


def is_sparse(count: float, shape: tuple[int, int]) -> bool:
    """Whether a table with `count` observed cells is better kept as a list of them."""
    cells = int(shape[0]) * int(shape[1])
    return cells > _FEWEST_CELLS and count < _GREATEST_SHARE * cells


def from_entries(
    flat: np.ndarray, totals: np.ndarray, trials: np.ndarray, shape: tuple[int, int]
) -> Cells:
    """As `Cells.from_rows`, in whichever storage suits."""
    if not is_sparse(len(flat), shape):
        check_cells(shape[1], shape[0], "subjects x items")
        return Cells.from_rows(flat, totals, trials, shape)
    seen = trials != 0
    places, position = np.unique(flat[seen], return_inverse=True)
    listed = Cells.from_rows(position, totals[seen], trials[seen], (1, len(places)))
    item, subject = (x.astype(np.int32) for x in np.divmod(places, shape[1]))
    return SparseCells(item, subject, listed, shape)


def compact(cells: Cells) -> Cells:
    """The same cells, as a list if that suits them."""
    if isinstance(cells, SparseCells) or not is_sparse(cells.count, cells.shape):
        return cells
    item, subject, totals, trials = cells.entries()
    return SparseCells(item, subject, Cells.from_totals(totals[None], trials[None]), cells.shape)


class SparseCells(Cells):
    """`listed` is one row of the observed cells, item by item.

    Code that asks for the whole matrix gets it, as far as memory allows.
    """

    item: np.ndarray
    subject: np.ndarray
    listed: Cells

    def __init__(
        self, item: np.ndarray, subject: np.ndarray, listed: Cells, shape: tuple[int, int]
    ) -> None:
        self.__dict__.update(item=item, subject=subject, listed=listed, _shape=shape)

    def __repr__(self) -> str:
        return f"SparseCells({self.count:,} of {self.shape})"

    @property
    def shape(self) -> tuple[int, int]:
        return self.__dict__["_shape"]

    @property
    def kind(self) -> Literal["binary", "counts", "continuous"]:
        return self.listed.kind

    @property
    def nbytes(self) -> int:
        return self.item.nbytes + self.subject.nbytes + self.listed.nbytes

    @property
    def most_trials(self) -> int:
        return self.listed.most_trials

    @cached_property
    def dense(self) -> Cells:
        (items, subjects), arrays = self.shape, []
        check_memory(
            16 * items * subjects,  # The callers widen it.
            f"laying out all {subjects:,} x {items:,} cells",
            "select fewer subjects or items; `fit`, `rank` and `to_long` need only the observed "
            "cells",
        )
        for values in self.listed.arrays:
            arrays.append(np.zeros(self.shape, values.dtype))
            arrays[-1][self.item, self.subject] = values[0]
        return Cells(*arrays)

    @property
    def values(self) -> np.ndarray:
        return self.dense.values

    @property
    def repeats(self) -> Any:
        return None if self.kind == "binary" else self.dense.repeats

    def entries(self) -> Entries:
        return Entries(self.item, self.subject, self.listed.totals[0], self.listed.trials[0])

    @cached_property
    def answers(self) -> tuple[np.ndarray, np.ndarray]:
        items, subjects = self.shape
        return np.bincount(self.item, None, items), np.bincount(self.subject, None, subjects)

    def observed_scores(self) -> np.ndarray:
        return self.listed.observed_scores()

    def subject_totals(self) -> np.ndarray:
        return np.bincount(self.subject, self.listed.scores()[0], self.shape[1])

    @cached_property
    def varied_items(self) -> np.ndarray:
        scores = self.listed.scores()[0]
        changes = (scores[1:] != scores[:-1]) & (self.item[1:] == self.item[:-1])
        return np.bincount(self.item[1:][changes], None, self.shape[0]) > 0

    def linked_groups(self) -> list[int]:
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        same = self.item[1:] == self.item[:-1]  # Each of an item's subjects links to the next.
        ends, count = (self.subject[1:][same], self.subject[:-1][same]), self.shape[1]
        graph = coo_array((np.ones(len(ends[0]), bool), ends), (count, count))
        present = np.flatnonzero(self.answers[1])
        labels = connected_components(graph, directed=False)[1][present]
        return sorted(present[np.unique(labels, return_index=True)[1]].tolist())

    def take(self, items: np.ndarray, subjects: np.ndarray) -> Cells:  # type: ignore[override]
        from scipy.sparse import csr_array

        numbers = csr_array((np.arange(1, self.count + 1), (self.item, self.subject)), self.shape)
        kept = numbers[items][:, subjects].tocoo()
        flat = kept.row.astype(np.int64) * len(subjects) + kept.col
        totals, trials = (x[kept.data - 1] for x in self.entries()[2:])
        return from_entries(flat, totals, trials, (len(items), len(subjects)))
