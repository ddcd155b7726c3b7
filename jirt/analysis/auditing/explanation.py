"""`explain`: what goes with ability and with difficulty, and who the fit reorders."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd
from scipy import stats

from jirt.analysis.auditing import movers
from jirt.analysis.auditing.cell_expectations import CellExpectations, expectations_of
from jirt.analysis.auditing.covariates import FEWEST_ROWS, blocks_of, usable_blocks
from jirt.analysis.auditing.false_discovery import q_values
from jirt.analysis.ranking import rank
from jirt.analysis.scoring.bank import with_items
from jirt.data.ids import locate
from jirt.models.standardise import difficulty
from jirt.posterior.intervals import interval
from jirt.posterior.observations import thinned
from jirt.posterior.result import Posterior, check_posterior, view_of
from jirt.support.errors import DataError, check_prob
from jirt.support.plots import BLUE, GREY, ORANGE, dot_size, name_points, short
from jirt.support.results import Result
from jirt.support.text import counted, listed, printable, quoted

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Asked: TypeAlias = str | Iterable[str] | pd.Series | pd.DataFrame | None

_MOST_DRAWS, _RANKED_DRAWS, _QUANTILES = 200, 20, 101
_COLUMNS = ["slope", "lower", "upper", "spearman", "spearman_lower", "spearman_upper", "count", "p"]


def explain(
    post: Posterior,
    *,
    subjects: Asked = None,
    items: Asked = None,
    joint: bool = False,
    fdr: float = 0.1,
    prob: float = 0.95,
) -> "Explanation":
    """Regress ability on subject metadata and difficulty on item metadata, draw by draw.

    Parameters
    ----------
    subjects, items
        Names of metadata columns, or the columns themselves by id. ``"log(name)"``, ``log2`` and
        ``log10`` take a logarithm. Dates count in years, and a category is set against the
        commonest. With neither, every column of numbers, dates or two categories is used.
    joint
        Adjust each column for the others. By default each stands alone.
    fdr
        The expected share of false flags.

    Returns
    -------
    Explanation
        Its ``table`` is by term: what it ``explains``; the ``slope``, from ``lower`` to ``upper``;
        ``spearman``, unadjusted and of the posterior medians, with its interval; the ``count`` of
        subjects or items with a value; and whether the slope is ``flagged`` as not 0.
    """
    check_posterior(post)
    check_prob(fdr, "fdr")
    check_prob(prob)
    data, tables, points, findings = post.data, [], dict[tuple, tuple](), []
    has_items = view_of(post).has_items
    for name, metadata, asked in (
        ("ability", data.subject_metadata, subjects),
        ("difficulty", data.item_metadata, items),
    ):
        if asked is not None:
            blocks = blocks_of(metadata, asked)
        elif subjects is None and items is None and (has_items or name == "ability"):
            blocks = usable_blocks(metadata)
        else:
            continue
        if not blocks:
            continue
        draws = _draws(post, name, metadata.index)
        for block in [pd.concat(blocks, axis=1)] if joint else blocks:
            tables.append(_regression(draws, block, prob).assign(explains=name))
            middle = np.median(draws, 0)
            points |= {(name, x): (block[x].to_numpy(), middle) for x in block.columns}
        if (noise := np.nanmean(draws.var(0)) / np.nanvar(draws)) > 0.2:
            findings.append(
                f"{noise:.0%} of the variance of {name} is uncertainty, which pulls its slopes "
                "towards 0 by about as much."
            )
    table = pd.concat(tables) if tables else pd.DataFrame(columns=[*_COLUMNS, "explains"])
    table["flagged"] = q_values(table.pop("p").to_numpy(float)) <= fdr
    table = table[["explains", *_COLUMNS[:-1], "flagged"]].rename_axis("term")
    expectations = expectations_of(post) if has_items else None
    moved = movers.movers(rank(post, prob=prob).table, expectations)
    findings = [*_findings(table), *findings, _greatest_move(moved)]
    parts = moved, expectations, points
    return Explanation(table, findings, parts, warnings=post.diagnostics["warnings"])


def _draws(post: Posterior, name: str, ids: pd.Index) -> np.ndarray:
    """Draws by subjects or items, with NaN for those that have no scores."""
    view = view_of(post)
    at = thinned(view.count, min(view.count, _MOST_DRAWS))
    if name == "ability":
        draws, empty = view.pooled(name)[at].astype(float), post.diagnostics["empty_subjects"]
    else:
        draws = difficulty({k: x[at] for k, x in view_of(with_items(post)).record.pooled().items()})
        draws, empty = draws.reshape(len(at), len(ids), -1).mean(2), post.diagnostics["empty_items"]
        # A flat item's difficulty is anywhere at all, and must not decide the slope.
        draws = draws.clip(*np.quantile(np.median(draws, 0), [0.02, 0.98]))
    return np.where(ids.isin(empty)[None], np.nan, draws)


def _regression(draws: np.ndarray, block: pd.DataFrame, prob: float) -> pd.DataFrame:
    """Least squares in each draw. Its own sampling error, by HC3, widens the posterior's."""
    kept = block.notna().all(axis=1).to_numpy() & ~np.isnan(draws[0])
    x, y, count = block.to_numpy(float)[kept], draws[:, kept], int(kept.sum())
    enough = count >= FEWEST_ROWS - 1 + x.shape[1]
    design = np.column_stack(
        [np.ones(count), (x - x.mean(0)) / (x.std(0) + 1e-300)] if enough else [x]
    )
    if not enough or np.linalg.matrix_rank(design) < design.shape[1]:
        raise DataError(
            f"{listed(block.columns)}: {counted(count, 'row')} with scores and values cannot tell "
            "these terms apart; drop a column, or fill its gaps."
        )
    inverse = np.linalg.pinv(design)
    slopes, leverage = y @ inverse.T, np.minimum((design * inverse.T).sum(1), 0.9)
    errors = np.sqrt(((y - slopes @ design.T) / (1 - leverage)[None]) ** 2 @ inverse.T**2)
    slopes, errors = (v[:, 1:] / x.std(0)[None] for v in (slopes, errors))
    student = stats.t(count - design.shape[1])
    spread = student.ppf((np.arange(_QUANTILES) + 0.5) / _QUANTILES)[:, None, None]
    lower, upper = interval((slopes[None] + spread * errors[None]).reshape(-1, x.shape[1]), prob)
    below = student.cdf(-slopes / np.maximum(errors, 1e-300)).mean(0)

    some = np.vstack([np.median(y, 0), y[thinned(len(y), min(len(y), _RANKED_DRAWS))]])
    ranks = [stats.zscore(stats.rankdata(v, axis=1), 1) for v in (some, x.T)]
    rho = ranks[0] @ ranks[1].T / count
    z = np.arctanh(rho.clip(-0.9999, 0.9999))
    # Bonett and Wright's sampling variance.
    reach = stats.norm.isf((1 - prob) / 2) * np.sqrt(
        (1 + rho[0] ** 2 / 2) / (count - 3) + z[1:].var(0)
    )
    found = [slopes.mean(0), lower, upper, rho[0], np.tanh(z[0] - reach), np.tanh(z[0] + reach)]
    found += [count, 2 * np.minimum(below, 1 - below)]
    return pd.DataFrame(dict(zip(_COLUMNS, found, strict=True)), block.columns)


def _findings(table: pd.DataFrame) -> list[str]:
    findings = [
        f"{row.explains.capitalize()} {'rises' if row.slope > 0 else 'falls'} with "
        f"{printable(row.Index)}: by {abs(row.slope):.3g} a unit, with Spearman {row.spearman:.2f}."
        for row in table[table["flagged"]].head(5).itertuples()
    ]
    if len(table):
        findings = findings or ["No slope can be told from 0."]
        findings.append(
            "A slope is an association in these data, not a cause; relatives count "
            "as separate evidence."
        )
    else:
        findings.append("There is no metadata to explain by; attach some with `annotate`.")
    return findings


def _greatest_move(moved: pd.DataFrame) -> str:
    sure, first = (moved["move_lower"] > 0) | (moved["move_upper"] < 0), moved.iloc[0]
    if not first["move"]:
        return "Ability and score put the subjects in the same order."
    return (
        f"{quoted(first.name)} moves most, from rank {first['score_rank']:,.0f} by score to "
        f"{first['rank']:,.0f} by ability; {sure.sum():,} of {counted(len(moved), 'subject')} "
        "move beyond doubt."
    )


class Explanation(Result):
    """The result of `jirt.explain`."""

    __slots__ = ("_expectations", "_movers", "_points")

    _expectations: CellExpectations | None

    def __init__(self, table: pd.DataFrame, findings: list[str], parts: tuple, **more: Any) -> None:
        super().__init__(table, findings, **more)
        self._movers, self._expectations, self._points = parts

    @property
    def movers(self) -> pd.DataFrame:
        """By subject, the greatest move first.

        ``move``, from ``move_lower`` to ``move_upper``, is the number of places gained from
        ``score_rank`` to ``rank``. ``easier_items`` is how much the choice of items that the
        subject took raised its score, and ``items`` names the three that did most for the move.
        """
        return self._movers.copy()

    def behind(self, subject: str) -> pd.DataFrame:
        """The items behind a subject's move, the weightiest first.

        ``contribution`` is what the ``observed`` score, against the ``expected`` one, adds to
        ability beyond what it would if all items counted alike, in SDs of ability.
        """
        if (expectations := self._expectations) is None:
            raise DataError("this fit has no items; fit a model that has, such as 'dualeval'.")
        at = locate([subject], expectations.subjects.index)
        columns = {
            "contribution": movers.contributions(expectations, at)[0],
            "observed": expectations.observed[at[0]],
            "expected": expectations.expected[at[0]],
            "slope": expectations.trend,
        }
        table = pd.DataFrame(columns, expectations.items.index, dtype=float).dropna()
        return table.sort_values("contribution", ascending=bool(self._movers["move"][subject] < 0))

    def _shown(self) -> pd.DataFrame:
        if self._table.empty:
            return self._movers.iloc[:, :5]
        return self._table.drop(columns=["spearman_lower", "spearman_upper"])

    def _draw(self, ax: "Axes") -> None:
        if self._table.empty:
            x, y = self._movers["score_rank"], self._movers["rank"]
            ax.axline((1, 1), slope=1, color=GREY, lw=0.8)
            ax.scatter(x, y, dot_size(len(x)), BLUE, lw=0)
            name_points(ax, x.index[:5], x[:5], y[:5])
            ax.set(xlabel="rank by score", ylabel="rank by ability")
            return
        row = self._table.iloc[self._table["spearman"].abs().argmax()]
        x, y = self._points[row["explains"], row.name]
        x, y = (v[~np.isnan(x + y)] for v in (x, y))
        ax.scatter(x, y, dot_size(len(x)), BLUE, alpha=0.6, lw=0)
        ax.axline((x.mean(), y.mean()), slope=row["slope"], color=ORANGE)
        ax.set_xlabel(short(row.name), parse_math=False)
        ax.set_ylabel(row["explains"])
