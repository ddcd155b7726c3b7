"""How much of a response matrix to work on at once."""

import jax


def tile_cells() -> int:
    """A CPU wants a tile to stay in cache; an accelerator wants few, large launches."""
    return 2**19 if jax.default_backend() == "cpu" else 2**25
