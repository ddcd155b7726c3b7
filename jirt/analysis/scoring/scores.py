"""`score`: new subjects against a saved fit."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from jirt.analysis.scoring.assessment import Assessment, answers_in, places_in
from jirt.analysis.scoring.bank import Bank, bank_of
from jirt.analysis.scoring.locating import Answers
from jirt.analysis.scoring.subsets import Subset, chances_in
from jirt.data.records import CHANCE, FITTED_ID
from jirt.data.responses import Responses, parts_of
from jirt.data.sampling import CLUSTER
from jirt.posterior.result import Posterior
from jirt.support.errors import DataError, check_prob, located, warn
from jirt.support.plots import BLUE, label_rows
from jirt.support.progress import tracked
from jirt.support.results import Result
from jirt.support.text import counted, listed, printable
from jirt.support.units import Units

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ROWS_IN_PLOT = 40


def score(
    post: Posterior, new: Responses, *, subset: Subset | None = None, prob: float = 0.95
) -> "Scores":
    """Place new subjects on a fit's scale, and estimate their scores on all its items.

    Nothing is refitted, the items' uncertainty is carried, and each subject is scored alone.

    Parameters
    ----------
    new
        Answers to any of the fit's items, in any order. A log of `jirt.harness.adaptive_task`
        brings its items' chances with it, and needs no `subset`.
    subset
        What `jirt.select` gave, if the answers are to its items. With it, the score and its
        interval are corrected where the answers show that the model is wrong.

    Returns
    -------
    Scores
        Its ``table`` is by subject: ``ability`` with ``lower`` and ``upper``; ``score``, the mean
        over the whole bank, with ``score_lower`` and ``score_upper``; ``rank``, the place that it
        would take among the fitted subjects, with ``rank_lower`` and ``rank_upper``; the number of
        ``items`` answered; and whether it lies ``beyond`` all the fitted subjects.

    Warns
    -----
    FitWarning
        Where a subject lies beyond them, or lacks answers to the subset's items.
    """
    bank = bank_of(post)
    if isinstance(new, Responses) and CLUSTER in new.item_metadata and CLUSTER not in bank.metadata:
        bank = bank_of(post.annotate(items=new.item_metadata[[CLUSTER]]))
    check_prob(prob)
    new = _with_fitted_ids(bank, new)
    answers, chances = answers_in(bank, new), None if subset is None else chances_in(bank, subset)
    recorded, skipped = _recorded_chances(bank, new, answers)
    warnings = skipped_warnings(skipped)
    if subset is not None:
        asked = bank.items.get_indexer(subset.items)
        short = {k: 1 - np.isin(asked, x.items).mean() for k, x in answers.items()}
        warnings += skipped_warnings(
            {k: short[k] for k in short if k not in recorded}, "the subset's"
        )
    assessed = (
        (name, Assessment(bank, x).under(recorded.get(name, chances)))
        for name, x in answers.items()
    )
    return tabulate(bank, tracked("Scoring", assessed, len(answers)), prob, warnings)


def _with_fitted_ids(bank: Bank, new: Responses) -> Responses:
    """An adaptive run's log names each item as its fit did, where the harness does otherwise."""
    with located("new"):
        items = (parts := parts_of(new)).items
    if FITTED_ID not in items:
        return new
    is_renamed = ~items.index.isin(bank.items) & items[FITTED_ID].isin(bank.items)
    ids = pd.Index(np.where(is_renamed, items[FITTED_ID], items.index), name=items.index.name)
    return Responses(parts._replace(items=items.set_axis(ids)))


def _recorded_chances(
    bank: Bank, new: Responses, answers: dict[str, Answers]
) -> tuple[dict[str, np.ndarray], dict[str, float]]:
    """By subject of an adaptive run: its items' chances, and the share of them without a score."""
    parts, chances, skipped = parts_of(new), {}, {}
    if CHANCE not in parts.records:
        return {}, {}
    item, subject, totals, trials = parts.records[CHANCE].entries()
    places = places_in(bank, parts)[item]
    for number in np.unique(subject[totals > 0]):
        name, own = new.subjects[number], (subject == number) & (totals > 0)
        chances[name] = np.full(len(bank.items), np.nan)
        chances[name][places[own]] = totals[own] / trials[own]
        skipped[name] = 1 - np.isin(places[own], answers[name].items).mean()
    return chances, skipped


def skipped_warnings(skipped: dict[str, float], whose: str = "the chosen") -> list[str]:
    """From each subject's share of the items that were asked and have no score."""
    short = [name for name, share in skipped.items() if share > 0.1 + 1e-9]
    text = (
        f"Over a tenth of {whose} items have no score for {listed(short)}. They are taken to be "
        "missing at random; if those runs failed, score them as wrong."
    )
    return [text] if short else []


def tabulate(
    bank: Bank, assessed: Iterable[tuple[str, Assessment]], prob: float, warnings: list[str]
) -> "Scores":
    rows, designed = {}, True
    groups = {"benchmark": bank.groups[1], "metric": bank.parts.metrics if bank.parts else ()}
    parts: dict[str, list] = {role: [] for role, names in groups.items() if len(names) > 1}
    for name, found in assessed:
        rows[name], designed = found.row(prob), designed and found.stands_for is not None
        for role, own in parts.items():
            own += getattr(found, f"by_{role}")(prob)
    table = pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="subject"))
    tables = {
        role: pd.DataFrame(
            own, pd.MultiIndex.from_product([table.index, groups[role]], names=["subject", role])
        )
        for role, own in parts.items()
    }
    if len(beyond := table.index[table["beyond"]]):
        exact = designed or (table.loc[beyond, "items"] == len(bank.items)).all()
        warnings = [
            *warnings,
            f"Beyond the range of the {counted(len(bank.calibrated), 'fitted subject')}: "
            f"{listed(beyond)}. Ability there is an extrapolation"
            + (
                "; the score is not."
                if exact
                else ", and so is the score; draw the items with jirt.select, and pass `subset=`."
            ),
        ]
    for text in warnings:
        warn(text)
    best = table.loc[table["ability"].idxmax()]
    units = Units.of(bank.encoding.overall.bounds, (best["score_upper"] - best["score_lower"]) / 4)
    score, lower, upper = (units.level(best[x]) for x in ("score", "score_lower", "score_upper"))
    finding = (
        f"{printable(best.name)} scores {score} ({lower} to {upper}) "
        f"on the bank, judged from {best['items']:,} of its "
        f"{counted(len(bank.items), 'item')}, and would rank {best['rank']:,} "
        f"({best['rank_lower']:,} to {best['rank_upper']:,}) of {len(bank.calibrated) + 1:,}."
    )
    return Scores(table, [finding], parts=tables, calibrated=bank.calibrated, warnings=warnings)


class Scores(Result):
    """The result of `jirt.score` and of `AdaptiveTest.result`."""

    __slots__ = ()

    @property
    def by_benchmark(self) -> pd.DataFrame:
        """By subject and benchmark: ``score``, ``score_lower``, ``score_upper`` and ``items``."""
        return self._by("benchmark")

    @property
    def by_metric(self) -> pd.DataFrame:
        """The same, by subject and metric."""
        return self._by("metric")

    def _by(self, role: str) -> pd.DataFrame:
        if role not in self._diagnostics["parts"]:
            raise DataError(f"the fit's items have no more than one {role}; see `table`.")
        return self._diagnostics["parts"][role].copy()

    def _figure_size(self) -> tuple[float, float]:
        return 8, 1.8 + 0.25 * min(len(self._table), _ROWS_IN_PLOT)

    def _draw(self, ax: "Axes") -> None:
        shown = self._table.sort_values("ability", ascending=False).head(_ROWS_IN_PLOT)
        rows, fitted = np.arange(len(shown)), self._diagnostics["calibrated"]
        ax.axvspan(fitted.min(), fitted.max(), color="0.5", alpha=0.12, lw=0)
        ax.plot(
            fitted, np.full(len(fitted), 0.02), "|", color="0.4", transform=ax.get_xaxis_transform()
        )
        ax.hlines(rows, shown["lower"], shown["upper"], color=BLUE)
        ax.plot(shown["ability"], rows, "o", color=BLUE, markersize=4)
        label_rows(ax, shown.index)
        ax.set_xlabel("ability; the band and the ticks are the fitted subjects")
