"""How many more items, or runs of each, would settle a gap between two subjects.

With ``w2`` the variance over items of the true difference, and ``s2`` the two subjects' variances
between runs, summed, Miller (2024, arXiv 2411.00640) gives the items needed at K runs each:

    n = (z(1 - alpha / 2) + z(power))**2 * (w2 + s2 / K) / gap**2.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtr, stdtrit

from jirt.analysis.verdicts.means import imagined_squares, typical_square, unseen_variance
from jirt.analysis.verdicts.pairing import Pair
from jirt.analysis.verdicts.wording import Quote, Wording
from jirt.support.errors import DataError, as_counts
from jirt.support.plots import BLUE, GREY
from jirt.support.results import Result
from jirt.support.text import counted, printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_USUAL_RUNS, _MOST_RUNS = (1, 2, 5, 10, 20), 1000
_SLACK, _MOST_ITEMS = 0.01, 10**15


class _Pilot(NamedTuple):
    """What the present comparison says of one like it."""

    between_items: float  # with the clusters' design effect, and any noise that is not known
    between_runs: float | None
    runs: int
    items: int
    df: float
    cluster_size: float
    typical_square: float

    def variance(self, runs: Any) -> Any:
        return self.between_items + (self.between_runs or 0) / runs

    def power(self, items: Any, runs: Any, gap: float, prob: float) -> Any:
        """That of `versus` itself, which has a t distribution and allows for few differences."""
        total = items * self.variance(runs)
        df = np.maximum((self.df + 1) * items / self.items - 1, 1)
        # With fewer runs than now, a difference on one item is larger.
        typical = max(self.typical_square, 1 / np.min(runs) if self.between_runs else 0)
        edge = np.sqrt(1 + imagined_squares(total, typical) / total)
        return stdtr(df, gap * items / np.sqrt(total) - stdtrit(df, (1 + prob) / 2) * edge)

    def items_needed(self, runs: int, gap: float, power: float, prob: float) -> int:
        """Miller's number, or more where it is too small for that formula."""
        z = max(ndtri((1 + prob) / 2) + ndtri(power), 0)
        items = max(np.ceil(z**2 * self.variance(runs) / gap**2 - 1e-9), 2 * self.cluster_size)
        while items < _MOST_ITEMS and self.power(items, runs, gap, prob) < power - _SLACK:
            items = np.ceil(items * 1.005)
        return int(
            min(np.ceil(np.ceil(items / self.cluster_size) * self.cluster_size), _MOST_ITEMS)
        )


def _pilot(pair: Pair, gap: float) -> _Pilot:
    differences, sampling, count = pair.differences, pair.sampling, len(pair.items)
    runs = int(np.median(pair.trials, 0).min())
    seen = sampling.variance(differences) * (count - 1)
    # Subjects that hardly differ now must differ on some items, if there is such a gap.
    variance = max(seen, unseen_variance(differences, sampling, pair.width) * count)
    if pair.counted and runs == 1:
        variance = max(variance, gap * (1 - gap))
    between_runs = None
    if pair.counted and runs > 1:
        trials = pair.trials.astype(float)
        within = (pair.scores * (1 - pair.scores) * trials / np.maximum(trials - 1, 1)).sum(0)
        within /= (trials > 1).sum(0)
        between_runs = float(within.sum())
        variance = max(variance - within @ (1 / trials).mean(0), variance / count)
    typical = typical_square(differences, pair.width) or pair.width**2
    df = sampling.degrees_of_freedom(differences)
    return _Pilot(variance, between_runs, runs, count, df, sampling.sizes.mean(), typical)


def plan_for(
    pairs: dict[str, Pair],
    wording: Wording,
    gap: float,
    power: float,
    prob: float,
    runs: Iterable[int] | None,
) -> "Plan":
    pilots = {name: _pilot(pair, gap) for name, pair in pairs.items()}
    name = max(pilots, key=lambda x: pilots[x].variance(pilots[x].runs))
    pilot = pilots[name]
    counts = _runs(pilot, runs)
    items = np.array([pilot.items_needed(x, gap, power, prob) for x in counts])
    columns = {
        "items": items,
        "more_items": np.maximum(items - pilot.items, 0),
        "answers": items * counts,
        "power": pilot.power(pilot.items, counts, gap, prob),
    }
    start = f"To show a gap of {wording.units.gap(gap, '')} between {{}} and {{}}"
    findings = _findings(f"{start} with a power of {power:.0%}", pilot, gap, power, prob)
    table = pd.DataFrame(columns, pd.Index(counts, name="runs"))
    return Plan(table, findings, candidate=name, baseline=wording.baseline, items=pilot.items)


def _runs(pilot: _Pilot, asked: Iterable[int] | None) -> np.ndarray:
    if asked is None:
        return np.unique([pilot.runs, *(() if pilot.between_runs is None else _USUAL_RUNS)])
    counts = as_counts("runs", asked)
    if pilot.between_runs is None and set(counts) != {pilot.runs}:
        raise DataError(
            f"runs={asked!r} takes the noise between runs, which these data do not show; run both "
            "subjects twice on right and wrong answers, or leave `runs` out."
        )
    return np.array(counts)


def _findings(start: str, pilot: _Pilot, gap: float, power: float, prob: float) -> list[str]:
    needed, each = pilot.items_needed(pilot.runs, gap, power, prob), counted(pilot.runs, "run")
    if needed <= pilot.items:
        return [f"{start}, {needed:,} items of {each} each will do, and there are {pilot.items:,}."]
    by_items = (
        f"{start} takes {needed:,} items of {each} each: {needed - pilot.items:,} more than the "
        f"present {pilot.items:,}."
    )
    if pilot.between_runs is None:
        why = "One run" if pilot.runs == 1 else "A mean of continuous scores"
        return [by_items, f"{why} cannot show whether more runs would help."]
    runs = np.arange(pilot.runs + 1, pilot.runs + _MOST_RUNS)
    enough = runs[pilot.power(pilot.items, runs, gap, prob) >= power]
    if len(enough):
        return [by_items, f"Or keep these items, and run each {enough[0]:,} times."]
    noise = 1 - pilot.between_items / pilot.variance(pilot.runs)
    return [
        by_items,
        f"No number of runs of these items would do: the noise between runs is only {noise:.0%} "
        "of the variance.",
    ]


class Plan(Result):
    """The result of `Versus.plan`."""

    __slots__ = ()

    def _sentences_by(self, quote: Quote) -> list[str]:
        names = (quote(self._diagnostics[x]) for x in ("candidate", "baseline"))
        return [self._findings[0].format(*names), *self._findings[1:]]

    def _conclusions(self) -> list[str]:
        return self._sentences_by(printable)

    def _draw(self, ax: "Axes") -> None:
        ax.axhline(self._diagnostics["items"], color=GREY, lw=1, label="present items")
        ax.plot(self._table["items"], "o-", color=BLUE, label="items needed")
        ax.set(xlabel="runs an item", ylabel="items", ylim=0, xticks=self._table.index)
        ax.legend()
