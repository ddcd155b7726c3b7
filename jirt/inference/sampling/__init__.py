"""Samplers of a whitened density: NumPyro's NUTS, and Langevin dynamics."""
