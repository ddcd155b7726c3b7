"""From rows of text, as CSV and Excel hold them, to a grid."""

from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from jirt.io.grid import Grid
from jirt.support.errors import DataError
from jirt.support.limits import check_cells
from jirt.support.text import counted, quoted

Row = tuple[int, list[str]]  # a number, and fields that are not all blank

_ROWS_AT_ONCE = 200
_MOST_TITLES = 20


class Head(NamedTuple):
    header: list[str]
    line: int
    body: Iterator[Row]
    notes: list[str]


def find_header(rows: Iterator[Row], word: str = "line") -> Head:
    first = list(islice(rows, _ROWS_AT_ONCE))
    if not first:
        raise DataError(f"{word} 1: the file is empty; give a header and a row for each subject.")
    titles = _count_titles([fields for _, fields in first])
    (line, header), *body = first[titles:]
    if body and all(len(fields) == len(header) + 1 for _, fields in body):
        # R names no column for its row names; other tools end each row with a delimiter.
        named_rows = any(fields[-1] for _, fields in body) or len(header) < 2
        header = ["", *header] if named_rows else [*header, ""]
    notes = [f"{counted(titles, word)} above the header skipped"] if titles > 0 else []
    return Head(header, line, chain(body, rows), notes)


def to_grid(head: Head, word: str = "line", clean: Callable[[str], str] = str) -> Grid:
    """`clean` is applied once to each distinct field."""
    width, notes = len(head.header), list(head.notes)
    body = _without_repeats(_without_footer(head.body, width, notes), head.header, notes)
    # One string object for each distinct value keeps a large file to a pointer a field.
    shared = _Cleaned(clean)
    blocks, lines = [np.empty((0, width), object)], []
    while batch := list(islice(body, _ROWS_AT_ONCE)):
        for line, fields in batch:
            _check_width(f"{word} {line}", fields, width)
            lines.append(line)
        check_cells(len(lines), width)
        flat = chain.from_iterable(fields[:width] for _, fields in batch)
        blocks.append(np.array(list(map(shared.__getitem__, flat)), object).reshape(-1, width))
    columns = list(np.concatenate(blocks).T)
    header = list(map(clean, head.header))
    return Grid(header, columns, lambda position: f"{word} {lines[position]}", tuple(notes))


class _Cleaned(dict[str, str]):
    def __init__(self, clean: Callable[[str], str]) -> None:
        self._clean = clean

    def __missing__(self, field: str) -> str:
        return self.setdefault(field, self._clean(field))


def _filled(fields: list[str]) -> int:
    return sum(bool(field.strip()) for field in fields)


def _count_titles(rows: list[list[str]]) -> int:
    """How many rows stand above the header, each filling a field or two of a wider table."""
    rows = rows[:_MOST_TITLES]
    filled = list(map(_filled, rows))
    few = 2 if max(filled) > 3 else 1
    for number, (row, count) in enumerate(zip(rows, filled, strict=True)):
        # pandas leaves the names of the index blank, so a header may fill only its last fields.
        if count > few or (row[-1].strip() and not row[0].strip()):
            return number
    return 0


def _without_footer(rows: Iterator[Row], width: int, notes: list[str]) -> Iterator[Row]:
    """Drop last rows that hold a remark: one field of several words, set off by a blank row."""
    held: list[Row] = []
    previous = None
    for line, fields in rows:
        set_off = held or (previous is not None and line > previous + 1)
        if set_off and width > 1 and _filled(fields) == 1 and " " in fields[0].strip():
            held.append((line, fields))
        else:
            yield from held
            yield line, fields
            held = []
        previous = line
    if held:
        notes.append(f"a remark under the table skipped ({quoted(held[0][1][0], 40)})")


def _without_repeats(rows: Iterator[Row], header: list[str], notes: list[str]) -> Iterator[Row]:
    """Drop the further headers that joining files with `cat` leaves."""
    repeats = 0
    for row in rows:
        if row[1] == header and not all(x.strip().isdigit() for x in header[1:]):
            repeats += 1
        else:
            yield row
    if repeats:
        notes.append(f"{counted(repeats, 'repeat')} of the header skipped")


def _check_width(place: str, fields: list[str], width: int) -> None:
    if len(fields) < width or any(map(str.strip, fields[width:])):
        raise DataError(
            f"{place} has {counted(len(fields), 'field')} and the header has {width:,}; the "
            "file may be cut short. Give every row a field a column, and quote any id that holds "
            "the delimiter."
        )
