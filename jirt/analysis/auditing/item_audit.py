"""`audit`: a verdict on every item."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import ndtr

from jirt.analysis.auditing.chosen import line_up
from jirt.analysis.auditing.false_discovery import surest
from jirt.analysis.auditing.keys import Doubts, key_doubts
from jirt.analysis.auditing.sheet import Sheet, sheet_of
from jirt.analysis.auditing.slopes import Slopes, signed_slopes
from jirt.analysis.auditing.twins import twins
from jirt.analysis.auditing.verification import Judge, consult
from jirt.analysis.scoring.bank import bank_of, scorable, with_items
from jirt.analysis.scoring.item_information import saturated
from jirt.data.responses import Responses
from jirt.posterior.result import Posterior, view_of
from jirt.support.errors import DataError, check_count, check_prob, warn
from jirt.support.plots import BLUE, GREEN, GREY, ORANGE, PINK, SKY, YELLOW, dot_size, legend_above
from jirt.support.progress import stage
from jirt.support.results import Result
from jirt.support.text import counted

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MISKEYED = "likely miskeyed"
# In order of precedence.
VERDICTS = {
    MISKEYED: ORANGE,
    "unsolved": PINK,
    "saturated": SKY,
    "noisy": YELLOW,
    "redundant": GREEN,
    "informative": BLUE,
    "unclear": GREY,
}

_FLAT = 1 / 3  # of the median slope
_UNSOLVED, _STARK = 0.05, 0.25  # of full marks
_FEWEST_SUBJECTS, _FEWEST_ITEMS, _FEW_SUBJECTS = 5, 5, 30


def audit(
    post: Posterior,
    *,
    choices: pd.DataFrame | Responses | None = None,
    verify: Judge | None = None,
    suspects: int = 20,
    fdr: float = 0.1,
    source: str | None = None,
) -> "Audit":
    """Give each item a verdict, and the probability that its key is wrong.

    Parameters
    ----------
    choices
        Subjects by items: the option that each chose. By default, those read from the logs.
    verify, suspects
        A function that is asked about the first `suspects` items. It gets the item's row of the
        table and its metadata as a Series named by its id, and returns text. It changes no verdict.
    fdr
        The expected share of false flags among the items of each adverse verdict.
    source
        For a joint fit: ``"static"``, ``"rewards"`` or ``"votes"``; by default the first it has.

    Returns
    -------
    Audit
        Its ``table`` is by item, most suspect first. ``suspicion`` is the probability of a wrong
        key, or of a reversed score; ``p_negative`` that of a negative ``slope``; ``score`` the mean
        share of full marks; and ``twin`` an earlier item that this one repeats. With choices it has
        the ``key``, and where suspicion is above the usual, a ``suggested_key`` and the
        ``suggested_share`` of subjects who chose it. With `verify` it has ``verification`` and
        ``verification_error``.
    """
    check_prob(fdr, "fdr")
    check_count("suspects", suspects)
    if verify is not None and not callable(verify):
        raise DataError(f"verify is a {type(verify).__name__}; pass a function of an item's row.")
    sheet = sheet_of(with_items(post), source)
    sheet.check_size("an audit", _FEWEST_SUBJECTS, _FEWEST_ITEMS)
    if choices is None and sheet.counted:
        choices = scorable(post).data.choices
    with stage("Auditing the items"):
        chosen = None if choices is None else line_up(choices, sheet)
        doubts = key_doubts(sheet, chosen and chosen.codes)
        signed = sheet.source == "static" and sheet.slopes.min() < 0
        draws = view_of(post).pooled("discrimination") if signed else None
        slopes = signed_slopes(sheet, draws if draws is None or draws.ndim == 2 else sheet.slopes)
        twin = twins(sheet, fdr)
        full = saturated(bank_of(post)) if sheet.source == "static" else np.zeros(len(twin), bool)
    columns = {
        "suspicion": doubts.chance,
        "p_negative": slopes.negative,
        "verdict": _verdicts(sheet, doubts, slopes, twin >= 0, full, fdr),
        "score": _mean(sheet),
        "slope": slopes.mean,
        "twin": np.append(sheet.items.index.to_numpy(object), [None])[twin],
    }
    if chosen is not None:
        worth_naming = doubts.chance > min(doubts.chance.mean(), 0.05)
        columns["key"] = chosen.keys
        if "key" in sheet.items:
            columns["key"] = np.where(pd.isna(chosen.keys), sheet.items["key"], chosen.keys)
        columns["suggested_key"] = np.where(worth_naming, chosen.labels[doubts.rival], None)
        columns["suggested_share"] = np.where(worth_naming, doubts.rival_share, np.nan)
    table = pd.DataFrame(columns, sheet.items.index)
    table = table.sort_values(["suspicion", "p_negative"], ascending=False)
    raised = list(chosen.doubts) if chosen else []
    if verify is not None:
        about = sheet.items.drop(columns=table.columns, errors="ignore")
        answers, failures = consult(verify, table.head(suspects).join(about))
        table, raised = table.join(answers), raised + failures
    for doubt in raised:
        warn(doubt)
    findings = _findings(table, sheet, chosen is not None) + sheet.notes(post)
    return Audit(table, findings, warnings=post.diagnostics["warnings"] + raised)


def _mean(sheet: Sheet) -> np.ndarray:
    return np.ma.masked_invalid(sheet.observed).mean(0, float).filled(np.nan)


def _verdicts(
    sheet: Sheet, doubts: Doubts, slopes: Slopes, twin: np.ndarray, full: np.ndarray, fdr: float
) -> np.ndarray:
    flat = ndtr((_FLAT * np.median(slopes.mean) - slopes.mean) / np.maximum(slopes.sd, 1e-9))
    order = np.argsort(sheet.ability)
    weak, strong = (
        sheet.take(x, slice(None))
        for x in (order[: len(order) // 3], order[-max(len(order) // 10, 3) :])
    )
    # A hard item whose distractor tempts the strong falls with ability too, but mildly.
    stark = (_mean(strong) <= _UNSOLVED) | (_mean(weak) - _mean(strong) >= _STARK)
    nobody = ~(sheet.observed > 0).any(0) & (sheet.seen.sum(0) >= _FEWEST_SUBJECTS)
    hopeless = np.maximum(strong.expected.mean(0), sheet.expected.mean(0)) < _UNSOLVED
    conditions = [
        surest(doubts.sceptical, fdr) & (stark | (not sheet.counted)),
        (nobody | hopeless) & sheet.bounded,
        full,
        surest(flat, fdr),
        twin,
        (flat < 0.2) & (doubts.chance < 0.2) & (sheet.seen.sum(0) >= _FEWEST_SUBJECTS),
    ]
    *names, otherwise = VERDICTS
    return np.select([x & sheet.seen.any(0) for x in conditions], names, otherwise).astype(object)


def _findings(table: pd.DataFrame, sheet: Sheet, with_choices: bool) -> list[str]:
    tally = table["verdict"].value_counts()
    shares = ", ".join(f"{tally[name]:,} {name}" for name in VERDICTS if name in tally)
    fault = "a wrong key" if sheet.counted else "a reversed score"
    findings = [
        f"Of {counted(len(table), 'item')}: {shares}.",
        f"Suspicion is above 0.5 for {counted((table['suspicion'] > 0.5).sum(), 'item')}; check "
        "from the top.",
        "Suspicion means that strong subjects do no better than weak ones. An ambiguous "
        f"item or a shared misconception looks the same: only reading the item proves {fault}.",
    ]
    if (subjects := len(sheet.subjects)) < _FEW_SUBJECTS:
        findings.append(
            f"With {subjects} subjects a slope says little, so a hard item and a faulty one look "
            f"alike{'; the chosen options would help' if needs_options else ''}."
        )
    return findings


class Audit(Result):
    """The result of `jirt.audit`."""

    __slots__ = ()

    def _shown(self) -> pd.DataFrame:
        return self._table.drop(columns=["twin", "slope"]).dropna(axis=1, how="all")

    def _draw(self, ax: "Axes") -> None:
        size = dot_size(len(self._table))
        for name, colour in reversed(VERDICTS.items()):
            if len(own := self._table[self._table["verdict"] == name]):
                mark = {"marker": "x", "s": 24} if name == MISKEYED else {"s": size, "lw": 0}
                label = f"{name} ({len(own):,})"
                ax.scatter(own["score"], own["slope"], c=colour, label=label, **mark)
        ax.axhline(0, color=GREY, lw=0.8)
        ax.set(xlabel="mean score on the item", ylabel="slope with ability")
        legend_above(ax, 3)
