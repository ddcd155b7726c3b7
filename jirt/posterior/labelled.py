"""Put names and ids on arrays of draws."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from jirt.data.responses import Responses
from jirt.models.scale import DIMS

if TYPE_CHECKING:
    import xarray as xr


def id_coords(data: Responses) -> dict[str, np.ndarray]:
    return {"subject": data.subjects.to_numpy(object), "item": data.items.to_numpy(object)}


def dims_of(name: str, count: int) -> tuple[str, ...]:
    """A variable's dimensions. A site of the analyst's own gets them named as ArviZ would."""
    return DIMS.get(name) or tuple(f"{name}_dim_{axis}" for axis in range(count))


def label(values: Mapping[str, np.ndarray], data: Responses) -> "xr.Dataset":
    """Label arrays whose first two axes are chain and draw."""
    import xarray as xr

    dims = {name: ("chain", "draw", *dims_of(name, x.ndim - 2)) for name, x in values.items()}
    chains, draws = next(iter(values.values())).shape[:2]
    coords = {"chain": np.arange(chains), "draw": np.arange(draws)}
    coords |= {
        dim: ids for dim, ids in id_coords(data).items() if any(dim in d for d in dims.values())
    }
    for name in values:
        if "dim" in dims[name]:  # The first dimension is ability itself.
            coords["dim"] = 2 + np.arange(values[name].shape[-1])
    return xr.Dataset({name: (dims[name], value) for name, value in values.items()}, coords)
