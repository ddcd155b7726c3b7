"""Join several sets of responses into one."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from jirt.data.cells import Cells
from jirt.data.tables import Parts
from jirt.support.errors import DataError, check_choice
from jirt.support.text import counted, listed, quoted

OVERLAP_RULES = ("trials", "first", "last")


def merge(parts: Sequence[Parts], overlap: str | None) -> Parts:
    if overlap is not None:
        check_choice("overlap", overlap, OVERLAP_RULES)
    metrics = list(dict.fromkeys(part.metric for part in parts if part.metric is not None))
    if len(metrics) > 1:
        raise DataError(f"the parts hold different metrics ({listed(metrics)}); join those of one.")
    _check_benchmarks([part.items for part in parts])
    subjects = _union([part.subjects for part in parts])
    items = _union([part.items for part in parts])

    # Wide enough for every part's cells added up, and no wider.
    counting = np.min_scalar_type(sum(int(part.cells.trials.max()) for part in parts))
    trials = np.zeros((len(items), len(subjects)), counting)
    totals = np.zeros_like(trials, np.result_type(counting, *(p.cells.totals for p in parts)))
    overlapping = 0
    for number, part in enumerate(parts, start=1):
        block = np.ix_(
            items.index.get_indexer(part.items.index),
            subjects.index.get_indexer(part.subjects.index),
        )
        shared = (trials[block] > 0) & part.cells.observed
        if overlap is None and shared.any():
            raise _overlap_error(part, number, shared)
        overlapping += int(shared.sum())
        keep_old = ~shared if overlap == "last" else True
        keep_new = ~shared if overlap == "first" else True
        totals[block] = totals[block] * keep_old + part.cells.totals * keep_new
        trials[block] = trials[block] * keep_old + part.cells.trials * keep_new

    notes = list(dict.fromkeys(note for part in parts for note in part.notes))
    if overlapping:
        fate = "merged as further trials" if overlap == "trials" else f"taken from the {overlap}"
        notes.append(f"{counted(overlapping, 'overlapping cell')} {fate}")
    cells = Cells.from_totals(totals, trials)
    return Parts(cells, subjects, items, metrics[0] if metrics else None, tuple(notes))


def _union(frames: list[pd.DataFrame]) -> pd.DataFrame:
    """Stack metadata; where an id repeats, the first value that is not missing stands."""
    return pd.concat(frames).groupby(level=0, sort=False).first()


def _check_benchmarks(frames: list[pd.DataFrame]) -> None:
    stacked = pd.concat(frames)
    if "benchmark" not in stacked.columns:
        return
    benchmarks = stacked["benchmark"].dropna()
    distinct = benchmarks.groupby(level=0, sort=False).nunique()
    if (distinct > 1).any():
        item = distinct.idxmax()
        raise DataError(
            f"the item {quoted(item)} is in the benchmarks {listed(benchmarks[item].unique())}; "
            "give different questions different ids."
        )


def _overlap_error(part: Parts, number: int, shared: np.ndarray) -> DataError:
    item, subject = np.unravel_index(np.argmax(shared), shared.shape)
    return DataError(
        f"part {number} repeats {counted(int(shared.sum()), 'cell')} of an earlier one, first at "
        f"subject {quoted(part.subjects.index[subject])}, item {quoted(part.items.index[item])}; "
        "set `overlap` to 'trials' to count both, or to 'first' or 'last' to keep one."
    )
