"""Which items the model describes badly."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array
from jaxtyping import Float

from jirt.analysis.predictive import check_replicates
from jirt.data.responses import parts_of
from jirt.likelihoods.binomial import Binomial
from jirt.models.curves import log_odds
from jirt.posterior.replicates import each_draw, replicate, stored, thinned
from jirt.posterior.result import Posterior, of_answers
from jirt.support.plots import BLUE, ORANGE, short
from jirt.support.results import Result
from jirt.support.text import counted, percent

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def item_fit(
    post: Posterior, *, replicates: int = 200, prob: float = 0.95, seed: int = 0
) -> "ItemFit":
    """Measure how much noisier each item's answers are than the model expects.

    Infit is an item's sum of squared residuals over its sum of variances. Outfit is the mean of
    their ratios, and so reacts to single surprises. Residuals from a fitted value are too small,
    so both are taken draw by draw and averaged; under the model that is 1 on average.

    Returns
    -------
    ItemFit
        Its ``table`` is by item, worst first. ``infit_p`` and ``outfit_p`` are the chances that
        answers simulated from the same draw are noisier still. An item is ``flagged`` where
        either is below ``(1 - prob) / 2``. Items without a score come last, with NaN.
    """
    post = of_answers(post)
    check_replicates(replicates, prob, seed)
    family, cells, draws = post.model.likelihood, parts_of(post.data).cells, post._parameters()
    arrays, totals = stored(cells), np.zeros((4, post.data.shape[1]))
    chosen = thinned(len(draws["ability"]), replicates)
    for key, draw in each_draw(draws, chosen, seed, "Checking the items"):
        successes = replicate(family, arrays, key, draw)
        totals += np.asarray(_one_draw(family, arrays, successes, draw))
    scored = cells.observed.any(1)
    totals[:, ~scored] = np.nan

    columns = ["infit", "outfit", "infit_p", "outfit_p"]
    table = pd.DataFrame(totals.T / replicates, post.data.items, columns)
    tail = np.minimum(table["infit_p"], table["outfit_p"])
    table["flagged"] = tail < round((1 - prob) / 2, 12)
    finding = (
        f"Noisier than the model expects: {table['flagged'].sum():,} of "
        f"{counted(scored.sum(), 'item')}. Chance alone would flag under {percent(1 - prob)}."
    )
    table = table.iloc[np.lexsort((-table["infit"], tail))]
    return ItemFit(table, [finding], warnings=post.diagnostics["warnings"])


@partial(jax.jit, static_argnames="family")
def _one_draw(
    family: Binomial, arrays: tuple[Array, ...], successes: Array, draw: Mapping[str, Array]
) -> Float[Array, "4 item"]:
    """Infit and outfit, and whether replicated `successes` exceed them; a tie counts half."""
    cells = family.decode(arrays)._replace(correlation=draw.get("repeat_correlation"))
    logit = log_odds(draw)
    expected, variance = cells.trials * family.mean(logit), family.variance(cells, logit)
    real = (cells.successes - expected) ** 2
    # Taken cell by cell, so that a replicate that equals the data ties exactly.
    excess = (successes - cells.successes) * (successes + cells.successes - 2 * expected)
    precision = 1 / jnp.maximum(variance, 1e-12)
    infit = real.sum(0) / jnp.maximum(variance.sum(0), 1e-12)
    outfit = (real * precision).sum(0) / jnp.maximum((cells.trials > 0).sum(0), 1)
    noisier = [(1 + jnp.sign(x.sum(0))) / 2 for x in (excess, excess * precision)]
    return jnp.stack([infit, outfit, *noisier])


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
