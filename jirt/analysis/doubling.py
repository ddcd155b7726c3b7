"""How fast horizons grow with the date of release."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from jirt.analysis.dominance import undominated
from jirt.posterior.intervals import interval
from jirt.support.errors import DataError
from jirt.support.text import quoted

FEWEST_SUBJECTS = 3

_YEARS = (1900, 2200)  # A number between these is a year.


class Trend(NamedTuple):
    """A straight line in the logarithm of the horizon, with its doubling time in days."""

    members: np.ndarray  # the subjects' positions
    days: float = np.nan
    lower: float = np.nan
    upper: float = np.nan
    rate: float = np.nan  # a day, through the members' mean day and mean log horizon


def _as_dates(given: pd.Series) -> pd.Series:
    """From dates, their ISO text, or years. Anything else is NaT."""
    years = pd.to_numeric(given.astype(str), errors="coerce").astype(float)
    years = years.where(years.between(*_YEARS))
    text = given.astype(str).mask(years.notna())
    dates = pd.to_datetime(text, errors="coerce", format="ISO8601", utc=True).dt.tz_localize(None)
    if years.isna().all():
        return dates
    starts = pd.to_datetime((years // 1).fillna(1970).astype(int).astype(str), format="%Y")
    return dates.fillna(starts + pd.to_timedelta((years % 1 * 365).round(), "D"))


def start_date(since: object) -> pd.Timestamp:
    if pd.isna(date := _as_dates(pd.Series([since])).iloc[0]):
        raise DataError(f"since={quoted(since)} is no date; write it as YYYY-MM-DD.")
    return date


def are_dates(given: pd.Series) -> bool:
    try:
        release_dates(given)
    except DataError:
        return False
    return True


def release_dates(given: pd.Series) -> pd.Series:
    if (bad := (dates := _as_dates(given)).isna()).any():
        value = given[bad].iloc[0]
        has = "no date" if pd.isna(value) else f"{quoted(value)}, which is no date,"
        raise DataError(
            f"subject {quoted(bad.idxmax())} has {has} in the column {quoted(given.name)}; give "
            "every subject one, as YYYY-MM-DD."
        )
    if dates.nunique() < 2:
        raise DataError(
            f"the column {quoted(given.name)} is {dates.iloc[0]:%Y-%m-%d} for every subject, and a "
            "trend takes dates that differ; name another, or leave out `dates`."
        )
    return dates


def record_setters(days: np.ndarray, level: np.ndarray) -> np.ndarray:
    """The positions of those that beat all that came out before them, or on the same day."""
    return np.flatnonzero(undominated(level, days))


def trend(days: np.ndarray, logs: np.ndarray, members: np.ndarray, prob: float) -> Trend:
    """`logs` are draws by subjects. Each draw's slope gets the t error that its scatter implies."""
    days, logs = days[members], logs[:, members]
    if len(members) < FEWEST_SUBJECTS or not np.ptp(days):
        return Trend(members)
    days, logs = days - days.mean(), logs - logs.mean(1, keepdims=True)
    rate, df = logs @ days / (days @ days), len(members) - 2
    error = np.sqrt(((logs - np.outer(rate, days)) ** 2).sum(1) / df / (days @ days))
    drawn = rate + error * np.random.default_rng(1).standard_t(df, len(rate))
    slow, fast = interval(drawn, prob)
    middle = float(np.median(rate))
    time, lower, upper = (np.log(2) / x if x > 0 else np.inf for x in (middle, fast, slow))
    return Trend(members, time, lower, upper, middle)
