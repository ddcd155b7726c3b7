"""JAX's control flow, which in NumPy is Python's."""

from collections.abc import Callable
from typing import Any

import numpy as np

from jirt.arrays import trees
from jirt.arrays.backend import Array, has_accelerator, in_jax, jax, xp
from jirt.arrays.threads import in_threads


def _stacked(results: list[Any]) -> Any:
    return trees.map(lambda *x: np.stack(x), *results)


def slices(tree: Any) -> list[Any]:
    return [trees.map(lambda x, k=k: x[k], tree) for k in range(len(trees.leaves(tree)[0]))]


def scan(step: Callable[[Any, Any], tuple], state: Any, inputs: Any, unroll: int = 1) -> tuple:
    if in_jax():
        return jax().lax.scan(step, state, inputs, unroll=unroll)
    results = []
    for own in slices(inputs):
        state, result = step(state, own)
        results.append(result)
    return state, _stacked(results) if results else None


def vmap(function: Callable[..., Any], *arguments: Any) -> Any:
    """Map over the first axis of all the arguments. NumPy loops, so it should be short."""
    if in_jax():
        return jax().vmap(function)(*arguments)
    return _stacked([function(*own) for own in slices(arguments)])


def batched(function: Callable[..., Any], *arguments: Any) -> Any:
    """The same, for a function that in NumPy takes the whole of a leading axis by broadcasting."""
    return jax().vmap(function)(*arguments) if in_jax() else function(*arguments)


def in_blocks(function: Callable[..., Array], height: int, *arrays: Array) -> Array:
    """A function of rows, which NumPy takes so many at a time, so that its steps stay in cache."""
    if in_jax() or len(arrays[0]) <= height:
        return function(*arrays)
    first = function(*(x[:height] for x in arrays))
    whole = np.empty((len(arrays[0]), *first.shape[1:]), first.dtype)
    whole[:height] = first

    def fill(starts: range) -> None:
        for start in starts:
            whole[start : start + height] = function(*(x[start : start + height] for x in arrays))

    starts = range(height, len(whole), height)
    list(in_threads(fill, [starts[k : k + 16] for k in range(0, len(starts), 16)]))
    return whole


def fori_loop(count: Any, step: Callable[[Any, Any], Any], state: Any, unroll: bool = False) -> Any:
    if in_jax():
        return jax().lax.fori_loop(0, count, step, state, unroll=unroll or None)
    for turn in range(count):
        state = step(turn, state)
    return state


def python_loop(unfinished: Callable[[Any], Any], advance: Callable[[Any], Any], state: Any) -> Any:
    while unfinished(state):
        state = advance(state)
    return state


def while_loop(unfinished: Callable[[Any], Any], advance: Callable[[Any], Any], state: Any) -> Any:
    return (jax().lax.while_loop if in_jax() else python_loop)(unfinished, advance, state)


def cond(condition: Array, if_true: Callable[[], Any], if_false: Callable[[], Any]) -> Any:
    if in_jax():
        return jax().lax.cond(condition, if_true, if_false)
    return if_true() if condition else if_false()


def materialised(array: Array) -> Array:
    """The same array, which XLA on a CPU would else compute anew in each cell that reads it."""
    if not in_jax() or not array.size or has_accelerator():
        return array
    # Nothing is fused across a branch, whereas `optimization_barrier` has no such effect.
    return cond(xp.isnan(array.ravel()[0]), lambda: array * xp.nan, lambda: array)


def choose(condition: Array, if_true: Any, if_false: Any) -> Any:
    """Pick one of two trees of arrays."""
    if not in_jax():
        return if_true if condition else if_false
    return trees.map(lambda x, y: xp.where(condition, x, y), if_true, if_false)
