"""Parquet."""

from pathlib import Path

from jirt.data.tables import row_number
from jirt.io.grid import Grid
from jirt.support.errors import DataError


def read_parquet(path: Path) -> Grid:
    """Read the columns, with a saved pandas index first, where a CSV file would have it."""
    import pyarrow as pa
    from pyarrow import parquet

    try:
        with parquet.ParquetFile(path) as file:
            table = file.read()
    except (pa.ArrowException, OSError) as error:
        raise DataError(
            f"the Parquet file is truncated or damaged ({error}); copy it again."
        ) from None

    names = table.column_names
    saved = (table.schema.pandas_metadata or {}).get("index_columns", [])
    index = [names.index(name) for name in saved if isinstance(name, str) and name in names]
    order = index + [number for number in range(len(names)) if number not in index]
    header = ["" if names[k].startswith("__index_level_") else names[k] for k in order]
    # A categorical column would come out with its nulls turned into one of its categories.
    columns = [
        (x.cast(x.type.value_type) if pa.types.is_dictionary(x.type) else x).to_numpy()
        for x in map(table.column, order)
    ]
    for named_range in (x for x in saved if isinstance(x, dict) and x.get("name") is not None):
        # pandas stores evenly spaced integer ids as a description, not as a column.
        ids = range(named_range["start"], named_range["stop"], named_range["step"])
        header.insert(0, str(named_range["name"]))
        columns.insert(0, pa.array(ids).to_numpy())
    return Grid(header, columns, row_number)
