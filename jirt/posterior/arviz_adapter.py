"""The one place that knows how ArviZ 0.23 and 1.x differ."""

import warnings
from collections.abc import Mapping
from types import ModuleType
from typing import TYPE_CHECKING, Any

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
