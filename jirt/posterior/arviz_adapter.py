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


def mixing(draws: "xr.Dataset") -> dict[str, dict[str, float]]:
    """Each variable's worst R-hat, bulk ESS and tail ESS. NaN means that it never moved."""
    arviz = import_arviz()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        rhat = arviz.rhat(draws)
        bulk, tail = (arviz.ess(draws, method=method) for method in ("bulk", "tail"))
    return {
        str(name): {
            "rhat": float(np.max(rhat[name].values)),
            "ess_bulk": float(np.min(bulk[name].values)),
            "ess_tail": float(np.min(tail[name].values)),
        }
        for name in draws.data_vars
    }
