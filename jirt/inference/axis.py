"""Keep ability meaning ability.

Among near-equal subjects, free slopes can line them up along a contrast (one family against
another, say) that has little to do with who scores higher.
"""

from collections.abc import Callable
from typing import TypeVar

import numpy as np
import pandas as pd

from jirt.data.cells import Cells
from jirt.inference import mm
from jirt.inference.tiles import make_tiles
from jirt.models.base import Model
from jirt.models.rasch import Rasch

T = TypeVar("T")


def _spearman(first: np.ndarray, second: np.ndarray) -> float:
    ranks = pd.DataFrame({"first": first, "second": second}).dropna().round(5).rank()
    return 1.0 if ranks.nunique().min() < 2 else float(ranks.corr().iloc[0, 1])


def straying(cells: Cells, ability: np.ndarray, slopes: np.ndarray) -> str | None:
    """Say so where ability agrees too little with the scores, and varied slopes are the cause."""
    spread, level = slopes.std(), slopes.mean()
    needed = 0.95 if spread > level else 0.9
    if spread < 0.3 * level or _spearman(ability, cells.subject_scores()) >= needed:
        return None
    # Plain scores mislead where subjects took different items; a 1PL allows for that.
    adjusted = np.asarray(mm.joint_mode(Rasch(), cells, make_tiles(cells)).point.subjects)[:, 0]
    if (agreement := _spearman(ability, adjusted)) >= needed:
        return None
    return (
        "Ability strayed from the scores towards a contrast between subjects (rank correlation "
        f"{agreement:.2f}), as happens when subjects are nearly equal."
    )


def hold_to_scores(
    cells: Cells, model: Model, attempt: Callable[[Model], tuple[T, np.ndarray, np.ndarray]]
) -> tuple[Model, T, list[str]]:
    """Fit ever stricter versions of `model` until ability follows the scores.

    `attempt` returns a fit with its abilities and slopes. Returned are the model that was kept,
    its fit, and any warning.
    """
    fitted, *point = attempt(model)
    if (finding := straying(cells, *point)) is None:
        return model, fitted, []
    kept = model
    for kept in model._stricter():
        fitted, *point = attempt(kept)
        if straying(cells, *point) is None:
            action = f"The slopes were constrained to keep ability meaning ability: {kept}."
            return kept, fitted, [f"{finding} {action}"]
    return kept, fitted, [f"{finding} Lower `slope_spread`, or rank by model '1pl'."]
