"""What is kept of an answer beside its score: usage, errors, and how its item was chosen."""

from collections.abc import Hashable, Iterable, Mapping

import numpy as np
import pandas as pd

from jirt.data.cells import Cells
from jirt.data.meaning import USAGE, usage_kind
from jirt.data.parts import Parts
from jirt.data.scores import to_numbers
from jirt.data.sparse import from_entries
from jirt.support.errors import DataError
from jirt.support.text import listed

ERRORED, UNSCORED = "errored", "unscored"
# An adaptive test's chance of asking the item, or 0 if unknown; and the mark of a sequential one.
CHANCE, STOPPED = "chance", "stopped"
FITTED_ID = "fitted_id"  # the item column with the id in that test's fit, where it is another

_YEARS = 10**8  # seconds: a column `time` that reaches this holds moments, not durations


def usage_columns(
    frame: pd.DataFrame, names: Iterable[Hashable], decimal: str | None
) -> dict[str, tuple[Hashable, np.ndarray]]:
    """For each kind of usage: its column, a total or else the plainest, and the amounts."""
    found: dict[str, tuple[Hashable, np.ndarray]] = {}
    for name in sorted(names, key=lambda x: ("total" not in str(x).lower(), len(str(x)))):
        if (kind := usage_kind(name)) is None or kind[0] in found:
            continue
        column = frame[name]
        if column.dtype.kind not in "iuf" and "$" in "".join(map(str, column.iloc[:100])):
            column = column.astype(str).str.replace("$", "", regex=False)
        try:
            amounts = to_numbers(column.array, str, "amount", decimal) * float(kind[1])
        except DataError:  # The column is then listed as not used.
            continue
        if (amounts >= 0).any() and not (kind[0] == "seconds" and (amounts > _YEARS).any()):
            found[kind[0]] = name, amounts
    return found


def as_records(
    entries: Mapping[str, tuple[np.ndarray, np.ndarray | None]], shape: tuple[int, int]
) -> dict[str, Cells]:
    """From flat positions of cells, each with an amount; or with None, for a count of them."""
    records = {}
    for name, (flat, given) in entries.items():
        amounts = np.ones(len(flat)) if given is None else given
        if (known := amounts >= 0).any():
            records[name] = from_entries(flat[known], amounts[known], known[known], shape)
    return records


def usage_frame(parts: Parts) -> pd.DataFrame | None:
    columns, width = {}, len(parts.items)
    for name in filter(parts.records.__contains__, USAGE):
        item, subject, totals, trials = parts.records[name].entries()
        columns[name] = pd.Series(totals / trials, subject * np.int64(width) + item)
    if not columns:
        return None
    frame = pd.DataFrame(columns).sort_index()
    ids = [parts.subjects.index, parts.items.index]
    index = pd.MultiIndex(ids, np.divmod(frame.index.to_numpy(), width), names=["subject", "item"])
    return frame.set_axis(index.remove_unused_levels())


def subjects_with(parts: Parts, name: str) -> pd.Index:
    if name not in parts.records:
        return parts.subjects.index[:0]
    return parts.subjects.index[np.unique(parts.records[name].entries().subject)]


def selection_warnings(parts: Parts) -> list[str]:
    """For whatever takes plain means."""
    doubts = {
        CHANCE: "were chosen adaptively, so plain means over them are not the benchmark's",
        STOPPED: "were run until a verdict was clear, so an ordinary interval is too sure",
    }
    return [
        f"The items of {listed(subjects)} {doubt}; see `jirt.harness.result` of the log."
        for name, doubt in doubts.items()
        if len(subjects := subjects_with(parts, name))
    ]


def unanswered_frame(parts: Parts) -> pd.DataFrame:
    width, counts = len(parts.subjects), {}
    scored = parts.observed.sum(0) if parts.metrics else parts.cells.answers[1]
    blank = np.zeros(0, np.int64)
    for name in (ERRORED, UNSCORED):
        counts[name] = np.zeros(width, np.int64)
        if name in parts.records:
            item, subject, _, trials = parts.records[name].entries()
            counts[name] = np.bincount(subject, trials, width).astype(np.int64)
            blank = np.union1d(blank, item * np.int64(width) + subject)
    if len(blank):
        row, subject = parts.cells.entries()[:2]
        blank = np.setdiff1d(blank, row % len(parts.items) * np.int64(width) + subject)
    counts["not_run"] = len(parts.items) - scored - np.bincount(blank % width, None, width)
    return pd.DataFrame(counts, parts.subjects.index.copy())
