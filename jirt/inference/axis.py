"""Keep ability meaning ability.

Among near-equal subjects, free slopes can line them up along a contrast (one family against
another, say) that has little to do with who scores higher.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import TypeVar

import numpy as np
import pandas as pd

from jirt.data.cells import Cells
from jirt.inference import mm
from jirt.inference.tiles import Tiles
from jirt.models.hierarchical import Hierarchical
from jirt.models.rasch import Rasch

T = TypeVar("T")


def _spearman(first: np.ndarray, second: np.ndarray) -> float:
    ranks = pd.DataFrame({"first": first, "second": second}).dropna().round(5).rank()
    return 1.0 if ranks.nunique().min() < 2 else float(ranks.corr().iloc[0, 1])


def adjusted_scores(cells: Cells, tiles: Tiles) -> np.ndarray:
    """Plain scores mislead where subjects took different items; a 1PL allows for that."""
    return np.asarray(mm.joint_mode(Rasch(), cells, tiles).point.subjects)[:, 0]


def straying(
    cells: Cells, ability: np.ndarray, slopes: np.ndarray, adjusted: Callable[[], np.ndarray]
) -> str | None:
    """Say so where ability agrees too little with the scores, and varied slopes are the cause."""
    spread, level = slopes.std(), slopes.mean()
    needed = 0.95 if spread > level else 0.9
    if spread < 0.3 * level or _spearman(ability, cells.subject_scores()) >= needed:
        return None
    if (agreement := _spearman(ability, adjusted())) >= needed:
        return None
    return (
        "Ability strayed from the scores towards a contrast between subjects (rank correlation "
        f"{agreement:.2f}), as happens when subjects are nearly equal."
    )


def hold_to_scores(
    cells: Cells,
    tiles: Tiles,
    model: Hierarchical,
    attempt: Callable[[Hierarchical], tuple[T, np.ndarray, np.ndarray]],
) -> tuple[Hierarchical, T, list[str]]:
    """Fit ever stricter versions of `model` until ability follows the scores.

    `attempt` returns a fit with its abilities and slopes. Returned are the model that was kept,
    its fit, and any warning.
    """
    adjusted = cache(partial(adjusted_scores, cells, tiles))
    fitted, ability, slopes = attempt(model)
    # With several dimensions, ability is turned towards the score by construction.
    if model._dims > 1 or (finding := straying(cells, ability, slopes, adjusted)) is None:
        return model, fitted, []
    kept = model
    for kept in model._stricter():
        fitted, ability, slopes = attempt(kept)
        if straying(cells, ability, slopes, adjusted) is None:
            action = f"The slopes were constrained to keep ability meaning ability: {kept}."
            return kept, fitted, [f"{finding} {action}"]
    return kept, fitted, [f"{finding} Lower `slope_spread`, or rank by model '1pl'."]
