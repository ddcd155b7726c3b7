"""Gaussians, and the algebra of stacks of small matrices."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

_TINY = 5
# An accelerator would otherwise round the factors to about three digits.
dot = partial(jnp.matmul, precision=lax.Precision.HIGHEST)


class Gaussian(NamedTuple):
    """One Gaussian, or one for each unit."""

    mean: Float[Array, "*unit axis"]
    cov: Float[Array, "*unit axis axis"]


class GradientAndCurvature(NamedTuple):
    """A log-likelihood's gradient and minus its Hessian, in each unit's coordinates."""

    gradient: Float[Array, "unit axis"]
    curvature: Float[Array, "unit axis axis"]

    @classmethod
    def zeros(cls, *shape: int) -> "GradientAndCurvature":
        return cls(jnp.zeros(shape), jnp.zeros((*shape, shape[-1])))


def flat(matrices: Array) -> Array:
    return matrices.reshape(*matrices.shape[:-2], matrices.shape[-2] * matrices.shape[-1])


def diagonal(matrices: Array) -> Array:
    return flat(matrices)[..., :: matrices.shape[-1] + 1]


def outer(vector: Float[Array, "*unit axis"]) -> Float[Array, "*unit axis axis"]:
    return vector[..., :, None] * vector[..., None, :]


def product(left: Array, right: Array) -> Array:
    """Multiply stacks of tiny matrices elementwise, which fuses where a matrix product cannot."""
    rank = max(left.ndim, right.ndim)
    left, right = (x.reshape((1,) * (rank - x.ndim) + x.shape) for x in (left, right))
    if left.shape[-1] > _TINY:
        return dot(left, right)
    terms = [left[..., :, k, None] * right[..., None, k, :] for k in range(left.shape[-1])]
    return sum(terms[1:], terms[0])


def apply(matrix: Array, vector: Array) -> Array:
    return product(matrix, vector[..., None])[..., 0]


def inverse(matrix: Float[Array, "*unit axis axis"]) -> Float[Array, "*unit axis axis"]:
    """Invert a stack of matrices that need no pivoting, in closed form where there is one."""
    size = matrix.shape[-1]
    if size == 1:
        return 1 / matrix
    if size == 2:
        a, b, c, d = (matrix[..., row, column] for row in (0, 1) for column in (0, 1))
        adjugate = jnp.stack([d, -b, -c, a], axis=-1).reshape(matrix.shape)
        return adjugate / (a * d - b * c)[..., None, None]
    if matrix.ndim == 2:
        return jnp.linalg.inv(matrix)

    def pivot(k: Array, table: Array) -> Array:
        here = (jnp.arange(size) == k)[:, None]
        column = jnp.where(here, -1, table[:, k]) / table[k, k][None]
        cleared = jnp.where(here[:, None] | here[None], 0, table)
        return cleared - column[:, None] * jnp.where(here, -1, table[k])[None]

    return -_eliminate(pivot, matrix)


def _eliminate(step: Callable[[Array, Array], Array], matrices: Array) -> Array:
    """Apply `step` at each pivot, with the stack as the last axis.

    LAPACK is slower on so many small matrices, and two of its batched calls at once can deadlock
    a CPU with few cores.
    """
    table = jnp.moveaxis(matrices.reshape(-1, *matrices.shape[-2:]), 0, -1)
    unroll = len(table) <= _TINY and table.shape[-1] == 1  # A loop would cost more than its body.
    table = lax.fori_loop(0, len(table), step, table, unroll=unroll)
    return jnp.moveaxis(table, -1, 0).reshape(matrices.shape)


def inverse_root(matrix: Float[Array, "*unit axis axis"]) -> Float[Array, "*unit axis axis"]:
    """The lower triangle W for which W' W is each matrix's inverse; NaN if that is indefinite."""
    index = jnp.arange(matrix.shape[-1])[:, None]

    # The columns already eliminated hold W in the making.
    def pivot(k: Array, table: Array) -> Array:
        scale = lax.rsqrt(table[k, k])[None]
        row = jnp.where(index == k, 1, table[k]) * scale
        below = jnp.where(index > k, table[:, k], 0) * scale
        rest = jnp.where((index == k)[None], 0, table) - below[:, None] * row[None]
        return jnp.where((index == k)[:, None], row[None], rest)

    return jnp.tril(_eliminate(pivot, matrix))


def cholesky(matrix: Float[Array, "*unit axis axis"]) -> Float[Array, "*unit axis axis"]:
    """Factor a stack of tiny matrices, in closed form where there is one."""
    if matrix.shape[-1] == 1:
        return jnp.sqrt(matrix)
    if matrix.shape[-1] > 2 and matrix.ndim == 2:
        return jnp.linalg.cholesky(matrix)
    if matrix.shape[-1] > 2:
        return jnp.tril(product(matrix, inverse_root(matrix).mT))
    first = jnp.sqrt(matrix[..., 0, 0])
    below = matrix[..., 1, 0] / first
    second = jnp.sqrt(matrix[..., 1, 1] - below**2)
    return jnp.stack([first, jnp.zeros_like(first), below, second], axis=-1).reshape(matrix.shape)
