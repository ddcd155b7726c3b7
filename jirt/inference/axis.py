"""Keep ability meaning ability.

Among near-equal subjects, free slopes can line them up along a contrast (one family against
another, say) that has little to do with who scores higher.
"""

from collections.abc import Callable
from typing import TypeVar

import numpy as np
import pandas as pd

from jirt.inference import mm
from jirt.inference.table import Table
from jirt.models.hierarchical import Hierarchical
from jirt.models.rasch import Rasch

T = TypeVar("T")


def _spearman(first: np.ndarray, second: np.ndarray) -> float:
    both = np.stack([first, second], 1).round(5)
    ranks = pd.DataFrame(both[~np.isnan(both).any(1)]).rank().to_numpy().T
    return float(np.corrcoef(ranks)[0, 1]) if np.ptp(ranks, 1).all() else 1.0


def straying(
    scores: np.ndarray,
    ability: np.ndarray,
    slopes: np.ndarray,
    adjusted: Callable[[], np.ndarray],
) -> str | None:
    """Say so where ability agrees too little with the scores, and varied slopes are the cause."""
    level, spread = slopes.mean(), slopes.std()
    needed = 0.95 if spread > level else 0.9
    if spread < 0.3 * level or _spearman(ability, scores) >= needed:
        return None
    if (agreement := _spearman(ability, adjusted())) >= needed:
        return None
    return (
        "Ability strayed from the scores towards a contrast between subjects (rank correlation "
        f"{agreement:.2f}), as happens when subjects are nearly equal."
    )


def strays(table: Table, ability: np.ndarray, slopes: np.ndarray) -> str | None:
    """Plain scores mislead where subjects took different items; a 1PL allows for that."""

    def adjusted() -> np.ndarray:
        return np.asarray(mm.joint_mode(Rasch(), table).point.subjects)[:, 0]

    return straying(table.subject_scores, ability, table.of_all_items(slopes), adjusted)


def hold_to_scores(
    table: Table,
    model: Hierarchical,
    attempt: Callable[[Hierarchical], tuple[T, np.ndarray, np.ndarray]],
) -> tuple[Hierarchical, T, list[str]]:
    """Fit ever stricter versions of `model` until ability follows the scores.

    `attempt` returns a fit with its abilities and slopes. Returned are the model that was kept,
    its fit, and any warning.
    """
    fitted, ability, slopes = attempt(model)
    # With several dimensions, ability is turned towards the score by construction.
    if model._dims > 1 or (finding := strays(table, ability, slopes)) is None:
        return model, fitted, []
    kept = model
    for kept in model._stricter():
        fitted, ability, slopes = attempt(kept)
        if strays(table, ability, slopes) is None:
            action = f"The slopes were constrained to keep ability meaning ability: {kept}."
            return kept, fitted, [f"{finding} {action}"]
    return kept, fitted, [f"{finding} Lower `slope_spread`, or rank by model '1pl'."]
