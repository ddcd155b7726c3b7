"""Settings for the tests and the doctests alike."""

import atexit
import gc
import os
import shutil
import tempfile

import jax
import matplotlib
from hypothesis import settings
from hypothesis.internal.conjecture import providers

# Most of the suite's time is compilation, which these settings halve.
flags = "--xla_backend_optimization_level=1 --xla_llvm_disable_expensive_passes=true"
flags += " --xla_cpu_parallel_codegen_split_count=1"
if jax.__version_info__[:2] == (0, 10):
    flags += " --xla_cpu_use_fusion_emitters=false"
os.environ.setdefault("XLA_FLAGS", flags)
# The workers share what they compile, in a folder that lasts for this run.
if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
    os.environ["JAX_COMPILATION_CACHE_DIR"] = tempfile.mkdtemp(prefix="jirt-compiled-")
    atexit.register(shutil.rmtree, os.environ["JAX_COMPILATION_CACHE_DIR"], ignore_errors=True)
jax.config.update("jax_compilation_cache_dir", os.environ["JAX_COMPILATION_CACHE_DIR"])
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
jax.config.update("jax_numpy_rank_promotion", "raise")
matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
# Otherwise examples draw on the constants of whichever modules this worker has imported.
providers.is_local_module_file = lambda _: False
gc.set_threshold(100_000)


def pytest_configure(config):
    # One worker may read an entry that the other is still writing; it then compiles its own.
    config.addinivalue_line("filterwarnings", "ignore:Error reading persistent compilation cache")
