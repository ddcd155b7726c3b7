"""CSV and TSV, plain or gzipped."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from jirt.io.grid import Grid, arrow_text
from jirt.io.rows import Head, Row, find_header, to_grid
from jirt.io.streams import read_utf8
from jirt.support.errors import DataError
from jirt.support.limits import MOST_CELLS, check_cells
from jirt.support.text import FORMULA_START, unguarded

_DELIMITERS = ",\t;|"
_EXCEL_HINT = re.compile(rb'"?sep=([ -~\t])"?\r?\n')
_SNIFFED = 2**21
# Arrow pays for each column, so it parses the files that are large and narrow.
_LEAST_ARROW_BYTES, _MOST_ARROW_COLUMNS = 2**18, 100


class _Dialect(NamedTuple):
    delimiter: str
    spaced: bool  # a space follows each delimiter
    line_by_line: bool  # no field spans lines, whatever its quotes


def read_delimited(path: Path, delimiter: str | None = None) -> Grid:
    """Read every field as text, so that ids such as ``007`` and ``NA`` stay as they are."""
    raw, notes = read_utf8(path)
    if hint := _EXCEL_HINT.match(raw):
        raw, delimiter = b"\n" + raw[hint.end() :], hint[1].decode()
    dialect = _dialect(raw, delimiter)
    if len(raw) > MOST_CELLS:
        check_cells(raw.count(dialect.delimiter.encode()) + raw.count(b"\n"), 1, "fields")
    head = find_header(_records(raw, dialect))
    head = head._replace(notes=notes + head.notes)
    return _with_arrow(raw, dialect, head) or to_grid(head, clean=unguarded)


def _lines(raw: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(raw), "utf-8", newline="")


def _dialect(raw: bytes, delimiter: str | None) -> _Dialect:
    start = raw[:_SNIFFED].decode(errors="ignore")
    unquoted = re.sub(r'"[^"]*(?:"|$)', "q", start)
    lines = [line for line in islice(io.StringIO(unquoted, newline=None), 30) if line.strip()]

    def fit(delimiter: str) -> tuple[int, int, bool]:
        """Prefer what splits most lines into the same, largest number of fields."""
        counts = [line.count(delimiter) for line in lines]
        # Decimal commas split every row alike, but not the header.
        return max(
            ((counts.count(n), n, delimiter != ",") for n in counts if n), default=(0, 0, False)
        )

    mark = delimiter or max(_DELIMITERS, key=fit)
    # Spaces belong to the ids, unless every delimiter has one after it.
    split = [line.rstrip() for line in lines if mark in line]
    spaced = all(x.removesuffix(mark).count(mark) == x.count(f"{mark} ") for x in split)
    # TSV often has no quoting, so a quote in an answer must not swallow the following rows.
    line_by_line = mark == "\t" and b'"' in raw and _equal_tabs(raw)
    return _Dialect(mark, spaced, line_by_line)


def _equal_tabs(raw: bytes) -> bool:
    return len({line.count("\t") for line in _lines(raw) if line.strip()}) == 1


def _records(raw: bytes, dialect: _Dialect) -> Iterator[Row]:
    """Each row that is not blank, with the line on which it ends."""
    # The limit is the process's, and a long model answer in some other column would pass it.
    csv.field_size_limit(max(csv.field_size_limit(), min(len(raw), 2**31 - 1)))
    if dialect.line_by_line:
        rows = enumerate(map(_split_tabs, _lines(raw)), start=1)
        yield from (row for row in rows if any(map(str.strip, row[1])))
        return
    reader = csv.reader(
        _lines(raw), delimiter=dialect.delimiter, strict=True, skipinitialspace=dialect.spaced
    )
    line = 0
    try:
        for fields in reader:
            line = reader.line_num
            if any(map(str.strip, fields)):
                yield line, fields
    except csv.Error as error:
        raise DataError(
            f"line {line + 1} has a stray or unclosed quote ({error}); close it, or double it."
        ) from None


def _split_tabs(line: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter="\t", strict=True))
    except csv.Error:
        return line.rstrip("\r\n").split("\t")


def _with_arrow(raw: bytes, dialect: _Dialect, head: Head) -> Grid | None:
    """Parse a regular file quickly. None leaves anything doubtful to the careful reader."""
    if len(raw) < _LEAST_ARROW_BYTES or len(head.header) > _MOST_ARROW_COLUMNS or dialect.spaced:
        return None
    import pyarrow as pa
    from pyarrow import compute
    from pyarrow import csv as arrow_csv

    names, has_quotes = list(map(str, range(len(head.header)))), b'"' in raw
    start = sum(len(line.encode()) for line in islice(_lines(raw), head.line))
    try:
        columns = arrow_csv.read_csv(
            pa.BufferReader(pa.py_buffer(raw)[start:]),
            arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=2**24),
            arrow_csv.ParseOptions(delimiter=dialect.delimiter, newlines_in_values=has_quotes),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.large_string()), check_utf8=False
            ),
        ).columns
    except pa.ArrowInvalid:
        return None
    # Arrow lets an unclosed quote swallow the rows after it.
    if (has_quotes and any(map(_spans_lines, columns))) or _has_odd_rows(columns, head.header):
        return None
    if b"'" in raw:
        guard = f"^'({FORMULA_START})"
        columns = [
            compute.replace_substring_regex(x, guard, r"\1")
            if _any(compute.starts_with(x, "'"))
            else x
            for x in columns
        ]

    def place(position: int) -> str:
        body = (line for line, _ in _records(raw, dialect) if line > head.line)
        return f"line {next(islice(body, position, None))}"

    header = list(map(unguarded, head.header))
    return Grid(header, list(map(arrow_text, columns)), place, tuple(head.notes))


def _any(mask: Any) -> bool:
    from pyarrow import compute

    return bool(compute.any(mask).as_py())


def _spans_lines(column: Any) -> bool:
    texts = (bytes(chunk.buffers()[2] or b"") for chunk in column.chunks)
    return any(b"\n" in text or b"\r" in text for text in texts)


def _has_odd_rows(columns: list[Any], header: list[str]) -> bool:
    """Whether some row is blank, has only its first field, or starts like the header."""
    from pyarrow import compute

    if header[0] and _any(compute.equal(columns[0], header[0])):
        return True
    blank = True
    for column in columns[1:] or columns:
        empty = compute.or_(compute.equal(column, ""), compute.utf8_is_space(column))
        if not _any(blank := compute.and_(blank, empty)):
            return False
    return True
