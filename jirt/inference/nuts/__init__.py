"""Samplers of a whitened density: NumPyro's NUTS, and Langevin dynamics."""

from jirt.inference.nuts.driver import Settings, Target, sample, sample_briefly

__all__ = ["Settings", "Target", "sample", "sample_briefly"]
