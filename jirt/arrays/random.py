"""Random numbers from keys that split, as in JAX.

A fit draws its noise on the host, from NumPy's keys, so that a seed means the same on each backend.
A likelihood samples with either kind, since a NumPyro program gives it JAX's.
"""

from typing import Any

import numpy as np

from jirt.arrays.backend import Array, as_float, float_type, in_jax, jax

Key = Any
key = np.random.SeedSequence
generator = np.random.default_rng


def _is_host(key: Key) -> bool:
    return isinstance(key, np.random.SeedSequence)


def fold_in(key: Key, number: Any) -> Key:
    if not _is_host(key):
        return jax().random.fold_in(key, number)
    return np.random.SeedSequence(key.entropy, spawn_key=(*key.spawn_key, int(number)))


def split(key: Key) -> tuple[Key, Key]:
    first, second = (
        (fold_in(key, k) for k in range(2)) if _is_host(key) else jax().random.split(key)
    )
    return first, second


def for_backend(key: Key) -> Key:
    """From one of NumPy's."""
    return jax().random.key(key.generate_state(1)[0]) if in_jax() else key


def normal(key: Key, shape: tuple[int, ...]) -> Array:
    if _is_host(key):
        return generator(key).standard_normal(shape, float_type())
    return jax().random.normal(key, shape)


def uniform(key: Key, shape: tuple[int, ...]) -> Array:
    if _is_host(key):
        return generator(key).random(shape, float_type())
    return jax().random.uniform(key, shape)


def logistic(key: Key, shape: tuple[int, ...]) -> Array:
    if _is_host(key):
        return generator(key).logistic(size=shape)
    return jax().random.logistic(key, shape)


def beta(key: Key, first: Array, second: Array) -> Array:
    if _is_host(key):
        return as_float(generator(key).beta(first, second))
    return jax().random.beta(key, first, second)


def binomial(key: Key, trials: Array, chance: Array) -> Array:
    if _is_host(key):
        return generator(key).binomial(np.asarray(trials, int), chance)
    return jax().random.binomial(key, trials, chance).astype(int)
