"""``dims="auto"``: start with many dimensions, and keep those that the data hold up.

Each further dimension has its own ``loading_scale``. Where the data do not need it, that scale
falls, and the dimension's factors and loadings go back to their priors.
"""

from dataclasses import replace

import jax
import numpy as np

from jirt.inference import seeding, variational
from jirt.inference.plan import make_plan
from jirt.inference.tiling.table import Table
from jirt.models.hierarchical import Hierarchical
from jirt.models.two_pl import TwoPL
from jirt.support.progress import stage

_MOST_DIMS, _SWEEPS = 16, 60
_LEAST_RELIABILITY = 0.1


def settle(
    model: Hierarchical, table: Table, seed: seeding.Values | None
) -> tuple[Hierarchical, seeding.Values | None]:
    """Return the model with its number of dimensions chosen, and a seed for it."""
    if not isinstance(model, TwoPL) or model.dims != "auto":
        return model, seed
    subjects, items = table.shape
    dims = min(_MOST_DIMS, subjects - 2, items // 3)
    if dims > 1:
        plan = make_plan(replace(model, dims=dims), table)
        with stage("Choosing the number of dimensions"):
            start = seeding.coordinates(
                plan.model, table, seed or seeding.plain_values(model, table)
            )
            search = variational.solve(plan, plan.arrange(table), start, _SWEEPS)
        units = jax.device_get(search.centre.units)
        # On each side, the share of a dimension's variance that the data resolve.
        shares = [
            (side.mean**2).sum(0) / np.einsum("uaa->a", side.cov + side.mean[:, :, None] ** 2)
            for side in units
        ]
        reliability = np.sqrt(shares[0] * shares[1])[1:dims]
        kept = 1 + np.flatnonzero(reliability > _LEAST_RELIABILITY)
        traits, loadings = (np.asarray(side.mean, float) for side in units)
        dims = 1 + len(kept)
        seed = {
            "ability": traits[:, 0],
            "discrimination": loadings[:, 0],
            "intercept": loadings[:, -1],
        }
        seed |= {"factor": traits[:, kept], "loading": loadings[:, kept]}
    dims = max(dims, 1)
    priors = {
        site: model._given[site] for site in model._given if dims > 1 or site != "loading_scale"
    }
    return replace(model, dims=dims, priors=priors)._with_slope_prior(table.cells), seed
