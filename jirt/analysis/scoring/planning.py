"""`items_needed`: how many items it takes to tell two subjects apart."""

from collections.abc import Iterable
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from jirt.analysis.scoring.bank import bank_of
from jirt.analysis.scoring.fisher import information_at
from jirt.posterior.result import Posterior
from jirt.support.errors import DataError, check_choice, check_finite, check_positive, check_prob
from jirt.support.plots import BLUE, ORANGE
from jirt.support.results import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def items_needed(
    post: Posterior,
    *,
    gap: float | Iterable[float] = (0.1, 0.2, 0.5, 1.0),
    unit: str = "ability",
    ability: float | None = None,
    power: float = 0.8,
    prob: float = 0.95,
) -> "Plan":
    """Count the items that make two new subjects distinguishable, with probability `power`.

    Parameters
    ----------
    gap, unit
        Their true difference, or several: in ``"ability"``, or in ``"score"`` on the whole bank.
    ability
        That of the stronger one; by default the strongest fitted subject's.

    Returns
    -------
    Plan
        Its ``table`` is by gap: the ``ability_gap`` and the ``score_gap``; the number of ``random``
        items like the bank's, which may exceed it; the number of the ``best`` for this pair,
        missing where the bank is too small; and the ``power`` of the whole bank. All of it takes
        the model as true.
    """
    bank = bank_of(post)
    gaps: list[Any] = (
        list(gap) if isinstance(gap, Iterable) and not isinstance(gap, str | Real) else [gap]
    )
    for value in gaps or [gap]:
        check_positive("gap", value)
    check_choice("unit", unit, ("ability", "score"))
    check_prob(power, "power")
    check_prob(prob)
    check_finite("ability", top := float(bank.calibrated.max()) if ability is None else ability)
    drops = bank.spread * np.append(0, np.geomspace(0.01, 20, 48))
    merits = np.array([bank.predictions(bank.traits_at(top - x)).mean.mean() for x in drops])
    losses = np.maximum.accumulate(merits[0] - merits) * np.ptp(bank.encoding.overall.bounds)
    if unit == "score" and max(gaps) >= losses[-1]:
        raise DataError(
            f"gap={max(gaps):g} is more than a subject of that ability can lose, {losses[-1]:.3g}; "
            "write 2 points in 100 as 0.02."
        )
    apart = np.interp(gaps, losses, drops) if unit == "score" else np.array(gaps, float)
    upper, *lowers = information_at(bank, "expected", map(bank.traits_at, [top, *top - apart]))
    edge, rows = ndtri((1 + prob) / 2), []
    for distance, lower in zip(apart, lowers, strict=True):
        allowed = (distance / (edge + ndtri(power))) ** 2  # the variance of the difference
        order = np.argsort(-(upper + lower))
        variance = 1 / upper[order].cumsum() + 1 / lower[order].cumsum()
        # The more of the bank is taken, the more of its items share a cluster.
        variance *= np.linspace(1, bank.design_effect(bank.traits_at(top), order), len(order))
        rows.append(
            {
                "ability_gap": distance,
                "score_gap": np.interp(distance, drops, losses),
                "random": int(np.ceil(variance[-1] * len(order) / allowed)),
                "best": 1 + np.argmax(variance <= allowed) if variance[-1] <= allowed else None,
                "power": ndtr(distance / np.sqrt(variance[-1]) - edge),
            }
        )
    table = pd.DataFrame(rows, pd.Index(gaps, float, name="gap")).astype({"best": "Int64"})
    finding = (
        f"For a power of {power:.0%} at the {prob:.0%} level, with the stronger subject at ability "
        f"{top:.2f}. The bank has {len(bank.items):,} items."
    )
    return Plan(table, [finding], unit=unit, warnings=post.diagnostics["warnings"])


class Plan(Result):
    """The result of `jirt.items_needed`."""

    __slots__ = ()

    def _draw(self, ax: "Axes") -> None:
        for name, colour in (("random", BLUE), ("best", ORANGE)):
            ax.loglog(
                self._table[name].sort_index().astype(float),
                "o-",
                color=colour,
                label=f"{name} items",
            )
        ax.set(xlabel=f"gap in {self._diagnostics['unit']}", ylabel="items needed")
        ax.legend()
