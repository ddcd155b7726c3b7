"""What this process has imported so far."""

import sys


def has_imported_jax() -> bool:
    """ArviZ 1.x leaves a lazy stand-in named ``jax``, which any use would load."""
    return "jax.numpy" in sys.modules
