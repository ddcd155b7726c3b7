"""Where right and wrong answers, rewards and votes tell different stories."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import special

from jirt.posterior.intervals import check_resolution, interval
from jirt.posterior.pairwise_review import disagreement
from jirt.posterior.result import Posterior, view_of
from jirt.support.errors import DataError
from jirt.support.plots import BLUE, GREEN, ORANGE, label_rows
from jirt.support.results import Result
from jirt.support.text import counted, listed

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ROWS_IN_PLOT = 40


def agreement(post: Posterior, *, prob: float = 0.95) -> "Agreement":
    """Set the ranking from each source alone beside the joint one.

    Returns
    -------
    Agreement
        Its ``table`` is by subject, best first: the joint ``ability`` and ``rank``; for each source
        a column such as ``static`` with ``static_lower``, ``static_upper`` and ``static_rank``,
        missing where the source lacks the subject; and ``disagrees``, where the sources differ by
        more than chance, with a share of ``1 - prob`` false discoveries. Each source has the joint
        origin and unit, so only differences between subjects can disagree.
    """
    from scipy.stats import false_discovery_control

    view = view_of(post)
    if "source_ability" not in view.names:
        raise DataError(
            "this fit has no ranking from each source; fit several kinds of data, as in "
            "jirt.fit([responses, votes], 'dualeval')."
        )
    joint, alone = view.pooled("ability").mean(0, float), view.pooled("source_ability")
    check_resolution(prob, len(alone))
    names = list(view.ids_of("source"))
    table = pd.DataFrame({"ability": joint}, post.data.subjects)
    table["rank"] = table["ability"].rank(method="first", ascending=False).astype(int)
    for name, draws in zip(names, np.moveaxis(alone, -1, 0), strict=True):
        table[name] = draws.mean(0, float)
        table[f"{name}_lower"], table[f"{name}_upper"] = interval(draws, prob)
        table[f"{name}_rank"] = table[name].rank(method="first", ascending=False).astype("Int64")
    squares, freedom = disagreement(alone)
    tested, disagrees = freedom > 0, np.zeros(len(table), bool)
    chances = special.chdtrc(freedom[tested], squares[tested])
    disagrees[tested] = false_discovery_control(chances) <= 1 - prob
    table["disagrees"] = disagrees

    spearman = table[["ability", *names]].rename(columns={"ability": "joint"}).corr("spearman")
    pairs = [(x, y) for k, x in enumerate(names) for y in names[k + 1 :]]
    figures = [
        f"{x} with {y} {spearman.loc[x, y]:.2f}" for x, y in pairs + [("joint", x) for x in names]
    ]
    worst = table.index[np.argsort(-squares)][: disagrees.sum()]
    findings = [
        f"Rank correlations: {', '.join(figures)}.",
        f"The sources disagree on {len(worst):,} of the {counted(tested.sum(), 'subject')} that "
        f"they share{f': {listed(worst)}' if len(worst) else ''}.",
    ]
    return Agreement(
        table.sort_values("rank"),
        findings,
        spearman=spearman,
        warnings=post.diagnostics["warnings"],
    )


class Agreement(Result):
    """The result of `jirt.agreement`."""

    __slots__ = ()

    @property
    def correlation(self) -> pd.DataFrame:
        """Spearman's, between each two of the rankings, over the subjects that they share."""
        return self._diagnostics["spearman"].copy()

    def _shown(self) -> pd.DataFrame:
        return self._table.loc[:, ~self._table.columns.str.endswith(("_lower", "_upper"))]

    def _figure_size(self) -> tuple[float, float]:
        return 8, 1.5 + 0.3 * min(len(self._table), _ROWS_IN_PLOT)

    def _draw(self, ax: "Axes") -> None:
        shown, names = self._table.head(_ROWS_IN_PLOT), self._diagnostics["spearman"].index[1:]
        rows = np.arange(len(shown))
        ax.plot(shown["ability"], rows, "|", color="0.3", markersize=12, label="joint")
        styles = zip(
            names, np.linspace(-0.2, 0.2, len(names)), (BLUE, ORANGE, GREEN), "osD", strict=False
        )
        for name, shift, colour, marker in styles:
            ax.hlines(rows + shift, shown[f"{name}_lower"], shown[f"{name}_upper"], color=colour)
            ax.plot(shown[name], rows + shift, marker, color=colour, markersize=3.5, label=name)
        label_rows(ax, shown.index)
        ax.set_xlabel("ability")
        ax.legend(loc="lower right")
        if len(shown) < len(self._table):
            ax.set_title(f"Top {len(shown):,} of {len(self._table):,} subjects")
