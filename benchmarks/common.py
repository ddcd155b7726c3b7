"""What the benchmarks share: the yardsticks, stopwatches, scores and tables."""

import importlib
import multiprocessing
import os
import platform
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import jirt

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


def in_fresh_process(function, *arguments):
    """So that the first call is cold, and the peak memory its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def with_benchmarks(frame):
    """The public sets' item ids are the benchmark, a dot and a number."""
    labels = frame.columns.to_series().str.rpartition(".")[0].rename("benchmark")
    return jirt.Responses.from_wide(frame).annotate(items=labels)


def peak_gigabytes():
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def held_out_loss(result, frame, hidden):
    return yardstick().log_loss(frame.to_numpy()[hidden], result.predict().to_numpy()[hidden])


def covered(post, truth, name):
    """The share of a variable's 95% intervals that hold the truth."""
    true = truth[name].values
    if name in ("factor", "loading"):  # A factor's sign is a convention.
        true = true * np.sign(
            (post.draws["factor"].mean(["chain", "draw"]) * truth["factor"].values)
            .sum("subject")
            .values
        )
    summary, true = post.summary(name), true.ravel()
    inside = (summary["lower"] <= true) & (true <= summary["upper"])
    return inside[summary["sd"] > 1e-5].mean()  # A correlation matrix has a fixed diagonal.


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def table(heading):
    """Start a Markdown table."""
    print(f"\n| {heading} |\n|" + "---|" * (heading.count("|") + 1))


def machine():
    import jax  # here, so that a cold fit has to import it too

    return (
        f"{jax.devices()[0].device_kind}, {os.cpu_count()} cores, "
        f"Python {platform.python_version()}, JAX {jax.__version__}"
    )
