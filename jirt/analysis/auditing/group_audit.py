"""`dif`: items that are harder for one group of subjects than for another of equal ability."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri
from scipy.stats import chi2

from jirt.analysis.auditing.cell_expectations import CellExpectations, expectations_of
from jirt.analysis.auditing.false_discovery import q_values
from jirt.analysis.auditing.mantel_haenszel import mantel_haenszel
from jirt.analysis.auditing.regression import Problems, Solutions, solve
from jirt.data.ids import locate
from jirt.data.metadata import column_of
from jirt.posterior.result import Posterior
from jirt.support.errors import DataError, check_prob, warn
from jirt.support.plots import BLUE, GREY, ORANGE, label_rows, legend_above, short
from jirt.support.progress import stage
from jirt.support.results import Result
from jirt.support.text import counted, listed, quoted

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FEWEST_A_GROUP, _FEWEST_ITEMS, _FEW_A_GROUP = 5, 5, 30
_MOST_ROUNDS, _LEAST_ANCHORS = 4, 0.25
_FOR_SLOPE = 0.15  # the share of the error rate that goes to gaps in slope
# Prior SDs for the level, slope and bend of an item's curve, and the gaps in level and slope.
_SDS = np.array([3.0, 1.5, 0.3, 3.0, 1.0])


class _Gaps(NamedTuple):
    level: Solutions
    slope: Solutions
    q: np.ndarray


def dif(
    post: Posterior,
    group: str | pd.Series | Mapping,
    *,
    reference: object = None,
    purify: bool = True,
    fdr: float = 0.1,
    prob: float = 0.95,
    source: str | None = None,
) -> "Dif":
    """Compare each item's curve in a reference group of subjects with its curve outside it.

    Parameters
    ----------
    group
        A column of the subject metadata, or the groups by subject id. Subjects without one are
        left out.
    reference
        By default the largest group. All the others count as one.
    purify
        Match the subjects on the items that are not flagged, and repeat until the flags settle.
    fdr
        The expected share of false flags.
    source
        For a joint fit: ``"static"``, ``"rewards"`` or ``"votes"``; by default the first it has.

    Returns
    -------
    Dif
        Its ``table`` is by item, the strongest evidence first. ``gap``, from ``lower`` to
        ``upper``, is positive where the item is harder outside the reference group. It is in
        logits, or for unbounded scores in shares of their range, or SDs of a reward. ``slope_gap``,
        with ``slope_lower`` and ``slope_upper``, is positive where the curve is flatter there.
        ``q`` is the least `fdr` at which it is ``flagged``. ``mh_odds_ratio`` and ``mh_p`` are
        Mantel and Haenszel's, never purified, for single right or wrong answers.
    """
    check_prob(fdr, "fdr")
    check_prob(prob)
    whole = expectations_of(post, source)
    known, focal, names = _groups(column_of(whole.subjects, group), reference)
    expectations = whole.take(np.flatnonzero(known), slice(None))
    expectations.check_size("comparing groups", 2 * FEWEST_A_GROUP, _FEWEST_ITEMS)
    power = _power(expectations, focal)
    if not power.any():
        raise DataError(
            f"no item has scores from {FEWEST_A_GROUP} subjects of each group that differ; "
            "run both groups on the same items."
        )
    anchors = np.ones(len(power), bool)
    with stage("Comparing the groups"):
        for _ in range(_MOST_ROUNDS if purify else 1):
            used, gaps = anchors, _gaps(expectations, focal, anchors, power)
            size = np.abs(gaps.level.coefficients[:, 3])
            anchors = (gaps.q > fdr) | (size <= np.quantile(size[power > 0], _LEAST_ANCHORS))
            if (anchors != used).mean() <= 0.005:
                break
    columns: dict[str, np.ndarray] = {}
    for names_of, found in (
        (("gap", "lower", "upper"), gaps.level),
        (("slope_gap", "slope_lower", "slope_upper"), gaps.slope),
    ):
        gap = np.where(power > 0, -found.coefficients[:, -1], np.nan)
        reach = ndtri((1 + prob) / 2) * np.linalg.inv(found.curvature)[:, -1, -1] ** 0.5
        columns |= dict(zip(names_of, (gap, gap - reach, gap + reach), strict=True))
    columns |= {"flagged": gaps.q <= fdr, "q": gaps.q, **mantel_haenszel(expectations, focal)}
    table = pd.DataFrame(columns, expectations.items.index)
    clarity = np.nan_to_num(np.abs(table["gap"] / (table["upper"] - table["lower"])), nan=-1)
    table = table.iloc[np.lexsort((-clarity, table["q"]))]
    warnings = _warnings(expectations, focal, table)
    for text in warnings:
        warn(text)
    findings = _findings(table, expectations, focal, names) + expectations.notes(post)
    curves = (
        expectations.items.index,
        expectations.ability,
        _base(expectations),
        gaps.slope.coefficients,
        expectations.bounded,
    )
    raised = post.diagnostics["warnings"] + warnings
    return Dif(table, findings, curves, groups=names, anchors=int(used.sum()), warnings=raised)


def _groups(labels: pd.Series, reference: object) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Who has a group; which of those are outside the reference; and the two sides' names."""
    column, known = quoted(labels.name), (labels.notna() & (labels.astype(str) != "")).to_numpy()
    sizes = labels[known].astype(object).value_counts()
    if len(sizes) < 2:
        raise DataError(
            f"the column {column} has {counted(len(sizes), 'group')} among the fitted subjects; "
            "name one with at least two."
        )
    matches = [x for x in sizes.index if reference is None or _same(x, reference)]
    if not matches:
        raise DataError(
            f"reference={quoted(reference)} is no group in the column {column}; "
            f"use one of {listed(sizes.index, 12)}."
        )
    focal = (labels[known] != matches[0]).to_numpy(bool)
    others = sizes.index[sizes.index != matches[0]]
    names = [str(matches[0]), str(others[0]) if len(others) == 1 else f"not {matches[0]}"]
    for name, count in zip(names, ((~focal).sum(), focal.sum()), strict=True):
        if count < FEWEST_A_GROUP:
            raise DataError(
                f"in the column {column}, the group {quoted(name)} has "
                f"{counted(count, 'subject')}: too few to tell. Each side needs {FEWEST_A_GROUP}; "
                "merge groups or add subjects."
            )
    return known, focal, names


def _same(label: object, asked: object) -> bool:
    """A command line has only text, and a column with gaps turns 1 into 1.0."""
    if isinstance(label, bool | np.bool_):
        return str(label).lower() == str(asked).lower() or label == asked
    return label == asked or str(label).removesuffix(".0") == str(asked)


def _power(expectations: CellExpectations, focal: np.ndarray) -> np.ndarray:
    """A weight for each item's test, from how small a gap it could show; 0 for no test."""
    weight = expectations.prior_weight * expectations.link_slope
    variance = sum(1 / (weight[own].sum(0, float) + 1e-9) for own in (focal, ~focal))
    enough = (
        np.minimum(expectations.seen[focal].sum(0), expectations.seen[~focal].sum(0))
        >= FEWEST_A_GROUP
    )
    varied = np.fmax.reduce(expectations.observed) > np.fmin.reduce(expectations.observed)
    return (enough & varied) / (1 + variance)


def _base(expectations: CellExpectations) -> np.ndarray:
    """Each item's `link` as a straight line in standard ability."""
    return np.stack([expectations.link.mean(0), expectations.trend], 1)


def _terms(level: np.ndarray, focal: np.ndarray) -> np.ndarray:
    return np.stack([np.ones_like(level), level, level**2 - 1, focal, focal * level], 1)


def _gaps(
    expectations: CellExpectations, focal: np.ndarray, anchors: np.ndarray, power: np.ndarray
) -> _Gaps:
    """Regress each item on ability, and then on the group too.

    Ability is moved, by one Newton step, to what the anchors and the item itself would give. With
    the item left out, groups that differ in ability would seem to differ on it.
    """
    slope, prior_weight = (
        expectations.trend,
        expectations.prior_weight / expectations.dispersion[None],
    )
    gradient, weight = (
        prior_weight * expectations.error * slope[None],
        prior_weight * expectations.link_slope * slope[None] ** 2,
    )
    kept = weight @ np.float32(anchors) + 1
    dropped, level = gradient @ np.float32(~anchors), expectations.standard_ability
    own = (gradient * ~anchors[None] - dropped[:, None]) / (kept[:, None] + weight * ~anchors[None])
    offset = np.ascontiguousarray((expectations.link + own * slope[None]).T)
    observed, prior_weight = (
        np.ascontiguousarray(x.T) for x in (np.nan_to_num(expectations.observed), prior_weight)
    )
    problems, design = (
        Problems(observed, prior_weight, offset, expectations.bounded),
        _terms(level, focal),
    )
    found = [solve(problems, design[:, :3], _SDS[:3])]
    for count in (4, 5):
        start = np.pad(found[-1].coefficients, [(0, 0), (0, 1)])
        found.append(solve(problems, design[:, :count], _SDS[:count], start))
    of_level, of_slope = chi2.sf(2 * np.diff([x.log_density for x in found], axis=0), 1)
    either = np.minimum(of_level / (1 - _FOR_SLOPE), of_slope / _FOR_SLOPE)
    return _Gaps(found[1], found[2], q_values(either, power))


def _warnings(expectations: CellExpectations, focal: np.ndarray, table: pd.DataFrame) -> list[str]:
    sides, warnings = (expectations.ability[focal], expectations.ability[~focal]), []
    low, high = max(x.min() for x in sides), min(x.max() for x in sides)
    if min(((low <= x) & (x <= high)).mean() for x in sides) < 0.2:
        warnings.append(
            "The groups' abilities barely overlap, so the gaps rest on the shape of the curves, "
            "not on subjects of equal ability; add subjects between them."
        )
    if table["flagged"].sum() > table["gap"].count() / 2:
        warnings.append(
            "Most items are flagged, so no set of them is common ground: read the gaps against "
            "each other. The groups may differ in a second ability; try TwoPL(dims='auto')."
        )
    return warnings


def _findings(
    table: pd.DataFrame, expectations: CellExpectations, focal: np.ndarray, names: list[str]
) -> list[str]:
    flagged, level = table[table["flagged"]], expectations.standard_ability
    harder, easier = (flagged["lower"] > 0).sum(), (flagged["upper"] < 0).sum()
    lead, (reference, others) = level[focal].mean() - level[~focal].mean(), map(quoted, names)
    findings = [
        f"{len(flagged):,} of {counted(table['gap'].count(), 'item')} that could be tested are "
        f"flagged: at equal ability, {harder:,} are harder and {easier:,} easier for {others} "
        f"({focal.sum():,} subjects) than for {reference} ({(~focal).sum():,}).",
        f"In ability, {others} is {abs(lead):.2f} SDs {'ahead' if lead > 0 else 'behind'}; that "
        "alone flags no item.",
        "A flag shows that an item measures something more than the rest do, on which the groups "
        "differ. It does not show that the item is unfair, nor why. Near-copies of one subject "
        "count as separate evidence; see jirt.lineage.",
    ]
    if min(focal.sum(), (~focal).sum()) < _FEW_A_GROUP:
        findings.append("With so small a group only huge gaps show: no flag is not a clean bill.")
    return findings


class Dif(Result):
    """The result of `jirt.dif`."""

    __slots__ = ("_curves",)

    def __init__(
        self, table: pd.DataFrame, findings: list[str], curves: tuple, **more: Any
    ) -> None:
        super().__init__(table, findings, **more)
        self._curves = curves

    def curves(self, item: str) -> pd.DataFrame:
        """An item's expected share of full marks, by ability, in each of the two groups."""
        items, ability, base, coefficients, bounded = self._curves
        at, grid = locate([item], items)[0], np.linspace(ability.min(), ability.max(), 41)
        level, columns = (grid - ability.mean()) / ability.std(), {}
        for side, name in enumerate(self._diagnostics["groups"]):
            terms = _terms(level, np.full_like(level, side))
            link = terms[:, :2] @ base[at] + terms @ coefficients[at]
            columns[name] = expit(link) if bounded else link
        return pd.DataFrame(columns, pd.Index(grid, name="ability"))

    def _shown(self) -> pd.DataFrame:
        return self._table[["gap", "lower", "upper", "slope_gap", "flagged", "mh_odds_ratio"]]

    def _figure_size(self) -> tuple[float, float]:
        return 7, 1.5 + 0.2 * min(len(self._table), 25)

    def _draw(self, ax: "Axes") -> None:
        shown = self._table.dropna(subset="gap").head(25).sort_values("gap", ascending=False)
        for flagged, colour, label in ((True, ORANGE, "flagged"), (False, BLUE, "not flagged")):
            rows = np.flatnonzero(shown["flagged"] == flagged)
            gap, lower, upper = shown.iloc[rows, :3].to_numpy().T
            ax.hlines(rows, lower, upper, color=colour)
            ax.plot(gap, rows, "s" if flagged else "o", color=colour, markersize=4, label=label)
        ax.axvline(0, color=GREY, lw=0.8)
        label_rows(ax, shown.index)
        others = short(self._diagnostics["groups"][1], 24)
        ax.set_xlabel(
            f"gap of the {len(shown)} clearest; right is harder for {others}", parse_math=False
        )
        legend_above(ax, 2)

    def _draw_item(self, ax: "Axes", item: str) -> None:
        curves = self.curves(item)
        for (name, curve), colour, style in zip(
            curves.items(), (BLUE, ORANGE), ("-", "--"), strict=True
        ):
            ax.plot(curve, style, color=colour, label=f" {short(name, 24)}")
        ax.set(xlabel="ability", ylabel="expected score")
        legend_above(ax, 2)
