"""`anomalies`: subjects, and single answers, that the fit does not explain."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from jirt.analysis.auditing.cell_expectations import (
    CellExpectations,
    expectations_of,
    later_expectations,
)
from jirt.analysis.auditing.false_discovery import Null, q_values
from jirt.analysis.auditing.leaks import Habits, leaks, misfit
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
    expectations = None if new is None else later_expectations(post, new)
    if expectations is not None and source not in (None, expectations.source):
        raise DataError(
            f"source={source!r}, but new is {expectations.source} data; leave `source` out."
        )
    reference = expectations_of(post, source if expectations is None else expectations.source)
    if expectations is not None:
        expectations = expectations.take(slice(None), np.flatnonzero(expectations.seen.any(0)))
        shared = reference.items.index.get_indexer(expectations.items.index)
        expectations = expectations.take(slice(None), np.flatnonzero(shared >= 0))
        expectations.check_size("judging new data", 1, _FEWEST_ITEMS)
        reference = reference.take(slice(None), shared[shared >= 0])
    reference.check_size("finding anomalies", _FEWEST_SUBJECTS, _FEWEST_ITEMS)
    habits = Habits(reference)
    found = usual = leaks(reference, habits, later=False)
    disorder = usual_disorder = misfit(reference, reference.held_out)
    if expectations is None:
        expectations = reference
    else:
        found, disorder = (
            leaks(expectations, habits, later=True),
            misfit(expectations, expectations.link),
        )

    count = expectations.seen.sum(1)
    enough, peers = count >= _FEWEST_ITEMS, _neighbours(expectations, reference)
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
        "shift": expectations.error.sum(1, float) / np.maximum(count, 1),
        "surprising_successes": (expectations.residual > threshold).sum(1),
        "surprising_failures": (expectations.residual < -threshold).sum(1),
    }
    table = pd.DataFrame(columns, expectations.subjects.index).sort_values(
        "leak_evidence", ascending=False
    )
    findings = _findings(table, expectations) + expectations.notes(post)
    return Anomalies(table, findings, expectations, threshold, post.diagnostics["warnings"])


def _neighbours(expectations: CellExpectations, reference: CellExpectations) -> np.ndarray:
    """For each subject, the reference's subjects that are nearest in ability."""
    counts = reference.seen.sum(1)
    usable = np.flatnonzero(counts >= min(_FEWEST_ITEMS, np.median(counts)))
    order = usable[reference.ability[usable].argsort()]
    width = min(len(order), int(np.clip(len(order) // 3, _FEWEST_NEIGHBOURS, _MOST_NEIGHBOURS)))
    start = np.searchsorted(reference.ability[order], expectations.ability) - width // 2
    return order[start.clip(0, len(order) - width)[:, None] + np.arange(width)[None]]


def _judged(z: np.ndarray, peers: np.ndarray, enough: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    null, z = Null.of(peers), np.where(enough, z, np.nan)
    return null.standardised(z), q_values(null.p_values(z))


def flawless(expectations: CellExpectations) -> str:
    """Full marks on a whole benchmark, which the test for leaks may take for a special skill."""
    if not expectations.counted or "benchmark" not in expectations.items:
        return ""
    cases = []
    for name, own in expectations.items.reset_index(drop=True).groupby("benchmark", observed=True):
        part = expectations.take(slice(None), own.index.to_numpy())
        due = (part.seen * (1 - part.expected)).sum(1)
        perfect = ~(part.observed < 1).any(1) & (due >= _MISSES_DUE)
        cases += [f"{quoted(x)} on {quoted(name)}" for x in part.subjects.index[perfect]]
    if not cases:
        return ""
    rest = f", and {len(cases) - 3:,} more" if len(cases) > 3 else ""
    return f" Full marks, where many misses were due: {', '.join(cases[:3])}{rest}."


def _findings(table: pd.DataFrame, expectations: CellExpectations) -> list[str]:
    leaked, findings = table.index[table["leaked"]], []
    erratic = table[table["erratic"]].sort_values("person_fit").index
    for names, sign in ((leaked, "signs of a leak"), (erratic, "erratic answers")):
        who = f"{len(names):,} of {counted(len(table), 'subject')}" if len(names) else "No subject"
        tail = f": {listed(names, 3)}" if len(names) else ""
        findings.append(f"{who} show{'s' if len(names) < 2 else ''} {sign}{tail}.")
    findings[0] += flawless(expectations)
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

    __slots__ = ("_expectations", "_threshold")

    def __init__(
        self,
        table: pd.DataFrame,
        findings: list[str],
        expectations: CellExpectations,
        threshold: float,
        warnings: list[str],
    ) -> None:
        super().__init__(table, findings, warnings=warnings)
        self._expectations, self._threshold = expectations, threshold

    @property
    def residuals(self) -> pd.DataFrame:
        """Subjects by items: the score less its expectation, in SDs. Higher is better."""
        expectations = self._expectations
        values = np.where(expectations.seen, expectations.residual, np.nan)
        return pd.DataFrame(
            values, expectations.subjects.index.copy(), expectations.items.index.copy()
        )

    @property
    def cells(self) -> pd.DataFrame:
        """The surprising answers, the most surprising first. Chance alone makes some.

        A row has the ``subject`` and ``item``, the ``observed`` and ``expected`` share of full
        marks, the ``residual``, and its ``kind``: success or failure.
        """
        expectations = self._expectations
        subject, item = np.nonzero(np.abs(expectations.residual) > self._threshold)
        order = np.argsort(-np.abs(expectations.residual[subject, item]), kind="stable")
        at = subject[order], item[order]
        columns = {
            "subject": expectations.subjects.index[at[0]],
            "item": expectations.items.index[at[1]],
        }
        columns |= {x: getattr(expectations, x)[at].astype(float) for x in ("observed", "expected")}
        kind = np.where(expectations.residual[at] > 0, "success", "failure")
        return pd.DataFrame(
            columns | {"residual": expectations.residual[at].astype(float), "kind": kind}
        )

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
