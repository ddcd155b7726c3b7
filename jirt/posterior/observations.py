"""The observed units of one source, with what a fit says of each: all that a model check sees."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from jirt.arrays import Array, jit, random, to_host, trees, xp
from jirt.arrays.backend import JAX, NUMPY, Backend, in_jax, narrowed, using
from jirt.arrays.random import Key
from jirt.arrays.threads import in_threads
from jirt.models.blocking import tile_cells
from jirt.support.errors import DataError
from jirt.support.progress import tracked

Draws = dict[str, np.ndarray]  # with the draw first
Bins = tuple[np.ndarray, np.ndarray]  # the lower and upper recorded scores, by metric and unit

UNITS = ("cell", "item")

_BATCH = 8  # draws that are replicated together
_MOST_IN_NUMPY = 10**9  # cells times draws: on more, compiling pays off


def thinned(available: int, wanted: int) -> np.ndarray:
    """Positions spread over all the draws, with no mirrored pair where there are enough.

    The second half of Laplace's draws mirrors the first, so an even stride would pick pairs.
    """
    steps, pairs = np.arange(wanted), available // 2
    if wanted > pairs:
        return steps * available // wanted
    return steps * pairs // wanted + steps % 2 * (available - pairs)


def log_mean_exp(values: np.ndarray) -> np.ndarray:
    """Along the last axis; several times quicker than SciPy's `logsumexp`."""
    top = values.max(-1, keepdims=True)
    return top[..., 0] + np.log(np.exp(values - top).mean(-1).astype(float))


def add_by(table: np.ndarray, rows: np.ndarray, values: np.ndarray) -> None:
    """As ``np.add.at(table, rows, values)``, and much quicker."""
    from scipy import sparse

    present, row = np.unique(rows, return_inverse=True)
    adder = sparse.csr_array((np.ones(len(row), values.dtype), (row, np.arange(len(row)))))
    table[present] += adder @ values


def backend_for(evaluations: float, runs_in_numpy: bool = True) -> Backend:
    """For an analysis that evaluates so many cells times draws."""
    return NUMPY if runs_in_numpy and evaluations < _MOST_IN_NUMPY else JAX


def on_cells(function: Any = None, *, static: Any = ()) -> Any:
    """Mark a kernel of an analysis. In NumPy too, it takes its floats as JAX would."""
    if function is None:
        return partial(on_cells, static=static)
    compiled = jit(function, static=static)
    return lambda *x: compiled(*(x if in_jax() else trees.map(narrowed, x)))


def in_chunks(
    kernel: Callable[[np.ndarray], Any],
    count: int,
    depth: int,
    label: str = "Predicting",
    runs_in_numpy: bool = True,
    may_compile: bool = True,
) -> Iterator[tuple[slice, Any]]:
    """Apply `kernel` to runs of positions, each of which takes `depth` numbers.

    Its arrays have the position second to last. In JAX every run has one length, so that one shape
    is compiled for all tables.
    """
    with using(chosen := backend_for(may_compile * count * depth, runs_in_numpy)):
        width = int(np.clip(tile_cells() // depth, 1, tile_cells() // 8))

    def run(start: int) -> tuple[slice, Any]:
        size = min(width, count - start)
        found = to_host(
            kernel(np.minimum(start + np.arange(width if in_jax() else size), count - 1))
        )
        return slice(start, start + size), trees.map(lambda x: x[..., :size, :], found)

    starts = range(0, count, width)
    with using(chosen):
        walk = in_threads(run, starts)
    return tracked(label, walk, len(starts)) if label else walk


class Chunk(Protocol):
    """Some units with their parameters, as a pytree. Results are by unit and draw."""

    def log_likelihood(self, scores: Any) -> tuple[Array, Array]:
        """Two terms, of which the second is the same in every draw."""

    def moments(self) -> tuple[Array, Array]:
        """The mean and the variance of the total, first by metric."""

    def sample(self, key: Key, whole: Key) -> Array:
        """New totals. The second key is the same for every chunk of a table."""


@on_cells
def _log_likelihood(chunk: Chunk, scores: Any) -> tuple[Array, Array]:
    return chunk.log_likelihood(scores)


@on_cells
def _moments(chunk: Chunk) -> Array:
    mean, variance = chunk.moments()
    return xp.stack([mean.mean(2), variance.mean(2), mean.var(2)])[..., None]


@on_cells(static="moments")
def _replicate(chunk: Chunk, key: Key, whole: Key, moments: bool) -> list[Array]:
    return xp.broadcast_arrays(chunk.sample(key, whole), *(chunk.moments() if moments else ()))


class Outcomes(NamedTuple):
    """A row for each observed pair of a subject and an item, as positions; -1 is no item."""

    subject: np.ndarray
    item: np.ndarray
    count: np.ndarray  # type: ignore[assignment]
    observed: np.ndarray  # a mean over the count, as is the next
    expected: np.ndarray
    variance: np.ndarray  # of their difference

    @property
    def residual(self) -> np.ndarray:
        return (self.observed - self.expected) / np.sqrt(np.maximum(self.variance, 1e-12))


@dataclass(frozen=True, eq=False)
class Observations(ABC):
    """A unit is a cell with all its trials and metrics, a reward, or a vote.

    Totals are in merit, so that higher is better. Log-likelihoods are of the recorded scores.
    """

    units: dict[str, np.ndarray]  # with the unit last
    predictor: Any  # the draws, with `count`, `depth`, `runs_in_numpy` and `with_draws`

    noun: ClassVar[str]

    @property
    def subject(self) -> np.ndarray:
        """A position among all the fit's; that of the first seat, in a vote."""
        return self.units["subject"]

    @property
    def item(self) -> np.ndarray:
        """The same, and -1 for a vote without a prompt."""
        return self.units["item"]

    @property
    def size(self) -> int:
        return len(self.item)

    @property
    def totals(self) -> np.ndarray:
        """By metric and unit, as is the next."""
        return self.units["totals"]

    @property
    def trials(self) -> np.ndarray:
        return np.ones(self.totals.shape, np.uint8)

    @property
    def counted(self) -> bool:
        """Whether the totals are numbers of right answers."""
        return False

    @property
    def bounded(self) -> bool:
        """Whether merit lies from 0 to 1."""
        return False

    def recorded(self, means: np.ndarray) -> np.ndarray:
        """From mean merits, by metric and unit, to the data's own scale."""
        return means

    def take(self, which: np.ndarray) -> Self:
        return replace(self, units={name: x[..., which] for name, x in self.units.items()})

    def with_draws(self, at: np.ndarray) -> Self:
        return replace(self, predictor=self.predictor.with_draws(at))

    def coarsened(self, bins: Bins | None) -> Self:
        """With each outcome known only as finely as a rival model tells it, or else itself."""
        return self

    def jointly(self) -> Self:
        """With log-likelihoods that add up to an item's, and replicates of whole items."""
        return self

    @abstractmethod
    def _chunk(self, at: np.ndarray) -> Chunk: ...

    def _scores(self, at: np.ndarray) -> Any:
        """What `Chunk.log_likelihood` takes."""
        return self.totals[0, at, None]

    def _map(
        self, kernel: Callable, label: str, may_compile: bool = True
    ) -> Iterator[tuple[slice, Any]]:
        depth = self.predictor.depth
        return in_chunks(kernel, self.size, depth, label, self.predictor.runs_in_numpy, may_compile)

    def log_likelihood(self, label: str = "") -> Iterator[tuple[slice, np.ndarray]]:
        """A few units at a time, as units by draws."""
        walk = self._map(lambda at: _log_likelihood(self._chunk(at), self._scores(at)), label)
        return ((place, density + constant) for place, (density, constant) in walk)

    def add_log_likelihood(self, by_item: np.ndarray) -> None:
        """Add it to a table of all the items by draws."""
        self.check_items("leaving out an item")
        for place, values in self.jointly().log_likelihood("Computing the log-likelihood"):
            add_by(by_item, self.item[place], values)

    def check(self) -> None:  # noqa: B027
        """Refuse a score that the model cannot give."""

    def check_items(self, what: str) -> None:
        if (self.item < 0).any():
            raise DataError(
                f"{what} needs the prompts, and the votes have no prompt ids; name their column "
                "with `item=`."
            )

    def moments(self) -> np.ndarray:
        """Of the totals: the mean, the variance given the parameters, and that of the mean."""
        walk = self._map(lambda at: _moments(self._chunk(at)), "Predicting")
        return np.concatenate([x[..., 0] for _, x in walk], -1, dtype=float)

    def replicate(self, key: Key, moments: bool = False) -> Iterator[tuple[slice, list]]:
        """New totals, and if asked their mean and variance; each by metric, unit and draw."""

        def drawn(at: np.ndarray) -> list[Array]:
            keys = map(random.for_backend, (random.fold_in(key, at[0]), key))
            return _replicate(self._chunk(at), *keys, moments)

        return self._map(drawn, "", may_compile=False)  # NumPy draws sooner than JAX.

    def batches(self, draws: np.ndarray, seed: int, label: str) -> Iterator[tuple[int, Self, Key]]:
        """The draws a few at a time: how many count, the view with only those, and a key."""
        starts = range(0, len(draws), _BATCH)
        for start in tracked(label, starts, len(starts)):
            own = draws[start : start + _BATCH]
            few = self.with_draws(np.resize(own, _BATCH))
            yield len(own), few, random.fold_in(random.key(seed), start)

    def replicates(self, draws: np.ndarray, seed: int, label: str) -> Iterator[np.ndarray]:
        """New totals by metric and unit, from each of these draws in turn."""
        for count, few, key in self.jointly().batches(draws, seed, label):
            totals = np.concatenate([x[0] for _, x in few.replicate(key)], 1)
            yield from np.moveaxis(totals, 2, 0)[:count]

    def outcomes(self) -> Outcomes:
        """Of the first metric."""
        (mean, noise, spread), trials = self.moments()[:, 0], self.trials[0].astype(int)
        # A single trial from an uncertain chance p has the variance of one from the mean of p.
        variance = noise * (1 + self.counted * spread / (mean * (trials - mean) - spread + 1e-12))
        means = self.totals[0] / trials, mean / trials
        return Outcomes(self.subject, self.item, trials, *means, variance / trials**2)
