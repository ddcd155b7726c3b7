"""The checks that a sampler's draws must pass."""

from typing import Any

import numpy as np
import pandas as pd

from jirt.models.base import Model
from jirt.models.hierarchical import Hierarchical
from jirt.posterior.mixing import mixing
from jirt.support.text import counted

RHAT_LIMIT = 1.01
ESS_PER_CHAIN = 100

# NumPyro's name for each statistic, and ArviZ's.
STATS = {
    "diverging": "diverging",
    "energy": "energy",
    "num_steps": "n_steps",
    "accept_prob": "acceptance_rate",
    "adapt_state.step_size": "step_size",
}


def diagnose(
    model: Model, values: dict[str, np.ndarray], stats: dict[str, np.ndarray]
) -> tuple[dict[str, Any], list[str]]:
    """Return the worst R-hat and ESS and the divergences, with a warning for each that fails."""
    held = set(model._constants()) if isinstance(model, Hierarchical) else set()
    # Where ability keeps the model's own unit, the mean slope is the same in every draw.
    if not model._rescales(values["ability"].shape[-1]):
        held.add("discrimination_mean")
        held |= {x for x in values if x.endswith("discrimination_median") and not np.ptp(values[x])}
    moving = {name: x for name, x in values.items() if name not in {*held, "source_ability"}}
    for name, x in moving.items():
        if len(dims := model._dims_of(name) or ()) == 2 and dims[1] == f"other_{dims[0]}":
            moving[name] = x[..., *np.triu_indices(x.shape[-1], 1)]
    if "noise" in moving:  # Right and wrong answers have none.
        moving["noise"] = moving["noise"][..., moving["noise"].any((0, 1))]
    chains = len(values["ability"])
    by_variable = mixing(moving)
    table = pd.DataFrame(by_variable).T
    rhat = table["rhat"].fillna(np.inf)
    ess = table[["ess_bulk", "ess_tail"]].fillna(0).min(axis=1)
    divergences = int(np.sum(stats.get("diverging", 0)))

    warnings = []
    if rhat.max() > RHAT_LIMIT:
        warnings.append(
            f"The chains disagree: R-hat is {rhat.max():.3f} for {rhat.idxmax()}, above "
            f"{RHAT_LIMIT}. Raise `draws` and `warmup`."
        )
    if ess.min() < ESS_PER_CHAIN * chains:
        warnings.append(
            f"Low effective sample size: ESS is {ess.min():.0f} for {ess.idxmin()}, under "
            f"{ESS_PER_CHAIN} a chain. Raise `draws`."
        )
    if divergences:
        warnings.append(
            f"NUTS had {counted(divergences, 'divergence')}, so it may have missed part of the "
            "posterior. Raise `target_accept`, to 0.95 say."
        )
    found = {
        "rhat": float(rhat.max()),
        "ess_bulk": float(table["ess_bulk"].fillna(0).min()),
        "ess_tail": float(table["ess_tail"].fillna(0).min()),
        "divergences": divergences,
        "by_variable": by_variable,
    }
    return found, warnings


def describe_chains(diagnostics: dict) -> str:
    return (
        f"R-hat at most {diagnostics['rhat']:.3f}; ESS at least {diagnostics['ess_bulk']:,.0f} in "
        f"the bulk and {diagnostics['ess_tail']:,.0f} in the tails; "
        f"{counted(diagnostics['divergences'], 'divergence')}"
    )
