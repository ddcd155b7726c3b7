"""`information`: how much each item tells of ability, and where."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from jirt.analysis.scoring.bank import DRAWS, Bank, with_items
from jirt.analysis.scoring.fisher import KINDS, information_at, mean_information
from jirt.data.sources import Sources
from jirt.posterior.result import Posterior, view_of
from jirt.support.errors import check_choice, check_finite
from jirt.support.plots import BLUE
from jirt.support.progress import stage
from jirt.support.results import Result
from jirt.support.text import counted

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LEVELS, _MOST_CELLS = 41, 10**7
_SATURATED = 0.95


def information(
    post: Posterior, *, kind: str = "expected", ability: float | None = None
) -> "Information":
    """Measure each item's Fisher information about ability.

    Parameters
    ----------
    kind
        ``"expected"`` averages it over the posterior. ``"point"`` takes it at the posterior means,
        where a steep item can seem to tell nothing.
    ability
        Take it at this ability. By default it is the mean over the fitted subjects.

    Returns
    -------
    Information
        Its ``table`` is by item, in the data's order: ``information``; ``at_top``, the same at the
        strongest subject's ability; the ability at which it has its ``peak``, within the range of
        ``curves``; and whether it is ``saturated``: a subject at the upper quartile of ability is
        expected to get 95% of its full marks. A prompt has no marks, and never is.
    """
    check_choice("kind", kind, KINDS)
    if ability is not None:
        check_finite("ability", ability)
    with stage("Measuring information"):
        count = view_of(with_items(post)).count
        bank = Bank(post, min(count, max(DRAWS, _MOST_CELLS // post.data.shape[1])))
        low, high = bank.calibrated.min(), bank.calibrated.max()
        levels = np.linspace(low - bank.spread, high + 2 * bank.spread, _LEVELS)
        asked = [*levels, high, high if ability is None else ability]
        *curves, at_top, found = information_at(bank, kind, map(bank.traits_at, asked))
    columns = {
        "information": mean_information(bank, kind) if ability is None else found,
        "at_top": at_top,
        "peak": levels[np.argmax(curves, 0)],
        "saturated": saturated(Bank(post)),
    }
    table = pd.DataFrame(columns, bank.items)
    shares = np.sort(table["information"])[::-1].cumsum()
    half = int(np.searchsorted(shares, shares[-1] / 2)) + 1
    findings = [
        f"Half of the information is in {half:,} of the "
        f"{counted(len(table), 'item')}, and {table['saturated'].sum():,} are saturated.",
        f"All the items measure ability to an SD of {np.sum(curves, 1).max() ** -0.5:.3f} "
        f"at best, and of {at_top.sum() ** -0.5:.3f} at the strongest subject's.",
    ]
    frame = pd.DataFrame(curves, pd.Index(levels, name="ability"), bank.items)
    return Information(
        table,
        findings,
        curves=frame,
        range=(low, high),
        half=half,
        warnings=post.diagnostics["warnings"],
    )


def saturated(bank: Bank) -> np.ndarray:
    merit = bank.predictions(bank.traits_at(np.quantile(bank.calibrated, 0.75))).mean
    data = bank.view.record.data
    has_marks = ~data._is_prompt if isinstance(data, Sources) else bank.encoding.bounded
    return (merit > _SATURATED) & has_marks


class Information(Result):
    """The result of `jirt.information`."""

    __slots__ = ()

    @property
    def curves(self) -> pd.DataFrame:
        """Each item's information, as abilities by items."""
        return self._diagnostics["curves"].copy()

    @property
    def test(self) -> pd.DataFrame:
        """By ability: the ``information`` of all the items, and the ``sd`` that it leaves."""
        total = self._diagnostics["curves"].sum(axis=1)
        return pd.DataFrame({"information": total, "sd": total**-0.5})

    @property
    def saturated(self) -> pd.Index:
        """The ids of the saturated items."""
        return self._table.index[self._table["saturated"]]

    def _shown(self) -> pd.DataFrame:
        return self._table.sort_values("information", ascending=False)

    def _draw(self, ax: "Axes") -> None:
        ax.axvspan(*self._diagnostics["range"], color="0.5", alpha=0.12, lw=0)
        ax.plot(self.test["information"], color=BLUE)
        ax.set(
            xlabel="ability; the band is the fitted subjects'",
            ylabel="test information",
            ylim=(0, 1.05 * self.test["information"].max()),
        )
