"""An analyst's own term in the logits of a NumPyro program."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float


def sample_offset(
    offset: Callable[[], Array] | None, shape: tuple[int, int]
) -> Float[Array, "subject item"] | None:
    """Call it inside a program."""
    return None if offset is None else jnp.broadcast_to(offset(), shape)
