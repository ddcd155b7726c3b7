"""Excel workbooks."""

import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any

from jirt.io.grid import Grid
from jirt.io.rows import Row, find_header, to_grid
from jirt.io.streams import damaged
from jirt.support.errors import DataError
from jirt.support.limits import MOST_SHEET_CELLS, check_bytes, check_cells
from jirt.support.text import listed, quoted

_MOST_ROWS = 2**20  # as in Excel


def read_excel(path: Path, sheet: str | None) -> Grid:
    """Read the values that Excel last showed; no formula is worked out."""
    import openpyxl

    with path.open("rb") as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # They concern styles and add-ins.
        try:
            with zipfile.ZipFile(file) as archive:
                check_bytes(sum(x.file_size for x in archive.infolist()), "the workbook")
            with closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book:
                chosen = _choose_sheet(book.worksheets, sheet)
                rows, several = list(_rows(chosen)), len(book.worksheets) > 1
        except DataError:
            raise
        except Exception as error:  # openpyxl lets through whatever its parsers raise.
            raise damaged("Excel", error) from None
    width = max((len(fields) for _, fields in rows), default=0)
    padded = ((number, fields + [""] * (width - len(fields))) for number, fields in rows)
    grid = to_grid(find_header(padded, "row"), "row")
    return grid._replace(notes=(f"from the sheet {quoted(chosen.title)}",) * several + grid.notes)


def _choose_sheet(sheets: list[Any], name: str | None) -> Any:
    if name is not None:
        if not (named := [x for x in sheets if x.title == str(name)]):
            titles = listed((x.title for x in sheets), 12)
            raise DataError(f"there is no sheet {quoted(name)}; use one of {titles}.")
        return named[0]
    filled = [x for x in sheets if x.sheet_state == "visible" and next(_rows(x), None)]
    filled = list(filter(_holds_table, filled)) or filled
    if len(filled) > 1:
        raise DataError(
            f"several sheets hold data; name one of {listed((x.title for x in filled), 12)} "
            "with `sheet=` (--sheet)."
        )
    return (filled or sheets)[0]


def _holds_table(sheet: Any) -> bool:
    """As against a sheet of remarks, which has no two rows of several cells."""
    return sum(sum(map(bool, fields)) > 1 for _, fields in islice(_rows(sheet), 50)) > 1


def _rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # Writers often state them wrongly.
    count = width = 0
    for number, values in enumerate(sheet.iter_rows(values_only=True), start=1):
        if number > _MOST_ROWS:
            raise DataError(f"the sheet has over {_MOST_ROWS:,} rows; save the table as CSV.")
        fields = list(map(_as_text, values))
        while fields and not fields[-1].strip():
            fields.pop()
        if fields:
            count, width = count + 1, max(width, len(fields))
            check_cells(count, width, most=MOST_SHEET_CELLS)
            yield number, fields


def _as_text(value: object) -> str:
    if isinstance(value, datetime):
        return str(value).removesuffix(" 00:00:00")
    return "" if value is None else str(value)
