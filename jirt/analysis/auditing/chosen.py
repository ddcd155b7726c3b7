"""The options that subjects chose, lined up with a fit."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from jirt.analysis.auditing.cell_expectations import CellExpectations
from jirt.data.choices import NO_CHOICE
from jirt.data.metadata import indexed_by_id
from jirt.data.responses import Responses
from jirt.support.errors import DataError, located
from jirt.support.text import counted, listed


class Chosen(NamedTuple):
    codes: np.ndarray  # subjects by items
    labels: np.ndarray  # by code, with None last, for NO_CHOICE
    keys: np.ndarray  # by item: what those who were marked right chose
    warnings: list[str]


def line_up(choices: object, expectations: CellExpectations) -> Chosen:
    if isinstance(choices, Responses):  # Options that are numbers read as scores.
        choices = choices.to_wide() if choices.choices is None else choices.choices
    with located("choices"):
        if not isinstance(choices, pd.DataFrame):
            raise DataError(
                f"got a {type(choices).__name__}; pass a DataFrame of subjects by items."
            )
        if not expectations.counted:
            raise DataError("they can only be set against right and wrong answers; leave them out.")
        frame = indexed_by_id(choices, "subject")
        for own, fitted in (
            (frame.index, expectations.subjects.index),
            (frame.columns, expectations.items.index),
        ):
            if not own.isin(fitted).any():
                raise DataError(
                    f"none of its {fitted.name} ids ({listed(own, 3)}) is in the fit "
                    f"({listed(fitted, 3)}); give a row a subject and a column an item."
                )
    values = frame.reindex(
        index=expectations.subjects.index, columns=expectations.items.index
    ).to_numpy(object)
    raw, spellings = pd.factorize(values.ravel())
    merged, labels = pd.factorize(pd.Series([_label(x) for x in spellings], dtype=object))
    codes = np.append(merged, NO_CHOICE)[raw].reshape(values.shape)

    right, told = expectations.observed > 0.5, expectations.seen & (codes != NO_CHOICE)
    subject, item = np.nonzero(right & told)
    tally = pd.DataFrame({"item": item, "code": codes[subject, item]}).value_counts().reset_index()
    first, keys = tally.drop_duplicates("item"), np.full(codes.shape[1], NO_CHOICE)
    keys[first["item"]] = first["code"]
    whole = np.isin(expectations.observed, (0, 1))
    warnings, clashes = [], int((told & whole & (right != (codes == keys[None]))).sum())
    if clashes > 0.05 * told.sum():
        warnings.append(
            f"In {counted(clashes, 'cell')} of {told.sum():,}, choice and score disagree: "
            "one option is both right and wrong. Check that the choices are from these runs, and "
            "that options were not shuffled between subjects."
        )
    spelled = np.array([*labels, None], object)
    return Chosen(codes, spelled, spelled[keys], warnings)


def _label(value: object) -> str | None:
    """A gap in a column of whole numbers turns 3 into 3.0."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        value = int(value)
    return str(value).strip() or None
