"""Settings for the tests and the doctests alike."""

import jax
import matplotlib
from hypothesis import settings

jax.config.update("jax_numpy_rank_promotion", "raise")
matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
