"""Columns of metadata that hold amounts, such as lengths and costs."""

import numpy as np
import pandas as pd

from jirt.data.metadata import column_of
from jirt.support.errors import DataError
from jirt.support.text import quoted


def named_column(metadata: pd.DataFrame, asked: object, noun: str) -> pd.Series:
    """`column_of`, where values that come without a name are called `noun`."""
    given = column_of(metadata, asked)
    return given if isinstance(asked, str) or getattr(asked, "name", None) else given.rename(noun)


def amounts_of(given: pd.Series, noun: str, *, may_be_zero: bool = False) -> np.ndarray:
    """Finite numbers above 0, one for each subject or item."""
    role = given.index.name
    if pd.api.types.is_timedelta64_dtype(given):
        raise DataError(
            f"the column {quoted(given.name)} holds durations, and so names no unit; give numbers, "
            "as by dividing it by pd.Timedelta(minutes=1)."
        )
    values = pd.to_numeric(given.astype(object), errors="coerce").to_numpy(float, na_value=np.nan)
    if (bad := ~(np.isfinite(values) & (values >= 0 if may_be_zero else values > 0))).any():
        value, least = given.iloc[bad.argmax()], "from 0 up" if may_be_zero else "above 0"
        fault = "is missing" if pd.isna(value) else f"{quoted(value)} is not a number {least}"
        more = f" (as for {bad.sum() - 1:,} more)" if bad.sum() > 1 else ""
        raise DataError(
            f"column {quoted(given.name)}, {role} {quoted(given.index[bad.argmax()])}: the {noun} "
            f"{fault}{more}; give every {role} one, or fit without those that have none."
        )
    return values


def check_varied(values: np.ndarray, given: pd.Series, noun: str) -> None:
    if np.ptp(values) <= 1e-9 * values.max():
        raise DataError(
            f"the column {quoted(given.name)} is {values[0]:g} for every {given.index.name}, and "
            f"this takes {noun}s that differ; name another."
        )


def amount(value: float) -> str:
    """For reading, whatever its size.

    >>> amount(0.012345), amount(51.04), amount(924484.7)
    ('0.0123', '51', '924,485')
    """
    if value != value:
        return "-"
    return f"{value:,.0f}" if 99.5 <= value < 1e12 else f"{value:.3g}"


def shown_amounts(frame: pd.DataFrame) -> pd.DataFrame:
    """As text that is flush right under each heading."""
    text = frame.map(amount)
    return text.apply(lambda x: x.str.rjust(max(x.str.len().max(), len(x.name))))
