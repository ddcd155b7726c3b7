"""Ids are strings, kept exactly, in order of first appearance."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from jirt.support.errors import DataError
from jirt.support.text import listed, quoted

# Words a position in the user's terms: "row 3", "line 4".
Place = Callable[[int], str]


def is_blank(label: object) -> bool:
    return not label.strip() if isinstance(label, str) else pd.isna(label) is True


def _check_label(label: object, role: str, place: str) -> None:
    if is_blank(label):
        raise DataError(f"{place} has no {role} id; fill it in or remove it.")
    raise DataError(f"{place}: the {role} id {quoted(label)} holds a NUL character; remove it.")


def codes_of(column: Any) -> tuple[np.ndarray, Any]:
    """Number the distinct values by first appearance, in the smallest type that is at hand."""
    coded = getattr(column, "array", column)
    if isinstance(coded, pd.Categorical) and len(coded):
        # Categories that already stand in that order need no hashing.
        highest = np.maximum.accumulate(coded.codes[: coded.codes.argmax() + 1])
        steps = 1 + np.count_nonzero(highest[1:] != highest[:-1])
        if steps == len(coded.categories) and coded.codes.min() >= 0:
            return coded.codes, coded.categories
    return pd.factorize(column, use_na_sentinel=False)


def factorize(labels: Iterable[object], role: str, place: Place) -> tuple[np.ndarray, pd.Index]:
    """Return each label's position among the distinct ids, and those ids."""
    codes, ids = compact_codes(labels, role, place)
    return codes.astype(np.intp, copy=False), ids


def compact_codes(labels: Iterable[object], role: str, place: Place) -> tuple[np.ndarray, pd.Index]:
    """As `factorize`, but the positions may come in a narrow type."""
    column = labels if isinstance(labels, pd.Series) else pd.Series(list(labels), dtype=object)
    if column.dtype == object:
        # pandas would cut a string at a NUL, and take 1, 1.0 and True for one label.
        column = column.map(str, na_action="ignore").astype("string[pyarrow]")
    codes, distinct = codes_of(column)
    distinct = list(np.asarray(distinct, object) if _is_text(distinct) else distinct)
    for code, label in enumerate(distinct):
        if is_blank(label) or "\0" in str(label):
            _check_label(label, role, place(int(np.argmax(codes == code))))
    return codes, pd.Index([str(label) for label in distinct], name=role)


def _is_text(values: Any) -> bool:
    return isinstance(values.dtype, pd.StringDtype)


def unique_ids(labels: Iterable[object], role: str, place: Place) -> pd.Index:
    """Return the labels as ids, none of which may repeat."""
    codes, ids = factorize(labels, role, place)
    if len(ids) < len(codes):
        again = int(np.argmax(codes != np.arange(len(codes))))
        raise DataError(
            f"the {role} id {quoted(ids[codes[again]])} appears twice, at {place(codes[again])} "
            f"and {place(again)}; rename or remove one."
        )
    return ids


def locate(wanted: Iterable[object] | str, known: pd.Index) -> np.ndarray:
    """Return the positions of `wanted` among the `known` ids."""
    labels = wanted if isinstance(wanted, Iterable) and not isinstance(wanted, str) else [wanted]
    ids = unique_ids(labels, known.name, lambda position: f"position {position}")
    positions = known.get_indexer(ids)
    if (positions < 0).any():
        raise DataError(
            f"unknown {known.name} {listed(ids[positions < 0])}; "
            f"use ids from the data, which has {listed(known, 3)}."
        )
    return positions
