"""Columns of metadata: attach them to subjects or items, find one, and read its numbers."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from jirt.data.ids import unique_ids
from jirt.data.tables import row_number
from jirt.support.errors import DataError, located
from jirt.support.text import listed, quoted

ID_COLUMNS = {"subject": ("model", "subject"), "item": ("item",)}
_YEAR = pd.Timedelta(days=365.25)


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


def column_of(metadata: pd.DataFrame, asked: object) -> pd.Series:
    """By its name, or given outright."""
    role = metadata.index.name
    if isinstance(asked, Mapping | pd.Series):
        given = pd.Series(asked)
        name = "group" if given.name is None else str(given.name)
        return attach(metadata[[]], given.rename(name).rename_axis(role))[name]
    if not isinstance(asked, str):
        raise DataError(f"got a {type(asked).__name__}; name a column, or pass a Series by {role}.")
    if asked not in metadata.columns:
        present = f"it has {listed(metadata.columns, 12)}" if metadata.shape[1] else "it is empty"
        raise DataError(
            f"there is no column {quoted(asked)} in the {role} metadata ({present}); attach it "
            f"with annotate({role}s=...), or with --{role}s FILE."
        )
    return metadata[asked]


def present(values: pd.Series) -> pd.Series:
    """With NaN for blank text."""
    return values.mask(values.astype(str).str.strip() == "")


def as_numbers(known: pd.Series) -> pd.Series | None:
    """A column without gaps as numbers, or as years if it has dates; None if it has categories."""
    if not pd.api.types.is_datetime64_any_dtype(known):
        numbers = pd.to_numeric(known.astype(object), errors="coerce").astype(float)
        if np.isfinite(numbers).all():
            return numbers
        if (odd := ~np.isfinite(numbers)).mean() < 0.2 or numbers.notna().all():
            raise DataError(
                f"the column {quoted(known.name)} holds numbers, but {known.index.name} "
                f"{quoted(odd.idxmax())} has {quoted(known[odd].iloc[0])}; correct it."
            )
    dates = pd.to_datetime(known.astype(str), errors="coerce", format="ISO8601", utc=True)
    if dates.isna().any():
        return None
    return (1970 + (dates - pd.Timestamp(0, tz="UTC")) / _YEAR).rename(f"{known.name} (years)")
