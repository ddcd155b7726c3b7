"""An analyst's own term in the logits of a NumPyro program."""

from collections.abc import Callable
from contextvars import ContextVar

import jax.numpy as jnp
from jax import Array

from jirt.arrays import Float

# Not a deterministic site, which a sampler would store for every draw and cell.
_RECORDED: ContextVar[list[Array] | None] = ContextVar("offsets", default=None)


def sample_offset(
    offset: Callable[[], Array] | None, shape: tuple[int, int]
) -> Float[Array, "subject item"] | None:
    """Call it inside a program."""
    if offset is None:
        return None
    value = jnp.atleast_2d(jnp.asarray(offset(), float))
    if (recorded := _RECORDED.get()) is not None:
        recorded.append(value)
    return jnp.broadcast_to(value, shape)


def offsets_of(program: Callable[[], object]) -> list[Array]:
    """Run a program, and return what `sample_offset` was given, before it was broadcast."""
    token = _RECORDED.set(recorded := list[Array]())
    try:
        program()
    finally:
        _RECORDED.reset(token)
    return recorded
