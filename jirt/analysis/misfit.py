"""Which items the model describes badly."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from jirt.analysis.predictive import check_replicates
from jirt.posterior.observations import Observations, add_by, thinned
from jirt.posterior.result import Posterior, view_of
from jirt.support.plots import BLUE, ORANGE, short
from jirt.support.results import Result
from jirt.support.text import counted, percent

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def item_fit(
    post: Posterior,
    *,
    source: str | None = None,
    replicates: int = 200,
    prob: float = 0.95,
    seed: int = 0,
) -> "ItemFit":
    """Measure how much noisier each item's answers are than the model expects.

    Infit is an item's sum of squared residuals over its sum of variances. Outfit is the mean of
    their ratios, and so reacts to single surprises. Residuals from a fitted value are too small,
    so both are taken draw by draw and averaged; under the model that is 1 on average.

    Parameters
    ----------
    source
        Of a joint fit, ``"static"``, ``"rewards"`` or ``"votes"``. By default the first it has.

    Returns
    -------
    ItemFit
        Its ``table`` is by item, worst first. ``infit_p`` and ``outfit_p`` are the chances that
        answers simulated from the same draw are noisier still. An item is ``flagged`` where
        either is below ``(1 - prob) / 2``. Items without a score come last, with NaN.
    """
    view = view_of(post)
    check_replicates(replicates, prob, seed)
    seen = view.observations(source := view.source(source))
    seen.check_items("item_fit")
    cells = np.bincount(seen.item, (seen.trials > 0).sum(0), view.data.shape[1])
    totals, chosen = np.zeros((len(cells), 4)), thinned(view.count, replicates)
    for count, few, key in seen.batches(chosen, seed, "Checking the items"):
        sums = np.zeros((len(cells), 5 * count))
        for place, found in few.replicate(key, moments=True):
            add_by(sums, seen.item[place], _terms(seen, place, *(x[..., :count] for x in found)))
        squares, variance, ratios, *excess = sums.reshape(len(cells), 5, -1).swapaxes(0, 1)
        infit, outfit = squares / np.maximum(variance, 1e-12), ratios / cells.clip(1)[:, None]
        noisier = (1 + np.sign(excess)) / 2  # A tie counts half.
        totals += np.sum([infit, outfit, *noisier], 2).T
    scored = cells > 0
    totals[~scored] = np.nan

    columns = ["infit", "outfit", "infit_p", "outfit_p"]
    table = pd.DataFrame(totals / replicates, view.data.items, columns).loc[
        view.sources[source].items
    ]
    tail = np.minimum(table["infit_p"], table["outfit_p"])
    table["flagged"] = tail < round((1 - prob) / 2, 12)
    finding = (
        f"Noisier than the model expects: {table['flagged'].sum():,} of "
        f"{counted(scored.sum(), 'item')}. Chance alone would flag under {percent(1 - prob)}."
    )
    table = table.iloc[np.lexsort((-table["infit"], tail))]
    findings = [finding, *view.source_notes(source)]
    return ItemFit(table, findings, warnings=post.diagnostics["warnings"])


def _terms(
    seen: Observations, place: slice, drawn: np.ndarray, mean: np.ndarray, variance: np.ndarray
) -> np.ndarray:
    """Each unit's terms in infit and outfit, and in a replicate's excess over them, by draw."""
    real = seen.totals[:, place, None].astype(drawn.dtype)
    squares, precision = (real - mean) ** 2, 1 / np.maximum(variance, 1e-12)
    # Taken unit by unit, so that a replicate that equals the data ties exactly.
    excess = (drawn - real) * (drawn + real - 2 * mean)
    terms = np.concatenate([squares, variance, squares * precision, excess, excess * precision], 2)
    return terms[0] if len(terms) == 1 else (terms * (seen.trials[:, place, None] > 0)).sum(0)


class ItemFit(Result):
    """The result of `jirt.item_fit`."""

    __slots__ = ()

    def _draw(self, ax: "Axes") -> None:
        from matplotlib.ticker import LogLocator, NullFormatter

        flagged, rest = self._table[self._table["flagged"]], self._table[~self._table["flagged"]]
        ax.axhline(1, color="0.6", lw=1)
        ax.axvline(1, color="0.6", lw=1)
        ax.scatter(rest["infit"], rest["outfit"], s=12, color=BLUE, alpha=0.5, lw=0, label="item")
        ax.scatter(flagged["infit"], flagged["outfit"], s=16, color=ORANGE, lw=0, label="flagged")
        for item in flagged.head(1).itertuples():
            place = item.infit, item.outfit
            ax.annotate(f"{short(item.Index)} ", place, ha="right", size="small", parse_math=False)
        ax.set(xlabel="infit", ylabel="outfit", yscale="log")
        ax.yaxis.set_major_locator(LogLocator(base=2))
        ax.yaxis.set_major_formatter("{x:.3g}")
        ax.yaxis.set_minor_formatter(NullFormatter())
        ax.legend(loc="lower right")
