"""Columns of metadata as terms of a regression: numbers, logs, dates and categories."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from jirt.data.metadata import as_numbers, attach, column_of, present
from jirt.support.errors import DataError
from jirt.support.text import counted, listed, quoted

FEWEST_ROWS = 5

_MOST_CATEGORIES, _FEWEST_A_CATEGORY = 30, 3
_LOGS = {"log": np.log, "log2": np.log2, "log10": np.log10}
_CALL = re.compile(r"(log|log2|log10)\((.+)\)")


def blocks_of(metadata: pd.DataFrame, asked: object) -> list[pd.DataFrame]:
    """A frame of terms for each column, with NaN where its value is missing."""
    if isinstance(asked, pd.Series | pd.DataFrame):
        metadata = attach(metadata[[]], asked)
        asked = list(metadata.columns)
    names = list(asked) if isinstance(asked, Iterable) and not isinstance(asked, str) else [asked]
    return [_terms(_column(metadata, name)) for name in dict.fromkeys(names)]


def usable_blocks(metadata: pd.DataFrame) -> list[pd.DataFrame]:
    """Those of every column that makes a single term."""
    found = []
    for name in metadata.columns:
        try:
            found.append(_terms(metadata[name]))
        except DataError:
            continue
    return [x for x in found if x.shape[1] == 1]


def _column(metadata: pd.DataFrame, name: object) -> pd.Series:
    call = _CALL.fullmatch(name) if isinstance(name, str) and name not in metadata else None
    if call is None:
        return column_of(metadata, name)
    given = present(column_of(metadata, call[2]))
    values = pd.to_numeric(given, errors="coerce").astype(float)
    if (bad := given.notna() & ~(values > 0)).any():
        raise DataError(
            f"{name}: {metadata.index.name} {quoted(bad.idxmax())} has "
            f"{quoted(given[bad].iloc[0])}, which has no logarithm; correct it, or leave it empty."
        )
    return _LOGS[call[1]](values).rename(name)


def _terms(values: pd.Series) -> pd.DataFrame:
    name, values = values.name, present(values)
    known = values.dropna()
    if len(known) < FEWEST_ROWS or known.astype(str).nunique() < 2:
        raise DataError(
            f"the column {quoted(name)} has {counted(len(known), 'value')}, "
            f"{known.astype(str).nunique()} of them distinct: too few to tell. It takes "
            f"{FEWEST_ROWS} that are not all alike."
        )
    if (numbers := as_numbers(known)) is not None:
        return numbers.reindex(values.index).to_frame()
    sizes = known.astype(str).value_counts()
    kept = sizes.index[sizes >= _FEWEST_A_CATEGORY]
    if not 2 <= len(kept) <= _MOST_CATEGORIES:
        raise DataError(
            f"the column {quoted(name)} ({listed(sizes.index, 3)}) is neither numbers, dates as "
            f"YYYY-MM-DD, nor 2 to {_MOST_CATEGORIES} categories of at least {_FEWEST_A_CATEGORY}; "
            "recode it."
        )
    labels = known.astype(str)[known.astype(str).isin(kept)]
    terms = {f"{name}: {x} vs {kept[0]}": (labels == x).astype(float) for x in kept[1:]}
    return pd.DataFrame(terms).reindex(values.index)
