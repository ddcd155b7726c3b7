"""Predicted chances against what came true."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import special

from jirt.data.direction import as_recorded, complement, complemented_items
from jirt.data.entry_errors import check_binary
from jirt.data.ids import locate
from jirt.data.responses import Responses, parts_of
from jirt.posterior.calibration import bin_totals, calibration_error
from jirt.posterior.pointwise import CellList
from jirt.posterior.result import Posterior, of_answers
from jirt.posterior.review import check_counts
from jirt.support.errors import check_count, check_prob, located, warn
from jirt.support.plots import BLUE
from jirt.support.results import Result
from jirt.support.text import counted

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def calibration(
    post: Posterior, new: Responses | None = None, *, bins: int = 10, prob: float = 0.95
) -> "Calibration":
    """Group cells by predicted score, and see how often each group was right.

    Parameters
    ----------
    new
        Held-out responses of fitted subjects to fitted items, matched by id. Without them the
        curve is in sample: each answer helped to make its own prediction.
    bins
        How many bins of equal width to use. Empty ones are left out.

    Returns
    -------
    Calibration
        Its ``table`` is by bin: the mean ``predicted`` score, the ``observed`` one with the
        Jeffreys interval ``lower`` to ``upper``, and the number of ``trials``.

    Warns
    -----
    FitWarning
        Where `new` repeats the fitted data.
    """
    post = of_answers(post)
    check_counts(post.model)
    check_count("bins", bins)
    check_prob(prob)
    cells = CellList.of(parts_of(post.data).cells) if new is None else _matched(post, new)
    predicted = post.predict().to_numpy()[cells.subject, cells.item]
    totals = bin_totals(predicted, cells.successes, cells.trials, bins)
    filled = totals[0] > 0
    trials, expected, right = totals[:, filled]
    lower, upper = (
        special.betaincinv(right + 0.5, trials - right + 0.5, (1 + x) / 2) for x in (-prob, prob)
    )
    observed = right / trials
    columns = {
        "predicted": expected / trials,
        "observed": observed,
        "lower": np.minimum(lower, observed),
        "upper": np.maximum(upper, observed),
        "trials": trials.astype(int),
    }
    names = [f"{x / bins:.4g}-{(x + 1) / bins:.4g}" for x in np.flatnonzero(filled)]
    error = calibration_error(predicted, cells.successes, cells.trials, bins)

    repeated = _repeated(post, cells)
    basis = counted(cells.size, "cell" if repeated else "held-out cell")
    findings = [f"Expected calibration error {error:.4f}, on {basis}."]
    doubts = []
    if new is None:
        findings.append(
            "This is in sample, and says little about new answers; pass held-out responses, "
            "or use jirt.cross_validate."
        )
    elif repeated:
        doubts.append(
            f"{repeated:,} of the {cells.size:,} cells in `new` were fitted, with the same scores, "
            "so the curve is in sample; leave them out of `new` or of the fit."
        )
        warn(doubts[0])
    table = pd.DataFrame(columns, pd.Index(names, name="bin"))
    return Calibration(table, findings, error=error, in_sample=repeated > 0, warnings=doubts)


def _matched(post: Posterior, new: Responses) -> CellList:
    """The cells of `new`, at their positions in the fit."""
    with located("new"):
        parts = as_recorded(parts_of(new))
        post.model._check_one_metric(parts)
        check_binary(parts)
        subjects = locate(new.subjects, post.data.subjects)
        items = locate(new.items, post.data.items)
    cells = CellList.of(complement(parts.cells, complemented_items(parts_of(post.data))[items]))
    return cells._replace(subject=subjects[cells.subject], item=items[cells.item])


def _repeated(post: Posterior, cells: CellList) -> int:
    """How many cells are copies of fitted ones. A fresh run would differ somewhere."""
    fitted, place = parts_of(post.data).cells, (cells.item, cells.subject)
    shared = fitted.observed[place]
    same = (fitted.totals[place] == cells.successes) & (fitted.trials[place] == cells.trials)
    return int(shared.sum()) if same[shared].all() else 0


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
        ax.plot([0, 1], [0, 1], color="0.6", lw=1)
        ax.vlines(table["predicted"], table["lower"], table["upper"], color=BLUE)
        ax.plot(table["predicted"], table["observed"], "o-", color=BLUE, markersize=4)
        title = f"{'In sample' if self.in_sample else 'Held out'}: error {self.error:.4f}"
        ax.set(xlabel="predicted score", ylabel="observed score", title=title)
