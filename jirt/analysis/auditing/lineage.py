"""`lineage`: subjects that are right and wrong together, beyond what their abilities explain."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import stats
from scipy.cluster import hierarchy
from scipy.sparse import csr_array
from scipy.spatial.distance import squareform

from jirt.analysis.auditing.cell_expectations import CellExpectations, expectations_of
from jirt.analysis.auditing.false_discovery import q_values
from jirt.posterior.observations import thinned
from jirt.posterior.result import Posterior
from jirt.support.errors import DataError, check_prob
from jirt.support.plots import BLUE, GREY, ORANGE, label_rows
from jirt.support.progress import stage
from jirt.support.results import Result
from jirt.support.text import counted, quoted

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FEWEST_SUBJECTS, _FEWEST_ITEMS, _MOST_SUBJECTS = 5, 20, 20_000
_BLOCK, _MOST_NAMED = 512, 100


def lineage(
    post: Posterior,
    *,
    threshold: float | None = None,
    fdr: float = 0.1,
    source: str | None = None,
) -> "Lineage":
    """Correlate the subjects' residuals, and cluster them by average linkage.

    Parameters
    ----------
    threshold
        The least mean correlation at which two clusters join. By default it is well above that of
        a typical pair, and of chance.
    fdr
        The expected share of false claims among those that a subject is ``related``.
    source
        For a joint fit: ``"static"``, ``"rewards"`` or ``"votes"``; by default the first it has.

    Returns
    -------
    Lineage
        Its ``table`` is by subject, in the dendrogram's order: the ``nearest`` other subject, their
        ``similarity``, whether that is beyond chance (``related``), the ``cluster``, numbered from
        the largest, and ``stability``, about the chance that the subject would keep its place if
        the items were drawn again.
    """
    check_prob(fdr, "fdr")
    if threshold is not None:
        check_prob(threshold, "threshold")
    expectations = expectations_of(post, source)
    expectations.check_size("lineage", _FEWEST_SUBJECTS, _FEWEST_ITEMS)
    if (count := len(expectations.subjects)) > _MOST_SUBJECTS:
        raise DataError(
            f"lineage compares all pairs, of at most {_MOST_SUBJECTS:,} subjects; there are "
            f"{count:,}. Fit a selection of them."
        )
    with stage("Comparing every pair"):
        correlation = _correlation(expectations)
        np.fill_diagonal(correlation, -np.inf)
        nearest, similarity = correlation.argmax(1), correlation.max(1).astype(float)
        np.fill_diagonal(correlation, 1)
        tree = hierarchy.linkage(1 - squareform(correlation, checks=False), "average")
        if threshold is None:
            threshold = _threshold(expectations, correlation)
        found = pd.Series(hierarchy.fcluster(tree, 1 - threshold, "distance"))
        cluster = found.value_counts().index.get_indexer(found)
        stability = _stability(expectations, correlation, cluster, threshold)
    shared = (expectations.seen & expectations.seen[nearest]).sum(1) >= _FEWEST_ITEMS
    columns = {
        "nearest": expectations.subjects.index[nearest].where(shared),
        "similarity": np.where(shared, similarity, np.nan),
        "cluster": cluster + 1,
        "related": shared & (q_values(_beyond_chance(expectations, nearest)) <= fdr),
        "stability": stability,
    }
    order = hierarchy.leaves_list(tree)
    table = pd.DataFrame(columns, expectations.subjects.index).iloc[order]
    findings = _findings(table, threshold) + expectations.notes(post)
    warnings = post.diagnostics["warnings"]
    return Lineage(
        table, findings, (correlation, order, tree), threshold=threshold, warnings=warnings
    )


def _correlation(expectations: CellExpectations) -> np.ndarray:
    """Over the items that both took; 0 where those are too few. Raw residuals find kin best."""
    error = expectations.error
    product = error @ error.T
    if expectations.seen.all():
        length = np.sqrt(product.diagonal() + np.float32(1e-20))
        product /= length[:, None]
        product /= length[None]
        return product.clip(-1, 1, out=product)
    # Gaps come in blocks, so subjects fall into few patterns.
    packed = pd.Series([x.tobytes() for x in np.packbits(expectations.seen, 1)])
    pattern = pd.factorize(packed)[0]
    seen = expectations.seen[~packed.duplicated()].astype(np.float32)
    lengths, shared = np.sqrt(error**2 @ seen.T + np.float32(1e-20)), seen @ seen.T
    for start in range(0, len(product), _BLOCK):
        rows = slice(start, start + _BLOCK)
        product[rows] /= lengths[rows][:, pattern] * lengths[:, pattern[rows]].T
        product[rows] *= shared[pattern[rows]][:, pattern] >= _FEWEST_ITEMS
    return product.clip(-1, 1, out=product)


def _threshold(expectations: CellExpectations, correlation: np.ndarray) -> float:
    count = len(correlation)
    at = thinned(count, min(count, 500))
    pairs = squareform(correlation[np.ix_(at, at)], checks=False)
    usual = np.median(pairs) + 2 * stats.median_abs_deviation(pairs, scale="normal")
    variance = expectations.variance[at] * expectations.seen[at]
    shares = variance / (variance.sum(1, keepdims=True) + 1e-20)
    noise = np.sqrt(np.median(squareform(shares @ shares.T, checks=False)))
    return float(np.clip(max(usual, noise * stats.norm.isf(0.1 / count**2)), 0.01, 0.9))


def _beyond_chance(expectations: CellExpectations, nearest: np.ndarray) -> np.ndarray:
    """A p-value for each subject's nearest, allowing for its being the best of all the others."""
    products = expectations.error * expectations.error[nearest]
    modelled = (
        expectations.variance
        * expectations.variance[nearest]
        * expectations.seen
        * expectations.seen[nearest]
    ).sum(1)
    z = products.sum(1) / np.sqrt(np.maximum(modelled, (products**2).sum(1)) + 1e-20)
    return np.minimum(stats.norm.sf(z) * (len(nearest) - 1), 1)


def _stability(
    expectations: CellExpectations, correlation: np.ndarray, cluster: np.ndarray, threshold: float
) -> np.ndarray:
    """A normal approximation to resampling the items, with the other subjects left in place.

    A subject stays while its mean correlation with its own cluster beats both the threshold and
    that with the next best. One that is alone stays while no cluster's beats the threshold.
    """
    count, sizes = len(cluster), np.bincount(cluster)
    member, rows = (
        csr_array((np.ones(count, np.float32), (cluster, np.arange(count)))),
        np.arange(count),
    )
    unit = expectations.error / (
        np.linalg.norm(expectations.error, axis=1, keepdims=True) + np.float32(1e-20)
    )
    totals, means = member @ unit, (member @ correlation) / sizes.astype("f4")[:, None]
    fellows = np.maximum(sizes[cluster] - 1, 1)
    with_own = (means[cluster, rows] * sizes[cluster] - 1) / fellows
    means[cluster, rows] = -1
    rival, with_rival = means.argmax(0), means.max(0)
    own = unit * (totals[cluster] - unit) / fellows.astype("f4")[:, None]
    other = unit * totals[rival] / sizes[rival].astype("f4")[:, None]

    def chance(lead: np.ndarray, terms: np.ndarray) -> np.ndarray:
        return stats.norm.cdf(lead / (terms.std(1) * terms.shape[1] ** 0.5 + 1e-9))

    stays = np.minimum(
        chance(with_own - threshold, own), chance(with_own - with_rival, own - other)
    )
    return np.where(sizes[cluster] > 1, stays, chance(threshold - with_rival, other))


def _findings(table: pd.DataFrame, threshold: float) -> list[str]:
    sizes = table["cluster"].value_counts()
    findings = [
        f"{table['related'].sum():,} of {counted(len(table), 'subject')} resemble another beyond "
        f"chance. A cut at {threshold:.2f} leaves {counted((sizes > 1).sum(), 'cluster')}"
        f" of two or more, and {(sizes == 1).sum():,} alone."
    ]
    if table["related"].any():
        closest = table.loc[table["similarity"].where(table["related"]).idxmax()]
        findings.append(
            f"The closest are {quoted(closest.name)} and {quoted(closest['nearest'])}, at "
            f"{closest['similarity']:.2f}."
        )
    return [
        *findings,
        "Similar subjects make the same unexpected mistakes. A shared base model does that, and so "
        "do shared training data, prompts or scaffolds: it proves no descent.",
    ]


class Lineage(Result):
    """The result of `jirt.lineage`."""

    __slots__ = ("_correlation", "_order", "_tree")

    def __init__(self, table: pd.DataFrame, findings: list[str], parts: tuple, **more: Any) -> None:
        super().__init__(table, findings, **more)
        self._correlation, self._order, self._tree = parts

    @property
    def correlation(self) -> pd.DataFrame:
        """Subjects by subjects, in the dendrogram's order; 0 where two share under 20 items."""
        values = self._correlation[np.ix_(self._order, self._order)]
        return pd.DataFrame(values, self.order, self.order, copy=False)

    @property
    def order(self) -> pd.Index:
        """The subjects along the dendrogram, so that relatives are neighbours."""
        return self._table.index.copy()

    @property
    def clusters(self) -> pd.DataFrame:
        """By cluster: its ``size``, its members' mean ``stability``, and its ``members``."""
        groups = self._table.reset_index().groupby("cluster")
        columns = {"size": groups.size(), "stability": groups["stability"].mean()}
        return pd.DataFrame(columns | {"members": groups["subject"].agg(list)})

    def _shown(self) -> pd.DataFrame:
        return self._table.sort_values("similarity", ascending=False, kind="stable")

    def _figure_size(self) -> tuple[float, float]:
        return 7, (1.2 + 0.14 * len(self._table) if len(self._table) <= _MOST_NAMED else 6)

    def _draw(self, ax: "Axes") -> None:
        count, threshold = len(self._table), self._diagnostics["threshold"]
        place, height = np.empty(2 * count - 1), np.append(np.ones(count), 1 - self._tree[:, 2])
        place[self._order], pairs = np.arange(count), self._tree[:, :2].astype(int)
        for number, pair in enumerate(pairs):
            place[count + number] = place[pair].mean()
        cluster = np.zeros(2 * count - 1, int)
        cluster[self._order] = pd.factorize(self._table["cluster"])[0]
        for number, pair in enumerate(pairs):
            cluster[count + number] = cluster[pair[0]]
        colours = np.where(
            height[count:] >= threshold, np.array([BLUE, ORANGE])[cluster[count:] % 2], GREY
        )
        width = 1.0 if count <= _MOST_NAMED else 0.4
        ax.vlines(
            height[count:], place[pairs[:, 0]], place[pairs[:, 1]], colors=list(colours), lw=width
        )
        for child in pairs.T:
            ax.hlines(place[child], height[child], height[count:], colors=list(colours), lw=width)
        ax.axvline(threshold, color=GREY, ls=":")
        if count <= _MOST_NAMED:
            label_rows(ax, self._table.index)
            ax.tick_params("y", length=0)
        else:
            ax.set(yticks=[], ylim=(count, -1), ylabel=f"{count:,} subjects")
        ax.set(
            xlim=(1, height.min() - 0.03), xlabel="mean correlation of residuals; dotted: the cut"
        )
