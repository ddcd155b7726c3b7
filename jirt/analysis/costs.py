"""What subjects and items cost, from a record of usage that may have holes.

A cell's cost is taken to be its subject's rate times its item's size. The two are fitted by raking,
so that a subject which ran only the cheap items does not look cheap.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from jirt.data.meaning import USAGE, usage_kind
from jirt.data.parts import Parts

_SIDES = ("input_tokens", "output_tokens")
_MOST_SWEEPS, _TOLERANCE = 500, 1e-7


class Costs(NamedTuple):
    """A rate or a size is NaN where nothing was logged. The sizes have a mean of 1."""

    logged: sparse.csr_array  # subjects by items
    rate: np.ndarray
    size: np.ndarray
    zeros: np.ndarray  # by subject: the cells that were taken as not logged

    @property
    def counts(self) -> np.ndarray:
        """Each subject's logged items."""
        return np.diff(self.logged.indptr)

    def groups(self) -> np.ndarray:
        """A number for each subject. Only those of one number are linked by items logged."""
        seen = self.logged.copy()
        seen.data[:] = 1
        graph = sparse.block_array([[None, seen], [seen.T, None]])
        return csgraph.connected_components(graph)[1][: len(self.rate)]

    def terms(self, subjects: np.ndarray) -> np.ndarray:
        """Items by subjects: values whose mean is the rate, and errs as the rate does.

        Without holes they are the costs. With them, they linearise a ratio estimate.
        """
        size = np.nan_to_num(self.size, nan=1.0)
        own, rate = self.logged[subjects].tocoo(), np.nan_to_num(self.rate[subjects])
        terms, covered = np.outer(size, rate), np.bincount(own.row, size[own.col], len(subjects))
        residual = own.data - terms[own.col, own.row]
        terms[own.col, own.row] += residual * len(size) / np.maximum(covered, 1e-300)[own.row]
        return terms


def usage_names(parts: Parts | None) -> list[str]:
    """The columns of usage, and ``tokens`` where it is the sum of two of them."""
    kept = {*(parts.records if parts else ())}
    kept |= {"tokens"} if kept >= {*_SIDES} else set()
    return [x for x in USAGE if x in kept]


def usage_name(parts: Parts | None, asked: object) -> str | None:
    """The column of usage that is meant, also by the name that it had in a table."""
    name, factor = (isinstance(asked, str) and usage_kind(asked)) or (None, 1)
    return name if name in usage_names(parts) and factor == 1 else None


def costs_from_usage(parts: Parts, name: str, zero_is_free: bool = False) -> Costs:
    (subject, item), amount = _entries(parts, name)
    shape = len(parts.subjects), len(parts.items)
    kept = np.isfinite(amount) & (zero_is_free | (amount > 0))
    zeros = np.bincount(subject[~kept & (amount == 0)], minlength=shape[0])
    subject, item, amount = subject[kept], item[kept], amount[kept]
    logged = sparse.csr_array((amount, (subject, item)), shape)
    seen = sparse.csr_array((np.ones(len(amount)), (subject, item)), shape)
    by_subject, by_item, size = logged.sum(1), logged.sum(0), np.ones(shape[1])
    for _ in range(_MOST_SWEEPS):
        rate = by_subject / np.maximum(seen @ size, 1e-300)
        size, before = by_item / np.maximum(rate @ seen, 1e-300), size
        if np.abs(size - before).max() <= _TOLERANCE * size.max():
            break
    is_known = seen.sum(0) > 0
    size = np.where(is_known, size / (size.sum() / max(is_known.sum(), 1) or 1), np.nan)
    rate = by_subject / np.maximum(seen @ np.nan_to_num(size), 1e-300)
    return Costs(logged, np.where(seen.sum(1) > 0, rate, np.nan), size, zeros)


def _entries(parts: Parts, name: str) -> tuple[tuple[np.ndarray, np.ndarray], np.ndarray]:
    """The subjects and items, and their amounts a trial."""

    def cells(kind: str) -> tuple[np.ndarray, np.ndarray]:
        item, subject, totals, trials = parts.records[kind].entries()
        return subject * np.int64(len(parts.items)) + item, totals.astype(float) / trials

    found = [cells(name)] if name in parts.records else []
    if name == "tokens" and {*_SIDES} <= {*parts.records}:  # for the cells that have no total
        (first, read), (second, written) = map(cells, _SIDES)
        both, one, other = np.intersect1d(first, second, return_indices=True)
        found.append((both, read[one] + written[other]))
    flat, amount = map(np.concatenate, zip(*found, strict=True))
    flat, at = np.unique(flat, return_index=True)
    return np.divmod(flat, len(parts.items)), amount[at]
