"""Whether tables drawn from the model look like the real one."""

from math import isqrt
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from jirt.analysis.features import features, vote_features
from jirt.data.sources import Data
from jirt.models.base import Model
from jirt.posterior.intervals import interval
from jirt.posterior.observations import Observations, thinned
from jirt.posterior.result import Posterior, view_of
from jirt.posterior.view import FitView
from jirt.support.errors import DataError, check_count, check_prob, check_seed
from jirt.support.plots import BLUE, ORANGE, label_rows
from jirt.support.results import Result
from jirt.support.text import percent

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def posterior_predictive_check(
    post: Posterior,
    *,
    source: str | None = None,
    replicates: int = 200,
    prob: float = 0.95,
    max_cells: int = 1_000_000,
    seed: int = 0,
) -> "PredictiveCheck":
    """Set features of the data against those of tables drawn from the fit.

    Each table has the same subjects, items, trials and missing cells as the real one. Scores
    that are not right or wrong count as shares of their range, with several metrics averaged.

    Parameters
    ----------
    source
        Of a joint fit, ``"static"``, ``"rewards"`` or ``"votes"``. By default the first it has.
    max_cells
        A larger table is checked on a random selection of its subjects and items, or votes.

    Returns
    -------
    PredictiveCheck
        Its ``table`` is by statistic: the ``observed`` value, the median ``replicated`` one with
        its interval ``lower`` to ``upper``, ``p_value``, the share of replicates above the
        observed value (ties count half), and ``flagged``, where it is outside the interval.
        ``residual_dependence`` and ``cycles`` are flagged only above it: little is no fault.
    """
    view = view_of(post)
    check_replicates(replicates, prob, seed)
    return _check(view, source, thinned(view.count, replicates), prob, max_cells, seed, "posterior")


def prior_predictive_check(
    data: Data,
    model: Model | str | None = None,
    *,
    source: str | None = None,
    replicates: int = 200,
    prob: float = 0.95,
    max_cells: int = 1_000_000,
    seed: int = 0,
) -> "PredictiveCheck":
    """Set features of the data against those of tables drawn from the prior, with no fit.

    The options and the result are those of `posterior_predictive_check`.
    """
    from jirt.posterior.from_numpyro import from_prior  # It samples the NumPyro program.

    check_replicates(replicates, prob, seed)
    view = FitView(from_prior(data, model, replicates, seed))
    return _check(view, source, np.arange(replicates), prob, max_cells, seed, "prior")


def check_replicates(replicates: int, prob: float, seed: int) -> None:
    check_count("replicates", replicates)
    check_prob(prob)
    check_seed(seed)
    if replicates < (needed := round(2 / (1 - prob))):
        raise DataError(
            f"replicates={replicates} cannot resolve the tails of prob={prob}; "
            f"use at least {needed:,}, or a lower `prob`."
        )


def _selection(seen: Observations, max_cells: int, seed: int) -> Observations:
    """Some subjects by some items, with the longer side cut first; or some votes."""
    check_count("max_cells", max_cells, minimum=100)
    rng = np.random.default_rng(seed)

    def among(owners: np.ndarray, most: Any) -> np.ndarray:
        is_chosen = np.zeros(owners.max() + 1, bool)
        is_chosen[rng.permutation(np.flatnonzero(np.bincount(owners)))[:most]] = True
        return is_chosen[owners]

    if seen.noun == "vote":
        return seen.take(among(np.arange(seen.size), max_cells))
    items = np.count_nonzero(np.bincount(seen.item))
    seen = seen.take(among(seen.subject, max(isqrt(max_cells), max_cells // items)))
    return seen.take(among(seen.item, max_cells // np.count_nonzero(np.bincount(seen.subject))))


def _check(
    view: FitView,
    source: str | None,
    draws: np.ndarray,
    prob: float,
    max_cells: int,
    seed: int,
    origin: str,
) -> "PredictiveCheck":
    whole = view.observations(source := view.source(source))
    seen = _selection(whole, max_cells, seed)
    (subjects, row), (items, column) = (
        np.unique(x, return_inverse=True) for x in (seen.subject, seen.item)
    )
    # Other scores than counts are averaged over their trials and metrics.
    tried = seen.trials > 0
    weights = 1 if seen.counted else tried / np.maximum(seen.trials, 1) / tried.sum(0)

    places = row * len(items) + column

    def laid_out(values: Any) -> np.ndarray:
        table = np.zeros(len(subjects) * len(items))
        table[places] = values
        return table.reshape(len(subjects), -1)

    trials = None if source == "votes" else laid_out(seen.trials[0] if seen.counted else 1)

    def described(totals: np.ndarray) -> dict[str, float]:
        if trials is None:
            return vote_features(seen.subject, seen.units["rival"], totals[0].astype(float))
        # A wide prior on a log scale can overflow.
        return features(laid_out((totals.clip(-1e30, 1e30) * weights).sum(0)), trials)

    observed = pd.Series(described(seen.totals)).dropna()
    tables = seen.replicates(draws, seed, f"Drawing tables from the {origin}")
    drawn = pd.DataFrame(map(described, tables))
    rows = {}
    # Rounded, so that equal values tie whatever the order of their sums.
    for name, value in observed.round(10).items():
        if len(values := drawn[name].dropna().round(10).to_numpy()):
            tail = (1 + np.sign(values - value).mean()) / 2
            rows[name] = [value, np.median(values), *interval(values, prob), tail]
    table = pd.DataFrame(
        rows.values(),
        pd.Index(rows, name="statistic"),
        ["observed", "replicated", "lower", "upper", "p_value"],
    )
    too_low = (table["observed"] < table["lower"]) & ~table.index.isin(
        ["residual_dependence", "cycles"]
    )
    table["flagged"] = too_low | (table["observed"] > table["upper"])

    where = f"the {percent(prob)} interval of {len(drawn):,} tables drawn from the {origin}"
    findings = [f"No statistic is flagged against {where}."]
    if table["flagged"].any():
        findings = [f"Outside {where}: {', '.join(table.index[table['flagged']])}."]
    if seen.size < whole.size:
        part = f"{len(subjects):,} subjects x {len(items):,} items"
        part = f"{seen.size:,} votes" if trials is None else part
        findings.append(f"Checked on {part} chosen at random; raise `max_cells` for more.")
    findings += view.source_notes(source)
    return PredictiveCheck(table, findings, subjects=len(subjects), items=int((items >= 0).sum()))


class PredictiveCheck(Result):
    """The result of `jirt.posterior_predictive_check` or of `jirt.prior_predictive_check`."""

    __slots__ = ()

    def _figure_size(self) -> tuple[float, float]:
        return 7.5, 1.2 + 0.4 * len(self._table)

    def _draw(self, ax: "Axes") -> None:
        table, rows = self._table, np.arange(len(self._table))
        half = ((table["upper"] - table["lower"]) / 2).clip(lower=1e-9)
        place = ((table["observed"] - table["lower"]) / half - 1).clip(-4, 4)
        ax.hlines(rows, -1, 1, color=BLUE, alpha=0.3, lw=8)
        ax.scatter(place, rows, c=np.where(table["flagged"], ORANGE, BLUE), zorder=3)
        label_rows(ax, table.index)
        label_rows(
            ax.twinx(),
            (f"{x.observed:.3f} [{x.lower:.3f}, {x.upper:.3f}]" for x in table.itertuples()),
        )
        ax.set_xticks([-4, -1, 1, 4], ["far below", "lower", "upper", "far above"])
        ax.set_xlim(-4.4, 4.4)
        ax.set_xlabel("observed value, against the replicates' interval")
