"""The one place that knows how ArviZ 0.23 and 1.x differ."""

import warnings
from collections.abc import Mapping
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import xarray as xr


def import_arviz() -> ModuleType:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # 0.23 announces 1.0 once a day.
        import arviz
    return arviz


def container(groups: Mapping[str, "xr.Dataset"]) -> Any:
    """Return an ``InferenceData`` on ArviZ 0.23 and an ``xarray.DataTree`` on 1.x."""
    import xarray as xr

    arviz = import_arviz()
    if arviz.__version__.startswith("0."):
        return arviz.InferenceData(**groups)
    return xr.DataTree.from_dict(dict(groups))


def summaries(draws: np.ndarray, prob: float, are_chains: bool) -> dict[str, np.ndarray]:
    """Of draws by parameter, chain and draw. This part of ArviZ is the same in both versions."""
    from arviz_stats.base import array_stats

    pooled = draws.reshape(len(draws), -1)
    lower, upper = array_stats.eti(pooled, prob).T
    found = {"mean": pooled.mean(1), "sd": pooled.std(1, ddof=1), "lower": lower, "upper": upper}
    if not are_chains:
        return found
    with np.errstate(all="ignore"):  # A chain that never moved gives NaN.
        return found | {
            "mcse": array_stats.mcse(draws),
            "rhat": array_stats.rhat(draws) if draws.shape[1] > 1 else np.full(len(draws), np.nan),
            "ess_bulk": array_stats.ess(draws),
            "ess_tail": array_stats.ess(draws, method="tail", prob=(0.05, 0.95)),
        }
