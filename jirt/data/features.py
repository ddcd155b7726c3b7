"""Columns of metadata as the inputs of a network."""

from collections.abc import Iterable
from numbers import Real

import numpy as np
import pandas as pd

from jirt.support.errors import DataError, located
from jirt.support.text import listed, quoted


def feature_matrix(metadata: pd.DataFrame, names: Iterable[str]) -> np.ndarray:
    """Units by features, centred, with rows whose squared length averages 1.

    Each named column weighs the same, so that an embedding cannot drown a single number.
    """
    role, blocks = metadata.index.name, []
    for name in names:
        with located(f"{role} feature {quoted(name)}"):
            if name not in metadata.columns:
                known = listed(metadata.columns) if len(metadata.columns) else "none"
                raise DataError(
                    f"the {role}s have no such column (they have {known}); "
                    f"attach it with data.annotate({role}s=frame)."
                )
            blocks.append(_standardised(vectors(metadata[name])))
    return _unit_rows(np.hstack([np.empty((len(metadata), 0)), *blocks]))


def vectors(column: pd.Series) -> np.ndarray:
    """One row a unit, with NaN for what is missing."""
    role = column.index.name
    present = column.notna().to_numpy()
    rows: list[np.ndarray] = []
    for unit, value in column[present].items():
        row = _vector(value)
        if row is None or np.isinf(row).any():
            raise DataError(
                f"{role} {quoted(unit)} has {quoted(str(value)[:40])}, which is neither a finite "
                "number nor a vector of them; embed text, and expand categories with "
                "pandas.get_dummies."
            )
        if rows and len(row) != len(rows[0]):
            raise DataError(
                f"{role} {quoted(unit)} has a vector of length {len(row):,} where those before "
                f"have {len(rows[0]):,}; give all one length, or None where there is no vector."
            )
        rows.append(row)
    if np.isnan(rows).all():
        raise DataError("every value is missing; fill the column, or leave it out.")
    numbers = np.full((len(column), len(rows[0])), np.nan)
    numbers[present] = rows
    return numbers


def _vector(value: object) -> np.ndarray | None:
    try:
        array = np.asarray(float(value) if isinstance(value, Real) else value)
    except (ValueError, OverflowError):
        return None
    numeric = array.dtype.kind in "biuf" and array.ndim <= 1
    return array.astype(float).ravel() if numeric else None


def _standardised(numbers: np.ndarray) -> np.ndarray:
    """A missing value becomes the mean, and one more feature says which units had one."""
    table = pd.DataFrame(np.column_stack([numbers, np.isnan(numbers).any(axis=1)]))
    table = table.loc[:, table.max() > table.min()]
    table = table / table.abs().max()  # so that no square overflows
    return _unit_rows(((table - table.mean()) / table.std(ddof=0)).fillna(0).to_numpy(float))


def _unit_rows(matrix: np.ndarray) -> np.ndarray:
    return matrix / (np.sqrt(np.square(matrix).sum(axis=1).mean()) or 1)
