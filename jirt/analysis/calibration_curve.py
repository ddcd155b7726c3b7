"""Predicted chances against what came true."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import special

from jirt.data.comparisons import Comparisons
from jirt.data.responses import Responses
from jirt.posterior.calibration import bin_totals
from jirt.posterior.observations import Observations
from jirt.posterior.result import Posterior, view_of
from jirt.support.errors import check_count, check_prob, located, warn
from jirt.support.plots import BLUE
from jirt.support.results import Result
from jirt.support.text import counted

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def calibration(
    post: Posterior,
    new: Responses | Comparisons | None = None,
    *,
    source: str | None = None,
    bins: int = 10,
    prob: float = 0.95,
) -> "Calibration":
    """Group cells by predicted score, and see how each group scored.

    Scores count as shares of their range, with higher better, and a vote as the first seat's share
    of the win.

    Parameters
    ----------
    new
        Held-out data of fitted subjects on fitted items, matched by id. Without them the curve is
        in sample: each answer helped to make its own prediction.
    source
        Without `new`, which source of a joint fit, as in `item_fit`.
    bins
        How many bins of equal width to use. Empty ones are left out.

    Returns
    -------
    Calibration
        Its ``table`` is by bin: the mean ``predicted`` score, the ``observed`` one with its
        interval ``lower`` to ``upper``, and the number of ``trials``. The interval is Jeffreys's
        for right and wrong answers, and otherwise normal, with the model's variance.

    Warns
    -----
    FitWarning
        Where `new` repeats the fitted data.
    """
    view = view_of(post)
    check_count("bins", bins)
    check_prob(prob)
    seen = fitted = view.observations(
        source := view.source(source) if new is None else view.source_of(new)
    )
    if new is not None:
        with located("new"):
            seen = view.observations(source, new, source == "votes")
            seen.check()
    mean, noise, _ = seen.moments()
    predicted = mean / np.maximum(seen.trials, 1)
    known = predicted[seen.trials > 0]
    start, width = (0, 1) if seen.bounded else (known.min(), np.ptp(known) or 1)
    sums = bin_totals((predicted - start) / width, seen.trials, bins, mean, seen.totals, noise)
    filled = sums[0] > 0
    trials, expected, total, variance = sums[:, filled]
    observed, tails = total / trials, np.array([[1 - prob], [1 + prob]]) / 2
    if seen.counted:
        lower, upper = special.betaincinv(total + 0.5, trials - total + 0.5, tails)
    else:
        lower, upper = observed + special.ndtri(tails) * np.sqrt(variance) / trials
    columns = {
        "predicted": expected / trials,
        "observed": observed,
        "lower": np.minimum(lower, observed),
        "upper": np.maximum(upper, observed),
        "trials": trials.astype(int),
    }
    edges = start + width * np.arange(bins + 1) / bins
    names = [f"{edges[x]:.4g}-{edges[x + 1]:.4g}" for x in np.flatnonzero(filled)]
    error = float(np.abs(total - expected).sum() / trials.sum())

    repeated = seen.size if new is None else _repeated(fitted, seen)
    basis = counted(seen.size, seen.noun if repeated else f"held-out {seen.noun}")
    findings = [f"Expected calibration error {error:.4f}, on {basis}."]
    warnings = []
    if new is None:
        findings.append(
            "This is in sample, and says little about new answers; pass held-out responses, "
            "or use jirt.cross_validate."
        )
        findings += view.source_notes(source)
    elif repeated:
        warnings.append(
            f"{repeated:,} of the {seen.size:,} {seen.noun}s in `new` were fitted, with the same "
            "scores, so the curve is in sample; leave them out of `new` or of the fit."
        )
        warn(warnings[0])
    table = pd.DataFrame(columns, pd.Index(names, name="bin"))
    return Calibration(table, findings, error=error, in_sample=repeated > 0, warnings=warnings)


def _repeated(fitted: Observations, new: Observations) -> int:
    """How many units are copies of fitted ones. A fresh run would differ somewhere."""
    keys = [name for name in ("subject", "rival", "item") if name in new.units]

    def tallied(own: Observations) -> pd.DataFrame:
        sums = {"totals": own.totals.sum(0, float), "trials": own.trials.sum(0, float), "units": 1}
        return pd.DataFrame({x: own.units[x] for x in keys} | sums).groupby(keys).sum()

    before, after = tallied(fitted).align(tallied(new), join="inner", axis=0)
    return int(after["units"].sum()) if np.allclose(before, after) else 0


class Calibration(Result):
    """The result of `jirt.calibration`."""

    __slots__ = ()

    @property
    def error(self) -> float:
        """The expected calibration error: the gap in each bin, weighted by its trials."""
        return self._diagnostics["error"]

    @property
    def in_sample(self) -> bool:
        """Whether the cells were fitted, and so are no test of prediction."""
        return self._diagnostics["in_sample"]

    def _figure_size(self) -> tuple[float, float]:
        return 5, 5

    def _draw(self, ax: "Axes") -> None:
        table = self._table
        ax.axline((table["predicted"].iloc[0],) * 2, slope=1, color="0.6", lw=1)
        ax.vlines(table["predicted"], table["lower"], table["upper"], color=BLUE)
        ax.plot(table["predicted"], table["observed"], "o-", color=BLUE, markersize=4)
        title = f"{'In sample' if self.in_sample else 'Held out'}: error {self.error:.4f}"
        ax.set(xlabel="predicted score", ylabel="observed score", title=title)
