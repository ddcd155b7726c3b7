"""`anomalies`: subjects, and single answers, that the fit does not explain."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from jirt.analysis.auditing.false_discovery import Null, q_values
from jirt.analysis.auditing.leaks import Habits, leaks, misfit
from jirt.analysis.auditing.sheet import Sheet, later_sheet, sheet_of
from jirt.data.comparisons import Comparisons
from jirt.data.responses import Responses
from jirt.posterior.result import Posterior
from jirt.support.errors import DataError, check_positive, check_prob
from jirt.support.plots import BLUE, GREY, ORANGE, YELLOW, dot_size, legend_above, name_points
from jirt.support.results import Result
from jirt.support.text import counted, listed, quoted

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FEWEST_SUBJECTS, _FEWEST_ITEMS = 5, 20
_FEWEST_NEIGHBOURS, _MOST_NEIGHBOURS = 25, 400
_MISSES_DUE = 20


def anomalies(
    post: Posterior,
    *,
    new: Responses | Comparisons | None = None,
    fdr: float = 0.1,
    threshold: float = 3.0,
    source: str | None = None,
) -> "Anomalies":
    """Look for subjects that have seen some of the answers, and for erratic runs.

    Parameters
    ----------
    new
        Later data on the same items, to judge with the fit as a clean reference. A subject that the
        fit has is expected to do as it did then.
    fdr
        The expected share of false flags, among the leaks and among the erratic runs.
    threshold
        `Anomalies.cells` lists the residuals beyond this many SDs.
    source
        For a joint fit: ``"static"``, ``"rewards"`` or ``"votes"``; by default the first it has.

    Returns
    -------
    Anomalies
        Its ``table`` is by subject, most suspect first. ``leak_evidence`` and ``person_fit`` are in
        SDs of the fitted subjects of like ability; a low ``person_fit`` is erratic. ``leak_share``
        is the likeliest share of items leaked, ``leak_q`` and ``fit_q`` the least `fdr` that would
        flag the subject, and ``leaked`` and ``erratic`` the flags. ``shift`` is the mean score less
        the expected one, and ``surprising_successes`` and ``surprising_failures`` count cells.
    """
    check_prob(fdr, "fdr")
    check_positive("threshold", threshold)
    sheet = None if new is None else later_sheet(post, new)
    if sheet is not None and source not in (None, sheet.source):
        raise DataError(f"source={source!r}, but new is {sheet.source} data; leave `source` out.")
    reference = sheet_of(post, source if sheet is None else sheet.source)
    if sheet is not None:
        sheet = sheet.take(slice(None), np.flatnonzero(sheet.seen.any(0)))
        shared = reference.items.index.get_indexer(sheet.items.index)
        sheet = sheet.take(slice(None), np.flatnonzero(shared >= 0))
        sheet.check_size("judging new data", 1, _FEWEST_ITEMS)
        reference = reference.take(slice(None), shared[shared >= 0])
    reference.check_size("finding anomalies", _FEWEST_SUBJECTS, _FEWEST_ITEMS)
    habits = Habits(reference)
    found = usual = leaks(reference, habits, later=False)
    disorder = usual_disorder = misfit(reference, reference.held_out)
    if sheet is None:
        sheet = reference
    else:
        found, disorder = leaks(sheet, habits, later=True), misfit(sheet, sheet.link)

    count = sheet.seen.sum(1)
    enough, peers = count >= _FEWEST_ITEMS, _neighbours(sheet, reference)
    evidence, leak_q = _judged(found.z, usual.z[peers], enough)
    wildness, fit_q = _judged(disorder, usual_disorder[peers], enough)
    columns = {
        "leak_evidence": evidence,
        "leak_share": np.where(enough, found.share, np.nan),
        "person_fit": -wildness,
        "leaked": leak_q <= fdr,
        "erratic": fit_q <= fdr,
        "leak_q": leak_q,
        "fit_q": fit_q,
        "shift": sheet.error.sum(1, float) / np.maximum(count, 1),
        "surprising_successes": (sheet.residual > threshold).sum(1),
        "surprising_failures": (sheet.residual < -threshold).sum(1),
    }
    table = pd.DataFrame(columns, sheet.subjects.index).sort_values(
        "leak_evidence", ascending=False
    )
    findings = _findings(table, sheet) + sheet.notes(post)
    return Anomalies(table, findings, sheet, threshold, post.diagnostics["warnings"])


def _neighbours(sheet: Sheet, reference: Sheet) -> np.ndarray:
    """For each subject, the reference's subjects that are nearest in ability."""
    counts = reference.seen.sum(1)
    usable = np.flatnonzero(counts >= min(_FEWEST_ITEMS, np.median(counts)))
    order = usable[reference.ability[usable].argsort()]
    width = min(len(order), int(np.clip(len(order) // 3, _FEWEST_NEIGHBOURS, _MOST_NEIGHBOURS)))
    start = np.searchsorted(reference.ability[order], sheet.ability) - width // 2
    return order[start.clip(0, len(order) - width)[:, None] + np.arange(width)[None]]


def _judged(z: np.ndarray, peers: np.ndarray, enough: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    null, z = Null.of(peers), np.where(enough, z, np.nan)
    return null.standardised(z), q_values(null.p_values(z))


def _flawless(sheet: Sheet) -> str:
    """Full marks on a whole benchmark, which the test for leaks may take for a special skill."""
    if not sheet.counted or "benchmark" not in sheet.items:
        return ""
    cases = []
    for name, own in sheet.items.reset_index(drop=True).groupby("benchmark", observed=True):
        part = sheet.take(slice(None), own.index.to_numpy())
        due = (part.seen * (1 - part.expected)).sum(1)
        perfect = ~(part.observed < 1).any(1) & (due >= _MISSES_DUE)
        cases += [f"{quoted(x)} on {quoted(name)}" for x in part.subjects.index[perfect]]
    if not cases:
        return ""
    rest = f", and {len(cases) - 3:,} more" if len(cases) > 3 else ""
    return f" Full marks, where many misses were due: {', '.join(cases[:3])}{rest}."


def _findings(table: pd.DataFrame, sheet: Sheet) -> list[str]:
    leaked, findings = table.index[table["leaked"]], []
    erratic = table[table["erratic"]].sort_values("person_fit").index
    for names, sign in ((leaked, "signs of a leak"), (erratic, "erratic answers")):
        who = f"{len(names):,} of {counted(len(table), 'subject')}" if len(names) else "No subject"
        tail = f": {listed(names, 3)}" if len(names) else ""
        findings.append(f"{who} show{'s' if len(names) < 2 else ''} {sign}{tail}.")
    findings[0] += _flawless(sheet)
    findings += [
        "A leak flag means doing well on items that should be far too hard, more often than "
        "subjects of like ability do. Guessing or special training can do that too, so it proves "
        "no leak; and a leak that most subjects share, or of every item, raises no flag.",
        "An erratic flag means missing easy items while getting hard ones. Check that run's "
        "prompts, length limit and parsing.",
    ]
    if short := int(table["leak_evidence"].isna().sum()):
        findings.append(
            f"Not judged: {counted(short, 'subject')} with under {_FEWEST_ITEMS} items."
        )
    return findings


class Anomalies(Result):
    """The result of `jirt.anomalies`."""

    __slots__ = ("_sheet", "_threshold")

    def __init__(
        self,
        table: pd.DataFrame,
        findings: list[str],
        sheet: Sheet,
        threshold: float,
        warnings: list[str],
    ) -> None:
        super().__init__(table, findings, warnings=warnings)
        self._sheet, self._threshold = sheet, threshold

    @property
    def residuals(self) -> pd.DataFrame:
        """Subjects by items: the score less its expectation, in SDs. Higher is better."""
        sheet = self._sheet
        values = np.where(sheet.seen, sheet.residual, np.nan)
        return pd.DataFrame(values, sheet.subjects.index.copy(), sheet.items.index.copy())

    @property
    def cells(self) -> pd.DataFrame:
        """The surprising answers, the most surprising first. Chance alone makes some.

        A row has the ``subject`` and ``item``, the ``observed`` and ``expected`` share of full
        marks, the ``residual``, and its ``kind``: success or failure.
        """
        sheet = self._sheet
        subject, item = np.nonzero(np.abs(sheet.residual) > self._threshold)
        order = np.argsort(-np.abs(sheet.residual[subject, item]), kind="stable")
        at = subject[order], item[order]
        columns = {"subject": sheet.subjects.index[at[0]], "item": sheet.items.index[at[1]]}
        columns |= {x: getattr(sheet, x)[at].astype(float) for x in ("observed", "expected")}
        kind = np.where(sheet.residual[at] > 0, "success", "failure")
        return pd.DataFrame(columns | {"residual": sheet.residual[at].astype(float), "kind": kind})

    def _shown(self) -> pd.DataFrame:
        return self._table.iloc[:, :5]

    def _draw(self, ax: "Axes") -> None:
        table, axes = self._table, ["person_fit", "leak_evidence"]
        kinds = {
            "not flagged": (~table["leaked"] & ~table["erratic"], BLUE, "o"),
            "erratic": (table["erratic"] & ~table["leaked"], YELLOW, "s"),
            "signs of a leak": (table["leaked"], ORANGE, "^"),
        }
        for label, (own, colour, marker) in kinds.items():
            x, y = table.loc[own, axes].to_numpy().T
            ax.scatter(x, y, dot_size(len(table)), colour, marker=marker, lw=0, label=label)
        ax.axhline(0, color=GREY, lw=0.8)
        ax.axvline(0, color=GREY, lw=0.8)
        named = pd.concat([table[table["leaked"]][:3], table[table["erratic"]].nsmallest(3, axes)])
        name_points(ax, named.index, *named[axes].to_numpy().T)
        ax.set(xlabel="person fit; low is erratic", ylabel="leak evidence, in SDs")
        legend_above(ax, 3)
