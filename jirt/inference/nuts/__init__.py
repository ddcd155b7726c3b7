"""NumPyro's NUTS on the exact density."""

from jirt.inference.nuts.driver import Settings, Target, sample, sample_briefly

__all__ = ["Settings", "Target", "sample", "sample_briefly"]
