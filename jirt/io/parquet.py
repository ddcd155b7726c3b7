"""Parquet."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from jirt.data.tables import row_number
from jirt.io.grid import NESTED, PAIR, Grid, arrow_text
from jirt.io.json_stream import part
from jirt.io.streams import damaged
from jirt.support.errors import DataError
from jirt.support.limits import check_bytes, check_cells


@contextmanager
def open_parquet(path: Path, **options: Any) -> Iterator[Any]:
    import pyarrow as pa
    from pyarrow import parquet

    with path.open("rb") as source:
        try:
            with parquet.ParquetFile(source, **options) as file:
                yield file
        except DataError:
            raise
        except (pa.ArrowException, OSError, ValueError) as error:
            raise damaged("Parquet", error) from None


def read_parquet(path: Path, vectors: bool = False) -> Grid:
    """Read the columns, with a saved pandas index first, where a CSV file would have it.

    With `vectors`, a column of lists of floats becomes one of arrays.
    """
    import pyarrow as pa

    with open_parquet(path) as file:
        schema, metadata = file.schema_arrow, file.metadata
        check_cells(metadata.num_rows, len(schema))
        names, texts = schema.names, [x.name for x in schema if _is_text(x.type)]
        skipped = {x.name for x in schema if pa.types.is_nested(x.type) and x.name != PAIR}
        if embeddings := {x.name for x in schema if vectors and _is_vector(x.type)}:
            groups = map(metadata.row_group, range(metadata.num_row_groups))
            chunks = (x.column(k) for x in groups for k in range(x.num_columns))
            check_bytes(8 * sum(chunk.num_values for chunk in chunks))
            skipped -= embeddings
        if not skipped:  # Conversations may be far larger than the votes beside them.
            groups = map(metadata.row_group, range(metadata.num_row_groups))
            check_bytes(sum(group.total_byte_size for group in groups))
    # As dictionaries, repeated texts can be measured before they are spelled out.
    with open_parquet(path, read_dictionary=texts, metadata=metadata) as file:
        table = file.read(columns=[x for x in names if x not in skipped] if skipped else None)
        table.validate(full=True)
        check_bytes(sum(_spelled_size(chunk) for x in table.columns for chunk in x.chunks))
        flat, rows = map(_as_column, table.columns), table.num_rows
        nested = np.broadcast_to(np.array(NESTED, object), rows)
        columns = [nested if name in skipped else next(flat) for name in names]
        saved = part(schema.pandas_metadata, "index_columns", kind=list)

    index = [names.index(name) for name in saved if isinstance(name, str) and name in names]
    order = index + [number for number in range(len(names)) if number not in index]
    header = ["" if names[k].startswith("__index_level_") else names[k] for k in order]
    columns = [columns[k] for k in order]
    for named_range in (x for x in saved if isinstance(x, dict) and x.get("name") is not None):
        # pandas stores evenly spaced integer ids as a description, not as a column.
        start, step = (part(named_range, name, kind=int) for name in ("start", "step"))
        header.insert(0, str(named_range["name"]))
        columns.insert(0, start + step * np.arange(rows))
    return Grid(header, columns, row_number)


def _is_text(kind: Any) -> bool:
    import pyarrow as pa

    return kind in (pa.string(), pa.large_string(), pa.string_view())


def _is_vector(kind: Any) -> bool:
    import pyarrow as pa

    lists = pa.ListType | pa.LargeListType | pa.FixedSizeListType
    return isinstance(kind, lists) and pa.types.is_floating(kind.value_type)


def _spelled_size(chunk: Any) -> int:
    from pyarrow import compute

    if not hasattr(chunk, "dictionary") or not _is_text(chunk.dictionary.type):
        return 0
    return compute.sum(compute.binary_length(chunk.dictionary).take(chunk.indices)).as_py() or 0


def _as_column(column: Any) -> Any:
    import pyarrow as pa

    if pa.types.is_dictionary(column.type):  # Its nulls would come out as one of its categories.
        column = column.cast(column.type.value_type)
    return arrow_text(column) if _is_text(column.type) else column.to_numpy()
