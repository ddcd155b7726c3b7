"""NumPyro's NUTS on the exact density."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from operator import attrgetter
from threading import Event
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jirt.inference.coordinates import Frame, decode, potential
from jirt.inference.laplace import Draws
from jirt.inference.plan import Plan
from jirt.posterior.chains import STATS
from jirt.support.progress import stage

_BATCH = 25  # transitions between two looks at the progress bar, and for Ctrl-C


class Settings(NamedTuple):
    chains: int
    warmup: int
    draws: int
    target_accept: float
    thin: int | None


@partial(jax.jit, static_argnames=("plan", "warmup"))
def _advance(
    plan: Plan,
    warmup: int,
    target_accept: float,
    frame: Frame,
    start: tuple[Array, Array],
    state: Any,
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
        stats = {name: attrgetter(field)(state) for field, name in STATS.items()}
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
    x64 = jax.enable_x64.value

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
            kept.append(
                jax.tree.map(lambda x, keep=sampling & (taken % thin == 0): x[keep], (point, stats))
            )
            diverged.append(stats["diverging"][sampling])
            progress()
        point, stats = jax.tree.map(lambda *parts: np.concatenate(parts), *kept)
        # A divergence between two kept draws still counts.
        return point, stats | {"diverging": np.concatenate(diverged).reshape(-1, thin).any(1)}

    workers = min(settings.chains, max(os.cpu_count() or 1, len(devices)))
    with (
        stage("Sampling", batches * settings.chains) as progress,
        ThreadPoolExecutor(workers) as pool,
    ):
        try:
            chains = list(pool.map(run, *zip(*map(begin, range(settings.chains)), strict=True)))
        finally:
            stopped.set()
    point, stats = jax.tree.map(lambda *parts: np.stack(parts), *chains)
    return Draws(*(part.swapaxes(1, -1) for part in point)), stats
