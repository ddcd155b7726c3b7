"""Why a subject ranks differently by ability than by score."""

import numpy as np
import pandas as pd

from jirt.analysis.auditing.cell_expectations import CellExpectations

_NAMED = 3
_RANKS = "rank", "rank_lower", "rank_upper"


def contributions(expectations: CellExpectations, subjects: np.ndarray) -> np.ndarray:
    """What each answer adds to ability, beyond what it would if all items counted alike.

    To first order, in SDs of ability. The fit weighs a residual by its item's slope.
    """
    own, slope = expectations.take(subjects, slice(None)), expectations.trend[None]
    weighed = own.prior_weight * own.error * slope
    weighed /= (own.prior_weight * own.link_slope * slope**2).sum(1, keepdims=True) + 1
    gain = np.maximum((own.seen * own.link_slope * slope).sum(1, keepdims=True), 1)
    return weighed - own.error / gain


def _among_scored(ranking: pd.DataFrame) -> pd.DataFrame:
    """A subject without scores has no rank by them, and pushes nobody down."""
    unscored = ranking["score"].isna()
    kept = ranking[~unscored]
    ranks = {x: (kept[x] - unscored.cumsum()[~unscored]).clip(1, len(kept)) for x in _RANKS}
    return kept.assign(**ranks)


def movers(ranking: pd.DataFrame, expectations: CellExpectations | None) -> pd.DataFrame:
    ranking = _among_scored(ranking)
    table = ranking[["rank", "score_rank"]].copy()
    table["move"] = ranking["score_rank"] - ranking["rank"]
    table["move_lower"] = ranking["score_rank"] - ranking["rank_upper"]
    table["move_upper"] = ranking["score_rank"] - ranking["rank_lower"]
    if expectations is not None:
        ids, rows = expectations.subjects.index, np.arange(len(expectations.subjects))
        taken = (expectations.expected * expectations.seen).sum(1, float) / np.maximum(
            expectations.seen.sum(1), 1
        )
        table["easier_items"] = pd.Series(taken - expectations.expected.mean(1, float), ids)
        along = (
            contributions(expectations, rows) * np.sign(table["move"][ids].to_numpy("f4"))[:, None]
        )
        named = []
        for _ in range(min(_NAMED, along.shape[1])):
            best = along.argmax(1)
            named.append(expectations.items.index[best].where(along[rows, best] > 0, "").to_numpy())
            along[rows, best] = 0
        table["items"] = pd.Series(
            [", ".join(filter(None, x)) for x in zip(*named, strict=True)], ids
        )
    return table.iloc[np.argsort(-table["move"].abs().to_numpy(), kind="stable")]
