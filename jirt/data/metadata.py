"""Attach columns of metadata to subjects or items."""

import pandas as pd

from jirt.data.ids import unique_ids
from jirt.data.tables import row_number
from jirt.support.errors import DataError, located
from jirt.support.text import listed

ID_COLUMNS = {"subject": ("model", "subject"), "item": ("item",)}


def indexed_by_id(frame: pd.DataFrame, role: str) -> pd.DataFrame:
    frame = frame.rename(columns=str)
    if frame.columns.has_duplicates:
        repeated = frame.columns[frame.columns.duplicated()]
        raise DataError(f"the column {listed(repeated)} appears twice; rename one.")
    named = [name for name in ID_COLUMNS[role] if name in frame.columns]
    if named and frame.index.name is None and pd.api.types.is_integer_dtype(frame.index):
        frame = frame.set_index(named[0])
    return frame.set_axis(unique_ids(frame.index, role, row_number))


def attach(current: pd.DataFrame, extra: pd.DataFrame | pd.Series) -> pd.DataFrame:
    """Add the columns of `extra` by id. Ids that the data lack are dropped."""
    role = current.index.name
    with located(f"{role} metadata"):
        if not isinstance(extra, pd.DataFrame | pd.Series):
            raise DataError(f"got a {type(extra).__name__}; pass a DataFrame indexed by id.")
        frame = indexed_by_id(pd.DataFrame(extra), role)
        if not frame.index.isin(current.index).any():
            raise DataError(
                f"none of its ids ({listed(frame.index, 3)}) is in the data "
                f"({listed(current.index, 3)}); index the frame by {role} id."
            )
    added = frame.reindex(current.index)
    return pd.concat([current.drop(columns=added.columns, errors="ignore"), added], axis=1)
