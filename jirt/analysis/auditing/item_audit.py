"""`audit`: a verdict on every item."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import ndtr

from jirt.analysis.auditing.cell_expectations import CellExpectations, expectations_of
from jirt.analysis.auditing.chosen import line_up
from jirt.analysis.auditing.keys import Suspicion, key_suspicion
from jirt.analysis.auditing.slopes import Slopes, signed_slopes
from jirt.analysis.auditing.twins import twins
from jirt.analysis.auditing.verification import Judge, consult
from jirt.analysis.scoring.bank import bank_of, scorable, with_items
from jirt.analysis.scoring.item_information import saturated
from jirt.data.responses import Responses
from jirt.posterior.result import Posterior, view_of
from jirt.support.errors import DataError, check_count, check_prob, warn
from jirt.support.false_discovery import surest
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
    expectations = expectations_of(with_items(post), source)
    expectations.check_size("an audit", _FEWEST_SUBJECTS, _FEWEST_ITEMS)
    if choices is None and expectations.counted:
        choices = scorable(post).data.choices
    with stage("Auditing the items"):
        chosen = None if choices is None else line_up(choices, expectations)
        suspicion = key_suspicion(expectations, chosen and chosen.codes)
        signed = expectations.source == "static" and expectations.slopes.min() < 0
        draws = view_of(post).pooled("discrimination") if signed else None
        slopes = signed_slopes(
            expectations, draws if draws is None or draws.ndim == 2 else expectations.slopes
        )
        twin = twins(expectations, fdr)
        full = (
            saturated(bank_of(post))
            if expectations.source == "static"
            else np.zeros(len(twin), bool)
        )
    columns = {
        "suspicion": suspicion.chance,
        "p_negative": slopes.negative,
        "verdict": _verdicts(expectations, suspicion, slopes, twin >= 0, full, fdr),
        "score": _mean(expectations),
        "slope": slopes.mean,
        "twin": np.append(expectations.items.index.to_numpy(object), [None])[twin],
    }
    if chosen is not None:
        worth_naming = suspicion.chance > min(suspicion.chance.mean(), 0.05)
        columns["key"] = chosen.keys
        if "key" in expectations.items:
            columns["key"] = np.where(pd.isna(chosen.keys), expectations.items["key"], chosen.keys)
        columns["suggested_key"] = np.where(worth_naming, chosen.labels[suspicion.rival], None)
        columns["suggested_share"] = np.where(worth_naming, suspicion.rival_share, np.nan)
    table = pd.DataFrame(columns, expectations.items.index)
    table = table.sort_values(["suspicion", "p_negative"], ascending=False)
    raised = list(chosen.warnings) if chosen else []
    if verify is not None:
        about = expectations.items.drop(columns=table.columns, errors="ignore")
        answers, failures = consult(verify, table.head(suspects).join(about))
        table, raised = table.join(answers), raised + failures
    for text in raised:
        warn(text)
    findings = _findings(table, expectations, chosen is not None) + expectations.notes(post)
    return Audit(table, findings, warnings=post.diagnostics["warnings"] + raised)


def _mean(expectations: CellExpectations) -> np.ndarray:
    return np.ma.masked_invalid(expectations.observed).mean(0, float).filled(np.nan)


def _verdicts(
    expectations: CellExpectations,
    suspicion: Suspicion,
    slopes: Slopes,
    twin: np.ndarray,
    full: np.ndarray,
    fdr: float,
) -> np.ndarray:
    flat = ndtr((_FLAT * np.median(slopes.mean) - slopes.mean) / np.maximum(slopes.sd, 1e-9))
    order = np.argsort(expectations.ability)
    weak, strong = (
        expectations.take(x, slice(None))
        for x in (order[: len(order) // 3], order[-max(len(order) // 10, 3) :])
    )
    # A hard item whose distractor tempts the strong falls with ability too, but mildly.
    stark = (_mean(strong) <= _UNSOLVED) | (_mean(weak) - _mean(strong) >= _STARK)
    nobody = ~(expectations.observed > 0).any(0) & (expectations.seen.sum(0) >= _FEWEST_SUBJECTS)
    hopeless = np.maximum(strong.expected.mean(0), expectations.expected.mean(0)) < _UNSOLVED
    conditions = [
        surest(suspicion.sceptical, fdr) & (stark | (not expectations.counted)),
        (nobody | hopeless) & expectations.bounded,
        full,
        surest(flat, fdr),
        twin,
        (flat < 0.2) & (suspicion.chance < 0.2) & (expectations.seen.sum(0) >= _FEWEST_SUBJECTS),
    ]
    *names, otherwise = VERDICTS
    return np.select([x & expectations.seen.any(0) for x in conditions], names, otherwise).astype(
        object
    )


def _findings(table: pd.DataFrame, expectations: CellExpectations, with_choices: bool) -> list[str]:
    tally = table["verdict"].value_counts()
    shares = ", ".join(f"{tally[name]:,} {name}" for name in VERDICTS if name in tally)
    fault = "a wrong key" if expectations.counted else "a reversed score"
    findings = [
        f"Of {counted(len(table), 'item')}: {shares}.",
        f"Suspicion is above 0.5 for {counted((table['suspicion'] > 0.5).sum(), 'item')}; check "
        "from the top.",
        "Suspicion means that strong subjects do no better than weak ones. An ambiguous "
        f"item or a shared misconception looks the same: only reading the item proves {fault}.",
    ]
    if (subjects := len(expectations.subjects)) < _FEW_SUBJECTS:
        needs_options = expectations.counted and not with_choices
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
