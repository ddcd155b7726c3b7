"""How well the items tell the subjects apart."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from jirt.posterior.result import Posterior, view_of
from jirt.support.plots import BLUE
from jirt.support.results import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def reliability(post: Posterior) -> "Reliability":
    """Split the variance of ability into what the data establish and what they leave open.

    Returns
    -------
    Reliability
        Its ``table`` is by subject: the mean ``ability``, its ``sd``, ``reliability``, which is
        1 less the subject's variance over that among all subjects (at least 0), and the number of
        ``items`` taken and of votes. Subjects without a score do not count towards the overall
        figures.
    """
    view = view_of(post)
    draws, items = view.pooled("ability"), view.answered
    mean, variance = draws.mean(0, float), draws.var(0, float)
    # A draw's spread already holds the error, so the total is that of the draws, not 1 + error.
    # Centring on the subjects with scores keeps the others' noise out of their origin.
    scored = draws[:, items > 0]
    scored = scored - scored.mean(1, keepdims=True)
    known, error = scored.mean(0, float).var(), scored.var(0, float).mean()
    total = max(known + error, np.finfo(np.float32).tiny)
    columns = {
        "ability": mean,
        "sd": np.sqrt(variance),
        "reliability": np.maximum(1 - variance / total, 0),
        "items": items,
    }
    marginal = float(known / total)
    separation = float(np.sqrt(known / error)) if error else np.inf
    finding = (
        f"Marginal reliability {marginal:.3f}: the subjects' abilities spread {separation:.1f} "
        "times as far as their errors."
    )
    return Reliability(
        pd.DataFrame(columns, post.data.subjects),
        [finding],
        marginal=marginal,
        separation=separation,
        warnings=post.diagnostics["warnings"],
    )


class Reliability(Result):
    """The result of `jirt.reliability`."""

    __slots__ = ()

    @property
    def marginal(self) -> float:
        """The share of the variance of ability that the posterior means account for."""
        return self._diagnostics["marginal"]

    @property
    def separation(self) -> float:
        """The SD of the posterior means over the root mean square of their errors."""
        return self._diagnostics["separation"]

    def _draw(self, ax: "Axes") -> None:
        table = self._table[self._table["items"] > 0]
        ax.axhline(self.marginal, color="0.6", lw=1, label=f"marginal: {self.marginal:.3f}")
        ax.scatter(table["ability"], table["reliability"], s=14, color=BLUE, lw=0, label="subject")
        ax.set(xlabel="ability", ylabel="reliability")
        ax.legend(loc="lower center")
