"""NumPyro's NUTS on the exact density, and the checks that its draws must pass."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from jirt.inference.coordinates import Frame, Point
from jirt.inference.laplace import Draws
from jirt.posterior.arviz_adapter import mixing
from jirt.support.progress import on_terminal
from jirt.support.text import counted

if TYPE_CHECKING:
    import xarray as xr

RHAT_LIMIT = 1.01
ESS_PER_CHAIN = 100

# NumPyro's name for each statistic, and ArviZ's.
_STATS = {
    "diverging": "diverging",
    "energy": "energy",
    "num_steps": "n_steps",
    "accept_prob": "acceptance_rate",
    "adapt_state.step_size": "step_size",
}


class Settings(NamedTuple):
    chains: int
    warmup: int
    draws: int
    target_accept: float


def sample(
    program: Callable[[], None], frame: Frame, starts: Draws, settings: Settings, key: Array
) -> tuple[Draws, dict[str, np.ndarray]]:
    """Run one chain from each of the first `starts`. The results have a leading chain axis."""
    from numpyro.infer import MCMC, NUTS

    chains = settings.chains
    kernel = NUTS(
        potential_fn=partial(frame.potential, program),
        target_accept_prob=settings.target_accept,
        step_size=0.1,
    )
    mcmc = MCMC(
        kernel,
        num_warmup=settings.warmup,
        num_samples=settings.draws,
        num_chains=chains,
        chain_method="parallel" if 1 < chains <= jax.local_device_count() else "vectorized",
        progress_bar=on_terminal(),
    )
    # Reversing the axes turns (unit, free, draw) into (chain, free, unit).
    first = jax.jit(jax.vmap(frame.encode))(
        Point(*(jnp.asarray(part[..., :chains].T) for part in starts))
    )
    if chains == 1:
        first = jax.tree.map(lambda part: part[0], first)
    mcmc.run(key, init_params=first, extra_fields=tuple(_STATS))

    decode = jax.vmap(jax.vmap(lambda position: frame.decode(position)[0]))
    values = jax.device_get(jax.jit(decode)(mcmc.get_samples(group_by_chain=True)))
    stats = jax.device_get(mcmc.get_extra_fields(group_by_chain=True))
    return (
        Draws(*(part.swapaxes(1, -1) for part in values)),
        {name: stats[field] for field, name in _STATS.items()},
    )


def diagnose(draws: "xr.Dataset", stats: dict[str, np.ndarray]) -> tuple[dict[str, Any], list[str]]:
    """Return the worst R-hat and ESS and the divergences, with a warning for each that fails."""
    chains = draws.sizes["chain"]
    if chains == 1:  # ArviZ wants two chains, so compare the halves of the one.
        half = draws.sizes["draw"] // 2
        halves = draws.isel(chain=0, draw=slice(2 * half), drop=True).drop_vars("draw")
        draws = halves.coarsen(draw=half).construct(draw=("chain", "draw"))
    by_variable = mixing(draws)
    table = pd.DataFrame(by_variable).T
    rhat = table["rhat"].fillna(np.inf)
    ess = table[["ess_bulk", "ess_tail"]].fillna(0).min(axis=1)
    divergences = int(stats["diverging"].sum())

    doubts = []
    if rhat.max() > RHAT_LIMIT:
        doubts.append(
            f"The chains disagree: R-hat is {rhat.max():.3f} for {rhat.idxmax()}, above "
            f"{RHAT_LIMIT}. Raise `draws` and `warmup`."
        )
    if ess.min() < ESS_PER_CHAIN * chains:
        doubts.append(
            f"Low effective sample size: ESS is {ess.min():.0f} for {ess.idxmin()}, under "
            f"{ESS_PER_CHAIN} a chain. Raise `draws`."
        )
    if divergences:
        doubts.append(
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
    return found, doubts
