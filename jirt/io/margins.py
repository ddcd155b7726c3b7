"""The rows and columns of a table that hold totals or metadata, and no scores."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from jirt.data.codes import USUAL_CODES
from jirt.data.ids import codes_of
from jirt.data.meaning import usage_kind
from jirt.data.metric_columns import plain_name
from jirt.data.scores import roughly_numbers
from jirt.support.errors import DataError, warn
from jirt.support.text import listed, quoted

_TOTAL = (
    r"(sub|grand_?)?totals?|sum|mean|average|avg|overall|all|median|std|sd|stdev|count"
    r"|score|acc|accuracy|percent(age)?|pct|correct|solved|resolved|(pass|win|solve)_?rate"
)
_TOTAL_NAME = re.compile(rf"((n|num|row|column)_)?({_TOTAL})(_({_TOTAL}))?")
_NUMBER_NAME = re.compile(
    r"rank|(arena_)?elo|rating|(n_|num_)?param(eter)?s(_[bm])?|(model_)?size(_[bm])?|flops|index"
    r"|(release_)?(date|year)|version|(total_|avg_|mean_)?(cost|price|tokens|latency|time)(_\w+)?"
    r"|context(_length|_window)?|temperature|shots|seed|steps?|level|difficulty"
)
_FLAG_NAME = re.compile(
    r"(is_)?(open|open_?source|open_?weights?|proprietary|closed|moe|instruct|(fine_?)?tuned)"
)
_LEAST_ADDENDS, _MOST_TOTALS = 3, 5


class Margins(NamedTuple):
    rows: np.ndarray
    columns: np.ndarray
    far: np.ndarray  # the columns of scores that lie outside the range of the rest
    warnings: list[str]


def find_margins(
    values: np.ndarray,
    labels: np.ndarray,
    names: list[str],
    declared: list[str] | None,
    roles: tuple[str, str],
) -> Margins:
    """`declared` names the columns of metadata, and then nothing is guessed."""
    none = np.zeros(len(names), bool)
    if declared is not None:
        if absent := [x for x in declared if x and x not in names]:
            raise DataError(
                f"there is no column {quoted(absent[0])} to take as metadata; "
                f"use some of {listed(names, 12)}."
            )
        return Margins(np.zeros(len(labels), bool), np.isin(names, declared), none, [])

    numbers = _numbers(values)
    known = np.isfinite(numbers)
    other = known & (numbers != 0) & (np.abs(numbers) != 1)  # than right or wrong
    rows = _named(labels, _TOTAL_NAME)
    if rows.all() or not other[rows].any():
        rows[:] = False
    numbers, known, other = numbers[~rows], known[~rows], other[~rows]

    # A misspelt score among good ones is a fault, so text must be all that a column holds.
    is_text = np.isinf(numbers).any(0) & (~known.any(0) | _named(names, _NUMBER_NAME))
    if is_text.all():  # Then the scores are misspelt, and the first should be named.
        return Margins(rows, ~is_text, none, [])
    named = _named(names, _TOTAL_NAME) | _named(names, _NUMBER_NAME)
    named[[k for k in np.flatnonzero(other.any(0)) if usage_kind(names[k])]] = True
    columns = is_text | _named(names, _FLAG_NAME) | (named & other.any(0))
    numbers = np.where(known, numbers, np.nan)
    odd = np.flatnonzero(other.any(0) & ~columns)
    # Among ratings a sum has no look of its own, so the columns at either end are tried.
    few = len(odd) <= _MOST_TOTALS and 2 * len(odd) < (~columns).sum()
    suspects = {
        *(odd if few else odd[[0, -1]] if len(odd) else []),
        *np.flatnonzero(named & ~columns),
    }
    for suspect in sorted(suspects):
        rest = ~columns
        rest[[suspect, *(odd if few else [])]] = False
        columns[suspect] = _adds_up(numbers[:, suspect], numbers[:, rest], named[suspect])
    numbers[np.isin(numbers, USUAL_CODES) & (numbers != -1)] = np.nan  # Those are judged later.
    scored = ~columns & np.isfinite(numbers).any(0)
    return Margins(rows, columns, *_warnings(numbers, names, scored, *roles))


def total_rows(subjects: pd.Series, items: pd.Series, scores: pd.Series) -> np.ndarray | None:
    """In a long table: one id is a word such as "Total", and the other is blank, or it adds up."""
    named, blank = np.zeros((2, len(items)), bool)
    for ids in (subjects, items):
        codes, labels = codes_of(ids)
        texts = pd.Series(np.asarray(labels, object)).fillna("").astype(str).str.strip()
        is_total = texts.str.fullmatch(rf"\W*(grand )?({_TOTAL})\W*", case=False).to_numpy(bool)
        if is_total.any() and not is_total.all():
            named |= is_total[codes]
        if (texts == "").any():
            blank |= (texts == "").to_numpy()[codes]
    if (named & ~blank).any():
        numbers = _numbers(scores.to_numpy(object))
        keys = [codes_of(x)[0] for x in (subjects, items)] + [np.zeros(len(items))]
        groups = [pd.Series(np.where(named, np.nan, numbers)).groupby(x) for x in keys]
        sums = [x.transform(how).to_numpy() for x in groups for how in ("sum", "mean")]
        adds_up = np.isclose(sums, numbers, 1e-5, 0.006)[:, named & ~blank].any(0).all()
        # A real item may go by such a name, and then some of its scores are no totals.
        blank |= adds_up and not np.isin(numbers[named], (0, 1)).all()
    return named & blank if (named & blank).any() else None


def _numbers(values: np.ndarray) -> np.ndarray:
    """NaN for missing, and infinite for text."""
    if values.dtype != object:
        return values.astype(np.float32)
    codes, distinct = pd.factorize(values.ravel("F"), use_na_sentinel=False)
    with np.errstate(over="ignore"):
        return roughly_numbers(distinct).astype(np.float32)[codes].reshape(values.shape, order="F")


def _named(names: np.ndarray | list[str], pattern: re.Pattern[str]) -> np.ndarray:
    """Units in brackets and signs around a name, as in "Average (%)", do not count."""
    bare = (re.sub(r"\(.*\)|[^\w]", "", plain_name(x)).strip("_") for x in names)
    return np.array([bool(pattern.fullmatch(x)) for x in bare], bool)


def _adds_up(column: np.ndarray, others: np.ndarray, named: bool) -> bool:
    """Whether the column is the others' sum, mean or percentage, as far as rounding shows."""
    counts = np.isfinite(others).sum(1)
    seen = np.isfinite(column) & (counts > 0)
    if not seen.any() or (
        not named and (others.shape[1] < _LEAST_ADDENDS or len(np.unique(column[seen])) < 3)
    ):
        return False
    column, sums = column[seen], np.nansum(others[seen], axis=1, dtype=float)
    means, slack = sums / counts[seen], min(0.006, np.ptp(column) / 50)
    return any(
        np.allclose(column, total, 1e-5, slack * scale)
        for total, scale in ((sums, 1), (means, 1), (100 * means, 100))
    )


def _warnings(
    numbers: np.ndarray, names: list[str], scored: np.ndarray, down: str, across: str
) -> tuple[np.ndarray, list[str]]:
    """Warn of columns whose values lie far outside those of the rest."""
    found = np.zeros(len(names), bool)
    if scored.sum() <= _LEAST_ADDENDS:
        return found, []
    numbers = numbers[:, scored].astype(float)
    least, most = np.nanmin(numbers, axis=0), np.nanmax(numbers, axis=0)
    low, high = np.quantile(least, 0.25, method="higher"), np.quantile(most, 0.75, method="lower")
    high = max(high, 1) if low >= 0 else high
    reach = 0 if high == 1 and low in (-1, 0, 1) else 3 * (high - low)
    outside = ((numbers > high + reach) | (numbers < min(low, -1) - reach)).sum(0)
    if not (far := 2 * outside > np.isfinite(numbers).sum(0)).any():
        return found, []
    found[scored] = far
    doubt = (
        f"taken as {across}s, though far outside the other columns' range of {low:g} to {high:g}: "
        f"{listed(np.array(names, object)[scored][far])}; name the columns that describe "
        f"{down}s with `metadata=` (--metadata)"
    )
    warn(f"{doubt[0].upper()}{doubt[1:]}.", UserWarning)
    return found, [doubt]
