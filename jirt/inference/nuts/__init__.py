"""NumPyro's NUTS on the exact density."""

from jirt.inference.nuts.driver import Settings, Target, sample

__all__ = ["Settings", "Target", "sample"]
