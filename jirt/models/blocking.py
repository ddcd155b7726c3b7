"""How much of a response matrix to work on at once."""

from jirt.arrays import backend
from jirt.arrays.backend import NUMPY, has_accelerator


def tile_cells() -> int:
    """A CPU wants a tile to stay in cache; an accelerator wants few, large launches."""
    if backend.current() == NUMPY:  # which writes out every step of a kernel
        return 2**17
    return 2**25 if has_accelerator() else 2**19
