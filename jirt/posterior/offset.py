"""Draws of an analyst's offset, kept without an array of draws by subjects by items."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jirt.support.memory import check_memory

_MOST_RANK = 16


class Offset(NamedTuple):
    """A cell's offset is ``unit * sum over k of weight[k] * draws[:, column[k]]``.

    `column` and `weight` are by subject, item and k. An axis of length 1 serves all.
    """

    draws: np.ndarray
    column: np.ndarray
    weight: np.ndarray
    unit: np.ndarray  # by metric and item: one logit of the program, on the reporting scale

    def at(self, subject: np.ndarray, item: np.ndarray) -> np.ndarray:
        """By metric, cell and draw."""
        column, weight = (
            x[subject % len(x), item % x.shape[1]] for x in (self.column, self.weight)
        )
        total = sum(self.draws.T[k] * w[:, None] for k, w in zip(column.T, weight.T, strict=True))
        return self.unit[:, item, None] * total

    def take(self, subjects: np.ndarray, items: np.ndarray) -> "Offset":
        column, weight = (
            x[subjects if len(x) > 1 else [0]][:, items if x.shape[1] > 1 else [0]]
            for x in (self.column, self.weight)
        )
        return Offset(self.draws, column, weight, self.unit[:, items])


def compress(table_of: Callable[[int], np.ndarray], count: int, unit: np.ndarray) -> Offset:
    """From each draw's table. Covariates give a low rank, and random effects equal cells."""
    shape, dtype = table_of(0).shape, unit.dtype
    basis, loadings = np.zeros((0, shape[0] * shape[1])), np.zeros((count, _MOST_RANK))
    for draw in range(count):
        rest = (table := table_of(draw).ravel()).astype(float)
        for _ in range(2):  # Gram-Schmidt, twice to stay orthogonal
            loadings[draw, : len(basis)] += (along := basis @ rest)
            rest -= along @ basis
        if np.abs(rest).max() <= 1e-5 * np.abs(table).max() and len(basis):
            continue
        if len(basis) == _MOST_RANK:
            break
        loadings[draw, len(basis)] = length = np.linalg.norm(rest)
        basis = np.vstack([basis, rest / (length or 1)])
    else:
        column, weight = np.arange(len(basis))[None, None], basis.T.reshape(*shape, -1)
        return Offset(loadings[:, : len(basis)].astype(dtype), column, weight.astype(dtype), unit)

    mix = np.random.default_rng(0).normal(size=count)
    signature = sum(x * table_of(draw).astype(float) for draw, x in enumerate(mix))
    _, first, column = np.unique(signature, return_index=True, return_inverse=True)
    what = f"an offset with {len(first):,} distinct values in each of {count:,} draws"
    check_memory(unit.itemsize * count * len(first), what, "thin the draws, with `thinning=`")
    draws = np.empty((count, len(first)), dtype, order="F")
    for draw in range(count):
        draws[draw] = table_of(draw).ravel()[first]
    return Offset(
        draws, column.reshape(*shape, 1).astype(np.int32), np.ones((1, 1, 1), dtype), unit
    )
