"""What ``jax.numpy`` and NumPy do not share: updates by index, and some special functions."""

from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from jirt.arrays.backend import Array, in_jax, jax, namespace, xp

_SHORT = 6

special = namespace(
    lambda: import_module("scipy.special"), lambda: import_module("jax.scipy.special")
)


class _Update(NamedTuple):
    array: np.ndarray
    key: Any = None

    def __getitem__(self, key: Any) -> "_Update":
        return _Update(self.array, key)

    def set(self, values: Any) -> np.ndarray:
        copy = self.array.copy("K")
        copy[self.key] = values
        return copy

    def add(self, values: Any) -> np.ndarray:
        copy = self.array.copy("K")
        copy[self.key] += values
        return copy


def at(array: Array) -> Any:
    """JAX's ``array.at``, with `set` and `add`. No place may be named twice; see `segment_sum`."""
    return xp.asarray(array).at if in_jax() else _Update(array)


def segment_sum(values: Array, segments: Array, count: int, is_sorted: bool = False) -> Array:
    """Sum the rows of `values` that have the same segment."""
    if in_jax():
        return jax().ops.segment_sum(values, segments, count, indices_are_sorted=is_sorted)
    segments = segments.astype(np.intp, copy=False)
    sums = [np.bincount(segments, x, count) for x in values.reshape(len(values), -1).T]
    return np.array(sums, values.dtype).T.reshape(count, *values.shape[1:])


def dot(left: Array, right: Array) -> Array:
    # An accelerator would otherwise round the factors to about three digits.
    return xp.matmul(left, right, precision="highest") if in_jax() else np.matmul(left, right)


def tensordot(left: Array, right: Array, axes: int = 2) -> Array:
    return xp.tensordot(left, right, axes, **({"precision": "highest"} if in_jax() else {}))


def short_sum(array: Array, axis: int = 0) -> Array:
    """Over an axis of a few entries. On a CPU, XLA's own reduction of one is ten times slower."""
    if not in_jax() or not 0 < array.shape[axis] <= _SHORT:
        return array.sum(axis)
    first, *rest = xp.unstack(array, axis=axis)
    return sum(rest, first)


def log_sums(values: Array, factors: int) -> Array:
    """Along the last axis, with one logarithm for each product of so many `factors`."""
    width = values.shape[-1] // factors
    product = values[..., : factors * width].reshape(*values.shape[:-1], factors, width).prod(-2)
    logs = xp.log(product), xp.log(values[..., factors * width :])
    return sum(dot(x, xp.ones(x.shape[-1], x.dtype)) for x in logs)


def einsum(subscripts: str, *operands: Array) -> Array:
    if in_jax():
        return xp.einsum(subscripts, *operands, precision="highest")
    return np.einsum(subscripts, *operands, optimize=True)


def where_needed(mask: Array, function: Callable[..., tuple], given: tuple, others: tuple) -> tuple:
    """``function(*given)`` where `mask` holds, and `others` elsewhere. NumPy works only there."""
    if in_jax():
        return tuple(xp.where(mask, x, y) for x, y in zip(function(*given), others, strict=True))
    shape = np.broadcast_shapes(mask.shape, *map(np.shape, (*given, *others)))
    places = np.broadcast_to(mask, shape)
    found = function(*(np.broadcast_to(x, shape)[places] for x in given))
    whole = tuple(np.broadcast_to(x, shape).copy() for x in others)
    for array, part in zip(whole, found, strict=True):
        array[places] = part
    return whole


def sigmoid(x: Array) -> Array:
    return jax().nn.sigmoid(x) if in_jax() else 1 / (1 + np.exp(-x))


def log_sigmoid(x: Array) -> Array:
    return jax().nn.log_sigmoid(x) if in_jax() else np.minimum(x, 0) - np.log1p(np.exp(-np.abs(x)))


def logit(chance: Array) -> Array:
    return xp.log(chance) - xp.log1p(-chance)


def logsumexp(x: Array, axis: int = -1) -> Array:
    if in_jax():
        return jax().nn.logsumexp(x, axis)
    top = np.nan_to_num(x.max(axis, keepdims=True))
    return np.log(np.exp(x - top).sum(axis)) + top.squeeze(axis)


def log_softmax(x: Array, axis: int = -1) -> Array:
    return x - xp.expand_dims(logsumexp(x, axis), axis)


def softmax(x: Array, axis: int = -1) -> Array:
    masses = xp.exp(x - x.max(axis, keepdims=True))
    return masses / masses.sum(axis, keepdims=True)


def one_hot(positions: Array, count: int) -> Array:
    """Along a new last axis. A position that is out of range gives zeros."""
    return (positions[..., None] == xp.arange(count).reshape(*[1] * positions.ndim, -1)) * 1.0


def dynamic_slice(array: Array, start: Array, size: int, axis: int) -> Array:
    if in_jax():
        return jax().lax.dynamic_slice_in_dim(array, start, size, axis)
    return array[(*[slice(None)] * axis, slice(start, start + size))]
