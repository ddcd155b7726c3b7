"""The sections on the items: their map, curves and information, and how few would do."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from scipy.stats import rankdata

from jirt.analysis.auditing.cell_expectations import expectations_of
from jirt.analysis.scoring.bank import Bank, bank_of
from jirt.analysis.scoring.item_information import information
from jirt.models.standardise import difficulty, slopes
from jirt.posterior.observations import thinned
from jirt.posterior.result import Posterior
from jirt.reporting.document import Section
from jirt.reporting.figures import Figure
from jirt.support.plots import BLUE, GREY, ORANGE, dot_size, legend_above
from jirt.support.text import counted

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CURVES, _TRIES, _MOST_SUBJECTS = 60, 20, 500
_FEWEST_SUBJECTS, _FEWEST_ITEMS = 5, 20


def items(post: Posterior) -> Section:
    bank, found = bank_of(post), information(post)
    figures = [
        Figure("Where each item separates subjects, and how sharply.", partial(_draw_map, bank)),
        Figure("Items of every difficulty, from the easiest.", partial(_draw_curves, bank)),
        Figure("Where the items together measure best.", found._draw),
    ]
    sentences = [
        f"Half of what the {counted(len(found._table), 'item')} tell of ability comes from "
        f"{found._diagnostics['half']:,} of them.",
        found._findings[1],
    ]
    if min(post.data.shape[0] / _FEWEST_SUBJECTS, len(bank.items) / _FEWEST_ITEMS) >= 1:
        sentences.append(
            "Random items give the broad order when their plain means have a rank correlation of "
            "0.95 with this ranking, and nearly the same order at 0.99."
        )
    return Section("items", "What the items measure", sentences, figures=figures)


def _medians(bank: Bank) -> list[np.ndarray]:
    """Of each item's difficulty and slope, with any metrics averaged."""
    draws = difficulty(bank.draws), slopes(bank.draws)
    return [np.median(x.reshape(*x.shape[:2], -1).mean(2), 0) for x in draws]


def _draw_map(bank: Bank, ax: "Axes") -> None:
    (hardness, slope), ability = _medians(bank), bank.calibrated
    ends = ability.min() - 3 * bank.spread, ability.max() + 3 * bank.spread
    ax.axvspan(
        ability.min(), ability.max(), color=GREY, alpha=0.15, lw=0, label="the subjects' range"
    )
    ax.scatter(
        hardness.clip(*ends), slope, dot_size(len(slope)), BLUE, alpha=0.6, lw=0, label="item"
    )
    ax.axhline(0, color=GREY, lw=0.8)
    ax.set(xlabel="difficulty; the edges hold all beyond", ylabel="discrimination")
    legend_above(ax, 2)


def _draw_curves(bank: Bank, ax: "Axes") -> None:
    ability = bank.calibrated
    levels = np.linspace(ability.min() - bank.spread / 2, ability.max() + bank.spread / 2, 25)
    merits = np.array([bank.predictions(bank.traits_at(x)).mean for x in levels])
    places = np.linspace(0, merits.shape[1] - 1, _CURVES).astype(int)
    shown = merits[:, np.unique(merits.mean(0).argsort()[places])]
    ax.plot(levels, shown, color=BLUE, alpha=0.35, lw=0.8)
    ax.lines[0].set_label(f"{shown.shape[1]} of {counted(merits.shape[1], 'item')}")
    ax.plot(levels, merits.mean(1), color=ORANGE, lw=2.5, label="mean of all")
    ax.set(xlabel="ability", ylabel="expected share of full marks")
    legend_above(ax, 2)


def how_few(post: Posterior) -> str:
    """From random items' plain means, which no fit to these subjects can flatter."""
    expectations = expectations_of(post)
    expectations.check_size("shortening a benchmark", _FEWEST_SUBJECTS, _FEWEST_ITEMS)
    rows = thinned(len(expectations.subjects), min(len(expectations.subjects), _MOST_SUBJECTS))
    lead = np.nan_to_num(expectations.observed - expectations.expected.mean(0)[None])[rows]
    count, rng = len(expectations.items), np.random.default_rng(0)
    sizes = np.unique(np.geomspace(5, count, 60).astype(int))
    truth, found = rankdata(expectations.ability[rows]), []
    for _ in range(_TRIES):
        order = rng.permutation(count)
        totals, taken = (
            np.add.reduceat(x[:, order[: sizes[-1]]], np.append(0, sizes[:-1]), 1, float).cumsum(1)
            for x in (lead, expectations.seen[rows])
        )
        ranks = rankdata(totals / np.maximum(taken, 1), axis=0)
        with np.errstate(invalid="ignore", divide="ignore"):
            found.append(np.nan_to_num(np.corrcoef(truth, ranks.T)[0, 1:]))
    reached, whole = np.mean(found, 0), f"{count:,} items"
    broad, close = (sizes[(reached >= x) & (sizes < count)] for x in (0.95, 0.99))
    if not len(broad):
        return f"Even the broad order of the subjects takes all {whole}; fewer would not do."
    closer = f", and about {close[0]:,} nearly the same order" if len(close) else ""
    return (
        f"About {broad[0]:,} of the {whole}, drawn at random, give the broad order of the "
        f"subjects{closer}. Telling close rivals apart takes more."
    )
