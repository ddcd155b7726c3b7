"""`horizon`: the length of task at which each subject has a given chance."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from jirt.analysis.amounts import amount, amounts_of, check_varied, named_column, shown_amounts
from jirt.analysis.doubling import (
    FEWEST_SUBJECTS,
    Trend,
    record_setters,
    release_dates,
    start_date,
    trend,
)
from jirt.analysis.length_regression import Answers, Shapes, draw_lines
from jirt.data.metadata import column_of
from jirt.data.responses import parts_of
from jirt.data.sampling import CLUSTER, group_codes
from jirt.posterior.encoding import make_encoding
from jirt.posterior.intervals import check_resolution, interval
from jirt.posterior.record import Record
from jirt.posterior.result import Posterior, of_answers, view_of
from jirt.support.errors import DataError, check_prob, warn
from jirt.support.plots import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PINK,
    label_rows,
    legend_above,
    name_points,
    short,
)
from jirt.support.results import Result
from jirt.support.text import counted, listed, percent, printable, quoted

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_DRAWS, _FEWEST_ITEMS, _FEW_FAMILIES, _MOST_ROWS = 4000, 10, 5, 60
_FARTHEST = 200.0  # in the logarithm, short of overflow
_TRENDS = {"best": "the best so far", "all": "all"}


def horizon(
    post: Posterior,
    length: str | pd.Series,
    *,
    success: float | Iterable[float] = (0.5, 0.8),
    cluster: str | pd.Series | None = None,
    dates: str | pd.Series | None = None,
    since: object = None,
    prob: float = 0.95,
) -> "Horizons":
    """Find the length of task at which each subject succeeds with a given chance.

    The chance is on a *random* task of that length, from a random family. Tasks of one length
    differ in difficulty, so the 80% horizon is far shorter than a typical task would make it.
    The fit must be of right and wrong answers, with one ability.

    Parameters
    ----------
    length
        The item column with each task's length, such as the minutes that it takes a person.
        Difficulty is taken to be linear in its logarithm.
    success
        One chance or several.
    cluster
        The item column with the tasks' families; by default ``cluster``, if there is one.
    dates
        The subject column with the dates of release, for the doubling time.
    since
        The date at which the trend starts; by default the first.

    Returns
    -------
    Horizons
        Its ``table`` is by subject and ``success``: the median ``horizon`` with ``lower`` and
        ``upper``, in the unit of `length`, and whether it is ``extrapolated`` beyond the tasks'
        lengths. An interval that is wholly beyond them is open, to 0 or to infinity. The horizon is
        NaN for a subject that passed or failed everything, and for all if longer tasks are not
        clearly harder.
    """
    post = of_answers(post)
    record, chances = view_of(post).record, _chances(success)
    check_resolution(prob, view_of(post).count)
    answers = _answers(record)
    items, subjects = record.data.item_metadata, record.data.subject_metadata
    taken = np.flatnonzero((answers.right + answers.wrong).sum(1))
    if len(taken) < _FEWEST_ITEMS:
        raise DataError(
            f"the fit has answers to {counted(len(taken), 'item')}; a horizon takes "
            f"{_FEWEST_ITEMS} or more, of different lengths."
        )
    given = named_column(items, length, "length").iloc[taken]
    check_varied(lengths := amounts_of(given, "length"), given, "length")
    released = None if dates is None else release_dates(named_column(subjects, dates, "dates"))
    if since is not None and dates is None:
        raise DataError("`since` starts a trend, which needs dates; name their column in `dates`.")
    start = None if since is None else start_date(since)
    if cluster is not None:
        post = post.annotate(items=column_of(items, cluster).rename(CLUSTER).to_frame())
        items = post.data.item_metadata
    family = group_codes(items[CLUSTER].iloc[taken]) if CLUSTER in items else np.arange(len(taken))
    shapes = Shapes.of(record.pooled())
    _check_reach(chances, shapes)

    answers, logs = Answers(*(x[taken] for x in answers)), np.log(lengths)
    centre, ability = _abilities(post, answers, shapes)
    lines = draw_lines(answers, centre, shapes, (logs - logs.mean()) / logs.std(), family, _DRAWS)
    spread, rise = np.hypot(lines.residual_sd, lines.family_sd), np.maximum(lines.rise, 1e-9)
    leads = (ability.T - lines.level - shapes.lead_for(x, spread) for x in chances)
    drawn = [(logs.mean() + logs.std() * x / rise).T for x in leads]

    is_harder = np.quantile(lines.rise, (1 - prob) / 2) > 0
    right, wrong = (x.sum(0) > 0 for x in answers)
    span = float(lengths.min()), float(lengths.max())
    frames = [_estimates(x, right, wrong, span, prob) for x in drawn]
    table = pd.concat([x.set_axis(subjects.index) for x in frames], keys=chances, names=["success"])
    if not is_harder:
        table = table.assign(horizon=np.nan, lower=0.0, upper=np.inf, extrapolated=False)
    order = subjects.index[np.argsort(-centre, kind="stable")]
    index = pd.MultiIndex.from_product([order, chances], names=["subject", "success"])
    table = table.swaplevel().reindex(index)

    name, families = str(given.name), int(family.max() + 1)
    doubts = _doubts(table, name, span, bool(is_harder), families)
    for doubt in doubts:
        warn(doubt)
    main = int(np.abs(np.array(chances) - 0.5).argmin())
    shown = table.xs(chances[main], level="success").reindex(subjects.index)
    trends = (
        {}
        if released is None
        else _trends(released, start, shown, right | wrong, drawn[main], prob)
    )
    findings = _longest(shown, name, chances[main])
    if trends and is_harder:
        findings += _growth(trends, len(shown), since is not None)
    findings.append(_basis(name, len(taken), families, prob))
    return Horizons(
        table,
        findings,
        None if released is None else shown.assign(date=released),
        trends,
        length=name,
        lengths=span,
        success=chances[main],
        families=families,
        rise=float(np.median(lines.rise) / logs.std() * np.log(2) / shapes.unit),
        residual_sd=float(np.median(lines.residual_sd) / shapes.unit),
        family_sd=float(np.median(lines.family_sd) / shapes.unit),
        warnings=[*post.diagnostics["warnings"], *doubts],
    )


def _chances(success: Any) -> list[float]:
    several = isinstance(success, Iterable) and not isinstance(success, str)
    chances = list(success) if several else [success]
    for chance in chances or [success]:
        check_prob(chance, "success")
    return sorted(set(map(float, chances)))


def _check_reach(chances: list[float], shapes: Shapes) -> None:
    least, most = shapes.guessing.mean(), shapes.ceiling.mean()
    if beyond := [x for x in chances if not least < x < most]:
        raise DataError(
            f"success={beyond[0]:g} is never reached, since this fit's chances run from "
            f"{least:.2f} to {most:.2f} at any length; ask for one between them."
        )


def _answers(record: Record) -> Answers:
    parts, name = parts_of(record.data), record.model.name
    encoding = make_encoding(record.model, record.data, record.pooled())
    if not encoding.counted or parts.metrics:
        raise DataError(
            f"a horizon needs right and wrong answers, which model {name!r} does not have; turn "
            "the scores into passes and failures at a mark of your choice, and fit '2pl'."
        )
    if {"factor", "benchmark_ability"} & set(record.values) or record.offset is not None:
        raise DataError(
            "a horizon needs one ability for each subject, and this fit's chances rest on more; "
            "fit a plain '2pl'."
        )
    item, subject, totals, trials = parts.cells.entries()
    worth = encoding.effective_trials(encoding.trait[0, item], trials.astype(float))
    right = worth * totals / trials
    return Answers(
        *(sparse.csr_array((x, (item, subject)), parts.cells.shape) for x in (right, worth - right))
    )


def _abilities(post: Posterior, answers: Answers, shapes: Shapes) -> tuple[np.ndarray, np.ndarray]:
    """In logits: the means that the line is fitted to, and draws about them.

    A shift or stretch of all abilities would take the line with it, so that is taken out of each
    draw. Subjects count by their precision, as they do in the line.
    """
    view = view_of(post)
    draws = shapes.unit * view.pooled("ability").astype(float)
    centre = draws.mean(0)
    errors = draws - centre
    weight = ((answers.right + answers.wrong).sum(0) > 0) / (errors.std(0) + 1e-6)
    gauge = np.vander(centre, 2 if view.in_sds else 1)
    errors -= (gauge @ np.linalg.lstsq(gauge * weight[:, None], (errors * weight).T)[0]).T
    return centre, (centre + errors)[np.arange(_DRAWS) % len(errors)]


def _estimates(
    logs: np.ndarray, right: np.ndarray, wrong: np.ndarray, span: tuple[float, float], prob: float
) -> pd.DataFrame:
    """By subject, from draws of the logarithms."""
    ends = np.array([np.median(logs, 0), *interval(logs, prob)])
    middle, lower, upper = np.exp(np.where(abs(ends) > _FARTHEST, ends * np.inf, ends))
    # Beyond the tasks only the straight line speaks, and without a failure only the prior does.
    is_above, is_below = (lower > span[1]) | (right & ~wrong), (upper < span[0]) | (wrong & ~right)
    middle = np.where(right == wrong, middle, np.nan)
    columns = {
        "horizon": middle,
        "lower": np.where(is_below, 0, np.minimum(lower, span[1])),
        "upper": np.where(is_above, np.inf, np.maximum(upper, span[0])),
        "extrapolated": is_above | is_below | (middle < span[0]) | (middle > span[1]),
    }
    return pd.DataFrame(columns)


def _trends(
    released: pd.Series,
    start: pd.Timestamp | None,
    shown: pd.DataFrame,
    scored: np.ndarray,
    logs: np.ndarray,
    prob: float,
) -> dict[str, Trend]:
    days = ((released - released.min()) / pd.Timedelta(days=1)).to_numpy(float)
    level = np.where(scored, np.median(logs, 0), -np.inf)
    is_closed = scored & (shown["lower"] > 0) & (shown["upper"] < np.inf)
    known = np.flatnonzero(is_closed & (released >= (start or released.min())))
    members = {"best": np.intersect1d(record_setters(days, level), known), "all": known}
    return {name: trend(days, logs, x, prob) for name, x in members.items()}


def _doubts(
    table: pd.DataFrame, name: str, span: tuple[float, float], is_harder: bool, families: int
) -> list[str]:
    if not is_harder:
        return [
            f"Tasks with more {quoted(name)} are not clearly harder, so there is no horizon; check "
            "the column, or add tasks and families over a wider range of lengths."
        ]
    doubts = []
    if len(alike := table[table["horizon"].isna()].index.unique("subject")):
        doubts.append(
            f"No horizon for {listed(alike)}, which passed every task or none: only a bound. Add "
            "longer or shorter tasks."
        )
    if families < _FEW_FAMILIES:
        doubts.append(
            f"With only {families} families, the intervals lean on the prior for how much families "
            "differ."
        )
    return doubts


def _basis(name: str, items: int, families: int, prob: float) -> str:
    within = "taken as independent; if they come in families, name that column in `cluster`"
    within = f"in {families:,} families" if families < items else within
    return (
        f"Horizons are in {quoted(name)}, for a random task of that length, with {percent(prob)} "
        f"intervals from {counted(items, 'task')} {within}."
    )


def _longest(shown: pd.DataFrame, name: str, success: float) -> list[str]:
    if (measured := shown.dropna()).empty:
        return []
    best, start = measured.loc[measured["horizon"].idxmax()], "The"
    if len(flawless := shown.index[shown["horizon"].isna() & (shown["lower"] > 0)]):
        start = f"{listed(flawless, 3)} passed every task. Among the rest, the"
    upper = amount(best.upper) if np.isfinite(best.upper) else "no limit"
    return [
        f"{start} longest horizon is that of {quoted(best.name)}, which succeeds "
        f"{percent(success)} of the time at {amount(best.horizon)} {printable(name)} "
        f"({amount(best.lower)} to {upper})."
    ]


def _growth(trends: dict[str, Trend], subjects: int, is_cut: bool) -> list[str]:
    findings = []
    for name, own in trends.items():
        among = f"Among {_TRENDS[name]} ({counted(len(own.members), 'subject')})"
        if np.isnan(own.days):
            findings.append(
                f"{among}, there is no trend: that takes {FEWEST_SUBJECTS} subjects and two dates."
            )
        elif np.isinf(own.upper):
            findings.append(f"{among}, the horizon is not clearly growing.")
        else:
            findings.append(
                f"{among}, the horizon doubles every {amount(own.days)} days "
                f"({amount(own.lower)} to {amount(own.upper)})."
            )
    if left := subjects - len(trends["all"].members):
        why = "an earlier date, " * is_cut + "an open interval or no answers"
        findings.append(f"The trends leave out {counted(left, 'subject')}, for {why}.")
    return findings


class Horizons(Result):
    """The result of `jirt.horizon`.

    Its ``diagnostics`` have the regression in units of ability: the ``rise`` in difficulty when the
    length doubles, the ``family_sd`` and the ``residual_sd``.
    """

    __slots__ = ("_dated", "_trends")

    def __init__(
        self,
        table: pd.DataFrame,
        findings: list[str],
        dated: pd.DataFrame | None,
        trends: dict[str, Trend],
        **diagnostics: Any,
    ) -> None:
        if count := int(table["extrapolated"].sum()):
            shortest, longest = map(amount, diagnostics["lengths"])
            findings = [
                *findings,
                f"The tasks run from {shortest} to {longest} {printable(diagnostics['length'])}. "
                f"Beyond that, and so extrapolated: {counted(count, 'horizon')}.",
            ]
        super().__init__(table, findings, **diagnostics)
        self._dated, self._trends = dated, trends

    @property
    def doubling(self) -> pd.DataFrame:
        """The doubling time in ``days``, with ``lower``, ``upper`` and the number of ``subjects``.

        The row ``"best"`` is for those that led when they came out, and ``"all"`` for all. The
        interval allows for the horizons' errors and for their scatter about the trend. It is
        infinite where they may not be growing, and NaN with under three subjects.
        """
        if self._dated is None:
            raise DataError("a doubling time needs dates of release; name their column in `dates`.")
        rows = [(x.days, x.lower, x.upper, len(x.members)) for x in self._trends.values()]
        index = pd.Index(self._trends, name="trend")
        return pd.DataFrame(rows, index, ["days", "lower", "upper", "subjects"])

    def _shown(self) -> pd.DataFrame:
        table = self._table.rename(percent, level="success")
        marks = table["extrapolated"].map({True: "yes", False: ""})
        return shown_amounts(table.drop(columns="extrapolated")).assign(extrapolated=marks)

    def _figure_size(self) -> tuple[float, float]:
        rows = min(len(self._table.index.unique("subject")), _MOST_ROWS)
        return 7.0, (4.5 if self._dated is not None else max(1.4 + 0.28 * rows, 2.5))

    def _draw(self, ax: "Axes") -> None:
        shortest, longest = self._diagnostics["lengths"]
        # The axis ends near the tasks' range. An interval may run off it.
        limits = np.array([shortest / 30, longest * 30])
        label = f"horizon ({short(self._diagnostics['length'])}); the tasks' range is shaded"
        if self._dated is None:
            self._draw_rows(ax, limits)
            ax.axvspan(shortest, longest, color=GREY, alpha=0.12, linewidth=0)
            ax.set_xlabel(label, parse_math=False)
        else:
            self._draw_trends(ax, self._dated, limits)
            ax.axhspan(shortest, longest, color=GREY, alpha=0.12, linewidth=0)
            ax.set_ylabel(f"{percent(self._diagnostics['success'])} {label}", parse_math=False)

    def _draw_rows(self, ax: "Axes", limits: np.ndarray) -> None:
        subjects, chances = (self._table.index.unique(x) for x in ("subject", "success"))
        subjects = subjects[:_MOST_ROWS]
        for number, chance in enumerate(chances):
            own = self._table.xs(chance, level="success").loc[subjects]
            rows = np.arange(len(own)) + 0.6 * ((number + 0.5) / len(chances) - 0.5)
            colour = (BLUE, ORANGE, GREEN, PINK)[number % 4]
            ax.hlines(rows, own["lower"].clip(*limits), own["upper"].clip(*limits), color=colour)
            label = f"{percent(chance)} success"
            ax.plot(own["horizon"], rows, "o", color=colour, markersize=4, label=label)
        ax.set(xscale="log", xlim=limits)
        label_rows(ax, subjects)
        legend_above(ax, len(chances))

    def _draw_trends(self, ax: "Axes", dated: pd.DataFrame, limits: np.ndarray) -> None:
        from matplotlib.dates import date2num

        days, middle = date2num(dated["date"]), dated["horizon"].to_numpy()
        ends = (dated[x].clip(*limits) for x in ("lower", "upper"))
        ax.vlines(days, *ends, color=GREY, linewidth=0.8)
        ax.plot(days, middle, "o", color=GREY, markersize=4)
        for name, colour in (("all", BLUE), ("best", ORANGE)):
            own = self._trends[name]
            label = _TRENDS[name]
            if not np.isnan(own.rate):
                x, y = days[own.members], np.log(middle[own.members])
                line = np.exp(y.mean() + own.rate * (np.sort(x) - x.mean()))
                ax.plot(np.sort(x), line, color=colour, linewidth=1)
                if np.isfinite(own.upper):
                    label += f": doubles in {amount(own.days)} days"
            ax.plot(days[own.members], middle[own.members], "o", c=colour, ms=5, label=label)
        ax.set(yscale="log", ylim=limits, xlabel="release date")
        ax.xaxis_date()
        best = self._trends["best"].members
        best = best[np.argsort(-middle[best])]
        name_points(ax, dated.index[best], days[best], middle[best])
        legend_above(ax, 2)
