"""How much of a response matrix to work on at once."""

from typing import Any

import numpy as np

from jirt.arrays import backend
from jirt.arrays.backend import NUMPY, Backend, has_accelerator


def tile_cells(of: Backend | None = None) -> int:
    """A CPU wants a tile to stay in cache; an accelerator wants few, large launches."""
    if (of or backend.current()) == NUMPY:  # which writes out every step of a kernel
        return 2**17
    return 2**25 if has_accelerator() else 2**19


def rounded_up(count: Any) -> Any:
    """To a power of 2 or half way to the next, so that similar data share a compiled shape."""
    power = 2 ** np.ceil(np.log2(np.maximum(count, 1))).astype(int)
    return np.where(count <= 3 * power // 4, 3 * power // 4, power)
