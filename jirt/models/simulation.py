"""Simulated responses with a known truth."""

from numbers import Real
from typing import TYPE_CHECKING

import jax
import numpy as np
import pandas as pd

from jirt.data.cells import Cells
from jirt.data.responses import Responses
from jirt.data.tables import Parts
from jirt.models.base import Model
from jirt.models.registry import resolve
from jirt.models.scale import DIMS, difficulty, slopes, standardise
from jirt.support.errors import DataError, check_count, check_seed

if TYPE_CHECKING:
    import xarray as xr


def simulate(
    model: Model | str | None = None,
    *,
    subjects: int = 50,
    items: int = 500,
    missing: float = 0.0,
    trials: int = 1,
    seed: int = 0,
) -> tuple[Responses, "xr.Dataset"]:
    """Draw responses from a model, and return them with the true parameters.

    Abilities are Normal(0, 1), intercepts Normal(0, 1.5) and free slopes log-normal, with mean 1
    and log SD 0.5. That is not the prior that `fit` assumes, so recovering them is a fair test.

    Parameters
    ----------
    missing
        The chance that a cell is left out.
    trials
        Independent attempts in each cell.

    Returns
    -------
    data, truth
        `truth` has the variables and the scale of a posterior's ``draws``, and no draw dimension.

    Examples
    --------
    >>> data, truth = simulate("2pl", subjects=20, items=100)
    >>> data.shape, truth["ability"].shape
    ((20, 100), (20,))
    """
    import xarray as xr

    chosen = resolve(model)
    for name, count in {"subjects": subjects, "items": items, "trials": trials}.items():
        check_count(name, count)
    check_seed(seed)
    if not isinstance(missing, Real) or not 0 <= float(missing) < 1:
        raise DataError(f"missing={missing!r} must be a share from 0 up to, but not including, 1.")

    rng = np.random.default_rng(seed)
    drawn = {
        "ability": rng.normal(0, 1, subjects),
        "discrimination": rng.lognormal(-0.125, 0.5, items),
        "intercept": rng.normal(0, 1.5, items),
    }
    if not chosen._free_slopes:
        del drawn["discrimination"]
    truth = standardise(chosen, drawn)
    truth["difficulty"] = difficulty(truth)

    logit = np.outer(slopes(truth), truth["ability"]) + truth["intercept"][:, None]
    successes = chosen._family.sample(jax.random.key(seed), int(trials), jax.device_put(logit))
    seen = rng.random(logit.shape, np.float32) >= missing
    ids = {"subject": _numbered("subject", subjects), "item": _numbered("item", items)}
    cells = Cells.from_totals(np.asarray(successes) * seen, trials * seen)
    data = Responses(Parts(cells, *(pd.DataFrame(index=index) for index in ids.values())))
    variables = {name: (DIMS[name], value) for name, value in truth.items()}
    return data, xr.Dataset(variables, {dim: index.to_numpy(object) for dim, index in ids.items()})


def _numbered(role: str, count: int) -> pd.Index:
    width = len(str(count - 1))
    return pd.Index([f"{role}_{number:0{width}}" for number in range(count)], name=role)
