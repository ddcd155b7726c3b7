"""The posterior of the scalar sites and the abilities, with the items integrated out.

A *position* holds a standard normal coordinate for each scalar site and then the abilities. The
kernels' *point* holds each site on the real line, and then the centred abilities, with padding.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jirt.data.sources import Sources
from jirt.inference.pairwise import passes
from jirt.inference.pairwise.blocks import make_blocks, rounded_up
from jirt.inference.pairwise.item import Guess
from jirt.likelihoods.comparisons import HELD
from jirt.models.pairwise.base import Arena
from jirt.models.pairwise.hyperpriors import SITES, to_line

SCALARS = len(SITES)
SCALE = SITES.index("ability_scale")

_LEAST_ROOM = 64


class Chart(NamedTuple):
    """What is static about the coordinates."""

    model: Arena
    learnt: tuple[str, ...]


def on_line(chart: Chart, position: Array) -> Array:
    """Each site on the real line, and then the abilities before they are centred. Elementwise."""
    model, ability = chart.model, position[SCALARS:]
    scalars = [
        to_line(x, model._link(x)(position[k]) if x in chart.learnt else HELD.get(x, 0.5))
        for k, x in enumerate(SITES)
    ]
    return jnp.append(
        jnp.array(scalars),
        model._link("ability")(ability) if "ability" in model._given else ability,
    )


def centred(line: Array) -> Array:
    return line.at[SCALARS:].add(-line[SCALARS:].mean())


def log_prior(position: Any, line: Any) -> Any:
    """Up to a constant. It serves NumPy too."""
    ability = position[SCALARS:]
    squares = (position[:SCALARS] ** 2).sum() + (ability**2).sum() * np.e ** (-2 * line[SCALE])
    return -squares / 2 - len(ability) * line[SCALE]


@partial(jax.jit, static_argnames="chart")
def _line_and_slopes(chart: Chart, position: Array) -> tuple[Array, Array]:
    return jax.jvp(partial(on_line, chart), (position,), (jnp.ones_like(position),))


class Marginal:
    """Sums the tiles' passes, in float64, and adds the priors."""

    def __init__(self, model: Arena, sources: Sources) -> None:
        self.chart, self.blocks = Chart(model, model._learnt(sources)), make_blocks(model, sources)
        self.size = SCALARS + sources.shape[0]
        self.room = SCALARS + int(rounded_up(max(sources.shape[0], _LEAST_ROOM)))
        self.passes = 0

    def padded(self, vector: np.ndarray) -> np.ndarray:
        return np.pad(vector, [(0, 0)] * (vector.ndim - 1) + [(0, self.room - self.size)])

    def line(self, position: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`on_line`, and its derivative."""
        found = _line_and_slopes(self.chart, self.padded(position))
        line, slopes = (np.asarray(x, float)[: self.size] for x in found)
        return line, slopes

    def point(self, line: np.ndarray) -> Array:
        return jax.device_put(self.padded(_centre(line)))

    def _sum(self, vectors: Sequence[Array]) -> np.ndarray:
        return np.sum(jax.device_get(vectors), 0, float)[: self.size]

    def _each(self, kernel: Callable, line: np.ndarray, guesses: list[Guess]) -> Iterator[tuple]:
        self.passes += 1
        point = self.point(line)
        return zip(
            *(kernel(*x, point) for x in zip(self.blocks, guesses, strict=True)), strict=True
        )

    def survey(self, position: np.ndarray, guesses: list[Guess]) -> tuple[float, np.ndarray]:
        """The variational bound and its gradient.

        The abilities' posterior widens with their scale, so its entropy cancels the prior's norm.
        """
        line, slopes = self.line(position)
        values, gradients = self._each(passes.survey, line, guesses)
        gradient = _centre(self._sum(gradients))
        ability, precision = position[SCALARS:], np.exp(-2 * line[SCALE])
        gradient[SCALE] += precision * ability @ ability
        gradient = slopes * gradient - np.append(position[:SCALARS], precision * ability)
        value = sum(np.asarray(x).sum(dtype=float) for x in values) + len(ability) * line[SCALE]
        return float(value + log_prior(position, line)), gradient

    def better_guesses(self, position: np.ndarray, guesses: list[Guess]) -> list[Guess]:
        line, slopes = self.line(position)
        better, known = self._each(passes.update, line, guesses)
        precision = slopes[SCALARS:] ** -2 + np.exp(2 * line[SCALE]) * self._sum(known)[SCALARS:]
        blur = (1 - 1 / (self.size - SCALARS)) / precision  # Centring takes one away.
        # One LAPACK call at a time: two at once can deadlock a CPU with few cores.
        return [
            (jax.block_until_ready(passes.align(block, x)) if block.kind.repeated else x)._replace(
                blur=jax.device_put(blur[np.asarray(block.seats)])
            )
            for block, x in zip(self.blocks, better, strict=True)
        ]

    def curvature(
        self, position: np.ndarray, guesses: list[Guess]
    ) -> tuple[np.ndarray, list[passes.Posture]]:
        """Minus the Hessian of the bound; and the items' posteriors."""
        self.passes += 1
        line, slopes = self.line(position)
        point, total, postures = self.point(line), jnp.zeros((self.room, self.room)), []
        for block, guess in zip(self.blocks, guesses, strict=True):
            total, posture = passes.add_hessian(block, guess, point, total)
            postures.append(posture)
        matrix = np.asarray(total, float)[: self.size, : self.size]
        matrix = -_centre(_centre(matrix).T) * np.outer(slopes, slopes)
        ability, precision = position[SCALARS:], np.exp(-2 * line[SCALE])
        matrix[np.diag_indices(self.size)] += np.where(np.arange(self.size) < SCALARS, 1, precision)
        matrix[SCALE, SCALE] += 2 * precision * ability @ ability * slopes[SCALE] ** 2
        matrix[SCALE, SCALARS:] -= 4 * precision * ability * slopes[SCALE]  # for both triangles
        # Where a prior is bounded, the line bends away from the bound.
        change = np.log(self.line(position + 0.1)[1] + 1e-30) - np.log(slopes + 1e-30)
        matrix[range(SCALARS), range(SCALARS)] += np.maximum(-10 * change * position, 0)[:SCALARS]
        return (matrix + matrix.T) / 2, postures

    def with_free_variances(self, position: np.ndarray, matrix: np.ndarray) -> np.ndarray:
        """`curvature` holds the abilities' variances at a share of their scale's square.

        Where the data settle them they do not follow the scale, which is that much less certain.
        """
        line, slopes = self.line(position)
        settled = 1 - np.exp(-2 * line[SCALE]) / matrix.diagonal()[SCALARS:]
        freed, count = matrix.copy(), self.size - SCALARS
        freed[SCALE, SCALE] -= 2 * (count - 1) * (settled.clip(0) ** 2).mean() * slopes[SCALE] ** 2
        return freed


def _centre(array: np.ndarray) -> np.ndarray:
    """Take the subjects' mean from the subjects' part of the last axis."""
    array = array.copy()
    array[..., SCALARS:] -= array[..., SCALARS:].mean(-1, keepdims=True)
    return array
