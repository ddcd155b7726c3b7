"""Why a subject ranks differently by ability than by score."""

import numpy as np
import pandas as pd

from jirt.analysis.auditing.sheet import Sheet

_NAMED = 3


def contributions(sheet: Sheet, subjects: np.ndarray) -> np.ndarray:
    """What each answer adds to ability, beyond what it would if all items counted alike.

    To first order, in SDs of ability. The fit weighs a residual by its item's slope.
    """
    own, slope = sheet.take(subjects, slice(None)), sheet.trend[None]
    weighed = own.worth * own.error * slope
    weighed /= (own.worth * own.pace * slope**2).sum(1, keepdims=True) + 1
    gain = np.maximum((own.seen * own.pace * slope).sum(1, keepdims=True), 1)
    return weighed - own.error / gain


def movers(ranking: pd.DataFrame, sheet: Sheet | None) -> pd.DataFrame:
    table = ranking[["rank", "score_rank"]].copy()
    table["move"] = ranking["score_rank"] - ranking["rank"]
    table["move_lower"] = ranking["score_rank"] - ranking["rank_upper"]
    table["move_upper"] = ranking["score_rank"] - ranking["rank_lower"]
    if sheet is not None:
        ids, rows = sheet.subjects.index, np.arange(len(sheet.subjects))
        taken = (sheet.expected * sheet.seen).sum(1, float) / np.maximum(sheet.seen.sum(1), 1)
        table["easier_items"] = pd.Series(taken - sheet.expected.mean(1, float), ids)
        along = contributions(sheet, rows) * np.sign(table["move"][ids].to_numpy("f4"))[:, None]
        named = []
        for _ in range(min(_NAMED, along.shape[1])):
            best = along.argmax(1)
            named.append(sheet.items.index[best].where(along[rows, best] > 0, "").to_numpy())
            along[rows, best] = 0
        table["items"] = pd.Series(
            [", ".join(filter(None, x)) for x in zip(*named, strict=True)], ids
        )
    return table.iloc[np.argsort(-table["move"].abs().to_numpy(), kind="stable")]
