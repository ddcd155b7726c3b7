"""How far metrics or benchmarks measure the same thing."""

from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from jirt.posterior.intervals import check_resolution, summarise
from jirt.posterior.result import Posterior, view_of
from jirt.support.errors import DataError, check_choice
from jirt.support.plots import label_rows, short
from jirt.support.results import Result
from jirt.support.text import counted, percent, quoted

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_TO_PRINT = 12  # in the cells of the plot

# What each kind correlates.
_KINDS = {
    "total": "abilities",
    "offset": "offsets from general ability",
    "residual": "residuals within one output",
    "intercept": "item intercepts",
}


def correlation(post: Posterior, *, kind: str = "total", prob: float = 0.95) -> "Correlation":
    """Correlate the metrics of a ``"lego-mm"`` fit, or the benchmarks of a ``"lego-mb"`` one.

    These are correlations in the population that the subjects come from, free of measurement
    error. Each metric is first turned so that higher is better.

    Parameters
    ----------
    kind
        ``"total"`` is for the abilities on each, and ``"offset"`` for what is left of them beside
        general ability. The data fix only the first; the second leans on the prior. For metrics
        there are also ``"residual"``, within one output, and ``"intercept"``, across items.

    Returns
    -------
    Correlation
        Its ``table`` is by pair: the mean ``correlation``, with ``lower`` and ``upper``.
    """
    view = view_of(post)
    role = next((x for x in ("metric", "benchmark") if f"{x}_correlation" in view.names), None)
    if role is None:
        raise DataError(
            f"model {post.model.name!r} has nothing to correlate; fit 'lego-mm' to several "
            "metrics, or 'lego-mb' to several benchmarks."
        )
    variables = {x: f"{role if x == 'total' else x}_correlation" for x in _KINDS}
    check_choice("kind", kind, [x for x in _KINDS if variables[x] in view.names])
    draws, names = view.pooled(variables[kind]), view.ids_of(role)
    check_resolution(prob, len(draws))
    first, second = np.triu_indices(len(names), 1)
    summary = summarise(draws[:, first, second], prob)
    table = pd.DataFrame(
        {"correlation": summary["mean"], "lower": summary["lower"], "upper": summary["upper"]},
        pd.MultiIndex.from_arrays([names[first], names[second]], names=[role, f"other_{role}"]),
    )
    weakest = " and ".join(map(quoted, table["correlation"].idxmin()))
    findings = [
        f"Correlations of {_KINDS[kind]}, with {percent(prob)} intervals, from "
        f"{counted(post.data.shape[0], 'subject')}. The lowest is between {weakest}."
    ]
    if kind == "offset":
        findings.append("These lean on the prior: the data fix only kind='total'.")
    return Correlation(table, findings, kind=kind, warnings=post.diagnostics["warnings"])


class Correlation(Result):
    """The result of `jirt.correlation`."""

    __slots__ = ()

    @property
    def matrix(self) -> pd.DataFrame:
        """The mean correlations, as a square table."""
        pairs = self._table.index
        names = pd.Index([pairs[0][0], *pairs.get_level_values(1).unique()], name=pairs.names[0])
        upper = np.zeros((len(names), len(names)))
        upper[np.triu_indices(len(names), 1)] = self._table["correlation"]
        return pd.DataFrame(
            upper + upper.T + np.eye(len(names)), names, names.rename(pairs.names[1])
        )

    def _figure_size(self) -> tuple[float, float]:
        side = min(2.5 + 0.75 * len(self.matrix), 12)
        return side + 1, side

    def _draw(self, ax: "Axes") -> None:
        matrix = self.matrix
        image = ax.imshow(matrix, cmap="RdBu", vmin=-1, vmax=1, aspect="auto")
        ax.figure.colorbar(image, ax=ax, shrink=0.7, label=_KINDS[self._diagnostics["kind"]])
        label_rows(ax, matrix.index)
        labels = [short(name) for name in matrix.index]
        ax.set_xticks(range(len(labels)), labels, rotation=45, ha="right", parse_math=False)
        if len(matrix) > _MOST_TO_PRINT:
            return
        places = zip(combinations(range(len(matrix)), 2), self._table.itertuples(), strict=True)
        for (row, column), pair in places:
            style = {
                "ha": "center",
                "va": "center",
                "color": "w" if abs(pair.correlation) > 0.6 else "k",
            }
            ax.text(column, row, f"{pair.correlation:.2f}", None, **style)
            ax.text(
                row, column, f"{pair.lower:.2f}\nto {pair.upper:.2f}", None, size="x-small", **style
            )
