"""The page's tables. Every figure is formatted here; the script sorts, filters and draws bars."""

import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jirt.reporting.words import Words
from jirt.support.results import figure
from jirt.support.text import percent, printable

MOST_ROWS = 100_000

_LONGEST_TEXT = 300


class Column(NamedTuple):
    name: str
    cells: list[str]
    kind: str = "text"  # or "number", or "interval"
    best: str = "low"  # what a first click on the heading puts on top
    axis: tuple[str, str] | None = None  # of an interval's bars, whose dot is the column before


class Table(NamedTuple):
    key: str  # in the page's address
    caption: str
    columns: list[Column]
    omitted: int
    first: int  # rows in view

    def packed(self, words: Words) -> dict[str, Any]:
        columns = [x._replace(name=words.text(x.name))._asdict() for x in self.columns]
        return self._asdict() | {"caption": words.text(self.caption), "columns": columns}


def table(
    key: str, caption: str, columns: Iterable[Column], most: int | None = None, first: int = 10
) -> Table:
    """Without its empty columns. A table that is little longer than `first` shows whole."""
    kept = [x for x in columns if any(x.cells)]
    count = len(kept[0].cells)
    rows = min(count, most or MOST_ROWS)
    kept = [x._replace(cells=x.cells[:rows]) for x in kept]
    return Table(key, caption, kept, count - rows, rows if rows <= 1.5 * first else first)


def ids(name: str, values: Iterable[object]) -> Column:
    return Column(name, ["" if pd.isna(x) is True else printable(x) for x in values])


def text(name: str, values: Iterable[object]) -> Column:
    """On one line, and cut short."""
    cells = ids(name, (re.sub(r"\s+", " ", x) if isinstance(x, str) else x for x in values)).cells
    return Column(
        name, [x if len(x) <= _LONGEST_TEXT else f"{x[:_LONGEST_TEXT]}..." for x in cells]
    )


def flags(name: str, values: Iterable[object]) -> Column:
    return Column(name, ["yes" if x else "" for x in values])


def chance(value: float) -> str:
    """Never 100%, since no estimate is certain."""
    return f"{min(value, 0.999):.1%}" if value >= 0.995 else f"{value:.0%}"


def best_end(lower_is_better: bool) -> str:
    return "low" if lower_is_better else "high"


def numbers(
    name: str, values: Any, shown: Callable[[float], str] | None = None, best: str = "high"
) -> Column:
    values = pd.Series(values)
    digits = 3 if values.dtype.kind == "f" and values.abs().max() <= 1 else 2
    shown = shown or ("{:,}".format if values.dtype.kind in "iu" else lambda x: figure(x, digits))
    cells = ["" if pd.isna(x) else shown(x).replace("inf", "\N{INFINITY}") for x in values.tolist()]
    return Column(name, cells, "number", best)


def intervals(
    name: str, lower: Any, upper: Any, shown: Callable[[float], str], bars: bool = True
) -> Column:
    """With `bars` on one axis, which holds every row whichever are in view."""
    ends = zip(*(numbers(name, x, shown).cells for x in (lower, upper)), strict=True)
    column = Column(name, [f"{x} to {y}" if x and y else "" for x, y in ends], "interval")
    known = (both := np.concatenate([lower, upper], dtype=float))[np.isfinite(both)]
    if not bars or not len(known) or not np.ptp(known):
        return column
    if shown(1).startswith("+"):  # A difference is read against 0.
        known = np.append(known, 0)
    step = 10 ** np.floor(np.log10(np.ptp(known) / 2))
    least, most = np.floor(known.min() / step) * step, np.ceil(known.max() / step) * step
    return column._replace(axis=(shown(least), shown(most)))


def estimates(
    name: str,
    values: pd.DataFrame,
    shown: Callable[[float], str],
    prob: float,
    best: str = "high",
    bars: bool = True,
) -> list[Column]:
    """A figure and then its interval, from three columns: the middle, the lower end, the upper."""
    middle, lower, upper = (x for _, x in values.items())
    return [
        numbers(name, middle, shown, best),
        intervals(f"{percent(prob)} interval", lower, upper, shown, bars),
    ]


def columns_of(frame: pd.DataFrame, names: dict[str, str] | None = None) -> list[Column]:
    """The index and the columns, whose names are jirt's own. `names` picks and renames some."""
    if names is not None:
        frame = frame[[x for x in names if x in frame]].rename(columns=names)
    found = [ids(str(x), frame.index.get_level_values(x)) for x in frame.index.names]
    for name, values in frame.items():
        name = str(name).replace("_", " ")
        if values.dtype.kind in "iuf":
            found.append(numbers(name, values, best="low" if "rank" in name else "high"))
        else:
            found.append((flags if values.dtype.kind == "b" else text)(name, values))
    return found
