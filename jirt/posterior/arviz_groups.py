"""The groups for ArviZ that have a value for every draw and cell, and so are made on request."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

import numpy as np

from jirt.data.responses import parts_of
from jirt.posterior import pointwise
from jirt.posterior.labelled import id_coords
from jirt.posterior.record import Record
from jirt.posterior.replicates import each_draw, replicate, stored
from jirt.support.errors import DataError, check_choice, check_positive, check_seed

if TYPE_CHECKING:
    import xarray as xr


def requested_groups(
    record: Record,
    parameters: Callable[[], Mapping[str, np.ndarray]],
    by: str | None,
    predictive: bool,
    seed: int,
    max_gigabytes: float,
) -> dict[str, "xr.Dataset"]:
    """The ``log_likelihood`` and ``posterior_predictive`` groups, where they are asked for."""
    check_choice("log_likelihood", by, (None, *pointwise.UNITS))
    check_choice("posterior_predictive", predictive, (False, True))
    check_seed(seed)
    check_positive("max_gigabytes", max_gigabytes)
    if by is None and not predictive:
        return {}
    draws = parameters()
    seen, ability = parts_of(record.data).cells.observed, draws["ability"]
    bytes_a_draw = {None: 0, "cell": ability.itemsize * seen.sum(), "item": 8 * len(seen)}[by]
    needed = len(ability) * float(bytes_a_draw + predictive * 4 * seen.size) / 1e9
    if needed > max_gigabytes:
        raise DataError(
            f"log_likelihood={by!r} and posterior_predictive={predictive} would take {needed:.3g} "
            f"GB for {len(ability):,} draws, above max_gigabytes={max_gigabytes:g}; use "
            "jirt.compare or jirt.posterior_predictive_check, which hold no such array, or fit "
            "fewer `draws`, or raise `max_gigabytes`."
        )
    groups = {}
    if by is not None:
        groups["log_likelihood"] = _log_likelihood(record, draws, by)
    if predictive:
        groups["posterior_predictive"] = _predictive(record, draws, seed)
    return groups


def _log_likelihood(record: Record, draws: Mapping[str, np.ndarray], by: str) -> "xr.Dataset":
    """Over observed cells only: ArviZ would count a missing one as an observation."""
    cells, ids = pointwise.CellList.of(parts_of(record.data).cells), id_coords(record.data)
    table = pointwise.log_likelihood(record.model.likelihood, draws, cells, by)
    if by == "item":
        return _group(record, table.T, {"item": ids["item"][np.unique(cells.item)]})
    group = _group(record, table.T, {"cell": np.arange(cells.size)})
    return group.assign_coords({dim: ("cell", x[getattr(cells, dim)]) for dim, x in ids.items()})


def _predictive(record: Record, draws: Mapping[str, np.ndarray], seed: int) -> "xr.Dataset":
    cells, count = parts_of(record.data).cells, len(draws["ability"])
    arrays, tables = stored(cells), np.empty((count, *record.data.shape), np.float32)
    for number, (key, draw) in enumerate(each_draw(draws, np.arange(count), seed, "Replicating")):
        tables[number] = replicate(record.model.likelihood, arrays, key, draw)
    tables[:, ~cells.observed.T] = np.nan
    return _group(record, tables, id_coords(record.data))


def _group(record: Record, pooled: np.ndarray, coords: dict[str, np.ndarray]) -> "xr.Dataset":
    import xarray as xr

    chains, draws = record.values["ability"].shape[:2]
    coords = {"chain": np.arange(chains), "draw": np.arange(draws)} | coords
    values = pooled.reshape(chains, draws, *pooled.shape[1:])
    return xr.Dataset({"score": (tuple(coords), values)}, coords)
