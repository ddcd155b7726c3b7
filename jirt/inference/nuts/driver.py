"""Run chains on a density: NumPyro's NUTS, or Langevin dynamics."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from operator import attrgetter
from threading import Event
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jirt.inference.nuts import langevin
from jirt.inference.tiling.placement import host_generator
from jirt.posterior.chains import STATS
from jirt.posterior.mixing import mixing
from jirt.posterior.record import end_to_end
from jirt.support.progress import stage

_BATCH = 25  # transitions between two looks at the progress bar, and for Ctrl-C
# Among more parameters, the worst R-hat of unthinned chains passes 1.01 by chance.
_THIN_ABOVE = 1000
_BRIEF_CHAINS, _FEWEST_TO_JUDGE = 2, 100
_THINNINGS = 1, 4  # in each attempt
_MOST_RHAT, _MOST_DIVERGENT = 1.2, 0.02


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
    adapts: bool = True  # the mass matrix
    depth: int = 10
    langevin_steps: int = 0  # for each draw; by default NUTS runs instead


@partial(jax.jit, static_argnames=("target", "warmup"))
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
    if target.langevin_steps:
        first = langevin.start(potential, *start, ((1 - target_accept) / 0.2) ** 0.25)
        transition, fields = (
            partial(langevin.transition, potential, target.langevin_steps),
            {"diverging": "diverging"},
        )
    else:
        from numpyro.infer.hmc import hmc

        (initialise, transition), fields = hmc(potential_fn=potential, algo="NUTS"), STATS
        # This also tells `transition` the schedule of the warm-up.
        first = initialise(
            start[0],
            warmup,
            step_size=0.2,
            target_accept_prob=target_accept,
            adapt_mass_matrix=target.adapts,
            max_tree_depth=target.depth,
            rng_key=start[1],
        )
    if state is None:
        return first, None

    def step(state: Any, _: None) -> tuple[Any, Any]:
        state = transition(state)
        stats = {name: attrgetter(field)(state) for field, name in fields.items()}
        return state, (decode(state.z, jax.random.fold_in(state.rng_key, 7)), stats)

    return lax.scan(step, state, length=_BATCH)


def sample(
    target: Target, arrays: Any, settings: Settings, key: Array
) -> tuple[Any, dict[str, np.ndarray]]:
    """Start each chain from its own Gaussian draw. The results have a leading chain axis.

    Each chain has a thread, and the chains take the devices in turn.
    """
    devices, thin = settings.devices or jax.local_devices(), settings.thin or 1
    copies = [jax.device_put(arrays, device) for device in devices[: settings.chains]]
    transitions = settings.warmup + settings.draws * thin
    batches, stopped = -(-transitions // _BATCH), Event()
    x64 = jax.enable_x64.value

    def begin(chain: int) -> tuple[Any, Any]:
        own = jax.random.fold_in(key, chain)
        rng = host_generator(own)
        start = jnp.asarray(rng.normal(size=arrays.size())), own
        options = target, settings.warmup, settings.target_accept
        advance = partial(_advance, *options, copies[chain % len(copies)], start)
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
        stage(target.label, batches * settings.chains) as progress,
        ThreadPoolExecutor(workers) as pool,
    ):
        try:
            chains = list(pool.map(run, *zip(*map(begin, range(settings.chains)), strict=True)))
        finally:
            stopped.set()
    return jax.tree.map(lambda *parts: np.stack(parts), *chains)


def sample_briefly(
    target: Target,
    arrays: Any,
    draws: int,
    key: Array,
    warmup: int,
    watched: Callable[[Any], Any],
    devices: tuple = (),
) -> tuple[Any, list[str]]:
    """For a default fit: short chains, end to end, and a warning if they cannot be trusted.

    Chains that diverge, or do not mix in the `watched` part of their draws, run again for longer;
    those that diverge, with shorter steps too.
    """
    divergent = 0.0
    for thin in _THINNINGS:
        accept = 0.95 if divergent > _MOST_DIVERGENT else 0.8
        settings = Settings(
            _BRIEF_CHAINS, warmup, -(-draws // _BRIEF_CHAINS), accept, thin, devices
        )
        found, stats = sample(target, arrays, settings, key)
        rhat = mixing({"watched": watched(found)})["watched"]["rhat"]
        # A draw is marked if any of its transitions diverged.
        divergent = 1 - (1 - stats["diverging"].mean()) ** (1 / thin)
        found = jax.tree.map(lambda x: end_to_end(x)[:draws], found)
        is_stuck = draws >= _FEWEST_TO_JUDGE and rhat > _MOST_RHAT
        if not is_stuck and divergent <= max(_MOST_DIVERGENT, min(3 / draws, 0.5)):
            return found, []
    return found, [
        f"The sampler within this fit has not mixed (R-hat {rhat:.2f}, {divergent:.0%} "
        "divergent), so intervals depend on the seed; raise `draws`."
    ]
