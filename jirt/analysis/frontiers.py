"""`frontier`: score against cost, and which subjects no other beats on both."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from jirt.analysis.amounts import amount, amounts_of, check_varied, named_column, shown_amounts
from jirt.analysis.costs import costs_from_usage, usage_name, usage_names
from jirt.analysis.dominance import frontier_chances, undominated
from jirt.analysis.expected_scores import ExpectedScores, expected_scores, sampling_factor
from jirt.data.parts import Parts
from jirt.data.responses import parts_of
from jirt.data.sampling import Sampling
from jirt.posterior.result import Posterior, of_answers, view_of
from jirt.support.errors import DataError, check_choice, check_prob, warn
from jirt.support.plots import BLUE, GREY, ORANGE, dot_size, legend_above, short
from jirt.support.results import Result
from jirt.support.text import counted, listed, percent, quoted
from jirt.support.units import Units

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_DRAWS, _FEWEST_LOGGED, _MOST_NAMED = 4000, 5, 12
_FARTHEST = 50.0  # in the logarithm of a cost


class _Spending(NamedTuple):
    """By subject. Errors are relative, so that they are those of the logarithm."""

    name: str
    mean: np.ndarray
    factor: np.ndarray  # with the columns of the scores' factor
    reach: np.ndarray  # of the interval: a row for below, and one for above
    doubts: list[str]


def frontier(
    post: Posterior,
    cost: str | pd.Series = "cost",
    *,
    metric: str | None = None,
    zero_is_free: bool = False,
    prob: float = 0.95,
) -> "Frontier":
    """Set each subject's score against its cost.

    A subject is on the frontier if no other scores as well for as little. Both figures are means
    over all the fit's items, with holes filled in, and their errors are paired and allow for
    clusters.

    Parameters
    ----------
    cost
        A column of `Responses.usage`: ``"cost"``, ``"seconds"``, ``"input_tokens"``,
        ``"output_tokens"``, or ``"tokens"`` for their sum. Or else a column of the subjects'
        metadata, such as a price, which is taken as exact.
    metric
        In a fit of several, the one to score by; by default their mean.
    zero_is_free
        By default a usage of 0 means that none was logged.

    Returns
    -------
    Frontier
        Its ``table`` is by subject, cheapest first: ``expected_score`` with ``score_lower`` and
        ``score_upper``; the ``cost`` of an item and the cost ``per_success``, each with its
        ``_lower`` and ``_upper``; whether it is ``on_frontier`` by those estimates, and
        ``p_frontier``, the chance that it is on items like these. A success is full marks on one
        item, so an unbounded score has none. A subject without logged usage has NaN for all but
        its score.
    """
    check_prob(prob)
    post = of_answers(post)
    parts = parts_of(view_of(post).record.data)
    if metric is not None:
        check_choice("metric", metric, parts.metrics or [parts.metric])
    trait = metric if parts.metrics else None
    expected = expected_scores(post, trait)
    assert expected is not None
    name = usage_name(parts, cost)
    if name is None or (cost != name and cost in parts.subjects):  # as for a column "price"
        name, spending = None, _from_metadata(parts, cost)
    else:
        spending = _from_usage(post, trait, expected, name, zero_is_free, prob)

    if (is_unrun := ~parts.answered[1] & np.isfinite(spending.mean)).any():
        doubt = f"Left off the frontier, with no scores: {listed(parts.subjects.index[is_unrun])}."
        mean = np.where(is_unrun, np.nan, spending.mean)
        spending = spending._replace(mean=mean, doubts=[*spending.doubts, doubt])

    table = _tabulate(expected, spending, prob).set_axis(parts.subjects.index)
    table = table.iloc[np.lexsort([-expected.rows.mean, spending.mean])]
    for doubt in spending.doubts:
        warn(doubt)
    width = float((table["score_upper"] - table["score_lower"]).median())
    units = Units.of(expected.scale.bounds, width / 4)
    return Frontier(
        table,
        _findings(table, spending.name, name is not None, units, prob),
        cost=spending.name,
        logged=name is not None,
        lower_is_better=expected.scale.lower_is_better,
        bounds=expected.scale.bounds,
        warnings=[*post.diagnostics["warnings"], *spending.doubts],
    )


def _from_metadata(parts: Parts, cost: str | pd.Series) -> _Spending:
    if isinstance(cost, str) and cost not in parts.subjects:
        raise DataError(
            f"there is no column {quoted(cost)} in the usage (it has "
            f"{listed(usage_names(parts)) or 'none'}) or in the subject metadata (it has "
            f"{listed(parts.subjects.columns, 12) or 'none'}); name one, read results that "
            "log it, or attach it with annotate(subjects=...) or --subjects FILE."
        )
    given = named_column(parts.subjects, cost, "cost")
    check_varied(mean := amounts_of(given, "cost", may_be_zero=True), given, "cost")
    return _Spending(str(given.name), mean, np.zeros((len(mean), 0)), np.zeros((2, len(mean))), [])


def _from_usage(
    post: Posterior,
    trait: str | None,
    expected: ExpectedScores,
    name: str,
    zero_is_free: bool,
    prob: float,
) -> _Spending:
    parts, sampling = parts_of(view_of(post).record.data), expected.sampling
    costs, ids = costs_from_usage(parts, name, zero_is_free), parts.subjects.index
    least = min(_FEWEST_LOGGED, len(parts.items))
    mean = np.where(is_known := costs.counts >= least, costs.rate, np.nan)
    if not is_known.any():
        remedy = "pass zero_is_free=True if 0 is a real cost" if costs.zeros.any() else "log it"
        raise DataError(
            f"no subject has {quoted(name)} above 0 on {least} items; name another cost, or "
            f"{remedy}."
        )
    if len(firsts := np.unique(costs.groups()[is_known], return_index=True)[1]) > 1:
        raise DataError(
            f"{quoted(name)} is logged on no common item for {listed(ids[is_known][firsts], 3)}, "
            "so their costs cannot be compared; log it on some items for all, or give each "
            "subject's cost as a column of metadata."
        )
    if is_known.sum() > 1:
        check_varied(mean[is_known], pd.Series(mean, ids, name=name), "cost")
    reach, counts, unit = np.zeros((2, len(ids))), costs.counts, np.where(mean > 0, mean, np.inf)

    def relative(subjects: np.ndarray) -> np.ndarray:
        terms = costs.terms(subjects) / unit[subjects]
        for subject, own in zip(subjects, terms.T, strict=True):
            reach[:, subject] = _reach(own, sampling, counts[subject], prob)
        return terms

    factor = sampling_factor(post, trait, relative)
    doubts = []
    if not is_known.all():
        doubts.append(
            f"Left off the frontier, with {quoted(name)} logged for under {least} items: "
            f"{listed(ids[~is_known])}."
        )
    if zeros := costs.zeros[is_known].sum():
        doubts.append(
            f"{quoted(name)} is 0 in {counted(zeros, 'cell')} of "
            f"{listed(ids[is_known & (costs.zeros > 0)], 3)}, which were filled in as not logged; "
            "if they cost nothing, pass zero_is_free=True."
        )
    return _Spending(name, mean, factor, reach, doubts)


def _reach(terms: np.ndarray, sampling: Sampling, logged: int, prob: float) -> tuple[float, float]:
    """How far below and above its estimate the logarithm of the mean may lie. That mean is 1."""
    if len(sampling.sizes) < 2:
        return _FARTHEST, _FARTHEST
    alone = sampling.residuals(terms)
    sums = sampling.sums(alone)
    # A few clusters may agree by chance, and are never worth more than their items.
    sd = max(sums @ sums, alone @ alone) ** 0.5
    t = stdtrit(min(sampling.degrees_of_freedom(terms), max(logged - 1, 1)), (1 + prob) / 2)
    # A long tail is mostly unseen, so the upper end takes the first term of Edgeworth's series.
    skewed = t * sd + max((sums**3).sum() / (sd**2 + 1e-30), 0) * (2 * t**2 + 1) / 6
    return min(t * sd, _FARTHEST), min(max(t * sd, np.log1p(skewed)), _FARTHEST)


def _success_factors(
    merit: np.ndarray, ends: np.ndarray, reach: np.ndarray, correlation: np.ndarray
) -> np.ndarray:
    """What turns a cost into that of a success, and into the ends of its interval.

    The intervals of the two logarithms are joined as Zou and Donner (2008) join any two.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        sides = np.abs(np.log(ends[::-1] / merit))
        both = np.hypot(sides - correlation * reach, reach * np.sqrt(1 - correlation**2))
        lower, upper = np.exp([-both[0], both[1]]) / merit
        return np.array([1 / merit, *np.where(merit > 0, [lower, upper], 1 / ends[::-1])])


def _tabulate(expected: ExpectedScores, spending: _Spending, prob: float) -> pd.DataFrame:
    rows, restore, mean = expected.rows, expected.scale.restore, spending.mean
    merit, errors = expected.draws_with(spending.factor, _DRAWS)
    cost, known = mean[:, None] * np.exp(errors.clip(-_FARTHEST, _FARTHEST)), ~np.isnan(mean)
    chance, is_on = np.full(len(mean), np.nan), np.zeros(len(mean), bool)
    chance[known] = frontier_chances(merit[known], cost[known])
    is_on[known] = undominated(rows.mean[known].round(7), mean[known])

    ends = np.array(expected.interval(prob))
    score_lower, score_upper = np.sort(restore(ends), 0)
    reach, apart = spending.reach, merit - rows.mean[:, None]
    correlation = (apart * errors).mean(1) / (apart.std(1) * errors.std(1) + 1e-30)
    with np.errstate(invalid="ignore"):  # What is free and never succeeds has no such cost.
        each = mean * _success_factors(rows.mean, ends, reach, correlation.clip(-1, 1))
    columns = {
        "expected_score": restore(rows.mean),
        "score_lower": score_lower,
        "score_upper": score_upper,
        "cost": mean,
        "cost_lower": mean * np.exp(-reach[0]),
        "cost_upper": mean * np.exp(reach[1]),
    }
    names = "per_success", "per_success_lower", "per_success_upper"
    columns |= dict(zip(names, each if expected.bounded else [np.nan] * 3, strict=True))
    return pd.DataFrame(columns | {"on_frontier": is_on, "p_frontier": chance})


def _findings(table: pd.DataFrame, name: str, logged: bool, units: Units, prob: float) -> list[str]:
    on, priced = table[table["on_frontier"]], table["cost"].count()
    what = f"the mean {quoted(name)} of an item" if logged else f"the subjects' {quoted(name)}"

    def described(row: pd.Series) -> str:
        return (
            f"{quoted(row.name)} ({units.level(row['expected_score'])} for {amount(row['cost'])})"
        )

    first, last = described(on.iloc[0]), described(on.iloc[-1])
    sure = int((on["p_frontier"] >= prob).sum())
    findings = [
        f"Cost is {what}. On the frontier: {len(on):,} of {counted(priced, 'subject')}, "
        + (f"from {first} to {last}." if len(on) > 1 else f"{first}."),
        f"That is at least {percent(prob)} sure for {sure:,} of them.",
    ]
    if close := list(table.index[~table["on_frontier"] & (table["p_frontier"] > 1 - prob)]):
        findings[-1] += f" On other items like these it could also take in {listed(close, 3)}."
    if logged and np.isfinite(table["per_success"]).any():
        best = table.loc[table["per_success"].idxmin()]
        findings.append(
            f"A success costs least with {quoted(best.name)}: {amount(best['per_success'])} "
            f"({amount(best['per_success_lower'])} to {amount(best['per_success_upper'])})."
        )
    return findings


class Frontier(Result):
    """The result of `jirt.frontier`."""

    __slots__ = ()

    def _shown(self) -> pd.DataFrame:
        table = self._table
        shown = table[["expected_score"]].join(shown_amounts(table[["cost", "per_success"]]))
        marks = table["on_frontier"].map({True: "yes", False: ""})
        return shown.assign(on_frontier=marks, p_frontier=table["p_frontier"])

    def _figure_size(self) -> tuple[float, float]:
        return 8.5, 5.5

    def _draw(self, ax: "Axes") -> None:
        from matplotlib.ticker import PercentFormatter

        table, about = self._table.dropna(subset="cost"), self._diagnostics
        cost, score, on = table["cost"], table["expected_score"], table["on_frontier"]
        thin: dict[str, Any] = {"color": GREY, "linewidth": 0.6, "alpha": 0.6}
        ax.vlines(cost, table["score_lower"], table["score_upper"], **thin)
        ax.hlines(score, table["cost_lower"], table["cost_upper"].clip(0, 100 * cost), **thin)
        ax.step(cost[on], score[on], where="post", color=ORANGE, linewidth=1)
        ax.scatter(cost[on], score[on], 28, ORANGE, zorder=3)
        ax.scatter(cost[~on], score[~on], dot_size(len(table)), BLUE, zorder=2)
        if cost.min() > 0 and cost.max() > 5 * cost.min():
            ax.set_xscale("log")
        ax.set_xlabel(short(about["cost"]) + " per item" * about["logged"], parse_math=False)
        ax.set_ylabel("expected score" + ", lower is better" * about["lower_is_better"])
        if about["bounds"] == (0, 1):
            ax.yaxis.set_major_formatter(PercentFormatter(1))
        # Neighbours on the frontier leave no room for their names, so they get numbers.
        named = table[on].nlargest(_MOST_NAMED, "p_frontier").sort_values("cost")
        for number, own in enumerate(named.itertuples(), 1):
            point = own.cost, own.expected_score
            ax.annotate(str(number), point, (-4, 4), textcoords="offset points", ha="right")
            label = f"{number}. {short(own.Index, 36)}: {own.p_frontier:.0%} sure"
            ax.scatter([], [], color=ORANGE, label=label)
        legend_above(ax, 2)
