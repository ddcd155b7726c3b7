"""Each cell's likelihood in each draw, a few cells at a time."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jirt.data.cells import Cells
from jirt.likelihoods.binomial import Binomial, Counts
from jirt.models.blocking import tile_cells
from jirt.models.curves import log_odds
from jirt.models.variables import DIMS
from jirt.support.progress import stage

UNITS = ("cell", "item")


class CellList(NamedTuple):
    """Observed cells, one entry each. Subjects and items are positions."""

    subject: np.ndarray
    item: np.ndarray
    successes: np.ndarray
    trials: np.ndarray

    @classmethod
    def of(cls, cells: Cells) -> Self:
        """Every observed cell, item by item."""
        item, subject, successes, trials = cells.entries()
        return cls(subject, item, successes, trials)

    @property
    def size(self) -> int:
        return len(self.item)

    def take(self, which: np.ndarray) -> Self:
        return type(self)(*(x[which] for x in self))


class Chunk(NamedTuple):
    """Some of a `CellList`, as cells by draws."""

    place: slice
    log_likelihood: np.ndarray
    mean: np.ndarray


def _one_log_odds(values: dict[str, Array]) -> Array:
    return log_odds({name: x[None] for name, x in values.items()})[0, 0]


@partial(jax.jit, static_argnames="family")
def _evaluate(
    family: Binomial, by_unit: dict[str, Array], correlation: Array | None, cells: CellList
) -> tuple[Array, Array, Array]:
    picked = {name: x[getattr(cells, DIMS[name][0])] for name, x in by_unit.items()}
    logit = jax.vmap(jax.vmap(_one_log_odds))(picked)
    successes, trials = (jnp.asarray(x, float)[:, None] for x in (cells.successes, cells.trials))
    counts = Counts(successes, trials, correlation)
    # The constant stays apart: fused into the sum, it would be recomputed for every draw.
    return family.log_density(counts, logit), family.log_constant(counts), family.mean(logit)


def chunks(
    family: Binomial, draws: Mapping[str, np.ndarray], cells: CellList, label: str
) -> Iterator[Chunk]:
    """Walk through `cells`, given parameters with the draw first."""
    by_unit = jax.device_put({name: x.swapaxes(0, 1) for name, x in draws.items() if name in DIMS})
    correlation = draws["repeat_correlation"][None] if "repeat_correlation" in draws else None
    width = max(1, tile_cells() // len(draws["ability"]))
    starts = range(0, cells.size, width)
    with stage(label, len(starts)) as advance:
        for start in starts:
            # The last chunk is padded, so that one shape is compiled.
            padded = cells.take(np.minimum(start + np.arange(width), cells.size - 1))
            count = min(width, cells.size - start)
            density, constant, mean = (
                np.asarray(x)[:count] for x in _evaluate(family, by_unit, correlation, padded)
            )
            yield Chunk(slice(start, start + count), density + constant, mean)
            advance()


def log_likelihood(
    family: Binomial, draws: Mapping[str, np.ndarray], cells: CellList, by: str
) -> np.ndarray:
    """Cells by draws; or items by draws, for the items in `cells` in the order of position."""
    items, row = np.unique(cells.item, return_inverse=True)
    ability = draws["ability"]
    rows, dtype = (cells.size, ability.dtype) if by == "cell" else (len(items), np.dtype(float))
    table = np.zeros((rows, len(ability)), dtype)
    for place, values, _ in chunks(family, draws, cells, "Computing the log-likelihood"):
        if by == "cell":
            table[place] = values
            continue
        cuts = np.flatnonzero(np.diff(row[place])) + 1
        for item, run in zip(row[place][[0, *cuts]], np.split(values, cuts), strict=True):
            table[item] += run.sum(0)
    return table


def log_mean_exp(values: np.ndarray) -> np.ndarray:
    """Along the last axis."""
    top = values.max(-1, keepdims=True)
    return top[..., 0] + np.log(np.exp(values - top).mean(-1).astype(float))
