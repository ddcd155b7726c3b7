"""Simulated responses with a known truth."""

from typing import TYPE_CHECKING

import jax
import numpy as np
import pandas as pd

from jirt.data.cells import Cells
from jirt.data.responses import Responses
from jirt.data.tables import Parts
from jirt.models.base import REPEAT_SITE, Model
from jirt.models.curves import log_odds
from jirt.models.four_pl import FourPL
from jirt.models.hierarchical import Hierarchical
from jirt.models.registry import resolve
from jirt.models.scale import DIMS, difficulty, standardise
from jirt.support.errors import DataError, check_count, check_seed, check_share

if TYPE_CHECKING:
    import xarray as xr


def simulate(
    model: Model | str | None = None,
    *,
    subjects: int = 50,
    items: int = 500,
    missing: float = 0.0,
    trials: int = 1,
    repeat_correlation: float = 0.0,
    guessing: float | None = None,
    ceiling: float | None = None,
    seed: int = 0,
) -> tuple[Responses, "xr.Dataset"]:
    """Draw responses from a model, and return them with the true parameters.

    Abilities are Normal(0, 1), intercepts Normal(0, 1.5) and free slopes log-normal, with mean 1
    and log SD 0.5. That is not the prior that `fit` assumes, so recovering them is a fair test.
    Further loadings are Normal, with SDs from 0.8 down to 0.5. Floors vary about 0.2, and ceilings
    about 0.93. A parameter with its own entry in the model's `priors` is drawn from that.

    Parameters
    ----------
    missing
        The chance that a cell is left out.
    trials, repeat_correlation
        The attempts in each cell, and the correlation between two of them.
    guessing, ceiling
        One true floor or ceiling for all the items, in a model that has it.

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
    check_share("missing", missing)
    check_share("repeat_correlation", repeat_correlation, whole=True)
    chosen._check_shape(subjects, items)

    rng = np.random.default_rng(seed)
    drawn = _draw(chosen if isinstance(chosen, Hierarchical) else FourPL(), subjects, items, rng)
    for site, value in {"guessing": guessing, "ceiling": ceiling}.items():
        if value is not None and site not in drawn:
            raise DataError(f"{site}={value!r}, but model {chosen.name!r} has none; use '4pl'.")
        if value is not None:
            check_share(site, value, whole=site == "ceiling")
            drawn[site] = np.full(items, float(value))
    if "ceiling" in drawn and drawn["ceiling"].mean() <= drawn["guessing"].mean():
        raise DataError(f"ceiling={ceiling!r} is not above guessing={guessing!r}; swap them.")
    truth = standardise(chosen, drawn)

    logit = log_odds(jax.device_put(truth)).T
    correlation = jax.device_put(float(repeat_correlation)) if repeat_correlation else None
    successes = chosen._family.sample(jax.random.key(seed), int(trials), logit, correlation)
    seen = rng.random(logit.shape, np.float32) >= missing
    ids = {"subject": _numbered("subject", subjects), "item": _numbered("item", items)}
    cells = Cells.from_totals(np.asarray(successes) * seen, trials * seen)
    data = Responses(Parts(cells, *(pd.DataFrame(index=index) for index in ids.values())))

    truth["difficulty"] = difficulty(truth)
    if chosen._correlates(cells):
        truth[REPEAT_SITE] = np.array(float(repeat_correlation))
    coords = {dim: index.to_numpy(object) for dim, index in ids.items()}
    if "factor" in truth:
        coords["dim"] = 2 + np.arange(truth["factor"].shape[-1])
    return data, xr.Dataset({name: (DIMS.get(name, ()), x) for name, x in truth.items()}, coords)


def _draw(
    model: Hierarchical, subjects: int, items: int, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    if getattr(model, "dims", None) == "auto":
        raise DataError("dims='auto' is settled by a fit; to simulate, give a number.")
    drawn = {
        "ability": rng.normal(0, 1, subjects),
        "discrimination": rng.lognormal(-0.125, 0.5, items),
        "intercept": rng.normal(0, 1.5, items),
    }
    sites = [site for layout in model._layouts for site in layout]
    if further := model._dims - 1:
        drawn["factor"] = rng.normal(0, 1, (subjects, further))
        drawn["loading"] = rng.normal(0, np.linspace(0.8, 0.5, further), (items, further))
    if {"guessing", "ceiling"} & set(sites):
        drawn["guessing"], drawn["ceiling"] = rng.beta(10, 40, items), rng.beta(56, 4, items)
    for site in sites:
        if site in model._given:
            drawn[site] = np.asarray(
                model._given.link(site)(rng.normal(size=len(drawn[site]))), float
            )
    held = {site: np.full(items, value) for site, value in model._constants().items()}
    return {site: drawn[site] for site in sites} | held


def _numbered(role: str, count: int) -> pd.Index:
    width = len(str(count - 1))
    return pd.Index([f"{role}_{number:0{width}}" for number in range(count)], name=role)
