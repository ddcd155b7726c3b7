"""What lets one kernel run in NumPy, or be compiled by JAX. None of it imports JAX until needed."""

# Shapes are written as in jaxtyping, whose import would take longer than a small fit.
from typing import Annotated as Float
from typing import Annotated as Int

from jirt.arrays.backend import Array, as_float, jit, kernel, to_host, xp

__all__ = ["Array", "Float", "Int", "as_float", "jit", "kernel", "to_host", "xp"]
