"""The groups for ArviZ that have a value for every draw and cell, and so are made on request."""

from typing import TYPE_CHECKING, Any

import numpy as np

from jirt.data.responses import parts_of
from jirt.posterior.labelled import id_coords
from jirt.posterior.observations import UNITS, Observations
from jirt.posterior.view import FitView
from jirt.support.errors import DataError, check_choice, check_positive, check_seed

if TYPE_CHECKING:
    import xarray as xr

_VARIABLES = {"static": "score", "rewards": "reward", "votes": "target"}


def requested_groups(
    view: FitView, by: str | None, predictive: bool, seed: int, max_gigabytes: float
) -> dict[str, "xr.Dataset"]:
    """The ``log_likelihood`` and ``posterior_predictive`` groups, where they are asked for."""
    import xarray as xr

    check_choice("log_likelihood", by, (None, *UNITS))
    check_choice("posterior_predictive", predictive, (False, True))
    check_seed(seed)
    check_positive("max_gigabytes", max_gigabytes)
    sources = {name: view.observations(name) for name in view.sources if by or predictive}
    ability, size = view.record.values["ability"], 0.0
    for name, own in sources.items():
        size += {None: 0, "cell": ability.itemsize * own.size, "item": 8 * view.data.shape[1]}[by]
        table = own.size if name == "votes" else np.prod(view.sources[name].shape, dtype=float)
        size += 4 * table * len(own.totals) if predictive else 0
    if (needed := view.count * size / 1e9) > max_gigabytes:
        raise DataError(
            f"log_likelihood={by!r} and posterior_predictive={predictive} would take {needed:.3g} "
            f"GB for {view.count:,} draws, above max_gigabytes={max_gigabytes:g}; use "
            "jirt.compare or jirt.posterior_predictive_check, which hold no such array, or fit "
            "fewer `draws`, or raise `max_gigabytes`."
        )
    found: dict[str, dict[str, Any]] = {}
    lead = {"chain": np.arange(len(ability)), "draw": np.arange(ability.shape[1])}

    def add(group: str, name: str, pooled: np.ndarray, coords: dict[str, Any]) -> None:
        dims = [*lead, *coords][: pooled.ndim + 1]
        array = xr.DataArray(
            pooled.reshape(*ability.shape[:2], *pooled.shape[1:]), lead | coords, dims
        )
        found.setdefault(group, {})[_VARIABLES[name]] = array

    for name, own in sources.items():
        # Each source has its own subjects and items.
        prefix = "" if name == "static" else f"{own.noun}_"
        if by is not None:
            add("log_likelihood", name, *_log_likelihood(view, own, by, prefix))
        if predictive:
            add("posterior_predictive", name, *_predictive(view, name, own, seed, prefix))
    return {group: xr.Dataset(variables) for group, variables in found.items()}


def _log_likelihood(
    view: FitView, own: Observations, by: str, prefix: str
) -> tuple[np.ndarray, dict[str, Any]]:
    """Over observed units only: ArviZ would count a missing cell as an observation."""
    ids = id_coords(view.data)
    if by == "item":
        own.add_log_likelihood(table := np.zeros((len(ids["item"]), view.count)))
        return table[present := np.unique(own.item)].T, {f"{prefix}item": ids["item"][present]}
    table = np.empty((own.size, view.count), view.record.values["ability"].dtype)
    for place, values in own.log_likelihood("Computing the log-likelihood"):
        table[place] = values
    unit = f"{prefix}cell"
    known = {prefix + k: (unit, x[at]) for k, x in ids.items() if (at := own.units[k]).min() >= 0}
    return table.T, {unit: np.arange(own.size)} | known


def _predictive(
    view: FitView, name: str, own: Observations, seed: int, prefix: str
) -> tuple[np.ndarray, dict[str, Any]]:
    """Laid out as the observed data are."""
    data, replicates = (
        view.sources[name],
        own.replicates(np.arange(view.count), seed, "Replicating"),
    )
    if name == "votes":
        return np.array([x[0] for x in replicates], np.float32), {"vote": np.arange(own.size)}
    coords = {prefix + dim: x for dim, x in id_coords(data).items()}
    row = data.subjects.get_indexer(view.data.subjects)[own.subject]
    column = data.items.get_indexer(view.data.items)[own.item]
    tables = np.full((view.count, *data.shape, len(own.totals)), np.nan, np.float32)
    tried, trials = own.units.get("trials", 1), np.where(own.trials, own.trials, np.nan)
    for table, totals in zip(tables, replicates, strict=True):
        table[row, column] = (own.recorded(totals / trials) * tried).T
    if name == "static" and parts_of(data).metrics:
        return tables, coords | {"metric": data.metrics.to_numpy(object)}
    return tables[..., 0], coords
