"""The posterior of the scalar sites and the abilities, with the items integrated out.

A *position* holds a standard normal coordinate for each scalar site and then the abilities. Its
*raw* form has each site unconstrained. The kernels' *point* is that, centred and padded.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from jirt.arrays import Array, jit, to_host, xp
from jirt.arrays.backend import jax, to_device
from jirt.arrays.derivatives import jvp
from jirt.data.sources import Sources
from jirt.inference.pairwise import promptless
from jirt.inference.pairwise.blocks import Block, make_blocks
from jirt.inference.pairwise.item import Message, NodeWeights, flat_message
from jirt.likelihoods.comparisons import HELD
from jirt.models.blocking import rounded_up
from jirt.models.cohorts import COHORT_SD
from jirt.models.pairwise.base import PairwiseModel
from jirt.models.pairwise.hyperpriors import SITES, unconstrain

SCALARS = len(SITES)
SCALE = SITES.index("ability_scale")

_LEAST_PADDED = 64


class Spec(NamedTuple):
    """What is static about the coordinates."""

    model: PairwiseModel
    learnt: tuple[str, ...]


def to_raw(spec: Spec, position: Array) -> Array:
    """Each site unconstrained, and then the abilities before they are centred. Elementwise."""
    model, ability = spec.model, position[..., SCALARS:]
    scalars = [
        unconstrain(
            x,
            model._link(x)(position[..., k])
            if x in spec.learnt
            else xp.full_like(position[..., k], HELD.get(x, 0.5)),
        )
        for k, x in enumerate(SITES)
    ]
    if "ability" in model._given:
        ability = model._link("ability")(ability)
    return xp.concatenate([xp.stack(scalars, -1), ability], -1)


def centred(raw: Any) -> Any:
    """Take the subjects' mean from the subjects' part of the last axis."""
    return raw - (np.arange(raw.shape[-1]) >= SCALARS) * raw[..., SCALARS:].mean(-1, keepdims=True)


def log_prior(position: Any, raw: Any, axes: Any) -> Any:
    """Up to a constant. It serves NumPy too. The `axes` are `Marginal`'s."""
    ability = position[SCALARS:]
    squares = (ability**2).sum() - ((ability[:, None] * axes).sum(0) ** 2).sum()
    squares = (position[:SCALARS] ** 2).sum() + squares * np.e ** (-2 * raw[SCALE])
    return -squares / 2 - len(ability) * raw[SCALE]


@jit(static="spec")
def _with_jacobian(spec: Spec, position: Array) -> tuple[Array, Array]:
    return jvp(partial(to_raw, spec), position)


def kernels_for(block: Block) -> Any:
    """The module whose kernels read this block. Votes without prompts need no JAX."""
    return promptless if promptless.applies(block) else import_module(f"{__package__}.quadrature")


class Marginal:
    """Sums the tiles' passes, in float64, and adds the priors."""

    def __init__(self, model: PairwiseModel, sources: Sources) -> None:
        self.spec, self.blocks = Spec(model, model._learnt(sources)), make_blocks(model, sources)
        self.size = SCALARS + sources.shape[0]
        self.length = SCALARS + int(rounded_up(max(sources.shape[0], _LEAST_PADDED)))
        self.passes = 0
        # With the cohorts' effects integrated out, abilities have the precision I - axes axes'.
        effects = COHORT_SD * model._cohorts(sources)[0]
        self.axes = effects / np.sqrt(1 + (effects**2).sum(0))

    def _prior_gradient(self, position: np.ndarray, raw: np.ndarray) -> np.ndarray:
        """The abilities' prior precision times them."""
        ability = position[SCALARS:]
        return np.exp(-2 * raw[SCALE]) * (ability - self.axes @ (ability @ self.axes))

    def padded(self, vector: np.ndarray) -> np.ndarray:
        return np.pad(vector, [(0, 0)] * (vector.ndim - 1) + [(0, self.length - self.size)])

    def raw(self, position: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`to_raw`, and its derivative."""
        found = _with_jacobian(self.spec, self.padded(position))
        raw, jacobian = (np.asarray(x, float)[: self.size] for x in found)
        return raw, jacobian

    def point(self, raw: np.ndarray) -> Array:
        return to_device(self.padded(centred(raw)))

    def _sum(self, vectors: Sequence[Array]) -> np.ndarray:
        return np.sum(to_host(vectors), 0, float)[: self.size]

    def _each(self, name: str, raw: np.ndarray, messages: list[Message]) -> Iterator[tuple]:
        self.passes += 1
        point = self.point(raw)
        return zip(
            *(
                getattr(kernels_for(x), name)(x, y, point)
                for x, y in zip(self.blocks, messages, strict=True)
            ),
            strict=True,
        )

    def value_and_grad(
        self, position: np.ndarray, messages: list[Message]
    ) -> tuple[float, np.ndarray]:
        """The variational bound and its gradient.

        The abilities' posterior widens with their scale, so its entropy cancels the prior's norm.
        """
        raw, jacobian = self.raw(position)
        values, gradients = self._each("value_and_grad", raw, messages)
        gradient = centred(self._sum(gradients))
        ability, of_prior = position[SCALARS:], self._prior_gradient(position, raw)
        gradient[SCALE] += of_prior @ ability
        gradient = jacobian * gradient - np.append(position[:SCALARS], of_prior)
        value = sum(np.asarray(x).sum(dtype=float) for x in values) + len(ability) * raw[SCALE]
        return float(value + log_prior(position, raw, self.axes)), gradient

    def _diagonalised(self, messages: Sequence[Message]) -> list[Message]:
        """One at a time: two LAPACK calls at once can deadlock a small CPU."""
        return [
            jax().block_until_ready(kernels_for(block).diagonalise(block, x))
            if block.spec.repeated
            else x
            for block, x in zip(self.blocks, messages, strict=True)
        ]

    def flat_messages(self) -> list[Message]:
        return self._diagonalised(list(map(flat_message, self.blocks)))

    def update_messages(self, position: np.ndarray, messages: list, times: int) -> list[Message]:
        raw, jacobian = self.raw(position)
        for _ in range(times if self.spec.model._has_items else 1):
            better, fisher = self._each("update", raw, messages)
            precision = (
                jacobian[SCALARS:] ** -2 + np.exp(2 * raw[SCALE]) * self._sum(fisher)[SCALARS:]
            )
            variance, messages = (1 - 1 / len(precision)) / precision, []  # less one, for centring
            for block, x in zip(self.blocks, self._diagonalised(better), strict=True):
                own = variance[np.asarray(block.subjects)]
                messages.append(x._replace(variance=to_device(own)))
        return messages

    def curvature(
        self, position: np.ndarray, messages: list[Message]
    ) -> tuple[np.ndarray, list[NodeWeights]]:
        """Minus the Hessian of the bound; and the items' posteriors."""
        self.passes += 1
        raw, jacobian = self.raw(position)
        point, total, posteriors = (self.point(raw), xp.zeros((self.length, self.length)), [])
        for block, message in zip(self.blocks, messages, strict=True):
            total, posterior = kernels_for(block).add_hessian(block, message, point, total)
            posteriors.append(posterior)
        matrix = np.asarray(total, float)[: self.size, : self.size]
        matrix = -centred(centred(matrix).T) * np.outer(jacobian, jacobian)
        of_prior, precision = self._prior_gradient(position, raw), np.exp(-2 * raw[SCALE])
        matrix[np.diag_indices(self.size)] += np.where(np.arange(self.size) < SCALARS, 1, precision)
        matrix[SCALARS:, SCALARS:] -= precision * self.axes @ self.axes.T
        matrix[SCALE, SCALE] += 2 * of_prior @ position[SCALARS:] * jacobian[SCALE] ** 2
        matrix[SCALE, SCALARS:] -= 4 * of_prior * jacobian[SCALE]  # for both triangles
        # Where a prior is bounded, the map from the position adds curvature near the bound.
        change = np.log(self.raw(position + 0.1)[1] + 1e-30) - np.log(jacobian + 1e-30)
        matrix[range(SCALARS), range(SCALARS)] += np.maximum(-10 * change * position, 0)[:SCALARS]
        return (matrix + matrix.T) / 2, posteriors

    def with_free_variances(self, position: np.ndarray, matrix: np.ndarray) -> np.ndarray:
        """`curvature` holds the abilities' variances at a share of their scale's square.

        Where the data settle them they do not follow the scale, which is that much less certain.
        """
        raw, jacobian = self.raw(position)
        settled = 1 - np.exp(-2 * raw[SCALE]) / matrix.diagonal()[SCALARS:]
        freed, count = matrix.copy(), self.size - SCALARS
        freed[SCALE, SCALE] -= (
            2 * (count - 1) * (settled.clip(0) ** 2).mean() * jacobian[SCALE] ** 2
        )
        return freed
