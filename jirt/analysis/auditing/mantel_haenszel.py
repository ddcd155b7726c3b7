"""Mantel and Haenszel's common odds ratio, which assumes no model of the items."""

import numpy as np
import pandas as pd
from scipy.stats import chi2

from jirt.analysis.auditing.cell_expectations import CellExpectations

_FEWEST_A_STRATUM, _MOST_STRATA = 5, 50


def mantel_haenszel(expectations: CellExpectations, focal: np.ndarray) -> dict[str, np.ndarray]:
    """Each item's odds of success in the reference group over those outside it, at equal score."""
    if (
        not expectations.counted
        or not np.isin(expectations.observed[expectations.seen], (0, 1)).all()
    ):
        return dict.fromkeys(("mh_odds_ratio", "mh_p"), np.full(len(expectations.items), np.nan))
    right, strata = (expectations.observed == 1).astype("f4"), _strata(expectations)
    member = np.eye(strata.max() + 1, dtype=np.float32)[strata].T
    (a, b), (c, d) = (
        [(member[:, own] @ x[own]).astype(float) for x in (right, expectations.seen - right)]
        for own in (~focal, focal)
    )
    total = np.maximum(a + b + c + d, 2)
    excess = ((a * d - b * c) / total).sum(0)
    variance = ((a + b) * (c + d) * (a + c) * (b + d) / (total**2 * (total - 1))).sum(0)
    with np.errstate(divide="ignore", invalid="ignore"):
        statistic = np.maximum(np.abs(excess) - 0.5, 0) ** 2 / variance
        ratio = (a * d / total).sum(0) / (b * c / total).sum(0)
    return {"mh_odds_ratio": ratio, "mh_p": chi2.sf(statistic, 1)}


def _strata(expectations: CellExpectations) -> np.ndarray:
    """Equal totals, as in the textbook; bands where those are too thin, or not comparable."""
    count, whole = len(expectations.ability), expectations.seen.all()
    level = np.nansum(expectations.observed, 1) if whole else expectations.ability
    codes, distinct = pd.factorize(level)
    if whole and count >= _FEWEST_A_STRATUM * len(distinct):
        return codes
    bands = np.clip(count // (2 * _FEWEST_A_STRATUM), 2, _MOST_STRATA)
    return np.searchsorted(np.quantile(level, np.arange(1, bands) / bands), level)
