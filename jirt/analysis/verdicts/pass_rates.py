"""`pass_at`: how often any of k attempts succeeds, and how often all do."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import gammaln

from jirt.analysis.verdicts.means import extremity, share_interval
from jirt.analysis.verdicts.scores import answers_of
from jirt.data.cells import not_counts
from jirt.data.records import selection_warnings
from jirt.data.sampling import Sampling, check_clusters
from jirt.support.errors import DataError, as_counts, check_prob, warn
from jirt.support.plots import BLUE, ORANGE, label_rows, legend_above
from jirt.support.progress import tracked
from jirt.support.results import FormattedResult
from jirt.support.text import aligned, counted, listed, more_rows, percent, printable
from jirt.support.units import Units

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_COLUMNS = [f"{name}{end}" for name in ("any", "all") for end in ("", "_lower", "_upper")]
_ROWS_IN_PLOT = 40


def pass_at(
    data: Any,
    k: int | Iterable[int] | None = None,
    *,
    metric: str | None = None,
    prob: float = 0.95,
) -> "PassRates":
    """Estimate pass@k and pass^k from repeated trials of right and wrong answers.

    From c successes in n trials, they are ``1 - C(n - c, k) / C(n, k)`` and ``C(c, k) / C(n, k)``,
    averaged over the items. Intervals are for items like these, and honour their ``cluster``.

    Parameters
    ----------
    data
        `Responses`; or a `Posterior`, for its data.
    k
        One number of attempts, or several. By default 1, and the usual number of trials.

    Returns
    -------
    PassRates
        Its ``table`` is by subject and k: ``any``, which is pass@k, and ``all``, which is pass^k,
        each with ``_lower`` and ``_upper``; and the ``items`` that have k trials. The figures are
        missing where those are under half of the subject's.

    Warns
    -----
    FitWarning
        Where some items have fewer than k trials, and are left out.

    Examples
    --------
    >>> import jirt, pandas as pd
    >>> rows = {"model": "a", "item": ["x", "y"], "score": [0.5, 1], "trials": 4}
    >>> jirt.pass_at(jirt.Responses.from_long(pd.DataFrame(rows)), 2).table["any"].round(3).tolist()
    [0.917]
    """
    check_prob(prob)
    parts = answers_of(data, metric)
    item, subject, totals, trials = parts.cells.entries()
    if (unfit := not_counts(totals, trials)).any():
        at = unfit.argmax()
        raise DataError(
            f"{parts.cell_name(subject[at], item[at])}: the score {totals[at] / trials[at]:g} is "
            "no share of successes; give a row for each trial, or their number as `trials`."
        )
    check_clusters(parts.items)
    members = pd.Series(subject).groupby(subject).indices
    typical = [int(np.quantile(trials[x], 0.5, method="higher")) for x in members.values()]
    counts = _counts(k, typical)
    sampling, rows, short = Sampling.of(parts.items), {}, dict[str, None]()
    for number, own in tracked("Counting passes", members.items(), len(members)):
        for count in counts:
            name, kept = parts.subjects.index[number], own[trials[own] >= count]
            if len(kept) < len(own):
                short[name] = None
            rates = [np.nan] * len(_COLUMNS)
            if 2 * len(kept) >= len(own):
                rates = _rates(totals[kept], trials[kept], count, sampling.take(item[kept]), prob)
            rows[name, count] = [*rates, len(kept)]
    warnings = selection_warnings(parts)
    if short:
        warnings.append(
            f"Some items of {listed(short)} have fewer than k trials, and are left out at that k; "
            "the column `items` counts the rest."
        )
    for text in warnings:
        warn(text)
    index = pd.MultiIndex.from_tuples(rows, names=["subject", "k"])
    finding = (
        "pass@k is the chance that any of k attempts succeeds, and pass^k that all do. Intervals "
        f"are {percent(prob)}, for items like these."
    )
    table = pd.DataFrame(list(rows.values()), index, [*_COLUMNS, "items"])
    return PassRates(table, [finding], warnings=warnings)


def _counts(asked: int | Iterable[int] | None, typical: list[int]) -> list[int]:
    if asked is None:
        return sorted({1, int(np.quantile(typical, 0.5, method="lower"))})
    counts = as_counts("k", asked)
    if max(counts) > max(typical):
        raise DataError(
            f"k={max(counts)} is above the number of trials: most items have "
            f"{counted(max(typical), 'trial')} or fewer; lower k, or run each item more often."
        )
    return counts


def _all_among(hits: np.ndarray, trials: np.ndarray, count: int) -> np.ndarray:
    """C(hits, count) / C(trials, count)."""
    above = gammaln(hits + 1) - gammaln(np.maximum(hits - count, 0) + 1)
    return np.exp(above - (gammaln(trials + 1) - gammaln(trials - count + 1))) * (hits >= count)


def _rates(
    successes: np.ndarray, trials: np.ndarray, count: int, sampling: Sampling, prob: float
) -> list[float]:
    successes, trials, found = successes.astype(float), trials.astype(float), []
    for shares in (
        1 - _all_among(trials - successes, trials, count),
        _all_among(successes, trials, count),
    ):
        ends = 0.0, 1.0
        if len(sampling.sizes) > 1:
            # A few clusters may agree by chance, and are never worth more than their items.
            variance = max(sampling.variance(shares), (sampling.residuals(shares) ** 2).sum())
            errors = variance, extremity(shares, sampling)
            df = sampling.degrees_of_freedom(shares)
            ends = share_interval(shares.mean(), *errors, sampling, df, prob)
        found += [shares.mean(), *ends]
    return found


class PassRates(FormattedResult):
    """The result of `jirt.pass_at`."""

    __slots__ = ()

    def _text(self, top: int) -> str:
        units, rows = (
            Units(0.01, 1),
            [["subject", "k", "pass@k", "interval", "pass^k", "interval", "items"]],
        )
        for (subject, count), *rates, items in self._table.head(top).itertuples():
            rows.append([printable(subject), str(count)])
            for rate, lower, upper in (rates[:3], rates[3:]):
                rows[-1] += [units.level(rate), f"[{units.number(lower)}, {units.number(upper)}]"]
            rows[-1].append(f"{items:,}")
        hidden = [more_rows(len(self._table) - top)] if len(self._table) > top else []
        return "\n".join([*aligned(rows, left={0}), *hidden, "", *self._findings])

    def _figure_size(self) -> tuple[float, float]:
        return 7.5, 1.6 + 0.3 * min(len(self._table), _ROWS_IN_PLOT)

    def _draw(self, ax: "Axes") -> None:
        shown = 100 * self._table.head(_ROWS_IN_PLOT)
        kinds = ("any", "pass@k", BLUE, "o", -0.15), ("all", "pass^k", ORANGE, "s", 0.15)
        for name, label, colour, marker, offset in kinds:
            rows = np.arange(len(shown)) + offset
            ax.hlines(rows, shown[f"{name}_lower"], shown[f"{name}_upper"], color=colour)
            ax.scatter(shown[name], rows, 20, colour, marker=marker, label=label)
        label_rows(ax, (f"{subject}, k={count}" for subject, count in shown.index))
        ax.set(xlabel="percent of items", xlim=(0, 100))
        legend_above(ax, 2)
