"""Underdamped Langevin dynamics, for a default fit that no Gaussian serves.

Each step is one of the BAOAB integrator (Leimkuhler and Matthews, 2013), whose positions are exact
for a Gaussian. Only a diverging transition is rejected, so the step need not shrink as items are
added, and the momentum carries on through the slow directions. That takes a tenth of NUTS's work.
A small target may instead be *adjusted*, by Metropolis's rule on the same error.

The chains are the first axis of every array, so that NumPy takes many at the price of one.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jirt.arrays import Array, Float, kernel, loops, random, to_host, xp
from jirt.arrays.backend import float_type, to_device
from jirt.arrays.random import Key
from jirt.arrays.threads import in_threads
from jirt.inference.sampling.nuts import Settings
from jirt.support.progress import stage

_STEP, _FRICTION = 0.35, 0.15  # in SDs of the whitened coordinates; and its inverse
_ACCEPTANCE = 0.75  # of an adjusted target
_HALVINGS = 8
_BATCH = 20  # transitions between two looks at the progress bar


class Target(NamedTuple):
    """A density, in nearly white coordinates. Its arrays are one tree, which has a `size`."""

    potential: Callable[..., Array]  # of the static arguments, the arrays and each chain's position
    gradient: Callable[..., Array]
    steps: int  # in a transition
    label: str = "Sampling"
    static: tuple[Any, ...] = ()
    is_adjusted: bool = False


class State(NamedTuple):
    position: Array
    momentum: Array
    gradient: Array
    energy: Array  # the potential; infinite at first


def refreshed(momentum: Array, noise: Array, kept: Any) -> Array:
    """The Ornstein-Uhlenbeck part of a step, which keeps this share of the momentum."""
    return kept * momentum + (1 - kept**2) ** 0.5 * noise


@kernel(static="target", one_core=True)
def _trajectory(
    target: Target, arrays: Any, state: State, size: Float[Array, "chain 1"], noise: Array
) -> tuple[State, Array]:
    """Its end, and its error in energy: the work that is done on it, apart from the friction's."""

    def step(now: tuple, noise: Array) -> tuple[tuple, None]:
        position, momentum, gradient, work = now
        before = momentum - size / 2 * gradient
        after = refreshed(before, noise, xp.exp(-_FRICTION * size))
        position = position + size / 2 * (before + after)
        gradient = target.gradient(*target.static, arrays, position)
        end = after - size / 2 * gradient
        kinetic = (before**2 - momentum**2 + end**2 - after**2).sum(1) / 2
        return (position, end, gradient, work + kinetic), None

    *end, work = loops.scan(step, (*state[:3], xp.zeros(len(size))), noise)[0]
    energy = target.potential(*target.static, arrays, end[0])
    return State(*end, energy), energy - state.energy + work  # type: ignore[call-arg]


class _Chains:
    """Some chains that move together. Each has its own noise, however they are grouped."""

    def __init__(self, target: Target, arrays: Any, settings: Settings, keys: list[Key]) -> None:
        self.target, self.arrays, self.warmup = target, arrays, settings.warmup
        self.streams, self.length = list(map(random.generator, keys)), arrays.size()
        self.longest = _STEP * ((1 - settings.target_accept) / 0.2) ** 0.25
        self.size, self.taken = np.full(len(keys), self.longest), 0
        noise = self._noise()
        highest = self._at_rest(0 * noise[0], noise).energy + 10 + self.length
        self.state = self._at_rest(noise[0], noise)
        # A start far above a Gaussian's energy would throw its chain out into the tails.
        for _ in range(_HALVINGS):
            if (is_low := self.state.energy < highest).all():
                break
            self.state = self._at_rest(self.state.position / 2 ** ~is_low[:, None], noise)

    def _at_rest(self, position: np.ndarray, noise: np.ndarray) -> State:
        """With its gradient and its energy, which a move of no length finds."""
        position = position.astype(noise.dtype)
        still = State(position, 0 * position, 0 * position, np.zeros(len(position), noise.dtype))
        return self._move(still, 0 * self.size, noise)[0]

    def _noise(self) -> np.ndarray:
        shape, kind = (self.target.steps, self.length), float_type()
        return np.stack([x.standard_normal(shape, kind) for x in self.streams], 1)

    def _move(self, state: State, size: np.ndarray, noise: np.ndarray) -> tuple[State, np.ndarray]:
        return to_host(_trajectory(self.target, self.arrays, state, size[:, None], noise))

    def advance(self) -> tuple[np.ndarray, np.ndarray]:
        """Make one transition. Return the positions, and which chains diverged."""
        state, self.taken = self.state, self.taken + 1
        end, error = self._move(state, self.size, self._noise())
        if self.target.is_adjusted:
            chance = np.nan_to_num(np.exp(np.minimum(-error, 0)))
            stays = np.array([x.random() for x in self.streams]) >= chance
            diverging = ~np.isfinite(np.where(stays, state.energy, end.energy))
            if self.taken <= self.warmup:
                self.size *= np.exp((chance.mean() - _ACCEPTANCE) * 2 / (1 + self.taken) ** 0.5)
        else:  # The error of a sound trajectory grows with the root of the dimension.
            stays = diverging = ~(np.abs(error) < 10 + self.length**0.5 / 4)
            self.size = np.where(
                stays, 0.8 * self.size, np.minimum(1.002 * self.size, self.longest)
            )
        # A chain that stays turns back.
        back = state._replace(momentum=-state.momentum)
        self.state = State(*(np.where(stays, x.T, y.T).T for x, y in zip(back, end, strict=True)))
        return self.state.position, diverging


def sample(
    target: Target, arrays: Any, key: Key, groups: int, settings: Settings
) -> tuple[Float[np.ndarray, "chain draw position"], dict[str, np.ndarray]]:
    """Start each chain from its own Gaussian draw. Each group of chains has a thread."""
    thin, arrays = settings.thin or 1, to_device(arrays)
    keys = [random.fold_in(key, chain) for chain in range(settings.chains)]
    height, transitions = -(-len(keys) // groups), settings.warmup + settings.draws * thin
    positions = np.empty((len(keys), settings.draws, arrays.size()), float_type())
    diverged = np.zeros(positions.shape[:2], bool)
    with stage(target.label, -(-transitions // _BATCH)) as progress:
        parts = [slice(x, x + height) for x in range(0, len(keys), height)]
        chains = [_Chains(target, arrays, settings, keys[x]) for x in parts]

        def run(task: tuple[int, int]) -> None:
            group, first = task
            for turn in range(first, min(first + _BATCH, transitions)):
                position, diverging = chains[group].advance()
                if (draw := (turn - settings.warmup) // thin) >= 0:
                    positions[parts[group], draw] = position
                    diverged[parts[group], draw] |= diverging

        for first in range(0, transitions, _BATCH):
            list(in_threads(run, [(group, first) for group in range(len(parts))]))
            progress()
    return positions, {"diverging": diverged}
