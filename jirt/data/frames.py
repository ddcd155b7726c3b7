"""Tables in memory, from pandas or any library that speaks Arrow."""

import pandas as pd

from jirt.support.errors import DataError


def as_frame(table: object) -> pd.DataFrame:
    if isinstance(table, pd.DataFrame):
        return table
    if not (hasattr(table, "__arrow_c_stream__") and hasattr(table, "schema")):
        raise DataError(
            f"got a {type(table).__name__} where a pandas DataFrame, or a Polars or Arrow table, "
            "belongs; use jirt.read for a file, or Responses.from_array for an array."
        )
    import pyarrow as pa

    arrow = pa.table(table)
    for position, field in enumerate(arrow.schema):
        if pa.types.is_dictionary(field.type) and pa.types.is_string_view(field.type.value_type):
            # Polars' categories, which Arrow can convert only in two steps.
            plain = arrow.column(position).cast(pa.dictionary(pa.int32(), pa.large_string()))
            arrow = arrow.set_column(position, field.name, plain)
    return arrow.to_pandas()
