"""Gaussians, and the algebra of stacks of small matrices."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jirt.arrays import Array, Float, linalg, loops, xp
from jirt.arrays.backend import in_jax
from jirt.arrays.functions import dot, short_sum

_TINY, _MOST_TERMS, _MOST_ELIMINATED = 5, 64, 12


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
        return cls(xp.zeros(shape), xp.zeros((*shape, shape[-1])))


def flat(matrices: Array) -> Array:
    return matrices.reshape(*matrices.shape[:-2], matrices.shape[-2] * matrices.shape[-1])


def diagonal(matrices: Array) -> Array:
    return flat(matrices)[..., :: matrices.shape[-1] + 1]


def diagonal_matrix(vector: Array) -> Array:
    size = vector.shape[-1]
    return vector[..., None] * np.eye(size).reshape(*[1] * (vector.ndim - 1), size, size)


def outer(vector: Float[Array, "*unit axis"]) -> Float[Array, "*unit axis axis"]:
    return vector[..., :, None] * vector[..., None, :]


def product(left: Array, right: Array) -> Array:
    """Multiply stacks of tiny matrices elementwise, which fuses where a matrix product cannot."""
    rank = max(left.ndim, right.ndim)
    if left.ndim != right.ndim:
        left, right = (x.reshape((1,) * (rank - x.ndim) + x.shape) for x in (left, right))
    if left.shape[-1] > _TINY:
        return dot(left, right)
    if not in_jax():
        if (
            left.shape[-2] * left.shape[-1] * right.shape[-1] > _MOST_TERMS
            or right.shape[-1] > _TINY
        ):
            return dot(left, right)
        # NumPy's inner loop then runs along the stack.
        left, right = np.asfortranarray(left), np.asfortranarray(right)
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
        adjugate = xp.stack([d, -b, -c, a], axis=-1).reshape(matrix.shape)
        return adjugate / (a * d - b * c)[..., None, None]
    if matrix.ndim == 2 or (size > _MOST_ELIMINATED and not in_jax()):
        return linalg.inv(matrix)

    def pivot(k: Array, table: Array) -> Array:
        here = (xp.arange(size) == k)[:, None].astype(table.dtype)
        column = (table[:, k] * (1 - here) - here) / table[k, k][None]
        cleared = table * ((1 - here)[:, None] * (1 - here)[None])
        return cleared - column[:, None] * (table[k] * (1 - here) - here)[None]

    return -_eliminate(pivot, matrix)


def _eliminate(step: Callable[[Array, Array], Array], matrices: Array) -> Array:
    """Apply `step` at each pivot, with the stack as the last axis.

    LAPACK is slower on so many small matrices, and two of its batched calls at once can deadlock
    a CPU with few cores.
    """
    table = xp.moveaxis(matrices.reshape(-1, *matrices.shape[-2:]), 0, -1)
    table = table if in_jax() else np.ascontiguousarray(table)
    unroll = len(table) <= _TINY and table.shape[-1] == 1  # A loop would cost more than its body.
    table = loops.fori_loop(len(table), step, table, unroll=unroll)
    return xp.moveaxis(table, -1, 0).reshape(matrices.shape)


def inverse_root_by_last(
    matrix: Float[Array, "axis axis *unit"],
) -> Float[Array, "axis axis *unit"]:
    """`inverse_root` with the stack last, and with no loop left to run once it is compiled."""
    scale = 1 / xp.sqrt(matrix[:1, :1])
    if len(matrix) == 1:
        return scale
    below = matrix[1:, :1] * scale
    rest = inverse_root_by_last(matrix[1:, 1:] - below * below.swapaxes(0, 1))
    first = short_sum(rest * below.swapaxes(0, 1), 1)[:, None] * -scale
    rows = xp.concatenate([scale, xp.zeros_like(rest[:1])], 1), xp.concatenate([first, rest], 1)
    return xp.concatenate(rows)


def inverse_root(matrix: Float[Array, "*unit axis axis"]) -> Float[Array, "*unit axis axis"]:
    """The lower triangle W for which W' W is each matrix's inverse; NaN if that is indefinite."""
    if not in_jax() or matrix.shape[-1] <= 2:
        last = xp.moveaxis(matrix, (-2, -1), (0, 1))
        return xp.moveaxis(inverse_root_by_last(last.copy()), (0, 1), (-2, -1))
    index = xp.arange(matrix.shape[-1])[:, None]

    # The columns already eliminated hold W in the making.
    def pivot(k: Array, table: Array) -> Array:
        scale, here = 1 / xp.sqrt(table[k, k])[None], (index == k).astype(table.dtype)
        row = (table[k] * (1 - here) + here) * scale
        below = table[:, k] * (index > k) * scale - here
        return table * ((1 - here)[:, None] * (1 - here)[None]) - below[:, None] * row[None]

    lower = np.tri(len(index), dtype=bool).reshape(*[1] * (matrix.ndim - 2), len(index), -1)
    return _eliminate(pivot, matrix) * lower


def cholesky(matrix: Float[Array, "*unit axis axis"]) -> Float[Array, "*unit axis axis"]:
    """Factor a stack of tiny matrices, in closed form where there is one."""
    if matrix.shape[-1] == 1:
        return xp.sqrt(matrix)
    if matrix.shape[-1] > 2 and matrix.ndim == 2:
        return linalg.cholesky(matrix)
    if matrix.shape[-1] > 2:
        return xp.tril(product(matrix, inverse_root(matrix).mT))
    first = xp.sqrt(matrix[..., 0, 0])
    below = matrix[..., 1, 0] / first
    second = xp.sqrt(matrix[..., 1, 1] - below**2)
    return xp.stack([first, xp.zeros_like(first), below, second], axis=-1).reshape(matrix.shape)
