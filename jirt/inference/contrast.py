"""A warning for cBMM and PSN, which have no prior on the slopes to keep ability a general level."""

import numpy as np
import pandas as pd

from jirt.inference.joint_mode import binary_mm
from jirt.inference.tiling.table import Table
from jirt.models.irt import Rasch


def _spearman(first: np.ndarray, second: np.ndarray) -> float:
    both = np.stack([first, second], 1).round(5)
    ranks = pd.DataFrame(both[~np.isnan(both).any(1)]).rank().to_numpy().T
    return float(np.corrcoef(ranks)[0, 1]) if np.ptp(ranks, 1).all() else 1.0


def contrast_warnings(table: Table, ability: np.ndarray, slopes: np.ndarray) -> list[str]:
    """Say so where ability agrees too little with the scores, and varied slopes are the cause."""
    slopes = table.of_all_items(slopes)
    level, spread = slopes.mean(), slopes.std()
    needed = 0.95 if spread > level else 0.9
    if spread < 0.3 * level or _spearman(ability, table.subject_scores) >= needed:
        return []
    # Plain scores mislead where subjects took different items; a 1PL allows for that.
    adjusted = np.asarray(binary_mm.joint_mode(Rasch(), table).point.subjects)[:, 0]
    if (agreement := _spearman(ability, adjusted)) >= needed:
        return []
    return [
        "Ability strayed from the scores towards a contrast between subjects (rank correlation "
        f"{agreement:.2f}), as happens when subjects are nearly equal. jirt.estimate and jirt.fit "
        "guard against it, with model '2pl'."
    ]
