"""Subjects and items as vectors whose inner product is the logit.

A subject is ``(ability, 1)`` and an item ``(discrimination, intercept)``. Each side has some free
coordinates, and the rest are constants. The engines treat the two sides alike.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float


class Gaussian(NamedTuple):
    """One Gaussian, or one for each unit. Constant coordinates have no variance."""

    mean: Float[Array, "*unit axis"]
    cov: Float[Array, "*unit axis axis"]

    def second_moment(self) -> Float[Array, "*unit axis axis"]:
        return outer(self.mean) + self.cov

    def restrict(self, free: slice) -> "Gaussian":
        return Gaussian(self.mean[..., free], self.cov[..., free, free])

    def mapped(self, matrix: Float[Array, "*unit axis axis"]) -> "Gaussian":
        """The Gaussian of ``matrix @ vector``."""
        return Gaussian(apply(matrix, self.mean), product(product(matrix, self.cov), matrix.mT))


def outer(vector: Float[Array, "*unit axis"]) -> Float[Array, "*unit axis axis"]:
    return vector[..., :, None] * vector[..., None, :]


def product(left: Array, right: Array) -> Array:
    """Multiply stacks of tiny matrices elementwise, which fuses where a matrix product cannot."""
    rank = max(left.ndim, right.ndim)
    left, right = (x.reshape((1,) * (rank - x.ndim) + x.shape) for x in (left, right))
    terms = [left[..., :, k, None] * right[..., None, k, :] for k in range(left.shape[-1])]
    return sum(terms[1:], terms[0])


def apply(matrix: Array, vector: Array) -> Array:
    return product(matrix, vector[..., None])[..., 0]


def inverse(matrix: Float[Array, "*unit axis axis"]) -> Float[Array, "*unit axis axis"]:
    """Invert a stack of tiny matrices, in closed form where there is one."""
    if matrix.shape[-1] == 1:
        return 1 / matrix
    if matrix.shape[-1] > 2:
        return jnp.linalg.inv(matrix)
    a, b, c, d = (matrix[..., row, column] for row in (0, 1) for column in (0, 1))
    adjugate = jnp.stack([d, -b, -c, a], axis=-1).reshape(matrix.shape)
    return adjugate / (a * d - b * c)[..., None, None]


def cholesky(matrix: Float[Array, "*unit axis axis"]) -> Float[Array, "*unit axis axis"]:
    """Factor a stack of tiny matrices, in closed form where there is one."""
    if matrix.shape[-1] == 1:
        return jnp.sqrt(matrix)
    if matrix.shape[-1] > 2:
        return jnp.linalg.cholesky(matrix)
    first = jnp.sqrt(matrix[..., 0, 0])
    below = matrix[..., 1, 0] / first
    second = jnp.sqrt(matrix[..., 1, 1] - below**2)
    return jnp.stack([first, jnp.zeros_like(first), below, second], axis=-1).reshape(matrix.shape)


def gauge_maps(shift: Array, stretch: Array) -> tuple[Array, Array]:
    """Maps of subjects and items that send ability to ``stretch * (ability + shift)``.

    No logit changes: the second map is the inverse transpose of the first.
    """
    zero, one = jnp.zeros_like(shift), jnp.ones_like(shift)
    shape = (*jnp.shape(shift), 2, 2)
    return (
        jnp.stack([stretch, stretch * shift, zero, one], axis=-1).reshape(shape),
        jnp.stack([1 / stretch, zero, -shift, one], axis=-1).reshape(shape),
    )
