"""What the benchmarks share: the yardsticks, a stopwatch and a description of the machine."""

import importlib
import os
import platform
import sys
import time
from pathlib import Path

import jax

SHARED = Path(os.environ.get("JIRT_SHARED", Path(__file__).resolve().parents[2] / "shared"))


def yardstick():
    """The fixed data sets, split and baselines, which live outside the project."""
    if not (SHARED / "yardstick.py").exists():
        print(f"Skipped: {SHARED} has no yardstick.py; set JIRT_SHARED to the folder that does.")
        sys.exit(0)
    sys.path.insert(0, str(SHARED))
    return importlib.import_module("yardstick")


def timed(call):
    began = time.perf_counter()
    result = call()
    return result, time.perf_counter() - began


def machine():
    return (
        f"{jax.devices()[0].device_kind}, {os.cpu_count()} cores, "
        f"Python {platform.python_version()}, JAX {jax.__version__}"
    )
