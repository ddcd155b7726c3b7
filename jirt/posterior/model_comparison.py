"""Models set against each other on the same cells, by `compare` or by `cross_validate`."""

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from jirt.support.errors import DataError
from jirt.support.plots import BLUE, label_rows
from jirt.support.results import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes

BINNED = "Where one model gives a score a probability and no density, all are judged on that."


def named(entries: object, role: str, name_of: Callable[[Any], str]) -> dict[str, Any]:
    """Name one entry, several, or a mapping of them. A name that repeats gets a number."""
    if isinstance(entries, Mapping):
        pairs = [(str(name), entry) for name, entry in entries.items()]
    elif isinstance(entries, Iterable) and not isinstance(entries, str):
        pairs = [(name_of(entry), entry) for entry in entries]
    else:
        pairs = [(name_of(entries), entries)]
    if not pairs:
        raise DataError(f"`{role}` is empty; give at least one.")
    unique: dict[str, Any] = {}
    for name, entry in pairs:
        label, number = name, 1
        while label in unique:
            number += 1
            label = f"{name} ({number})"
        unique[label] = entry
    return unique


def standings(densities: Mapping[str, np.ndarray], units: int, cells: int) -> pd.DataFrame:
    """Rank models by their log predictive densities on the same random sample of all `units`.

    The standard error of a mean over the sample covers both the sampling and the data's own
    noise: ``N² (1 - n/N) s²/n + N s² = N² s²/n``.
    """

    def total(values: np.ndarray) -> tuple[float, float]:
        return units * values.mean(), units * values.std() / np.sqrt(len(values))

    order = sorted(densities, key=lambda name: -densities[name].mean())
    best = densities[order[0]]
    table = pd.DataFrame(
        [(*total(densities[name]), *total(densities[name] - best)) for name in order],
        pd.Index(order, name="model"),
        ["elpd", "elpd_se", "elpd_diff", "elpd_diff_se"],
    )
    return table.assign(log_loss=-table["elpd"] / cells)


def verdict(table: pd.DataFrame) -> list[str]:
    """Say which model leads, and whether by enough."""
    if len(table) < 2:
        return []
    rest = table.iloc[1:]
    # A gap of a few nats is no evidence, however small its standard error.
    close = rest.index[-rest["elpd_diff"] <= np.maximum(2 * rest["elpd_diff_se"], 4)]
    if len(close):
        return [f"{table.index[0]} leads, but cannot be told apart from {', '.join(close)}."]
    return [f"{table.index[0]} predicts best, by more than two standard errors."]


class ModelComparison(Result):
    """The result of `jirt.compare` or of `jirt.cross_validate`."""

    __slots__ = ()

    def _figure_size(self) -> tuple[float, float]:
        return 6.5, 1.3 + 0.35 * len(self._table)

    def _draw(self, ax: "Axes") -> None:
        gap, error = self._table["elpd_diff"], self._table["elpd_diff_se"]
        ax.axvline(0, color="0.6", lw=1)
        ax.errorbar(gap, np.arange(len(gap)), xerr=2 * error, fmt="o", color=BLUE)
        label_rows(ax, gap.index)
        ax.set_xlabel("elpd less the best model's, with two standard errors")
