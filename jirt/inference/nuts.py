"""NumPyro's NUTS on the exact density, and the checks that its draws must pass."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from threading import Event
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array, lax

from jirt.inference.coordinates import Frame, decode, potential
from jirt.inference.laplace import Draws
from jirt.inference.plan import Plan
from jirt.models.hierarchical import Hierarchical
from jirt.posterior.mixing import mixing
from jirt.support.progress import stage
from jirt.support.text import counted

RHAT_LIMIT = 1.01
ESS_PER_CHAIN = 100

_BATCH = 25  # transitions between two looks at the progress bar, and for Ctrl-C


class Settings(NamedTuple):
    chains: int
    warmup: int
    draws: int
    target_accept: float
    thin: int | None


@partial(jax.jit, static_argnames=("plan", "warmup"))
def _advance(
    plan: Plan, warmup: int, target_accept: float, frame: Frame, start: tuple[Array, Array], state: Any
) -> tuple[Any, Any]:
    """Make a batch of transitions; or without a `state`, return the first one.

    The data are an argument, so the code compiles once for all chains and all data of one shape.
    """
    from numpyro.infer.hmc import hmc

    initialise, transition = hmc(potential_fn=partial(potential, plan, frame), algo="NUTS")
    # This also tells `transition` the schedule of the warm-up.
    first = initialise(
        start[0], warmup, step_size=0.2, target_accept_prob=target_accept, rng_key=start[1]
    )
    if state is None:
        return first, None

    def step(state: Any, _: None) -> tuple[Any, Any]:
        state = transition(state)
        stats = {
            "diverging": state.diverging,
            "energy": state.energy,
            "n_steps": state.num_steps,
            "acceptance_rate": state.accept_prob,
            "step_size": state.adapt_state.step_size,
        }
        return state, (decode(plan, frame, state.z, jax.random.fold_in(state.rng_key, 7)), stats)

    return lax.scan(step, state, length=_BATCH)


def sample(
    plan: Plan, frame: Frame, settings: Settings, key: Array
) -> tuple[Draws, dict[str, np.ndarray]]:
    """Start each chain from its own Gaussian draw. The results have a leading chain axis.

    Each chain has a thread, and the chains take the devices in turn.
    """
    devices, thin = jax.local_devices(), settings.thin or 1
    frames = [jax.device_put(frame, device) for device in devices[: settings.chains]]
    transitions = settings.warmup + settings.draws * thin
    batches, stopped = -(-transitions // _BATCH), Event()
    x64 = jax.config.jax_enable_x64

    def begin(chain: int) -> tuple[Any, Any]:
        own = jax.random.fold_in(key, chain)
        rng = np.random.default_rng(np.asarray(jax.random.key_data(own)))
        start = jnp.asarray(rng.normal(size=frame.size())), own
        options = plan, settings.warmup, settings.target_accept
        advance = partial(_advance, *options, frames[chain % len(frames)], start)
        return advance, advance(None)[0]

    def run(advance: Any, state: Any) -> Any:
        kept, diverged = [], []
        for batch in range(batches):
            if stopped.is_set():
                return None
            with jax.enable_x64(x64):  # A thread does not inherit the caller's context.
                state, found = advance(state)
            taken = np.arange(_BATCH) + batch * _BATCH + 1 - settings.warmup
            sampling = (taken > 0) & (taken <= settings.draws * thin)
            point, stats = jax.device_get(found)
            kept.append(jax.tree.map(lambda x, keep=sampling & (taken % thin == 0): x[keep], (point, stats)))
            diverged.append(stats["diverging"][sampling])
            progress()
        point, stats = jax.tree.map(lambda *parts: np.concatenate(parts), *kept)
        # A divergence between two kept draws still counts.
        return point, stats | {"diverging": np.concatenate(diverged).reshape(-1, thin).any(1)}

    workers = min(settings.chains, max(os.cpu_count() or 1, len(devices)))
    with stage("Sampling", batches * settings.chains) as progress, ThreadPoolExecutor(workers) as pool:
        try:
            chains = list(pool.map(run, *zip(*map(begin, range(settings.chains)), strict=True)))
        finally:
            stopped.set()
    point, stats = jax.tree.map(lambda *parts: np.stack(parts), *chains)
    return Draws(*(part.swapaxes(1, -1) for part in point)), stats


def diagnose(
    model: Hierarchical, values: dict[str, np.ndarray], stats: dict[str, np.ndarray]
) -> tuple[dict[str, Any], list[str]]:
    """Return the worst R-hat and ESS and the divergences, with a warning for each that fails."""
    # Where ability keeps the model's own unit, the mean slope is 1 in every draw by definition.
    held = {*model._constants(), *([] if model._rescales(values["ability"].shape[-1]) else ["discrimination_mean"])}
    chains = len(values["ability"])
    by_variable = mixing({name: x for name, x in values.items() if name not in held})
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
