"""Keep ability meaning ability.

Among near-equal subjects, free slopes can line them up along a contrast (one family against
another, say) that has little to do with who scores higher.
"""

from collections.abc import Callable
from functools import cache
from typing import TypeVar

import numpy as np
import pandas as pd

from jirt.data.responses import Responses, parts_of
from jirt.inference import mm
from jirt.inference.tiles import make_tiles
from jirt.models.base import Model
from jirt.models.rasch import Rasch

T = TypeVar("T")


def _spearman(first: np.ndarray, second: np.ndarray) -> float:
    ranks = pd.DataFrame({"first": first, "second": second}).dropna().round(5).rank()
    return 1.0 if ranks.nunique().min() < 2 else float(ranks.corr().iloc[0, 1])


def hold_to_scores(
    data: Responses, model: Model, attempt: Callable[[Model], tuple[T, np.ndarray, np.ndarray]]
) -> tuple[Model, T, list[str]]:
    """Fit ever stricter versions of `model` until ability follows the scores.

    `attempt` returns a fit with its abilities and slopes. Returned are the model that was kept,
    its fit, and any warning.
    """
    cells = parts_of(data).cells

    @cache
    def adjusted_scores() -> np.ndarray:
        """Plain scores mislead where subjects took different items; a 1PL allows for that."""
        solution = mm.solve(
            Rasch(), make_tiles(cells), data.shape[1], 1.0, mm.TOLERANCE, mm.MAX_SWEEPS
        )
        return np.asarray(solution.point.subjects)[:, 0]

    def shortfall(ability: np.ndarray, slopes: np.ndarray) -> float | None:
        """The rank correlation with the scores, where it is too low for slopes this varied."""
        spread, level = slopes.std(), slopes.mean()
        needed = 0.95 if spread > level else 0.9
        if spread < 0.3 * level or _spearman(ability, cells.mean_score(axis=0)) >= needed:
            return None
        agreement = _spearman(ability, adjusted_scores())
        return agreement if agreement < needed else None

    fitted, *point = attempt(model)
    if (first := shortfall(*point)) is None:
        return model, fitted, []
    finding = (
        "Ability followed a contrast between subjects more than their scores (rank correlation "
        f"{first:.2f}), as happens when subjects are nearly equal."
    )
    for stricter in model._stricter():
        fitted, *point = attempt(stricter)
        if shortfall(*point) is None:
            action = f"The slopes were constrained to keep ability meaning ability: {stricter}."
            return stricter, fitted, [f"{finding} {action}"]
    kept = (model, *model._stricter())[-1]
    return kept, fitted, [f"{finding} Lower `slope_spread`, or rank by model '1pl'."]
