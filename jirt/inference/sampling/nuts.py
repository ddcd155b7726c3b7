"""Run chains of NumPyro's NUTS on a density, in JAX whatever the backend."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from operator import attrgetter
from threading import Event
from typing import Any, NamedTuple

import numpy as np

from jirt.arrays import Array, kernel, random, to_host, trees, xp
from jirt.arrays.backend import JAX, jax, using
from jirt.arrays.random import Key
from jirt.posterior.chains import STATS
from jirt.support.progress import stage

_BATCH = 25  # transitions between two looks at the progress bar, and for Ctrl-C
# Among more parameters, the worst R-hat of unthinned chains passes 1.01 by chance.
_THIN_ABOVE = 1000


class Settings(NamedTuple):
    chains: int
    warmup: int
    draws: int
    target_accept: float
    thin: int | None
    devices: tuple = ()  # by default, all of this process's

    def thinned(self, parameters: int) -> "Settings":
        return self._replace(thin=self.thin or 1 + (parameters > _THIN_ABOVE))

    def recorded(self) -> dict[str, Any]:
        return {name: x for name, x in self._asdict().items() if name != "devices"}


class Target(NamedTuple):
    """A density, in nearly white coordinates. Its arrays are one tree, which has a `size`."""

    potential: Callable[..., Array]  # of the static arguments, the arrays and a position
    decode: Callable[..., Any]  # the same and a key, to what is kept of a draw
    label: str = "Sampling"
    static: tuple[Any, ...] = ()
    depth: int = 10


@kernel(static=("target", "warmup"), one_core=True)
def _advance(
    target: Target,
    warmup: int,
    target_accept: float,
    arrays: Any,
    start: tuple[Array, Array],
    state: Any,
) -> tuple[Any, Any]:
    """Make a batch of transitions; or without a `state`, return the first one.

    The data are an argument, so the code compiles once for all chains and all data of one shape.
    """
    potential, decode = (partial(x, *target.static, arrays) for x in target[:2])
    from numpyro.infer.hmc import hmc

    initialise, transition = hmc(potential_fn=potential, algo="NUTS")
    # This also tells `transition` the schedule of the warm-up.
    first = initialise(
        start[0],
        warmup,
        step_size=0.2,
        target_accept_prob=target_accept,
        max_tree_depth=target.depth,
        rng_key=start[1],
    )
    if state is None:
        return first, None

    def step(state: Any, _: None) -> tuple[Any, Any]:
        state = transition(state)
        stats = {name: attrgetter(field)(state) for field, name in STATS.items()}
        return state, (decode(state.z, jax().random.fold_in(state.rng_key, 7)), stats)

    return jax().lax.scan(step, state, length=_BATCH)


@using(JAX)
def sample(
    target: Target, arrays: Any, settings: Settings, key: Key
) -> tuple[Any, dict[str, np.ndarray]]:
    """Start each chain from its own Gaussian draw. The results have a leading chain axis.

    Each chain has a thread, and the chains take the devices in turn.
    """
    devices, thin = settings.devices or jax().local_devices(), settings.thin or 1
    copies = [jax().device_put(arrays, device) for device in devices[: settings.chains]]
    transitions = settings.warmup + settings.draws * thin
    batches, stopped = -(-transitions // _BATCH), Event()
    x64 = jax().enable_x64.value

    def begin(chain: int) -> tuple[Any, Any]:
        own = random.split(random.fold_in(key, chain))
        start = xp.asarray(random.normal(own[0], (arrays.size(),))), random.for_backend(own[1])
        options = target, settings.warmup, settings.target_accept
        advance = partial(_advance, *options, copies[chain % len(copies)], start)
        return advance, advance(None)[0]

    def run(advance: Any, state: Any) -> Any:
        kept, diverged = [], []
        for batch in range(batches):
            if stopped.is_set():
                return None
            with jax().enable_x64(x64):  # A thread does not inherit the caller's context.
                state, found = advance(state)
            taken = np.arange(_BATCH) + batch * _BATCH + 1 - settings.warmup
            sampling = (taken > 0) & (taken <= settings.draws * thin)
            point, stats = to_host(found)
            kept.append(
                trees.map(lambda x, keep=sampling & (taken % thin == 0): x[keep], (point, stats))
            )
            diverged.append(stats["diverging"][sampling])
            progress()
        point, stats = trees.map(lambda *parts: np.concatenate(parts), *kept)
        # A divergence between two kept draws still counts.
        return point, stats | {"diverging": np.concatenate(diverged).reshape(-1, thin).any(1)}

    workers = min(settings.chains, max(os.cpu_count() or 1, len(devices)))
    with (
        stage(target.label, batches * settings.chains) as progress,
        ThreadPoolExecutor(workers) as pool,
    ):
        try:
            chains = list(pool.map(run, *zip(*map(begin, range(settings.chains)), strict=True)))
        finally:
            stopped.set()
    return trees.map(lambda *parts: np.stack(parts), *chains)
