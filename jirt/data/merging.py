"""Join several sets of responses into one."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from jirt.data.cells import Cells
from jirt.data.choices import NO_CHOICE, Choices, code_type
from jirt.data.direction import as_recorded, metric_names
from jirt.data.meaning import UNNAMED, Meaning
from jirt.data.parts import Parts
from jirt.data.questions import differ
from jirt.data.sparse import from_entries, is_sparse
from jirt.support.errors import DataError, check_choice, warn
from jirt.support.limits import check_cells
from jirt.support.text import counted, listed, quoted

OVERLAP_RULES = ("trials", "first", "last")


def merge(parts: Sequence[Parts], overlap: str | None) -> Parts:
    if overlap is not None:
        check_choice("overlap", overlap, OVERLAP_RULES)
    parts = list(map(as_recorded, parts))
    _check_benchmarks([part.items for part in parts])
    subjects = _union([part.subjects for part in parts])
    items = _union([part.items for part in parts])
    by_metric: dict[str | None, list[tuple[int, Parts]]] = {}
    split = [part.layers() for part in parts]
    named = {name for layers in split for name in layers if name is not None}
    # The only name goes for all, unless it would reverse scores that have none.
    lower = {x for part in parts for x in part.meaning.lower_is_better}
    is_reversed = bool(named & lower) and UNNAMED not in lower
    unnamed = next(iter(named)) if len(named) == 1 and not is_reversed else None
    for number, (part, layers) in enumerate(zip(parts, split, strict=True), start=1):
        for name, cells in layers.items():
            key = unnamed if name is None else name
            by_metric.setdefault(key, []).append((number, part._replace(cells=cells)))
    count, join = sum(part.cells.count for part in parts), _join_entries
    whole_tables = len(by_metric) > 1 or any(part.choices for part in parts)
    if whole_tables or not is_sparse(count, (len(items), len(subjects))):
        check_cells(len(subjects), len(items) * len(by_metric), "subjects x items")
        join = _join
    joined = {name: join(x, subjects, items, overlap) for name, x in by_metric.items()}

    notes = list(dict.fromkeys(note for part in parts for note in part.notes))
    if overlapping := sum(count for _, count in joined.values()):
        fate = "merged as further trials" if overlap == "trials" else f"taken from the {overlap}"
        notes.append(f"{counted(overlapping, 'overlapping cell')} {fate}")
    choices = _join_choices(parts, subjects, items, overlap)
    records = {}
    for name in dict.fromkeys(x for part in parts for x in part.records):
        own = [(0, x._replace(cells=x.records[name])) for x in parts if name in x.records]
        records[name] = join(own, subjects, items, overlap or "trials")[0]
    whole = Parts(
        parts[0].cells,
        subjects,
        items,
        notes=tuple(notes),
        choices=choices,
        records=records,
        questions=_join_questions(parts, items, overlap),
        meaning=_join_meanings(parts, unnamed or UNNAMED),
    )
    return whole.with_layers({name: cells for name, (cells, _) in joined.items()})


def _join(
    parts: list[tuple[int, Parts]], subjects: pd.DataFrame, items: pd.DataFrame, overlap: str | None
) -> tuple[Cells, int]:
    """One metric's cells from numbered parts, and how many overlapped."""
    # Wide enough for every part's cells added up, and no wider.
    counting = np.min_scalar_type(sum(int(part.cells.trials.max()) for _, part in parts))
    trials = np.zeros((len(items), len(subjects)), counting)
    totals = np.zeros_like(trials, np.result_type(counting, *(x.cells.totals for _, x in parts)))
    overlapping = 0
    for number, part in parts:
        block = _as_slices(_block(part, subjects, items))
        shared = (trials[block] > 0) & part.cells.observed
        if overlap is None and shared.any():
            raise _overlap_error(part, number, *np.nonzero(shared))
        overlapping += int(shared.sum())
        keep_old = ~shared if overlap == "last" else True
        keep_new = ~shared if overlap == "first" else True
        totals[block] = totals[block] * keep_old + part.cells.totals * keep_new
        trials[block] = trials[block] * keep_old + part.cells.trials * keep_new
    return Cells.from_totals(totals, trials), overlapping


def _join_entries(
    parts: list[tuple[int, Parts]], subjects: pd.DataFrame, items: pd.DataFrame, overlap: str | None
) -> tuple[Cells, int]:
    """As `_join`, in memory that follows the observed cells."""
    lists, entries = [], [part.cells.entries() for _, part in parts]
    for (_, part), own in zip(parts, entries, strict=True):
        rows, columns = (x.ravel() for x in _block(part, subjects, items))
        lists.append((rows[own.item] * len(subjects) + columns[own.subject], *own[2:]))
    flat, totals, trials = map(np.concatenate, zip(*lists, strict=True))
    again = pd.Index(flat).duplicated("last" if overlap == "last" else "first")
    repeats = np.split(again, np.cumsum([len(x.item) for x in entries])[:-1])
    for (number, part), own, shared in zip(parts, entries, repeats, strict=True):
        if overlap is None and shared.any():
            raise _overlap_error(part, number, own.item[shared], own.subject[shared])
    kept, shape = ~again | (overlap == "trials"), (len(items), len(subjects))
    return from_entries(flat[kept], totals[kept], trials[kept], shape), int(again.sum())


def _join_choices(
    parts: Sequence[Parts], subjects: pd.DataFrame, items: pd.DataFrame, overlap: str | None
) -> Choices | None:
    """A cell's choice comes from the part that gave its score; among trials, from the first."""
    labels = pd.Index([x for part in parts if part.choices for x in part.choices.labels]).unique()
    if labels.empty:
        return None
    codes = np.full((len(items), len(subjects)), NO_CHOICE, code_type(labels))
    for part in parts if overlap == "last" else parts[::-1]:
        block, own = _block(part, subjects, items), np.array(NO_CHOICE)
        if part.choices is not None:
            own = np.append(labels.get_indexer(part.choices.labels), own)[part.choices.codes]
        stands = own != NO_CHOICE if overlap == "trials" else part.observed
        codes[block] = np.where(stands, own, codes[block])
    return Choices.of(codes, labels.tolist())


def _join_questions(
    parts: Sequence[Parts], items: pd.DataFrame, overlap: str | None
) -> np.ndarray | None:
    joined = np.zeros(len(items), np.int64)
    for number, part in enumerate(parts):
        if part.questions is None:
            continue
        at = items.index.get_indexer(part.items.index)
        if len(changed := part.items.index[differ(joined[at], part.questions)]):
            fault = f"part {number + 1} has other questions than before under {listed(changed, 3)}"
            earlier = (x.subjects.index for x in parts[:number])
            if overlap == "trials" and any(x.isin(part.subjects.index).any() for x in earlier):
                raise DataError(f"{fault}, so they are no trials; give them their own ids.")
            warn(f"The answers are not comparable: {fault}.", UserWarning)
        joined[at] = np.where(joined[at] == 0, part.questions, joined[at])
    return joined if joined.any() else None


def _join_meanings(parts: Sequence[Parts], unnamed: str) -> Meaning:
    """`unnamed` is the metric that scores without one go under."""

    def renamed(names: Iterable[str]) -> frozenset[str]:
        return frozenset(unnamed if x == UNNAMED else x for x in names)

    lower = renamed(x for part in parts for x in part.meaning.lower_is_better)
    for number, part in enumerate(parts, start=1):
        if odd := (renamed(metric_names(part)) & lower) - renamed(part.meaning.lower_is_better):
            raise DataError(
                f"higher is better for {listed(odd)} in part {number}, and lower in another; read "
                "them with one `lower_is_better`, or give the metrics different names."
            )
    logarithmic = renamed(x for part in parts for x in part.meaning.logarithmic)
    return Meaning(lower, logarithmic, vouched=all(part.meaning.vouched for part in parts))


def _block(part: Parts, subjects: pd.DataFrame, items: pd.DataFrame) -> tuple[np.ndarray, ...]:
    return np.ix_(
        items.index.get_indexer(part.items.index), subjects.index.get_indexer(part.subjects.index)
    )


def _as_slices(block: tuple[np.ndarray, ...]) -> tuple:
    """Runs of neighbours are read many times as fast as lists of positions."""
    if all(x.size and (np.diff(x.ravel()) == 1).all() for x in block):
        return tuple(slice(x.flat[0], x.flat[-1] + 1) for x in block)
    return block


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


def _overlap_error(part: Parts, number: int, items: np.ndarray, subjects: np.ndarray) -> DataError:
    item, subject = items[0], subjects[0]
    return DataError(
        f"part {number} repeats {counted(len(items), 'cell')} of an earlier one, first at "
        f"{part.cell_name(subject, item)}; "
        "set `overlap` to 'trials' to count both, or to 'first' or 'last' to keep one."
    )
