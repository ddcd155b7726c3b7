"""What comparisons cannot support, said in words."""

from typing import Any

import numpy as np
import pandas as pd

from jirt.data.sources import Sources
from jirt.models.pairwise.base import PairwiseModel
from jirt.support.text import listed, quoted

_FEWEST_LINKS = 3
_FALSE_ALARMS = 0.001


def review_sources(model: PairwiseModel, sources: Sources) -> dict[str, Any]:
    """The entries that `review.review` gives for responses."""
    counts, ids = list(sources._counts.values()), (sources.subjects, sources.items)
    empty = [own[sum(x[k] for x in counts) == 0] for k, own in enumerate(ids)]
    empty[1] = empty[1][: None if model._has_items else 0]
    warnings = []
    groups = [x for x in _groups(sources) if not x.isin(empty[0]).all()]
    if len(groups) > 1:
        names = "; ".join(listed(x, 4) for x in groups[:4]) + ("; ..." if groups[4:] else "")
        warnings.append(
            f"The subjects fall into {len(groups):,} groups that never met ({names}), so ranks "
            "across groups rest on the prior. Compare some subjects across them."
        )
    else:
        warnings += _weak_links(sources)
    if model._has_items:
        warnings += _clashes(sources)
    alike = []
    if sources._static is not None:
        only = np.sum([x[1] > 0 for x in counts], 0) <= 1
        alike = [
            x for x in sources._places["static"].items[~sources._static.varied_items] if only[x]
        ]
    return {
        "empty_subjects": empty[0].tolist(),
        "empty_items": empty[1].tolist(),
        "uninformative_items": ids[1][alike].union(empty[1], sort=False).tolist(),
        "groups": len(groups),
        "warnings": warnings,
    }


def _groups(sources: Sources) -> list[pd.Index]:
    """The sets of subjects that votes or shared items connect."""
    from scipy import sparse
    from scipy.sparse.csgraph import connected_components

    subjects, items = sources.shape
    edges = []
    for name, seen in sources._seen().items():
        (columns, rows), (row, column) = sources._places[name], np.nonzero(seen)
        edges.append((columns[column], subjects + rows[row]))
    if (votes := sources._votes) is not None:
        edges.append(
            np.divmod(pd.unique(votes.first.astype(int) * subjects + votes.second), subjects)
        )
    ends = np.hstack(edges)
    graph = sparse.coo_array((np.ones(ends.shape[1], bool), tuple(ends)), (subjects + items,) * 2)
    labels = connected_components(graph, directed=False)[1][:subjects]
    return [sources.subjects[at] for at in pd.Series(labels).groupby(labels).indices.values()]


def _weak_links(sources: Sources) -> list[str]:
    present = {name: x[0] > 0 for name, x in sources._counts.items()}
    shared = sum(present.values()) > 1
    return [
        f"Only {listed(sources.subjects[own & shared])} of the {name} data's subjects are in "
        "another source, so ranks across the sources rest largely on the prior. Run more "
        "subjects in both."
        for name, own in present.items()
        if len(present) > 1 and 0 < (own & shared).sum() < min(_FEWEST_LINKS, own.sum())
    ][:1]


def _clashes(sources: Sources) -> list[str]:
    """Row numbers in two sources are seldom the same question."""
    if "static" not in sources._counts:
        return []
    shared = sources.items[
        ~sources._is_prompt & (sum(x[1] > 0 for x in sources._counts.values()) > 1)
    ]
    text = (
        f"The ids {listed(shared, 3)} name both items and prompts, so each is taken for one "
        "question. If they are only row numbers, give the prompts other ids."
    )
    return [text] if len(shared) and shared.str.isdecimal().all() else []


def disagreement(alone: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How far each subject's sources differ, as a chi-square; and its degrees of freedom.

    `alone` is draws by subjects by sources, with NaN where a source lacks the subject.
    """
    mean, weight = (
        np.nan_to_num(alone.mean(0, float)),
        np.nan_to_num(1 / (alone.var(0, float) + 1e-12)),
    )
    pooled = (weight * mean).sum(1) / np.maximum(weight.sum(1), 1e-30)
    return (weight * (mean - pooled[:, None]) ** 2).sum(1), np.maximum((weight > 0).sum(1) - 1, 0)


def disagreement_warnings(sources: Sources, alone: np.ndarray) -> list[str]:
    from scipy.special import chdtrc

    squares, freedom = disagreement(alone)
    if freedom.sum() < _FEWEST_LINKS or chdtrc(freedom.sum(), squares.sum()) > _FALSE_ALARMS:
        return []
    excess = np.sqrt(squares.sum() / freedom.sum())
    return [
        f"The sources disagree {excess:.1f} times as much as chance "
        f"explains, most on {quoted(sources.subjects[squares.argmax()])}. The joint ability is a "
        "compromise, and its intervals leave that out; see jirt.agreement."
    ]
