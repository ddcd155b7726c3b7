"""Put names and ids on arrays of draws."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from jirt.data.responses import Responses, parts_of
from jirt.data.sources import Sources, inside
from jirt.models.base import Model

if TYPE_CHECKING:
    import xarray as xr


def id_coords(data: Any) -> dict[str, np.ndarray]:
    return {"subject": data.subjects.to_numpy(object), "item": data.items.to_numpy(object)}


def ids_along(
    model: Model, data: Responses | Sources, name: str, shape: tuple[int, ...]
) -> list[pd.Index]:
    """The named ids along a variable's axes. An analyst's own site has them as in ArviZ."""
    dims = model._dims_of(name) if shape else ()
    if dims is None:
        return [pd.RangeIndex(size, name=f"{name}_dim_{k}") for k, size in enumerate(shape)]
    ids = {"subject": data.subjects, "item": data.items} | model._coords(inside(data))
    labels = getattr(model, "_labels", None) or {}
    ids |= {dim: pd.Index(labels[dim], name=dim) for dim in dims if dim in labels}
    # The first dimension is ability itself.
    return [ids[x] if x != "dim" else pd.RangeIndex(2, 2 + shape[-1], name=x) for x in dims]


def label(
    model: Model, data: Responses | Sources, values: Mapping[str, np.ndarray]
) -> "xr.Dataset":
    """Label arrays whose first two axes are chain and draw."""
    import xarray as xr

    chains, draws = next(iter(values.values())).shape[:2]
    coords: dict[str, Any] = {"chain": np.arange(chains), "draw": np.arange(draws)}
    variables = {}
    for name, array in values.items():
        axes = ids_along(model, data, name, array.shape[2:])
        dims = [ids.name for ids in axes]
        if axes and isinstance(pairs := axes[0], pd.MultiIndex):  # netCDF has no such index
            dims = list(model._dims_of(name) or ())
            coords |= {
                f"{dims[0]}_{x}": (dims[0], pairs.get_level_values(x).to_numpy(object))
                for x in pairs.names
            }
        else:
            coords |= {ids.name: ids.to_numpy() for ids in axes}
        variables[name] = ("chain", "draw", *dims), array
    return xr.Dataset(variables, coords)


def label_cells(data: Responses, arrays: Mapping[str, np.ndarray]) -> "xr.Dataset":
    """Label arrays that are laid out as `Cells` are, by any metric, item and subject."""
    import xarray as xr

    parts, coords = parts_of(data), id_coords(data)
    if not parts.metrics:
        return xr.Dataset({name: (("item", "subject"), x) for name, x in arrays.items()}, coords)
    variables = {
        name: (("metric", "item", "subject"), parts.unstacked(x)) for name, x in arrays.items()
    }
    return xr.Dataset(variables, coords | {"metric": data.metrics.to_numpy(object)})
