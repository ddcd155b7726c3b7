"""How much of a response matrix to work on at once."""

import jax


def tile_cells() -> int:
    """A CPU wants a tile to stay in cache; an accelerator wants few, large launches."""
    return 2**19 if jax.default_backend() == "cpu" else 2**25


def fuses_loops() -> bool:
    """Whether to unroll a short loop over a tile: an accelerator then reads the tile only once."""
    return jax.default_backend() != "cpu"
