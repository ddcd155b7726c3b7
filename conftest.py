"""Settings for the tests and the doctests alike."""

import os

import jax
import matplotlib
from hypothesis import settings

# Most of the suite's time is compilation, which the older code generator cuts by a third.
if jax.__version_info__[:2] == (0, 10):
    os.environ.setdefault("XLA_FLAGS", "--xla_cpu_use_fusion_emitters=false")
jax.config.update("jax_numpy_rank_promotion", "raise")
matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
