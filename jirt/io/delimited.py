"""CSV and TSV, plain or gzipped."""

import codecs
import csv
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from jirt.io.grid import Grid
from jirt.support.errors import DataError
from jirt.support.text import counted

_DELIMITERS = ",\t;|"
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\r?\n')
_ROWS_AT_ONCE = 2000


def read_delimited(path: Path, delimiter: str | None = None) -> Grid:
    """Read every field as text, so that ids such as ``007`` and ``NA`` stay as they are."""
    text, notes = _decode(_unzip(path.read_bytes()))
    if hint := _EXCEL_HINT.match(text):
        text, delimiter = "\n" + text[hint.end() :], hint[1]
    records = _records(text, delimiter or _sniff(text))
    first = list(islice(records, _ROWS_AT_ONCE))
    if not first:
        raise DataError("the file is empty; give a header line and a row for each subject.")
    if titles := _count_titles([fields for _, fields in first]):
        notes.append(f"{counted(titles, 'line')} above the header skipped")
    (_, header), *batch = first[titles:]
    if batch and all(len(fields) == len(header) + 1 for _, fields in batch):
        # R names no column for its row names; other tools end each row with a delimiter.
        named_rows = any(fields[-1] for _, fields in batch) or len(header) < 2
        header = ["", *header] if named_rows else [*header, ""]

    # One string object for each distinct value keeps a large file to a pointer a field.
    shared: dict[str, str] = {}
    blocks, lines = [np.empty((0, len(header)), object)], []
    while batch:
        for line, fields in batch:
            _check_width(line, fields, len(header))
        flat = [field for _, fields in batch for field in fields[: len(header)]]
        block = np.array(list(map(shared.setdefault, flat, flat)), object)
        blocks.append(block.reshape(len(batch), -1))
        lines += [line for line, _ in batch]
        batch = list(islice(records, _ROWS_AT_ONCE))
    columns = list(np.concatenate(blocks).T)
    return Grid(header, columns, lambda position: f"line {lines[position]}", tuple(notes))


def _unzip(raw: bytes) -> bytes:
    if not raw.startswith(b"\x1f\x8b"):
        return raw
    try:
        return gzip.decompress(raw)
    except (EOFError, OSError, zlib.error) as error:
        raise DataError(
            f"the gzip file is truncated or damaged ({error}); copy it again."
        ) from None


def _decode(raw: bytes) -> tuple[str, list[str]]:
    try:
        if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            return raw.decode("utf-16"), []
        if b"\0" not in raw and not raw.startswith(b"PK\x03\x04"):
            try:
                return raw.decode("utf-8-sig"), []
            except UnicodeDecodeError:
                return raw.decode("cp1252"), ["not UTF-8, so read as Windows-1252"]
    except UnicodeDecodeError:
        pass
    raise DataError("this is neither text nor Parquet; save the table as CSV in UTF-8.")


def _sniff(text: str) -> str:
    """The delimiter that splits most of the first lines into the same, largest number of fields."""
    unquoted = re.sub(r'"[^"]*(?:"|$)', "q", text[: 2**21])
    lines = [line for line in islice(io.StringIO(unquoted, newline=None), 30) if line.strip()]

    def fit(delimiter: str) -> tuple[int, int, bool]:
        counts = [line.count(delimiter) for line in lines]
        # Decimal commas split every row alike, but not the header.
        return max(
            ((counts.count(n), n, delimiter != ",") for n in counts if n), default=(0, 0, False)
        )

    return max(_DELIMITERS, key=fit)


def _records(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not blank, with the line on which it ends."""
    # The limit is the process's, and a long model answer in some other column would pass it.
    csv.field_size_limit(max(csv.field_size_limit(), min(len(text), 2**31 - 1)))
    if delimiter == "\t" and '"' in text:
        # TSV often has no quoting, so a quote in an answer must not swallow the following rows.
        lines = list(io.StringIO(text, newline=""))
        if len({line.count("\t") for line in lines if line.strip()}) == 1:
            rows = enumerate(map(_split_tabs, lines), start=1)
            yield from (row for row in rows if any(map(str.strip, row[1])))
            return
    # Spaces belong to the ids, unless the header has one after every delimiter.
    source = io.StringIO(text, newline="")
    header = next((line for line in source if delimiter in line), "")
    spaced = header.count(delimiter) == header.count(f"{delimiter} ")
    source.seek(0)
    reader = csv.reader(source, delimiter=delimiter, strict=True, skipinitialspace=spaced)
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


def _count_titles(rows: list[list[str]]) -> int:
    """How many rows stand above the header, each filling one field of a wider table."""
    filled = [sum(bool(field.strip()) for field in row) for row in rows[:20]]
    header = next((number for number, count in enumerate(filled) if count > 1), 0)
    # A pandas table of one item has a header with one name, after the blank one of its index.
    return header if all(row[0].strip() for row in rows[:header]) else 0


def _check_width(line: int, fields: list[str], width: int) -> None:
    if len(fields) < width or any(map(str.strip, fields[width:])):
        raise DataError(
            f"line {line} has {counted(len(fields), 'field')} and the header has {width:,}; the "
            "file may be cut short. Give every row a field a column, and quote any id that holds "
            "the delimiter."
        )
