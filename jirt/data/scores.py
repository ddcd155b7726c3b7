"""Turn scores, as people write them, into numbers."""

import math
from collections.abc import Callable
from decimal import Decimal
from numbers import Real

import numpy as np
import pandas as pd

from jirt.support.errors import DataError
from jirt.support.text import quoted

_WORDS = {
    **dict.fromkeys(["true", "yes", "pass", "correct"], 1.0),
    **dict.fromkeys(["false", "no", "fail", "incorrect"], 0.0),
    **dict.fromkeys(["", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "-"], math.nan),
}


def as_number(value: object) -> float:
    """Return the value as a number: NaN where it is missing, infinite where it is no score."""
    if isinstance(value, str):
        word = value.strip().lower()
        if word in _WORDS:
            return _WORDS[word]
        try:
            return math.inf if "_" in word else float(word)
        except ValueError:
            return math.inf
    if isinstance(value, Real | Decimal | np.bool_):
        return float(value)
    return math.nan if value is None or value is pd.NA else math.inf


def to_numbers(values: np.ndarray, place: Callable[..., str], what: str = "score") -> np.ndarray:
    """Convert an array of any type; `place` words the index of the first value that fails."""
    if values.dtype.kind in "biuf":
        numbers = values
    else:
        flat = values.ravel() if values.dtype == object else values.astype(str).ravel()
        try:
            codes, distinct = pd.factorize(flat, use_na_sentinel=False)
        except TypeError:  # Lists and dicts cannot be hashed.
            codes, distinct = np.arange(len(flat)), flat
        numbers = np.array([as_number(value) for value in distinct])[codes].reshape(values.shape)
    if numbers.dtype.kind == "f" and (unusable := np.isinf(numbers)).any():
        index = np.unravel_index(np.argmax(unusable), values.shape)
        raise DataError(
            f"{place(*map(int, index))}: the {what} {quoted(values[index])} is not a finite "
            "number; correct it, or leave the cell empty if it is missing."
        )
    return numbers


def is_signed(scores: np.ndarray) -> bool:
    """Whether the scores are coded -1 for wrong and +1 for right."""
    wrong = np.count_nonzero(scores == -1) if scores.dtype.kind in "if" else 0
    return bool(
        wrong and wrong + np.count_nonzero(scores == 1) == np.count_nonzero(scores == scores)
    )


def totals_from_means(means: np.ndarray, trials: np.ndarray) -> np.ndarray:
    """Multiply out mean scores, taking 0.67 of three trials for the two successes that it is."""
    totals = means * trials
    decimals = next((d for d in range(2, 6) if np.allclose(means, means.round(d), 0, 1e-7)), 6)
    slack = 0.5 * 10.0**-decimals + 1e-7
    whole = totals.round()
    counted = (
        (np.abs(totals - whole) <= slack * trials * (trials > 1)) & (means >= 0) & (means <= 1)
    )
    return whole if counted.all() else totals
