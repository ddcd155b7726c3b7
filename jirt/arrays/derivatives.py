"""Derivatives of cheap functions: JAX's autodiff, or in NumPy central differences in 64 bits.

Those agree to about seven digits, which is all that JAX's float32 has. NumPy evaluates all its
points in one call, so a function of a vector must broadcast over a leading axis, and give results
that have it. Whatever reads every cell in a fit has its derivatives in closed form instead.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from jirt.arrays import trees
from jirt.arrays.backend import Array, in_jax, jax, xp

_FIRST, _SECOND = 2.0**-17, 2.0**-11  # steps, for coordinates of order 1
_MOST_POINTS = 4096  # in one call


def jvp(
    function: Callable[[Array], Any], x: Array, direction: Array | None = None, scale: Any = 1.0
) -> tuple:
    """The value and its derivative along `direction`; by default, all of `x` rises by 1.

    The `scale` is a distance over which the function is smooth, if that is not about 1.
    """
    direction = xp.ones_like(x) if direction is None else direction
    if in_jax():
        return jax().jvp(function, (x,), (direction,))
    wide, step = np.asarray(x, float), _FIRST * np.asarray(scale, float)
    above, below = function(wide + step * direction), function(wide - step * direction)
    return (
        trees.map(lambda a, b: ((a + b) / 2).astype(x.dtype), above, below),
        trees.map(lambda a, b: ((a - b) / (2 * step)).astype(x.dtype), above, below),
    )


def two_derivatives(function: Callable[[Array], Any], x: Array, scale: Any = 1.0) -> tuple:
    """The first and second derivatives, where each result depends on one element of `x`."""
    if in_jax():
        return jvp(lambda y: jvp(function, y)[1], x)
    step = _SECOND * np.asarray(scale, float)
    above, here, below = (function(np.asarray(x, float) + k * step) for k in (1, 0, -1))
    return (
        trees.map(lambda a, b: ((a - b) / (2 * step)).astype(x.dtype), above, below),
        trees.map(lambda a, m, b: ((a + b - 2 * m) / step**2).astype(x.dtype), above, here, below),
    )


@cache
def _axes(size: int) -> np.ndarray:
    return np.vstack([np.zeros(size), np.eye(size), -np.eye(size)])


def _first(values: np.ndarray, step: float) -> np.ndarray:
    """From values at `_axes`, with the coordinate last."""
    size = len(values) // 2
    rates = (values[1 : 1 + size] - values[1 + size :]) / (2 * step)
    return rates.transpose(*range(1, rates.ndim), 0)


def jacobian(function: Callable[[Array], Any], x: Array) -> tuple[Any, Any]:
    """The value of a function of a vector, and its derivatives along a new last axis."""
    if in_jax():
        return jax().jacfwd(lambda y: (function(y),) * 2, has_aux=True)(x)[::-1]
    values = function(x + _FIRST * _axes(len(x)))
    return trees.map(lambda v: v[0], values), trees.map(lambda v: _first(v, _FIRST), values)


def vjp(function: Callable[[Array], Any], x: Array) -> tuple[Any, Callable]:
    """For a function of each row of `x`: its arrays, and the map of their gradients to x's."""
    if in_jax():
        values, pull_back = jax().vjp(jax().vmap(function), x)
        return values, lambda gradients: pull_back(gradients)[0]
    rows, size = x.shape
    found = function((x[:, None] + _FIRST * _axes(size)).reshape(-1, size))

    def chain(gradients: Any) -> np.ndarray:
        pairs = zip(trees.leaves(found), trees.leaves(gradients), strict=True)
        sums = sum(v.reshape(rows, 2 * size + 1, -1) @ g.reshape(rows, -1, 1) for v, g in pairs)
        return _first(np.asarray(sums)[..., 0].T, _FIRST)

    return trees.map(lambda v: v[:: 2 * size + 1], found), chain


class Expansion(NamedTuple):
    value: Array
    gradient: Array
    hessian: Array
    arrays: Any  # the function's second result
    rates: Any  # and its Jacobian


def expand(function: Callable[[Array], tuple[Array, Any]], x: Array) -> Expansion:
    """A function of a vector to second order, and any further results of it to first order."""
    if in_jax():

        def slope(y: Array) -> tuple[Any, Any]:
            derive = jax().jacfwd if jax().eval_shape(function, y)[0].ndim else jax().grad
            gradient, found = derive(lambda z: ((both := function(z))[0], both), has_aux=True)(y)
            return (gradient, found[1]), (gradient, found)

        (hessian, rates), (gradient, (value, arrays)) = jax().jacfwd(slope, has_aux=True)(x)
        return Expansion(value, gradient, hessian, arrays, rates)

    size, steps = len(x), _SECOND * np.eye(len(x))
    values, arrays = function(x + _SECOND * _axes(size))
    bends = values[1 : 1 + size] + values[1 + size :] - 2 * values[0]
    hessian = np.zeros((size, size, *values.shape[1:]))
    hessian[range(size), range(size)] = bends
    rows, columns = np.triu_indices(size, 1)
    for start in range(0, len(rows), _MOST_POINTS):
        i, j = rows[start : start + _MOST_POINTS], columns[start : start + _MOST_POINTS]
        moves = steps[i] + steps[j]
        both = sum(np.split(function(x + np.vstack([moves, -moves]))[0], 2)) - 2 * values[0]
        hessian[i, j] = hessian[j, i] = (both - bends[i] - bends[j]) / 2
    return Expansion(
        values[0],
        _first(values, _SECOND),
        np.moveaxis(hessian, (0, 1), (-2, -1)) / _SECOND**2,
        trees.map(lambda v: v[0], arrays),
        trees.map(lambda v: _first(v, _SECOND), arrays),
    )
