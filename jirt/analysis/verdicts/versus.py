"""`versus`: is a candidate better than the baseline?"""

from collections.abc import Iterable
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from jirt.analysis.verdicts.pairing import BETTER, EQUIVALENT, UNDECIDED, WORSE, Pair
from jirt.analysis.verdicts.planning import Plan, plan_for
from jirt.analysis.verdicts.scores import SHARES, PlainScores, plain_scores
from jirt.analysis.verdicts.wording import Wording, as_code
from jirt.data.ids import is_blank, locate
from jirt.data.item_columns import column_named
from jirt.data.sampling import Sampling, check_clusters
from jirt.data.scales import Range
from jirt.support.errors import DataError, check_choice, check_prob, located, warn
from jirt.support.plots import BLUE, GREEN, GREY, ORANGE, label_rows, legend_above, short
from jirt.support.progress import tracked
from jirt.support.results import FormattedResult
from jirt.support.text import counted, listed, quoted

if TYPE_CHECKING:
    from matplotlib.axes import Axes

REQUIREMENTS = ("better", "not-worse")

_NO_GROUP = "(none)"
_ROWS_IN_PLOT = 40
_MARKS = {
    BETTER: (BLUE, "^"),
    WORSE: (ORANGE, "v"),
    EQUIVALENT: (GREEN, "s"),
    UNDECIDED: (GREY, "o"),
}


def versus(
    data: Any,
    baseline: str,
    candidates: str | Iterable[str] | None = None,
    by: str | None = None,
    margin: float = 0.0,
    *,
    metric: str | None = None,
    lower_is_better: bool | None = None,
    scale: Range | None = None,
    prob: float = 0.95,
) -> "Versus":
    """Compare candidates with a baseline, each on the items that the two share. Nothing is fitted.

    Intervals are for items like these. They honour the item column ``cluster``, take benchmarks as
    strata, and with several candidates hold for all of them at once.

    Parameters
    ----------
    data
        `Responses`; or a `Posterior`, for its data and their direction.
    candidates
        By default, every other subject.
    by
        An item column, such as ``"benchmark"`` or ``"topic"``, for `Versus.groups`.
    margin
        A difference too small to matter, on the scores' own scale: 0.01 is one point of accuracy.
    metric
        The one to compare, where there are several.
    lower_is_better
        For a loss, an error rate or a cost.
    scale
        The least and the greatest possible score, or ``"unbounded"``. Scores from 0 to 1 need none.

    Returns
    -------
    Versus
        Its ``table`` is by candidate. ``difference`` is the candidate's mean ``score`` less the
        ``baseline_score``, with the interval ``lower`` to ``upper``. ``superiority`` is the
        probability that the candidate is better. ``verdict`` is the first that holds of
        ``"equivalent"`` (the interval lies within the margin), ``"better"``, ``"worse"`` and
        ``"undecided"``. Of the shared ``items``, it did better on ``gained`` and worse on ``lost``.

    Examples
    --------
    >>> import jirt
    >>> data = jirt.Responses.from_array([[1, 0, 0, 1] * 25, [1, 1, 0, 1] * 25], subjects="ab")
    >>> jirt.versus(data, "a").table[["difference", "verdict"]].values.tolist()
    [[0.25, 'better']]
    """
    check_prob(prob)
    plain = plain_scores(data, metric, scale, lower_is_better)
    check_size("margin", margin, plain.bounds)
    pairs, notes = _pairs(plain, baseline, candidates)
    plain = plain._replace(notes=plain.notes + notes)
    for text in plain.warnings:
        warn(text)
    table = _judged(pairs, plain, margin, prob).rename_axis("candidate")
    groups, parts = None, {} if by is None else by_group(pairs, *groups_of(plain.parts.items, by))
    if parts:
        groups = _judged(parts, plain, margin, prob).rename_axis(["candidate", "group"])
    tests = sum(x.is_testable for x in parts.values())
    clusters = max(len(x.sampling.sizes) * x.sampling.is_clustered for x in pairs.values())
    wording = Wording(
        table, groups, plain, str(baseline), by, float(margin), float(prob), tests, clusters
    )
    return Versus(wording, pairs)


def check_size(name: str, size: object, bounds: Range) -> None:
    """A difference of scores, as an option gives it."""
    if isinstance(size, bool) or not isinstance(size, Real) or not 0 <= float(size) < np.inf:
        raise DataError(f"{name}={size!r} must be a finite number, at least 0.")
    if not isinstance(bounds, str) and size >= np.ptp(bounds):
        remedy = "write one point as 0.01" if bounds == SHARES else "give less"
        raise DataError(f"{name}={size!r} spans the whole scale of the scores; {remedy}.")


def _pairs(
    plain: PlainScores, baseline: str, candidates: str | Iterable[str] | None
) -> tuple[dict[str, Pair], list[str]]:
    subjects, answers = plain.parts.subjects.index, plain.parts.cells.answers[1]
    with located("baseline"):
        (base,) = locate([baseline], subjects)
    with located("candidates"):
        others = locate(subjects.delete(base) if candidates is None else candidates, subjects)
    if not len(others) or base in others:
        raise DataError(
            f"{quoted(subjects[base])} is the baseline, and needs other subjects to be set "
            "against; name at least one as a candidate, and not itself."
        )
    sampling, pairs, blanks = Sampling.of(plain.parts.items), {}, np.zeros(2)
    for other in tracked("Comparing", others, len(others)):
        both = f"{quoted(subjects[other])} and the baseline {quoted(subjects[base])}"
        pair = Pair.of(plain, sampling, [base, other])
        if pair is None or len(pair.items) < 2:
            raise DataError(
                f"{both} share {'no' if pair is None else 'only one'} item, of their "
                f"{answers[other]:,} and {answers[base]:,}; run both on the same items, under the "
                "same ids, or leave that one out of `candidates`."
            )
        if not pair.is_testable:
            check_clusters(plain.parts.items.iloc[pair.items], f"items that {both} share")
        pairs[subjects[other]] = pair
        blanks = np.maximum(blanks, answers[[other, base]] - len(pair.items))
    notes = [
        f"{'Up to ' if len(others) > 1 else ''}{counted(int(count), 'item')} left out, on which "
        f"{who} has no score; if those runs failed, score them as wrong."
        for count, who in zip(blanks, ("the baseline", "a candidate"), strict=True)
        if count
    ]
    return pairs, notes


def groups_of(items: pd.DataFrame, by: str) -> tuple[np.ndarray, np.ndarray]:
    """Each item's group as a number, and their names."""
    if (column := column_named(items, by)) is None:
        raise DataError(
            f"by={quoted(by)} is no item column, of which the data have "
            f"{listed(items.columns, 12) or 'none'}; attach it with `items=` (--items)."
        )
    return pd.factorize(np.array([_NO_GROUP if is_blank(x) else str(x) for x in items[column]]))


def by_group(pairs: dict[str, Pair], codes: np.ndarray, names: np.ndarray) -> dict[Any, Pair]:
    return {
        (candidate, names[code]): pair.take(own)
        for candidate, pair in pairs.items()
        for code, own in pd.Series(pair.items).groupby(codes[pair.items]).indices.items()
    }


def simultaneous(prob: float, pairs: Iterable[Pair]) -> float:
    """Bonferroni's level for each of the pairs."""
    return 1 - (1 - prob) / max(sum(pair.is_testable for pair in pairs), 1)


def _judged(pairs: dict[Any, Pair], plain: PlainScores, margin: float, prob: float) -> pd.DataFrame:
    level = simultaneous(prob, pairs.values())
    rows = [pair.judged(plain, margin, level) for pair in pairs.values()]
    return pd.DataFrame(rows, pd.Index(list(pairs)))


class Versus(FormattedResult):
    """The result of `jirt.versus`."""

    __slots__ = ("_pairs", "_wording")

    def __init__(self, wording: Wording, pairs: dict[str, Pair]) -> None:
        warnings = wording.plain.warnings
        super().__init__(wording.table, [], baseline=wording.baseline, warnings=warnings)
        self._wording, self._pairs = wording, pairs

    @property
    def groups(self) -> pd.DataFrame:
        """The same by candidate and group, with intervals that hold for all of those at once.

        A group with one item, or one cluster, is undecided, with the whole scale as its interval.
        """
        if self._wording.groups is None:
            raise DataError("there are no groups; pass an item column to `versus` as `by=`.")
        return self._wording.groups.copy()

    @property
    def changes(self) -> pd.DataFrame:
        """By candidate and item: each on which the scores differ, the most first, with metadata."""
        items, tables = self._wording.plain.parts.items, {}
        for candidate, pair in self._pairs.items():
            size = np.abs(pair.differences)
            own = np.argsort(-size.round(12), kind="stable")[: np.count_nonzero(size)]
            scores = np.column_stack([pair.differences, pair.scores])[own]
            about = items.iloc[pair.items[own]]
            table = pd.DataFrame(scores, about.index, ["difference", "baseline_score", "score"])
            tables[candidate] = table.join(about.rename(columns={x: f"item_{x}" for x in table}))
        return pd.concat(tables, names=["candidate"])

    @property
    def _named_changes(self) -> pd.DataFrame | None:
        """The text names items only where there is one candidate."""
        return self.changes if len(self._pairs) == 1 else None

    def meets(self, requirement: str) -> pd.Series:
        """Return whether each candidate is ``"better"``, or ``"not-worse"``.

        The second takes a margin, and is met where the interval rules out a loss that large.
        """
        check_choice("requirement", requirement, REQUIREMENTS)
        table, margin = self._table, self._wording.margin
        if requirement == "better":
            return (table["verdict"] == BETTER).rename(requirement)
        if not margin:
            raise DataError(
                "'not-worse' needs the loss that would matter; give a `margin` (--margin), such "
                "as 0.01 for one point."
            )
        loss = table["upper"] if self._wording.plain.lower_is_better else -table["lower"]
        return (loss <= margin).rename(requirement)

    def plan(
        self,
        gap: float = 0.02,
        power: float = 0.8,
        *,
        runs: Iterable[int] | None = None,
        candidate: str | None = None,
    ) -> Plan:
        """Count the items, or the runs of each, that would show a true difference of `gap`.

        Parameters
        ----------
        power
            The chance of a verdict on such a difference, in a new comparison.
        runs
            The numbers of runs an item to plan for. Any but the present one take repeated runs of
            right and wrong answers, since only those show the noise between runs.
        candidate
            By default, the one that needs the most items.

        Returns
        -------
        Plan
            Its ``table`` is by ``runs``: the ``items`` needed, how many ``more_items`` that is, the
            ``answers`` that each subject would give, and the ``power`` of the present items.
        """
        check_size("gap", gap, self._wording.plain.bounds)
        if not gap:
            raise DataError("gap=0 can never be shown; give the least difference that matters.")
        check_prob(power, "power")
        pairs = self._pairs
        if candidate is not None:
            pairs = {x: pairs[x] for x in self._table.index[locate([candidate], self._table.index)]}
        level = simultaneous(self._wording.prob, self._pairs.values())
        return plan_for(pairs, self._wording, float(gap), float(power), level, runs)

    def to_markdown(self, require: str | None = None, plan: Plan | None = None) -> str:
        """Return a comment for a pull request, with any requirement's outcome and any plan."""
        met = None if require is None else self.meets(require)
        comment = self._wording.markdown(self._named_changes, met, self._diagnostics["warnings"])
        return comment if plan is None else f"{comment}\n\n{' '.join(plan._sentences_by(as_code))}"

    def _conclusions(self) -> list[str]:
        return self._wording.sentences()

    def _text(self, top: int) -> str:
        return self._wording.text(self._named_changes, top)

    def _plotted(self) -> pd.DataFrame:
        """Each candidate and then its groups, by label; of too many, the most decided."""
        table, groups = self._table, self._wording.groups
        if groups is not None:
            overall = table.assign(group="all items").set_index("group", append=True)
            table = pd.concat([overall, groups]).loc[table.index]
            table.index = [y if len(overall) == 1 else f"{x}: {y}" for x, y in table.index]
        closeness = -(table["superiority"] - 0.5).abs().to_numpy()
        closeness[0] = -1
        return table.iloc[np.sort(np.argsort(closeness, kind="stable")[:_ROWS_IN_PLOT])]

    def _figure_size(self) -> tuple[float, float]:
        return 7.5, 1.6 + 0.26 * len(self._plotted())

    def _draw(self, ax: "Axes") -> None:
        shown, wording = self._plotted(), self._wording
        unit, rows = wording.units.per_point or 1, np.arange(len(shown))
        if wording.margin:
            ax.axvspan(-wording.margin / unit, wording.margin / unit, color=GREEN, alpha=0.1, lw=0)
        ax.axvline(0, color=GREY, lw=0.8)
        for verdict, (colour, marker) in _MARKS.items():
            if (own := (shown["verdict"] == verdict).to_numpy()).any():
                middle, lower, upper = (
                    shown[["difference", "lower", "upper"]][own].T.to_numpy() / unit
                )
                known = np.isfinite(lower)
                ax.hlines(rows[own][known], lower[known], upper[known], color=colour)
                ax.scatter(middle, rows[own], 28, colour, marker=marker, label=verdict)
        label_rows(ax, shown.index)
        direction = "; lower is better" if wording.plain.lower_is_better else ""
        ax.set_xlabel(
            f"difference from {short(wording.baseline, 40)}, in {wording.units.name}{direction}",
            parse_math=False,
        )
        legend_above(ax, 4)
