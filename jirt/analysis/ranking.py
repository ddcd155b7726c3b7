"""Who leads, and which subjects really differ."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from jirt.analysis import ranking_text
from jirt.analysis.anchors import Anchoring, Anchors, anchor, checked
from jirt.analysis.expected_scores import ExpectedScores, expected_scores
from jirt.analysis.pairs import ADJUSTMENTS, CRITERIA, Pairs
from jirt.data.ids import locate
from jirt.data.sources import inside
from jirt.posterior.intervals import check_resolution, interval, summarise
from jirt.posterior.result import Posterior, view_of
from jirt.support.errors import DataError, check_choice, check_count, warn
from jirt.support.plots import (
    BLUE,
    GREY,
    ORANGE,
    dot_size,
    draw_intervals,
    label_rows,
    legend_above,
    name_points,
    plotted,
    short,
)
from jirt.support.results import FormattedResult
from jirt.support.text import percent

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_NO_SCORES = "{} needs scores, and this fit has only comparisons; use 'ability'."
_ELO_MEAN, _ELO_A_LOGIT = 1000, 400 / np.log(10)
_MORE_BLANKS, _BLANK_SDS = 0.05, 4  # beyond the others' share of blanks, and beyond chance


def rank(
    post: Posterior,
    *,
    by: str = "both",
    prob: float = 0.95,
    adjust: str | None = None,
    benchmark: str | None = None,
    metric: str | None = None,
    elo: bool = False,
    anchors: Anchors | None = None,
) -> "Ranking":
    """Rank the subjects, and say which can be told apart.

    Parameters
    ----------
    by
        ``"both"`` orders by ability, and tells two subjects apart only where ability and expected
        score each do, the same way round. With votes alone it is ``"ability"``. ``"ability"`` and
        ``"score"`` take the order, the tiers and the verdicts from that alone.
    prob
        The mass of every interval. A difference is told from 0 when its interval excludes 0.
    adjust
        Ask more of each pair, to hold ``1 - prob`` as the chance of any false claim among all
        pairs (``"bonferroni"``, ``"holm"``) or as the share of false claims (``"fdr"``).
        It changes `Ranking.distinguishable` and the tiers, and no interval.
    benchmark, metric
        Rank on this one, in a ``"lego-mb"`` or ``"lego-mm"`` fit.
    elo
        Add ``elo``, ``elo_lower`` and ``elo_upper``: a mean of 1,000, and 400 points for odds of
        ten to one. It needs abilities in logits, as in ``"bradley-terry"``.
    anchors
        The abilities that some subjects are to have, as in ``{"model-a": 130, "model-b": 150}``.
        One sets the origin, two the unit as well, and more are met by least squares. ``ability``,
        its interval and `Ranking.difference` are then in those units, by one linear map, so that no
        rank, tier or verdict changes. With `elo`, one anchor sets the origin of the Elo columns.

    Returns
    -------
    Ranking
        Its ``table`` is by subject, best first. ``ability`` has the interval ``lower`` to
        ``upper``, and ``rank`` has ``rank_lower`` to ``rank_upper``. A new ``tier`` starts at the
        first subject that is distinguishable from the current tier's leader. ``score`` is the plain
        mean over the items that the subject took, and ``score_rank`` the rank by it. Across
        different scales, each score counts as its share of the way from the worst possible to the
        best. For comparisons it is the share of wins, with a tie as half; and for several sources,
        the mean over those that have the subject.

        A fit of scores also has ``expected_score``, the mean over all the items with the blanks
        filled in by the model, and its interval for items like these, ``score_lower`` to
        ``score_upper``; the number of items ``answered``; ``score_min`` and ``score_max``, the
        range that the blanks leave; and whether it has ``many_blanks`` beside the others.

    Examples
    --------
    >>> import jirt
    >>> data, _ = jirt.simulate("2pl")
    >>> jirt.rank(jirt.fit(data)).table["rank"].tolist()[:3]
    [1, 2, 3]
    """
    view = view_of(post)
    check_choice("by", by, CRITERIA)
    if adjust is not None:
        check_choice("adjust", adjust, ADJUSTMENTS)
    if elo and not view.in_logits:
        raise DataError(
            f"elo=True needs abilities in logits, which model {post.model.name!r} does not have; "
            "fit 'bradley-terry'."
        )
    ability, trait = _ability(post, {"benchmark": benchmark, "metric": metric})
    check_resolution(prob, len(ability))
    unit = view.unit
    shown = Anchoring(
        0.0, 1.0, "about a mean of 0" if view.record.history is None else "about their mean"
    )
    if elo:
        shown = Anchoring(_ELO_MEAN, _ELO_A_LOGIT, "about a mean of 1,000")
    if anchors is not None:
        values = checked(anchors, post.data.subjects, post.diagnostics["empty_subjects"])
        if elo and len(values) > 1:
            raise DataError("elo=True sets the unit, and so do several anchors; keep one anchor.")
        shown = anchor(
            values, ability[:, locate(values.index, post.data.subjects)], prob, shown.unit
        )
        unit = "the anchors' units" if len(values) > 1 else unit
    summary, expected = summarise(ability, prob), expected_scores(post, trait)
    if expected is None and by == "score":
        raise DataError(_NO_SCORES.format("by='score'"))
    by = "ability" if expected is None else by
    level = expected.rows.mean.round(7) if expected and by == "score" else summary["mean"]
    order = np.lexsort([-summary["mean"], -level])
    expected = expected and expected.take(order)
    pairs = Pairs(ability.T[order], expected, by, float(prob), adjust)
    draws = expected.draws(len(ability)) if expected and by == "score" else pairs.ability
    rank_lower, rank_upper = _rank_interval(draws, prob)
    scores, lower_is_better = view.mean_scores(trait)
    score = pd.Series(scores[order])
    columns = {
        "ability": summary["mean"][order],
        "lower": summary["lower"][order],
        "upper": summary["upper"][order],
        "rank": np.arange(1, len(order) + 1),
        "rank_lower": rank_lower,
        "rank_upper": rank_upper,
        "tier": pairs.tiers(),
        "score": score.to_numpy(),
        "score_rank": score.round(12)
        .rank(method="min", ascending=lower_is_better, na_option="bottom")
        .to_numpy(int),
    }
    if elo:
        names = {"elo": "ability", "elo_lower": "lower", "elo_upper": "upper"}
        columns |= {name: shown.apply(columns[x]) for name, x in names.items()}
    elif anchors is not None:
        columns |= {x: shown.apply(columns[x]) for x in ("ability", "lower", "upper")}
    if expected is not None:
        columns |= _score_columns(expected, prob)
    table = pd.DataFrame(columns, post.data.subjects[order])
    for doubt in shown.warnings:
        warn(doubt)
    return Ranking(table, pairs, unit, shown, [*post.diagnostics["warnings"], *shown.warnings])


def _score_columns(expected: ExpectedScores, prob: float) -> dict[str, np.ndarray]:
    rows, restore = expected.rows, expected.scale.restore
    lower, upper = np.sort(restore(np.array(expected.interval(prob))), 0)
    least, most = np.sort(restore(np.array([rows.least, rows.most])), 0)
    usual = np.quantile(rows.blank, 0.5, method="lower")
    chance = _BLANK_SDS * np.sqrt(usual * (1 - usual) / len(expected.sampling.cluster))
    return {
        "expected_score": restore(rows.mean),
        "score_lower": lower,
        "score_upper": upper,
        "answered": rows.answered,
        "score_min": least,
        "score_max": most,
        "many_blanks": rows.blank - usual > _MORE_BLANKS + chance,
    }


def _ability(post: Posterior, asked: dict[str, str | None]) -> tuple[np.ndarray, str | None]:
    """Draws by subjects, and the name of the benchmark or metric that they are for."""
    view = view_of(post)
    ability, trait, parts = view.pooled("ability"), None, inside(view.record.data)
    for role, name in asked.items():
        if name is None or (role == "metric" and name == getattr(parts, "metric", None)):
            continue
        if f"{role}_ability" not in view.names:
            raise DataError(
                f"{role}={name!r}, but this fit has no ability for each {role}; "
                f"fit model {'lego-mm' if role == 'metric' else 'lego-mb'!r}."
            )
        names, trait = view.ids_of(role), str(name)
        check_choice(role, trait, names)
        ability = view.pooled(f"{role}_ability")[..., names.get_loc(trait)]
    return ability, trait


def _rank_interval(ability: np.ndarray, prob: float) -> tuple[np.ndarray, np.ndarray]:
    """Whole-number ends, rounded outward, from abilities as subjects by draws."""
    subjects, draws = ability.shape
    ranks = np.empty((draws, subjects), np.min_scalar_type(subjects))
    for draw in range(draws):
        ranks[draw, np.argsort(-ability[:, draw])] = np.arange(1, subjects + 1)
    summary = summarise(ranks, prob)
    return np.floor(summary["lower"]).astype(int), np.ceil(summary["upper"]).astype(int)


class Ranking(FormattedResult):
    """The result of `jirt.rank`. The pairwise tables are computed when first asked for."""

    __slots__ = ("_anchoring", "_pairs", "_unit")

    def __init__(
        self,
        table: pd.DataFrame,
        pairs: Pairs,
        unit: str,
        anchoring: Anchoring,
        warnings: list[str],
    ) -> None:
        super().__init__(table, list(anchoring.findings), by=pairs.by, warnings=warnings)
        self._pairs, self._unit, self._anchoring = pairs, unit, anchoring

    @property
    def superiority(self) -> pd.DataFrame:
        """The probability that the row is better than the column, in what sets the order."""
        return self._square(self._pairs.tables[0])

    @property
    def distinguishable(self) -> pd.DataFrame:
        """Whether the row and the column can be told apart."""
        return self._square(self._pairs.tables[1])

    def _square(self, values: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame(values, self._table.index.copy(), self._table.index.copy(), copy=True)

    def difference(self, a: str, b: str, *, unit: str = "ability") -> pd.Series:
        """Return the ``"ability"`` of `a` less that of `b`, or the expected ``"score"``.

        The entries are ``mean``, ``sd``, ``lower``, ``upper`` and ``superiority``, the probability
        that `a` is better than `b`. Ability is in any anchors' units. Scores are on their own
        scale, where a point is 0.01.
        """
        check_choice("unit", unit, ("ability", "score"))
        pairs, (first, second) = self._pairs, (locate([x], self._table.index)[0] for x in (a, b))
        if unit == "ability":
            gaps = pairs.ability[first].astype(float) - pairs.ability[second]
            gaps *= 1 if "elo" in self._table else self._anchoring.unit
            entries = [gaps.mean(), gaps.std(ddof=1), *interval(gaps, pairs.prob)]
            better = (1 + np.sign(gaps).mean()) / 2
        elif pairs.scores is None:
            raise DataError(_NO_SCORES.format("unit='score'"))
        else:
            gap = pairs.score_gap(first, second)
            entries = (
                [gap.mean, gap.sd, *gap.interval(pairs.prob)] if first != second else [0.0] * 4
            )
            better = 1 - gap.above if pairs.scores.scale.lower_is_better else gap.above
        names = ["mean", "sd", "lower", "upper", "superiority"]
        return pd.Series([*entries, better], names, float, f"{a} - {b}")

    def _difference_in_words(self, a: str, b: str) -> str:
        first, second = (locate([x], self._table.index)[0] for x in (a, b))
        return ranking_text.difference(self._table, self._pairs, self._unit, first, second)

    def plot(self, ax: "Axes | None" = None, *, kind: str = "intervals", top: int = 40) -> "Axes":
        """Draw the ranking, on new axes unless `ax` is given.

        Parameters
        ----------
        kind
            ``"intervals"`` has the `top` abilities, or under ``by="score"`` their scores, with a
            band behind every other tier; ``"pairs"``, which of those can be told apart;
            ``"scores"``, every subject's ability against its score.
        """
        check_count("top", top)
        height = 1.3 + 0.22 * min(top, len(self._table))
        kinds = {
            "intervals": (partial(self._draw, top=top), (8, height)),
            "pairs": (partial(self._draw_pairs, top=top), (height + 3, height + 0.6)),
            "scores": (self._draw_scores, self._figure_size()),
        }
        check_choice("kind", kind, kinds)
        return plotted(*kinds[kind], ax)  # type: ignore[arg-type]

    def _draw(self, ax: "Axes", top: int = 40) -> None:
        shown, (middle, lower, upper) = self._table.head(top), self._scale
        if self._pairs.by == "score":
            units = ranking_text.units_of(self._table, self._pairs)
            middle, lower, upper = f"score{' in percent' if units.per_point else ''}", "low", "high"
            ends = shown[["expected_score", "score_lower", "score_upper"]] / (units.per_point or 1)
            shown = shown[["rank", "tier"]].join(ends.set_axis([middle, lower, upper], axis=1))
        rows = shown["rank"] - 1
        for _, members in rows[shown["tier"] % 2 == 1].groupby(shown["tier"]):
            ax.axhspan(members.min() - 0.5, members.max() + 0.5, color=GREY, alpha=0.15, lw=0)
        draw_intervals(ax, shown[middle], shown[lower], shown[upper])
        ax.set_xlabel(f"{middle}, with {self._percent} interval; bands are tiers")
        if len(shown) < len(self._table):
            ax.set_title(f"Top {len(shown):,} of {len(self._table):,} subjects")

    def _draw_pairs(self, ax: "Axes", top: int) -> None:
        superiority, apart = self._pairs.among(slice(top)).tables
        rows, columns = np.mgrid[: len(apart), : len(apart)]
        kinds = {
            "row is stronger": (apart & (superiority > 0.5), BLUE, "^"),
            "cannot tell": (~apart & (rows != columns), GREY, "o"),
            "row is weaker": (apart & (superiority < 0.5), ORANGE, "v"),
        }
        for label, (own, colour, marker) in kinds.items():
            size = min(1100 / len(apart), 90) / (3 if marker == "o" else 1)
            ax.scatter(columns[own] + 1, rows[own], size, colour, marker=marker, lw=0, label=label)
        names = enumerate(self._table.index[:top], 1)
        label_rows(ax, (f"{short(name, 38)} ({place})" for place, name in names))
        ax.locator_params("x", integer=True)
        part = f", of the top {len(apart)}" if len(apart) < len(self._table) else ""
        ax.set(xlim=(0.4, len(apart) + 0.6), xlabel=f"rank of the other subject{part}")
        legend_above(ax, 3)

    def _draw_scores(self, ax: "Axes") -> None:
        table, (middle, lower, upper) = self._table.dropna(subset="score"), self._scale
        faint = min(0.5, 30 / len(table) + 0.03)
        ax.vlines(table["score"], table[lower], table[upper], color=BLUE, alpha=faint, lw=1)
        ax.scatter(table["score"], table[middle], dot_size(len(table)), BLUE, lw=0)
        moves = (table["rank"] - table["score_rank"]).abs()
        named = table.loc[moves[moves > 1].nlargest(3).index]
        ax.scatter(named["score"], named[middle], 24, ORANGE, marker="s", lw=0)
        name_points(ax, named.index, named["score"], named[middle])
        ax.set(xlabel="score; squares move most in rank" if len(named) else "score", ylabel=middle)

    @property
    def _scale(self) -> tuple[str, str, str]:
        if "elo" in self._table:
            return "elo", "elo_lower", "elo_upper"
        return "ability", "lower", "upper"

    @property
    def _percent(self) -> str:
        return percent(self._pairs.prob)

    def _conclusions(self) -> list[str]:
        about = self._table, self._pairs
        warnings = [*ranking_text.disagreements(*about), *ranking_text.blanks(*about)]
        return [ranking_text.lead(*about), ranking_text.spread(*about), *warnings, *self._findings]

    def _text(self, top: int) -> str:
        lines = ranking_text.lines(self._table, self._pairs, self._unit, self._anchoring, top)
        return "\n".join([*lines, *self._conclusions()])
