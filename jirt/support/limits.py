"""How large an input may be. Each limit is checked before the memory is taken."""

from jirt.support.errors import DataError

MOST_CELLS = 10**9  # subjects x items x metrics, and the fields of a table
MOST_SHEET_CELLS = 10**8
MOST_BYTES = 4 * 2**30  # of a table or of a member of an archive, once decompressed
MOST_RECORD_CHARACTERS = 256 * 2**20
MOST_NESTING = 500


def check_cells(rows: int, columns: int, words: str = "rows x columns", most: int = 0) -> None:
    if rows * columns > (most := most or MOST_CELLS):
        raise DataError(
            f"{rows:,} x {columns:,} ({words}) is over the limit of {most:,} cells; "
            "check that this is the table you mean, or read a part of it."
        )


def check_bytes(size: int, what: str = "the table") -> None:
    if size > MOST_BYTES:
        raise DataError(
            f"{what} is over the limit of {MOST_BYTES / 2**30:g} GiB, uncompressed; "
            "split it, or drop the long texts."
        )
