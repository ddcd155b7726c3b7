"""NumPyro's NUTS on the exact density, and the checks that its draws must pass."""

from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from jirt.inference.hyper import constrain
from jirt.inference.laplace import Draws
from jirt.inference.sites import Sites
from jirt.inference.variational import Centre
from jirt.models.base import ITEM_AXES, SUBJECT_AXES, Model
from jirt.models.gaussians import Gaussian, apply, cholesky, inverse
from jirt.posterior.arviz_adapter import mixing
from jirt.support.errors import DataError, check_count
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

    def checked(self) -> "Settings":
        check_count("chains", self.chains)
        check_count("warmup", self.warmup)
        if not isinstance(self.target_accept, Real) or not 0 < self.target_accept < 1:
            raise DataError(f"target_accept={self.target_accept!r} must lie between 0 and 1.")
        return Settings(*map(int, self[:3]), float(self.target_accept))


class _Position(NamedTuple):
    """Where the sampler is. A unit is counted in SDs of its site times its prior.

    That is the centred form for a unit with many answers and the non-centred form for one with
    few, so the hyperparameters mix either way. It changes coordinates only, not the density.
    """

    subjects: Array
    items: Array
    hyper: Array


def _frames(model: Model, centre: Centre, hyper: Array) -> list[tuple[Array, Array]]:
    """Each side's origins and axes."""
    priors = model._populations(constrain(model, hyper)[0])
    units = map(Gaussian.restrict, map(Sites.combine, centre.sites, priors, model._free), model._free)
    return [(unit.mean, cholesky(unit.cov)) for unit in units]


def _to_model(model: Model, centre: Centre, position: _Position) -> tuple[_Position, Array]:
    """The parameters at a position, and the log determinant of that map."""
    sides, log_volume = [], jnp.zeros(())
    for (origin, axes), offset in zip(_frames(model, centre, position.hyper), position[:2], strict=True):
        sides.append(origin + apply(axes, offset))
        log_volume += jnp.log(jnp.diagonal(axes, axis1=1, axis2=2)).sum()
    return _Position(sides[0], sides[1], position.hyper), log_volume


def _from_model(model: Model, centre: Centre, values: _Position) -> _Position:
    frames = zip(_frames(model, centre, values.hyper), values[:2], strict=True)
    subjects, items = (apply(inverse(axes), x - origin) for (origin, axes), x in frames)
    return _Position(subjects, items, values.hyper)


def potential(program: Callable[[], None], model: Model, centre: Centre, position: _Position) -> Array:
    """Minus the program's log density, in the sampler's coordinates."""
    from numpyro.infer.util import log_density

    values, log_volume = _to_model(model, centre, position)
    sites, hyper_density = constrain(model, position.hyper)
    # `constrain` adds the priors to its Jacobian, and the program counts them too.
    log_volume += hyper_density - sum(d.log_prob(sites[name]) for name, d in model._hyperpriors().items())
    for side, names, free in zip(values[:2], (SUBJECT_AXES, ITEM_AXES), model._free, strict=True):
        sites |= {str(name): side[:, k] for k, name in enumerate(names[free])}
    return -log_density(program, (), {}, sites)[0] - log_volume


def sample(
    program: Callable[[], None], model: Model, centre: Centre, starts: Draws, settings: Settings, key: Array
) -> tuple[Draws, dict[str, np.ndarray]]:
    """Run one chain from each of the first `starts`. The results have a leading chain axis."""
    from numpyro.infer import MCMC, NUTS

    chains = settings.chains
    kernel = NUTS(
        potential_fn=partial(potential, program, model, centre),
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
    first = _Position(*(np.moveaxis(part[..., :chains], -1, 0) for part in starts))
    first = jax.jit(jax.vmap(partial(_from_model, model, centre)))(first)
    if chains == 1:
        first = jax.tree.map(lambda part: part[0], first)
    mcmc.run(key, init_params=first, extra_fields=tuple(_STATS))

    convert = jax.vmap(jax.vmap(lambda position: _to_model(model, centre, position)[0]))
    values = jax.device_get(jax.jit(convert)(mcmc.get_samples(group_by_chain=True)))
    stats = jax.device_get(mcmc.get_extra_fields(group_by_chain=True))
    return (
        Draws(*(np.moveaxis(part, 1, -1) for part in values)),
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
        "converged": not doubts,
        "rhat": float(rhat.max()),
        "ess_bulk": float(table["ess_bulk"].fillna(0).min()),
        "ess_tail": float(table["ess_tail"].fillna(0).min()),
        "divergences": divergences,
        "by_variable": by_variable,
    }
    return found, doubts
